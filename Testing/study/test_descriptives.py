import pytest

from bonerisk.report.blocks import Column
from bonerisk.study.descriptives import describe
from toy_analysis import run_toy

COLUMNS = [Column("bmd", "BMD", "g/cm²", headline=True), Column("side", "Side")]


def rows_of(*people):
    return [{"subject": subject, "label": label, "side": "left", "bmd": bmd} for subject, label, bmd in people]


def test_each_person_counts_once_in_their_group():
    rows = rows_of(("a", "Case", 1), ("a", "Case", 3), ("b", "case", 6), ("c", "case", float("nan")), ("d", "", 9))
    cases, unknown = describe([*rows, {"subject": "e", "label": "control", "error": "Unreadable."}], COLUMNS)
    assert (cases["group"], cases["subjects"], cases["mean"], cases["lower_quartile"]) == ("label case", 2, 4, 3)
    assert cases["sd"] == pytest.approx(8**0.5)
    assert (unknown["group"], unknown["sd"]) == ("label unknown", None)


def test_a_label_with_many_values_is_no_grouping():
    (everybody,) = describe(rows_of(*((f"s{n}", f"-{n}.5", n) for n in range(11))), COLUMNS)
    assert (everybody["group"], everybody["median"]) == ("all", 5)


def test_a_cohort_gets_the_table(write_scans, out, read_csv):
    run_toy(write_scans(1, 2, "refuse 100", 6), out)
    assert [(row["measure"], row["mean"]) for row in read_csv(out / "descriptives.csv")] == [("value", "3")]
    assert "3 ± 2.646 (3)" in (out / "report.html").read_text(encoding="utf-8")
