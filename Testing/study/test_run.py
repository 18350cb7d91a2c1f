import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bonerisk.cohort import Scan
from bonerisk.errors import Cancelled, InputError
from bonerisk.study.folder import folder_names
from bonerisk.study.overview import with_table_cells
from bonerisk.study.run import Run
from bonerisk.study.settings import StudySettings
from toy_analysis import calls, run_toy


def visible(folder):
    return sorted(
        p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file() and ".bonerisk" not in p.parts
    )


def test_one_scan_writes_beside_the_standard_files(write_scans, out):
    run_toy(write_scans(2), out, factor=3)
    assert visible(out) == ["map.txt", "report.html", "results.csv", "summary.json"]
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["options"], summary["settings"]) == (["--factor=3.0"], {"factor": 3})
    assert "numpy" in summary["versions"]


def test_a_bad_scan_is_a_row_and_the_rest_go_on(write_scans, out, read_csv):
    results = run_toy(write_scans(1, "refuse 2", "nonsense", 4), out)
    rows = read_csv(out / "results.csv")
    assert [row["value"] for row in rows] == ["1", "", "", "4"]
    assert rows[1]["error"] == "This scan is no good."
    assert [subject for subject, _ in results.failures] == ["s1", "s2"]


@pytest.mark.parametrize("contents", [["refuse 1"], ["refuse 1", "refuse 2"]])
def test_a_run_with_no_result_leaves_nothing(write_scans, out, contents):
    with pytest.raises(InputError, match="no good"):
        run_toy(write_scans(*contents), out)
    assert not out.parent.exists()


def test_only_changed_added_or_deleted_work_is_redone(write_scans, out):
    paths = write_scans(1, 2, 3, 4)
    run_toy(paths[:3], out)
    paths[0].write_text("10")
    (out / "s2" / "map.txt").unlink()
    assert [row["value"] for row in run_toy(paths, out).rows] == [10, 2, 3, 4]
    assert calls(paths[0].parent)[3:] == ["s0", "s2", "s3"]


@pytest.mark.parametrize(("factor", "redone"), [(1, ["s2"]), (2, ["s0", "s1", "s2"])])
def test_a_cancelled_run_resumes_unless_its_settings_changed(write_scans, out, factor, redone):
    def cancel(_, message):
        if message.startswith("2 of 3"):
            assert "left" in message
            raise Cancelled

    paths = write_scans(1, 2, 3)
    with pytest.raises(Cancelled):
        run_toy(paths, out, progress=cancel)
    assert not (out / "results.csv").exists()
    assert [row["value"] for row in run_toy(paths, out, factor).rows] == [factor, 2 * factor, 3 * factor]
    assert calls(paths[0].parent)[2:] == redone


def test_another_runs_results_are_replaced_only_when_asked(write_scans, out):
    paths = write_scans(1, 2, 3)
    run_toy(paths, out)
    before = (out / "results.csv").read_bytes()
    for other_paths, factor in ((paths, 2), (paths[:2], 1)):
        with pytest.raises(InputError, match="another run's results"):
            run_toy(other_paths, out, factor)
    assert (out / "results.csv").read_bytes() == before
    (out / "s1" / "map.txt").write_text("corrected")
    run_toy(paths[:1], out, 2, overwrite=True)
    assert visible(out) == ["map.txt", "report.html", "results.csv", "s1/map.txt", "summary.json"]


@pytest.mark.parametrize("name", ["map.txt", "results.csv"])
@pytest.mark.parametrize("after_a_run", [False, True])
def test_the_users_own_or_edited_files_are_kept(write_scans, out, name, after_a_run):
    paths = write_scans(1)
    out.mkdir(parents=True)
    if after_a_run:
        run_toy(paths, out)
    (out / name).write_text("precious")
    with pytest.raises(InputError, match="--overwrite"):
        run_toy(paths, out)
    assert (out / name).read_text() == "precious"


@pytest.mark.parametrize("name", ["map.txt", "results.csv"])
def test_an_input_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("7")
    with pytest.raises(InputError, match="would replace the input"):
        run_toy([tmp_path / name], tmp_path, 2, overwrite=True)
    assert (tmp_path / name).read_text() == "7"


def test_two_runs_cannot_share_a_folder(write_scans, out):
    with Run("toy measure", [], [], StudySettings(out=out)), pytest.raises(InputError, match="Another run is writing"):
        run_toy(write_scans(1), out)


def test_the_default_folder_is_always_new(write_scans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = write_scans(1)
    assert run_toy(paths, None).folder != run_toy(paths, None, 2).folder


def test_hostile_subjects_stay_text(write_scans, out, read_csv, tmp_path):
    subjects = ["=cmd()", "<script>alert(1)</script>", "../x", "-1.5", "@a", "CON"]
    run_toy(write_scans(*range(6)), out, subjects=subjects)
    assert [row["subject"] for row in read_csv(out / "results.csv")] == ["'=cmd()", *subjects[1:4], "'@a", "CON"]
    assert "<script>" not in (out / "report.html").read_text()
    assert len(list(out.glob("*/map.txt"))) == 6 == len(list(tmp_path.rglob("map.txt")))


@given(st.lists(st.text(max_size=6) | st.sampled_from(["a", "A", "..", "results.csv", "nul"]), max_size=8))
def test_folder_names_are_plain_and_distinct(subjects):
    names = folder_names([Scan(subject) for subject in subjects])
    assert len({name.casefold() for name in names}) == len(subjects)
    assert not any(
        name.startswith(".") or set(name) & set('/\\:*?"<>| \0') or name in ("", "nul", "results.csv") for name in names
    )


def test_the_contact_sheet_starts_with_the_outlier(write_scans, out):
    run_toy(write_scans(10, 11, 9, 10.5, 99, 9.5), out)
    sheet = (out / "report.html").read_text().partition("Contact sheet")[2]
    assert sheet.partition("<figcaption>")[2].startswith("s4: outlying Value 99<")


def test_no_path_reaches_an_output(write_scans, out, tmp_path):
    run_toy(write_scans(1, 2), out)
    assert not any(tmp_path.name.encode() in file.read_bytes() for file in out.rglob("*") if file.is_file())


def test_values_equal_but_for_rounding_are_plotted_and_not_outlying(write_scans, out):
    run_toy(write_scans(*[0.3] * 10, 0.1 + 0.2), out)
    assert "outlying" not in (out / "report.html").read_text()


def test_the_tables_own_columns_survive_a_clash():
    row = with_table_cells(
        {"side": "left", "notes": "ours"}, Scan("a", fields={"side": "", "notes": "theirs", "age": "7"})
    )
    assert row == {"side": "left", "notes": "ours", "table_notes": "theirs", "age": "7"}
