from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from bonerisk import grid
from bonerisk.image import Image

SOURCE = Image(np.random.default_rng(0).integers(1, 999, (9, 10, 11)).astype(np.int16), (0.5, 0.7, 1.1), (3, -2, 1))


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([0, 1]))
def test_resampling_agrees_with_simpleitk(seed, parallel, order):
    random = np.random.default_rng(seed)
    direction = np.eye(3)[random.permutation(3)] * random.choice([-1, 1], 3)
    direction = direction if parallel else Rotation.random(random_state=seed).as_matrix()
    like = Image(np.zeros((7, 12, 13)), random.uniform(0.3, 1.5, 3), direction=direction)
    like = replace(like, origin=SOURCE.points([4, 5, 5]) - like.points([3, 6, 6]) + random.normal(size=3))
    method = sitk.sitkLinear if order else sitk.sitkNearestNeighbor
    expected = sitk.Resample(grid.to_sitk(SOURCE), grid.to_sitk(like), sitk.Transform(), method, -5, sitk.sitkFloat32)
    found = grid.resample(SOURCE, like, order, fill=-5)
    assert np.allclose(found.voxels, sitk.GetArrayFromImage(expected), atol=0.01)
    assert found.voxels.dtype == (np.float32 if order else np.int16)
    assert grid.same_grid(found, like)


@pytest.mark.parametrize("zoom", [(2, 1, 1), (1.7, 3, 0.6)])
def test_a_cubic_spline_along_each_axis_agrees_with_scipy(zoom):
    image = Image(np.random.default_rng(0).normal(size=(12, 9, 15)), (1.0, 1.0, 1.0))
    found = grid.respace(image, 1 / np.array(zoom[::-1]), order=3)
    places = image.indices(found.points(np.moveaxis(np.indices(found.shape), 0, -1)))
    places = np.moveaxis(places.clip(0, np.array(image.shape) - 1), -1, 0)
    assert found.voxels == pytest.approx(ndimage.map_coordinates(image.voxels, places, mode="reflect"), abs=1e-4)


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize("spacing", [0.25, 1.0])
def test_respacing_keeps_a_ramp_where_it_is(spacing, order):
    def ramp(image):
        return image.points(np.moveaxis(np.indices(image.shape), 0, -1)) @ [1, 2, 3]

    box = Image(np.zeros((16, 24, 32)), (0.5, 0.7, 1.1), (3, -2, 1), unit="hu")
    found = grid.respace(replace(box, voxels=ramp(box)), spacing, order)
    middle = tuple(slice(length // 3, -length // 3) for length in found.shape)
    assert np.allclose(found.voxels[middle], ramp(found)[middle], atol=0.01)
    assert found.step * found.shape == pytest.approx(box.step * box.shape, abs=spacing)
    assert found.unit == "hu"


def test_a_radiograph_stays_one_slice():
    assert grid.respace(Image(np.ones((10, 20)), (0.2, 0.2, 1)), 0.1).shape == (1, 20, 40)


def test_bounding_box_stops_at_the_faces():
    mask = np.zeros((9, 9, 9), bool)
    mask[1, 4, 7] = mask[2, 3, 8] = True
    assert grid.bounding_box(mask) == np.s_[1:3, 3:5, 7:9]
    assert grid.bounding_box(mask, (2, 0, 1)) == np.s_[0:5, 3:5, 6:9]


def test_grids_differ_once_a_corner_moves():
    assert grid.same_grid(SOURCE, replace(SOURCE, origin=(3.00001, -2, 1)))
    assert not grid.same_grid(SOURCE, replace(SOURCE, spacing=(0.51, 0.7, 1.1)))
