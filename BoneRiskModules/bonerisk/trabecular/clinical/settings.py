"""What a user can tell `restore`, the protocol of a simulated scan, and the settings of a comparison."""

from dataclasses import dataclass

from bonerisk.errors import InputError
from bonerisk.settings import SeededSettings, Settings, setting


@dataclass(frozen=True, kw_only=True)
class RestoreSettings(Settings):
    blur_fwhm: tuple[float, ...] | None = setting(
        None,
        "Scanner blur (mm)",
        "For restore: the blur's full width at half maximum in mm, one size or three (x,y,z). "
        "By default it is measured in the scan.",
        low=0.001,
        high=5,
    )
    marrow: float | None = setting(
        None, "Marrow level", "For restore: the voxel value of pure marrow. By default it is read in the marrow spaces."
    )
    bone: float | None = setting(
        None,
        "Bone level",
        "For restore: the voxel value of solid bone. By default it comes from the cortex or the calibration.",
    )
    sensitivity: bool = setting(
        True, "Test sensitivity", "For restore: report how far each index moves if the blur or a level is off."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_sizes(self.blur_fwhm, "--blur-fwhm")
        _require_contrast(self.marrow, self.bone)


@dataclass(frozen=True, kw_only=True)
class Protocol(SeededSettings):
    """A scanner to simulate. The voxels and slices are by default those of Klintström et al. (2017)."""

    blur_fwhm: tuple[float, ...] = setting(
        (0.4,),
        "Scanner blur (mm)",
        "The blur's full width at half maximum in mm, before the slice thickness: one size or three (x,y,z).",
        low=0.001,
        high=5,
    )
    voxel_size: tuple[float, ...] = setting(
        (0.098, 0.098, 0.2), "Scan's voxel size (mm)", "One size in mm, or three (x,y,z).", low=0.001, high=10
    )
    slice_thickness: float = setting(
        0.4, "Slice thickness (mm)", "Each slice averages this many mm along z.", low=0, high=10
    )
    marrow: float = setting(0.0, "Marrow level (HU)", "The voxel value of pure marrow, in HU.")
    bone: float = setting(1800.0, "Bone level (HU)", "The voxel value of solid bone, in HU.")
    noise: float = setting(40.0, "Noise (HU)", "The noise's standard deviation, in HU.", low=0)
    margin: float = setting(
        0.0, "Margin (mm)", "Surround the specimen with this many mm of marrow, as in a water bath.", low=0, high=50
    )
    threshold: float | None = setting(
        None, "Threshold", "The lowest voxel value that is bone in a grey input. By default it is found."
    )
    turn: bool = setting(False, "Turn at random", "Put the specimen in the scanner at a random angle and place.")

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_sizes(self.blur_fwhm, "--blur-fwhm")
        _require_sizes(self.voxel_size, "--voxel-size")
        _require_contrast(self.marrow, self.bone)


@dataclass(frozen=True, kw_only=True)
class ReferenceSettings(Settings):
    reference_threshold: float | None = setting(
        None, "Reference threshold", "The lowest voxel value that is bone in the reference. By default it is found."
    )
    reference_spacing: tuple[float, ...] | None = setting(
        None,
        "Reference voxel size (mm)",
        "One size in mm, or three (x,y,z). Replaces what the reference's file says.",
        low=1e-5,
        high=100,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_sizes(self.reference_spacing, "--reference-spacing")


@dataclass(frozen=True, kw_only=True)
class CorrectSettings(Settings):
    method: str | None = setting(
        None, "Method", "Which of the correction's methods to use. By default restore, or else its first."
    )
    marrow: float | None = setting(
        None, "Marrow level", "For restore: the voxel value of pure marrow. By default it is taken as for the pairs."
    )


def _require_sizes(sizes: tuple[float, ...] | None, option: str) -> None:
    if sizes is not None and len(sizes) not in (1, 3):
        raise InputError(f"Give {option} as one size in mm or three, with decimal points: 0.4,0.4,0.6.")


def _require_contrast(marrow: float | None, bone: float | None) -> None:
    if marrow is not None and bone is not None and bone <= marrow:
        raise InputError(f"The bone level (--bone {bone:g}) must be above the marrow level (--marrow {marrow:g}).")
