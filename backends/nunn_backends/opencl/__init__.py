"""The entry of the OpenCL backend."""

import subprocess
import sys
from functools import cache
from importlib.util import find_spec

from nunn import hookimpl
from nunn.backend import Auto, BackendEntry, install_hint

_FIND_GPU = """
import pyopencl as cl
from nunn_backends.opencl.devices import find_device
best = find_device(None, None)
raise SystemExit(not best.type & cl.device_type.GPU or bool(best.host_unified_memory))
"""


def _probe() -> str | None:
    return None if find_spec("pyopencl") else f"PyOpenCL is missing: {install_hint('opencl')}"


@cache
def _probe_for_gpu() -> str | None:
    # Listing devices starts a runtime that hangs in forked children, so another process does it.
    # That process must not import from the working folder, hence -P.
    command = [sys.executable, "-P", "-c", _FIND_GPU]
    if (
        getattr(sys, "frozen", False)
        or subprocess.run(command, capture_output=True, timeout=30).returncode
    ):
        return "no OpenCL GPU with memory of its own was found"
    return None


@hookimpl
def nunn_backends() -> list[BackendEntry]:
    return [
        BackendEntry(
            name="opencl",
            interface_version=1,
            factory="nunn_backends.opencl.backend:OpenCLBackend",
            probe=_probe,
            auto=Auto(priority=70, min_parameters=1_000_000, probe=_probe_for_gpu),
        )
    ]
