"""Spreading spines over cores or a cluster. One takes a fraction of a millisecond, so they go in batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from bonerisk.study.settings import StudySettings
from bonerisk.threads import thread_count

Item = TypeVar("Item")
# The built-in `map`, or an executor's.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
SPINES_AT_ONCE = 256


def batches(items: Sequence[Item]) -> list[Sequence[Item]]:
    return [items[start : start + SPINES_AT_ONCE] for start in range(0, len(items), SPINES_AT_ONCE)]


@contextmanager
def workers(study: StudySettings | None = None) -> Iterator[Mapper]:
    """The `map` of the study's Dask cluster, or else of its number of threads."""
    study = study or StudySettings()
    if study.scheduler:
        from bonerisk.study.workers import cluster

        with cluster(study.scheduler) as executor:
            yield executor.map
        return
    pool = ThreadPoolExecutor(study.jobs or thread_count())
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
