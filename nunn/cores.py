"""How many threads this process should use."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


def usable_cores() -> int:
    """The lesser of its affinity and its quota, both of which `os.cpu_count` ignores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(min(cores or 1, cpu_quota()))


def available_threads() -> int:
    """Its usable cores, or fewer if the host has set a limit."""
    return int(min(usable_cores(), thread_limit()))


def thread_limit() -> float:
    """The lesser of `OMP_NUM_THREADS`, which joblib sets for its workers, and the `n_jobs` of
    joblib's `parallel_config`. Infinity if there is neither."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limits = [int(asked) if asked.isdecimal() else 0, configured_jobs() or 0]
    return min((limit for limit in limits if limit > 0), default=math.inf)


def configured_jobs() -> int | None:
    """The `n_jobs` of an enclosing `joblib.parallel_config`."""
    parallel = sys.modules.get("joblib.parallel")  # there is none unless joblib was imported
    jobs: int | None = parallel.get_active_backend()[1] if parallel else None
    return jobs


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
