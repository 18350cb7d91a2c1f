"""Finding, segmenting and refusing femurs."""

from dataclasses import replace

import numpy as np
import pytest

from bonerisk.errors import InputError
from bonerisk.grid import bounding_box, resample
from bonerisk.hip import HipSettings, find_femurs, measure, synthetic
from bonerisk.imaging.morphology import beside
from bonerisk.imaging.motions import moved
from bonerisk.imaging.sampling import distances, offsets
from bonerisk.io import read_image
from hips import COPIES, REAL, copy_of, real, surface_femurs

HALF_TURN = np.diag([-1.0, -1, 1, 1])


def true_mask(case):
    return resample(case.truth, case.scan, order=0).voxels


def test_anatomy_is_that_of_the_build(phantom, femur):
    anatomy, build = femur.anatomy, synthetic.Build()
    assert femur.side == "left"
    assert phantom.dice(femur.mask) > 0.95
    assert np.linalg.norm(anatomy.head) < 1
    assert anatomy.radius == pytest.approx(build.head_radius, abs=1)
    assert anatomy.neck_shaft_angle == pytest.approx(build.neck_shaft_angle, abs=2)
    assert np.degrees(np.arccos(anatomy.neck_axis @ build.neck_axis)) < 2


def test_how_the_array_is_stored_changes_nothing(phantom, femur):
    scan = phantom.scan
    voxels = scan.voxels[::-1].transpose(2, 0, 1)
    affine = scan.affine[:, [1, 2, 0]] * [1, -1, 1]
    spacing, origin = np.linalg.norm(affine[:3], axis=0), scan.points([len(scan.voxels) - 1, 0, 0])
    (found,) = find_femurs(replace(scan, voxels=voxels, spacing=spacing, origin=origin, direction=affine[:3] / spacing))
    assert found.side == "left"
    assert np.linalg.norm(found.anatomy.neck - femur.anatomy.neck) < 0.5


@pytest.mark.parametrize(
    ("name", "kind"),
    [*((name, "plain") for name in REAL), *zip(REAL[1:], COPIES[1:], strict=True), ("qct right", "turned")],
)
def test_real_femurs_are_segmented(shared, name, kind):
    case = copy_of(real(shared, name), kind)
    (found,) = find_femurs(case.scan, case.side)
    assert case.dice(found.mask) >= 0.92


def test_real_shapes_get_their_side_from_the_bone_alone(shared):
    lying = np.array([[0.0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    for case, _ in surface_femurs(shared, 2):
        assert [found.side for found in find_femurs(moved(case.scan, lying))] == ["right"]


def test_both_femurs_are_found_or_the_one_asked_for(pelvis):
    scan, labels = pelvis
    left, right = find_femurs(scan)
    assert (left.side, right.side) == ("left", "right")
    assert left.anatomy.head[0] > 0 > right.anatomy.head[0]
    assert find_femurs(scan, "right", labels > 0)[0].anatomy.head[0] < 0


def test_a_scan_recorded_the_wrong_way_round_is_not_guessed(pelvis):
    prone = moved(pelvis[0], HALF_TURN)
    with pytest.raises(InputError, match=r"orientation may be recorded wrongly\. Give the side"):
        find_femurs(prone)
    (left,) = find_femurs(prone, "left")
    assert left.anatomy.head[0] < 0
    assert "taken as left" in left.notes[0]


def test_a_stack_without_orientation_needs_its_side_and_must_look_it(phantom, pelvis):
    stack = replace(phantom.scan, acquisition={"orientation": "unknown"})
    assert "taken as left" in find_femurs(stack, "left")[0].notes[0]
    for scan, side, message in (
        (stack, None, "Give the side"),
        (replace(stack, voxels=stack.voxels[::-1]), "left", "reverse order"),
        (replace(pelvis[0], acquisition=stack.acquisition), "left", "mask of the left femur"),
    ):
        with pytest.raises(InputError, match=message):
            find_femurs(scan, side)


@pytest.fixture(scope="module")
def automatic(phantom):
    """The phantom's measured hip, and its femur on the scan's grid."""
    (hip,) = measure(phantom.scan)
    mask = np.zeros(phantom.scan.shape, bool)
    mask[hip.box] = hip.inside
    return hip, mask


def test_an_unedited_mask_gives_the_automatic_row(phantom, automatic):
    hip, mask = automatic
    assert hip.row["segmentation"] == "automatic"
    assert measure(phantom.scan, mask=mask)[0].row == pytest.approx({**hip.row, "segmentation": "mask"}, nan_ok=True)


def test_a_generous_outline_changes_no_density_but_an_edit_holds(phantom, automatic):
    hip, mask = automatic
    erased = distances(phantom.scan, np.array([52.0, 3, -50])) < 14
    (edited,) = measure(phantom.scan, mask=beside(mask) & ~erased)
    assert edited.row["neck_mean_hu"] == pytest.approx(hip.row["neck_mean_hu"], rel=0.02)
    assert not edited.inside[erased[edited.box]].any()
    lost = np.count_nonzero(hip.regions[erased[hip.box]]) * phantom.scan.voxel_volume / 1000
    assert edited.row["total_volume_cm3"] == pytest.approx(hip.row["total_volume_cm3"] - lost, abs=lost / 2)


def test_another_programs_mask_gives_the_automatic_densities(shared):
    case, settings = real(shared, "002 right"), HipSettings(side="right")
    ours, theirs = (measure(case.scan, settings, mask)[0].row for mask in (None, true_mask(case)))
    for name in ("neck_mean_hu", "total_mean_hu", "neck_volume_cm3", "head_diameter_mm", "neck_shaft_angle_deg"):
        assert theirs[name] == pytest.approx(ours[name], rel=0.02)


@pytest.mark.parametrize("kind", ["cut through the neck", "made by a threshold"])
def test_a_mask_that_lacks_part_of_the_neck_gives_the_whole_neck(phantom, automatic, kind):
    (hip, mask), scan = automatic, phantom.scan
    is_above = offsets(scan, hip.femur.anatomy.neck, hip.femur.anatomy.up) > -5
    partial = mask & (is_above if "cut" in kind else scan.voxels > np.percentile(scan.voxels[mask], 50))
    row = measure(scan, mask=partial)[0].row
    for name in ("neck_mean_hu", "neck_volume_cm3", "total_volume_cm3"):
        assert row[name] == pytest.approx(hip.row[name], rel=0.02)


def test_the_ragged_end_of_a_mask_does_not_matter(phantom):
    whole = true_mask(phantom)
    _, y, x = np.indices(whole.shape)
    ragged = whole & (np.arange(len(whole))[:, None, None] > 32 + (x // 3 + y // 4) % 5)
    full, short = (measure(phantom.scan, mask=mask)[0].row for mask in (whole, ragged))
    assert short["neck_mean_hu"] == pytest.approx(full["neck_mean_hu"], rel=0.005)
    assert short["total_mean_hu"] == pytest.approx(full["total_mean_hu"], rel=0.02)
    assert short["neck_shaft_angle_deg"] == pytest.approx(full["neck_shaft_angle_deg"], abs=1)


@pytest.mark.parametrize(
    ("first_slice", "has_total", "has_angle"), [(32, False, False), (29, True, False), (18, True, True)]
)
def test_what_a_short_scan_cannot_give_is_blank(phantom, automatic, first_slice, has_total, has_angle):
    (hip,), whole = measure(phantom.scan.crop(np.s_[first_slice:, :, :])), automatic[0].row
    given = {"neck_mean_hu": True, "total_mean_hu": has_total, "total_volume_cm3": has_total}
    for name, is_given in (given | {"neck_shaft_angle_deg": has_angle}).items():
        assert hip.row[name] == pytest.approx(whole[name] if is_given else np.nan, rel=0.02, nan_ok=True)
    notes = " ".join(hip.notes)
    assert ("no total-hip values" in notes, "no neck-shaft angle" in notes) == (not has_total, not has_angle)


def test_a_femur_without_its_trochanters_is_not_called_the_other_side(shared):
    scan = real(shared, "002 left").scan
    _, row, column = scan.indices([107.8, 119.3, 278.8]).astype(int)
    with pytest.raises(InputError, match=r"^A femur is cut off"):
        find_femurs(scan.crop(np.s_[:, : row + 22, column - 60 :]))


def test_a_greater_trochanter_is_not_taken_for_the_shaft(shared):
    case = real(shared, "003 left")
    alone = replace(case.scan, voxels=np.where(true_mask(case), case.scan.voxels, -1000))
    with pytest.raises(InputError, match="cut off"):
        find_femurs(alone)


def test_a_crop_through_the_socket_has_no_hip_axis_length(shared):
    case = real(shared, "002 right")
    (hip,) = measure(case.scan.crop(bounding_box(true_mask(case), (8, 8, 8))))
    assert np.isnan(hip.row["hip_axis_length_mm"])
    assert hip.row["femoral_axis_length_mm"] == pytest.approx(99, abs=2)


def with_metal(scan, point):
    return replace(scan, voxels=np.where(distances(scan, np.array(point)) < 5, 3071, scan.voxels))


def noise(scan, mean=0, deviation=300):
    return replace(scan, voxels=np.random.default_rng(0).normal(mean, deviation, scan.shape).astype(np.float32))


BAD = {
    "a screw in the head": (lambda scan: with_metal(scan, (0, 0, 0)), "Metal"),
    "a nail in the shaft": (lambda scan: with_metal(scan, (41, 3, -80)), "Metal"),
    "no top of the head": (lambda scan: scan.crop(np.s_[:70, :, :]), "cut off"),
    "no shaft": (lambda scan: scan.crop(np.s_[44:, :, :]), "cut off"),
    "no trochanter": (lambda scan: scan.crop(np.s_[:, :, :66]), "cut off"),
    "padding in its place": (
        lambda s: replace(s, voxels=np.where(np.arange(s.shape[2]) < 66, s.voxels, -1024)),
        "cut off",
    ),
    "soft tissue": (lambda scan: replace(scan, voxels=scan.voxels.clip(None, 50)), "No femur"),
    "noise": (noise, "noise"),
    "stored values": (lambda scan: replace(scan, voxels=scan.voxels + 1024), "not HU"),
    "one slice": (lambda scan: scan.crop(np.s_[60:61, :, :]), "single slice"),
    "no voxel size": (lambda scan: replace(scan, has_spacing=False), "voxel size"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input_is_named(phantom, name):
    spoil, message = BAD[name]
    with pytest.raises(InputError, match=message):
        find_femurs(spoil(phantom.scan), "left")


def test_the_wrong_side_is_named(phantom):
    with pytest.raises(InputError, match="A left femur was found, and no right one"):
        find_femurs(phantom.scan, "right")


@pytest.mark.parametrize(("mean", "deviation"), [(0, 300), (200, 100)])
def test_a_mask_does_not_make_a_femur_of_noise(phantom, mean, deviation):
    with pytest.raises(InputError, match="noise"):
        find_femurs(noise(phantom.scan, mean, deviation), "left", true_mask(phantom))


def test_metal_in_one_hip_spares_the_other(pelvis):
    (hip,) = measure(with_metal(pelvis[0], (85, -10, 0)))
    assert hip.row["side"] == "right"
    assert "Only the right femur was measured. Metal" in hip.notes[0]


def test_the_real_implant_and_its_spine_give_nothing(shared):
    scan = read_image(shared / "data/hip/implant_ct.nii.gz")
    with pytest.raises(InputError, match=r"Metal.*cut off|cut off.*Metal"):
        measure(scan)
    with pytest.raises(InputError):
        measure(scan.crop(np.s_[85:, :, :]), HipSettings(side="left"))
