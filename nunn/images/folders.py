"""Labelled images in a folder of IDX files."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError, MissingFileError
from nunn.images.idx import read_idx

SAMPLE = Path(__file__).parent / "sample"

Split = Literal["train", "test"]
_SPLITS = {"train": "train", "test": "t10k|test"}
_ROLES = {"images": "images|idx3", "labels": "labels|idx1"}


class Images(NamedTuple):
    """Images of bytes, [count, height, width], with a label each."""

    pixels: Array
    labels: Array

    def take(self, rows: Array) -> "Images":
        """Copies of some of them."""
        return Images(self.pixels[rows], self.labels[rows])


def _named(pattern: str, files: list[Path]) -> list[Path]:
    return [file for file in files if re.search(pattern, file.name, re.IGNORECASE)]


def idx_files(folder: Path) -> list[Path]:
    """The files whose names say that they hold images or labels."""
    files = [file for file in sorted(folder.iterdir()) if file.is_file()]
    others = r"\.(checkpoint|csv|html|json|md5?|parquet|png|sha\d+|toml|txt)$"
    return _named(rf"^(?!\.)(?!.*{others}).*({'|'.join(_ROLES.values())})", files)


def _find(folder: Path, split: Split, role: str) -> Path:
    if not folder.is_dir():
        raise MissingFileError(f"{folder} is not a folder: give a folder of IDX files")

    candidates = _named(_ROLES[role], idx_files(folder))
    # A folder with a single pair need not say which it is.
    says_split = _named("|".join(_SPLITS.values()), candidates)
    found = _named(_SPLITS[split], candidates) if says_split else candidates
    # A file and its gzipped copy often lie side by side.
    if len({re.sub(r"\.gz$|[-._]", "", file.name.lower()) for file in found}) > 1:
        names = ", ".join(file.name for file in found)
        raise DataError(f"{folder} has several {split} {role} files ({names}): keep only one there")
    if not found:
        example = f"{_SPLITS[split].split('|')[0]}-{_ROLES[role].replace('|', '-')}-ubyte.gz"
        raise MissingFileError(f"{folder} has no {split} {role}: add a file such as {example}")
    return found[0]


def has_test_pair(folder: Path) -> bool:
    """Whether any of its files says that it is for testing."""
    return bool(_named(_SPLITS["test"], idx_files(folder)))


def read_pixels(path: Path, split: Split = "test") -> Array:
    """The images in an IDX file, or in one split of a folder."""
    file = _find(path, split, "images") if path.is_dir() else path
    pixels = read_idx(file)
    if pixels.ndim < 2 or pixels.dtype != np.uint8:
        raise DataError(
            f"{file} holds {pixels.dtype.name} of shape {pixels.shape}, not images: "
            "it needs unsigned bytes of shape (count, height, width)"
        )
    return pixels


def read_images(folder: Path, split: Split) -> Images:
    """The training pair or the test pair of a folder."""
    image_file = _find(folder, split, "images")
    label_file = _find(folder, split, "labels")
    pixels = read_pixels(image_file)
    labels = read_idx(label_file)
    if labels.size != len(labels) or labels.dtype.kind == "f":
        raise DataError(
            f"{label_file} holds {labels.dtype.name} of shape {labels.shape}, not labels: "
            "it needs one whole number for each image"
        )
    if len(labels) != len(pixels):
        raise DataError(
            f"{image_file} has {len(pixels):,} images but {label_file} has {len(labels):,} labels: "
            "use a pair that belongs together"
        )
    return Images(pixels, labels.reshape(-1).astype(np.int64))
