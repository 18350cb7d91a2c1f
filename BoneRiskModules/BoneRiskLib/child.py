"""A Python process beside Slicer. It is polled, since threads stall while Slicer's event loop is idle."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import slicer

from bonerisk.errors import BoneRiskError


class ChildError(BoneRiskError):
    """Work in another process failed. `details` is what it printed, where that may help."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details


@cache
def _sessionDirectory() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="BoneRisk-", dir=slicer.app.temporaryPath, ignore_cleanup_errors=True)


def sessionFolder() -> Path:
    """A private folder that lasts until Slicer quits."""
    folder = Path(_sessionDirectory().name)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def removeSessionFolder() -> None:
    if _sessionDirectory.cache_info().currsize:
        _sessionDirectory().cleanup()


class Tail:
    """The whole lines that a file has gained since it was last read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offset = 0
        path.touch()

    def newLines(self) -> list[str]:
        with self.path.open("rb") as file:
            file.seek(self._offset)
            data = file.read()
        whole = data[: data.rfind(b"\n") + 1]
        self._offset += len(whole)
        return whole.decode(errors="replace").splitlines()


class Child:
    """Slicer's Python, run with `arguments`. What it prints goes to `log`."""

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        handle, path = tempfile.mkstemp(".log", dir=sessionFolder())
        self.log = Tail(Path(path))
        with os.fdopen(handle, "wb") as output:
            self._process = subprocess.Popen(
                [sys.executable, *arguments],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=sessionFolder(),
                env={**os.environ, "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1", **environment},
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    @property
    def exitStatus(self) -> int | None:
        """None while it runs."""
        return self._process.poll()

    def send(self, line: str) -> None:
        assert self._process.stdin
        # If it has just died, `exitStatus` says so.
        with suppress(OSError):
            self._process.stdin.write(line.encode() + b"\n")
            self._process.stdin.flush()

    def stop(self) -> None:
        """End it with all that it started: PythonSlicer is only a launcher of the real Python."""
        assert self._process.stdin
        if sys.platform == "win32":
            if self.exitStatus is None:
                command = ["taskkill", "/F", "/T", "/PID", str(self._process.pid)]
                subprocess.run(command, capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW, check=False)
        else:
            with suppress(ProcessLookupError, PermissionError):
                # Not SIGKILL, which would keep a pool's resource tracker from tidying up.
                os.killpg(self._process.pid, signal.SIGTERM)
                os.killpg(self._process.pid, signal.SIGCONT)
        with suppress(OSError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        with suppress(OSError):
            self.log.path.unlink()
