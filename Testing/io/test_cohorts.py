from contextlib import nullcontext

import pytest

from bonerisk.errors import InputError
from bonerisk.io import ReadSettings, gather_cohort, read_cohort


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "Müller 骨"
    for name in ("scans/a.nrrd", "scans/b.nii.gz", "scans/b.nrrd", "later/a.nrrd", "mask.seg.nrrd", "x.v2.AIM;1"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.fixture
def table(folder):
    def write(*lines):
        (folder / "cohort.csv").write_text("\n".join(lines), encoding="utf-8-sig")
        return folder / "cohort.csv"

    return write


@pytest.fixture
def labelled(table):
    def read(labels, **keywords):
        rows = [f"s{number},{label}" for number, label in enumerate(labels)]
        cohort = read_cohort(table("subject,label", *rows), files=(), **{"labelled": True, **keywords})
        return [cohort.classes.index(label) if (label := s.fields["label"]) else None for s in cohort.scans]

    return read


@pytest.mark.parametrize(
    "labels",
    [
        ("1", "0", "1.0"),
        ("Yes", "no", "Y"),
        ("TRUE", "FALSE", "true"),
        ("case", "control", "Case "),
        ("Fracture", "No fracture", "fractured"),
        ("hip fracture", "non-fracture", "Hip_Fracture"),
        ("fx", "none", "FX"),
        ("osteoporosis", "normal", "Osteoporotic"),
        ("osteopenia", "normal", "osteopenia"),
    ],
)
def test_the_case_is_known_by_meaning(labels, labelled):
    assert labelled(labels) == [1, 0, 1]


@pytest.mark.parametrize(
    "labels",
    [
        "AB",
        "12",
        ("case", "fracture"),
        ("normal", "osteopenia", "osteoporosis"),
        ("-1", "1"),
        ("fracture+", "fracture-"),
    ],
)
def test_an_unknown_order_is_asked_for(labels, labelled):
    with pytest.raises(InputError, match="--classes"):
        labelled(labels)
    assert labelled(labels, classes=tuple(reversed(labels))) == list(reversed(range(len(labels))))


def test_labels_outside_the_classes_are_not_merged_into_them(labelled):
    with pytest.raises(InputError, match='Row 4: The label "osteoporosis" is none of'):
        labelled(["control", "fracture", "osteoporosis"], classes=["control", "fracture"])


def test_scoring_takes_other_words_and_blanks(labelled):
    assert labelled(["Fracture", "control", "NA", ""], classes=["0", "1"], labelled=False) == [1, 0, None, None]


def test_measuring_does_not_mind_the_labels(table):
    cohort = gather_cohort(None, table("image,label", "scans/a.nrrd,sham", "scans/b.nrrd,OVX"))
    assert [(scan.subject, scan.fields["label"]) for scan in cohort.scans] == [("a", "sham"), ("b", "OVX")]
    assert cohort.classes == ()


def test_all_problems_come_together_by_row(table):
    path = table(
        "subject,image,label,side,age",
        "a,scans/a.nrrd,yes,L,50",
        "a,scans/a.nrrd,yes,left,50",
        "b,scans/gone.nrrd,no,R,old",
        "",
        "a,later/a.nrrd,no,both,52",
        "c,scans/a.nrrd,,L,60",
        ",,no,,",
    )
    with pytest.raises(InputError) as refusal:
        read_cohort(path, labelled=True, covariates=["age", "bmi"])
    assert str(refusal.value).splitlines()[1:] == [
        "  It has no covariate bmi. It has side, age.",
        '  Row 3: It is a duplicate of row 2, subject "a".',
        '  Row 4: The image "scans/gone.nrrd" is not there. Paths start at the table\'s folder.',
        '  Row 4: age "old" is not a number.',
        '  Row 6: Subject "a" has the label "no" here, and "yes" in row 2.',
        '  Row 6: The side "both" is neither left nor right.',
        "  Row 7: It has no label. Fill it in, or remove the row.",
        "  Row 7: It has the same image as row 2, but another subject.",
        "  Row 8: It has no subject.",
        "  Row 8: It names no image.",
    ]


def test_one_class_is_refused(labelled):
    with pytest.raises(InputError, match="one class only"):
        labelled(["yes", "Yes"])


@pytest.mark.parametrize(
    "cell", ["scans\\a.nrrd", ".\\Scans\\A.NRRD", '"""scans/a.nrrd"""', "D:\\Studies\\Müller 骨\\scans\\a.nrrd"]
)
def test_windows_paths(cell, table, folder):
    assert read_cohort(table("subject,image", f"a,{cell}")).scans[0].files["image"].samefile(folder / "scans/a.nrrd")


def test_a_file_of_the_same_name_elsewhere_is_not_taken(table):
    with pytest.raises(InputError, match="is not there"):
        read_cohort(table("subject,image", "a,D:\\other study\\scans\\a.nrrd"))


def test_fields_have_one_spelling(table):
    path = table(
        "Subject;Side;Sex;Neck BMD;visit;code;smoker", "NA;LEFT;female;0,80;1,0;007;Yes", "=cmd();r;M;n/a;2;8;n"
    )
    first, second = read_cohort(path, files=(), covariates=["neck_bmd", "smoker"]).scans
    assert (first.subject, second.subject) == ("NA", "=cmd()")
    assert list(first.fields.values()) == ["left", "F", "0.8", "1", "007", "yes"]
    assert list(second.fields.values()) == ["right", "M", "", "2", "8", "no"]


@pytest.mark.parametrize(
    ("heading", "cell", "spacing"),
    [
        ("spacing", "0,02", (0.02,)),
        ("Spacing (µm)", "20", (0.02,)),
        ("spacing", "20 x 20 x 40 um", (0.02, 0.02, 0.04)),
        ("spacing", "0.1,0.1,0.2", (0.1, 0.1, 0.2)),
        ("spacing", "", (9,)),
    ],
)
def test_a_row_can_give_its_own_voxel_size(heading, cell, spacing, table):
    (scan,) = read_cohort(table(f"image;{heading}", f"scans/a.nrrd;{cell}")).scans
    assert ReadSettings(spacing="9").for_scan(scan).spacing == spacing


def test_options_fill_in_what_rows_lack(table, folder):
    path = table("image,region,side", "scans/a.nrrd,ALL,L", "scans/b.nrrd,,")
    mask = folder / "mask.seg.nrrd"
    first, second = gather_cohort([path], shared_files={"region": mask}, shared_fields={"side": "right"}).scans
    assert (first.fields, first.files.get("region")) == ({"side": "left", "region": "all"}, None)
    assert (second.fields["side"], second.files["region"]) == ("right", mask)


def test_default_subjects(folder):
    (folder / "1.2.840.113619.2.55.123456789").mkdir()
    names = {
        "scans/a.nrrd": "scans_a",
        "later/a.nrrd": "later_a",
        "scans/b.nii.gz": "b.nii.gz",
        "scans/b.nrrd": "b.nrrd",
        "mask.seg.nrrd": "mask",
        "x.v2.AIM;1": "x.v2",
        "later": "later",
        "1.2.840.113619.2.55.123456789": "dicom-23456789",
    }
    assert [scan.subject for scan in gather_cohort([folder / name for name in names]).scans] == list(names.values())
    assert gather_cohort([folder / "scans/b.nii.gz"]).scans[0].subject == "b"


def test_inputs_are_checked_first(table, folder):
    for inputs, path in [([], None), ([folder / "scans/a.nrrd"], table("image", "scans/a.nrrd"))]:
        with pytest.raises(InputError, match="either"):
            gather_cohort(inputs, path)
    with pytest.raises(InputError, match=r"no file.*one.*two"):
        gather_cohort([folder / "one", folder / "scans", folder / "two"])


def test_real_cohorts(shared):
    people = read_cohort(shared / "data/spine/nhanes_cohort.csv", (), labelled=True, covariates=["sex", "neck_bmd"])
    assert (len(people.scans), sum(scan.fields["label"] == people.classes[1] for scan in people.scans)) == (2105, 87)
    assert len(read_cohort(shared / "data/radiograph/tcb/cohort.csv", labelled=True).scans) == 116


def test_longer_headings_stand_in_for_absent_ones(tmp_path):
    for name in ("a.nrrd", "m.nrrd"):
        (tmp_path / name).touch()
    (tmp_path / "t.csv").write_text("Subject ID,image,image_path,Mask file\n007,a.nrrd,elsewhere,m.nrrd\n")
    (scan,) = read_cohort(tmp_path / "t.csv").scans
    assert (scan.subject, scan.files) == ("007", {"image": tmp_path / "a.nrrd", "mask": tmp_path / "m.nrrd"})


def test_a_covariate_with_its_unit_in_each_cell_is_a_number(table):
    def weights(*cells):
        path = table("subject;weight", *(f"s{number};{cell}" for number, cell in enumerate(cells)))
        return [scan.fields["weight"] for scan in read_cohort(path, files=(), covariates=["weight"]).scans]

    assert weights("61,5 kg", "70kg", "NA") == ["61.5", "70", ""]
    assert weights("1 stone", "9 stones", "10 stones", "11 stones", "12 stones") == ["1", "9", "10", "11", "12"]
    grades = [number + letter for number in "12345" for letter in "ab"]
    assert weights(*grades) == grades
    for mixed, message in [(["61 kg", "70 kg", "80 kg", "130 lb"], "Use one unit"), (["61", "70", "130 lb"], "Row 4")]:
        with pytest.raises(InputError, match=message):
            weights(*mixed)


@pytest.mark.parametrize(("written", "subjects"), [(["12.0", "13.0"], ["12", "13"]), (["1.0", "1.1"], ["1.0", "1.1"])])
def test_codes_that_became_decimals_are_whole_again(written, subjects, table):
    assert [scan.subject for scan in read_cohort(table("subject", *written), files=()).scans] == subjects


@pytest.mark.parametrize(("age", "is_code"), [(99, False), (-99, True), (999, True)])
def test_a_code_for_a_missing_value_is_not_taken_for_an_age(age, is_code, table):
    path = table("subject,age,Gender", "a,60,f", "b,75,m", f"c,{age},f")
    with pytest.raises(InputError, match=r"Row 4: age .* missing value") if is_code else nullcontext():
        assert read_cohort(path, files=(), covariates=["age", "sex"]).scans[2].fields == {"age": "99", "sex": "F"}


@pytest.mark.parametrize(
    "values",
    [[70, 71, 72, 99], [801, 812, 999], [365, 370, 380, 999], [20, 60, 110, 130, 200, -99], [-20, 5, 30, -99]],
    ids=["age", "BMD in mg/cm2", "days", "HU", "change"],
)
def test_a_plausible_value_is_no_code(values, table):
    path = table("subject,x", *(f"s{number},{value}" for number, value in enumerate(values)))
    assert read_cohort(path, files=(), covariates=["x"]).scans[-1].fields["x"] == str(values[-1])
