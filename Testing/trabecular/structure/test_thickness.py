import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bonerisk.imaging.distance import UNIT, Distances
from bonerisk.trabecular import local_thickness, synthetic
from plain import trabecular as plain

CUBIC = np.ones(3)
steps = st.sampled_from([(1, 1, 1), (2, 1, 1), (1, 1.5, 1), (1, 1, 2.5)]).map(np.array)


def blobs(seed, shape=(11, 12, 13), level=0.0):
    return synthetic.random_field(shape, 1.5, seed) > level


def layers(shape, axis, thickness=5, gap=13):
    return np.broadcast_to(np.ogrid[tuple(map(slice, shape))][axis] % (thickness + gap) < thickness, shape).copy()


@given(st.integers(0, 999), steps)
def test_distances_equal_scipys_with_walls_as_obstacles(seed, step):
    mask, region = blobs(seed, level=-0.7), blobs(seed + 1, level=-1.2)
    distances = Distances(mask, True, region, step)
    squares = np.stack([distances.plane(z)[1:-1, 1:-1] for z in range(len(mask))])

    expected = ndimage.distance_transform_edt(np.pad(mask & region, 1), step)[1:-1, 1:-1, 1:-1]
    to_wall = ndimage.distance_transform_edt(np.pad(region, 1), step)[1:-1, 1:-1, 1:-1]
    assert np.sqrt((squares & -2) / UNIT) == pytest.approx(expected)
    assert np.array_equal(squares & 1 == 0, np.isclose(to_wall, expected))


@pytest.mark.parametrize("farthest", [3, np.inf])
def test_distances_without_walls_are_exact_as_far_as_asked(farthest):
    mask = np.random.default_rng(0).random((9, 40, 50)) < 0.9995
    distances = Distances(mask, True, None, CUBIC, False, farthest)
    squares = np.stack([distances.plane(z)[1:-1, 1:-1] for z in range(len(mask))])
    expected = np.minimum(ndimage.distance_transform_edt(mask), farthest + 1)
    assert np.allclose(np.sqrt((squares & -2) / UNIT), expected)


@given(st.integers(0, 999), steps)
def test_bonej_convention_equals_painting_every_sphere(seed, step):
    mask = blobs(seed, level=-0.5)
    mask[0, 0, 0] = False
    thickness = local_thickness(mask, step, convention="bonej")
    assert thickness.map == pytest.approx(plain.twice_the_distance(mask, step), rel=0.01)


def test_a_sphere_reaches_across_the_slabs_of_a_long_volume(monkeypatch):
    monkeypatch.setattr("bonerisk.trabecular.structure.thickness._SLAB_VOXELS", 1)
    mask = synthetic.random_field((200, 24, 24), (9, 3, 3), 4) > -1
    along, across = (local_thickness(m, CUBIC, convention="bonej").map for m in (mask, mask.T))
    assert np.array_equal(along, across.T)


@pytest.mark.parametrize("shape", [synthetic.plate, synthetic.rod])
def test_plates_and_rods_at_any_angle_are_within_a_fifth_of_a_voxel(shape):
    random = np.random.default_rng(2)
    errors = [
        local_thickness(shape(40, size, random.normal(size=3), random.random(3)), CUBIC).mean - size
        for size in random.uniform(3, 12, 30)
    ]
    assert np.abs(errors).mean() < 0.2


@pytest.mark.parametrize(("width", "bonej"), [(1, 2), (2, 2), (3, 4), (4, 4), (5, 6), (6, 6)])
def test_plates_along_the_grid(width, bonej):
    plate = np.zeros((30, 30, 30), bool)
    plate[10 : 10 + width] = True
    assert local_thickness(plate, CUBIC).mean == pytest.approx(width, abs=0.01)
    assert local_thickness(plate, CUBIC, convention="bonej").mean == pytest.approx(bonej, abs=0.05)


@pytest.mark.parametrize("width", [2, 3, 4, 5])
def test_square_rods_along_the_grid(width):
    rod = np.zeros((20, 12, 12), bool)
    rod[:, 3 : 3 + width, 3 : 3 + width] = True
    assert local_thickness(rod, CUBIC).mean == pytest.approx(width, abs=0.01)


def test_ball_and_cylinder():
    ball, cylinder = synthetic.ball(30, 20.001), synthetic.rod(30, 10.001, (1, 0, 0))
    assert local_thickness(ball, CUBIC, convention="bonej").mean == pytest.approx(20.1, abs=0.06)
    assert local_thickness(cylinder, CUBIC, convention="bonej").mean == pytest.approx(10.2, abs=0.06)
    assert local_thickness(ball, CUBIC).mean == pytest.approx(20, abs=0.5)
    assert local_thickness(cylinder, CUBIC).mean == pytest.approx(10, abs=0.7)


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("cut", ["box", "crop", "cylinder"])
def test_layers_read_the_same_however_they_are_cut(axis, cut):
    bone, region = layers((60, 60, 60), axis), None
    if cut == "crop":
        bone = bone[3:47, 7:40, 2:52]
    if cut == "cylinder":
        region = synthetic.rod(60, 56, (1, 0, 0))
    assert local_thickness(bone, CUBIC, region).mean == pytest.approx(5, rel=0.02)
    assert local_thickness(~bone, CUBIC, region).mean == pytest.approx(13, rel=0.02)


def test_small_crops_are_not_biased_towards_the_spheres_that_fit():
    marrow = ~synthetic.trabeculae((128, 128, 128), 8, stretch=1)
    whole = local_thickness(marrow, CUBIC).map
    crops = [tuple(slice(24 + 40 * i, 64 + 40 * i) for i in corner) for corner in np.ndindex(2, 2, 2)]
    truth = whole[24:104, 24:104, 24:104][marrow[24:104, 24:104, 24:104]].mean(dtype=float)

    measured = [local_thickness(marrow[crop], CUBIC) for crop in crops]
    unweighted = np.mean([crop.map[crop.map > 0].mean(dtype=float) for crop in measured])
    assert np.mean([crop.mean for crop in measured]) == pytest.approx(truth, rel=0.025)
    assert unweighted < 0.97 * truth


@pytest.mark.parametrize("convention", ["subvoxel", "bonej"])
@pytest.mark.parametrize("value", [False, True])
def test_an_absent_or_unbounded_phase_has_no_thickness(convention, value):
    thickness = local_thickness(np.full((9, 9, 9), value), CUBIC, convention=convention)
    assert np.isnan(thickness.mean)
    assert not thickness.map.any()


def test_porespy_gives_the_same_radii_in_whole_voxels():
    porespy = pytest.importorskip("porespy")
    bone = np.pad(synthetic.random_field((40, 40, 40), 4, 1) > 0, 1)
    theirs = porespy.filters.local_thickness(bone)
    ours = local_thickness(bone, CUBIC, convention="bonej").map / 2
    assert 0 <= ours[bone].mean(dtype=float) - theirs[bone].mean() < 1
    assert np.corrcoef(ours[bone], theirs[bone])[0, 1] > 0.9
