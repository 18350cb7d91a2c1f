"""The head, neck axis and shaft of a segmented femur, and the regions that they define."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from bonerisk.hip.heads import Head
from bonerisk.image import Image, Segment
from bonerisk.imaging.morphology import enclosed
from bonerisk.imaging.motions import carry, unit
from bonerisk.imaging.sampling import sample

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
# The stretch that gives the shaft's axis, in head radii below the head's centre.
_SHAFT_RADII = (2.0, 4.8)
_ANCHOR_WEIGHT = 3.0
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
    def is_whole(self) -> bool:
        """Whether the femur is there down to its base, near enough."""
        return self.length > self.base - 0.3 * self.radius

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
        # The slab of a short neck would clip the trochanter's tip.
        near_axis = (from_neck**2).sum(axis=-1) - along**2 < (1.15 * self.radius) ** 2
        labels[near_axis & (along < NECK_WIDTH_MM / 2)] = NECK
        in_head = np.linalg.norm(points - self.head, axis=-1) < 1.35 * self.radius
        labels[(near_axis | in_head) & (along < -NECK_WIDTH_MM / 2)] = HEAD
        return labels * (self.depth(points) < self.base)


def find_anatomy(mask: Image, head: Head) -> Anatomy | None:
    """The landmarks of the bone in `mask`, or None if it has no neck that leads away from `head`."""
    points = mask.points(np.argwhere(mask.voxels)) - head.centre
    radial = np.linalg.norm(points, axis=1) / head.radius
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


def _narrowest(points: np.ndarray, axis: np.ndarray, radius: float) -> tuple[np.ndarray, float]:
    """The centre of the smallest section across the line to it from the origin, and its points per mm."""
    edges = np.arange(0.3 * radius, 2.2 * radius, 0.5)
    places = edges[:-1] + 0.25
    allowed = (places > 0.8 * radius) & (places < 1.8 * radius)
    for _ in range(6):
        along = points @ axis
        near = (points**2).sum(axis=1) - along**2 < (1.15 * radius) ** 2
        areas = ndimage.gaussian_filter1d(np.histogram(along[near], edges)[0] / 0.5, 3, mode="nearest")[allowed]
        # A neck is nearly as narrow over some length, so a plain minimum would jump about with noise.
        place = np.average(places[allowed], weights=np.exp(-(areas - areas.min()) / (0.03 * areas.min() + 1)))
        weights = near * np.exp(-0.5 * ((along - place) / 2.5) ** 2) + 1e-12
        axis = unit(weights @ points)
    return axis * place, float(areas.min())


def _metaphysis(points: np.ndarray, axis: np.ndarray, across: np.ndarray, radius: float) -> np.ndarray:
    """A point between the trochanters that the shaft's axis passes within about 3 mm, found without the shaft."""
    along = points @ axis
    aside = np.sqrt(np.maximum((points**2).sum(axis=1) - along**2, 0))
    cortex = along[aside < 0.2 * radius].max(initial=2 * radius)
    body = points[(along > 0.5 * cortex) & (along < 0.67 * cortex) & (aside < 1.6 * radius)]
    centre = body.mean(axis=0) if len(body) else axis * cortex
    # The shaft lies farther behind the neck than the bulk of this bone does.
    return centre + 0.7 * across * (centre @ across)


def _shaft(mask: Image, head: Head, anchor: np.ndarray, up: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The line through the largest circles that fit the shaft's sections, which the lesser trochanter cannot pull.

    Where a scan ends just below that trochanter, only `anchor` keeps the line from swinging.
    """
    solid = mask.with_voxels(mask.voxels.astype(np.float32))
    radius, point, length = head.radius, anchor, 0.0
    across, depths = np.linspace(-1.4, 1.4, 35) * radius, np.arange(1.6, 5.6, 0.125) * radius
    for _ in range(4):
        first = unit(np.cross(up, np.eye(3)[abs(up).argmin()]))
        plane = across[:, None, None] * first + across[:, None] * np.cross(up, first)
        levels = point + np.outer((head.centre - point) @ up - depths, up)
        sections = np.nan_to_num(sample(solid, levels[:, None, None] + plane)) > 0.5
        sections |= enclosed(sections, 0)
        length = _whole_length(sections, depths)
        used = (depths <= min(length, _SHAFT_RADII[1] * radius)) & (
            depths > min(_SHAFT_RADII[0] * radius, length - 0.5 * radius)
        )
        if not sections[used].any(axis=(1, 2)).all():
            break
        # A huge step between sections keeps the distances within each.
        inward = ndimage.distance_transform_edt(np.pad(sections[used], ((0,), (1,), (1,))), (1e3, 1, 1))[:, 1:-1, 1:-1]
        centres = levels[used] + np.tensordot(inward**6, plane, 2) / (inward**6).sum(axis=(1, 2))[:, None]
        # The lower a section, the rounder it is, and the more it counts.
        weights = np.r_[_ANCHOR_WEIGHT, (depths[used] / radius - 1.3) ** 4]
        centres = np.vstack([anchor, centres])
        point = np.average(centres, axis=0, weights=weights)
        way = np.linalg.eigh(np.cov(centres.T, aweights=weights, bias=True))[1][:, -1]
        up = way * np.sign(way @ up)
    return point, up, length


def _whole_length(sections: np.ndarray, depths: np.ndarray) -> float:
    """The depth of the last section above a cut or ragged end, where the area falls faster than bone tapers."""
    areas = sections.sum(axis=(1, 2))
    (ended,) = np.nonzero(areas < 0.3 * areas[:4].mean() + 1)
    if not ended.size:
        return float(depths[-1])
    last = max(ended[0] - 1, 0)
    while last > 0 and areas[last] < 0.88 * areas[last - 1]:
        last -= 1
    return float(depths[last])
