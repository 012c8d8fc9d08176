"""The built-in stages, which come in by an entry point like anyone else's."""

from nunn.network.embedding import Embedding
from nunn.network.embedding_bag import EmbeddingBag
from nunn.plugins.hooks import hookimpl
from nunn.stages import Stage
from nunn.stages.normalization import LayerNorm, RmsNorm
from nunn.stages.residual import Residual


@hookimpl
def nunn_stages() -> list[type[Stage]]:
    return [LayerNorm, RmsNorm, Residual, Embedding, EmbeddingBag]
