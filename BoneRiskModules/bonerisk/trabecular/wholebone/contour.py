"""The outer contour of a bone, and the border between its cortex and its trabecular compartment."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from bonerisk.errors import InputError
from bonerisk.imaging.morphology import beside, convex_hull, grow, large_parts, shrink, surface, typical_gap
from bonerisk.trabecular.wholebone.compartments import CORTEX, TRABECULAR
from bonerisk.trabecular.wholebone.envelope import Envelope, from_edges, with_room

# Shares of the surface where marrow lies open. A bone's cortex covers most of it, unless its ends are sawn off.
_MOSTLY_OPEN, _SAWN = 0.5, 0.1
# Around the compartment of a sawn bone, bone takes at least this share, and this many times its share within.
_LEAST_RIM_BONE, _CORTEX_EXCESS = 0.3, 1.7
# What is fewer gaps wide, and has more than this share of bone, is a few plain objects or a solid one.
_LEAST_GAPS, _SOLID = 3, 0.6
_LEAST_MARROW = 0.02
_MOST_POROSITY = 0.2
# In mm: how far a clinical scanner's blur carries the cortex outward.
_WIDEST_HALO = 1.0
# In mm. In coarser voxels an open surface is a thin cortex that is lost in the blur.
_COARSEST_SPECIMEN = 0.5


class _Parts(NamedTuple):
    """What lies within the outer contour, and the trabecular compartment in that."""

    outer: np.ndarray
    compartment: np.ndarray


def split(envelope: Envelope, dense: np.ndarray) -> np.ndarray | None:
    """Label the compartments, given which voxels are solid bone. None if the object has no marrow spaces.

    After Buie et al. (2007), the compartment is the marrow with the trabeculae closed over. The radius that
    bridges them follows the bone's own width and trabecular spacing, so that it suits a mouse as well as a man.
    """
    gap = typical_gap(dense & envelope.inside, np.ones(3))
    bridge = float(np.clip(gap, 0.03 * envelope.width, 0.1 * envelope.width)) + 1
    parts = _split_whole_bone(envelope, dense, bridge)
    if parts is None:
        if envelope.width <= _LEAST_GAPS * gap and (gap == np.inf or dense.mean(where=envelope.inside) > _SOLID):
            return None
        if envelope.size > _COARSEST_SPECIMEN:
            raise InputError(
                "The scan holds more than trabecular bone, and its voxels are too coarse to trace the cortex. "
                "Give the trabecular bone as --region MASK, or measure the whole box with --region all."
            )
        parts = _split_specimen(envelope, dense, bridge)
    if np.count_nonzero(parts.compartment) <= _LEAST_MARROW * np.count_nonzero(parts.outer):
        return None
    labels = parts.outer.view(np.uint8) * np.uint8(CORTEX.label)
    labels[parts.compartment] = TRABECULAR.label
    return labels


def _split_whole_bone(envelope: Envelope, dense: np.ndarray, bridge: float) -> _Parts | None:
    """None unless a cortex covers much of the bone."""
    outer = _tightened(envelope, dense)
    openings = surface(outer) & ~dense
    open_share = np.count_nonzero(openings) / (np.count_nonzero(surface(envelope.inside)) or 1)
    if open_share >= _MOSTLY_OPEN:
        return None
    beneath = ~beside(~outer)
    compartment = _closed_marrow(beneath & ~dense, bridge) & beneath
    if open_share > _SAWN:
        # A blur closes so many of a cube's openings that their share alone does not tell it from a sawn bone.
        rim_bone = _share(dense, envelope.inside & ~compartment)
        if rim_bone < max(_LEAST_RIM_BONE, _CORTEX_EXCESS * _share(dense, compartment)):
            return None
        # Where the marrow lies open there is no cortex, unless bone that is thicker than a trabecula comes up to it.
        radius = min(0.6 * typical_gap(~(dense & compartment), np.ones(3)), bridge / 2)
        solid = large_parts(grow(shrink(outer & dense, radius), radius + 1), 0.2)
        outer &= solid | compartment | ~grow(openings, bridge)
    # A corner of soft tissue may have been too small for the ball.
    outer &= ~from_edges(outer & ~(dense | compartment))
    return _Parts(outer, compartment)


def _split_specimen(envelope: Envelope, dense: np.ndarray, bridge: float) -> _Parts:
    """A cut specimen loses its ragged rim. Only a solid slab, as on a biopsy, counts as cortex."""
    # A ball dips into the open marrow spaces, which would bias BV/TV. Cubes and cores are convex.
    hull = convex_hull(envelope.inside & dense)
    is_convex = np.count_nonzero(hull) < 1.4 * np.count_nonzero(envelope.inside)
    rim = bridge / 2 + envelope.cell
    inner = shrink(hull if is_convex else envelope.inside, rim)
    marrow = large_parts(inner & ~dense, 0.02)
    beyond_marrow = envelope.inside & ~shrink(grow(marrow, 2 * bridge), 2 * bridge)
    cortex = grow(shrink(beyond_marrow, rim + 1), rim + 1)
    return _Parts(inner | cortex, inner & ~cortex) if _share(dense, cortex) >= 0.7 else _Parts(inner, inner)


def _tightened(envelope: Envelope, dense: np.ndarray) -> np.ndarray:
    """Let the outside seep in for a few voxels, and on through the halo of a wide blur if bone then holds it up."""
    outside = ~envelope.inside
    for _ in range(envelope.cell):
        outside = ~beside(~outside)
    least = 4 * envelope.cell - 1
    most = least + int(min(_WIDEST_HALO / envelope.size, envelope.width / 10))
    soft, outer, fronts = ~dense, envelope.inside, []
    for step in range(1, most + 1):
        front = beside(outside) & soft & ~outside
        outside |= front
        fronts.append(np.count_nonzero(front))
        if step < least:
            continue
        has_stopped = fronts[-1] <= 0.1 * max(fronts)
        # Into a sawn end it runs on past the halo, but as a narrow front of steady width.
        has_halo = fronts[least - 2] > 0.9 * max(fronts)
        is_steady = fronts[-1] < 0.5 * max(fronts) and fronts[-2] - fronts[-1] < 0.03 * max(fronts)
        if has_stopped or (has_halo and is_steady):
            return ~outside
        if step == least:
            outer = ~outside
    return outer


def _closed_marrow(spaces: np.ndarray, bridge: float) -> np.ndarray:
    """The marrow with the trabeculae closed over, and its narrow outgrowths then cut off."""
    # The cortex's own pores are told from marrow by how little space there is around them.
    nearby = ndimage.uniform_filter(spaces.view(np.uint8) * np.uint8(255), 2 * int(bridge) + 1)
    marrow = large_parts(spaces & (nearby > 255 * _MOST_POROSITY), 0.1)
    del nearby, spaces
    if not marrow.any():
        return marrow
    marrow, original = with_room(marrow, bridge)
    for change, radius in ((grow, bridge), (shrink, 1.5 * bridge), (grow, 0.5 * bridge)):
        marrow = change(marrow, radius)
    return marrow[original]


def _share(dense: np.ndarray, part: np.ndarray) -> float:
    return np.count_nonzero(dense & part) / (np.count_nonzero(part) or 1)
