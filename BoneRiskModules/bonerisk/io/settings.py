"""What a user can tell the reader about an image file."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from bonerisk.cohort import Scan
from bonerisk.errors import InputError
from bonerisk.settings import Settings, setting

# A cohort can set these for each scan, in columns of the same names.
PER_SCAN = ("spacing", "unit", "series", "segment")


@dataclass(frozen=True, kw_only=True)
class ReadSettings(Settings):
    spacing: tuple[float, ...] | None = setting(
        None,
        "Voxel size (mm)",
        "One size in mm, or three (x,y,z). Replaces what the file says.",
        low=1e-5,
        high=100,
    )
    unit: Literal["grey", "hu", "scanco-native", "mg-ha", "mg-k2hpo4"] | None = setting(
        None, "Unit", "What the voxel values mean, where the file does not say."
    )
    series: str | None = setting(None, "DICOM series", "The series number, where a folder holds several.")
    fill_gaps: bool = setting(
        False, "Fill missing slices", "Interpolate a DICOM series' missing slices. Each one can shift the results."
    )
    segment: str | None = setting(
        None, "Segment", "Where a mask holds several: a segment's name or label value, or all."
    )

    def __post_init__(self) -> None:
        advice = "Give --spacing as one size in mm or three, with decimal points: 0.02 or 0.1,0.1,0.2."
        # Decimal commas would otherwise be reported as a size of 0.
        if isinstance(self.spacing, str) and self.spacing.count(",") not in (0, 2):
            raise InputError(advice)
        super().__post_init__()
        if self.spacing is not None and len(self.spacing) not in (1, 3):
            raise InputError(advice)

    def for_scan(self, scan: Scan) -> Self:
        """These settings, with what the scan's own row of the cohort says."""
        own: dict[str, Any] = {name: scan.fields[name] for name in PER_SCAN if scan.fields.get(name)}
        return replace(self, **own)
