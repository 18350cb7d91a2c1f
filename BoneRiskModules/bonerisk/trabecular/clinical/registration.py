"""Rigid registration of two scans of the same trabecular bone, from any orientation.

A cube has no shape to align, so its texture is matched. A ball is cut from the smaller scan and
correlated, at some thousands of rotations, with every place in the other. The best matches are then
refined by Gauss-Newton steps on ever finer detail.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.spatial.transform import Rotation

from bonerisk.errors import InputError, LimitError
from bonerisk.grid import respace
from bonerisk.image import Image
from bonerisk.imaging.blocks import coarsened
from bonerisk.progress import Progress, portion, silent
from bonerisk.trabecular.clinical.deconvolution import FWHM_PER_SIGMA

# Unrelated bones of a few mm reach about 0.3 by chance. Smaller ones reach more: Fisher's z times the root of
# the number of blurs that the shared volume holds came to about 10.
_LEAST_CORRELATION, _LEAST_EVIDENCE = 0.5, 14
_USUAL_BLUR = 0.4
_BALL_CELLS = 5
# In mm. A larger ball would be matched on detail that is coarser than the trabeculae.
_USUAL_RADIUS = 3.0
_ROTATIONS = 4000
_RANK = 128
_CANDIDATES = 150
_MOST_PLACES = 8e6
_MOST_POINTS = 30_000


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
        fine, coarse = (ndimage.gaussian_filter(image.voxels, k * sigma, mode="nearest") for k in (1, 4))
        return replace(image, voxels=fine - coarse)


def register(
    scan: Image, reference: Image, blur_fwhm: float | None = None, progress: Progress = silent
) -> Registration:
    """Find where the sharp `reference` lies in the blurred `scan`. If it is not there, that is an error.

    A mirror image, as a stack of slices in reverse order gives, is tried if all else fails.
    """
    voxel = scan.voxel_volume ** (1 / 3)
    fwhm = blur_fwhm or float(np.clip(_USUAL_BLUR, 2 * voxel, 4 * voxel))
    blur = fwhm / FWHM_PER_SIGMA
    blurred, sharp = _volume(scan, 0, blur), _volume(reference, blur, blur)
    template, target = (sharp, blurred) if sharp.radius < 1.15 * blurred.radius else (blurred, sharp)
    radii = sorted({min(template.radius, max(_USUAL_RADIUS, 10 * blur)), template.radius})
    attempts = [(radius, sign) for sign in (1, -1) for radius in radii]
    best = Registration(np.eye(4), 0.0)

    def rank(found: Registration) -> tuple[bool, float]:
        evidence = np.arctanh(min(found.correlation, 0.999)) * np.sqrt(found.volume / min(fwhm, _USUAL_BLUR) ** 3)
        return found.correlation >= _LEAST_CORRELATION and evidence >= _LEAST_EVIDENCE, found.correlation

    for number, (radius, sign) in enumerate(attempts):
        share = portion(progress, number / len(attempts), (number + 1) / len(attempts))
        best = max(best, _attempt(template, target, radius, sign, blur, share), key=rank)
        # A middling match may be a symmetric shape the wrong way round.
        if rank(best) > (True, 0.75):
            break
    if not rank(best)[0]:
        raise InputError(
            f"The scan and the reference do not match in any orientation (correlation {best.correlation:.2f} over "
            f"{best.volume:.3g} mm³). Check that they show the same bone, and that both voxel sizes are right."
        )
    return best if template is sharp else replace(best, motion=np.linalg.inv(best.motion))


def _volume(image: Image, extra_blur: float, blur: float) -> _Volume:
    image = coarsened(image, blur / 2)
    rough = coarsened(image, max(2 * blur, (image.voxels.size * image.voxel_volume / 1e6) ** (1 / 3)))
    low, high = np.percentile(rough.voxels, [50, 99.9])
    bright = rough.points(np.argwhere(rough.voxels > low + 0.25 * (high - low)))
    if len(bright) < 10 or min(image.shape) < 4:
        raise InputError("Too little bone is in view to register the scans. Check both voxel sizes.")
    centre = bright.mean(axis=0)
    # Off centre by a little, the ball would shrink for nothing.
    half = np.array(image.shape) * image.step / 2
    radius = min(half.min(), np.sqrt(3 * np.linalg.eigvalsh(np.cov(bright.T))[0]) + 2 * blur)
    place = np.clip((image.indices(centre) + 0.5) * image.step, radius, 2 * half - radius)
    return _Volume(image, extra_blur, image.points(place / image.step - 0.5), float(radius))


def _attempt(
    template: _Volume, target: _Volume, radius: float, sign: int, blur: float, progress: Progress
) -> Registration:
    cell = radius / (_BALL_CELLS + 0.5)
    offsets = np.argwhere(_ball()) - _BALL_CELLS
    source, sought = template.detail(cell / 2), target.detail(cell / 2)
    motions = _search(source, template.centre, respace(sought, cell), sign, progress)
    motions, scores = _refine(source, sought, template.centre + cell * offsets, motions, 10)

    # Finer detail, first within the ball and then wherever there is bone.
    scale = min(cell / 3, blur / 2)
    source, sought = template.detail(scale), target.detail(scale)
    points = _textured_points(source)
    near = points[np.linalg.norm(points - template.centre, axis=1) < radius]
    motions, scores = _refine(source, sought, _thinned(near, _MOST_POINTS // 8), motions[np.argsort(-scores)[:8]], 10)
    best = motions[[scores.argmax()]]
    for reach in (2 * radius, np.inf):
        places = sought.indices(points @ best[0, :3, :3].T + best[0, :3, 3])
        shared = _well_inside(places, sought) & (np.linalg.norm(points - template.centre, axis=1) < reach)
        best, scores = _refine(source, sought, _thinned(points[shared], _MOST_POINTS), best, 6)
    # Coarse detail near a face differs between the scans, and pulls the match by a fraction of a voxel.
    best, _ = _refine(
        _sharpened(source, blur), _sharpened(sought, blur), _thinned(points[shared], _MOST_POINTS), best, 6
    )
    # The volume of a box with the shared points' spread.
    spread = np.linalg.det(12 * np.cov(points[shared].T)) if np.count_nonzero(shared) > 3 else 0
    return Registration(best[0], float(scores[0]), float(np.sqrt(abs(spread))))


def _sharpened(detail: Image, blur: float) -> Image:
    smooth = ndimage.gaussian_filter(detail.voxels, 0.6 * blur / detail.step, mode="nearest")
    return replace(detail, voxels=detail.voxels - smooth)


def _ball() -> np.ndarray:
    return np.square(np.indices((2 * _BALL_CELLS + 1,) * 3) - _BALL_CELLS).sum(axis=0) <= _BALL_CELLS**2


def _even_rotations(count: int) -> np.ndarray:
    """The super-Fibonacci spiral of Alexa (2022)."""
    steps = np.arange(count) + 0.5
    inner, outer = np.sqrt(steps / count), np.sqrt(1 - steps / count)
    first, second = 2 * np.pi * steps / np.sqrt(2), 2 * np.pi * steps / 1.533751168755204
    parts = [inner * np.sin(first), inner * np.cos(first), outer * np.sin(second), outer * np.cos(second)]
    return Rotation.from_quat(np.stack(parts, axis=1)).as_matrix()


def _search(source: Image, centre: np.ndarray, target: Image, sign: int, progress: Progress) -> np.ndarray:
    """The motions that best carry the ball about `centre` onto a place in `target`."""
    if target.voxels.size > _MOST_PLACES:
        raise LimitError("One scan is too much larger than the other to search. Crop it to about the same bone.")
    rotations = sign * _even_rotations(_ROTATIONS)
    offsets = target.points(np.argwhere(_ball()) - _BALL_CELLS) - target.origin
    turned = _standardised(_sample(source, centre + offsets @ rotations))
    # The turned balls are smooth, so a few patterns span them all.
    patterns = np.linalg.eigh(turned.T @ turned)[1][:, -_RANK:]
    weights = (turned @ patterns).T
    scores, turns, places = [], [], []
    for z, rows, columns, balls in _balls(target.voxels):
        progress(0.9 * z / len(target.voxels), "Searching all orientations")
        matches = _standardised(balls) @ patterns @ weights
        turn = matches.argmax(axis=1)
        turns.append(turn)
        scores.append(matches[np.arange(len(turn)), turn])
        places.append(np.c_[np.full(len(turn), z), rows, columns])
    best = np.argsort(-np.concatenate(scores))[:_CANDIDATES]
    motions = np.tile(np.eye(4), (len(best), 1, 1))
    motions[:, :3, :3] = rotations[np.concatenate(turns)[best]]
    motions[:, :3, 3] = target.points(np.concatenate(places)[best]) - motions[:, :3, :3] @ centre
    return motions


def _balls(detail: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """The ball about each place that has texture, a few thousand at a time: their z, y, x and values."""
    energy = ndimage.uniform_filter(detail**2, _BALL_CELLS + 2, mode="constant")
    textured = energy > 0.002 * np.percentile(energy, 99)
    windows, ball = sliding_window_view(np.pad(detail, _BALL_CELLS), _ball().shape), _ball()
    for z, plane in enumerate(textured):
        rows, columns = np.nonzero(plane)
        for start in range(0, len(rows), 2048):
            part = slice(start, start + 2048)
            yield z, rows[part], columns[part], windows[z, rows[part], columns[part]][:, ball]


def _refine(
    source: Image, target: Image, points: np.ndarray, motions: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Improve several motions at once, and give each one's correlation.

    The steps are inverse compositional (Baker and Matthews 2004), so all share the source's gradients.
    """
    if len(points) < 50:
        return motions, np.zeros(len(motions))
    values, centre, nudge = _sample(source, points), points.mean(axis=0), source.spacing[0] / 2
    slopes = np.stack([_sample(source, points + d) - _sample(source, points - d) for d in nudge * np.eye(3)], axis=1)
    slopes /= 2 * nudge
    solver = np.linalg.pinv(np.c_[np.cross(points - centre, slopes), slopes, values, np.ones(len(points))])

    def seen(motions: np.ndarray) -> np.ndarray:
        return _standardised(_sample(target, points @ motions[:, :3, :3].mT + motions[:, None, :3, 3]))

    for _ in range(steps):
        fitted = seen(motions) @ solver.T
        # The fitted gain turns the coefficients into an angle and a shift. A poor match has next to none.
        change = fitted[:, :6] / np.maximum(fitted[:, 6:7], 0.3 / (np.sqrt(len(values)) * values.std() or 1))
        back = np.tile(np.eye(4), (len(motions), 1, 1))
        back[:, :3, :3] = Rotation.from_rotvec(-change[:, :3]).as_matrix()
        back[:, :3, 3] = centre - back[:, :3, :3] @ centre - change[:, 3:]
        motions = motions @ back
    return motions, seen(motions) @ _standardised(values)


def _textured_points(detail: Image) -> np.ndarray:
    energy = ndimage.uniform_filter(detail.voxels**2, 9)
    places = _thinned(np.flatnonzero(energy > 0.03 * np.percentile(energy, 90)), 20 * _MOST_POINTS)
    indices = np.stack(np.unravel_index(places, detail.shape), axis=1)
    return detail.points(indices[_well_inside(indices, detail)])


def _well_inside(indices: np.ndarray, image: Image) -> np.ndarray:
    """Near a face, the blur took in what the other scan may not show."""
    rim = np.minimum(3, np.array(image.shape) // 8)
    return ((indices >= rim) & (indices <= image.shape - rim - 1)).all(axis=1)


def _thinned(items: np.ndarray, most: int) -> np.ndarray:
    return items if len(items) <= most else items[np.sort(np.random.default_rng(0).choice(len(items), most, False))]


def _sample(image: Image, points: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(
        image.voxels, np.moveaxis(image.indices(points), -1, 0), order=1, mode="grid-constant"
    )


def _standardised(values: np.ndarray) -> np.ndarray:
    """Mean 0 and length 1 along the last axis, so that a dot product is a correlation."""
    values = values - values.mean(axis=-1, keepdims=True)
    return values / np.maximum(np.linalg.norm(values, axis=-1, keepdims=True), 1e-20)
