"""Slicer's side of `bonerisk.cli.worker`: commands run in a child process that is kept for the next one."""

import json
import os
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from bonerisk.errors import InputError, LimitError
from bonerisk.progress import Progress
from BoneRiskLib import packages
from BoneRiskLib.child import Child, ChildError, Tail, sessionFolder

# The launcher puts Slicer's packages ahead of PYTHONPATH, so the order is set again from inside.
_START = "import sys; sys.path[:1] = sys.argv[2:]; from bonerisk.cli.worker import serve; serve(int(sys.argv[1]))"
_idle: list[Child] = []


def warmUp(analysis: str) -> None:
    """Have a worker import an analysis and compile its loops while the user fills in the form."""
    if not _idle and packages.areInstalled():
        _idle.append(_start())
    for worker in _idle:
        _leisure().parent.mkdir(exist_ok=True)
        _leisure().touch()
        worker.send(json.dumps({"rehearse": analysis, "while": str(_leisure())}))


def stopIdle() -> None:
    while _idle:
        _idle.pop().stop()


def run(arguments: Sequence[str], events: Path, progress: Progress) -> Generator[None, None, dict[str, Any]]:
    """Run a command, yielding while it works, and return its results. Stopped early, it ends the worker."""
    if _idle and _idle[0].exitStatus is not None:
        stopIdle()
    _leisure().unlink(missing_ok=True)
    worker = _idle.pop() if _idle else _start()
    try:
        answer = yield from _await(worker, arguments, Tail(events), progress)
    except BaseException:
        worker.stop()
        raise
    stopIdle()
    _idle.append(worker)
    if "error" in answer:
        foreseen = {"InputError": InputError, "LimitError": LimitError}.get(answer["kind"])
        raise foreseen(answer["error"]) if foreseen else ChildError(answer["error"], answer["details"])
    return answer["results"]


def _leisure() -> Path:
    """The file that exists for as long as no command waits for the worker."""
    return sessionFolder() / "rehearsals" / "leisure"


def _await(worker: Child, arguments: Sequence[str], events: Tail, progress: Progress) -> Generator[None, None, Any]:
    worker.send(json.dumps({"arguments": list(arguments), "events": str(events.path)}))
    while True:
        status = worker.exitStatus
        for event in map(json.loads, events.newLines()):
            if "fraction" not in event:
                return event
            progress(event["fraction"], event["message"])
        if status is not None:
            raise _death(status, "\n".join(worker.log.newLines()))
        yield


def _death(status: int, log: str) -> ChildError:
    if "ImportError" in log or "ModuleNotFoundError" in log:
        message = _("BoneRisk's packages do not load. Delete {folder} to reinstall them.")
        return ChildError(message.format(folder=packages.homeFolder()), log)
    message = _("The analysis process ended suddenly, most likely for lack of memory. Crop the scan, or try again.")
    return ChildError(message, f"Exit status {status}\n{log}")


def _start() -> Child:
    paths, environment = [str(Path(__file__).parents[1])], {}
    if packages.packageFolder().is_dir():
        paths.append(str(packages.packageFolder()))
        # The extension's own folder may be read-only.
        environment["NUMBA_CACHE_DIR"] = str(packages.homeFolder() / "compiled")
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [*paths, os.environ.get("PYTHONPATH")]))
    return Child(["-c", _START, str(os.getpid()), *paths], environment)
