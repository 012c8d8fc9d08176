"""Sizes past which input is refused, so that a wrong or hostile file cannot exhaust the machine."""

MAX_LAYER_SIZE = 2**20  # the usual width of hashed text
MAX_NESTING = 6  # of stages that hold layers
MAX_LAYERS = 256
MAX_PARAMETERS = 60_000_000  # with Adam in float64, as many as fit in a model file
MAX_MODEL_FILE_BYTES = 2**31
MAX_IDX_DIMENSIONS = 4
MAX_IDX_BYTES = 2**32
MAX_IMAGE_PIXELS = 64_000_000
MAX_CLASSES = 1_000
MAX_LEVELS = 1_000_000  # of a category
MAX_LINE_CHARACTERS = 2**23  # of a table in a text file: 400,000 numbers in full precision
