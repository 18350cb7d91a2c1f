"""Nine-parameter registration of one femur to another, and the evidence on which it passes or fails."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, optimize
from scipy.spatial.transform import Rotation

from bonerisk.errors import InputError
from bonerisk.hip.femur import Femur
from bonerisk.hip.information import BINS, likeness, nmi
from bonerisk.image import Image
from bonerisk.imaging.morphology import widened
from bonerisk.imaging.motions import carry, taking
from bonerisk.imaging.sampling import index_matrix, points_of, sample, smoothed

# Each level's Gaussian in mm, every how many voxels it keeps, and its sample points.
_LEVELS = ((4.0, 2, 3_000), (2.0, 1, 6_000), (1.0, 1, 20_000))
# How far around the reference the sample points reach.
_MARGIN_VOXELS = 2
# One unit of any parameter moves a femur's points by about a millimetre.
_LEVER_MM = 35.0
# Real femurs differ in size by a factor of 1.4.
_SCALE_RANGE = (0.67, 1.5)
_MOST_TURN = 30.0
_LEAST_COVERAGE = 0.95
_LEAST_DICE = 0.8
_LEAST_CORRELATION = 0.3
# The share of the bins that lies between the background and the femur's lowest value.
_OUTLINE = 0.75
# The step of the differences that tell how the matrix changes with each parameter.
_NUDGE = 1e-5


@dataclass(frozen=True, eq=False)
class Alignment:
    """A registration and its quality.

    Attributes
    ----------
    matrix
        The 4 × 4 matrix from LPS points of the reference to those of the scan, mirroring included.
    dice, correlation, nmi
        The overlap of the two femurs, and how alike their values are, down to the lesser trochanter.
    coverage
        The share of the reference's femur that lands in the scan's field of view.
    scales, turn
        The scale along each of the reference's axes, and the degrees turned away from the anatomical start.
    """

    matrix: np.ndarray
    dice: float
    correlation: float
    nmi: float
    coverage: float
    scales: np.ndarray
    turn: float

    @property
    def faults(self) -> list[str]:
        """Why the registration failed; empty if it passed."""
        low, high = _SCALE_RANGE
        checks = (
            (self.dice >= _LEAST_DICE, f"the femurs overlap at Dice {self.dice:.2f}, under {_LEAST_DICE}"),
            (
                self.correlation >= _LEAST_CORRELATION,
                f"their values correlate at {self.correlation:.2f}, under {_LEAST_CORRELATION}",
            ),
            (self.coverage >= _LEAST_COVERAGE, f"the scan covers only {self.coverage:.0%} of the reference's femur"),
            (low <= self.scales.min() and self.scales.max() <= high, f"a scale lies outside {low} to {high}"),
            (self.turn <= _MOST_TURN, f"it turned {self.turn:.0f}° away from the anatomy"),
        )
        return [fault for passed, fault in checks if not passed]

    @property
    def passed(self) -> bool:
        return not self.faults

    @property
    def failure(self) -> str:
        """The faults as a message, which is empty if there are none."""
        return "" if self.passed else f"The registration failed: {'; '.join(self.faults)}."


def anatomical_start(femur: Femur, reference: Femur) -> np.ndarray:
    """The rigid matrix, mirroring for unlike sides, that lays head on head, shaft along shaft and neck by neck."""
    return femur.anatomy.frame(femur.side) @ np.linalg.inv(reference.anatomy.frame(reference.side))


def register(femur: Femur, reference: Femur, start: np.ndarray | None = None, seed: int = 0) -> Alignment:
    """Find the three rotations, translations and scales that make the two femurs most alike, from coarse to fine.

    `start` is a matrix from reference points to the scan's. By default it comes from the anatomy.
    """
    start = anatomical_start(femur, reference) if start is None else start
    _require_handedness(start, femur, reference)
    points = _sample_points(reference, _LEVELS[-1][2], seed)
    # Past the end of either shaft there is nothing to compare.
    points = points[femur.anatomy.depth(carry(start, points)) < max(femur.anatomy.length, 2 * femur.anatomy.radius)]
    if len(points) < _LEVELS[0][2]:
        return assess(femur, reference, start)
    centre = points.mean(axis=0)
    motion = _Motion(_nearest_orthogonal(start[:3, :3]), centre, carry(start, centre))
    parameters = np.r_[np.zeros(6), _LEVER_MM * np.log(np.linalg.norm(start[:3, :3], axis=0))]
    fixed, moving = _alone(reference), _alone(femur)
    for sigma, stride, count in _LEVELS:
        rows = np.rint(sample(_level(fixed, sigma, stride), points[:count], fill=0)).astype(np.int32)
        parameters = _maximise(motion, parameters, points[:count], rows, _level(moving, sigma, stride))
    return assess(femur, reference, motion.matrices(parameters[None])[0])


def assess(femur: Femur, reference: Femur, matrix: np.ndarray) -> Alignment:
    """Judge any matrix from reference points to the scan's, ours or another program's."""
    _require_handedness(matrix, femur, reference)
    points = _sample_points(reference, _LEVELS[-1][2], seed=0)
    there = carry(matrix, points)
    fixed, moving = sample(reference.image, points), sample(femur.image, there)
    own, covered = reference.holds(points), femur.covers(there)
    # All three are shares of the reference's femur.
    coverage, shared = covered[own].mean(), (covered & femur.holds(there))[own].mean()
    size = _volume(femur, np.linalg.inv(matrix), reference) / _volume(reference, np.eye(4), reference)

    compared = covered & np.isfinite(fixed + moving)
    varied = compared.sum() > 100 and fixed[compared].std() > 0 and moving[compared].std() > 0
    turn = _nearest_orthogonal(matrix[:3, :3]) @ anatomical_start(femur, reference)[:3, :3].T
    return Alignment(
        matrix,
        dice=float(min(1.0, 2 * shared / max(coverage + size, 1e-9))),
        correlation=float(np.corrcoef(fixed[compared], moving[compared])[0, 1]) if varied else 0.0,
        nmi=nmi(fixed[compared], moving[compared]) if varied else 1.0,
        coverage=float(coverage),
        scales=np.linalg.norm(matrix[:3, :3], axis=0),
        turn=float(np.degrees(Rotation.from_matrix(turn).magnitude())),
    )


@dataclass(frozen=True, eq=False)
class _Motion:
    """T(x) = R · diag(s) · (x − c) + c + t. R and t count from the start, which takes `centre` to `target`."""

    rotation: np.ndarray
    centre: np.ndarray
    target: np.ndarray

    def matrices(self, parameters: np.ndarray) -> np.ndarray:
        """A matrix for each row of a rotation vector, a shift and the scales' logarithms."""
        turns, shifts, scales = np.split(parameters, 3, axis=1)
        rotations = Rotation.from_rotvec(turns / _LEVER_MM).as_matrix() @ self.rotation
        return taking(rotations * np.exp(scales[:, None] / _LEVER_MM), self.centre, self.target + shifts)


def _maximise(
    motion: _Motion, parameters: np.ndarray, points: np.ndarray, rows: np.ndarray, moving: Image
) -> np.ndarray:
    to_index, nudges = index_matrix(moving), np.vstack([np.zeros(9), _NUDGE * np.eye(9)])

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        matrices = to_index @ motion.matrices(values + nudges)
        value, by_entry = likeness(points, rows, moving.voxels, matrices[0])
        gradient = ((matrices[1:] - matrices[0]) * by_entry).sum(axis=(1, 2)) / _NUDGE
        # In percent, which suits the optimiser's first step.
        return -100 * value, -100 * gradient

    limits = {"maxfun": 60, "ftol": 1e-6, "gtol": 1e-2}
    bounds = [(None, None)] * 6 + [(-0.5 * _LEVER_MM, 0.5 * _LEVER_MM)] * 3
    return optimize.minimize(cost, parameters, jac=True, method="L-BFGS-B", bounds=bounds, options=limits).x


def _alone(femur: Femur) -> Image:
    """The femur in bins, against an even background: the pelvis, which lies differently in everyone, is gone."""
    inside = ndimage.uniform_filter(femur.mask.voxels, 3, np.float32, mode="nearest")
    inside = np.clip(2 * inside - 0.5, 0, 1)
    above = femur.image.voxels - np.float32(femur.muscle)
    top = np.percentile(above[femur.mask.voxels][::7], 98)
    levels = inside * (_OUTLINE + (1 - _OUTLINE) * np.clip(above / max(top, 1), -0.1, 1))
    return replace(femur.image, voxels=(levels * (BINS - 3)).astype(np.float32))


def _level(image: Image, sigma_mm: float, stride: int) -> Image:
    if stride == 1:
        return smoothed(image, sigma_mm)
    boxed = ndimage.uniform_filter(image.voxels, 3, mode="nearest")[::stride, ::stride, ::stride]
    return smoothed(replace(image, voxels=boxed, spacing=tuple(np.multiply(image.spacing, stride))), sigma_mm)


def _sample_points(reference: Femur, count: int, seed: int) -> np.ndarray:
    """Random points in and just around the reference's femur, down to the lesser trochanter."""
    mask = reference.mask
    indices = np.argwhere(widened(mask.voxels, _MARGIN_VOXELS))
    indices = indices[reference.anatomy.depth(mask.points(indices)) < reference.anatomy.lower_end]
    random = np.random.default_rng(seed)
    return mask.points(indices[random.integers(len(indices), size=count)] + random.uniform(-0.5, 0.5, (count, 3)))


def _volume(femur: Femur, to_reference: np.ndarray, reference: Femur) -> float:
    """A femur's volume once it lies on the reference, down to the reference's lower end."""
    points = carry(to_reference, points_of(femur.mask))
    count = np.count_nonzero(reference.anatomy.depth(points) < reference.anatomy.lower_end)
    return count * femur.mask.voxel_volume * abs(np.linalg.det(to_reference))


def _require_handedness(matrix: np.ndarray, femur: Femur, reference: Femur) -> None:
    if (np.linalg.det(matrix) < 0) != (femur.side != reference.side):
        needed = "must" if femur.side != reference.side else "must not"
        raise InputError(f"A transform from a {reference.side} reference to a {femur.side} femur {needed} mirror.")


def _nearest_orthogonal(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    return left @ right
