"""The entry of the CuPy backend."""

from importlib.util import find_spec

from nunn import hookimpl
from nunn.backend import Auto, BackendEntry, install_hint


def _probe() -> str | None:
    if find_spec("cupy"):
        return None
    return f"CuPy is missing: {install_hint('cuda13')}, or 'cuda12' for a driver older than 580"


@hookimpl
def nunn_backends() -> list[BackendEntry]:
    return [
        BackendEntry(
            name="cupy",
            interface_version=1,
            factory="nunn_backends.cupy.backend:CupyBackend",
            probe=_probe,
            auto=Auto(priority=80, min_parameters=1_000_000),
        )
    ]
