"""The upright frame, and points that are missing, swapped or crossed."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bonerisk import spine
from bonerisk.io.landmarks import POINTS
from bonerisk.spine import synthetic
from bonerisk.spine.faults import REVERSED
from bonerisk.spine.spines import upright
from spines import WEDGE, body, changed, column, posed

SPINE = synthetic.spine(levels="T11-L4", wedges={"T12": 0.3})
WRONG_WAY = "Wedged the wrong way round, so check which points are anterior: s."
WEDGES = [row["wedge_ratio"] for row in spine.measure(SPINE).rows]


def reordered(landmarks, rows, order):
    points = landmarks.points.copy()
    points[rows] = points[rows][..., order, :]
    return replace(landmarks, points=points)


def faults(landmarks):
    return upright([landmarks]).faults[0]


@given(st.integers(0, 2**32))
def test_facing_pose_and_unit_change_no_result(seed):
    other = posed(SPINE, np.random.default_rng(seed))
    expected, found = spine.measure(SPINE), spine.measure(other)
    for name, values in expected.values.items():
        if values.dtype.kind == "f" and not name.endswith("_height"):
            assert found.values[name] == pytest.approx(values, abs=1e-4, nan_ok=True), name
    assert found.spine_rows[0] == pytest.approx(expected.spine_rows[0])


@pytest.mark.parametrize("pair", list(combinations(range(6), 2)))
@pytest.mark.parametrize("facing", [1, -1])
def test_any_two_swapped_points_are_named_and_spare_the_other_levels(pair, facing):
    order = np.arange(6)
    order[list(pair)] = pair[::-1]
    rows = spine.measure(reordered(replace(SPINE, points=SPINE.points * [facing, 1]), 2, order)).rows
    assert rows[2]["error"].startswith("L1 has")
    assert rows[2]["error"].endswith("swapped.")
    assert all(f"({POINTS[point].upper()})" in rows[2]["error"] for point in pair)
    assert [row["wedge_ratio"] for row in rows] == pytest.approx([*WEDGES[:2], None, *WEDGES[3:]])


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ([3, 4, 5, 0, 1, 2], "upper and lower points swapped"),
        ([2, 1, 0, 5, 4, 3], "anterior and posterior points swapped"),
        ([5, 4, 3, 2, 1, 0], "upside down"),
    ],
)
@pytest.mark.parametrize("row", [0, 2, 5])
def test_a_mirrored_or_turned_vertebra(order, words, row):
    ((level, text),) = faults(reordered(SPINE, row, order)).items()
    assert level == SPINE.levels[row]
    assert words in text


@pytest.mark.parametrize("levels", ["T4-L4", "T6-T9", "L1-L4"])
def test_front_and_back_mistaken_throughout_give_no_figures(levels):
    true = synthetic.spine("true", levels, {levels[:2]: 0.2})
    mistaken = reordered(true, slice(None), [2, 1, 0, 5, 4, 3])
    assert not faults(true)
    for row in spine.measure(mistaken).rows:
        assert (row["wedge_ratio"], row["fractured"]) == (None, None)
        assert row["error"].startswith("Anterior and posterior look swapped")
    trusted = spine.measure(mistaken, spine.MorphometrySettings(trust_facing=True))
    assert trusted.rows[0]["wedge_ratio"] == pytest.approx(1 / spine.measure(true).rows[0]["wedge_ratio"])


def test_a_mistaken_spine_gets_no_score_and_spares_the_others():
    mistaken = replace(reordered(SPINE, slice(None), [2, 1, 0, 5, 4, 3]), subject="mistaken")
    result = spine.score([SPINE, mistaken])
    assert [row["subject"] for row in result.rows] == [SPINE.subject]
    assert result.shapes.failures == [("mistaken", REVERSED)]
    assert spine.score(mistaken, settings=spine.ShapeScoreSettings(trust_facing=True)).rows[0]["score"] > 0


@pytest.mark.parametrize("levels", ["L1", "L1-L2", "T12-L2", "L1-L4"])
def test_one_posterior_fracture_is_no_swap(levels):
    result = spine.measure(column(levels, L1=body(30, posterior=15)))
    assert not any(row["error"] for row in result.rows)
    assert {row["level"]: row["wedge_ratio"] for row in result.rows}["L1"] == pytest.approx(2)
    assert WRONG_WAY in result.notes


@pytest.mark.parametrize(("anterior", "degrees"), [(29, 5.5), (30, 8)])
def test_a_spine_that_is_only_bent_forward_is_measured(anterior, degrees):
    turns = np.exp(1j * np.radians(degrees) * np.arange(4))[:, None]
    points = (body(anterior) @ [1, 1j] - 38 / np.radians(degrees)) * turns
    result = spine.measure(replace(column("L1-L4"), points=np.stack([points.real, points.imag], axis=-1)))
    assert [row["wedge_ratio"] for row in result.rows] == pytest.approx([anterior / 30] * 4)
    assert result.notes == [WRONG_WAY]


def test_of_two_vertebrae_that_face_apart_neither_is_trusted():
    assert list(faults(reordered(column("L1-L2"), 0, [2, 1, 0, 5, 4, 3]))) in (["L1", "L2"], ["L2", "L1"])


def test_levels_out_of_order():
    assert faults(replace(SPINE, points=SPINE.points[[0, 1, 3, 2, 4, 5]])).keys() == {"L1", "L2"}
    assert faults(replace(SPINE, points=SPINE.points[::-1])).keys() == set(SPINE.levels)


def test_points_swapped_across_a_disc():
    found = faults(changed(SPINE, L2_IA=SPINE.points[4, 0], L3_SA=SPINE.points[3, 3]))
    assert found == dict.fromkeys(
        ["L2", "L3"], "L2's lower anterior (IA) point lies below L3's upper anterior (SA) point."
    )


def test_a_stray_point_off_the_plane_does_not_tilt_the_others():
    lifted = replace(SPINE, points=SPINE.in_3d() + np.array([0, 0, 400]))
    rows = spine.measure(changed(lifted, L1_SM=0)).rows
    assert rows[2]["error"] == "L1 has its upper middle (SM) point far from the others."
    assert [row["wedge_ratio"] for row in rows] == pytest.approx([*WEDGES[:2], None, *WEDGES[3:]])


def test_vertebrae_on_different_sagittal_slices_keep_their_ratios():
    curved = SPINE.in_3d()
    curved[..., 2] = np.array([0, 40, 60, 60, 30, -30])[:, None]
    assert [row["wedge_ratio"] for row in spine.measure(replace(SPINE, points=curved)).rows] == pytest.approx(
        WEDGES, abs=1e-4
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("points", [np.zeros((6, 2)), WEDGE * [1, 0], WEDGE * 1e300, WEDGE * np.nan])
def test_a_vertebra_without_size_gets_no_grade(points):
    (row,) = spine.measure(column("L1", L1=points)).rows
    assert row["grade"] is None
    assert (row["error"] + row["notes"]).startswith("L1 ")


@pytest.mark.filterwarnings("error")
@given(st.integers(0, 2**32))
def test_any_points_give_a_grade_or_a_reason(seed):
    generator, points = np.random.default_rng(seed), SPINE.points.copy()
    damaged = generator.random(points.shape[:2]) < generator.uniform(0, 0.5)
    points[damaged] = generator.choice([*SPINE.points.reshape(-1, 2), (0, 0), *[(np.nan, np.nan)] * 30], damaged.sum())
    for row in spine.measure(replace(SPINE, points=points)).rows:
        assert (row["grade"] is None) == bool(row["error"] or row["notes"])
