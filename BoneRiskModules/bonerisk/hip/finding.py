"""From a CT to its proximal femurs, each with its side, or to the reason why there is none to measure."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from bonerisk.grid import bounding_box, resample
from bonerisk.hip import masks, screening
from bonerisk.hip.anatomy import Anatomy, find_anatomy, posterior_bulge
from bonerisk.hip.femur import SIDES, Femur, FemurError
from bonerisk.hip.heads import Head, find_heads
from bonerisk.hip.segmentation import Levels, levels_around, segment_femur, surroundings
from bonerisk.image import Image
from bonerisk.imaging.sampling import points_of

_MOST_TRIES = 6
# No two hips' heads lie closer, in head radii, so a sphere this near a femur's is part of the same hip.
_SAME_HIP_RADII = 4.0
# Real femurs bulge 0.3 to 0.9 head radii behind.
_CLEAR_BULGE = 0.2
# The cosine from which a femur's axes count as pointing along the patient's.
_ALONG = 0.3
# A mask is searched as if it were a scan of bone of this even value.
_MASK_HU = np.int16(300)
# Of the working copy that a femur keeps: room for a registration to move in.
_MARGIN_VOXELS = 7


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
        elif result.side == side:
            return [result]
        else:
            found[result.side] = result
        if len(found) == len(SIDES):
            break
    if not found:
        raise FemurError(_joined(problems) or screening.why_no_femur(scan, mask is not None))
    return _without_stated_side([found[name] for name in SIDES if name in found], side, _joined(problems))


def _joined(problems: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(problems))


def _unoriented(scan: Image, side: str | None, mask: np.ndarray | None) -> Femur:
    """The femur of a stack of pictures, which shows the other side if its slices are in reverse order."""
    cause = "The file does not record its orientation, so left cannot be told from right."
    if side is None:
        raise FemurError(f"{cause} Give the side with --side.")
    results = list(_search(scan, mask))
    femurs = [result for result in results if isinstance(result, Femur)]
    if not femurs:
        raise FemurError(_joined(map(str, results)) or screening.why_no_femur(scan, mask is not None))
    if len(results) > 1:
        raise FemurError(f"{cause} Give a mask of the {side} femur alone.")
    if femurs[0].side != side:
        raise FemurError(
            f"The femur is shaped like a {femurs[0].side} one. The side is wrong, or the slices are in reverse order."
        )
    return replace(femurs[0], doubt=cause)


def _without_stated_side(femurs: list[Femur], side: str | None, problems: str) -> list[Femur]:
    """Settle a search in which the user named no side, or not that of the one femur that was found."""
    first = femurs[0]
    if doubt := next((femur.doubt for femur in femurs if femur.doubt), ""):
        if side is None:
            raise FemurError(" ".join(filter(None, [doubt, problems, "Give the side with --side."])))
        if problems:
            raise FemurError(f"{doubt} {problems}")
        return [replace(first, side=side)]
    if side is not None:
        causes = problems or "The side is wrong, or it is broken or cut off."
        raise FemurError(f"A {first.side} femur was found, and no {side} one to measure. {causes}")
    if len(femurs) == 1 and problems:
        return [replace(first, remarks=(f"Only the {first.side} femur was measured. {problems}",))]
    return femurs


def _search(scan: Image, mask: np.ndarray | None) -> Iterator[Femur | str]:
    """Yield each hip's femur, or what is wrong with it."""
    given, heads = None, find_heads(scan)
    if mask is not None:
        if not mask.any():
            raise FemurError("The mask is empty.")
        given = scan.with_voxels(mask.astype(bool, copy=False)).crop(bounding_box(mask, 8 / scan.step))
        heads = [masks.head_in_scan(head, heads) for head in find_heads(given.with_voxels(given.voxels * _MASK_HU))]
    femurs: list[Femur] = []
    problems: list[tuple[Head, str]] = []

    def is_new(head: Head) -> bool:
        return not any(_is_part_of(head, femur.anatomy) for femur in femurs)

    for head in islice(filter(is_new, heads), _MOST_TRIES):
        result = _examine(scan, head, given and masks.own_part(given, head))
        if isinstance(result, Femur):
            femurs.append(result)
            yield screening.femur_problem(scan, result) or result
        elif result:
            problems.append((head, result))
    # A sphere with a problem may turn out to be a mere part of a hip that has none.
    yield from (problem for head, problem in problems if is_new(head))


def _is_part_of(sphere: Head, anatomy: Anatomy) -> bool:
    """Whether a sphere lies near a femur's head, or in its shaft."""
    from_head = np.linalg.norm(sphere.centre - anatomy.head) / anatomy.radius
    from_shaft = np.linalg.norm(np.cross(sphere.centre - anatomy.shaft, anatomy.up)) / anatomy.radius
    return bool(from_head < _SAME_HIP_RADII or from_shaft < 2)


def _examine(scan: Image, head: Head, given: Image | None) -> Femur | str | None:
    """The femur of a sphere, or its problem, or None if the sphere was most likely no head."""
    working = surroundings(scan, head)
    levels = levels_around(working, head)
    if problem := screening.head_problem(scan, head, levels, given is not None):
        return problem
    femur = _automatic(working, head, levels)
    if given:
        outlines = masks.corrected(scan, given, working, levels.muscle, femur)
        femur = _femur_of(outlines[0], working, head, levels) if outlines else None
        femur = replace(femur, given=given, outline=outlines[1]) if femur and outlines else None
    return _with_side(femur) if femur else screening.why_no_neck(scan, head)


def _automatic(working: Image, head: Head, levels: Levels) -> Femur | None:
    for mask in segment_femur(working, head, levels):
        femur = _femur_of(mask, working, head, levels)
        if femur and (head.coverage > screening.SURE_HEAD or screening.is_smooth(femur)):
            return femur
    return None


def _femur_of(mask: Image, working: Image, head: Head, levels: Levels) -> Femur | None:
    """The bone in a mask on the working grid, as yet without a side, if it has a femur's proportions."""
    if not mask.voxels.any():
        return None
    mask = mask.crop(bounding_box(mask.voxels, _MARGIN_VOXELS))
    anatomy = find_anatomy(mask, head)
    if anatomy and screening.looks_like_femur(mask, anatomy):
        return Femur("", anatomy, resample(working, mask, order=0), mask, levels.muscle)
    return None


def _with_side(femur: Femur) -> Femur | None:
    """Derive the side twice: from the way the neck points in the scan's frame, and from the bone's own twist.

    A bone that shows neither is no femur, unless the user has outlined it.
    """
    anatomy = femur.anatomy
    bulge = posterior_bulge(points_of(femur.mask), anatomy, "left")
    by_shape = SIDES[int(bulge < 0)] if abs(bulge) > _CLEAR_BULGE else ""
    is_upright = abs(anatomy.lateral[0]) > _ALONG and anatomy.up[2] > _ALONG
    by_frame = SIDES[int(anatomy.lateral[0] < 0)] if is_upright else ""
    if not (by_shape or by_frame):
        doubt = "Neither the femur's pose nor its shape shows its side."
        return replace(femur, side=SIDES[0], doubt=doubt) if femur.given else None
    if by_shape and by_frame and by_shape != by_frame:
        doubt = (
            f"The femur lies as a {by_frame} one would but is shaped like a {by_shape} one, so the scan's orientation "
            "may be recorded wrongly."
        )
        # Of two femurs in a scan that was recorded the wrong way round, the shape tells which is meant.
        return replace(femur, side=by_shape, doubt=doubt)
    return replace(femur, side=by_shape or by_frame)
