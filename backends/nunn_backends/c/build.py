"""Builds the extension: the cffi wrapper, and the kernels for each instruction set and dtype."""

import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cffi import FFI
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

HERE = Path(__file__).parent
SOURCES = HERE / "src"

# Never -ffast-math: it removes the checks for NaN, and changes the importer's float mode.
FLAGS = ["-std=gnu11", "-O2", "-g0", "-ffp-contract=fast", "-fno-math-errno"]
FLAGS += ["-fno-strict-aliasing", "-fno-wrapv", "-Wall", "-Wextra"]
# On Windows, GCC puts wide vectors on a stack that it has not aligned for them (its bug 54412).
WINDOWS_GCC_FLAGS = ["-Wa,-muse-unaligned-vector-move"]
_AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mpopcnt"]
INSTRUCTION_SETS = {
    "x86_64": {"avx512": [*_AVX2, "-mavx512f", "-mavx512dq"], "avx2": _AVX2},
    "aarch64": {"neon": ["-DNUNN_NEON"]},
}
_OTHER_NAMES = {"arm64": "aarch64", "amd64": "x86_64"}


def kernel_builds(*machines: str) -> dict[str, list[str]]:
    """The flags of each build of kernels.c. Apple's compiler builds for several machines at once,
    and has to be told which one a flag is for."""
    by_name: dict[str, list[str]] = {"baseline": []}
    for machine in machines:
        only = [f"-Xarch_{machine}"] if len(machines) > 1 else []
        for name, flags in INSTRUCTION_SETS.get(_OTHER_NAMES.get(machine, machine), {}).items():
            by_name[name] = [word for flag in flags for word in (*only, flag)]
    return {
        f"{name}_{bits}": [*flags, f"-DREAL_BITS={bits}", f"-DKERNELS=kernels_{name}_{bits}"]
        for name, flags in by_name.items()
        for bits in (32, 64)
    }


def target_machines(command: Sequence[str]) -> list[str]:
    """Those that a compiler's command builds for."""
    if named := re.findall(r"-arch (\w+)", " ".join(command)):
        return list(dict.fromkeys(named))
    if sys.platform == "win32":  # where an x86-64 Python may run on Arm
        return [sysconfig.get_platform().removeprefix("win-")]
    return [platform.machine().lower()]


def _gnu_compiler() -> str | None:
    """The command of the first that is installed."""
    commands = [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"]
    return next((each for each in commands if shutil.which(shlex.split(each)[0])), None)


def _system_flags(command: Sequence[str]) -> list[str]:
    if sys.platform != "win32":
        return ["-pthread", "-fvisibility=hidden"]
    version = subprocess.run([*command, "--version"], capture_output=True, check=False).stdout
    return [] if b"clang" in version else WINDOWS_GCC_FLAGS


class BuildExtension(build_ext):
    """Generates the C that is not committed, then compiles as usual."""

    def finalize_options(self) -> None:
        """Windows would default to MSVC, which has no vector types."""
        super().finalize_options()
        if sys.platform == "win32" and (compiler := _gnu_compiler()):
            os.environ["CC"] = compiler
            self.compiler = "mingw32"

    def build_extension(self, ext: Any) -> None:
        # nunn is not installed yet, so its formulas are traced from the source tree.
        sys.path[:0] = [str(HERE.parents[2]), str(HERE.parents[1])]
        from nunn_backends.c import compiled_formulas

        folder = Path(self.build_temp)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "generated_formulas.h").write_text(compiled_formulas.header(), "utf-8")
        ffi = FFI()
        ffi.cdef(
            (SOURCES / "api.h").read_text("utf-8") + "extern const char *const nunn_structures;"
        )
        structures = json.dumps(compiled_formulas.structures())
        source = f'#include "kernels.h"\nstatic const char *const nunn_structures = {structures};'
        ffi.set_source(ext.name, source)
        ffi.emit_c_code(str(folder / "wrapper.c"))

        ext.include_dirs = [str(SOURCES), str(folder)]
        ext.extra_objects = self._compile_units(folder, ext.include_dirs)
        ext.sources = [str(folder / "wrapper.c")]
        # Static, so that it needs none of the compiler's DLLs.
        ext.extra_link_args = ["-static"] if sys.platform == "win32" else ["-pthread"]
        ext.libraries = [] if sys.platform == "win32" else ["m"]
        self.force = True
        super().build_extension(ext)

    def _compile_units(self, folder: Path, include_dirs: list[str]) -> list[str]:
        """Side by side. Gives their object files."""
        if self.compiler.compiler_type == "msvc":
            raise CompileError("the kernels need MinGW-w64's GCC or Clang, and neither is on PATH")
        command = self.compiler.compiler_so
        common = [*FLAGS, *_system_flags(command)]

        def compile_unit(name: str, file: str, flags: list[str]) -> str:
            objects = self.compiler.compile(
                [os.path.relpath(SOURCES / file)],
                output_dir=str(folder / name),
                include_dirs=include_dirs,
                extra_postargs=[*common, *flags],
            )
            return str(objects[0])

        builds = kernel_builds(*target_machines(command))
        units = [(name, "kernels.c", flags) for name, flags in builds.items()]
        units += [("shared", "pool.c", []), ("shared", "dispatch.c", [])]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(lambda unit: compile_unit(*unit), units))
