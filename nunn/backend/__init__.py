"""Everything that the author of a backend needs."""

from nunn.backend.entry import Auto, BackendEntry
from nunn.backend.interface import INTERFACE_VERSION, ComputeBackend, Declined, Reduction, Shape
from nunn.backend.plan import Array, Plan
from nunn.backend.program import Program, Rows, Steps, require_finite
from nunn.extras import install_hint
from nunn.settings import Settings

__all__ = [
    "INTERFACE_VERSION",
    "Array",
    "Auto",
    "BackendEntry",
    "ComputeBackend",
    "Declined",
    "Plan",
    "Program",
    "Reduction",
    "Rows",
    "Settings",
    "Shape",
    "Steps",
    "install_hint",
    "require_finite",
]
