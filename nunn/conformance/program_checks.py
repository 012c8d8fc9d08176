"""Checks of whole programs, whether a backend's own or the default one."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from nunn.backend import Array, ComputeBackend, Plan, Program, Rows, Steps
from nunn.backend.default_program import compile_plan
from nunn.conformance.bounds import Bounded, exact, expect, require
from nunn.conformance.check import SEEDS, SIZES, Check
from nunn.conformance.reference import reference_outputs, reference_pass, reference_update
from nunn.errors import NotFiniteError
from nunn.formulas import Activation, Loss, Optimizer, Step, Value, expm1, log1p, sqrt, where
from nunn.formulas.activations import LeakyRelu, Linear, Relu, Sigmoid, Silu, Softmax, Tanh
from nunn.formulas.losses import CrossEntropy, Huber, Mae, Mse
from nunn.formulas.optimizers import Adam, AdamW, Sgd
from nunn.network.chain import layer_stages
from nunn.network.dropout import Dropout
from nunn.network.embedding import Embedding
from nunn.network.scaling import InputScaling, OutputScaling
from nunn.network.stage import Stage

FIRST_STEP = 2  # early, while Adam's corrections still change quickly


# No backend can have compiled these three in advance.
class Elu(Activation):
    name = "elu"

    def forward(self, z: Value) -> Value:
        return where(z > 0, z, expm1(z))


class Cauchy(Loss):
    name = "cauchy"

    def value(self, y: Value, t: Value) -> Value:
        return log1p((y - t) ** 2)


class Adagrad(Optimizer):
    name = "adagrad"
    state = ("total",)

    def update(
        self, parameter: Value, gradient: Value, state: Sequence[Value], step: Step
    ) -> tuple[Value, Sequence[Value]]:
        total = state[0] + gradient**2
        return parameter - step.rate * gradient / sqrt(total + 1e-6), [total]


def _random_embedding(
    inputs: int, rank_size: int, level_size: int, random: np.random.Generator
) -> Embedding:
    """Any kind of input may be absent, and a column may have several inputs or none."""
    _, ranks, categories = random.multinomial(inputs, random.dirichlet([0.5] * 3))
    categories = min(categories, 5)  # the reference takes a step for each
    return Embedding(
        columns=random.integers(inputs // 2 + 1, size=inputs).tolist(),
        ramps=random.choice([1, 2, 7, 32], ranks).tolist(),
        levels=random.choice([1, 3, 40], categories).tolist(),
        rank_size=rank_size or int(ranks == inputs),
        level_size=level_size,
        gate_gain=random.uniform(1, 4),
    )


def _spread_lookups(embedding: Embedding, x: Array, random: np.random.Generator) -> None:
    """Ranks and levels' numbers over their whole range, and past both ends of it."""
    for lookup in embedding.lookups:
        values = random.uniform(-1.4, lookup.count + 1, len(x))
        is_whole = random.random(len(x)) < (0.3 if lookup.is_rank else 0.9)
        x[:, lookup.input] = np.where(is_whole, values.round(), values)


class Case(NamedTuple):
    """A network, and how its examples are drawn from `seed`."""

    sizes: list[int]
    hidden: Activation
    ending: tuple[Activation, Loss]
    optimizer: Optimizer
    batch: int
    sparse: bool = False
    weighted: bool = False
    seed: int = 0
    dropout: float = 0.0  # after every second hidden layer, from the first
    scaled: bool = False  # whether the inputs and any linear outputs are
    clip_norm: float | None = None
    embedded: tuple[int, int] | None = None  # the number of values for a rank, and for a level

    def plan(self, dtype: np.dtype[Any]) -> Plan:
        """Its stages and formulas."""
        inputs, *hidden, outputs = self.sizes
        output, loss = self.ending
        random = np.random.default_rng([self.seed, 1])

        def scaling(width: int) -> dict[str, Any]:
            center = random.normal(0, 0.5, width)
            scale = random.uniform(0.5, 2, width)
            return {"center": center.tolist(), "scale": scale.tolist()}

        stages: list[Stage] = []
        if self.embedded:
            stages.append(_random_embedding(inputs, *self.embedded, random))
        elif self.scaled:
            stages.append(InputScaling(**scaling(inputs)))
        for number, size in enumerate(hidden):
            stages += layer_stages(size, self.hidden)
            if self.dropout and number % 2 == 0:
                stages.append(Dropout(rate=self.dropout, key=int(random.integers(2**32))))
        stages += layer_stages(outputs, output)
        if self.scaled and isinstance(output, Linear):
            stages.append(OutputScaling(**scaling(outputs)))
        return Plan.of(inputs, stages, loss, self.optimizer, dtype.name, self.clip_norm)


HIDDEN = [Tanh(), Relu(), Sigmoid(), LeakyRelu(), Silu(), Linear(), Elu()]
ENDINGS: list[tuple[Activation, Loss]] = [
    (Linear(), Mse()),
    (Softmax(), CrossEntropy()),
    (Sigmoid(), CrossEntropy()),
    (Softmax(), Mse()),
    (Tanh(), Huber(delta=0.5)),
    (Linear(), Mae()),
    (Sigmoid(), Cauchy()),
]
OPTIMIZERS = [Sgd(momentum=0.5), Adam(), AdamW(weight_decay=0.5), Adagrad()]
FIXED = [
    *(Case([17, 257, 3, 1], Relu(), ENDINGS[0], Adam(), batch) for batch in (1, 127, 129)),
    Case([300, 530, 270, 10], Relu(), ENDINGS[1], OPTIMIZERS[2], 20, weighted=True),
    Case([200, 150, 10], Tanh(), ENDINGS[2], OPTIMIZERS[0], 100, sparse=True),
    Case([130, 400, 5], Elu(), ENDINGS[3], Adagrad(), 2, sparse=True),
    Case([600, 530, 590, 3], Tanh(), ENDINGS[0], OPTIMIZERS[0], 330),
    Case([700, 11, 4], Silu(), ENDINGS[1], Adam(), 140),
    Case([3, 5, 2], Tanh(), ENDINGS[6], Adam(), 4),
]
ALL_STAGES: dict[str, Any] = {"dropout": 0.3, "scaled": True, "clip_norm": 0.05}
FIXED_WITH_STAGES = [
    Case([17, 257, 3, 70, 19], Relu(), ENDINGS[0], OPTIMIZERS[0], 129, **ALL_STAGES),
    Case([150, 330, 170, 10], Relu(), ENDINGS[1], OPTIMIZERS[2], 50, **ALL_STAGES),
    Case([700, 11, 4], Silu(), ENDINGS[5], OPTIMIZERS[0], 140, **ALL_STAGES),
    Case([200, 150, 10], Tanh(), ENDINGS[2], OPTIMIZERS[0], 1, sparse=True, clip_norm=0.05),
    Case([200, 150, 10], Tanh(), ENDINGS[0], OPTIMIZERS[0], 9, sparse=True, dropout=0.5),
]

FIXED_WITH_EMBEDDING = [  # each seed gives inputs of all three kinds
    Case(
        [40, 70, 19, 3],
        Silu(),
        ENDINGS[1],
        OPTIMIZERS[2],
        129,
        seed=1,
        embedded=(4, 8),
        **ALL_STAGES,
    ),
    Case([9, 1], Relu(), ENDINGS[0], OPTIMIZERS[0], 33, seed=1, embedded=(1, 3)),
    Case([90, 20, 2], Relu(), ENDINGS[0], Adagrad(), 1, sparse=True, seed=1, embedded=(6, 17)),
]


def cases(
    hidden: Sequence[Activation] = HIDDEN,
    endings: Sequence[tuple[Activation, Loss]] = ENDINGS,
    optimizers: Sequence[Optimizer] = OPTIMIZERS,
    least_layers: int = 1,
) -> st.SearchStrategy[Case]:
    """Random networks made of these formulas."""
    sizes = st.lists(SIZES, min_size=least_layers + 1, max_size=5)
    formulas = map(st.sampled_from, (hidden, endings, optimizers))
    fields = st.tuples(sizes, *formulas, SIZES, st.booleans(), st.booleans(), SEEDS)
    return fields.map(lambda values: Case(*values))


def cases_with_stages() -> st.SearchStrategy[Case]:
    """Random networks that are more than a dense chain."""
    extras = st.fixed_dictionaries(
        {
            "dropout": st.sampled_from([0.0, 0.1, 0.5, 0.9]),
            "scaled": st.booleans(),
            "clip_norm": st.sampled_from([None, 0.01, 1.0, 1e6]),
        }
    )
    plain = cases(HIDDEN[:2], ENDINGS[:2], OPTIMIZERS[:2])
    return st.builds(lambda case, more: case._replace(**more), plain, extras)


def cases_with_embedding() -> st.SearchStrategy[Case]:
    """Random networks that start with an embedding."""
    sizes = st.tuples(st.integers(0, 9), st.integers(1, 9))
    return st.builds(lambda case, own: case._replace(embedded=own), cases_with_stages(), sizes)


class Trial:
    """A compiled case with a state part-way through training, and three batches of examples."""

    def __init__(self, backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> None:
        sizes = case.sizes
        self.plan = plan = case.plan(dtype)
        random = np.random.default_rng(case.seed)
        self.state = random.uniform(0.001, 0.1, plan.state_shape).astype(dtype)
        if plan.embedding:
            size = plan.embedding.parameter_count
            self.state[0, :size] = random.normal(0, 0.4, size)
        for weights, bias in plan.split_layers(self.state[0]):
            weights[...] = random.normal(0, weights.shape[1] ** -0.5, weights.shape)
            bias[...] = random.normal(0, 0.3, bias.shape)
        count = 2 * case.batch + (case.batch + 1) // 2  # the last batch is short
        x = random.normal(0, 1, (count, sizes[0]))
        if case.sparse:
            x *= random.random(x.shape) < random.choice([0, 0.1, 0.4], sizes[0])
        if plan.embedding:
            _spread_lookups(plan.embedding, x, random)
        row_weights = random.choice([0, 0.5, 1, 2], count).astype(dtype) if case.weighted else None
        y = random.random((count, sizes[-1]))
        self.rows = Rows(x.astype(dtype), y.astype(dtype), row_weights)
        self.order = random.permutation(count)
        rates = np.array([0.05, 0.03, 0.04])
        self.steps = Steps(FIRST_STEP, rates, plan.update.scalars(rates, FIRST_STEP, dtype))
        self.program: Program = compile_plan(backend, plan)
        self.program.write(self.state.copy())

    def step(self, number: int) -> Steps:
        """One of its three steps alone, counted from 0."""
        first, rates, scalars = self.steps
        return Steps(first + number, rates[number : number + 1], scalars[number : number + 1])

    def pick(self, numbers: Array) -> Rows:
        """Copies of some rows."""
        x, y, weights = self.rows
        return Rows(x[numbers], y[numbers], None if weights is None else weights[numbers])


def gradients(backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> str:
    """Outputs, cost and gradient from one state, which they leave as it was."""
    trial = Trial(backend, dtype, case)
    program = trial.program
    rows = trial.pick(trial.order[: case.batch])
    expected = reference_pass(trial.plan, trial.state[0], rows)
    outputs = reference_outputs(trial.plan, trial.state[0], rows.x)
    expect("predict", program.predict(rows.x), outputs, x=rows.x)
    first = Bounded(outputs.value[0], outputs.error[0])
    expect("predict_row", program.predict_row(rows.x[0]), first, x=rows.x[0])
    data = program.load(rows)
    expect("cost", [program.cost(data)], expected.loss, x=rows.x, y=rows.y)
    expect("the gradient", program.gradients(data), expected.gradient, x=rows.x, y=rows.y)
    expect("the state, after no training,", program.read(), exact(trial.state))
    return program.path


def training(backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> str:
    """Each update is right from the state before it, and an epoch equals its steps to the bit."""
    trial = Trial(backend, dtype, case)
    program, plan = trial.program, trial.plan
    given = trial.pick(np.arange(len(trial.order)))
    data = program.load(given)
    start = program.checkpoint()
    losses = []
    for number in range(len(trial.steps.rates)):
        state = program.read()
        step = trial.step(number)
        batch = trial.order[number * case.batch :][: case.batch]
        expected = reference_pass(plan, state[0], trial.pick(batch), step.first)
        losses.append(program.train(data, batch, case.batch, step))
        expect(f"the loss of step {number + 1}", losses[-1], expected.loss)
        updated = reference_update(plan, state, expected.gradient, step.scalars[0])
        expect(f"the state after step {number + 1}", program.read(), updated, before=state)
    stepwise = program.read()
    outputs = reference_outputs(plan, stepwise[0], trial.rows.x)
    expect("predict after training", program.predict(given.x), outputs)

    program.rollback(start)
    expect("the state after a rollback", program.read(), exact(trial.state))
    whole = program.train(data, trial.order, case.batch, trial.steps)
    expect("an epoch's losses, against its steps',", whole, exact(np.concatenate(losses)))
    expect("an epoch's state, against its steps',", program.read(), exact(stepwise))

    path = program.path
    row = trial.pick(trial.order[:1])
    step = trial.step(0)
    expected = reference_pass(plan, stepwise[0], row, step.first)
    expect("try_step", [program.try_step(row, step)], expected.loss)
    updated = reference_update(plan, stepwise, expected.gradient, step.scalars[0])
    expect("the state after try_step", program.read(), updated, before=stepwise)
    expect("x after training", given.x, exact(trial.rows.x))
    expect("y after training", given.y, exact(trial.rows.y))
    return path


def bad_numbers(backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> str:
    """NaN and infinity are reported wherever they are, and never swallowed."""
    trial = Trial(backend, dtype, case)
    program = trial.program
    random = np.random.default_rng(case.seed)
    require(program.is_finite(), "is_finite is false for a finite state")
    for name, bad in [("x", np.nan), ("x", -np.inf), ("y", np.nan), ("y", np.inf)]:
        rows = trial.pick(trial.order)
        matrix = getattr(rows, name)
        matrix.flat[random.integers(matrix.size)] = bad
        calls: dict[str, Callable[[Rows], object]] = {
            "train": lambda r: program.train(program.load(r), trial.order, case.batch, trial.steps)
        }
        if name == "x":
            calls["predict"] = lambda r: program.predict(r.x)
        for method, call in calls.items():
            program.write(trial.state)
            try:
                call(rows)
            except NotFiniteError:
                continue
            require(False, f"{method} took {bad} in {name} without raising NotFiniteError")
        program.write(trial.state)
        row = trial.pick(trial.order[:1])
        getattr(row, name)[0, -1] = bad
        loss = program.try_step(row, trial.step(0))
        require(np.isnan(loss), f"try_step took {bad} in {name} without returning NaN")
        expect("the state after a refused step", program.read(), exact(trial.state))
        state = trial.state.copy()
        state.flat[random.integers(state.size)] = bad
        program.write(state)
        require(not program.is_finite(), f"is_finite missed {bad} in the state")
    return program.path


def stages(backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> str:
    """Dropout and clipping act in training alone, and scalings and embeddings everywhere."""
    gradients(backend, dtype, case)
    return training(backend, dtype, case)


CHECKS = [
    Check("gradients", gradients, cases(), 25, FIXED),
    Check("training", training, cases(), 20, FIXED),
    Check("stages", stages, cases_with_stages(), 12, FIXED_WITH_STAGES),
    Check("embedding", stages, cases_with_embedding(), 6, FIXED_WITH_EMBEDDING),
    Check("bad numbers", bad_numbers, cases(HIDDEN[:2], ENDINGS[:2], OPTIMIZERS[:1]), 8),
]
