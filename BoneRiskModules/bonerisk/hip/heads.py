"""Finding femoral heads: the only balls of bone of their size in the pelvis."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from bonerisk.compiled import kernel
from bonerisk.image import Image
from bonerisk.imaging.blocks import cubic
from bonerisk.imaging.motions import unit
from bonerisk.imaging.sampling import around, sample, smoothed

# Adults' heads measure 36 to 60 mm across. The range leaves room on both sides.
RADIUS_RANGE_MM = (13.0, 34.0)
# Muscle stays under the first value, in HU and in mg/cm³ alike. Past the second, denser bone is no stronger evidence.
_BONE_RANGE = (60.0, 400.0)
_SEARCH_STEP_MM = 3.0
_RAY_STEP_MM = 0.75
_MOST_CANDIDATES = 10
# The neck hides a fifth of the surface, and thick slices blur the top of the joint.
_LEAST_COVERAGE = 0.15
# In HU per mm. A porous head's surface is this steep, and a steeper edge counts no more.
_FAINT_EDGE = 12.0
# In HU across two search voxels: the least rise that votes, and the rise past which a vote counts no more.
_LEAST_RISE, _FULL_RISE = 20.0, 50.0
# How far in mm an edge may lie from the sphere, round by round.
_TOLERANCES_MM = (3.0, 3.0, 2.5, 2.0, 1.5, 1.2, 1.0, 1.0, 1.0)


@dataclass(frozen=True, eq=False)
class Head:
    """A sphere in LPS mm. `coverage` is the share of its surface where the scan shows an edge."""

    centre: np.ndarray
    radius: float
    coverage: float


def sphere_directions(count: int) -> np.ndarray:
    """Unit vectors spread evenly, on a Fibonacci spiral."""
    turns = np.arange(count) + 0.5
    height, angle = 1 - 2 * turns / count, np.pi * (1 + 5**0.5) * turns
    ring = np.sqrt(1 - height**2)
    return np.column_stack([ring * np.cos(angle), ring * np.sin(angle), height])


_RAYS = sphere_directions(300)


def find_heads(image: Image) -> list[Head]:
    """Spheres that may be femoral heads, the likeliest first."""
    if min(np.multiply(image.shape, image.step)) < 2 * RADIUS_RANGE_MM[0]:
        return []
    heads: list[Head] = []
    for centre in _voted_centres(cubic(image, _SEARCH_STEP_MM)):
        nearby = smoothed(cubic(image.crop(around(image, centre, RADIUS_RANGE_MM[1] + 12)), 1.5), 1.0)
        head = _fit_sphere(nearby, centre)
        # A dense socket pulls the votes its way, so look again from where the sphere went.
        if head and np.linalg.norm(head.centre - centre) > _SEARCH_STEP_MM:
            head = _fit_sphere(nearby, head.centre)
        if head:
            heads.append(head)
    # A small sphere fits a trochanter or a shaft by chance more easily than a large one.
    return sorted(heads, key=lambda head: -head.coverage * min(head.radius, 22) ** 0.5)


def _voted_centres(coarse: Image) -> Iterator[np.ndarray]:
    """Each bone edge votes for the points a head's radius inside it. Yield the peaks, the highest first."""
    radii = np.arange(*RADIUS_RANGE_MM, _SEARCH_STEP_MM) / _SEARCH_STEP_MM
    votes = np.zeros(coarse.shape, np.float32)
    _vote(coarse.voxels.clip(*_BONE_RANGE), radii, votes)
    ndimage.gaussian_filter(votes, 1.0, output=votes, truncate=2)
    highest, reach = votes.max(), int(RADIUS_RANGE_MM[0] / _SEARCH_STEP_MM)
    for _ in range(_MOST_CANDIDATES):
        peak = np.unravel_index(votes.argmax(), votes.shape)
        if votes[peak] <= 0.3 * highest:
            return
        yield coarse.points(peak)
        votes[tuple(slice(max(0, index - reach), index + reach + 1) for index in peak)] = 0


@kernel
def _vote(voxels: np.ndarray, radii: np.ndarray, votes: np.ndarray) -> None:
    depth, height, width = voxels.shape
    for z in range(1, depth - 1):
        for y in range(1, height - 1):
            for x in range(1, width - 1):
                dz = voxels[z + 1, y, x] - voxels[z - 1, y, x]
                dy = voxels[z, y + 1, x] - voxels[z, y - 1, x]
                dx = voxels[z, y, x + 1] - voxels[z, y, x - 1]
                rise = (dz * dz + dy * dy + dx * dx) ** 0.5
                if rise < _LEAST_RISE:
                    continue
                for radius in radii:
                    k = int(z + radius * dz / rise + 0.5)
                    j = int(y + radius * dy / rise + 0.5)
                    i = int(x + radius * dx / rise + 0.5)
                    # A head is bone throughout, which rules out the middle of a socket, a ring or a tube.
                    if 0 <= k < depth and 0 <= j < height and 0 <= i < width and voxels[k, j, i] > _BONE_RANGE[0]:
                        votes[k, j, i] += min(rise, _FULL_RISE)


def _fit_sphere(image: Image, centre: np.ndarray) -> Head | None:
    """Fit a sphere to the places where rays from near its centre leave bone."""
    edges = _edges(image, centre)
    if len(edges.ray) < _LEAST_COVERAGE * len(_RAYS):
        return None
    # The socket is a second shell around the same centre, so every likely radius gets its own try.
    fits = _settle(edges, centre, np.arange(*RADIUS_RANGE_MM, _SEARCH_STEP_MM))
    fits = [fit for fit in fits if RADIUS_RANGE_MM[0] <= fit.radius <= RADIUS_RANGE_MM[1]]
    best = max(fits, key=lambda fit: fit.coverage, default=None)
    return best if best and best.coverage >= _LEAST_COVERAGE else None


@dataclass(frozen=True, eq=False)
class _Edges:
    """Where values fall along rays: the ray, the place, the way they fall, and how clearly from 0 to 1."""

    ray: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    strength: np.ndarray


def _edges(image: Image, centre: np.ndarray) -> _Edges:
    image = replace(image, voxels=np.maximum(image.voxels, 0))
    steps = np.arange(RADIUS_RANGE_MM[0] - 5, RADIUS_RANGE_MM[1] + 3, _RAY_STEP_MM)
    profiles = sample(image, centre + _RAYS[:, None] * steps[:, None])
    fall = np.nan_to_num(-np.gradient(profiles, _RAY_STEP_MM, axis=1))
    # Muscle against fat is an edge too, but not one that starts in bone.
    from_bone = np.roll(profiles, 2, axis=1) > _BONE_RANGE[0]
    is_edge = (fall == ndimage.maximum_filter1d(fall, 5, axis=1)) & (fall > _FAINT_EDGE / 3) & from_bone
    is_edge[:, [0, 1, -1]] = False
    ray, place = np.nonzero(is_edge)
    # A parabola through three steps places the edge between them.
    before, peak, after = (fall[ray, place + shift] for shift in (-1, 0, 1))
    lengths = steps[place] + _RAY_STEP_MM * 0.5 * (before - after) / np.minimum(before - 2 * peak + after, -1e-6)
    points = centre + _RAYS[ray] * lengths[:, None]
    slopes = np.nan_to_num(sample(image, points[:, None] - np.eye(3)) - sample(image, points[:, None] + np.eye(3)))
    # A surface falls to soft tissue. The edges within bone, which are many, fall only part of the way.
    inside, outside = (profiles[ray, (place + shift).clip(0, len(steps) - 1)] for shift in (-3, 3))
    drop = np.nan_to_num((inside - outside) / np.maximum(inside - _BONE_RANGE[0], 10))
    strength = np.minimum(peak / _FAINT_EDGE, 1) * drop.clip(0.25, 0.75) / 0.75
    return _Edges(ray, points, unit(slopes + 1e-6 * _RAYS[ray]), strength)


def _settle(edges: _Edges, centre: np.ndarray, radii: np.ndarray) -> list[Head]:
    """A sphere from each first radius, by reweighted least squares on the edges that lie near it and face outwards."""
    spheres = np.column_stack([np.zeros((len(radii), 3)), radii])
    points, normals = np.ascontiguousarray((edges.points - centre).T), np.ascontiguousarray(edges.normals.T)
    # How each edge's distance from each sphere falls with that sphere's x, y, z and radius.
    slopes = np.ones((len(radii), 4, len(edges.ray)))
    for tolerance in _TOLERANCES_MM:
        outwards = points - spheres[:, :3, None]
        lengths = np.sqrt(np.einsum("sin,sin->sn", outwards, outwards))
        slopes[:, :3] = outwards / lengths[:, None]
        misses, facing = lengths - spheres[:, 3:], np.einsum("sin,in->sn", slopes[:, :3], normals)
        weights = edges.strength * np.exp(4 * (facing - 1) - 0.5 * (misses / tolerance) ** 2)
        weighted = slopes * weights[:, None]
        spheres += np.linalg.solve(weighted @ slopes.mT + 0.1 * np.eye(4), weighted @ misses[..., None])[..., 0]
    coverages = weights.sum(axis=1) / len(_RAYS)
    return [Head(centre + fit[:3], float(fit[3]), float(share)) for fit, share in zip(spheres, coverages, strict=True)]
