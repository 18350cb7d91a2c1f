"""What a benchmark is, and how it is timed.

Each other file here has `benchmarks(size, scratch)`, which yields `Benchmark`s for size "small", "usual"
or "large" (ten times the usual work), on synthetic inputs that it writes to the folder `scratch`.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from unittest import mock

import psutil

SIZES = ("small", "usual", "large")
ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
# Calls are repeated until they have taken this long in all, and the quickest counts.
REPEAT_SECONDS = 1.5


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


def with_first_runs(benchmarks):
    """The benchmarks, each command among them followed by its first run ever, which compiles its kernels."""

    def uncompiled(call):
        with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
            return call()

    for benchmark in benchmarks:
        yield benchmark
        if benchmark.interface == "command line":
            name, call = f"{benchmark.name}, first run ever", partial(uncompiled, benchmark.ours)
            yield Benchmark(name, benchmark.input, call, interface=benchmark.interface)


def measure(call):
    """The best time, and the most memory that the call added to this process and its children."""
    with _MemoryWatch() as memory:
        times = [_timed(call)]
    while sum(seconds for seconds, _ in times) < REPEAT_SECONDS and len(times) < 20:
        times.append((_timed(call)[0], None))
    return Timing(min(seconds for seconds, _ in times), memory.peak, times[0][1])


def _timed(call):
    start = time.perf_counter()
    value = call()
    return time.perf_counter() - start, value


class _MemoryWatch:
    def __enter__(self):
        self._process, self._done = psutil.Process(), threading.Event()
        self._before, self.peak = self._resident(), 0
        self._thread = threading.Thread(target=self._watch)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def _watch(self):
        while not self._done.wait(0.03):
            self.peak = max(self.peak, self._resident() - self._before)

    def _resident(self):
        total = 0
        for process in (self._process, *self._process.children(recursive=True)):
            try:
                total += process.memory_info().rss
            except psutil.Error:
                continue
        return total
