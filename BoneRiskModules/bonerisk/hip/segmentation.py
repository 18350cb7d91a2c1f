"""Segmenting a proximal femur from its head: part it from the pelvis, close its cortex, and trim its surface.

Lengths are in head radii and levels are set by the scan's own muscle and head, so that neither a small
nor a porous bone needs other settings.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from bonerisk.grid import bounding_box
from bonerisk.hip.heads import Head
from bonerisk.image import Image
from bonerisk.imaging.blocks import cubic
from bonerisk.imaging.morphology import beside, enclosed, widened
from bonerisk.imaging.motions import unit
from bonerisk.imaging.sampling import around, distances, offsets, smoothed

STEP_MM = 1.5
# How far from the head's centre the femur is followed: well past the lesser trochanter.
REACH_RADII = 5.6
_JOINT_MM = 4.0
# Above this noise, in HU between nearby working voxels, the scan is smoothed first.
_QUIET_NOISE = 22.0
_SOFT_TISSUE = (-30, 110)
# The length of the mean direction from the head to where a piece meets it. A half shell, like the socket, has 0.5.
_NARROW_CONE = 0.72
# A cortex's blur reaches this far, and ends the bone where it has fallen to this share of the cortex's height.
_BLUR_MM, _EDGE_HEIGHT = 3.0, 0.4
_FEMUR, _OTHER = 1, 2


@dataclass(frozen=True)
class Levels:
    """The value of muscle near a head, how far the head's mean lies above it, and the noise."""

    muscle: float
    contrast: float
    noise: float

    @property
    def faint(self) -> float:
        """How far above muscle a voxel may be bone."""
        return float(np.clip(0.35 * self.contrast, 35, 110))

    @property
    def sure(self) -> float:
        """How far above muscle a voxel must be bone."""
        return float(np.clip(0.8 * self.contrast, 80, 250))


def surroundings(image: Image, head: Head) -> Image:
    """The working copy of the scan within a femur's reach of `head`."""
    return cubic(image.crop(around(image, head.centre, REACH_RADII * head.radius)), STEP_MM)


def levels_around(image: Image, head: Head) -> Levels:
    """The levels in and just around a head. `image` comes from `surroundings`."""
    near = image.crop(around(image, head.centre, 1.7 * head.radius))
    voxels, radial = near.voxels, distances(near, head.centre)
    steps = abs(voxels - np.roll(voxels, 2, axis=1))
    soft = (radial > head.radius) & (radial < 1.7 * head.radius)
    soft &= (voxels > _SOFT_TISSUE[0]) & (voxels < _SOFT_TISSUE[1])
    # Padding is flat and tissue is not, unless the image has no noise at all.
    if soft.any() and np.mean(steps[soft] > 0) >= 0.5:
        soft &= steps > 0
    # An excised bone has no muscle around it, and water then stands in.
    muscle, noise = (float(np.median(voxels[soft])), np.median(steps[soft])) if soft.mean() > 0.05 else (0.0, 0.0)
    contrast = float(voxels[radial < 0.8 * head.radius].mean()) - muscle
    return Levels(muscle, contrast, float(noise))


def segment_femur(image: Image, head: Head, levels: Levels) -> Iterator[Image]:
    """Yield masks of the bone that `head` belongs to, the likeliest first. `image` comes from `surroundings`."""
    if levels.noise > _QUIET_NOISE:
        image = smoothed(image, STEP_MM * min(0.4 * (levels.noise / _QUIET_NOISE) ** 0.6, 1.0))
    radial = distances(image, head.centre)
    # Where spurs or blur join the femur to the pelvis, a wider gap and a higher level part them.
    for gap, rise in ((_JOINT_MM, 1.0), (2 * _JOINT_MM, 1.4), (3 * _JOINT_MM, 2.0)):
        dense = image.voxels > levels.muscle + rise * levels.sure
        pieces, _ = ndimage.label(dense & (radial > head.radius + gap) & (radial < REACH_RADII * head.radius))
        if found := _markers(image, pieces, radial < head.radius + gap + 6, head):
            box, markers, neck = found
            yield _grow(image.crop(box), markers, neck, head, levels)


def trimmed(image: Image, solid: np.ndarray, muscle: float) -> np.ndarray:
    """A mask of the image less the blur around dense cortex, which is peeled off down to near half its height."""
    solid, reach = solid.copy(), np.rint(_BLUR_MM / 2 / image.step).clip(1).astype(int)
    box = bounding_box(solid, reach + 1)
    heights, kept = image.voxels[box] - np.float32(muscle), solid[box]
    is_blur = heights < _EDGE_HEIGHT * ndimage.maximum_filter(heights * kept, 2 * reach + 1)
    for _ in range(round(_BLUR_MM / min(image.spacing))):
        kept &= ~(beside(~kept) & is_blur)
    return solid


def _markers(
    image: Image, pieces: np.ndarray, shell: np.ndarray, head: Head
) -> tuple[tuple[slice, ...], np.ndarray, np.ndarray] | None:
    """Sort the pieces of bone around the head into femur and pelvis. Return a box, its markers and the neck's way.

    The neck meets the head in a narrow cone and leads far away; the socket wraps around it.
    """
    touching = np.nonzero(shell & (pieces > 0))
    owners, ways = pieces[touching], unit(image.points(np.column_stack(touching)) - head.centre)
    boxes = ndimage.find_objects(pieces)
    best, neck, narrowest = 0, np.zeros(3), _NARROW_CONE
    for piece in np.unique(owners):
        length = np.linalg.norm([part.stop - part.start for part in boxes[piece - 1]]) * STEP_MM
        mean = ways[owners == piece].mean(axis=0)
        if length > 2.5 * head.radius and np.linalg.norm(mean) > narrowest and _is_solid(pieces, boxes, piece, head):
            best, neck, narrowest = piece, unit(mean), float(np.linalg.norm(mean))
    if not best:
        return None
    corners = image.points([[part.start for part in boxes[best - 1]], [part.stop for part in boxes[best - 1]]])
    spans = zip(around(image, corners, head.radius), around(image, head.centre, 1.7 * head.radius), strict=True)
    box = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in spans)
    roles = np.zeros(len(boxes) + 1, np.int32)
    roles[owners[ways @ neck < 0.25]] = _OTHER
    roles[best] = _FEMUR
    return box, roles[pieces[box]], neck


def _is_solid(pieces: np.ndarray, boxes: list[tuple[slice, ...]], piece: int, head: Head) -> bool:
    """Whether a piece is more than a calcified vessel or a sliver of the pelvis."""
    return int(np.count_nonzero(pieces[boxes[piece - 1]] == piece)) * STEP_MM**3 > 0.5 * head.radius**3


def _grow(image: Image, markers: np.ndarray, neck: np.ndarray, head: Head, levels: Levels) -> Image:
    """The femur that grows from its markers: parted from the pelvis, filled, trimmed and smoothed."""
    voxels, radial = image.voxels, distances(image, head.centre)
    towards_neck = offsets(image, head.centre, neck) > 0.35 * radial
    ball = radial < head.radius - STEP_MM / 2
    beyond_joint = ~towards_neck & (radial > head.radius + STEP_MM) & (radial < 1.6 * head.radius)
    markers[beyond_joint] = _OTHER
    markers[ball] = _FEMUR
    faint = (voxels > levels.muscle + levels.faint) | ball
    owner = watershed(-voxels, markers, mask=faint)
    bone = _with_loose_pieces(owner == _FEMUR, faint & (owner == 0), towards_neck & (radial > 1.4 * head.radius))

    solid = _fill(voxels, bone, (owner == _OTHER) | beyond_joint, head.radius)
    solid = trimmed(image, solid, levels.muscle) & (radial < REACH_RADII * head.radius) | ball
    # Canals that the scan's end cuts open are closed rings across the shaft.
    shaft = np.argwhere(solid & (radial > 0.8 * radial[solid].max())).mean(axis=0) - image.indices(head.centre)
    solid |= enclosed(solid, int(abs(shaft).argmax())) & (radial > 2.2 * head.radius)
    parts, _ = ndimage.label(ndimage.uniform_filter(solid, 3, np.float32, mode="nearest") > 0.48)
    return image.with_voxels(parts == np.bincount(parts[ball]).argmax())


def _with_loose_pieces(bone: np.ndarray, loose: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Add the islands that a porous trochanter's shell breaks into."""
    pieces, count = ndimage.label(loose & allowed)
    near = widened(bone, 2)
    sizes = np.bincount(pieces.ravel(), minlength=count + 1)
    # A vessel that passes by touches with little of itself.
    keep = np.bincount(pieces[near], minlength=count + 1) > 0.15 * sizes
    keep[0] = False
    return bone | keep[pieces]


def _fill(voxels: np.ndarray, bone: np.ndarray, other: np.ndarray, radius: float) -> np.ndarray:
    """The bone with its marrow, even where the cortex is too thin to pass any level.

    A ball too large for any gap is rolled around the bone. What it cannot reach is flooded from deep
    inside and from outside, and the floods meet on the cortex, however faint a ridge that is.
    """
    ball = 0.6 * radius / (2 * STEP_MM)
    # Half the resolution will do. The margin lets the ball pass where the scan ends close to the bone.
    margin = int(ball) + 1
    half = np.pad(ndimage.maximum_filter(bone, 2)[1::2, 1::2, 1::2], margin)
    rooms, _ = ndimage.label(ndimage.distance_transform_edt(~half) > ball)
    depth = (ndimage.distance_transform_edt(rooms != rooms[0, 0, 0]) - ball) * 2 * STEP_MM
    depth = depth[np.ix_(*(margin + np.arange(n) // 2 for n in bone.shape))]

    markers = np.zeros(bone.shape, np.int32)
    markers[((depth < 0) & ~bone) | other] = _OTHER
    markers[(depth > 0.5 * radius) & ~other] = _FEMUR
    band = widened(markers == 0, 1)
    inside = (watershed(voxels, markers, mask=band) == _FEMUR) | (markers == _FEMUR)
    gaps, _ = ndimage.label(~(inside | bone))
    return gaps != np.bincount(gaps.ravel())[1:].argmax() + 1
