"""A rough outline of the largest bone in a scan, with its gaps bridged."""

from dataclasses import dataclass

import numpy as np

from bonerisk.grid import bounding_box
from bonerisk.imaging import components
from bonerisk.imaging.blocks import block_mean, enlarge
from bonerisk.imaging.morphology import grow, large_parts, typical_gap

_MOST_CELLS = 3e6
# In mm. A larger ball would join neighbouring bones.
_LARGEST_BALL = 2.5
# Outside the envelope, more than this share of the bone's volume is another bone.
_NEIGHBOUR_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Envelope:
    """The bone with its gaps bridged, true to `cell` voxels of `size` mm. `width` is in voxels too."""

    inside: np.ndarray
    size: float
    cell: int
    width: float
    has_neighbours: bool


def find_envelope(voxels: np.ndarray, size: float, level: float) -> Envelope | None:
    """Wrap the largest bone, by rolling a ball over what is brighter than `level`, in voxels of `size` mm.

    The ball is a twenty-fifth of the bone's width, which follows grooves and bridges holes in the cortex.
    Where that one falls in, it is twice the gap between trabeculae.
    """
    cell = int(np.ceil((voxels.size / _MOST_CELLS) ** (1 / 3)))
    everything = block_mean(voxels, np.full(3, cell)) > level
    if not everything.any():
        return None
    bone = large_parts(everything, 1.0)
    if bone.sum() < everything.sum() / 3:
        # Sparse trabeculae fall apart into many pieces.
        bone = large_parts(everything, 0.01)
    width = float(np.median([part.stop - part.start for part in bounding_box(bone)]))
    largest = min(width / 4, _LARGEST_BALL / size / cell)
    small = max(2.0, min(width / 25, largest))
    large = min(2 * typical_gap(bone, np.ones(3)), largest)
    inside = _wrapped(bone, small)
    if large > 1.2 * small:
        looser = _wrapped(bone, large)
        has_fallen_in = looser.sum() > 1.1 * inside.sum()
        inside = looser if has_fallen_in else inside
    inside = large_parts(inside, 1.0)
    has_neighbours = (everything & ~inside).sum() > _NEIGHBOUR_SHARE * bone.sum()
    return Envelope(enlarge(inside, cell, voxels.shape), size, cell, width * cell, bool(has_neighbours))


def from_edges(space: np.ndarray) -> np.ndarray:
    """The parts that reach an edge of the box. A marrow cavity opens only on the faces that cut the bone."""
    edges = np.zeros(space.shape, bool)
    z, y, x = (slice(None, None, max(1, length - 1)) for length in space.shape)
    edges[:, y, x] = edges[z, :, x] = edges[z, y, :] = True
    return components.grow(edges, space)


def with_room(mask: np.ndarray, radius: float) -> tuple[np.ndarray, tuple[slice, ...]]:
    """Pad a mask where it ends near a face, so that a ball can pass, and give the slices that undo that.

    Through a face that cuts it, it runs on.
    """
    widths = []
    for axis in range(3):
        areas = np.count_nonzero(mask, axis=tuple(other for other in range(3) if other != axis))
        present = np.flatnonzero(areas)
        ends = ((areas[0], present[0]), (areas[-1], len(areas) - 1 - present[-1]))
        cut = np.median(areas[present]) / 4
        widths.append([0 if area > cut else max(0, int(radius) + 2 - free) for area, free in ends])
    original = tuple(slice(before, before + n) for (before, _), n in zip(widths, mask.shape, strict=True))
    return np.pad(mask, widths), original


def _wrapped(bone: np.ndarray, radius: float) -> np.ndarray:
    """What a ball that comes from the edges of the box cannot reach."""
    padded, original = with_room(bone, radius)
    return ~grow(from_edges(~grow(padded, radius)), radius)[original]
