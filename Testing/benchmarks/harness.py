"""What a benchmark is, and how it is timed.

A suite is a file here with `benchmarks(size, scratch)`, which yields `Benchmark`s for size "small", "usual" or
"large" (ten times the usual work), on synthetic inputs that it writes to the folder `scratch`. A benchmark has one
name at all sizes.
"""

import ctypes
import gc
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import psutil

SIZES = ("small", "usual", "large")
ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
# Calls are repeated until they have taken this long in all, and the quickest counts.
REPEAT_SECONDS, MOST_REPEATS = 1.5, 20


@dataclass(frozen=True)
class Benchmark:
    """Our call and the peers' calls, on one input.

    `check(ours, theirs)` gets the two return values, asserts that they agree as far as they should, and
    may return a few words on how well. `goal` is the speed-up wanted over the fastest peer. A peer that
    would take minutes does only a part of the work, and `peer_share` says which.
    """

    name: str
    input: str
    ours: Callable[[], object]
    peers: Mapping[str, Callable[[], object]] = field(default_factory=dict)
    check: Callable[[object, object], str | None] | None = None
    goal: float | None = None
    peer_share: float = 1.0
    interface: str = "library"


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int
    value: object


def command(*arguments, out):
    """A call that runs `bonerisk ARGUMENTS` from process start, each time into a new folder under `out`."""

    def run():
        folder = Path(out) / f"run-{time.monotonic_ns()}"
        subprocess.run(
            [sys.executable, "-m", "bonerisk", *map(str, arguments), "--out", folder],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        return folder

    return run


def first_run(call):
    """Call a command as if for the first time ever, so that it compiles its kernels."""
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        return call()


def measure(call):
    """The best time, and the most memory that the call added to this process and its children."""
    with _MemoryWatch() as memory:
        seconds, value = _timed(call)
    times = [seconds]
    while sum(times) < REPEAT_SECONDS and len(times) < MOST_REPEATS:
        times.append(_timed(call)[0])
    return Timing(min(times), memory.peak, value)


def _timed(call):
    start = time.perf_counter()
    value = call()
    return time.perf_counter() - start, value


class _MemoryWatch:
    """Linux keeps this process's own peak exactly. Its children are sampled."""

    def __enter__(self):
        # Memory that was freed but not handed back would be used again unseen.
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        self._own_before, self._children_before = _own_peak(), _children_resident()
        self._children_peak, self._done = self._children_before, threading.Event()
        self._thread = threading.Thread(target=self._watch)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()
        self.peak = _own_peak() - self._own_before + self._children_peak - self._children_before

    def _watch(self):
        while not self._done.wait(0.03):
            self._children_peak = max(self._children_peak, _children_resident())


def _own_peak():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _children_resident():
    total = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += child.memory_info().rss
    return total
