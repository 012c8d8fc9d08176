"""Spreads NumPy's work on a large table over a few cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from nunn.cores import available_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 4  # more would only queue for Python's lock between NumPy's calls


def map_in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, but a few items ahead. The threads end with it, so a later `fork` is safe."""
    items = iter(items)
    first_two = list(islice(items, 2))
    if len(first_two) < 2 or (count := min(MAX_THREADS, available_threads())) < 2:
        yield from map(work, chain(first_two, items))
        return
    with ThreadPoolExecutor(count) as pool:
        started: deque[Future[Result]] = deque()
        for item in chain(first_two, items):
            started.append(pool.submit(work, item))
            if len(started) > count:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
