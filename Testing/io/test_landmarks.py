"""Landmarks in tables, markups and TPS files."""

import json
from dataclasses import replace

import numpy as np
import pytest

from bonerisk.errors import BoneRiskError, InputError
from bonerisk.io.landmarks import parse_label, parse_levels, read_landmarks, read_markups, write_landmarks
from spines import WEDGE, changed, column

NAMES = ["s.csv", "s.tps", "s.fcsv", "s.mrk.json"]
HEADER = "subject,level,sa_x,sa_y,sm_x,sm_y,sp_x,sp_y,ia_x,ia_y,im_x,im_y,ip_x,ip_y"
CELLS = "35,18,17.5,21,0,25,35,0,17.5,0,0,0"
FCSV = (
    "# Markups fiducial file version = 4.8\n{}"
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
)
TPS_POINTS = "".join(f"{x} {y}\n" for x, y in WEDGE)


def read(tmp_path, name, text, **options):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_landmarks(tmp_path / name, **options)


def test_labels_and_levels_as_people_spell_them():
    assert [parse_label(label) for label in ("L1-SA", "th12_ip", " T 04 sm", "L6-SA", "L1-SA-1", "F-1")] == [
        ("L1", 0),
        ("T12", 5),
        ("T4", 1),
        None,
        None,
        None,
    ]
    assert parse_levels("l4 – t12") == parse_levels("T12,L1-L4") == ("T12", "L1", "L2", "L3", "L4")
    for text in ("", "L1-L7", "1-4", "L1-L2-L3"):
        with pytest.raises(InputError, match="such as L1-L4"):
            parse_levels(text)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("unit", ["mm", ""])
def test_round_trip_keeps_gaps_and_the_unit(tmp_path, name, unit):
    original = changed(column("T12,L2-L3", unit=unit, L2=WEDGE), L2_SM=np.nan)
    write_landmarks(tmp_path / name, [original], "RAS")
    (again,) = read_landmarks(tmp_path / name)
    assert (again.subject, again.levels, again.unit) == ("s", original.levels, unit)
    assert again.points[..., :2] == pytest.approx(original.points, nan_ok=True)


@pytest.mark.parametrize("name", ["all.csv", "all.tps"])
def test_several_spines_keep_their_identity(tmp_path, name):
    spines = [column("L1", "Müller 骨", fields={"visit": "1", "reader": reader, "sex": "F"}) for reader in ("A&B", "C")]
    write_landmarks(tmp_path / name, spines)
    assert [(s.subject, s.fields) for s in read_landmarks(tmp_path / name)] == [(s.subject, s.fields) for s in spines]
    with pytest.raises(InputError, match="for one spine"):
        write_landmarks(tmp_path / "all.fcsv", spines)


@pytest.mark.parametrize(("frame", "sign"), [("RAS", -1), ("0", -1), (None, -1), ("LPS", 1), ("1", 1)])
def test_fcsv_frames(tmp_path, frame, sign):
    text = FCSV.format(f"# CoordinateSystem = {frame}\n" if frame else "") + '1,1,2,3,0,0,0,1,1,1,0,L1-SM,"a, b",\n'
    assert read(tmp_path, "a.fcsv", text)[0].vertebra("L1")[1].tolist() == [sign, 2 * sign, 3]


def test_json_frames_units_and_statuses(tmp_path):
    def positions(**entry):
        statuses = ("defined", "undefined", "missing", "preview")
        points = [{"label": "L1-SA", "position": [1, 2, 3], "positionStatus": status} for status in statuses]
        (tmp_path / "a.mrk.json").write_text(json.dumps({"markups": [{"controlPoints": points, **entry}]}))
        return read_markups(tmp_path / "a.mrk.json")[0].positions

    assert positions(coordinateSystem="RAS")[0].tolist() == [-1, -2, 3]
    assert positions(coordinateUnits=["um", "UCUM", "micrometre"])[0] == pytest.approx([0.001, 0.002, 0.003])
    assert np.isnan(positions()[1:]).all()
    with pytest.raises(InputError, match="'IJK'"):
        positions(coordinateSystem="IJK")


def test_real_markups_of_both_formats_agree(shared):
    old, new = (
        read_markups(shared / "data/formats/markups" / f"Gorilla_template_LM1.{end}")[0] for end in ("fcsv", "json")
    )
    assert old.positions == pytest.approx(new.positions)


def test_points_without_labels_need_their_levels_and_the_right_count(tmp_path):
    text = FCSV.format("") + "".join(f"{n},0,{x},{y},0,0,0,1,1,1,0,F-{n},,\n" for n, (x, y) in enumerate(WEDGE))
    with pytest.raises(InputError, match="--levels"):
        read(tmp_path, "a.fcsv", text)
    assert read(tmp_path, "a.fcsv", text, levels="L3")[0].vertebra("L3")[:, 2] == pytest.approx(WEDGE[:, 1])
    (short,) = read(tmp_path, "a.fcsv", text, levels="L3-L4")
    assert np.isnan(short.points).all()
    assert short.problems["L3"] == "There are 6 unlabelled points, and L3-L4 takes 12."


def test_a_label_that_is_placed_twice_is_not_picked_from(tmp_path):
    (spine,) = read(tmp_path, "a.fcsv", FCSV.format("") + "1,1,2,3,0,0,0,1,1,1,0,L1-SA,,\n" * 2)
    assert spine.problems == {"L1": "2 points are labelled L1-SA."}


def test_tps_as_tpsdig_writes_it(tmp_path):
    skipped = TPS_POINTS.replace("17.5 21.0", "-1.00000 -1.00000").replace(".", ",")
    text = f"lm=6\n{skipped}CURVES=1\nPOINTS=1\n5 5\nIMAGE=C:\\films\\ann.jpg\nSCALE=0,5\n\nLM=6\n{TPS_POINTS}ID=007\n"
    ann, other = read(tmp_path, "a.TPS", text, levels="L1")
    assert (ann.subject, other.subject, ann.unit) == ("ann", "007", "")
    assert ann.points[0] == pytest.approx(np.where([[0], [1], [0], [0], [0], [0]], np.nan, WEDGE / 2), nan_ok=True)
    assert read(tmp_path, "a.TPS", text, levels="L1", spacing=[2])[0].points[0, 0].tolist() == [70, 36]
    with pytest.raises(InputError, match="announces 7 points and has 6"):
        read(tmp_path, "a.tps", f"LM=7\n{TPS_POINTS}", levels="L1")


@pytest.mark.parametrize(("first", "subjects"), [(0, ["7", "1"]), (1, ["1", "2"])])
def test_tpsdigs_running_numbers_give_way_to_the_images_names(tmp_path, first, subjects):
    text = "".join(f"LM=6\n{TPS_POINTS}IMAGE={image}.jpg\nID={n}\n" for n, image in enumerate("71", first))
    assert [item.subject for item in read(tmp_path, "a.tps", text, levels="L1")] == subjects


def test_a_table_as_a_german_excel_saves_it(tmp_path):
    lines = ["Wirbel 2024", "", f"{HEADER.upper()},Sex", f"007,l2,{CELLS},", f"007,Th12,{CELLS},female"]
    (spine,) = read(tmp_path, "a.csv", "\ufeff" + "\n".join(lines).replace(",", ";").replace(".", ","))
    assert (spine.subject, spine.levels, spine.fields) == ("007", ("T12", "L2"), {"sex": "F"})
    assert spine.points == pytest.approx(np.array([WEDGE, WEDGE]))


def test_half_a_point_is_missing_and_an_unknown_level_spares_the_rest(tmp_path):
    (spine,) = read(tmp_path, "a.csv", f"{HEADER}\na,L1,NA{CELLS[2:]}\na,S1,{CELLS}\na,L7,{CELLS}\n")
    assert np.isnan(spine.points[0]).all(axis=1).tolist() == [True] + [False] * 5
    assert (spine.other_levels, spine.problems) == (("S1",), {"L7": 'The level "L7" is not one of T1 to L5.'})


def test_all_of_a_tables_problems_are_listed_by_row(tmp_path):
    rows = [f"a,L1,{CELLS},F", f"a,l1,{CELLS},F", f",L2,{CELLS},F", f"a,L3,x{CELLS},F", f"a,L4,{CELLS},M"]
    with pytest.raises(
        InputError, match=r"(?s)3: It is a duplicate of row 2.*4: It has no subject.*5: sa_x.*6: Its sex"
    ):
        read(tmp_path, "a.csv", "\n".join([f"{HEADER},sex", *rows]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
def test_damaged_files_are_read_or_refused_by_name(tmp_path, name):
    path, generator = tmp_path / name, np.random.default_rng(0)
    write_landmarks(path, [replace(column("L1-L2"), fields={"visit": "1"})])
    sound = path.read_bytes()
    scraps = [
        b"",
        b"\n",
        b",",
        b'"',
        b"=",
        b"-",
        b"[",
        b"{",
        b"null",
        b"1e999",
        b"9" * 400,
        b"nan",
        b"\0",
        b"\xff",
        b"#",
    ]
    for _ in range(150):
        start = generator.integers(len(sound))
        stop = start + generator.choice([0, 1, 3, 20, len(sound)])
        path.write_bytes(sound[:start] + scraps[generator.integers(len(scraps))] + sound[stop:])
        try:
            spines = read_landmarks(path)
        except BoneRiskError:
            continue
        assert all(s.points.shape[:2] == (len(s.levels), 6) and not np.isinf(s.points).any() for s in spines)


def test_headings_can_state_the_unit(tmp_path):
    header = HEADER.replace("_x", "_x (mm)").replace("_y", "_y (mm)")
    (spine,) = read(tmp_path, "s.csv", f"{header}\ns,L1,{CELLS}\n", spacing=[0.2])
    assert (spine.unit, spine.points[0, 0].tolist()) == ("mm", [35, 18])
