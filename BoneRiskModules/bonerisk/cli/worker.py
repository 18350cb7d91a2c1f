"""The process that runs commands for Slicer, and stays to spare the next one its imports.

Each line of standard input is a request: `arguments` for the command line, and an `events` file. That file gets
a line of JSON for each report of progress, then one with the `results` or the `error`. A request to
`rehearse` an analysis gets no answer, and is given up once the file that it names as `while` is gone.
"""

import json
import multiprocessing
import sys
import tempfile
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO

import psutil

from bonerisk import cli
from bonerisk.errors import BoneRiskError, Cancelled, reason
from bonerisk.io import write_image
from bonerisk.io.records import plain
from bonerisk.study.run import Results
from bonerisk.study.workers import become_worker

_SECONDS_BETWEEN_REPORTS = 0.05


def serve(parent: int) -> None:
    """Answer requests until standard input closes or `parent` is gone."""
    become_worker(parent)
    _bypass_launcher()
    for line in sys.stdin:
        request = json.loads(line)
        if "rehearse" in request:
            # A failure is reported by the command that meets it too.
            with suppress(Exception):
                _rehearse(request["rehearse"], Path(request["while"]))
            continue
        with Path(request["events"]).open("a", encoding="ascii", buffering=1) as events:
            _send(events, _answer(request["arguments"], events))


@cache
def _rehearse(analysis: str, leisure: Path) -> None:
    """Measure the `small_scan` of an analysis's demo, if it has one, so that all is imported and compiled."""

    def progress(_fraction: float, _message: str) -> None:
        if not leisure.exists():
            raise Cancelled

    progress(0, "")
    if small_scan := getattr(import_module(f"bonerisk.{analysis}.demo"), "small_scan", None):
        with tempfile.TemporaryDirectory(dir=leisure.parent) as folder:
            write_image(path := Path(folder, "scan.nrrd"), small_scan())
            cli.run([analysis, "measure", str(path), f"--out={Path(folder, 'out')}"], progress)


def _answer(arguments: Sequence[str], events: TextIO) -> dict[str, Any]:
    last_time, last_message = 0.0, ""

    def progress(fraction: float, message: str) -> None:
        nonlocal last_time, last_message
        if message != last_message or time.monotonic() - last_time > _SECONDS_BETWEEN_REPORTS:
            last_time, last_message = time.monotonic(), message
            _send(events, {"fraction": fraction, "message": message})

    try:
        results = cli.run(arguments, progress)
    except Exception as error:
        details = "" if isinstance(error, BoneRiskError) else traceback.format_exc()
        return {"error": reason(error), "kind": type(error).__name__, "details": details}
    if not isinstance(results, Results):
        return {"results": {}}
    columns = [asdict(column) for column in results.columns]
    return {
        "results": {"rows": results.rows, "summary": results.summary, "columns": columns, "failures": results.failures}
    }


def _send(events: TextIO, event: dict[str, Any]) -> None:
    events.write(json.dumps(plain(event)) + "\n")


def _bypass_launcher() -> None:
    """PythonSlicer only launches Python, and drops the pipes that a pool's processes must inherit."""
    if Path(sys.executable).stem == "PythonSlicer":
        sys.executable = psutil.Process().exe()
        multiprocessing.set_executable(sys.executable)
