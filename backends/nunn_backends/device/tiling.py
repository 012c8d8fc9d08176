"""The one table of tile sizes, by kind of device."""

from typing import NamedTuple

from nunn_backends.device.driver import Driver


class Tiling(NamedTuple):
    """A group computes rows × columns, and a thread height × width over one slice of the depth."""

    rows: int
    columns: int
    height: int
    width: int
    slices: int
    unroll: int

    @property
    def threads(self) -> int:
        return self.rows // self.height * (self.columns // self.width) * self.slices

    def groups(self, rows: int, columns: int) -> int:
        return -(-rows // self.rows) * -(-columns // self.columns)


# On a CPU a group is one thread with wide vectors.
CPU = Tiling(8, 16, 8, 16, 1, 1)
# On a GPU, smaller tiles with more slices keep every unit busy on a small product.
BROAD = Tiling(64, 64, 8, 4, 1, 4)
MIDDLE = Tiling(32, 32, 4, 4, 4, 8)
DEEP = Tiling(16, 16, 4, 4, 16, 8)
SMALL = Tiling(4, 16, 2, 4, 32, 8)
SINGLE = Tiling(4, 4, 4, 4, 1, 1)  # one thread, which every device allows

ROW_THREADS = 32  # for kernels that take a row at a time
CHUNK, CHUNK_THREADS = 2048, 256  # for kernels over all elements
LIBRARY_FLOPS = 2e8  # from here, a vendor's product beats ours


def tilings(driver: Driver, shapes: list[tuple[int, int]]) -> list[Tiling]:
    """For one launch that computes matrices of these shapes: the best, then smaller fallbacks."""
    if driver.is_cpu:
        return [CPU, SINGLE]
    for tiling, waves in [(BROAD, 4), (MIDDLE, 1.5), (DEEP, 0.75)]:
        if sum(tiling.groups(*shape) for shape in shapes) >= waves * driver.units:
            break
    else:
        tiling = SMALL
    return [tiling, DEEP._replace(slices=4), SINGLE]
