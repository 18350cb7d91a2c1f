"""Signs that a scale or a facing is wrong, or that points were not placed as those of the normal tables were."""

from collections.abc import Mapping

import numpy as np

from bonerisk.spine.geometry import Spines, depths, heights, mean, median, wedge_angles
from bonerisk.spine.ratios import FEWEST_NORMALS

# A spine's median posterior height over depth. People's lie between 0.7 and 1.1.
_HUMAN_PROPORTION = (0.55, 1.3)
# In normal SDs. Fractures are too few to move a cohort's median this far.
_SHIFTED = 1
# Bodies are lower in front and discs behind, by 5° to 9° together. No spine of 2,485 was this far the other way.
_REVERSED_DEG, _FEWEST_DISCS = -3, 2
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
    """Front and back mistaken throughout is geometrically sound, and hides every wedge."""
    gaps = np.subtract(*wedge_angles(spines.points))
    found = np.flatnonzero((mean(gaps) < _REVERSED_DEG) & (np.isfinite(gaps).sum(axis=1) >= _FEWEST_DISCS))
    names = ", ".join(spines.annotations[spine].title for spine in found[:_MOST_NAMED])
    names += f" and {len(found) - _MOST_NAMED:,} more" * (len(found) > _MOST_NAMED)
    return [f"Anterior and posterior look swapped throughout, which spoils every figure. Check {names}."] * bool(names)


def placement_doubts(values: Mapping[str, np.ndarray]) -> list[str]:
    """Whether a whole cohort's ratios are off the normal tables, as those from a CT's middle slice are."""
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
