"""How many threads this process should use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


def usable_cores() -> int:
    """The lesser of its affinity and its quota, both of which `os.cpu_count` ignores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(min(cores or 1, cpu_quota()))


def available_threads() -> int:
    """No more than `OMP_NUM_THREADS` either, which joblib sets for its workers."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(asked) if asked.isdecimal() and int(asked) > 0 else math.inf
    return int(min(usable_cores(), limit))


@cache
def cpu_quota(root: Path = Path("/")) -> float:
    """The cores that Linux allows its control group, as a container or systemd sets them."""
    least = math.inf
    for files in _quota_files(root):
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, b" ".join(file.read_bytes() for file in files).split())
            if quota > 0:
                least = min(least, math.ceil(quota / period))
    return least


def _quota_files(root: Path) -> Iterator[list[Path]]:
    """Of the process's own groups and of those above them, in either version of cgroups."""
    try:
        lines = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            if not controllers:
                yield [root / "sys/fs/cgroup" / group / "cpu.max"]
            elif "cpu" in controllers.split(","):
                folder = root / "sys/fs/cgroup/cpu" / group
                yield [folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"]
