"""The column type `time`: a time of day, in seconds since midnight."""

from collections.abc import Sequence
from datetime import time
from typing import Self

import numpy as np

from nunn.backend import Array
from nunn.tables.columns.cell_sample import CellSample
from nunn.tables.columns.limits import EncodingLimits
from nunn.tables.columns.quantity import QuantityType
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.clocks import DAY, TIME, format_duration, read_durations, read_times
from nunn.tables.parsing.readings import Readings


class TimeType(QuantityType):
    """A time such as 14:35 or 2:35 PM."""

    name = "time"
    pattern = TIME
    expected = "a time of day, such as 14:35 (minutes and seconds are of the kind 'duration')"
    python_types = (time,)

    @classmethod
    def recognises(cls, sample: CellSample) -> bool:
        times = read_times(sample.cells, sample.markers)
        durations = read_durations(sample.cells, sample.markers)
        return sample.fits(times) and bool(np.isinf(times).sum() <= np.isinf(durations).sum())

    def parse(self, cells: Cells, markers: Sequence[str]) -> Readings:
        return Readings.certain(read_times(cells, markers))

    def fit(self, values: Array, limits: EncodingLimits) -> Self:
        return super().fit(values, limits).changed(periods=[DAY])

    @property
    def target_unit(self) -> str:
        return "seconds since midnight"

    def format_values(self, values: Array, *, whole_days: bool) -> list[str]:
        seconds = values.clip(0, DAY).round().tolist()
        return [format_duration(each).zfill(len("00:00:00")) for each in seconds]
