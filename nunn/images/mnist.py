"""Downloads MNIST into the user's cache."""

import hashlib
import os
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from platformdirs import user_cache_path

from nunn.errors import FileError
from nunn.files import replacing

MIRRORS = [
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
]
MD5 = {
    "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
}
_LARGEST_FILE = 16 << 20


def _is_right(name: str, content: bytes) -> bool:
    return hashlib.md5(content, usedforsecurity=False).hexdigest() == MD5[name]


def _download(name: str, note: Callable[[str], object]) -> bytes:
    own = os.environ.get("NUNN_MNIST_URL")
    problems = []
    for url in (f"{mirror.rstrip('/')}/{name}" for mirror in ([own] if own else MIRRORS)):
        note(f"Downloading {url}")
        try:
            with urlopen(url, timeout=30) as response:
                content: bytes = response.read(_LARGEST_FILE)
        except (OSError, HTTPException, ValueError) as error:
            problems.append(f"{url}: {error}")
            continue
        if _is_right(name, content):
            return content
        problems.append(f"{url}: wrong checksum")
    raise FileError(
        f"cannot download MNIST ({'; '.join(problems)}). Try again, set NUNN_MNIST_URL to another "
        "mirror, or give a folder that holds the files"
    )


def fetch_mnist(note: Callable[[str], object]) -> Path:
    """The cache folder, after downloading whichever file is missing or damaged."""
    folder = Path(os.environ.get("NUNN_CACHE") or user_cache_path("nunn")) / "mnist"
    for name in MD5:
        file = folder / name
        if not (file.is_file() and _is_right(name, file.read_bytes())):
            folder.mkdir(parents=True, exist_ok=True)
            content = _download(name, note)
            with replacing(file) as stream:
                stream.write(content)
    return folder
