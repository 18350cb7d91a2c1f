"""What `restore` must know of the scanner: its blur, and the levels of marrow and bone."""

import math
from dataclasses import dataclass
from typing import Any

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
# Back-projection's blur has shorter tails than a Gaussian, so a Gaussian fitted to it is some 15% too narrow at half
# height. Undoing too little blur also harms more than undoing too much. A fitted width is multiplied by this.
FIT_WIDENING = 1.15
# In mm. Past this, the restored mask overlaps the truth no better than a threshold's does.
_WIDEST_TRACED_BLUR = 0.8
# The share by which BV/TV was off at worst in simulation, with the true levels given.
_OWN_ERROR = 0.05


@dataclass(frozen=True)
class Scanner:
    """The blur's FWHM along (x, y, z) in mm, the voxel values of marrow and bone, and the source of each.

    `marrow_error` is how far an estimated marrow level may be off, in voxel values.
    """

    blur_fwhm: tuple[float, ...]
    marrow: float
    bone: float
    blur_source: str = "given"
    marrow_source: str = "given"
    bone_source: str = "given"
    marrow_error: float = 0.0

    @property
    def contrast(self) -> float:
        return self.bone - self.marrow

    @property
    def mean_blur(self) -> float:
        """The geometric mean of the three widths, rounded so that three equal ones give that width."""
        return round(math.prod(self.blur_fwhm) ** (1 / 3), 6)

    def row(self, bv_tv: float) -> dict[str, Any]:
        """The cells for results.csv, with the range that the marrow level's error leaves of that BV/TV."""
        error = self.marrow_error / self.contrast or math.nan
        return {
            "bv_tv_low": max((1 - _OWN_ERROR) * (bv_tv - error) / (1 - error), 0.0),
            "bv_tv_high": (1 + _OWN_ERROR) * (bv_tv + error) / (1 + error),
            **{f"blur_{axis}_mm": width for axis, width in zip("xyz", self.blur_fwhm, strict=True)},
            "marrow_level": self.marrow,
            "marrow_level_error": self.marrow_error or math.nan,
            "bone_level": self.bone,
            "restore_inputs": f"blur: {self.blur_source}; marrow: {self.marrow_source}; bone: {self.bone_source}",
        }

    @property
    def options(self) -> str:
        """The command-line options that describe this scanner, with the levels to four digits of the contrast."""
        blur = ",".join(f"{width:.3g}" for width in self.blur_fwhm)
        digits = 3 - math.floor(math.log10(self.contrast))
        # Adding zero turns -0 into 0.
        marrow, bone = (round(level, digits) + 0.0 for level in (self.marrow, self.bone))
        return f"--blur-fwhm {blur} --marrow={marrow:g} --bone={bone:g}"

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if self.marrow_error:
            notes.append(
                "The marrow level is an estimate, so BV/TV may lie anywhere from bv_tv_low to bv_tv_high. "
                "Give --marrow if you know it."
            )
        if self.mean_blur > _WIDEST_TRACED_BLUR:
            notes.append(
                f"At {self.mean_blur:.2g} mm, the blur hides where single trabeculae lie. Trust neither the "
                "mask nor the indices of its shape, and BV/TV only as far as the two levels are right."
            )
        return tuple(notes)
