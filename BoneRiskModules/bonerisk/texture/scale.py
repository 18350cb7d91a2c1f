"""The size of a pixel in the patient: magnification, and one size for a whole cohort."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from bonerisk.cohort import Scan
from bonerisk.errors import BoneRiskError, InputError
from bonerisk.image import Image
from bonerisk.io import ReadSettings, read_header
from bonerisk.progress import Progress
from bonerisk.texture.settings import FeatureSettings

Scaled = TypeVar("Scaled", bound=FeatureSettings)
AT_THE_DETECTOR = "at the detector"
_SOURCES = {"patient": "from the file, in the patient", "user": "given", "file": "from the file"}
_MOST_NAMED = 5
# Pixel sizes that agree to this share are the same.
SAME_SIZE = 0.005
# Pixels this much coarser than the analysis pixel lack detail that the papers' features read, or are refused.
NOTABLY_COARSER, MOST_COARSER = 1.1, 2.0


@dataclass(frozen=True)
class Projection:
    """What an image says of its scale. `sid` and `sod` are the source's distances to image and object, in mm."""

    pixel: float | None
    source: str
    sid: float | None
    sod: float | None

    @classmethod
    def of(cls, image: Image) -> Self:
        sid, sod = (float(image.acquisition.get(key) or 0) or None for key in ("sid_mm", "sod_mm"))
        steps = [step for step, length in zip(image.step, image.shape, strict=True) if length > 1]
        pixel = max(image.spacing[:2] if len(steps) != 2 else steps) if image.has_spacing else None
        source = str(image.acquisition.get("spacing_source", "file"))
        return cls(pixel, source, sid, sod if sid and sod and 0 < sod <= sid else None)

    def shrinkage(self, sod_line: Sequence[float] | None) -> tuple[float, str]:
        """What turns the image's own spacing into that in the patient, and where the scale comes from."""
        if self.source != "detector":
            return 1.0, _SOURCES.get(self.source, self.source)
        if self.sid and self.sod:
            return self.sod / self.sid, "corrected by the source distances"
        if self.sid and sod_line and 0 < (sod := sod_line[0] * self.sid + sod_line[1]) <= self.sid:
            return sod / self.sid, "corrected by a predicted object distance"
        return 1.0, AT_THE_DETECTOR


def fit_sod_line(projections: Sequence[Projection]) -> tuple[float, float] | None:
    """Slope and intercept of object distance against image distance. With one image distance, a plain ratio."""
    known = np.array([(item.sid, item.sod) for item in projections if item.sid and item.sod])
    if not len(known):
        return None
    sid, sod = known.T
    slope, intercept = np.polyfit(sid, sod, 1) if np.ptp(sid) > 0.01 * sid.mean() else ((sod / sid).mean(), 0)
    return round(float(slope), 6), round(float(intercept), 3)


def settle_scale(
    settings: Scaled, scans: Sequence[Scan], reading: ReadSettings, progress: Progress, reads_pixels: bool = True
) -> Scaled:
    """Fill in the distance line and the analysis pixel, from the scans' headers. They have sizes all or none.

    That pixel is the median. For features that read the pixels themselves, it is the coarsest where that is notably
    coarser, since fine pixels can be joined but coarse ones not split.
    """
    projections = []
    for number, scan in enumerate(scans):
        progress(number / len(scans), "Reading pixel sizes")
        # If it cannot be read, its own row will give the reason.
        with suppress(BoneRiskError):
            projections.append((scan.title, Projection.of(read_header(scan.files["image"], reading.for_scan(scan)))))
    unknown = [name for name, item in projections if item.pixel is None]
    if unknown and len(unknown) < len(projections):
        listed = ", ".join(unknown[:_MOST_NAMED]) + (", …" if len(unknown) > _MOST_NAMED else "")
        raise InputError(
            f"{len(unknown):,} of {len(projections):,} images state no pixel size ({listed}), and the others do. "
            "Give theirs in mm in a spacing column, or add --in-pixels if all share one detector and set-up."
        )
    line = settings.sod_line or fit_sod_line([item for _, item in projections])
    sizes = sorted(item.pixel * item.shrinkage(line)[0] for _, item in projections if item.pixel)
    if settings.pixel_size or not sizes:
        return replace(settings, sod_line=line)
    # An actual size rather than the mean of two, so that as few images as possible are interpolated.
    median = sizes[len(sizes) // 2]
    coarsest = max(size for size in sizes if size <= MOST_COARSER * median * (1 + SAME_SIZE))
    size = coarsest if reads_pixels and coarsest > NOTABLY_COARSER * median else median
    return replace(settings, sod_line=line, pixel_size=float(f"{size:.6g}"))
