"""One piece of work, written once as a generator: scripts run it to its end, and forms a step at a time."""

import inspect
import logging
import shutil
import tempfile
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import qt
import slicer
import vtk
from slicer.i18n import tr as _

from bonerisk.errors import Cancelled
from bonerisk.image import Image, Segmentation
from bonerisk.io.formats.nrrd import write_image
from bonerisk.progress import Progress, silent
from bonerisk.report.blocks import Column
from bonerisk.settings import Settings
from BoneRiskLib import packages, worker
from BoneRiskLib.child import removeSessionFolder, sessionFolder
from BoneRiskLib.scene import Node

T = TypeVar("T")
Steps = Generator[None, None, T]
POLL_MILLISECONDS = 15
_SECONDS_FOR_THREAD = 0.06

_running: set["Job"] = set()


@dataclass(frozen=True)
class Output:
    """What a command returned, and the folder of its files."""

    folder: Path
    rows: Sequence[dict[str, Any]] = ()
    summary: dict[str, Any] = field(default_factory=dict)
    columns: Sequence[Column] = ()
    failures: Sequence[Sequence[str]] = ()


def blocking(steps: Callable[..., Steps[T]]) -> Callable[..., T]:
    """Turn a generator method `(self, job, ...)` into an ordinary method `(self, ...)`."""

    @wraps(steps)
    def method(self: Any, *arguments: Any, **keywords: Any) -> T:
        return Job(getattr(self, steps.__name__), *arguments, **keywords).wait()

    owner, _job, *others = inspect.signature(steps).parameters.values()
    method.__signature__ = inspect.Signature([owner, *others])  # type: ignore[attr-defined]
    return method


def aside(work: Callable[..., T], *arguments: Any) -> Steps[T]:
    """Read or write a large file on another thread. `work` must not touch the scene."""
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(work, *arguments)
        # Slicer's idle event loop holds the GIL, so the thread only gets on while a step waits for it.
        while not wait([future], _SECONDS_FOR_THREAD).done:
            yield
    # Many quick reads in one step would freeze the window as one slow read does.
    yield
    return future.result()


def stopEverything() -> None:
    """Leave no process or file behind when Slicer quits."""
    for job in list(_running):
        job.cancel()
    worker.stopIdle()
    removeSessionFolder()


class Job:
    """A call of a `blocking` method. If it fails or is cancelled, its nodes, files and process go with it.

    It is cancelled too when the scene closes, or a node among its arguments is deleted.
    """

    def __init__(self, method: Any, /, *arguments: Any, **keywords: Any) -> None:
        self.progress: Progress = silent
        self.result: Any = None
        self.addedNodes: list[Node] = []
        self._steps = self.call(method, *arguments, **keywords)
        given = (*arguments, *keywords.values())
        self._inputs = [node for node in given if isinstance(node, slicer.vtkMRMLNode) and node.GetScene()]
        self._stopReason = ""
        self._notes: list[str] = []
        self._unwritten: dict[Path, Image | Segmentation] = {}
        self.folder = Path(tempfile.mkdtemp(dir=sessionFolder()))
        self._closing = slicer.mrmlScene.AddObserver(
            slicer.mrmlScene.StartCloseEvent, lambda *_event: self.cancel(_("Cancelled, since the scene was closed."))
        )
        _running.add(self)

    def call(self, method: Any, /, *arguments: Any, **keywords: Any) -> Steps[Any]:
        """The steps of a `blocking` method, as part of this job."""
        return method.__wrapped__(method.__self__, self, *arguments, **keywords)

    def run(self, *arguments: str | Path, settings: Sequence[Settings] = (), out: Path | None = None) -> Steps[Output]:
        """Run a `bonerisk` command. Without `out`, its files last as long as this job."""
        if not packages.areInstalled():
            packages.askToInstall()
            yield from packages.install(self.progress)
        while self._unwritten:
            self.progress(0, _("Handing over the input"))
            yield from aside(write_image, *self._unwritten.popitem(), False)
        events = self.newPath("events.jsonl")
        out = out.resolve() if out else events.with_name("out")
        words = [str(word.resolve() if isinstance(word, Path) else word) for word in arguments]
        words += [option for record in settings for option in record.as_options()]
        self.progress(0, _("Starting"))
        results = yield from worker.run([*words, f"--out={out}"], events, self.progress)
        self.progress(1, _("Loading the results"))
        columns = [Column(**column) for column in results.pop("columns", ())]
        output = Output(out, columns=columns, **results)
        self._notes = [*output.summary.get("notes", ()), *(": ".join(failure) for failure in output.failures)]
        return output

    def newPath(self, name: str) -> Path:
        """A place for a temporary file. Commands name a subject after its file, so `name` is kept."""
        return Path(tempfile.mkdtemp(dir=self.folder)) / name

    def imagePath(self, name: str, content: Image | Segmentation) -> Path:
        """A temporary file that holds `content` by the time that the next command runs."""
        path = self.newPath(name)
        self._unwritten[path] = content
        return path

    def advance(self) -> bool:
        """Take a step, and return whether the work is done. Raises the work's error, or `Cancelled`."""
        if self in _running and not all(node.GetScene() for node in self._inputs):
            self.cancel(_("Cancelled, since an input was deleted."))
        if self._stopReason:
            self.cancel(self._stopReason)
            raise Cancelled(self._stopReason)
        try:
            self._step()
        except StopIteration as end:
            self.result = end.value
            self._end()
            return True
        except BaseException:
            self.cancel()
            raise
        return False

    def wait(self) -> Any:
        """Take all the steps. What a form would show under its results goes to the console."""
        try:
            while not self.advance():
                slicer.app.processEvents(qt.QEventLoop.ExcludeUserInputEvents)
                time.sleep(POLL_MILLISECONDS / 3000)
        finally:
            self.cancel()
        for note in self._notes:
            logging.warning(note)
        return self.result

    def cancel(self, reason: str = "") -> None:
        if self not in _running:
            return
        self._stopReason = reason or _("Cancelled.")
        # A step that shows a dialog lets events in, and cannot be closed from inside itself.
        if inspect.getgeneratorstate(self._steps) == inspect.GEN_RUNNING:
            return
        self._steps.close()
        for node in reversed(self.addedNodes):
            if node.GetScene():
                slicer.mrmlScene.RemoveNode(node)
        self._end()

    def _step(self) -> None:
        @vtk.calldata_type(vtk.VTK_OBJECT)
        def remember(_scene: Any, _event: str, node: Node) -> None:
            if not node.GetSingletonTag():
                self.addedNodes.append(node)

        adding = slicer.mrmlScene.AddObserver(slicer.mrmlScene.NodeAddedEvent, remember)
        try:
            next(self._steps)
        finally:
            slicer.mrmlScene.RemoveObserver(adding)

    def _end(self) -> None:
        _running.discard(self)
        self._unwritten.clear()
        slicer.mrmlScene.RemoveObserver(self._closing)
        shutil.rmtree(self.folder, ignore_errors=True)
