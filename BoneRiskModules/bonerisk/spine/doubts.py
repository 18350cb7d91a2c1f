"""Signs that a scale or a facing is wrong, or that points were not placed as those of the normal tables were."""

from collections.abc import Mapping

import numpy as np

from bonerisk.spine.faults import REVERSED_DEG, forward_wedging
from bonerisk.spine.geometry import depths, heights, median
from bonerisk.spine.ratios import FEWEST_NORMALS
from bonerisk.spine.spines import Spines

# A spine's median posterior height over depth. People's lie between 0.7 and 1.1.
_HUMAN_PROPORTION = (0.55, 1.3)
# In normal SDs. Fractures are too few to move a cohort's median this far.
_SHIFTED = 1
_MOST_NAMED = 10


def scale_doubts(spines: Spines) -> list[str]:
    proportion = median(heights(spines.points)[..., 2] / depths(spines.points))
    distorted = (proportion < _HUMAN_PROPORTION[0]) | (proportion > _HUMAN_PROPORTION[1])
    missized = np.isfinite(proportion) & ~spines.in_mm & [item.unit == "mm" for item in spines.annotations]
    doubts = {
        "far flatter or taller than a human one. If the pixels are not square, give --spacing": distorted,
        "not of human size in mm, so the unit counts as unknown. Check the pixel size": missized,
    }
    return [
        f"{'This spine is' if len(found) == 1 else f'{found.sum():,} of the spines are'} {text}."
        for text, found in doubts.items()
        if found.any()
    ]


def facing_doubts(spines: Spines) -> list[str]:
    """The spines that are wedged the wrong way round, and were not refused for it."""
    found = np.flatnonzero(forward_wedging(spines.points) < REVERSED_DEG)
    names = ", ".join(spines.annotations[spine].title for spine in found[:_MOST_NAMED])
    names += f" and {len(found) - _MOST_NAMED:,} more" * (len(found) > _MOST_NAMED)
    return [f"Wedged the wrong way round, so check which points are anterior: {names}."] if names else []


def placement_doubts(values: Mapping[str, np.ndarray]) -> list[str]:
    """Whether a whole cohort's ratios are off the normal tables, as when its corners are placed by another rule."""
    notes = []
    for name in ("wedge", "biconcave"):
        by_spine = median(values[f"{name}_z"])
        if np.isfinite(by_spine).sum() >= FEWEST_NORMALS and abs(shift := median(by_spine)) > _SHIFTED:
            notes.append(
                f"The typical {name} ratio here is {abs(shift):.1f} SD {'below' if shift < 0 else 'above'} normal. "
                "If that comes from the kind of image or of placing, the counts of fractures are "
                f"too {'high' if shift < 0 else 'low'}. Give your own controls with --normals, and go by mccloskey."
            )
    return notes
