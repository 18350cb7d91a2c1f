import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bonerisk.image import Image
from bonerisk.imaging.blocks import block_mean, cubic
from bonerisk.imaging.motions import carry, moved, taking

QUARTER_TURN = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])


def triples(largest):
    return st.tuples(*[st.integers(1, largest)] * 3)


@given(triples(7), triples(4))
def test_each_block_has_the_mean_of_its_voxels(shape, factors):
    voxels = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    means = block_mean(voxels, np.array(factors))
    assert means.shape == tuple(-(-np.array(shape) // factors))
    for index, mean in np.ndenumerate(means):
        block = tuple(slice(i * factor, (i + 1) * factor) for i, factor in zip(index, factors, strict=True))
        assert mean == pytest.approx(voxels[block].mean(), rel=1e-5)


def test_a_ramp_keeps_its_place_in_cubic_voxels():
    fine = Image(np.zeros((21, 41, 43)), (0.3, 0.3, 1.0), (5, -3, 2), QUARTER_TURN)

    def ramp(image):
        return image.points(np.stack(np.indices(image.shape), axis=-1)) @ [1, 2, 3]

    coarse = cubic(fine.with_voxels(ramp(fine)), 2.0)
    inner = (slice(1, -1),) * 3
    assert coarse.spacing == (2, 2, 2)
    assert coarse.voxels[inner] == pytest.approx(ramp(coarse)[inner], abs=1e-3)


def test_a_moved_image_goes_with_its_points():
    image = Image(np.zeros((2, 3, 4)), (0.1, 0.2, 0.3), (1, 2, 3))
    matrices = taking(np.stack([QUARTER_TURN, 2 * np.eye(3)]), np.array([1, 2, 3]), [10, 0, 0])
    corner = image.points([[1, 2, 3]])
    assert carry(matrices, corner) == pytest.approx(np.array([[[9.6, 0.3, 0.3]], [[10.6, 0.8, 0.6]]]))
    for matrix in matrices:
        assert moved(image, matrix).points([[1, 2, 3]]) == pytest.approx(carry(matrix, corner))
    assert moved(image, matrices[0]).spacing == image.spacing
