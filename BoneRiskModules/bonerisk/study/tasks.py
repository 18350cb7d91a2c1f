"""The work on each scan of a run, and whether it is done here or by workers."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bonerisk.cohort import Scan
from bonerisk.errors import Cancelled, reason
from bonerisk.progress import Progress, portion, silent
from bonerisk.study.outcome import Finished, Outcome, load_record, save_record
from bonerisk.study.overview import time_left
from bonerisk.study.settings import StudySettings
from bonerisk.study.workers import run_tasks
from bonerisk.study.writer import Writer
from bonerisk.threads import thread_count

# Other processes run it, so it is a module's own function, or a `functools.partial` of one.
Work = Callable[[Scan, Progress], Outcome]
# Workers take over a second to start, and some hundred MiB each.
_SMALL_STUDY_BYTES, _WORTH_WORKERS_SECONDS = 2**23, 1.5


@dataclass(frozen=True, eq=False)
class Task:
    """Writes a scan's files under `prefix`, and then its `record`."""

    work: Work
    scan: Scan
    writer: Writer
    prefix: str
    record: Path
    input_bytes: int

    def __call__(self) -> None:
        self.run(silent)

    def run(self, progress: Progress) -> Outcome:
        progress(0, "Reading")
        outcome = self.work(self.scan, portion(progress, 0, 0.95))
        progress(0.95, "Writing")
        self.writer.write({self.prefix + name: content for name, content in outcome.files.items()})
        # Last, so that a record vouches for its files.
        save_record(self.record, outcome)
        return outcome

    def load(self) -> Finished | None:
        finished = load_record(self.record, self.scan)
        folder = self.writer.root / self.prefix
        return finished if finished and all((folder / name).exists() for name in finished.files) else None


def run_all(tasks: Sequence[Task], study: StudySettings, progress: Progress) -> Iterator[tuple[Task, str]]:
    """Run the tasks, and yield those that fail, each with its reason."""
    started, done = time.perf_counter(), 0

    def tick(fraction: float = 0.0, _message: str = "") -> None:
        message = f"{done:,} of {len(tasks):,} scans done"
        if done:
            message += ", " + time_left((time.perf_counter() - started) * (len(tasks) / done - 1))
        progress((done + fraction) / len(tasks), message)

    for task, error in _endings(tasks, study, tick):
        done += 1
        if error is not None:
            yield task, reason(error)


def _endings(
    tasks: Sequence[Task], study: StudySettings, tick: Callable[..., None]
) -> Iterator[tuple[Task, BaseException | None]]:
    """Run the tasks: here on one core, or while a study of small files looks like ending before workers start."""
    cores, waiting = study.jobs or thread_count(), deque(tasks)
    is_quick = not study.jobs and sum(task.input_bytes for task in tasks) < _SMALL_STUDY_BYTES
    while waiting and not study.scheduler and (is_quick or min(cores, len(waiting)) == 1):
        task, started = waiting.popleft(), time.perf_counter()
        yield task, _error_of(partial(task.run, tick))
        # The first scan's time is mostly imports.
        if task is not tasks[0] and (time.perf_counter() - started) * len(waiting) > _WORTH_WORKERS_SECONDS:
            is_quick = False
    if rest := list(waiting):
        for index, error in run_tasks(rest, min(cores, len(rest)), study.scheduler, tick):
            yield rest[index], error


def _error_of(call: Callable[[], object]) -> Exception | None:
    try:
        call()
    except Cancelled:
        raise
    except Exception as error:
        return error
    return None
