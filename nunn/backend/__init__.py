"""Everything that the author of a backend needs."""

from nunn.backend.entry import Auto, BackendEntry
from nunn.backend.interface import INTERFACE_VERSION, ComputeBackend, Declined
from nunn.backend.plan import DENSE_CHAIN, Plan
from nunn.backend.program import MAX_STEPS_A_CALL, Program, Rows, Steps, require_finite
from nunn.backend.recording import (
    Call,
    Embed,
    EmbedGradient,
    Feed,
    GatherSum,
    Map,
    Product,
    Recording,
    Reduce,
    ScatterAdd,
    Take,
    Variable,
)
from nunn.backend.replay import Replay
from nunn.backend.routine import Lookups, Predictor, Ranks, Routine, Terms
from nunn.backend.sparse import SparseMatrix
from nunn.cores import available_threads
from nunn.extras import install_hint
from nunn.formulas.matrices import Reduction, Shape
from nunn.network.algebra import Array
from nunn.network.dropout import Dropout
from nunn.network.embedding import Embedding
from nunn.network.embedding_bag import EmbeddingBag
from nunn.network.lookups import RANK_PIECE
from nunn.network.scaling import FROM_STANDARD, TO_STANDARD, Scaling
from nunn.settings import Settings

__all__ = [
    "DENSE_CHAIN",
    "FROM_STANDARD",
    "INTERFACE_VERSION",
    "MAX_STEPS_A_CALL",
    "RANK_PIECE",
    "TO_STANDARD",
    "Array",
    "Auto",
    "BackendEntry",
    "Call",
    "ComputeBackend",
    "Declined",
    "Dropout",
    "Embed",
    "EmbedGradient",
    "Embedding",
    "EmbeddingBag",
    "Feed",
    "GatherSum",
    "Lookups",
    "Map",
    "Plan",
    "Predictor",
    "Product",
    "Program",
    "Ranks",
    "Recording",
    "Reduce",
    "Reduction",
    "Replay",
    "Routine",
    "Rows",
    "Scaling",
    "ScatterAdd",
    "Settings",
    "Shape",
    "SparseMatrix",
    "Steps",
    "Take",
    "Terms",
    "Variable",
    "available_threads",
    "install_hint",
    "require_finite",
]
