"""Finding an OpenCL device, without ever prompting."""

import os
from collections.abc import Sequence
from typing import Any

import pyopencl as cl

from nunn.errors import BackendError

_started_in: list[int] = []  # the process that first listed devices


def refuse_after_fork() -> None:
    """OpenCL runtimes hang in a forked child, so fail instead."""
    _started_in[:] = _started_in or [os.getpid()]
    if _started_in[0] != os.getpid():
        raise BackendError("OpenCL was started before a fork: start workers with 'spawn' instead")


def _choose(items: Sequence[Any], wanted: int | str | None, what: str) -> list[Any]:
    if wanted is None:
        return list(items)
    if str(wanted).isdecimal():
        found = list(items[int(wanted) : int(wanted) + 1])
    else:
        found = [item for item in items if str(wanted).lower() in item.name.lower()]
    if not found:
        choices = ", ".join(f"{number} ({item.name})" for number, item in enumerate(items))
        raise BackendError(f"no OpenCL {what} matches {wanted!r}. Choose from: {choices}")
    return found


def find_device(platform: int | str | None, device: int | str | None) -> Any:
    """Each choice is a number or part of a name. Among the matches, the strongest GPU wins."""
    refuse_after_fork()
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        raise BackendError(
            "no OpenCL driver is installed: install your GPU's, or pocl-opencl-icd for the CPU"
        ) from None
    devices, faults = [], ""
    for each in _choose(platforms, platform, "platform"):
        try:
            devices += each.get_devices()
        except cl.Error as error:  # a driver that is left over must not hide the others
            faults += f" ({error})"
    if not devices:
        raise BackendError(
            f"an OpenCL driver is installed but has no device{faults}: check the GPU's driver"
        )

    def strength(found: Any) -> tuple[bool, bool, int]:
        is_gpu = bool(found.type & cl.device_type.GPU)
        return is_gpu, not found.host_unified_memory, found.max_compute_units

    return max(_choose(devices, device, "device"), key=strength)
