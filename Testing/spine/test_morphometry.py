"""Grades, normal tables, curvature and change."""

from dataclasses import replace

import numpy as np
import pytest

from bonerisk import spine
from bonerisk.errors import InputError
from bonerisk.io.landmarks.record import IM, LEVELS, SM
from bonerisk.spine import builtin, synthetic
from bonerisk.spine.ratios import Normals, eastell_grade, z_scores
from bonerisk.spine.readers import reader_agreement
from bonerisk.spine.spines import upright
from bonerisk.spine.visits import first_visit
from spines import WEDGE, body, column


def row_of(landmarks, level, **settings):
    return next(r for r in spine.measure(landmarks, spine.MorphometrySettings(**settings)).rows if r["level"] == level)


def normal_body(level, sex="", anterior=1, middle=1, posterior=1):
    table, index = builtin.normal_tables()[sex], LEVELS.index(level)
    return body(*(30 * table.posterior[index] * np.append(table.mean[index, :2], 1) * [anterior, middle, posterior]))


def normal_column(sex="", **bodies):
    return column("T4-L4", fields={"sex": sex}, **{level: normal_body(level, sex) for level in LEVELS[3:16]} | bodies)


@pytest.mark.parametrize(
    ("heights", "grade", "deformity"),
    [
        ((24.01, 27, 30), 0, None),
        ((24, 27, 30), 1, None),
        ((22.5, 26, 30), 2, "wedge"),
        ((21, 25.5, 30), 2, "wedge"),
        ((18, 24, 30), 2, "wedge"),
        ((17.9, 24, 30), 3, "wedge"),
        ((30, 15, 30), 3, "biconcave"),
        ((21, 21, 21), 2, "crush"),
    ],
)
def test_genant_grades(heights, grade, deformity):
    row = row_of(column("L1-L3", L2=body(*heights)), "L2")
    assert (row["plain_grade"], row["plain_fractured"]) == (grade, grade > 0)
    assert [row[f"{place}_height"] for place in ("anterior", "middle", "posterior")] == pytest.approx(heights)
    assert row["crush_ratio"] == pytest.approx(heights[2] / 30)
    assert row["grade"] == row["fractured"] * max(grade, 1)
    if deformity:
        assert (row["fractured"], row["deformity"]) == (1, deformity)


@pytest.mark.parametrize("level", LEVELS[3:16])
def test_a_wedge_of_28_percent_is_grade_2_at_any_level_even_alone(level):
    row = row_of(column(level, **{level: WEDGE}), level)
    assert (row["wedge_ratio"], row["biconcave_ratio"], row["crush_ratio"]) == pytest.approx((0.72, 0.84, None))
    assert (row["fractured"], row["grade"], row["deformity"]) == (1, 2, "wedge")


def test_the_same_wedge_is_normal_in_the_middle_thorax_and_a_fracture_at_l3():
    for level, verdict in (("T7", 0), ("L3", 1)):
        height = normal_body(level)[2, 1]
        row = row_of(normal_column(**{level: body(0.78 * height, 0.85 * height, height)}), level)
        assert (row["plain_grade"], row["fractured"], row["grade"]) == (1, verdict, verdict)


@pytest.mark.parametrize("places", [["anterior"], ["middle"], ["anterior", "middle", "posterior"]])
@pytest.mark.parametrize("level", ["T4", "T8", "T12", "L4"])
def test_a_worse_deformity_is_never_less_fractured_and_spares_its_neighbours(level, places):
    factors = np.linspace(1, 0.4, 13)
    spines = [normal_column(**{level: normal_body(level, **dict.fromkeys(places, factor))}) for factor in factors]
    result, index = spine.measure(spines), LEVELS.index(level)
    assert (np.diff(result.values["detector_margin"][:, index]) > 0).all()
    assert result.values["fractured"][[0, 1, 6, -1], index].tolist() == [0, 0, 1, 1]
    assert np.nansum(np.delete(result.values["fractured"], index, axis=1)) == 0


@pytest.mark.parametrize("level", ["T5", "L1"])
def test_a_posterior_fracture_of_grade_2_is_found(level):
    row = row_of(column("T4-L4", **{level: body(30, posterior=21)}), level)
    assert (row["fractured"], row["grade"], row["deformity"]) == (1, 2, "crush")


def test_a_spine_that_is_fractured_throughout():
    assert [row["grade"] for row in spine.measure(column("L1-L4", **dict.fromkeys(LEVELS, WEDGE))).rows] == [2] * 4


def test_l5_gets_no_verdict_and_its_short_posterior_wall_is_no_crush():
    rows = spine.measure(column("L3-L5", L5=body(30, 26, 23.5))).rows
    assert (rows[2]["fractured"], rows[2]["eastell_grade"], rows[2]["plain_grade"]) == (None, None, 1)
    assert (rows[2]["grade"], rows[2]["deformity"]) == (0, "")
    assert spine.measure(column("L3-L5", L5=body(21, 21, 21))).headline.endswith("L5 (grade 2 crush).")
    assert spine.measure(column("L3-L5", L5=body(15))).headline.endswith("Not judged: L5 (grade 3 wedge).")
    assert "normally short" in rows[2]["notes"]
    assert rows[1]["detector_margin"] == pytest.approx(row_of(column("L3-L4"), "L4")["detector_margin"])


def test_only_adjacent_levels_make_a_crush_ratio():
    assert row_of(column("L1,L3"), "L3")["crush_ratio"] is None


@pytest.mark.parametrize(("ratio", "z", "grade"), [(0.83, -3, 0), (0.82, -3.25, 1), (0.78, -4.25, 2)])
def test_eastell(ratio, z, grade):
    normals = Normals(np.full((17, 7), 0.95), np.full((17, 7), 0.04), np.ones(17), np.ones(17))
    walls = np.tile([ratio, 1, 1], (1, 17, 1))
    assert z_scores(walls, normals)[0, 5, 0] == pytest.approx(z)
    assert eastell_grade(z_scores(walls, normals))[0, 5] == grade


@pytest.mark.parametrize(
    ("factors", "kind"),
    [
        ((1, 1, 1), ""),
        ((0.75, 0.9, 1), "wedge"),
        ((1, 0.75, 1), "central"),
        ((0.75, 0.75, 0.75), "crush"),
        ((1, 0.9, 0.75), "posterior wedge"),
        # A tall posterior wall lowers Ha/Hp, but no height is lost.
        ((1, 1.1, 1.25), ""),
    ],
)
def test_mccloskey(factors, kind):
    result = spine.measure(normal_column(T11=normal_body("T11", "", *factors)))
    assert [row["mccloskey_type"] for row in result.rows] == [""] * 7 + [kind] + [""] * 5


def test_each_sex_has_its_own_normals():
    woman = normal_column("F")
    assert row_of(woman, "L1")["wedge_z"] == pytest.approx(0, abs=1e-9)
    unknown = replace(woman, fields={})
    assert row_of(unknown, "L1", sex="M")["wedge_z"] > row_of(unknown, "L1")["wedge_z"] > 0.1


def test_own_controls_give_normals_for_l5_and_shrug_off_a_fracture():
    generator = np.random.default_rng(0)
    ratios = np.append(generator.normal(1.1, 0.04, 200), 0.5)
    controls = [column("L4-L5", L5=body(25 * ratio, generator.normal(25, 1), 25)) for ratio in ratios]
    normals = Normals.fit(upright(controls).points)
    assert (normals.mean[-1, 0], normals.sd[-1, 0]) == pytest.approx((ratios[:-1].mean(), ratios[:-1].std(ddof=1)))
    assert normals.posterior[-1] / normals.posterior[-2] == pytest.approx(25 / 30)
    assert spine.measure(column("L4-L5", L5=body(23, 25, 25)), controls=controls).rows[1]["eastell_grade"] == 2


def test_cobb_angles_of_boxes_on_an_arc():
    def bent(levels, degrees):
        straight = column(levels)
        turns = np.exp(1j * np.radians(degrees) * np.arange(len(straight.levels)))[:, None]
        centre = 38 / np.radians(degrees)
        points = (body() @ [1, 1j] - centre) * turns + centre
        return spine.measure(replace(straight, points=np.stack([points.real, points.imag], axis=-1)))

    forward, backward = bent("T4-T12", 5), bent("L1-L5", -8)
    assert (forward.spine_rows[0]["kyphosis_deg"], forward.spine_rows[0]["lordosis_deg"]) == pytest.approx((40, None))
    assert (backward.spine_rows[0]["lordosis_deg"], backward.spine_rows[0]["lordosis_levels"]) == (
        pytest.approx(32),
        "L1-L5",
    )
    assert forward.rows[0]["disc_angle_deg"] == pytest.approx(5)
    assert row_of(column("L1", L1=WEDGE), "L1")["body_angle_deg"] == pytest.approx(np.degrees(np.arctan(7 / 35)))


def visits(unit, size, anterior, names=("2", "10")):
    first = column("L1-L4", unit=unit, fields={"visit": names[0]})
    later = column("L1-L4", unit=unit, fields={"visit": names[1]}, L2=body(anterior))
    return [replace(later, points=later.points * size * 1.15), replace(first, points=first.points * size)]


@pytest.mark.parametrize(
    ("unit", "size", "anterior", "incident"),
    [("mm", 1, 24, 1), ("mm", 1, 24.1, 0), ("mm", 0.6, 24, 0), ("mm", 0.6, 23, 1), ("", 0.6, 24, 1)],
)
def test_a_new_fracture_whatever_the_magnification(unit, size, anterior, incident):
    rows = spine.measure(visits(unit, size, anterior)).rows
    assert [row["incident"] for row in rows] == [0, incident, 0, 0, None, None, None, None]
    assert rows[1]["lost_fraction"] == pytest.approx(1 - anterior / 30, abs=1e-6)
    assert rows[1]["lost_mm"] == pytest.approx((30 - anterior) * size if unit else None)


def test_the_order_of_visits_is_never_guessed():
    assert first_visit(["V10", "v2"]) == "v2"
    assert first_visit(["2021-03-01", "2019-11-30"]) == "2019-11-30"
    assert first_visit(["1 year", "Baseline"]) == "Baseline"
    assert first_visit(["6 months", "1 year"]) is None
    assert first_visit(["01/02/2020", "02/01/2020"]) is None
    spines = visits("mm", 1, 20, ("before", "after"))
    assert "--visits" in spine.measure(spines).notes[0]
    assert row_of(spines, "L2", visits="before,after")["incident"] == 1
    with pytest.raises(InputError, match="'after'"):
        row_of(spines, "L2", visits="before")


def test_pixels_that_claim_to_be_mm_are_not_believed():
    result = spine.measure(replace(column("L1-L2"), points=column("L1-L2").points * 5))
    assert result.rows[0]["height_unit"] == "unknown"
    assert "human size" in result.notes[0]


def test_readers_are_compared_on_the_vertebrae_that_both_placed():
    first = column("L1-L4", fields={"reader": "A"}, L1=body(18), L2=body(27), L4=body(33))
    second = column("L1-L3", fields={"reader": "B"}, L1=body(21), L2=body(30), L3=body(33))
    result = spine.measure([first, second, column("L1-L4", "other", fields={"reader": "B"})])
    assert result.headline.endswith("of 3 spines. Each reader and visit counts; subjects: 2.")
    (row,) = reader_agreement(result)
    assert (row["vertebrae"], row["fractured_kappa"], row["wedge_rms_sd"]) == pytest.approx((3, 1, 0.1 / np.sqrt(2)))


@pytest.mark.parametrize("mirror", [1, -1])
def test_proposed_points_lie_near_the_true_ones_in_any_plane(mirror):
    truth = synthetic.spine(levels="L1-L5", seed=3)
    solid = truth.in_3d() * [mirror, 1, 1] @ np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0] + 300
    clicked = np.full_like(solid, np.nan)
    clicked[0, [0, 2]] = solid[0, [0, 2]]
    assert np.isnan(spine.propose(replace(truth, points=clicked)).points).sum() == 28 * 3
    clicked[-1, [3, 5]] = solid[-1, [3, 5]]
    errors = np.linalg.norm(spine.propose(replace(truth, points=clicked)).points - solid, axis=-1)
    assert errors[0, 0] == 0
    assert errors.mean() < 3


def with_middle(landmarks, factor):
    """As placed by a reader whose middle heights are `factor` times as large."""
    points = landmarks.points.copy()
    points[:, [SM, IM]] += (1 - factor) / 2 * (points[:, [IM, SM]] - points[:, [SM, IM]])
    return replace(landmarks, points=points)


@pytest.mark.parametrize("factor", [0.91, 0.95, 1.05])
def test_a_readers_way_of_placing_the_middle_points_changes_no_verdict(factor):
    true = normal_column(T8=normal_body("T8", middle=0.8), L1=normal_body("L1", "", 0.75, 0.87))
    expected, found = spine.measure(true).values, spine.measure(with_middle(true, factor)).values
    assert [LEVELS[level] for level in np.flatnonzero(found["fractured"] == 1)] == ["T8", "L1"]
    assert found["middle_placement"] == pytest.approx(factor * expected["middle_placement"], nan_ok=True)
    assert found["biconcave_ratio"] == pytest.approx(factor * expected["biconcave_ratio"], nan_ok=True)
    for name in ("detector_margin", "biconcave_z", "mccloskey"):
        assert found[name] == pytest.approx(expected[name], abs=1e-6, nan_ok=True)


def test_deep_middle_points_give_no_grade_where_there_is_no_verdict():
    rows = spine.measure(with_middle(column("T3-T7", **dict.fromkeys(LEVELS, body(28, 26))), 0.92)).rows
    assert (rows[0]["fractured"], rows[0]["plain_grade"], rows[0]["grade"]) == (None, 1, 0)


@pytest.mark.parametrize(("middle", "grade"), [(22, 2), (23, 1)])
def test_a_spine_that_is_biconcave_throughout_is_no_way_of_placing(middle, grade):
    rows = spine.measure(column("L2-L4", **dict.fromkeys(LEVELS, body(29, middle)))).rows
    assert {(row["grade"], row["deformity"], row["middle_placement"]) for row in rows[1:]} == {(grade, "biconcave", 1)}


def test_a_cohort_whose_corners_lie_otherwise_is_pointed_to_its_own_normals():
    usual = [synthetic.spine(str(seed), seed=seed) for seed in range(30)]
    lower = [replace(item, points=item.points + np.outer([2, 1, 0, 0, 0, 0], [0, 0.8])) for item in usual]
    assert spine.measure(usual).notes == spine.measure(lower, controls=lower).notes == []
    assert "counts of fractures are too high" in spine.measure(lower).notes[0]
    with pytest.raises(InputError, match="takes 20 controls at a level, and no level has over 5"):
        spine.measure(lower, controls=lower[:5])
