"""The head, neck axis and shaft of a segmented femur, and the regions that they define."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from bonerisk.hip.heads import Head
from bonerisk.image import Image, Segment
from bonerisk.imaging.morphology import enclosed
from bonerisk.imaging.motions import carry, unit
from bonerisk.imaging.sampling import points_of, sample

NECK_WIDTH_MM = 15.0
# The lesser trochanter ends about this many head radii below the place where neck and shaft axes cross.
_BASE_RADII = 1.45
HEAD, NECK, TROCHANTER, INTERTROCHANTER = 1, 2, 3, 4
REGIONS = (
    Segment(HEAD, "Head", (0.34, 0.71, 0.91)),
    Segment(NECK, "Neck", (0.84, 0.37, 0.0)),
    Segment(TROCHANTER, "Trochanter", (0.0, 0.62, 0.45)),
    Segment(INTERTROCHANTER, "Intertrochanter", (0.94, 0.89, 0.26)),
)
# In head radii from the neck's axis. Beyond it, the slab of a short neck would clip the trochanter's tip.
_NECK_REACH = 1.15
# In head radii below the head's centre: the stretch that gives the shaft's axis, and how much of it must be there
# for the axis to be right to about 3°. Higher up, the lesser trochanter and the calcar bend the sections' line.
_SHAFT_RADII, _STRAIGHT_RADII = (2.0, 4.8), 3.3
# As much as a section just below the lesser trochanter counts.
_ANCHOR_WEIGHT = 0.3
# From one section to the next, an eighth of a head radius lower, real bone keeps more than this share of its area.
_STEEPEST_TAPER = 0.88
_USUAL_ANGLE = np.radians(126)


@dataclass(frozen=True, eq=False)
class Anatomy:
    """A proximal femur's landmarks, in LPS mm.

    Attributes
    ----------
    head, radius
        The sphere that fits the head.
    neck, neck_area
        The centre and the area in mm² of the neck's smallest cross-section.
    shaft, up
        A point on the shaft's axis, and its direction towards the hip.
    length
        How far below the head's centre the shaft is whole.
    """

    head: np.ndarray
    radius: float
    neck: np.ndarray
    neck_area: float
    shaft: np.ndarray
    up: np.ndarray
    length: float

    @property
    def neck_axis(self) -> np.ndarray:
        """From the head towards the trochanters."""
        return unit(self.neck - self.head)

    @property
    def lateral(self) -> np.ndarray:
        """Across the shaft and away from the head, in the plane of neck and shaft."""
        return unit(self.neck_axis - self.up * (self.neck_axis @ self.up))

    @property
    def neck_shaft_angle(self) -> float:
        return 180 - float(np.degrees(np.arccos(-self.up @ self.neck_axis)))

    @property
    def base(self) -> float:
        """How far below the head's centre the lesser trochanter ends, and with it all regions."""
        offset = (self.shaft - self.head) @ self.lateral
        crossing = offset * (-self.neck_axis @ self.up) / (self.neck_axis @ self.lateral)
        return float(np.clip(crossing / self.radius + _BASE_RADII, 2.2, 3.6) * self.radius)

    @property
    def lower_end(self) -> float:
        """The depth at which all comparing with this femur stops."""
        return min(self.base, self.length)

    @property
    def has_shaft_axis(self) -> bool:
        """Whether enough shaft is there to measure its direction. Otherwise `up` can be 10° off."""
        return self.length > _STRAIGHT_RADII * self.radius

    def depth(self, points: np.ndarray) -> np.ndarray:
        """How far points lie below the head's centre, along the shaft."""
        return (self.head - points) @ self.up

    def frame(self, side: str) -> np.ndarray:
        """The matrix to LPS from the standard pose: a left femur upright, its head at the origin.

        Its axes run lateral, posterior and up. For a right femur it mirrors.
        """
        posterior = np.cross(self.up, self.lateral) * (1 if side == "left" else -1)
        matrix = np.eye(4)
        matrix[:3] = np.column_stack([self.lateral, posterior, self.up, self.head])
        return matrix

    def moved(self, rigid: np.ndarray) -> "Anatomy":
        head, neck, shaft = carry(rigid, np.array([self.head, self.neck, self.shaft]))
        return replace(self, head=head, neck=neck, shaft=shaft, up=rigid[:3, :3] @ self.up)

    def regions(self, points: np.ndarray) -> np.ndarray:
        """The label in `REGIONS` of each point of the femur, and 0 for the shaft below them."""
        axis, from_neck = self.neck_axis, points - self.neck
        along = from_neck @ axis
        above_axis = from_neck @ (self.up - axis * (self.up @ axis)) > 0
        labels = np.where(above_axis, TROCHANTER, INTERTROCHANTER).astype(np.uint8)
        near_axis = _squared(from_neck) - along**2 < (_NECK_REACH * self.radius) ** 2
        labels[near_axis & (along < NECK_WIDTH_MM / 2)] = NECK
        in_head = _squared(points - self.head) < (1.35 * self.radius) ** 2
        labels[(near_axis | in_head) & (along < -NECK_WIDTH_MM / 2)] = HEAD
        return labels * (self.depth(points) < self.base)


def find_anatomy(mask: Image, head: Head) -> Anatomy | None:
    """The landmarks of the bone in `mask`, or None if it has no neck that leads away from `head`."""
    points = points_of(mask) - head.centre
    radial = np.sqrt(_squared(points)) / head.radius
    collar = points[(radial > 1.15) & (radial < 1.45)]
    if not len(collar) or radial.max() < 2:
        return None
    neck, area = _narrowest(points[radial < 2.4], unit(collar.mean(axis=0)), head.radius)
    # The shaft leaves the neck's axis towards the farthest bone, at first guess by the usual angle.
    axis = unit(neck)
    across = unit(np.cross(axis, points[radial > radial.max() - 0.4].mean(axis=0)))
    down = np.sin(_USUAL_ANGLE) * np.cross(across, axis) - np.cos(_USUAL_ANGLE) * axis
    shaft, up, length = _shaft(mask, head, head.centre + _metaphysis(points, axis, across, head.radius), -down)
    return Anatomy(head.centre, head.radius, head.centre + neck, area * mask.voxel_volume, shaft, up, length)


def posterior_bulge(points: np.ndarray, anatomy: Anatomy, side: str) -> float:
    """How far the trochanters reach behind the neck rather than before it, in head radii, if this is that side.

    Both trochanters and the crest between them lie behind, so a negative value speaks for the other side.
    """
    standard = carry(np.linalg.inv(anatomy.frame(side)), points)
    labels = anatomy.regions(points)
    behind = standard[labels >= TROCHANTER, 1]
    return float(np.percentile(behind, [0.5, 99.5]).sum() / anatomy.radius) if behind.size else 0.0


def shortfall(mask: Image, anatomy: Anatomy) -> float:
    """How many mm of shaft a bone lacks above its base, on average across it, since a scan may end askew."""
    depths = np.linspace(anatomy.lower_end, anatomy.base, 9)
    areas = _sections(mask, anatomy.head, anatomy.radius, anatomy.shaft, anatomy.up, depths)[0].sum(axis=(1, 2))
    return float(np.ptp(depths) * (1 - areas.mean() / max(areas[0], 1)))


def _squared(vectors: np.ndarray) -> np.ndarray:
    """The squared lengths along the last axis."""
    return np.einsum("...i,...i", vectors, vectors)


def _narrowest(points: np.ndarray, axis: np.ndarray, radius: float) -> tuple[np.ndarray, float]:
    """The centre of the smallest section across the line to it from the origin, and its points per mm."""
    edges = np.arange(0.3 * radius, 2.2 * radius, 0.5)
    places = edges[:-1] + 0.25
    allowed = (places > 0.8 * radius) & (places < 1.8 * radius)
    for _ in range(6):
        along = points @ axis
        near = _squared(points) - along**2 < (_NECK_REACH * radius) ** 2
        areas = ndimage.gaussian_filter1d(np.histogram(along[near], edges)[0] / 0.5, 3, mode="nearest")[allowed]
        # A neck is nearly as narrow over some length, so a plain minimum would jump about with noise.
        place = np.average(places[allowed], weights=np.exp(-(areas - areas.min()) / (0.03 * areas.min() + 1)))
        weights = near * np.exp(-0.5 * ((along - place) / 2.5) ** 2) + 1e-12
        axis = unit(weights @ points)
    return axis * place, float(areas.min())


def _metaphysis(points: np.ndarray, axis: np.ndarray, across: np.ndarray, radius: float) -> np.ndarray:
    """A point between the trochanters that the shaft's axis passes within about 3 mm, found without the shaft.

    It lies a fixed way in from the lateral cortex, however long the neck is.
    """
    along = points @ axis / radius
    aside = np.sqrt(np.maximum(_squared(points) / radius**2 - along**2, 0))
    middle = along[aside < 0.2].max(initial=2) - 1.15
    body = points[(abs(along - middle) < 0.25) & (aside < 1.6)]
    centre = body.mean(axis=0) if len(body) else axis * middle * radius
    # The shaft lies farther behind the neck than the bulk of this bone does.
    return centre + 0.5 * across * (centre @ across)


def _shaft(mask: Image, head: Head, anchor: np.ndarray, up: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The line through the largest circles that fit the shaft's sections, which the lesser trochanter cannot pull.

    Returns a point, the way up, and the shaft's whole length. Where a scan ends just below that trochanter,
    only `anchor` keeps the line from swinging.
    """
    radius, point, length = head.radius, anchor, 0.0
    depths = np.arange(1.6, 5.6, 0.125) * radius
    for _ in range(4):
        sections, planes = _sections(mask, head.centre, radius, point, up, depths)
        length = _whole_length(sections, depths)
        top, bottom = min(_SHAFT_RADII[0] * radius, length - 0.5 * radius), min(_SHAFT_RADII[1] * radius, length)
        used = (depths > top) & (depths <= bottom)
        if not sections[used].any(axis=(1, 2)).all():
            break
        centres = np.vstack([anchor, _circle_centres(sections[used], planes[used])])
        # The lower a section, the rounder it is, and the more it counts.
        weights = np.r_[_ANCHOR_WEIGHT, (depths[used] / radius - 1.8).clip(0.1) ** 4]
        point = np.average(centres, axis=0, weights=weights)
        way = np.linalg.eigh(np.cov(centres.T, aweights=weights, bias=True))[1][:, -1]
        up = way * np.sign(way @ up)
    return point, up, length


def _sections(
    mask: Image, head: np.ndarray, radius: float, point: np.ndarray, up: np.ndarray, depths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Squares across the line through `point`, at depths below the head: the bone with its canal, and their points."""
    first, across = unit(np.cross(up, np.eye(3)[abs(up).argmin()])), np.linspace(-1.4, 1.4, 35) * radius
    square = across[:, None, None] * first + across[:, None] * np.cross(up, first)
    planes = (point + np.outer((head - point) @ up - depths, up))[:, None, None] + square
    sections = sample(mask, planes) > 0.5
    return sections | enclosed(sections, 0), planes


def _circle_centres(sections: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Each section's deepest place, softened by a high power so that it lies between pixels."""
    # A huge step between sections keeps the distances within each.
    inward = ndimage.distance_transform_edt(np.pad(sections, ((0,), (1,), (1,))), (1e3, 1, 1))[:, 1:-1, 1:-1]
    weights = inward**6
    return np.einsum("sij,sijk->sk", weights / weights.sum(axis=(1, 2), keepdims=True), planes)


def _whole_length(sections: np.ndarray, depths: np.ndarray) -> float:
    """The depth of the last section above a cut or ragged end, where the area falls faster than bone tapers."""
    areas = sections.sum(axis=(1, 2))
    (ended,) = np.nonzero(areas < 0.3 * areas[:4].mean() + 1)
    if not ended.size:
        return float(depths[-1])
    last = max(ended[0] - 1, 0)
    while last > 0 and areas[last] < _STEEPEST_TAPER * areas[last - 1]:
        last -= 1
    return float(depths[last])
