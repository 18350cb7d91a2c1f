"""What a user can tell the reader about an image file."""

from dataclasses import dataclass
from typing import Literal

from bonerisk.errors import InputError
from bonerisk.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class ReadSettings(Settings):
    spacing: tuple[float, ...] | None = setting(
        None,
        "Voxel size",
        "One size in mm, or three (x,y,z). Replaces what the file says.",
        low=1e-5,
        high=100,
    )
    unit: Literal["grey", "hu", "scanco-native", "mg-ha", "mg-k2hpo4"] | None = setting(
        None, "Unit", "What the voxel values mean, where the file does not say."
    )
    series: str | None = setting(None, "DICOM series", "The series number, where a folder holds several.")
    segment: str | None = setting(None, "Segment", "The segment's name or label value, where a mask holds several.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.spacing is not None and len(self.spacing) not in (1, 3):
            raise InputError("Give --spacing as one size in mm or three, with decimal points: 0.1,0.1,0.2.")
