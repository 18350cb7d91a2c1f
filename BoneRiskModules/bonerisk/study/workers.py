"""Analysing many scans at once, in processes of this machine or on a Dask cluster."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager
from typing import Any

import psutil

from bonerisk.errors import InputError, LimitError
from bonerisk.memory import collect_rarely
from bonerisk.threads import thread_count

Task = Callable[[], Any]
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)
_POLL_SECONDS = 0.2
# Enough to keep a large cluster busy; waiting costs time in proportion to it.
_CLUSTER_QUEUE = 1000


def run_tasks(
    tasks: Sequence[Task], jobs: int, scheduler: str | None, tick: Callable[[], None]
) -> Iterator[tuple[int, BaseException | None]]:
    """Yield each task's index as it ends, with its error if it failed. `tick` can cancel by raising."""
    if scheduler:
        with cluster(scheduler) as workers:
            for index, error in _drain(workers, tasks, deque(range(len(tasks))), _CLUSTER_QUEUE, tick):
                yield index, BrokenExecutor() if type(error).__name__ == "KilledWorker" else error
        return

    waiting, crowded_out = deque(range(len(tasks))), []
    while waiting:
        with _local_pool(jobs) as pool:
            for index, error in _drain(pool, tasks, waiting, 2 * jobs, tick):
                if isinstance(error, BrokenExecutor | LimitError | MemoryError):
                    crowded_out.append(index)
                else:
                    yield index, error
    # A death takes the whole pool with it, and memory is shared, so only a try alone shows which scan is at fault.
    waiting = deque(crowded_out)
    while waiting:
        with _local_pool(1) as pool:
            yield from _drain(pool, tasks, waiting, 1, tick)


def _drain(
    executor: Executor, tasks: Sequence[Task], waiting: deque[int], ahead: int, tick: Callable[[], None]
) -> Iterator[tuple[int, BaseException | None]]:
    """Feed the executor `ahead` tasks at a time, until none waits or it breaks."""
    running: dict[Future, int] = {}
    broken = False
    while running or (waiting and not broken):
        try:
            while waiting and not broken and len(running) < ahead:
                future = executor.submit(tasks[waiting[0]])
                running[future] = waiting.popleft()
        except BrokenExecutor:
            broken = True
        for future in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
            yield running.pop(future), future.exception()
        tick()


@contextmanager
def _local_pool(jobs: int) -> Iterator[Executor]:
    from loky import ProcessPoolExecutor

    limits = dict.fromkeys(_THREAD_LIMITS, str(max(1, thread_count() // jobs)))
    pool = ProcessPoolExecutor(jobs, initializer=become_worker, initargs=(os.getpid(),), env=limits)
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


def become_worker(parent: int) -> None:
    """Set this process up to work for `parent`. It ends as soon as that is gone, so a killed run leaves none behind."""
    collect_rarely()

    def watch() -> None:
        try:
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                threading.Event().wait(_POLL_SECONDS)
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """The workers of the Dask scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask. Install it with: pip install "distributed"') from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {address}. Check the address, and that it runs.") from None
    with client:
        yield client.get_executor(pure=False)
