"""The entry of the NumPy backend."""

from nunn import hookimpl
from nunn.backend import Auto, BackendEntry


@hookimpl
def nunn_backends() -> list[BackendEntry]:
    return [
        BackendEntry(
            name="numpy",
            interface_version=1,
            factory="nunn_backends.numpy.backend:NumpyBackend",
            auto=Auto(priority=0, self_test=False),
        )
    ]
