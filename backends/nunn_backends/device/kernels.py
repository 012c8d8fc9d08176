"""Renders the kernel templates with formulas, builds them, and prepares their launches."""

from collections.abc import Sequence
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Scaling
from nunn.errors import BackendError
from nunn.formulas import Formula, render
from nunn_backends.device.driver import Driver, Launch, Span, pack
from nunn_backends.device.tiling import CHUNK, CHUNK_THREADS, ROW_THREADS, SINGLE, Tiling, tilings

_TILED = {"forward", "backward", "update", "matmul"}
_EMBEDDING = {"embed", "embed_gradient"}
_BY_CHUNK = {"feed", "finite", "map", "squares"}


@cache
def _template(name: str) -> str:
    shared = "tile" if name in _TILED else "lookup" if name in _EMBEDDING else "softmax"
    parts = ["dialect", shared, name]
    folder = files(__package__) / "templates"
    return "\n".join((folder / f"{part}.h").read_text(encoding="utf-8") for part in parts)


def formula_macros(
    formula: Formula, inputs: Sequence[str], results: Sequence[str]
) -> dict[str, str]:
    """SCALARS and FORMULA, for a kernel that takes the formula's scalars as its last arguments."""
    scalars = [f"s{number}" for number in range(len(formula.scalars))]
    return {
        "SCALARS": "".join(f", real {name}" for name in scalars),
        "FORMULA": render(formula, [*inputs, *scalars], results, "real"),
    }


class DeviceScaling(NamedTuple):
    """What a kernel needs to scale its values, or to leave them alone."""

    macros: dict[str, str]
    vectors: Span  # every column's centre, and then every column's scale


class Kernel(NamedTuple):
    """A built kernel. Sizes and scalars are arguments, so it serves any network."""

    handle: Any
    threads: int
    tiling: Tiling
    dtype: np.dtype[Any]

    def over(self, groups: int, *arguments: Span | int, scalars: Sequence[float] = ()) -> Launch:
        """A launch of this many groups."""
        with np.errstate(over="ignore"):
            values = [self.dtype.type(scalar) for scalar in scalars]
        return Launch(self.handle, groups, self.threads, pack([*arguments, *values]))


class Kernels:
    """The kernels of one device and dtype."""

    def __init__(self, driver: Driver, dtype: np.dtype[Any]) -> None:
        self.driver = driver
        self.dtype = dtype
        self._built: dict[object, Kernel | None] = {}

    def get(self, name: str, shapes: Sequence[tuple[int, int]] = (), **macros: object) -> Kernel:
        """The first variant that fits the device. A product's `shapes` choose its tiles."""
        if name in _TILED:
            variants = [(tiling.threads, tiling) for tiling in tilings(self.driver, list(shapes))]
        else:
            best = 1 if self.driver.is_cpu else CHUNK_THREADS if name in _BY_CHUNK else ROW_THREADS
            variants = [(threads, SINGLE) for threads in (best, 1)]
        for threads, tiling in variants:
            key = name, threads, tiling, *macros.items()
            if key not in self._built:
                self._built[key] = self._build(name, threads, tiling, macros)
            if kernel := self._built[key]:
                return kernel
        raise BackendError(f"{self.driver.device} cannot run the {name} kernel: use another device")

    def scaling(self, scaling: Scaling | None, formula: Formula) -> DeviceScaling:
        """`formula` is `TO_STANDARD` or `FROM_STANDARD`."""
        if scaling is None:
            return DeviceScaling({}, self._nothing)
        with np.errstate(over="ignore"):
            vectors = self.driver.upload(np.concatenate(scaling.vectors()).astype(self.dtype))
        body = render(formula, ["x", "center", "scale"], ["scaled"], "real")
        return DeviceScaling({"SCALING": body}, vectors)

    @cached_property
    def _nothing(self) -> Span:
        """For an argument that a kernel will not read."""
        return self.driver.allocate(1, self.dtype)

    def _build(
        self, name: str, threads: int, tiling: Tiling, macros: dict[str, object]
    ) -> Kernel | None:
        shared = tiling.rows * tiling.columns * tiling.slices * self.dtype.itemsize
        if threads > self.driver.max_threads or shared > self.driver.shared_bytes:
            return None
        defined = {
            "real": "double" if self.dtype == np.float64 else "float",
            "THREADS": threads,
            "TILE_ROWS": tiling.rows,
            "TILE_COLUMNS": tiling.columns,
            "HEIGHT": tiling.height,
            "WIDTH": tiling.width,
            "SLICES": tiling.slices,
            "CHUNK": CHUNK,
            **macros,
        }
        source = "".join(f"#define {macro} {text}\n" for macro, text in defined.items())
        # Compilers disagree on whether a pragma expands macros.
        source += _template(name).replace("DEPTH_UNROLL", str(tiling.unroll))
        handle = self.driver.build(source, threads)
        return None if handle is None else Kernel(handle, threads, tiling, self.dtype)
