"""The C sources, as other compilers, processors and systems build them."""

import os
import platform
import subprocess
from pathlib import Path

import pytest
from support import need_backend, need_program

from nunn_backends.c import build, compiled_formulas

NATIVE_BUILDS = build.kernel_builds(platform.machine())


@pytest.fixture(autouse=True)
def _generated_header():
    Path("generated_formulas.h").write_text(compiled_formulas.header())


def skip_unless_it_runs_here(name):
    need_backend("c")
    from nunn_backends.c.backend import instruction_sets

    if name.split("_")[0] not in instruction_sets():
        pytest.skip(f"this processor cannot run {name}")


def run_c_tests(compiler, flags, runner=(), **environment):
    sources = [Path(__file__).parent / "c" / "test_kernels.c", build.SOURCES / "pool.c"]
    options = [*build.FLAGS, "-Werror", *flags, "-I.", f"-I{build.SOURCES}"]
    subprocess.run([need_program(compiler), *options, *sources, "-lm", "-otest.exe"], check=True)
    # To a file, since Wine's server would keep a pipe open.
    with Path("output").open("w") as output:
        subprocess.run(
            [*runner, "./test.exe"], stdout=output, env=os.environ | environment, check=True
        )
    assert Path("output").read_text() == "ok\n"


@pytest.mark.parametrize("name", NATIVE_BUILDS)
@pytest.mark.slow
def test_kernels_under_sanitizers(name):
    skip_unless_it_runs_here(name)
    sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1"]
    run_c_tests("cc", [*NATIVE_BUILDS[name], "-pthread", *sanitizers])


@pytest.mark.parametrize("name", ["neon_32", "neon_64"])
@pytest.mark.slow
def test_neon_under_emulation(name):
    flags = [*build.kernel_builds("aarch64")[name], "-pthread", "-static"]
    run_c_tests("aarch64-linux-gnu-gcc", flags, [need_program("qemu-aarch64")])


@pytest.mark.parametrize("name", ["avx2_32", "avx512_64"])
@pytest.mark.slow
def test_windows_under_wine(name, tmp_path_factory):
    skip_unless_it_runs_here(name)
    flags = [*build.kernel_builds("amd64")[name], *build.WINDOWS_GCC_FLAGS, "-static"]
    prefix = str(tmp_path_factory.getbasetemp() / "wine")
    wine = {"WINEPREFIX": prefix, "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "winedbg.exe=d"}
    run_c_tests("x86_64-w64-mingw32-gcc", flags, [need_program("wine")], **wine)


def test_a_universal_mac_build_gives_each_processor_its_own_flags():
    command = [need_program("clang"), "--target=x86_64-apple-macos11", "-arch", "arm64"]
    command += ["-arch", "x86_64"]
    builds = build.kernel_builds(*build.target_machines(command))
    assert {name.split("_")[0] for name in builds} == {"baseline", "avx2", "avx512", "neon"}
    for name, on_arm, on_intel in [("avx2_32", 16, 32), ("avx512_64", 16, 64), ("neon_32", 16, 16)]:
        Path("probe.c").write_text(f"""
            #include "tiles.h"
            #if defined(__aarch64__)
            _Static_assert(VECTOR_BYTES == {on_arm}, "");
            #elif VECTOR_BYTES != {on_intel} || defined(NUNN_NEON)
            #error
            #endif
        """)
        options = [*builds[name], "-Werror", "-fsyntax-only", f"-I{build.SOURCES}"]
        subprocess.run([*command, *options, "probe.c"], check=True)
