"""Rigid registration of two scans of the same trabecular bone, from any orientation.

A cube has no shape to align, so its texture is matched. A ball is cut from the smaller scan and sought
in the other. The best matches are then refined by Gauss-Newton steps on ever finer detail.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from bonerisk.errors import InputError
from bonerisk.grid import respace
from bonerisk.image import Image
from bonerisk.imaging.blocks import coarsened
from bonerisk.imaging.filters import blurred
from bonerisk.imaging.motions import carry, taking
from bonerisk.imaging.sampling import sample
from bonerisk.progress import Progress, portion, silent
from bonerisk.trabecular.clinical.scanner import FWHM_PER_SIGMA
from bonerisk.trabecular.clinical.search import BALL_OFFSETS, BALL_RADIUS, search, standardised

# Unrelated bones of a few mm reach about 0.3 by chance. Smaller ones reach more: Fisher's z times the root of
# the number of blurs that the shared volume holds came to about 10.
_LEAST_CORRELATION, _LEAST_EVIDENCE = 0.5, 14
# A weaker match may be a symmetric shape the wrong way round, so the search goes on.
_SURE_CORRELATION = 0.75
# In mm, as is the radius. A larger ball would be matched on detail that is coarser than the trabeculae.
_USUAL_FWHM, _USUAL_RADIUS = 0.4, 3.0
# In SDs of the blur.
_LEAST_RADIUS = 10
# Of the search's matches, this many are tried on fine detail.
_FINALISTS = 8
_FEWEST_POINTS, _MOST_POINTS = 50, 30_000
# A scan's bone is located in a copy of about this many voxels.
_ROUGH_VOXELS = 1e6


@dataclass(frozen=True, eq=False)
class Registration:
    """`motion` is the 4 × 4 matrix from points of the reference to points of the scan, in LPS.

    The scans' detail has this `correlation` over `volume` mm³.
    """

    motion: np.ndarray
    correlation: float
    volume: float = 0.0

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.det(self.motion) < 0)


@dataclass(frozen=True, eq=False)
class _Volume:
    """A scan, the blur that it lacks to look like the other (SD in mm), and a ball that its bone fills."""

    image: Image
    extra_blur: float
    centre: np.ndarray
    radius: float

    def detail(self, scale: float) -> Image:
        """Its pattern between `scale` and four times that, in mm."""
        size = max(scale, min(self.image.spacing))
        image = respace(coarsened(self.image, size), size)
        sigma = np.hypot(scale, self.extra_blur) / size
        pattern = blurred(image.voxels, sigma)
        pattern -= blurred(image.voxels, 4 * sigma)
        return replace(image, voxels=pattern)


def register(
    scan: Image, reference: Image, blur_fwhm: float | None = None, progress: Progress = silent
) -> Registration:
    """Find where the sharp `reference` lies in the blurred `scan`. If it is not there, that is an error.

    `blur_fwhm` is the scan's blur in mm, and need only be rough. A mirror image, as a stack of slices in
    reverse order gives, is tried if all else fails.
    """
    voxel = scan.voxel_volume ** (1 / 3)
    fwhm = blur_fwhm or float(np.clip(_USUAL_FWHM, 2 * voxel, 4 * voxel))
    sigma = fwhm / FWHM_PER_SIGMA
    clinical, sharp = _volume(scan, 0, sigma), _volume(reference, sigma, sigma)
    # The reference, which is free of noise, gives the ball unless it is clearly the larger.
    template, target = (sharp, clinical) if sharp.radius < 1.15 * clinical.radius else (clinical, sharp)
    radii = sorted({min(template.radius, max(_USUAL_RADIUS, _LEAST_RADIUS * sigma)), template.radius})
    attempts = list(product((False, True), radii))
    # A bright cortex or holder beside the bone can drown a large ball's coarse detail. A small ball is slower to seek.
    if (smaller := 2 / 3 * radii[0]) >= _LEAST_RADIUS * sigma:
        attempts.append((False, smaller))

    def is_match(found: Registration) -> bool:
        evidence = np.arctanh(min(found.correlation, 0.999)) * np.sqrt(found.volume / min(fwhm, _USUAL_FWHM) ** 3)
        return found.correlation >= _LEAST_CORRELATION and evidence >= _LEAST_EVIDENCE

    best = Registration(np.eye(4), 0.0)
    for number, (mirrored, radius) in enumerate(attempts):
        if radius == smaller and is_match(best):
            break
        share = portion(progress, number / len(attempts), (number + 1) / len(attempts))
        found = _fine_match(template, target, radius, sigma, _rough_matches(template, target, radius, mirrored, share))
        best = max(best, found, key=lambda each: (is_match(each), each.correlation))
        if is_match(best) and best.correlation > _SURE_CORRELATION:
            break
    if not is_match(best):
        raise InputError(
            f"The scan and the reference do not match in any orientation (correlation {best.correlation:.2f} over "
            f"{best.volume:.3g} mm³). Check that they show the same bone, and that both voxel sizes are right."
        )
    return best if template is sharp else replace(best, motion=np.linalg.inv(best.motion))


def _volume(image: Image, extra_blur: float, sigma: float) -> _Volume:
    image = coarsened(image, sigma / 2)
    rough = coarsened(image, max(2 * sigma, (image.voxels.size * image.voxel_volume / _ROUGH_VOXELS) ** (1 / 3)))
    low, high = np.percentile(rough.voxels, [50, 99.9])
    bright = rough.points(np.argwhere(rough.voxels > low + 0.25 * (high - low)))
    if len(bright) < 10 or min(image.shape) < 4:
        raise InputError("Too little bone is in view to register the scans. Check both voxel sizes.")
    # Half the narrowest side of a box with the bone's spread.
    half_width = np.sqrt(3 * max(0, np.linalg.eigvalsh(np.cov(bright.T))[0]))
    sides = np.multiply(image.shape, image.step)
    radius = min(sides.min() / 2, half_width + 2 * sigma)
    # Off centre by a little, the ball moves into the box rather than shrink.
    place = np.clip((image.indices(bright.mean(axis=0)) + 0.5) * image.step, radius, sides - radius)
    return _Volume(image, extra_blur, image.points(place / image.step - 0.5), float(radius))


def _rough_matches(template: _Volume, target: _Volume, radius: float, mirrored: bool, progress: Progress) -> np.ndarray:
    """The few motions that best match the coarse detail in a ball of `radius` mm."""
    cell = radius / (BALL_RADIUS + 0.5)
    source, sought = template.detail(cell / 2), target.detail(cell / 2)
    motions = search(source, template.centre, respace(sought, cell), mirrored, progress)
    motions, scores = _refine(source, sought, template.centre + cell * BALL_OFFSETS, motions, 10)
    return motions[np.argsort(-scores)[:_FINALISTS]]


def _fine_match(template: _Volume, target: _Volume, radius: float, sigma: float, motions: np.ndarray) -> Registration:
    """Choose among the motions by fine detail within the ball, then fit the best wherever there is bone."""
    scale = min(radius / (BALL_RADIUS + 0.5) / 3, sigma / 2)
    source, sought = template.detail(scale), target.detail(scale)
    points = _textured_points(source)
    distances = np.linalg.norm(points - template.centre, axis=1)
    motions, scores = _refine(source, sought, _thinned(points[distances < radius], _MOST_POINTS // 8), motions, 10)
    best = motions[[scores.argmax()]]
    for reach in (2 * radius, np.inf):
        shared = points[(distances < reach) & _well_inside(sought.indices(carry(best[0], points)), sought)]
        shared = _thinned(shared, _MOST_POINTS)
        best, scores = _refine(source, sought, shared, best, 6)
    if len(shared) < _FEWEST_POINTS:
        return Registration(best[0], 0.0)

    # Coarse detail near a face differs between the scans, and pulls the match by a fraction of a voxel.
    for detail in (source, sought):
        detail.voxels[...] -= blurred(detail.voxels, 0.6 * sigma / detail.step)
    best, _ = _refine(source, sought, shared, best, 6)
    # The volume of a box with the shared points' spread.
    volume = np.sqrt(abs(np.linalg.det(12 * np.cov(shared.T))))
    return Registration(best[0], float(scores[0]), float(volume))


def _refine(
    source: Image, target: Image, points: np.ndarray, motions: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Improve several motions at once, and give each one's correlation.

    The steps are inverse compositional (Baker and Matthews 2004), so all share the source's gradients.
    """
    if len(points) < _FEWEST_POINTS:
        return motions, np.zeros(len(motions))
    values, centre, voxel = sample(source, points, fill=0), points.mean(axis=0), source.spacing[0]
    ahead, behind = (sample(source, points[:, None] + way * voxel / 2 * np.eye(3), fill=0) for way in (1, -1))
    slopes = (ahead - behind) / voxel
    # The unknowns are three angles, three shifts, and the gain and offset between the scans' values.
    solver = np.linalg.pinv(np.c_[np.cross(points - centre, slopes), slopes, values, np.ones(len(points))])
    # A poor match has next to no gain, and would leap. So the gain is at least that of a correlation of 0.3.
    least_gain = 0.3 / (np.sqrt(len(values)) * values.std() or 1)

    def seen(motions: np.ndarray) -> np.ndarray:
        return standardised(sample(target, carry(motions, points), fill=0))

    for _ in range(steps):
        fitted = seen(motions) @ solver.T
        turns, shifts = np.hsplit(fitted[:, :6] / np.maximum(fitted[:, [6]], least_gain), 2)
        motions = motions @ taking(Rotation.from_rotvec(-turns).as_matrix(), centre, centre - shifts)
    return motions, seen(motions) @ standardised(values)


def _textured_points(detail: Image) -> np.ndarray:
    """Points in the bone. Air or a bath around it has a few hundredths of its energy at most."""
    energy = ndimage.uniform_filter(detail.voxels**2, 9)
    places = _thinned(np.flatnonzero(energy > 0.03 * np.percentile(energy[::2, ::2, ::2], 90)), 20 * _MOST_POINTS)
    indices = np.column_stack(np.unravel_index(places, detail.shape))
    return detail.points(indices[_well_inside(indices, detail)])


def _well_inside(indices: np.ndarray, image: Image) -> np.ndarray:
    """Near a face, the blur took in what the other scan may not show."""
    rim = np.minimum(3, np.array(image.shape) // 8)
    return ((indices >= rim) & (indices <= image.shape - rim - 1)).all(axis=1)


def _thinned(items: np.ndarray, most: int) -> np.ndarray:
    """At most that many of the items, at random but in their order, which keeps memory access local."""
    if len(items) <= most:
        return items
    return items[np.sort(np.random.default_rng(0).choice(len(items), most, replace=False))]
