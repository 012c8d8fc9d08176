"""Builds the extension: the cffi wrapper, and the kernels for each instruction set and dtype."""

import json
import os
import platform
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cffi import FFI
from setuptools.command.build_ext import build_ext

HERE = Path(__file__).parent
SOURCES = HERE / "src"

# Never -ffast-math: it removes the checks for NaN, and changes the importer's float mode.
FLAGS = ["-std=gnu11", "-O2", "-g0", "-ffp-contract=fast", "-fno-math-errno", "-pthread"]
FLAGS += ["-fno-strict-aliasing", "-fno-wrapv", "-Wall", "-Wextra"]
_AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mpopcnt"]
INSTRUCTION_SETS = {
    "x86_64": {"avx512": [*_AVX2, "-mavx512f", "-mavx512dq"], "avx2": _AVX2, "baseline": []},
    "aarch64": {"neon": ["-DNUNN_NEON"], "baseline": []},
}


def kernel_builds(machine: str) -> dict[str, list[str]]:
    """The flags of each build of kernels.c for a kind of processor."""
    machine = {"arm64": "aarch64", "amd64": "x86_64"}.get(machine.lower(), machine)
    return {
        f"{name}_{bits}": [*flags, f"-DREAL_BITS={bits}", f"-DKERNELS=kernels_{name}_{bits}"]
        for name, flags in INSTRUCTION_SETS.get(machine, {"baseline": []}).items()
        for bits in (32, 64)
    }


class BuildExtension(build_ext):
    """Generates the C that is not committed, then compiles as usual."""

    def build_extension(self, ext: Any) -> None:
        # nunn is not installed yet, so its formulas are traced from the source tree.
        sys.path[:0] = [str(HERE.parents[2]), str(HERE.parents[1])]
        from nunn_backends.c import compiled_formulas

        folder = Path(self.build_temp)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "generated_formulas.h").write_text(compiled_formulas.header())
        ffi = FFI()
        ffi.cdef((SOURCES / "api.h").read_text() + "extern const char *const nunn_structures;")
        structures = json.dumps(compiled_formulas.structures())
        source = f'#include "kernels.h"\nstatic const char *const nunn_structures = {structures};'
        ffi.set_source(ext.name, source)
        ffi.emit_c_code(str(folder / "wrapper.c"))

        ext.include_dirs = [str(SOURCES), str(folder)]

        def compile_unit(name: str, file: str, flags: list[str]) -> str:
            objects = self.compiler.compile(
                [os.path.relpath(SOURCES / file)],
                output_dir=str(folder / name),
                include_dirs=ext.include_dirs,
                extra_postargs=[*FLAGS, "-fvisibility=hidden", *flags],
            )
            return str(objects[0])

        units = [
            (name, "kernels.c", flags) for name, flags in kernel_builds(platform.machine()).items()
        ]
        units += [("shared", "pool.c", []), ("shared", "dispatch.c", [])]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            ext.extra_objects = list(pool.map(lambda unit: compile_unit(*unit), units))
        ext.sources = [str(folder / "wrapper.c")]
        ext.extra_link_args = ["-pthread"]
        self.force = True
        super().build_extension(ext)
