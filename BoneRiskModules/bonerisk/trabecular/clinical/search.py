"""Finding a ball of one scan's texture in another scan, at any place and rotation."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.spatial.transform import Rotation

from bonerisk.errors import LimitError
from bonerisk.image import Image
from bonerisk.imaging.motions import taking
from bonerisk.imaging.sampling import sample
from bonerisk.progress import Progress

# The ball's radius in voxels of the target, and the offsets of those voxels from its centre.
BALL_RADIUS = 5
_BALL = np.square(np.indices((2 * BALL_RADIUS + 1,) * 3) - BALL_RADIUS).sum(axis=0) <= BALL_RADIUS**2
BALL_OFFSETS = np.argwhere(_BALL) - BALL_RADIUS

# Some rotation is then within about 12° of any other, which moves the ball's rim by one voxel.
_ROTATIONS = 4000
# The turned balls are smooth, so this many patterns span them all.
_PATTERNS = 128
_CANDIDATES = 150
_MOST_PLACES = 8e6
_PLACES_AT_ONCE = 2048
# A place with less than this share of the strongest texture's energy is air or padding.
_LEAST_ENERGY = 0.002


def search(source: Image, centre: np.ndarray, target: Image, mirrored: bool, progress: Progress) -> np.ndarray:
    """A stack of the motions that best carry the ball about `centre` onto a voxel of `target`."""
    if target.voxels.size > _MOST_PLACES:
        raise LimitError("One scan is too much larger than the other to search. Crop it to about the same bone.")
    rotations = (-1 if mirrored else 1) * _even_rotations(_ROTATIONS)
    offsets = target.points(BALL_OFFSETS) - target.origin
    turned = standardised(sample(source, centre + offsets @ rotations, fill=0))
    patterns = np.linalg.eigh(turned.T @ turned)[1][:, -_PATTERNS:]
    weights = (turned @ patterns).T

    scores, turns, places = [], [], []
    for indices, balls in _balls(target.voxels):
        progress(indices[0, 0] / len(target.voxels), "Searching all orientations")
        matches = standardised(balls) @ patterns @ weights
        turn = matches.argmax(axis=1)
        turns.append(turn)
        scores.append(matches[np.arange(len(turn)), turn])
        places.append(indices)
    best = np.argsort(-np.concatenate(scores))[:_CANDIDATES]
    return taking(rotations[np.concatenate(turns)[best]], centre, target.points(np.concatenate(places)[best]))


def standardised(values: np.ndarray) -> np.ndarray:
    """Mean 0 and length 1 along the last axis, so that a dot product is a correlation."""
    values = values - values.mean(axis=-1, keepdims=True)
    return values / np.maximum(np.linalg.norm(values, axis=-1, keepdims=True), 1e-20)


def _even_rotations(count: int) -> np.ndarray:
    """The super-Fibonacci spiral of Alexa (2022)."""
    steps = np.arange(count) + 0.5
    inner, outer = np.sqrt(steps / count), np.sqrt(1 - steps / count)
    first, second = 2 * np.pi * steps / np.sqrt(2), 2 * np.pi * steps / 1.533751168755204
    parts = [inner * np.sin(first), inner * np.cos(first), outer * np.sin(second), outer * np.cos(second)]
    return Rotation.from_quat(np.stack(parts, axis=1)).as_matrix()


def _balls(detail: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The indices of the places that have texture, and the values in the ball about each, a batch at a time."""
    energy = ndimage.uniform_filter(detail**2, BALL_RADIUS + 2, mode="constant")
    textured = np.argwhere(energy > _LEAST_ENERGY * np.percentile(energy, 99))
    windows = sliding_window_view(np.pad(detail, BALL_RADIUS), _BALL.shape)
    for start in range(0, len(textured), _PLACES_AT_ONCE):
        indices = textured[start : start + _PLACES_AT_ONCE]
        yield indices, windows[tuple(indices.T)][:, _BALL]
