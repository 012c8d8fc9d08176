"""The column type `duration`, in seconds."""

from collections.abc import Sequence
from datetime import time, timedelta

from nunn.backend import Array
from nunn.tables.columns.cell_sample import CellSample
from nunn.tables.columns.quantity import QuantityType
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.clocks import DURATION, format_duration, read_durations
from nunn.tables.parsing.readings import Readings


class DurationType(QuantityType):
    """A duration such as 1:02:03, 62:03 or 2 days 01:02:03."""

    name = "duration"
    pattern = DURATION
    expected = "a duration, such as 1:02:03"
    python_types = (time, timedelta)
    has_slope = True

    @classmethod
    def recognises(cls, sample: CellSample) -> bool:
        return sample.fits(read_durations(sample.cells, sample.markers))

    def parse(self, cells: Cells, markers: Sequence[str]) -> Readings:
        return Readings.certain(read_durations(cells, markers))

    @property
    def target_unit(self) -> str:
        return "seconds"

    def format_values(self, values: Array, *, whole_days: bool) -> list[str]:
        return list(map(format_duration, values.tolist()))
