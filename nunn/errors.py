"""Every error that a user can cause. Each is also the built-in kind that they would catch."""


class NunnWarning(UserWarning):
    """nunn went on, but something that it found or decided changes the result."""


class NunnError(Exception):
    """The base of all of nunn's errors."""


class ConfigError(NunnError, ValueError):
    """A setting, name or argument is wrong."""


class KeywordError(ConfigError, TypeError):
    """A function was given a keyword that it does not take."""


class FixedSettingError(ConfigError, AttributeError):
    """Something was assigned to a setting that cannot change."""


class DataError(NunnError, ValueError):
    """Inputs, targets or a data file cannot be used."""


class NotFiniteError(DataError):
    """Data holds NaN or infinity. A backend raises it bare, and the model adds row and column."""


class DivergenceError(NunnError, ValueError, FloatingPointError):
    """Training blew up. The model keeps its last sound weights."""


class ModelFileError(NunnError, ValueError):
    """A model file is cut, foreign, inconsistent or too new."""


class FormulaError(NunnError, TypeError):
    """A formula did something that cannot be traced."""


class PluginError(NunnError, ValueError):
    """A plugin is broken, or two plugins claim one name."""


class BackendError(NunnError, RuntimeError):
    """A backend cannot run here."""


class LackingOperationError(BackendError):
    """A network uses an operation that its backend does not have."""


class OutOfMemoryError(BackendError, MemoryError):
    """The host or the device has too little memory."""


class FileError(NunnError, OSError):
    """A file cannot be read, written or downloaded."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or folder does not exist."""


class MissingExtraError(NunnError, ImportError):
    """An optional dependency is not installed."""
