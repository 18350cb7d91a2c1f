"""Files, regions and pixel sizes: the same bone gives the same features, or a message that says why not."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as Pillow
from scipy import ndimage
from skimage.measure import grid_points_in_poly

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io import write_image
from bonerisk.io.landmarks import Landmarks, write_landmarks
from bonerisk.io.records import write_table
from bonerisk.texture import Outline, TextureSettings, from_corners, measure, synthetic
from bonerisk.texture.features import pipeline_features
from bonerisk.texture.outlines import fill, from_vertebra
from bonerisk.texture.patch import cut_patch
from bonerisk.texture.scale import Projection, fit_sod_line
from bonerisk.texture.sections import region_picture
from bonerisk.texture.settings import ModelSettings
from radiographs import picture, save_dicom, save_every_way

BONE = Image(picture(200), (0.1, 0.1, 1.0))
BOX = np.s_[30:130, 60:170]


def numbers(row):
    return {name: value for name, value in row.items() if isinstance(value, float) and not name.endswith("_mm")}


def box_mask():
    mask = np.zeros(BONE.shape[1:], bool)
    mask[BOX] = True
    return mask


def save_markups(path, kind, points=(), **entry):
    points = [{"position": list(point)} for point in points]
    path.write_text(json.dumps({"markups": [{"type": kind, "controlPoints": points, **entry}]}))
    return path


def corners_around_box(pixel=0.1):
    """The corners whose central two thirds are `BOX`."""
    return [(pixel * (114.5 + 82.5 * across), pixel * (79.5 + 75 * down), 0) for across in (-1, 1) for down in (-1, 1)]


@pytest.fixture(scope="module")
def in_box():
    return pytest.approx(numbers(measure(BONE.crop((slice(None), *BOX))).row), rel=1e-6, abs=1e-12)


@pytest.fixture
def bone_file(tmp_path):
    write_image(tmp_path / "bone.nrrd", BONE)
    return tmp_path / "bone.nrrd"


def test_every_format_and_polarity_gives_the_same_features_and_score(texture, example, tmp_path):
    pixels = picture()
    for files, grey in zip(save_every_way(tmp_path, pixels), (pixels, pixels // 16), strict=True):
        expected = numbers(measure(Image(grey, (1, 1, 1))).row)
        for row in texture("measure", *files, "--no-maps").rows:
            assert numbers(row) == pytest.approx(expected, rel=1e-6, abs=1e-12), row["subject"]
            assert "every scale is in pixels" in row["notes"]
        scored = texture("score", *files, "--spacing", 0.1, "--model", example / "model.bonerisk").rows
        assert np.ptp([row["score"] for row in scored]) < 1e-6
    assert numbers(measure(Image(4095 - pixels, (1, 1, 1))).row) != pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("calibrated", [{}, {"PixelSpacing": [0.16, 0.08]}])
def test_100_magnified_columns_are_8_mm_in_the_patient(texture, tmp_path, calibrated):
    tags = {"ImagerPixelSpacing": [0.2, 0.1], "EstimatedRadiographicMagnificationFactor": 1.25, **calibrated}
    (row,) = texture("measure", save_dicom(tmp_path / "dx.dcm", picture(200)[:100, :200], **tags)).rows
    assert [row["region_width_mm"], row["region_height_mm"], row["pixel_size_mm"]] == pytest.approx([2 * 8, 16, 0.16])
    assert "in the patient" in row["scale_source"]


def test_a_missing_object_distance_is_predicted_from_the_others(texture, tmp_path):
    files = [
        save_dicom(
            tmp_path / f"{sid}.dcm", picture(), ImagerPixelSpacing=[0.125] * 2, DistanceSourceToDetector=sid, **sod
        )
        for sid, sod in (
            (1000, {"DistanceSourceToPatient": 800}),
            (1500, {"DistanceSourceToPatient": 1300}),
            (1250, {}),
        )
    ]
    results = texture("measure", *files, "--no-maps")
    assert results.summary["sod_line"] == pytest.approx((1, -200))
    assert [row["pixel_size_mm"] for row in results.rows] == pytest.approx([0.105] * 3)
    assert [row["region_width_mm"] for row in results.rows] == pytest.approx([10, 10.83, 10.5], abs=0.1)
    assert results.rows[2]["scale_source"] == "corrected by a predicted object distance"
    assert "the detector's" in texture("measure", files[2]).rows[0]["notes"]


def test_one_image_distance_gives_a_plain_ratio():
    assert fit_sod_line([Projection(0.1, "patient", 1000, sod) for sod in (790, 810)]) == (0.8, 0)


def test_known_and_unknown_pixel_sizes_are_not_mixed(texture, bone_file, tmp_path):
    Pillow.fromarray(BONE.voxels[0]).save(tmp_path / "plain.png")
    with pytest.raises(InputError, match=r"1 of 2 images state no pixel size \(plain\)"):
        texture("measure", bone_file, tmp_path / "plain.png")
    assert not texture("measure", bone_file, tmp_path / "plain.png", "--in-pixels", "--no-maps").failures
    write_table(tmp_path / "cohort.csv", [{"image": "bone.nrrd"}, {"image": "plain.png", "spacing": 0.1}])
    first, second = texture("measure", "--cohort", tmp_path / "cohort.csv", "--no-maps").rows
    assert numbers(first) == numbers(second)


def test_a_cohort_of_two_detectors_is_measured_at_the_coarser_ones_pixel(texture, tmp_path):
    bone = 2000 * (1 + synthetic.trabecular_pattern((600, 600), 0.4, 1, pixel_size=0.02))
    fine, coarse = (Image(bone.reshape(600 // n, n, -1, n).mean((1, 3)), (0.02 * n, 0.02 * n, 1)) for n in (3, 5))
    for name, image in {"a": fine, "b": fine, "c": coarse}.items():
        write_image(tmp_path / f"{name}.nrrd", image)
    resampled, _, coarse = texture("measure", *sorted(tmp_path.glob("*.nrrd")), "--no-maps").rows
    as_it_is = measure(fine).features
    assert resampled["pixel_size_mm"] == 0.1
    for name in ("fd_mean", "lacunarity_small", "trabecular_contrast", "variogram_slope"):
        assert resampled[name] == pytest.approx(coarse[name], rel=0.002)
    assert abs(as_it_is["fd_mean"] - coarse["fd_mean"]) > 0.1


@pytest.mark.parametrize("pixel_size", [None, 0.12])
def test_pixels_outside_the_region_change_nothing(pixel_size):
    oval = np.hypot(*(np.indices((200, 200)) - 100) / [[[70]], [[90]]]) < 1
    settings, marked = TextureSettings(pixel_size=pixel_size), np.where(oval, BONE.voxels, np.nan)
    assert measure(replace(BONE, voxels=marked), oval, settings).features == measure(BONE, oval, settings).features


def test_a_mask_is_matched_in_physical_space(texture, bone_file, tmp_path, in_box):
    mask = BONE.with_voxels(box_mask())
    flipped = Image(mask.voxels[:, ::-1], BONE.spacing, (0, 19.9, 0), np.diag([1, -1, 1]))
    for number, same in enumerate([replace(mask, origin=(1e-5, 0, 0)), mask.crop(np.s_[:, 20:150, 50:180]), flipped]):
        write_image(tmp_path / f"{number}.nrrd", same)
        (row,) = texture("measure", bone_file, "--region", tmp_path / f"{number}.nrrd").rows
        assert (row["region_pixels"], numbers(row)) == (11_000, in_box)
    write_image(tmp_path / "far.nrrd", replace(mask, origin=(500, 0, 0)))
    with pytest.raises(InputError, match="does not overlap"):
        texture("measure", bone_file, "--region", tmp_path / "far.nrrd")


@given(st.permutations(range(4)))
def test_corners_in_any_order_give_four_ninths_of_their_area(order):
    corners = np.array([(1, 2, 0), (18, 1, 0), (19, 17, 0), (3, 14, 0)])
    whole, central = fill(Outline(corners), BONE), fill(from_corners(corners[order]), BONE)
    assert central.sum() / whole.sum() == pytest.approx(4 / 9, abs=0.003)


@given(st.integers(0, 999))
def test_any_polygon_is_filled_as_scikit_image_fills_it(seed):
    generator = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 9)[1:]
    ring = 100 + generator.uniform(20, 120, (8, 1)) * np.column_stack([np.sin(angles), np.cos(angles)])
    ring += generator.uniform(size=2)
    outline = Outline(BONE.points(np.column_stack([np.zeros(8), ring])))
    np.testing.assert_array_equal(fill(outline, BONE), grid_points_in_poly((200, 200), ring))


def test_corners_a_box_and_a_curve_from_markups_files(texture, bone_file, tmp_path, in_box):
    box = {"center": [-11.45, -7.95, 0], "size": [11, 10, 3], "orientation": np.eye(3).ravel().tolist()}
    for region in (
        save_markups(tmp_path / "corners.mrk.json", "Fiducial", corners_around_box()),
        save_markups(tmp_path / "box.mrk.json", "ROI", coordinateSystem="RAS", **box),
    ):
        assert numbers(texture("measure", bone_file, "--region", region).rows[0]) == in_box
    circle = [(10 + 7 * np.cos(angle), 10 + 7 * np.sin(angle), 0) for angle in np.arange(8) * np.pi / 4]
    (row,) = texture("measure", bone_file, "--region", save_markups(tmp_path / "o.json", "ClosedCurve", circle)).rows
    assert row["region_pixels"] == pytest.approx(np.pi * 70**2, rel=0.01)


@pytest.mark.parametrize(
    ("name", "shown", "options"),
    [("a.png", 1, ["--spacing", 0.1]), ("a.png", 0.1, ["--spacing", 0.1]), ("a.dcm", 0.125, [])],
)
def test_corners_stay_where_slicer_showed_them(texture, tmp_path, in_box, name, shown, options):
    Pillow.fromarray(BONE.voxels[0]).save(tmp_path / "a.png")
    tags = {"ImagerPixelSpacing": [0.125] * 2, "EstimatedRadiographicMagnificationFactor": 1.25}
    save_dicom(tmp_path / "a.dcm", BONE.voxels[0], **tags)
    corners = save_markups(tmp_path / "corners.mrk.json", "Fiducial", corners_around_box(shown))
    (row,) = texture("measure", tmp_path / name, "--region", corners, *options).rows
    assert (row["pixel_size_mm"], numbers(row)) == (pytest.approx(0.1), in_box)


def spine_over_box(facing=1):
    """L3 lacks a corner, and L4's region is `BOX`."""
    (back, top, _), _, _, (front, bottom, _) = corners_around_box(1)
    vertebra = np.array([(x, y) for y in (top, bottom) for x in np.linspace(front, back, 3)[::facing]])
    return np.array([np.where(np.arange(6)[:, None] == 0, np.nan, vertebra), vertebra])


def test_landmarks_give_a_row_per_vertebra(texture, bone_file, tmp_path, in_box):
    write_landmarks(tmp_path / "study.csv", [Landmarks(name, ("L3", "L4"), spine_over_box()) for name in ("x", "bone")])
    write_landmarks(
        tmp_path / "one.mrk.json",
        [Landmarks("any", ("L3", "L4"), np.pad(spine_over_box() / 10, [(0, 0), (0, 0), (0, 1)]), "mm")],
    )
    for name in ("study.csv", "one.mrk.json"):
        results = texture("measure", bone_file, "--region", tmp_path / name)
        rows = {row["level"]: row for row in results.rows}
        assert numbers(rows["L4"]) == in_box
        assert rows["L3"]["error"] == "L3 lacks one of its four corner landmarks."
        assert (results.folder / "L4_fractal.nrrd").exists()
    assert len(texture("measure", bone_file, "--region", tmp_path / "study.csv", "--levels", "L4").rows) == 1
    with pytest.raises(InputError, match="Give their file with --region"):
        texture("measure", bone_file, "--levels", "L4")
    with pytest.raises(InputError, match="no sets of landmarks for other"):
        texture("measure", bone_file.rename(tmp_path / "other.nrrd"), "--region", tmp_path / "study.csv")


def test_a_spine_that_faces_left_is_mirrored_and_its_maps_stay_in_place(texture, bone_file, tmp_path):
    write_landmarks(tmp_path / "left.csv", [Landmarks("bone", ("L4",), spine_over_box(-1)[1:])])
    (row,) = texture("measure", bone_file, "--region", tmp_path / "left.csv").rows
    mirrored = measure(BONE, box_mask(), TextureSettings(mirror=True))
    assert numbers(row) == pytest.approx(numbers(mirrored.row))
    assert row["direction_deg"] == pytest.approx(180 - measure(BONE, box_mask()).features["direction_deg"])
    patch = mirrored.patch.image
    assert patch.voxels[0, 5, 9] == BONE.voxels[tuple(BONE.indices(patch.points([0, 5, 9])).round().astype(int))]


@pytest.mark.parametrize(("angle", "flipped"), [(20, False), (-15, True), (100, False), (180, True)])
def test_the_ensemble_sees_a_vertebra_upright_however_it_lies(angle, flipped):
    grey = synthetic.bone_patch(0.4, 2, 260).voxels[0].astype(float)
    upright = np.array([(x, y) for y in (-105, 105) for x in (135, 0, -135)])

    def described(angle, flipped, mirror=False):
        turn = np.exp(-1j * np.radians(angle))
        points = (upright * (-1 if flipped else 1, 1)) @ (turn, 1j * turn) + 129.5 + 129.5j
        spine = Landmarks("x", ("L4",), np.column_stack([points.real, points.imag])[None])
        image = Image(ndimage.rotate(grey[:, ::-1] if flipped else grey, angle, reshape=False), (0.1, 0.1, 1))
        settings = TextureSettings(mirror=mirror)
        patch = cut_patch(image, from_vertebra(spine, "L4", image), settings, settings)
        found = pipeline_features(patch.grey, "ensemble", ModelSettings(), patch.tilt)
        return patch.tilt, [value for name, value in found.items() if name.startswith("balance")]

    tilt, balance = described(angle, flipped, mirror=True)
    assert np.exp(1j * np.radians(tilt)) == pytest.approx(np.exp(1j * np.radians(-angle if flipped else angle)))
    np.testing.assert_allclose(balance, described(0, False)[1], atol=0.05)


def test_four_corners_tell_their_tilt():
    corners = np.array([(-9, -7), (9, 7), (9, -7), (-9, 7)]) @ (1, 1j) * np.exp(-1j * np.radians(12)) + 10 + 10j
    assert measure(BONE, from_corners([(c.real, c.imag, 0) for c in corners])).row["tilt_deg"] == pytest.approx(12)


def test_resampling_by_a_hair_keeps_most_of_the_noise():
    noise = Image(np.random.default_rng(0).normal(1000, 10, (200, 200)), (0.101, 0.101, 1))
    settings = TextureSettings(pixel_size=0.1)
    assert cut_patch(noise, None, settings, settings).grey.std() == pytest.approx(10, rel=0.05)


def test_a_cohort_mirrors_the_rows_that_ask_for_it(texture, bone_file, tmp_path):
    write_image(tmp_path / "left.nrrd", replace(BONE, voxels=BONE.voxels[..., ::-1]))
    write_table(tmp_path / "cohort.csv", [{"image": "bone.nrrd", "mirror": 0}, {"image": "left.nrrd", "mirror": "Yes"}])
    right, left = texture("measure", "--cohort", tmp_path / "cohort.csv", "--no-maps").rows
    assert numbers(left) == numbers(right)


@pytest.mark.parametrize("axis", range(3))
def test_one_slice_of_a_volume(axis, in_box):
    slices = np.stack([picture(200, seed) for seed in (1, 7, 2)], axis)
    volume = Image(slices, tuple(np.insert([0.1, 0.1], axis, 2)[::-1]))
    mask = np.stack([box_mask() & (index == 1) for index in range(3)], axis)
    found = measure(volume, mask)
    assert (numbers(found.row), found.row["pixel_size_mm"]) == (in_box, 0.1)
    np.testing.assert_allclose(volume.indices(found.maps["fractal"].origin), np.argwhere(mask)[0], atol=1e-9)
    if axis == 0:
        assert measure(volume, settings=TextureSettings(slice=1)).features == measure(BONE).features
        with pytest.raises(InputError, match="choose one with --slice"):
            measure(volume)
        with pytest.raises(InputError, match="no slice 3"):
            measure(volume, settings=TextureSettings(slice=3))


def test_a_blank_background_is_left_out_of_a_whole_image():
    framed = measure(replace(BONE, voxels=np.pad(BONE.voxels[0], ((40, 0), (0, 60)))))
    assert framed.features == measure(BONE.crop(np.s_[:, 8:, :-8])).features
    assert "less a blank 41%" in framed.patch.notes[0]


def test_the_picture_of_a_region_leaves_out_what_is_far_from_it():
    wide, mask = np.tile(BONE.voxels[0], 3), np.pad(box_mask(), ((0, 0), (0, 400)))
    labelled = np.where(np.arange(600) > 300, 4095, wide)
    pictures = [region_picture([measure(replace(BONE, voxels=grey), mask).patch]).data for grey in (wide, labelled)]
    assert pictures[0] == pictures[1]


def test_hounsfield_units_count_from_air():
    in_hu = replace(BONE, voxels=BONE.voxels - 1000.0, unit="hu")
    assert measure(in_hu).features == measure(BONE).features
    assert "negative values" in measure(replace(BONE, voxels=BONE.voxels - 3000.0)).patch.notes[0]


@pytest.mark.parametrize(
    ("image", "region", "keywords", "message"),
    [
        (BONE.crop(np.s_[:, :20, :20]), None, {}, "too small"),
        (BONE, np.eye(200, dtype=bool) | np.tri(200, k=8, dtype=bool) & ~np.tri(200, dtype=bool), {}, "too small"),
        (BONE, np.zeros((200, 200)), {}, "empty"),
        (BONE, np.ones((9, 9)), {}, "must match"),
        (replace(BONE, voxels=np.minimum(BONE.voxels, np.median(BONE.voxels))), None, {}, "saturated"),
        (replace(BONE, voxels=0 * BONE.voxels), None, {}, "blank"),
        (replace(BONE, voxels=np.where(np.eye(200), np.nan, BONE.voxels)), None, {}, "NaN"),
        (replace(BONE, has_spacing=False), None, {"pixel_size": 0.1}, "not known"),
        (BONE, None, {"pixel_size": 0.04}, "too coarse"),
        (BONE, None, {"pixel_size": 5}, "too small"),
        (BONE, from_corners(corners_around_box(1)), {}, "off the image"),
    ],
)
def test_what_cannot_be_measured_gets_a_reason(image, region, keywords, message):
    with pytest.raises(InputError, match=message):
        measure(image, region, TextureSettings(**keywords))


def test_bad_corners_and_coloured_pictures_are_refused(texture, tmp_path):
    with pytest.raises(InputError, match="exactly four corner points, not 3"):
        from_corners(corners_around_box()[:3])
    with pytest.raises(InputError, match="convex"):
        from_corners([(0, 0, 0), (10, 0, 0), (0, 10, 0), (2, 2, 0)])
    Pillow.fromarray(np.random.default_rng(0).integers(0, 255, (99, 99, 3), np.uint8)).save(tmp_path / "photo.png")
    with pytest.raises(InputError, match="colour"):
        texture("measure", tmp_path / "photo.png")
