"""Epochs with stages and with Muon: beside plain networks, and beside the same in JAX."""

import argparse
import time

import numpy as np

import nunn
from nunn.formulas import sqrt
from nunn.formulas.muon import NEWTON_SCHULZ
from nunn.stages import Parameter

SIZES = {
    "small": (32, 64, 32, 64_000),
    "wide": (256, 256, 128, 25_600),
}  # inputs, width, batch, rows


class StrangersNorm(nunn.Stage):
    """As a plugin's author would write it, so that no backend has met its formulas."""

    name = "strangers_norm"

    def parameters(self, inputs):
        return [Parameter("gain", (inputs,), is_weight=True)]

    def initialize(self, parameters, random):
        parameters[0][...] = 1

    def forward(self, algebra, x, parameters):
        return parameters[0] * x / sqrt((x**2).mean(axis=1) + 1e-6)


def networks(inputs, width, backend):
    relu, linear, last = (
        nunn.Layer(width, "relu"),
        nunn.Layer(width, "linear"),
        nunn.Layer(1, "linear"),
    )
    block = nunn.Residual([nunn.LayerNorm(), relu, linear])
    described = {
        "plain": ([relu, relu], {}),
        "a stranger's stage": ([relu, StrangersNorm(), relu], {}),
        "average": ([relu, relu], {"average": 0.99}),
        "muon": ([relu, relu], {"optimizer": "muon"}),
        "the block's layers": ([relu, relu, linear], {}),
        "residual block": ([relu, block, nunn.RmsNorm()], {}),
    }
    return {
        name: nunn.MlpMatrixNN([inputs, *hidden, last], backend=backend, seed=0, **settings)
        for name, (hidden, settings) in described.items()
    }


def jax_epochs(x, y, width, batch):
    """Each is one jitted scan, which is the fastest way to write an epoch in JAX."""
    import jax
    import jax.numpy as jnp
    import optax

    random = np.random.default_rng(0)

    def dense(inputs, outputs):
        weights = random.standard_normal((inputs, outputs), np.float32) / inputs**0.5
        return {"w": jnp.asarray(weights), "b": jnp.zeros(outputs)}

    def affine(layer, a):
        return a @ layer["w"] + layer["b"]

    def rms_norm(a):
        return a * jax.lax.rsqrt((a * a).mean(axis=1, keepdims=True) + 1e-5)

    def plain(p, a):
        return affine(p["last"], jax.nn.relu(affine(p["1"], jax.nn.relu(affine(p["0"], a)))))

    def residual(p, a):
        a = jax.nn.relu(affine(p["0"], a))
        normed = rms_norm(a - a.mean(axis=1, keepdims=True)) * p["gain"] + p["bias"]
        a += affine(p["2"], jax.nn.relu(affine(p["1"], normed)))
        return affine(p["last"], rms_norm(a) * p["last gain"])

    def muon_step(m):
        a, b, c = NEWTON_SCHULZ
        m /= jnp.linalg.norm(m) + 1e-7
        for _ in range(5):
            gram = m @ m.T  # no matrix here is tall
            m = a * m + (b * gram + c * gram @ gram) @ m
        return -1e-3 * 0.2 * max(m.shape) ** 0.5 * m

    def epoch_of(forward, parameters, rule):
        def step(state, rows):
            loss, gradients = jax.value_and_grad(
                lambda p: optax.l2_loss(forward(p, xs[rows])[:, 0], ys[rows]).mean()
            )(state[0])
            updates, moments = rule.update(gradients, state[1], state[0])
            return (optax.apply_updates(state[0], updates), moments), loss

        run = jax.jit(lambda state, batches: jax.lax.scan(step, state, batches))
        state = parameters, rule.init(parameters)

        def epoch():
            nonlocal state
            state, losses = run(state, random.permutation(len(x)).reshape(-1, batch))
            return float(np.asarray(losses).mean())

        return epoch

    xs, ys = jnp.asarray(x), jnp.asarray(y)
    layers = {"0": dense(x.shape[1], width), "1": dense(width, width), "last": dense(width, 1)}
    ones = jnp.ones(width)
    more = {"2": dense(width, width), "gain": ones, "bias": 0 * ones, "last gain": ones}
    muon = optax.chain(
        optax.trace(0.95, nesterov=True),
        optax.stateless_with_tree_map(lambda momentum, _: muon_step(momentum)),
    )
    labels = {name: {"w": "adam" if name == "last" else "muon", "b": "adam"} for name in layers}
    muon_and_adam = optax.partition({"muon": muon, "adam": optax.adamw(1e-3)}, labels)
    return {
        "residual block in JAX": epoch_of(residual, layers | more, optax.adam(1e-3)),
        "muon in JAX": epoch_of(plain, layers, muon_and_adam),
    }


def measure(size, arguments):
    inputs, width, batch, rows = SIZES[size]
    batch = arguments.batch or batch
    rows = int(rows * arguments.share) // batch * batch
    x = np.random.default_rng(0).standard_normal((rows, inputs), dtype=np.float32)
    y = np.tanh(x[:, :4]).sum(axis=1)
    nets = networks(inputs, width, arguments.backend)
    epochs = {
        name: lambda net=net: net.fit(x, y, batch_size=batch, progress=False).loss[-1]
        for name, net in nets.items()
    }
    epochs |= {} if arguments.without_jax else jax_epochs(x, y, width, batch)
    first_losses = {name: epoch() for name, epoch in epochs.items()}
    seconds = {name: [] for name in epochs}
    for _ in range(arguments.epochs):  # in turns, so that the machine's drift hits all alike
        for name, epoch in epochs.items():
            time.sleep(0.02)  # until the other library's threads have stopped spinning
            started = time.perf_counter()
            loss = epoch()
            seconds[name].append(time.perf_counter() - started)
            assert loss < first_losses[name], f"{name} did not learn"
    medians = {name: np.median(each) for name, each in seconds.items()}
    print(f"{inputs} inputs, {width} wide, {rows:,} rows in batches of {batch}")
    for name, median in medians.items():
        base = "the block's layers" if "block" in name else "plain"
        base = name.removesuffix(" in JAX") if "JAX" in name else base
        path = nets[name].path if name in nets else ""
        print(f"  {name:22}{1e3 * median:9.1f} ms {median / medians[base]:6.2f} x {base:19}{path}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=list(SIZES))
    parser.add_argument("--backend", default="c")
    parser.add_argument("--batch", type=int)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--share", type=float, default=1, help="of the usual number of rows")
    parser.add_argument("--without-jax", action="store_true")
    arguments = parser.parse_args()
    for size in arguments.sizes:
        measure(size, arguments)


if __name__ == "__main__":
    main()
