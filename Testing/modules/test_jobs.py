"""Slicer stays alive, and a job that is stopped leaves no process, file, node or traceback."""

import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import qt
import slicer
from scipy import ndimage

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io import write_image
from BoneRiskLib import job, scan, worker
from BoneRiskLib.child import sessionFolder
from BoneRiskLib.volumes import addVolume


def foam(size):
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(size,) * 3), 2, mode="wrap")
    return Image((field > field.std()).astype(np.uint8), (0.02,) * 3)


def workers():
    return [child for child in psutil.Process().children() if "cli.worker" in " ".join(child.cmdline())]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def state():
    files = {path for path in sessionFolder().iterdir() if path.suffix != ".log"}
    return files, {node.GetID() for node in slicer.mrmlScene.GetNodes() if not node.GetSingletonTag()}


@pytest.fixture
def widget(host):
    widget = host.open("TrabecularSegment")
    addVolume(foam(48), "small")
    return widget


@pytest.fixture
def busy(host, widget):
    """The form in the middle of a job whose process is held still, with the state before it."""
    before = state()
    worker.warmUp("trabecular")
    (process,) = workers()
    process.suspend()
    widget.result = None
    widget.ui.applyButton.click()
    host.wait(lambda: any(sessionFolder().glob("*/*/events.jsonl")))
    return process, before


def test_the_event_loop_turns_and_apply_twice_runs_once(host, widget, busy):
    ticks, timer = [], qt.QTimer()
    timer.connect("timeout()", lambda: ticks.append(widget.ui.cancelButton.visible))
    timer.start(5)
    host.wait(lambda: len(ticks) > 5)
    timer.stop()
    assert all(ticks)
    assert not widget.ui.applyButton.enabled
    widget.onApply()
    busy[0].resume()
    host.wait(lambda: not widget.job)
    assert widget.result.tableNode.GetNumberOfRows() == 1
    assert state()[0] == busy[1][0]
    host.apply(widget)
    assert workers() == [busy[0]]


@pytest.mark.parametrize(
    ("stop", "notice"),
    [
        (lambda widget, process: widget.ui.cancelButton.click(), "Cancelled."),
        (lambda widget, process: slicer.mrmlScene.Clear(), "the scene was closed"),
        (lambda widget, process: slicer.mrmlScene.RemoveNode(widget.form.value("volumeNode")), "input was deleted"),
        (lambda widget, process: process.kill(), "ended suddenly"),
    ],
    ids=["cancel", "close", "delete", "kill"],
)
def test_a_stopped_job_leaves_nothing(host, widget, busy, stop, notice):
    process, (files, nodes) = busy
    stop(widget, process)
    host.wait(lambda: not widget.job)
    assert notice in widget.ui.statusLabel.text
    assert not workers()
    assert widget.result is None
    assert state()[0] == files
    assert state()[1] <= nodes


def test_a_failure_while_loading_results_removes_those_already_loaded(host, widget, monkeypatch):
    def refuse(*_):
        raise InputError("No room for a map.")

    monkeypatch.setattr(scan, "addMap", refuse)
    before = state()
    host.click(widget, widget.ui.applyButton)
    assert host.messages == ["No room for a map."]
    assert state() == before


def test_a_worker_that_died_while_idle_is_replaced(host, widget):
    worker.warmUp("trabecular")
    (process,) = workers()
    process.kill()
    host.wait(lambda: worker._idle[0].exitStatus is not None)
    assert host.apply(widget).rows[0]["bv_tv"] > 0


@pytest.mark.parametrize("ending", ["application.quit()", "os._exit(0)"], ids=["quit", "crash"])
def test_no_worker_outlives_slicer(host, tmp_path, ending):
    script = f"""
import os, host, psutil
application = host.start(names=("TrabecularSegment",))
from BoneRiskLib.child import sessionFolder
widget = application.open("TrabecularSegment")
widget.onExample()
application.wait(lambda: any(sessionFolder().glob("*/*/events.jsonl")))
folder = sessionFolder()
print(*(child.pid for child in psutil.Process().children()), flush=True)
{ending}
assert not folder.exists() and not application.errors
"""
    environment = {**psutil.Process().environ(), "PYTHONPATH": str(Path(__file__).parents[1]), "TMPDIR": str(tmp_path)}
    output = subprocess.run([sys.executable, "-c", script], env=environment, check=True, stdout=subprocess.PIPE)
    (pid,) = map(int, output.stdout.split())
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        host.wait(lambda: not is_alive(process), 60)


def test_cancelling_a_cohort_ends_its_pool_and_the_run_resumes(host, widget, tmp_path):
    for number in range(3):
        write_image(tmp_path / f"{number}.nrrd", foam(32))
    (tmp_path / "cohort.csv").write_text("subject,image\n" + "".join(f"{n},{n}.nrrd\n" for n in range(3)))
    widget.form.setValues(task="measureCohort", cohort=tmp_path / "cohort.csv", out=tmp_path / "out", jobs=2)
    widget.ui.applyButton.click()
    host.wait(lambda: workers() and len(workers()[0].children()) > 2)
    pool = workers()[0].children()
    host.click(widget, widget.ui.cancelButton)
    host.wait(lambda: not any(map(is_alive, pool)), 60)
    assert len(host.apply(widget, jobs=1).rows) == 3


def test_the_event_loop_turns_while_files_are_written_and_read(host, widget, monkeypatch):
    turned, timer = threading.Event(), qt.QTimer()
    timer.connect("timeout()", turned.set)
    timer.start(5)

    def after_a_turn(work):
        def held(*arguments):
            turned.clear()
            assert turned.wait(20)
            return work(*arguments)

        return held

    monkeypatch.setattr(job, "write_image", after_a_turn(job.write_image))
    monkeypatch.setattr(scan, "loadImage", after_a_turn(scan.loadImage))
    assert host.apply(widget).maps
    timer.stop()
