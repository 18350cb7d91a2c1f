"""From a CT to its proximal femurs, each with its side, or to the reason why there is none to measure."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy import ndimage

from bonerisk.errors import InputError
from bonerisk.grid import bounding_box, resample
from bonerisk.hip import screening
from bonerisk.hip.anatomy import Anatomy, find_anatomy, posterior_bulge
from bonerisk.hip.heads import Head, find_heads
from bonerisk.hip.segmentation import Levels, levels_around, segment_femur, surroundings
from bonerisk.image import Image
from bonerisk.imaging.motions import moved
from bonerisk.imaging.sampling import around, offsets

SIDES = ("left", "right")
_MOST_TRIES = 6
# No two hips' heads lie closer, in head radii, so a sphere this near a femur's is part of the same hip.
_SAME_HIP_RADII = 4.0
# Real femurs bulge 0.3 to 0.9 head radii behind.
_CLEAR_BULGE = 0.2


class FemurError(InputError):
    """The scan holds no femur that can be measured. The message names why."""


@dataclass(frozen=True, eq=False)
class Femur:
    """One proximal femur of a scan.

    Attributes
    ----------
    image, mask
        A working copy of the scan around the femur, and the femur on the same grid.
    muscle
        The value of the soft tissue around it.
    given
        The user's own segment of this femur, on the scan's grid, if there was one.
    doubt
        Why the anatomy alone did not settle its side, if it did not.
    """

    side: str
    anatomy: Anatomy
    image: Image
    mask: Image
    muscle: float
    given: Image | None = None
    doubt: str = ""
    remarks: tuple[str, ...] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know."""
        return (*[f"{self.doubt} It was taken as {self.side}, as you said."] * bool(self.doubt), *self.remarks)

    @property
    def solid(self) -> Image:
        """The mask as numbers, to interpolate."""
        return self.mask.with_voxels(self.mask.voxels.astype(np.float32))

    def covers(self, points: np.ndarray) -> np.ndarray:
        """Which LPS points lie above the end of the shaft. Below it a scan may hold nothing but padding."""
        return self.anatomy.depth(points) < self.anatomy.length + 0.25 * self.anatomy.radius

    def standing(self) -> "Femur":
        """The same voxels in the standard pose: as a left femur, upright, its head at the origin."""
        rigid = np.linalg.inv(self.anatomy.frame(self.side))
        return Femur("left", self.anatomy.moved(rigid), moved(self.image, rigid), moved(self.mask, rigid), self.muscle)

    def on_grid(self, scan: Image) -> tuple[tuple[slice, ...], np.ndarray]:
        """The slices of `scan` that hold the femur, and its mask within them."""
        box = around(scan, self.mask.points([[0, 0, 0], np.array(self.mask.shape) - 1]), 0)
        part = scan.crop(box)
        inside = resample(self.solid, part, fill=None).voxels > 0.5
        if self.given is None:
            return box, inside
        # The working mask is coarser than the user's, so it only stands in where theirs has ended.
        own = resample(self.given, part, order=0).voxels
        depth = -offsets(part, self.anatomy.head, self.anatomy.up)
        return box, np.where(depth < _end_of(own, inside, depth, self.anatomy.radius), own, inside)


def find_femurs(scan: Image, side: str | None = None, mask: np.ndarray | None = None) -> list[Femur]:
    """Find and segment the proximal femurs of a CT, the left first.

    Parameters
    ----------
    side
        Only this femur. It is checked against the anatomy, never taken on trust.
    mask
        The user's own segment of one femur or both, on the scan's grid.

    Raises
    ------
    FemurError
        For metal, a femur that the field of view cuts off, the wrong side, no femur, or noise.
    """
    screening.require_ct(scan)
    if scan.acquisition.get("orientation") == "unknown":
        return [_unoriented(scan, side, mask)]
    found: dict[str, Femur] = {}
    problems: list[str] = []
    for result in _search(scan, mask):
        if isinstance(result, str):
            problems.append(result)
        elif result.side in found:
            raise FemurError(f"The scan seems to hold two {result.side} femurs. Crop it to one, or give a mask.")
        else:
            found[result.side] = result
        if side in found or len(found) == len(SIDES):
            break
    if side in found:
        return [found[side]]
    if not found:
        raise FemurError(" ".join(dict.fromkeys(problems)) or screening.why_no_femur(scan, mask is not None))
    return _without_stated_side([found[name] for name in SIDES if name in found], side, list(dict.fromkeys(problems)))


def _unoriented(scan: Image, side: str | None, mask: np.ndarray | None) -> Femur:
    """The femur of a stack of pictures, which shows the other side if its slices are in reverse order."""
    cause = "The file does not record its orientation, so left cannot be told from right."
    if side is None:
        raise FemurError(f"{cause} Give the side with --side.")
    results = list(_search(scan, mask))
    femurs = [result for result in results if isinstance(result, Femur)]
    if not femurs:
        raise FemurError(" ".join(dict.fromkeys(map(str, results))) or screening.why_no_femur(scan, mask is not None))
    if len(results) > 1:
        raise FemurError(f"{cause} Give a mask of the {side} femur alone.")
    if femurs[0].side != side:
        raise FemurError(
            f"The femur is shaped like a {femurs[0].side} one. The side is wrong, or the slices are in reverse order."
        )
    return replace(femurs[0], doubt=cause)


def _without_stated_side(femurs: list[Femur], side: str | None, problems: list[str]) -> list[Femur]:
    """Settle a search in which the user named no side, or not that of the one femur that was found."""
    first = femurs[0]
    if doubts := [femur.doubt for femur in femurs if femur.doubt]:
        if side is None or problems:
            raise FemurError(" ".join([doubts[0], *problems, "Give the side with --side." * (side is None)]).strip())
        return [replace(first, side=side)]
    if side is not None:
        causes = " ".join(problems) or "The side is wrong, or it is broken or cut off."
        raise FemurError(f"A {first.side} femur was found, and no {side} one to measure. {causes}")
    if len(femurs) == 1 and problems:
        return [replace(first, remarks=tuple(f"Only the {first.side} femur was measured. {text}" for text in problems))]
    return femurs


def _search(scan: Image, mask: np.ndarray | None) -> Iterator[Femur | str]:
    """Yield each hip's femur, or what is wrong with it."""
    given = None
    if mask is not None:
        if not mask.any():
            raise FemurError("The mask is empty.")
        given = scan.with_voxels(mask.astype(bool, copy=False)).crop(bounding_box(mask, 8 / scan.step))
    # A mask is searched as if it were a scan of even bone.
    guide = scan if given is None else given.with_voxels(given.voxels * np.int16(300))
    femurs: list[Femur] = []
    problems: list[tuple[Head, str]] = []
    heads = (head for head in find_heads(guide) if not any(_is_part_of(head, femur) for femur in femurs))
    for head in islice(heads, _MOST_TRIES):
        result = _examine(scan, head, given)
        if isinstance(result, Femur):
            femurs.append(result)
            yield screening.femur_problem(scan, result.mask, result.anatomy, result.side) or result
        elif result:
            problems.append((head, result))
    # A sphere with a problem may turn out to be a mere part of a hip that has none.
    yield from (problem for head, problem in problems if not any(_is_part_of(head, femur) for femur in femurs))


def _is_part_of(sphere: Head, femur: Femur) -> bool:
    """Whether a sphere lies near a femur's head, or in its shaft."""
    anatomy = femur.anatomy
    aside = np.linalg.norm(np.cross(sphere.centre - anatomy.shaft, anatomy.up))
    return bool(
        np.linalg.norm(sphere.centre - anatomy.head) < _SAME_HIP_RADII * anatomy.radius or aside < 2 * anatomy.radius
    )


def _examine(scan: Image, head: Head, given: Image | None) -> Femur | str | None:
    image = surroundings(scan, head)
    levels = levels_around(image, head)
    if problem := screening.head_problem(scan, head, levels, given is not None):
        return problem
    own = given and given.with_voxels(_connected(given, head))
    shape = _from_mask(image, head, levels, own) if own else _automatic(image, head, levels)
    if shape is None:
        return screening.why_no_neck(scan, head)
    mask, anatomy = shape
    box = bounding_box(mask.voxels, 7)
    mask = mask.crop(box)
    return _with_side(Femur("", anatomy, resample(image, mask, order=0), mask, levels.muscle, own))


def _automatic(image: Image, head: Head, levels: Levels) -> tuple[Image, Anatomy] | None:
    for mask in segment_femur(image, head, levels):
        anatomy = find_anatomy(mask, head)
        if not (anatomy and screening.looks_like_femur(mask, anatomy)):
            continue
        if head.coverage > screening.SURE_HEAD or screening.is_smooth(mask, anatomy):
            return mask, anatomy
    return None


def _from_mask(image: Image, head: Head, levels: Levels, given: Image) -> tuple[Image, Anatomy] | None:
    """The user's femur, continued down the shaft by our own, so that where it ends does not matter."""
    inside = resample(given.with_voxels(given.voxels.astype(np.float32)), image).voxels > 0.5
    if not inside.any():
        return None
    if automatic := _automatic(image, head, levels):
        ours = resample(automatic[0], image, order=0).voxels
        depth = -offsets(image, head.centre, automatic[1].up)
        above = depth < _end_of(inside, ours, depth, head.radius)
        if np.count_nonzero((inside ^ ours) & above) < 0.4 * np.count_nonzero(inside & above):
            inside = np.where(above, inside, ours)
    mask = image.with_voxels(inside).crop(bounding_box(inside, 10))
    anatomy = find_anatomy(mask, head)
    return (mask, anatomy) if anatomy and screening.looks_like_femur(mask, anatomy) else None


def _connected(given: Image, head: Head) -> np.ndarray:
    """The part of a mask that holds this head, with any marrow that it left out."""
    parts, _ = ndimage.label(given.voxels)
    near = parts[around(given, head.centre, head.radius)]
    own = parts == np.bincount(near.ravel(), minlength=2)[1:].argmax() + 1
    box = bounding_box(own)
    own[box] = ndimage.binary_fill_holes(own[box])
    return own


def _end_of(own: np.ndarray, ours: np.ndarray, depth: np.ndarray, radius: float) -> float:
    """The depth just above which the user's mask starts to fall short of the shaft."""
    edges = np.arange(1.5, 6.1, 0.25) * radius
    shared, whole = (np.histogram(depth[part], edges)[0] for part in (own & ours, ours))
    (short,) = np.nonzero(shared < 0.7 * whole)
    return float(edges[max(short[0] - 1, 0)]) if short.size else np.inf


def _with_side(femur: Femur) -> Femur | None:
    """Derive the side twice: from the way the neck points in the scan's frame, and from the bone's own twist.

    A bone that shows neither is no femur, unless the user has outlined it.
    """
    anatomy = femur.anatomy
    bulge = posterior_bulge(femur.mask.points(np.argwhere(femur.mask.voxels)), anatomy, "left")
    by_shape = SIDES[int(bulge < 0)] if abs(bulge) > _CLEAR_BULGE else None
    upright = abs(anatomy.lateral[0]) > 0.3 and anatomy.up[2] > 0.3
    by_frame = SIDES[int(anatomy.lateral[0] < 0)] if upright else None
    derived = {by_shape, by_frame} - {None}
    if len(derived) == 1:
        return replace(femur, side=by_shape or by_frame or "")
    if not derived and femur.given is None:
        return None
    doubt = (
        f"The femur lies as a {by_frame} one would but is shaped like a {by_shape} one, so the scan's orientation "
        "may be recorded wrongly."
        if derived
        else "Neither the femur's pose nor its shape shows its side."
    )
    # Of two femurs in a scan that was recorded the wrong way round, the shape tells which is meant.
    return replace(femur, side=by_shape or SIDES[0], doubt=doubt)
