"""The entry of the PyTorch backend. It does not import PyTorch, so listing plugins stays quick."""

from importlib.util import find_spec

from nunn import BackendEntry, hookimpl


def _probe() -> str | None:
    return None if find_spec("torch") else "PyTorch is missing: pip install torch"


@hookimpl
def nunn_backends() -> list[BackendEntry]:
    factory = "nunn_torch.backend:TorchBackend"
    return [BackendEntry(name="torch", interface_version=1, factory=factory, probe=_probe)]
