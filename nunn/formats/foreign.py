"""Names the files of other programs that people take for a nunn model."""

import re

_SIGNATURES = {  # of the first bytes, in order of trial
    "an ONNX model, which runs in ONNX Runtime": rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]",
    "a PyTorch file": rb"PK\x03\x04.{26}[^\0]*data\.pkl|\x80\x02\x8a\x0a",
    "a zip archive, as Keras and skops write": rb"PK\x03\x04",
    "a pickle, which opens with pickle.load or joblib.load": rb"\x80[\x02-\x05]",
    "an HDF5 file, as Keras writes": rb"\x89HDF",
    "a safetensors file": rb'.{4}\0{4}\{"',
    "compressed with gzip": rb"\x1f\x8b",
    "a Git LFS pointer, whose file `git lfs pull` fetches": rb"version https://git-lfs",
}
HEAD_BYTES = 256


def foreign_format(content: str | bytes) -> str | None:
    """What a file is, in words, if it is one of these."""
    head = content[:HEAD_BYTES]
    head = head.encode(errors="replace") if isinstance(head, str) else head
    return next((name for name, start in _SIGNATURES.items() if re.match(start, head, re.S)), None)
