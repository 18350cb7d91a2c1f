"""Registration: known motions, real pairs, and the evidence on which it fails."""

from dataclasses import replace

import numpy as np
import pytest

from bonerisk.errors import InputError
from bonerisk.hip import assess, find_femurs, register
from bonerisk.hip.information import BINS, likeness
from bonerisk.imaging.motions import carry, moved
from hips import carried, real, surface_femurs, with_noise
from plain.hip import Overlap

MIRROR = np.diag([-1.0, 1, 1, 1])


def test_the_gradient_is_that_of_the_value():
    random = np.random.default_rng(0)
    z, y, x = np.indices((12, 12, 12))
    moving = ((BINS - 3) * (1 + np.sin(z / 3) * np.cos(y / 4 + x / 5)) / 2).astype(np.float32)
    points, matrix = random.uniform(2, 9, (4000, 3)), np.eye(3, 4)
    rows = moving[tuple(np.rint(points + 0.7).astype(int).T)].astype(np.int32)
    nudge = random.normal(0, 1e-4, (3, 4))
    rise = likeness(points, rows, moving, matrix + nudge)[0] - likeness(points, rows, moving, matrix - nudge)[0]
    assert rise / 2 == pytest.approx((likeness(points, rows, moving, matrix)[1] * nudge).sum(), rel=0.01)


@pytest.mark.parametrize(
    "motion",
    [
        {"turn": (5, -4, 8), "shift": (4, -3, 5), "scales": (1.06, 0.95, 1.03)},
        {"turn": (-17, 17, -18), "shift": (400, 0, 0)},
    ],
    ids=["nine parameters", "400 mm and 30° away"],
)
def test_a_known_motion_is_recovered(phantom, femur, motion):
    case = with_noise(carried(phantom, **motion, spacing=(1.5, 1.5, 1.5)), 15, contrast=0.8)
    alignment = register(find_femurs(case.scan)[0], femur)
    assert alignment.passed
    assert case.error(alignment.matrix) < 0.5
    np.testing.assert_allclose(alignment.scales, motion.get("scales", 1), atol=0.015)
    gram = alignment.matrix[:3, :3].T @ alignment.matrix[:3, :3]
    np.testing.assert_allclose(gram, np.diag(gram.diagonal()), atol=1e-9)


def test_a_mirrored_copy_is_the_other_side(phantom, femur):
    (right,) = find_femurs(moved(phantom.scan, MIRROR), "right")
    assert replace(phantom, motion=MIRROR).error(register(right, femur).matrix) < 0.1
    with pytest.raises(InputError, match="must mirror"):
        register(right, femur, np.eye(4))


def test_a_given_start_is_refined(phantom, femur):
    start = np.eye(4)
    start[:3, 3] = 5, -4, 3
    assert phantom.error(register(femur, femur, start).matrix) < 0.2


def test_each_kind_of_evidence_can_fail_it(femur):
    def faults(matrix, moving=femur):
        return " ".join(assess(moving, femur, matrix).faults)

    itself = assess(femur, femur, np.eye(4))
    assert (itself.dice, itself.correlation, itself.nmi, itself.coverage) == pytest.approx((1, 1, 2, 1))
    shifted, turned = np.eye(4), np.eye(4)
    shifted[1, 3], turned[:2, :2] = 12, [[0.8, -0.6], [0.6, 0.8]]
    assert "Dice" in faults(shifted)
    assert "turned 37°" in faults(turned)
    assert "scale" in faults(np.diag([1, 1.6, 1, 1]))
    assert "scale" not in faults(np.diag([1.4, 1.4, 1.4, 1]))
    scrambled = np.random.default_rng(0).permuted(femur.image.voxels)
    assert faults(np.eye(4), replace(femur, image=replace(femur.image, voxels=scrambled))).startswith("their values")
    assert "covers only" in faults(np.eye(4), replace(femur, anatomy=replace(femur.anatomy, length=40)))
    shifted[1, 3] = 500
    assert not register(femur, femur, shifted).passed


@pytest.mark.parametrize(("first", "second"), [("002 left", "003 right"), ("qct right", "002 right")])
def test_real_pairs_come_close_to_the_best_fit_to_their_masks(shared, first, second):
    moving, fixed = real(shared, first), real(shared, second)
    far = carried(moving, (12, -22, 16), (400, 0, 0))
    alignment = register(find_femurs(far.scan, far.side)[0], find_femurs(fixed.scan, fixed.side)[0])
    matrix, overlap = np.linalg.inv(far.motion) @ alignment.matrix, Overlap(moving.truth, fixed.truth, count=5000)
    assert alignment.passed
    assert overlap(matrix) > overlap.best(matrix) - 0.03


def test_matching_points_of_real_shapes_come_together(shared):
    _, (fixed, here), (moving, there) = surface_femurs(shared, 3)
    matrix = register(find_femurs(moving.scan)[0], find_femurs(fixed.scan)[0]).matrix
    assert np.linalg.norm(carry(matrix, here) - there, axis=1).mean() < 3.5
