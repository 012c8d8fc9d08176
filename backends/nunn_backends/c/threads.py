"""How many threads are there, and how many a job is worth."""

import math
import os
from itertools import pairwise
from pathlib import Path

_QUOTA_FILES = [
    ["/sys/fs/cgroup/cpu.max"],
    ["/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"],
]

# Costs are in vector multiply-adds, which take about a cycle each.
UPDATE_COST = 12  # of one vector of parameters
BARRIER_COST = 2_500
CROSSING_COST = 12  # of one vector that moves from one core's cache to another's
WAKE_COST = 400_000


def cpu_quota(candidates: list[list[str]] = _QUOTA_FILES) -> float:
    """The cores that a container may use, which `os.cpu_count` ignores."""
    for files in candidates:
        try:
            quota, period = map(int, " ".join(Path(file).read_text() for file in files).split())
        except (OSError, ValueError):  # no such group, or "max"
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return math.inf


def available_threads() -> int:
    """The least of affinity, quota and `OMP_NUM_THREADS`, which joblib sets for its workers."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(asked) if asked.isdecimal() and int(asked) > 0 else math.inf
    return int(min(cores or 1, cpu_quota(), limit))


def best_parts(sizes: tuple[int, ...], batch: int, lanes: int, threads: int) -> int:
    """Into how many slices to cut the hidden layers. It never depends on timing: it fixes bits."""
    if len(sizes) == 2:
        return 1
    vectors = [-(-size // lanes) for size in sizes]

    def step_cost(parts: int) -> float:
        own = [-(-count // parts) for count in vectors]
        cost = sizes[0] * own[1] * (2 * batch + UPDATE_COST)
        for layer, (_, outputs) in enumerate(pairwise(sizes[1:]), 1):
            cost += outputs * own[layer] * (3 * batch + UPDATE_COST)
        if parts == 1:
            return cost
        crossing = (2 * sum(vectors[2:-1]) + parts * vectors[-1]) * batch * (parts - 1) / parts
        barriers = (2 * len(sizes) - 5) * math.log2(parts)
        return 1.1 * (cost + crossing * CROSSING_COST + barriers * BARRIER_COST)

    return min(range(1, threads + 1), key=step_cost)
