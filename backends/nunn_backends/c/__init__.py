"""The entry of the C backend."""

import sys
from importlib import import_module

from nunn import hookimpl
from nunn.backend import Auto, BackendEntry


def _probe() -> str | None:
    try:
        import_module("nunn_backends.c._native")
    except ModuleNotFoundError:
        tools = "GCC or Clang and Python's headers"
        if sys.platform == "win32":
            tools = "MinGW-w64, with its gcc or clang on PATH (Visual Studio cannot build it)"
        return (
            "its extension was not built, most likely for want of a C compiler: "
            f"install {tools}, then reinstall nunn with --no-cache-dir"
        )
    except ImportError as error:
        return f"its extension does not load ({error}): reinstall nunn"
    return None


@hookimpl
def nunn_backends() -> list[BackendEntry]:
    return [
        BackendEntry(
            name="c",
            interface_version=1,
            factory="nunn_backends.c.backend:CBackend",
            probe=_probe,
            auto=Auto(priority=50, self_test=False),
        )
    ]
