"""Everything that the author of a stage needs."""

from nunn.models.nesting import Container
from nunn.network.algebra import Algebra, Array
from nunn.network.stage import Parameter, Stage

__all__ = ["Algebra", "Array", "Container", "Parameter", "Stage"]
