"""The outer contour of a bone, and the border between its cortex and its trabecular compartment."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bonerisk.errors import InputError
from bonerisk.grid import bounding_box
from bonerisk.imaging import components
from bonerisk.imaging.blocks import block_mean, enlarge
from bonerisk.imaging.morphology import beside, convex_hull, grow, large_parts, shrink, surface, typical_gap
from bonerisk.trabecular.wholebone.compartments import CORTEX, TRABECULAR

_ENVELOPE_CELLS = 3e6
# A bone's cortex covers most of it. A cut specimen is mostly open to its surroundings.
_MOSTLY_OPEN, _SAWN = 0.5, 0.1
# Less than this is a few plain objects, or a solid one.
_LEAST_GAPS = 3
_LEAST_MARROW = 0.02
_MOST_POROSITY = 0.2
# In mm. A larger ball would join neighbouring bones.
_LARGEST_BALL = 2.5
_WIDEST_HALO = 1.0
# In coarser voxels an open surface is a thin cortex that is lost in the blur.
_COARSEST_SPECIMEN = 0.5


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
    cell = int(np.ceil((voxels.size / _ENVELOPE_CELLS) ** (1 / 3)))
    everything = block_mean(voxels, np.full(3, cell)) > level
    if not everything.any():
        return None
    bone = large_parts(everything, 1.0)
    if bone.sum() < everything.sum() / 3:
        bone = large_parts(everything, 0.01)
    width = float(np.median([part.stop - part.start for part in bounding_box(bone)]))
    largest = min(0.25 * width, _LARGEST_BALL / size / cell)
    small = max(2.0, min(0.04 * width, largest))
    large = min(2 * typical_gap(bone, np.ones(3)), largest)
    inside = _wrapped(bone, small)
    if large > 1.2 * small and (looser := _wrapped(bone, large)).sum() > 1.1 * inside.sum():
        inside = looser
    inside = large_parts(inside, 1.0)
    has_neighbours = (everything & ~inside).sum() > 0.05 * bone.sum()
    return Envelope(enlarge(inside, cell, voxels.shape), size, cell, width * cell, bool(has_neighbours))


def split(envelope: Envelope, dense: np.ndarray) -> np.ndarray | None:
    """Label the compartments, given which voxels are solid bone. None if the object has no marrow spaces.

    After Buie et al. (2007), the compartment is the marrow with the trabeculae closed over. The radii
    follow the bone's own width and trabecular spacing, so that they suit a mouse as well as a man.
    """
    gap = typical_gap(dense & envelope.inside, np.ones(3))
    bridge = float(np.clip(gap, 0.03 * envelope.width, 0.1 * envelope.width)) + 1
    outer = _tightened(envelope, dense)
    open_share = np.count_nonzero(surface(outer) & ~dense) / (np.count_nonzero(surface(envelope.inside)) or 1)
    if open_share < _MOSTLY_OPEN:
        compartment = _closed_marrow(~(beside(~outer) | dense), bridge)
        compartment &= ~beside(~outer)
        if open_share > _SAWN:
            outer &= _beyond_sawn_ends(outer, dense, bridge) | compartment
        # A corner of soft tissue may have been too small for the ball.
        outer &= ~_from_edges(outer & ~(dense | compartment))
    elif envelope.width <= _LEAST_GAPS * gap and (gap == np.inf or dense.mean(where=envelope.inside) > 0.6):
        return None
    elif envelope.size > _COARSEST_SPECIMEN:
        raise InputError(
            "The scan holds more than trabecular bone, and its voxels are too coarse to trace the cortex. "
            "Give the trabecular bone as --region MASK, or measure the whole box with --region all."
        )
    else:
        outer, compartment = _split_specimen(envelope, dense, bridge)
    if np.count_nonzero(compartment) <= _LEAST_MARROW * np.count_nonzero(outer):
        return None
    labels = outer.view(np.uint8) * np.uint8(CORTEX.label)
    labels[compartment] = TRABECULAR.label
    return labels


def _closed_marrow(spaces: np.ndarray, bridge: float) -> np.ndarray:
    # The cortex's own pores are told from marrow by how little space there is around them.
    nearby = ndimage.uniform_filter(spaces.view(np.uint8) * np.uint8(255), 2 * int(bridge) + 1)
    marrow = large_parts(spaces & (nearby > 255 * _MOST_POROSITY), 0.1)
    del nearby, spaces
    if not marrow.any():
        return marrow
    marrow, original = _with_room(marrow, bridge)
    for change, radius in ((grow, bridge), (shrink, 1.5 * bridge), (grow, 0.5 * bridge)):
        marrow = change(marrow, radius)
    return marrow[original]


def _beyond_sawn_ends(outer: np.ndarray, dense: np.ndarray, bridge: float) -> np.ndarray:
    """Where the marrow lies open there is no cortex, unless solid bone comes right up to it."""
    solid = grow(shrink(outer & dense, 0.5 * bridge), 0.5 * bridge + 1)
    return solid | ~grow(surface(outer) & ~dense, bridge)


def _split_specimen(envelope: Envelope, dense: np.ndarray, bridge: float) -> tuple[np.ndarray, np.ndarray]:
    """A cut specimen loses its ragged rim. Only a solid slab, as on a biopsy, counts as cortex."""
    # A ball dips into the open marrow spaces, which would bias BV/TV. Cubes and cores are convex.
    hull = convex_hull(envelope.inside & dense)
    is_convex = np.count_nonzero(hull) < 1.4 * np.count_nonzero(envelope.inside)
    inner = shrink(hull if is_convex else envelope.inside, 0.5 * bridge + envelope.cell)
    marrow = large_parts(inner & ~dense, 0.02)
    solid = envelope.inside & ~shrink(grow(marrow, 2 * bridge), 2 * bridge)
    cortex = grow(shrink(solid, 0.5 * bridge + envelope.cell + 1), 0.5 * bridge + envelope.cell + 1)
    if np.count_nonzero(cortex & dense) < 0.7 * np.count_nonzero(cortex):
        return inner, inner
    return inner | cortex, inner & ~cortex


def _wrapped(bone: np.ndarray, radius: float) -> np.ndarray:
    """What a ball that comes from the edges of the box cannot reach."""
    padded, original = _with_room(bone, radius)
    return ~grow(_from_edges(~grow(padded, radius)), radius)[original]


def _from_edges(space: np.ndarray) -> np.ndarray:
    """The parts that reach an edge of the box. A marrow cavity opens only on the faces that cut the bone."""
    edges = np.zeros(space.shape, bool)
    z, y, x = (slice(None, None, max(1, length - 1)) for length in space.shape)
    edges[:, y, x] = edges[z, :, x] = edges[z, y, :] = True
    return components.grow(edges, space)


def _with_room(mask: np.ndarray, radius: float) -> tuple[np.ndarray, tuple[slice, ...]]:
    """Pad a mask where it ends near a face, so that a ball can pass. Through a face that cuts it, it runs on."""
    widths = []
    for axis in range(3):
        areas = np.count_nonzero(mask, axis=tuple(other for other in range(3) if other != axis))
        present = np.flatnonzero(areas)
        ends = ((areas[0], present[0]), (areas[-1], len(areas) - 1 - present[-1]))
        cut = 0.25 * np.median(areas[present])
        widths.append([0 if area > cut else max(0, int(radius) + 2 - free) for area, free in ends])
    original = tuple(slice(before, before + n) for (before, _), n in zip(widths, mask.shape, strict=True))
    return np.pad(mask, widths), original


def _tightened(envelope: Envelope, dense: np.ndarray) -> np.ndarray:
    """Let the outside seep in for a few voxels, or through the halo of a wide blur if a cortex then stops it."""
    outside = ~envelope.inside
    for _ in range(envelope.cell):
        outside = ~beside(~outside)
    least = 4 * envelope.cell - 1
    soft, outer, widest = ~dense, envelope.inside, 0
    for step in range(1, least + int(min(_WIDEST_HALO / envelope.size, 0.1 * envelope.width)) + 1):
        front = beside(outside) & soft & ~outside
        outside |= front
        area = np.count_nonzero(front)
        widest = max(widest, int(area))
        if step >= least and area <= 0.1 * widest:
            return ~outside
        if step == least:
            outer = ~outside
    return outer
