"""Spreading work that releases the GIL (kernels, numpy, scipy.ndimage) over the cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


def thread_count() -> int:
    """The cores that this process may use. joblib, Dask and SLURM users limit it with OMP_NUM_THREADS."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit():
        return max(1, int(limit))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map(work: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """`[work(item) for item in items]` on all cores."""
    items = list(items)
    threads = min(thread_count(), len(items))
    if threads < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def in_slabs(work: Callable[[int, int], Value], length: int, thickness: int) -> list[Value]:
    """Call `work(start, stop)` over `range(length)` on all cores.

    The cuts depend on `thickness` alone, so results are the same on any number of cores.
    """
    return thread_map(lambda start: work(start, min(start + thickness, length)), range(0, length, thickness))
