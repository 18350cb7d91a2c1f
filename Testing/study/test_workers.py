import subprocess
import sys
import time

import psutil
import pytest

import toy_analysis
from bonerisk.errors import Cancelled
from toy_analysis import calls, run_toy


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_scan_that_kills_its_process_costs_only_its_own_row(write_scans, out):
    results = run_toy(write_scans(0, "die 1", 2, "refuse 3", 4, 5, 6), out, jobs=2)
    assert [row.get("value") for row in results.rows] == [0, None, 2, None, 4, 5, 6]
    assert "died" in results.rows[1]["error"]


def test_a_killed_run_leaves_no_workers_and_resumes(write_scans, out):
    paths = write_scans(0, 1, "wait 2", "wait 3", 4)
    folder = paths[0].parent
    run = psutil.Popen([sys.executable, toy_analysis.__file__, folder, out], stderr=subprocess.DEVNULL)
    wait_until(lambda: len(calls(folder)) == 4)
    workers = run.children(recursive=True)
    run.kill()
    run.wait()
    wait_until(lambda: all(map(gone, workers)))
    (folder / "go").touch()
    (out / "s0" / ".partial-0-map.txt").touch()
    assert [row["value"] for row in run_toy(paths, out).rows] == [0, 1, 2, 3, 4]
    assert calls(folder)[4:] == ["s2", "s3", "s4"]
    assert not list(out.rglob(".partial*"))


def test_cancel_stops_busy_workers(write_scans, out):
    paths = write_scans("wait 0", "wait 1")
    before, busy = set(psutil.Process().children()), set()

    def cancel(*_):
        if len(calls(paths[0].parent)) == 2:
            busy.update(
                child for child in psutil.Process().children() if "resource_tracker" not in str(child.cmdline())
            )
            raise Cancelled

    with pytest.raises(Cancelled):
        run_toy(paths, out, progress=cancel, jobs=2)
    assert len(busy - before) == 2
    wait_until(lambda: all(map(gone, busy - before)))


def test_a_cluster_gives_the_same_results_though_a_worker_dies(write_scans, tmp_path):
    from distributed import LocalCluster

    paths = write_scans(0, "die-once 1", "refuse 2", 3, 4)
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        run_toy(paths, tmp_path / "cluster", scheduler=cluster.scheduler_address)
    assert calls(paths[0].parent).count("s1") == 2
    run_toy(paths, tmp_path / "local")
    assert (tmp_path / "cluster/results.csv").read_bytes() == (tmp_path / "local/results.csv").read_bytes()


@pytest.mark.parametrize(
    ("limit", "value", "by_workers"),
    [("_WORTH_WORKERS_SECONDS", 1e9, 0), ("_WORTH_WORKERS_SECONDS", 0, 3), ("_SMALL_STUDY_BYTES", 4, 5)],
)
def test_workers_start_only_for_long_or_large_studies(write_scans, out, monkeypatch, limit, value, by_workers):
    handed_over = []

    def run_here(tasks, *_):
        handed_over.extend(tasks)
        return [(index, task()) for index, task in enumerate(tasks)]

    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr("bonerisk.study.tasks.run_tasks", run_here)
    monkeypatch.setattr(f"bonerisk.study.tasks.{limit}", value)
    assert [row["value"] for row in run_toy(write_scans(*range(5)), out, jobs=None).rows] == [0, 1, 2, 3, 4]
    assert len(handed_over) == by_workers
