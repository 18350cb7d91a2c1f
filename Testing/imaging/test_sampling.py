"""Values between voxels, against scipy's, and growing by a cube."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from bonerisk.image import Image
from bonerisk.imaging.morphology import widened
from bonerisk.imaging.sampling import index_matrix, points_of, sample, sample_with_slopes

RANDOM = np.random.default_rng(0)
AXES = Rotation.from_rotvec([0.3, -0.5, 0.2]).as_matrix()
IMAGE = Image(RANDOM.integers(-500, 500, (9, 20, 24)).astype(np.float32), (0.5, 0.7, 2), (30, -4, 7), AXES)


@pytest.mark.parametrize("dtype", [np.float32, np.int16, bool])
@pytest.mark.parametrize("span", [(-2, 26), (3, 5), (90, 99)], ids=["all over", "a corner", "far away"])
def test_values_are_scipys_within_the_field_of_view(dtype, span):
    image, indices = replace(IMAGE, voxels=IMAGE.voxels.clip(0).astype(dtype)), RANDOM.uniform(*span, (20, 50, 3))
    expected = ndimage.map_coordinates(image.voxels, np.moveaxis(indices, -1, 0), float, order=1, mode="nearest")
    expected[((indices < -0.5) | (indices > np.array(image.shape) - 0.5)).any(axis=-1)] = -7
    np.testing.assert_allclose(sample(image, image.points(indices), fill=-7), expected, atol=1e-3)


def test_slopes_are_those_of_a_ramp_and_end_with_it():
    z, y, x = np.indices(IMAGE.shape)
    points = IMAGE.points([[2.3, 4.6, 7.1], [-3, 4.6, 40]])
    rows = sample_with_slopes(3 * z - 2 * y + x, index_matrix(IMAGE), points)
    np.testing.assert_allclose(rows.T, [[4.8, 3, -2, 1], [13.8, 0, -2, 0]], atol=1e-5)


def test_a_masks_points_are_in_the_order_of_its_values():
    mask = IMAGE.with_voxels(IMAGE.voxels > 490)
    np.testing.assert_allclose(sample(IMAGE, points_of(mask)), IMAGE.voxels[mask.voxels], atol=1e-3)
    np.testing.assert_array_equal(widened(mask.voxels, 2), ndimage.maximum_filter(mask.voxels, 5))
