"""The command as a process: what it prints, and its exit status."""

import os
import subprocess
import sys
import zipfile

import pytest


@pytest.fixture(scope="module")
def example(bonerisk, tmp_path_factory):
    return bonerisk("trabecular", "example", "--out", tmp_path_factory.mktemp("example")).folder


def run(*arguments, cwd, **options):
    return subprocess.run(
        [sys.executable, "-m", "bonerisk", *arguments], cwd=cwd, capture_output=True, text=True, **options
    )


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["trabecular", "mesure"], 2, "mesure"),
        (["trabecular", "measure", "absent.nrrd"], 1, "absent.nrrd"),
        (["trabecular", "measure", "absent.nrrd", "--method", "guess"], 1, "must be one of auto"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(tmp_path, arguments, status, message):
    done = run(*arguments, cwd=tmp_path)
    assert done.returncode == status
    assert message in done.stderr
    assert len(done.stderr.splitlines()) <= 2
    assert not list(tmp_path.iterdir())


def test_one_bad_scan_shows_in_the_exit_status(example, tmp_path, read_csv):
    (tmp_path / "broken.nrrd").write_bytes((example / "cube.nrrd").read_bytes()[:2000])
    done = run("trabecular", "measure", example / "cube.nrrd", "broken.nrrd", "--out=out", "--jobs=1", cwd=tmp_path)
    assert done.returncode == 1
    assert "broken" in done.stderr
    assert "Traceback" not in done.stderr
    assert "BV/TV" in done.stdout
    assert [bool(row["error"]) for row in read_csv(tmp_path / "out/results.csv")] == [False, True]


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit")
def test_a_zip_bomb_is_refused_under_a_memory_cap(bonerisk, tmp_path):
    import resource

    with zipfile.ZipFile(tmp_path / "bomb.bonerisk", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", " " * 2**20)
        archive.filelist[0].file_size = 40 * 2**30
    landmarks = bonerisk("spine", "example", "--out", tmp_path / "example").folder / "landmarks.csv"
    done = run(
        *("spine", "score", landmarks, "--model=bomb.bonerisk"),
        cwd=tmp_path,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30,) * 2),
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "bomb.bonerisk would unpack" in done.stderr
