"""The bags of a warm start, whose networks continue from those of a saved ensemble."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from nunn.errors import ConfigError
from nunn.models.definition import Definition
from nunn.models.matrix import MlpMatrixNN
from nunn.notices import Notice
from nunn.plugins.selection import SideBySide
from nunn.tables.config import TableConfig
from nunn.tables.data import TableData
from nunn.tables.ensemble.bagging import Bag, BagJob, Bags
from nunn.tables.ensemble.generated_folds import GeneratedFolds
from nunn.tables.ensemble.model_folds import model_folds
from nunn.tables.ensemble.portfolio import Quick
from nunn.tables.ensemble.weighted import WeightedEnsemble

# A warm start uses this share of the original learning rate, and less on fewer rows than so many.
# At a higher rate, a few dozen rows would raise the error by a fifth.
WARM_START_PEAK, ROWS_FOR_THE_PEAK = 0.1, 400
FROZEN_SCHEDULE = {"name": "cosine", "peak": 1e-12}
FROZEN_NOTICE = Notice(
    "Some networks read target means, and keep their weights: only their lookup tables learn from "
    "so few rows. If the target has drifted, give the earlier rows too, or train a new model"
)


@dataclass(eq=False, kw_only=True)
class SavedBag(Bag):
    """A bag whose networks start as copies of trained ones."""

    networks: list[MlpMatrixNN]  # one for each fold
    was_geometric: bool
    is_frozen: bool  # whether only its lookup tables learn from the new rows

    @cached_property
    def definition(self) -> Definition:
        # Format 2 fitted a logarithm by squared error, and more of that would bias the mean.
        saved = self.networks[0].definition
        loss, *others = (target.network_loss(saved.loss) for target in self.targets)
        if any(other != loss for other in others):
            raise ConfigError(
                f"the targets {self.labels.target:.200} share networks that learned a logarithm, "
                "which more training would bias: train a new model on all the rows"
            )
        return saved.changed(loss=loss)

    @property
    def is_geometric(self) -> bool:
        return self.was_geometric

    def new_job(self, suffix: str, fold: int, *, seed: int, rows: int) -> BagJob:
        job, config = super().new_job(suffix, fold, seed=seed, rows=rows), self.config
        peak = WARM_START_PEAK * min(1, rows / ROWS_FOR_THE_PEAK)
        arguments = job.arguments._replace(
            schedule=config.schedule or config.warm_start_schedule(peak)
        )
        if config.refine and not config.epochs:
            config.check_refinement(self.definition)
            # Epochs would only undo an earlier refinement, so this one just measures the start.
            arguments = arguments._replace(epochs=1, schedule=FROZEN_SCHEDULE)
        if self.is_frozen:
            arguments = arguments._replace(epochs=1, schedule=FROZEN_SCHEDULE)
        return replace(job, arguments=arguments)

    def _network(self, fold: int, seed: int) -> MlpMatrixNN:
        snapshot = self.networks[fold].snapshot().with_loss(self.definition.loss)
        backend = SideBySide(self.config.backend)
        net = MlpMatrixNN.from_snapshot(snapshot, backend)
        return self.config.copy_for_warm_start(net, backend)


def saved_bags(ensemble: WeightedEnsemble, data: TableData, config: TableConfig) -> Bags:
    """A saved ensemble's networks, in the bags that they came from and with their weights."""
    # The networks of a bag are listed together, and differ only in their seeds.
    definitions = (net.definition.changed(seed=0) for net in ensemble.networks)
    alike = groupby(zip(definitions, ensemble.weights, ensemble.generated, strict=True))
    count = math.gcd(*(len(list(run)) for _, run in alike))
    is_one_surrogate = config.refine and count == 1
    folds = model_folds(data, config, ensemble.targets, None if is_one_surrogate else count)
    by_features = {None: folds} | {
        each: GeneratedFolds.of(folds, each.updated(folds.labelled))
        for each in ensemble.distinct_generated
    }
    frozen = [
        each for each in by_features if each and not each.generator.can_train_on(folds.labelled)
    ]
    return [
        SavedBag(
            f"saved{number}",
            Quick(),
            data.schema,
            by_features[ensemble.generated[first]],
            config,
            fixed_weight=ensemble.weights[first],
            networks=ensemble.networks[first : first + count],
            was_geometric=ensemble.geometric,
            is_frozen=ensemble.generated[first] in frozen,
        )
        for number, first in enumerate(range(0, len(ensemble.networks), count), 1)
    ]
