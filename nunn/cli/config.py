"""The settings of `nunn train`, from a TOML file and from flags."""

import re
import tomllib
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import field_validator

from nunn.cli.terminal import note
from nunn.errors import ConfigError, MissingFileError
from nunn.files import reading
from nunn.images.folders import idx_files
from nunn.images.mnist import fetch_mnist
from nunn.images.run import ImageConfig
from nunn.runs.config import RunConfig
from nunn.tables.config import TableConfig
from nunn.tables.io.files import FileOptions, parquet_files

MNIST = "mnist"
_ALL_TABLE_KEYS = {"target", *TableConfig.model_fields, *FileOptions.model_fields}
TABLE_KEYS = _ALL_TABLE_KEYS - RunConfig.model_fields.keys()  # that do not apply to images


class TrainConfig(TableConfig, ImageConfig, FileOptions):
    """A config, with where its data comes from and where its model goes."""

    data: str
    out: str = "model.json"
    validation: float | str | None = None
    from_model: str | None = None
    target: str | list[str] | None = None

    @field_validator("validation")
    @classmethod
    def _check_share(cls, validation: float | str | None) -> float | str | None:
        if isinstance(validation, float) and not 0 <= validation < 1:
            raise ValueError(f"give a share from 0 to below 1, or a file, not {validation:g}")
        return validation

    def located_validation(self) -> float | Path | None:
        """A share, or where the data is."""
        if not isinstance(self.validation, str):
            return self.validation
        if self.validation != MNIST and not Path(self.validation).exists():
            raise MissingFileError(
                f"the validation {self.validation} is neither a share, such as 0.2, nor a file"
            )
        return locate(self.validation)


def locate(data: str) -> Path:
    """The path of the data. The name `mnist` downloads that set, unless it is a path here."""
    if Path(data).exists():
        return Path(data)
    if data == MNIST:
        return fetch_mnist(note)
    raise MissingFileError(f"{data} does not exist: give a table, a folder of IDX files, or mnist")


def holds_images(data: Path) -> bool:
    """Whether it is a folder of IDX files, as any folder is taken to be that has no Parquet."""
    if not data.is_dir() or idx_files(data):
        return data.is_dir()
    # Only pyarrow can find all the files, but a wrong folder is no reason to install it.
    return not (parquet_files(data) if find_spec("pyarrow") else any(data.rglob("*.parquet")))


def data_files(data: Path) -> list[Path]:
    """The files that training reads."""
    if holds_images(data):
        return list(idx_files(data))
    return parquet_files(data) if data.is_dir() else [data]


def is_config(source: str) -> bool:
    """Whether `nunn train` was given a config file, and not the data itself."""
    return source.lower().endswith(".toml")


def _read_toml(source: str) -> dict[str, Any]:
    with reading(source) as stream:
        try:
            values = tomllib.loads(stream.read().decode("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ConfigError(f"{source} is not valid TOML in UTF-8: {error}") from None
    for key in ("data", "out", "validation", "from_model"):
        if isinstance(values.get(key), str):
            path = Path(source).parent / Path(values[key]).expanduser()
            values[key] = MNIST if values[key] == MNIST and not path.exists() else str(path)
    return values


def _name_and_kind(flag: str) -> tuple[str, str]:
    """A column's name may have a = in it, and so may a kind's options, as in text:trigrams=true."""
    with_options = re.fullmatch(r"(.*)=([\w/-]+:\w+=.*)", flag)
    return (with_options[1], with_options[2]) if with_options else flag.rpartition("=")[::2]


def read_config(source: str, flags: dict[str, Any]) -> TrainConfig:
    """The config in a TOML file, or for a data file. Flags that were given override the file."""
    is_file = is_config(source)
    values: dict[str, Any] = _read_toml(source) if is_file else {"data": source}
    given = {key: value for key, value in flags.items() if value not in (None, ())}
    if columns := given.pop("column", None):
        kinds = dict(map(_name_and_kind, columns))
        earlier = values.get("columns")
        given["columns"] = earlier | kinds if isinstance(earlier, dict) else kinds
    if weights := given.get("class_weight"):
        pairs = (weight.rpartition("=")[::2] for weight in weights)
        given["class_weight"] = dict(pairs) if all("=" in w for w in weights) else " ".join(weights)
    for key in given.keys() & {"group", "time"}:
        given[key], *others = given[key]
        if others:
            raise ConfigError(f"--{key} takes one column: make one of several, or choose one")
    with suppress(KeyError, ValueError):
        given["validation"] = float(given["validation"])
    values |= given
    if isinstance(values.get("augment"), bool):
        values["augment"] = {} if values["augment"] else None
    try:
        return TrainConfig(**values)
    except ConfigError as error:
        raise ConfigError(f"{source}: {error}" if is_file else str(error)) from None
