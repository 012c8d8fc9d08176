"""The networks that programs are checked on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from nunn.backend import Array, Plan, Rows
from nunn.conformance.check import SEEDS, SIZES
from nunn.conformance.shrinking import smaller
from nunn.formulas import Activation, Loss, Optimizer, Step, Value, expm1, log1p, sqrt, tanh, where
from nunn.formulas.activations import Exp, LeakyRelu, Linear, Relu, Sigmoid, Silu, Softmax, Tanh
from nunn.formulas.losses import CrossEntropy, Huber, Mae, Mse, Poisson
from nunn.formulas.optimizers import Adam, AdamW, Sgd
from nunn.models.layers import Layer
from nunn.models.nesting import initialize
from nunn.network.chain import Chain, layer_stages
from nunn.network.dense import Dense
from nunn.network.dropout import Dropout
from nunn.network.embedding import Embedding
from nunn.network.embedding_bag import EmbeddingBag
from nunn.network.row_loss import prediction_stages
from nunn.network.scaling import InputScaling, OutputScaling
from nunn.network.stage import KernelStage, Stage
from nunn.stages.normalization import LayerNorm
from nunn.stages.residual import Residual

Counts = tuple[tuple[int, ...], tuple[int, ...]]  # of the ramps of each rank, and of levels


# No backend can have compiled these in advance.
class Elu(Activation):
    name = "elu"

    alpha: float = 1.0

    def forward(self, z: Value) -> Value:
        return where(z > 0, z, self.alpha * expm1(z))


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


class Stateless(Optimizer):
    name = "stateless"

    def update(
        self, parameter: Value, gradient: Value, state: Sequence[Value], step: Step
    ) -> tuple[Value, Sequence[Value]]:
        return parameter - step.rate * (1 + step.is_weight) * tanh(gradient), []


class Delayed(Optimizer):
    name = "delayed"
    state = ("latest", "earlier", "earliest")

    def update(
        self, parameter: Value, gradient: Value, state: Sequence[Value], step: Step
    ) -> tuple[Value, Sequence[Value]]:
        return parameter - step.rate * state[2], [gradient, state[0], state[1]]


BagShape = tuple[int, int, int]  # its slots, and the rows and columns of its table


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


def _counted_embedding(inputs: int, rank_size: int, level_size: int, counts: Counts) -> Embedding:
    """The last inputs are the lookups, and each input has a column of its own."""
    ramps, levels = counts
    sizes = {"rank_size": max(1, rank_size), "level_size": level_size}
    return Embedding(columns=tuple(range(inputs)), ramps=ramps, levels=levels, **sizes)


def _spread_lookups(embedding: Embedding, x: Array, random: np.random.Generator) -> None:
    """Ranks and levels' numbers over their whole range, and past both ends of it."""
    for lookup in embedding.lookups:
        values = random.uniform(-1.4, lookup.count + 1, len(x))
        is_whole = random.random(len(x)) < (0.3 if lookup.is_rank else 0.9)
        x[:, lookup.input - len(embedding.columns)] = np.where(is_whole, values.round(), values)


def _embedding_bag(shapes: Sequence[BagShape], random: np.random.Generator) -> EmbeddingBag:
    slots, counts, sizes = zip(*shapes, strict=True)
    gains = random.uniform(0.5, 2, len(shapes)).tolist()
    return EmbeddingBag(slots=slots, counts=counts, sizes=sizes, gains=gains)


def _after_bags(embedding: Embedding, bags: EmbeddingBag) -> Embedding:
    """The embedding, with the bags' values as more plain inputs."""
    columns = [number // 2 for number in range(sum(bags.sizes))]
    return embedding.changed(columns=[*columns, *embedding.columns])


def _random_ids(bags: EmbeddingBag, rows: int, random: np.random.Generator) -> Array:
    """Bags of any length, with repeats. Some slots are empty, or are past either end."""
    by_bag = []
    for lookup in bags.lookups:
        shape = rows, lookup.slots
        ids = random.uniform(-1.4, lookup.count + 1, shape)
        ids = np.where(random.random(shape) < 0.9, ids.round(), ids)
        ids = np.where(random.random(shape) < 0.2, lookup.count - 1, ids)
        lengths = random.integers(lookup.slots + 2, size=(rows, 1))
        by_bag.append(np.where(np.arange(lookup.slots) < lengths, ids, -1))
    return np.hstack(by_bag)


def trained_parameters(
    stage: Stage, inputs: int, parameters: Sequence[Array], random: np.random.Generator
) -> None:
    """Fill them with a stage's own first values, moved a little."""
    for array in parameters:
        array[...] = 0
    initialize([stage], inputs, parameters, random, None)
    for array in parameters:
        array += random.normal(0, 0.2 / array.shape[-1] ** (array.ndim / 2 - 0.5), array.shape)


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
    second: Activation | None = None  # in place of `hidden`, in every second hidden layer
    magnitude: float = 1.0  # of the inputs, and of their scaling
    moments: float = 1.0  # their magnitude
    last_biases: tuple[float, float] = (0.0, 0.3)  # their mean and their spread
    first_step: int = 2  # early, while Adam's corrections still change quickly
    counts: Counts | None = None  # of an embedding, which are otherwise drawn
    stages: tuple[Stage, ...] = ()  # before the output layer
    residual: bool = False  # whether a block follows them, with a norm, a layer and dropout
    average: float | None = None
    one_thread: bool = False
    centred: bool = True  # if not, a scaling leaves zeros as they are
    bags: tuple[BagShape, ...] = ()  # whose slots follow the inputs

    def __repr__(self) -> str:
        """Without the fields that are at their plainest."""
        usual = self._plainest()
        fields = (
            f"{k}={v!r}" for k, v in self._asdict().items() if k not in usual or usual[k] != v
        )
        return f"Case({', '.join(fields)})"

    def simpler(self) -> Iterator["Case"]:
        """Variants to try if it fails: each lacks one feature, or is smaller in one size."""
        for name, value in self._plainest().items():
            if getattr(self, name) != value:
                yield self._replace(**{name: value})
        for k in range(len(self.stages)):
            yield self._replace(stages=self.stages[:k] + self.stages[k + 1 :])
        for k in range(1, len(self.sizes) - 1):
            yield self._replace(sizes=self.sizes[:k] + self.sizes[k + 1 :])
        yield from (self._replace(batch=batch) for batch in smaller(self.batch))
        for k, size in enumerate(self.sizes):
            for own in smaller(size):
                yield self._replace(sizes=[*self.sizes[:k], own, *self.sizes[k + 1 :]])

    def plan(self, dtype: np.dtype[Any]) -> Plan:
        """Its stages and formulas."""
        inputs, *hidden, outputs = self.sizes
        output, loss = self.ending
        random = np.random.default_rng([self.seed, 1])

        def scaling(width: int, magnitude: float = 1) -> dict[str, Any]:
            center = self.centred * magnitude * random.normal(0, 0.5, width)
            scale = magnitude * random.uniform(0.5, 2, width)
            return {"center": center.tolist(), "scale": scale.tolist()}

        stages: list[Stage] = []
        if self.embedded and self.counts:
            stages.append(_counted_embedding(inputs, *self.embedded, self.counts))
        elif self.embedded:
            stages.append(_random_embedding(inputs, *self.embedded, random))
        elif self.scaled:
            stages.append(InputScaling(**scaling(inputs, self.magnitude)))
        if self.bags:
            bags = _embedding_bag(self.bags, random)
            stages = [bags, *(_after_bags(s, bags) for s in stages if isinstance(s, Embedding))]
            inputs += sum(bags.slots)
        for number, size in enumerate(hidden):
            stages += layer_stages(size, self.second if self.second and number % 2 else self.hidden)
            if self.dropout and number % 2 == 0:
                stages.append(Dropout(rate=self.dropout, key=int(random.integers(2**32))))
        stages += self.stages
        if self.residual:
            stages.append(self._block(Chain(inputs, tuple(stages)).widths[-1]))
        stages += [*layer_stages(outputs, output), *prediction_stages(loss)]
        if self.scaled and isinstance(output, Linear):
            stages.append(OutputScaling(**scaling(outputs)))
        settings = dtype.name, self.clip_norm, self.average
        plan = Plan.of(inputs, stages, loss, self.optimizer, *settings)
        return replace(plan, one_thread=self.one_thread)

    def _plainest(self) -> dict[str, Any]:
        return self._field_defaults | {"hidden": Linear(), "ending": ENDINGS[0], "optimizer": Sgd()}

    def _block(self, width: int) -> Stage:
        # Without validation, which would register the kit's own activation.
        layer = Layer.model_construct(size=width, activation=self.hidden, dropout=self.dropout)
        return Residual([LayerNorm(), layer], key=self.seed)

    def state(self, plan: Plan, random: np.random.Generator) -> Array:
        """One from part-way through training."""
        state = random.uniform(0.001, 0.1, plan.state_shape).astype(plan.dtype)
        state[1:] *= self.moments
        size = sum(own.parameter_count for own in (plan.bags, plan.embedding) if own)
        state[0, :size] = random.normal(0, 0.4, size)
        for stage, inputs, places in zip(plan.stages, plan.widths, plan.places, strict=False):
            parameters = [place.view(state[0]) for place in places]
            if isinstance(stage, Dense):
                weights, bias = parameters
                weights[...] = random.normal(0, inputs**-0.5, weights.shape)
                bias[...] = random.normal(0, 0.3, bias.shape)
            elif not isinstance(stage, KernelStage):
                trained_parameters(stage, inputs, parameters, random)
        bias[...] = random.normal(*self.last_biases, bias.shape)
        return state

    def rows(self, plan: Plan, count: int, random: np.random.Generator) -> Rows:
        """Examples."""
        x = random.normal(0, self.magnitude, (count, self.sizes[0]))
        if self.sparse:
            x *= random.random(x.shape) < random.choice([0, 0.1, 0.4], self.sizes[0])
        if plan.embedding:
            _spread_lookups(plan.embedding, x, random)
        if plan.bags:
            x = np.hstack([x, _random_ids(plan.bags, count, random)])
        y = max(0, self.ending[1].least_target) + random.random((count, plan.target_columns))
        weights = random.choice([0, 0.5, 1, 2], count).astype(plan.dtype) if self.weighted else None
        return Rows(x.astype(plan.dtype), y.astype(plan.dtype), weights)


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
    Case([6, 9, 9, 9, 4], Tanh(), (Exp(), Poisson()), Stateless(), 5, second=Relu()),
    Case([9, 40, 3], Relu(), ENDINGS[1], Adam(), 33, average=0.9, one_thread=True),
    Case([4, *[3] * 20, 2], Tanh(), ENDINGS[1], Delayed(), 3, second=LeakyRelu(leak=0.7)),
]
ALL_STAGES: dict[str, Any] = {"dropout": 0.3, "scaled": True, "clip_norm": 0.05}
FIXED_WITH_STAGES = [
    Case([17, 257, 3, 70, 19], Relu(), ENDINGS[0], OPTIMIZERS[0], 129, **ALL_STAGES),
    Case([150, 330, 170, 10], Relu(), ENDINGS[1], OPTIMIZERS[2], 50, **ALL_STAGES),
    Case([700, 11, 4], Silu(), ENDINGS[5], OPTIMIZERS[0], 140, **ALL_STAGES),
    Case([200, 150, 10], Tanh(), ENDINGS[2], OPTIMIZERS[0], 1, sparse=True, clip_norm=0.05),
    Case([200, 150, 10], Tanh(), ENDINGS[0], OPTIMIZERS[0], 9, sparse=True, dropout=0.5),
    Case([5, 30, 2], Tanh(), ENDINGS[0], Adam(), 7, dropout=0.5, first_step=2**24 + 1),
]

FIXED_WITH_EMBEDDING = [  # each of these seeds gives inputs of all three kinds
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
    # Numbers that 8, 11 or 16 bits cannot hold, the widest lookups, and many of them.
    *(
        Case([inputs, 5, 2], Tanh(), ENDINGS[0], OPTIMIZERS[0], 40, embedded=sizes, counts=counts)
        for inputs, sizes, counts in [
            (5, (2, 3), ((300, 2100), (300, 2100))),
            (2, (1, 1), ((), (70_001,))),
            (3, (64, 64), ((3,), (9,))),
            (400, (1, 2), ((2,) * 260, (3,) * 34)),
        ]
    ),
]
FIXED_WITH_BAGS = [
    Case([9, 20, 3], Tanh(), ENDINGS[1], optimizer, batch, embedded=(2, 3), bags=bags, **more)
    for optimizer, batch, bags, more in [
        (OPTIMIZERS[2], 40, ((70, 900, 4), (1, 70_001, 1), (17, 5, 2)), {"average": 0.9}),
        (OPTIMIZERS[0], 33, ((40, 3000, 8), (3, 64, 3)), ALL_STAGES),
        (Adagrad(), 5, ((33, 100, 64),), {"weighted": True}),
        (Adam(), 7, ((20, 200, 5),), {"residual": True, "average": 0.5}),
    ]
]


def dense(
    hidden: Sequence[Activation] = HIDDEN,
    endings: Sequence[tuple[Activation, Loss]] = ENDINGS,
    optimizers: Sequence[Optimizer] = OPTIMIZERS,
    least_layers: int = 1,
) -> st.SearchStrategy[Case]:
    """Random networks made of these formulas."""
    sizes = st.lists(SIZES, min_size=least_layers + 1, max_size=5)
    formulas = map(st.sampled_from, (hidden, endings, optimizers))
    flags = st.booleans(), st.booleans()
    second = st.none() | st.sampled_from(hidden)
    fields = st.tuples(sizes, *formulas, SIZES, *flags, SEEDS)
    return st.builds(lambda values, own: Case(*values)._replace(second=own), fields, second)


def with_stages() -> st.SearchStrategy[Case]:
    """Random networks that are more than a dense chain."""
    extras = st.fixed_dictionaries(
        {
            "dropout": st.sampled_from([0.0, 0.1, 0.5, 0.9]),
            "scaled": st.booleans(),
            "clip_norm": st.sampled_from([None, 0.01, 1.0, 1e6]),
        }
    )
    plain = dense(HIDDEN[:2], ENDINGS[:2], OPTIMIZERS[:2])
    return st.builds(lambda case, more: case._replace(**more), plain, extras)


def with_embedding() -> st.SearchStrategy[Case]:
    """Random networks that start with an embedding."""
    sizes = st.tuples(st.integers(0, 9), st.integers(1, 9))
    return st.builds(lambda case, own: case._replace(embedded=own), with_stages(), sizes)


def with_bags() -> st.SearchStrategy[Case]:
    """Random networks that start with embedding bags, mostly before an embedding."""
    shape = st.tuples(st.integers(1, 40), st.integers(1, 300), st.integers(1, 9))
    shapes = st.lists(shape, min_size=1, max_size=3).map(tuple)
    networks = with_embedding() | with_stages()
    return st.builds(lambda case, own: case._replace(bags=own), networks, shapes)
