"""The spine commands, on files."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from typer.main import get_command

from bonerisk.errors import InputError
from bonerisk.io.landmarks import read_landmarks, write_landmarks
from bonerisk.io.landmarks.table import landmark_rows
from bonerisk.io.records import write_table
from bonerisk.spine import batches, synthetic
from bonerisk.spine.cli import app
from bonerisk.spine.demo import run_demo
from bonerisk.study.settings import StudySettings
from spines import WEDGE, changed, column

QUICK = ("--repeats", 1, "--folds", 3)


@pytest.fixture(scope="module")
def example(bonerisk, tmp_path_factory):
    return bonerisk("spine", "example", "--out", tmp_path_factory.mktemp("example")).folder


def sagittal(landmarks, facing=-1):
    forward, up = np.moveaxis(landmarks.points, -1, 0)
    return replace(landmarks, points=np.stack([np.full_like(up, 7), facing * forward, up], axis=-1))


def test_ras_lps_and_facing_give_one_result(bonerisk, tmp_path):
    wedged = column("L1-L4", L2=WEDGE)
    files = {"a.fcsv": ("RAS", -1), "b.fcsv": ("LPS", -1), "c.mrk.json": ("LPS", -1), "d.mrk.json": ("RAS", 1)}
    for name, (frame, facing) in files.items():
        write_landmarks(tmp_path / "in" / name, [sagittal(wedged, facing)], frame)
    rows = bonerisk("spine", "measure", tmp_path / "in", "--out", tmp_path / "m").rows
    assert [(r["subject"], r["wedge_ratio"], r["grade"]) for r in rows[1::4]] == [
        (s, pytest.approx(0.72), 2) for s in "abcd"
    ]
    scores = [row["score"] for row in bonerisk("spine", "score", tmp_path / "in", "--out", tmp_path / "s").rows]
    assert scores == pytest.approx([scores[0]] * 4, abs=1e-9)


@pytest.mark.parametrize("omitted", [False, True])
def test_a_skipped_point_is_named_and_shifts_nothing(bonerisk, read_csv, tmp_path, omitted):
    path = tmp_path / "ann.mrk.json"
    write_landmarks(path, [sagittal(column("T12-L4", T12=WEDGE, L2=WEDGE))])
    document = json.loads(path.read_text())
    points = document["markups"][0]["controlPoints"]
    points[7:8] = [] if omitted else [points[7] | {"position": [0, 0, 0], "positionStatus": "undefined"}]
    path.write_text(json.dumps(document))

    results = bonerisk("spine", "measure", path, "--out", tmp_path / "m")
    rows = read_csv(results.folder / "results.csv")
    assert [row["wedge_ratio"] for row in rows] == ["0.72", "1", "0.72", "1", "1"]
    assert [rows[1][name] for name in ("middle_height", "biconcave_ratio", "grade", "fractured")] == [""] * 4
    assert "ann: L1 lacks its upper middle (SM) point." in results.summary["notes"][0]
    with pytest.raises(InputError, match=r"ann: L1 lacks its upper middle \(SM\) point"):
        bonerisk("spine", "score", path, "--out", tmp_path / "s")
    assert not (tmp_path / "s").exists()


def test_bad_spines_and_files_do_not_stop_the_rest_and_set_the_exit_status(read_csv, tmp_path):
    good = column("L1-L4", "<script>")
    write_landmarks(tmp_path / "all.csv", [good, changed(column("L1-L4", "=crossed"), L3_SA=(35, -90))])
    (tmp_path / "broken.mrk.json").write_text("{")
    command = [sys.executable, "-m", "bonerisk", "spine", "measure", "all.csv", "broken.mrk.json", "--out", "out"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ended.returncode == 1
    assert "=crossed: L3 has its upper anterior (SA) and lower anterior (IA) points swapped." in ended.stderr
    assert "broken.mrk.json is damaged" in ended.stderr
    rows = read_csv(tmp_path / "out" / "results.csv")
    assert [row["grade"] for row in rows] == ["0"] * 6 + ["", "0", ""]
    assert rows[4]["subject"] == "'=crossed"
    assert "<script>" not in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("name", "unit"), [("pixels.csv", ""), ("pixels.mrk.json", "mm")])
def test_spacing_mends_pixels_that_are_not_square(bonerisk, tmp_path, name, unit):
    true = synthetic.spine("pixels")
    write_landmarks(tmp_path / name, [replace(true, points=true.points / [0.5, 0.2], unit=unit)])
    write_landmarks(tmp_path / "mm.csv", [true])
    unscaled = bonerisk("spine", "measure", tmp_path / name, "--out", tmp_path / "c")
    assert "pixels are not square" in unscaled.summary["notes"][0]
    found = bonerisk("spine", "measure", tmp_path / name, "--spacing", "0.5,0.2", "--out", tmp_path / "a").rows
    for row, expected in zip(
        found, bonerisk("spine", "measure", tmp_path / "mm.csv", "--out", tmp_path / "b").rows, strict=True
    ):
        assert row == pytest.approx(expected, abs=1e-5)


def test_a_cohort_names_its_files_and_clashing_names_get_their_folders(bonerisk, tmp_path):
    for folder in ("one", "two"):
        write_landmarks(tmp_path / folder / "F.mrk.json", [column("L1-L2")])
    (tmp_path / "cohort.csv").write_text(
        "subject,landmarks,sex,site\n007,one\\F.mrk.json,female,x\n008,two/F.mrk.json,M,y\n"
    )
    rows = bonerisk("spine", "measure", "--cohort", tmp_path / "cohort.csv", "--out", tmp_path / "a").rows[::2]
    assert [(row["subject"], row["sex"], row["site"]) for row in rows] == [("007", "F", "x"), ("008", "M", "y")]
    assert rows[0]["wedge_z"] != rows[1]["wedge_z"]
    rows = bonerisk("spine", "measure", tmp_path / "one", tmp_path / "two", "--out", tmp_path / "b").rows[::2]
    assert [row["subject"] for row in rows] == ["one_F", "two_F"]


def test_a_cohort_is_described_by_level_and_label(bonerisk, read_csv, tmp_path):
    write_landmarks(tmp_path / "all.csv", [column("L1-L2", "a", L2=WEDGE), column("L1-L2", "b"), column("L1", "c")])
    (tmp_path / "cohort.csv").write_text("subject,label\na,case\nb,case\nc,control\n")
    out = bonerisk(
        "spine", "measure", tmp_path / "all.csv", "--cohort", tmp_path / "cohort.csv", "--out", tmp_path / "m"
    )
    table = {(r["measure"], r["group"]): (r["subjects"], r["mean"]) for r in read_csv(out.folder / "descriptives.csv")}
    assert table["L2_wedge_ratio", "label case"] == ("2", "0.86")
    assert table["L2_fractured", "label case"] == ("2", "0.5")
    assert ("L2_fractured", "label control") not in table
    assert [row["label"] for row in read_csv(out.folder / "spines.csv")] == ["case", "case", "control"]


def test_one_spine_in_two_files_is_refused(bonerisk, tmp_path):
    for name in ("a.csv", "b.tps"):
        write_landmarks(tmp_path / name, [column("L1-L2", "Ann")])
    with pytest.raises(InputError, match="Ann: 2 times"):
        bonerisk("spine", "measure", tmp_path / "a.csv", tmp_path / "b.tps", "--out", tmp_path / "out")


def test_train_with_covariates_then_validate_on_other_people(bonerisk, example, read_csv, tmp_path):
    arguments = [example / "cohort.csv", "--landmarks", example / "landmarks.csv", "--covariates", "age,sex", *QUICK]
    trained = bonerisk("spine", "train", *arguments, "--leave-out", "never", "--out", tmp_path / "t")
    assert (trained.summary["evaluation"], trained.summary["levels"]) == ("cross-validated", ("L1", "L2", "L3", "L4"))
    assert b"synthetic-0" not in (trained.folder / "model.bonerisk").read_bytes()
    low, _, high = bonerisk("spine", "measure", trained.folder / "shapes.csv", "--out", tmp_path / "m").rows[1::4]
    assert low["wedge_ratio"] > high["wedge_ratio"] + 0.05

    other = bonerisk("spine", "example", "--seed", 1, "--out", tmp_path / "other").folder
    with (other / "cohort.csv").open("a") as cohort:
        cohort.write("nobody,case,70,F\n")
    model = ("--model", trained.folder / "model.bonerisk")
    scored = bonerisk(
        "spine", "score", other / "landmarks.csv", "--cohort", other / "cohort.csv", *model, "--out", tmp_path / "s"
    )
    assert scored.summary["evaluation"] == "external"
    assert scored.summary["auc"] > 0.85
    assert read_csv(scored.folder / "results.csv")[-1]["error"].startswith("No landmarks")
    alone = bonerisk(
        "spine", "score", other / "spine.mrk.json", *model, "--values", "age=70,sex=F", "--out", tmp_path / "a"
    )
    assert 0 < alone.rows[0]["score"] < 1


def test_readers_are_compared_on_the_same_samples(bonerisk, tmp_path):
    people, generator = synthetic.cohort(12, 14, loss=0.15), np.random.default_rng(0)
    readings = [
        replace(person, points=person.points + generator.normal(0, noise, person.points.shape), fields={"reader": name})
        for name, noise in (("careful", 0), ("copy", 0), ("hasty", 1.2))
        for person in people
    ]
    write_landmarks(tmp_path / "landmarks.csv", readings)
    write_table(tmp_path / "cohort.csv", [{"subject": person.subject, **person.fields} for person in people])
    arguments = [tmp_path / "cohort.csv", "--landmarks", tmp_path / "landmarks.csv", "--samples", 32, "--iterations", 2]
    results = bonerisk("spine", "train", *arguments, *QUICK, "--out", tmp_path / "out")
    arms = {(row["reader"], row["alignment"]): row for row in results.summary["leave_out"]}
    for alignment in ("GPA", "DSA"):
        assert (
            arms["copy", alignment]["auc_mean"]
            == arms["careful", alignment]["auc_mean"]
            > arms["hasty", alignment]["auc_mean"]
        )
        assert arms["copy", alignment]["p_against_first_reader"] == 1
    assert [row["reader"] for row in results.summary["readers"]] == ["careful", "copy", "hasty"]
    assert len({(row["subject"], row["folds"]) for row in results.rows if "score" in row}) == 26


@pytest.mark.parametrize("to", ["csv", "tps", "fcsv", "mrk.json"])
def test_convert(bonerisk, example, tmp_path, to):
    (row,) = bonerisk("spine", "convert", example / "spine.mrk.json", "--to", to, "--out", tmp_path).rows
    (written,), (source,) = read_landmarks(tmp_path / row["landmarks"]), read_landmarks(example / "spine.mrk.json")
    assert (written.subject, written.levels, written.unit) == ("spine", source.levels, "mm")
    assert written.points == pytest.approx(source.points)


@pytest.mark.parametrize("name", ["convert", "example"])
def test_commands_that_spread_nothing_offer_no_cores(name):
    options = {option.name for option in get_command(app).commands[name].params}
    assert options & {"out", "jobs", "scheduler", "visits"} == {"out"}


def test_the_demo_finds_its_wedge(tmp_path):
    assert run_demo(StudySettings(out=str(tmp_path))).summary["headline"] == "Fractured: T12 (grade 2 wedge)."


def test_cervical_rows_are_passed_over_and_are_no_failure(bonerisk, tmp_path):
    rows = landmark_rows([column("T1-T3")])
    write_table(tmp_path / "chest.csv", [rows[0] | {"level": "C7"}, *rows[1:]])
    for command in ("convert", "measure"):
        results = bonerisk("spine", command, tmp_path / "chest.csv", "--out", tmp_path / command)
        assert (results.failures, results.summary["notes"]) == ([], ["Left out, as beyond T1 to L5: C7."])
    assert [(row["level"], row.get("grade")) for row in results.rows] == [("T2", 0), ("T3", 0), ("C7", None)]


def test_levels_limit_every_count_and_fault_but_keep_the_neighbours(bonerisk, read_csv, tmp_path):
    path = tmp_path / "spines.csv"
    write_landmarks(path, [changed(column("T10-L4", T12=WEDGE), T10_SA=(35, -10)), column("T4-T5", "high")])
    results = bonerisk("spine", "measure", path, "--levels", "L1-L4", "--out", tmp_path / "m")
    assert results.failures == [("high", "It has no vertebra of L1-L4.")]
    assert results.rows[0]["crush_ratio_above"] == pytest.approx(30 / 25)
    counted = read_csv(results.folder / "spines.csv")[0]
    assert (counted["vertebrae_judged"], counted["fractures"], results.summary["notes"]) == ("4", "0", [])

    bonerisk("spine", "convert", path, "--levels", "T5-T10", "--to", "tps", "--out", tmp_path / "c")
    assert (tmp_path / "c" / "landmarks.tps").read_text().count("LM=36") == 2
    with pytest.raises(InputError, match="scores L1-L4, not L2-L4"):
        bonerisk("spine", "score", path, "--levels", "L2-L4", "--out", tmp_path / "s")


def test_a_third_size_is_never_guessed(bonerisk, tmp_path):
    write_landmarks(tmp_path / "voxels.csv", [sagittal(column("L1-L2", unit=""))])
    with pytest.raises(InputError, match="three sizes"):
        bonerisk("spine", "measure", tmp_path / "voxels.csv", "--spacing", "0.7,0.7", "--out", tmp_path / "out")


def test_threads_batches_and_a_cluster_give_the_same_results(bonerisk, example, monkeypatch, tmp_path):
    from distributed import LocalCluster

    landmarks = example / "landmarks.csv"
    commands = {
        "measure": [landmarks],
        "score": [landmarks],
        "train": [example / "cohort.csv", "--landmarks", landmarks, *QUICK, "--iterations", 1, "--samples", 4],
    }
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        for name, arguments in commands.items():
            monkeypatch.setattr(batches, "SPINES_AT_ONCE", 1000)
            local = bonerisk("spine", name, *arguments, "--jobs", 1, "--out", tmp_path / name)
            monkeypatch.setattr(batches, "SPINES_AT_ONCE", 25)
            before = cluster.workers[0].state.executed_count
            spread = bonerisk(
                "spine", name, *arguments, "--scheduler", cluster.scheduler_address, "--out", tmp_path / f"{name}2"
            )
            assert cluster.workers[0].state.executed_count > before
            for table in local.folder.glob("*.csv"):
                assert (spread.folder / table.name).read_text() == table.read_text()


def test_scores_keep_the_cohorts_order_and_cells_though_some_fail(bonerisk, tmp_path):
    spines = [column(levels, name, fields={"reader": "A"}) for name, levels in (("a", "L1-L4"), ("b", "L1-L3"))]
    write_landmarks(tmp_path / "spines.csv", spines)
    (tmp_path / "cohort.csv").write_text("subject,site\nb,x\nabsent,y\na,z\n")
    rows = bonerisk(
        "spine", "score", tmp_path / "spines.csv", "--cohort", tmp_path / "cohort.csv", "--out", tmp_path / "s"
    ).rows
    assert [(row["subject"], row["site"], bool(row["error"])) for row in rows] == [
        ("b", "x", True),
        ("absent", "y", True),
        ("a", "z", False),
    ]
