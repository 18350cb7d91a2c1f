"""The settings of `texture measure`, `train` and `score`, and Cui et al.'s presets."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

from bonerisk.errors import InputError
from bonerisk.learning.settings import ScoreSettings, TrainSettings
from bonerisk.settings import SeededSettings, Settings, setting

Pipeline = Literal["ensemble", "cui", "kavya"]
CUI_SCALES = ("preset", "scale_unit", "flat_field", "dehaze", "fractal_radii", "entropy_radii", "boxes")
CUI_TRAINING = ("search_scales", "pair_presets", "quick", "rounds", "trials")
_SEARCHED = ("fractal_radii", "entropy_radii", "boxes")
_SELECTIONS = {"ensemble": (), "cui": ("ballot", "preset"), "kavya": ("fisher", "wrapper", "sets", "preset")}


@dataclass(frozen=True)
class Scales:
    """The sizes, in pixels, at which Cui et al.'s features are taken, and their amount of dehazing."""

    flat_field: float
    dehaze: float
    fractal_radii: tuple[int, ...]
    entropy_radii: tuple[int, ...]
    boxes: tuple[int, ...]


PRESETS = {
    "calcaneus": Scales(20, 0.05, (1, 4), (1, 6), (3, 4)),
    "osteopenia-normal": Scales(10, 0.1, (1, 3), (1, 9), (2, 3)),
    "osteoporosis-normal": Scales(10, 0.1, (0, 7), (1, 6), (2, 6)),
    "osteoporosis-osteopenia": Scales(10, 0.1, (1, 4), (1, 7), (2, 3)),
}
# The least and the most that each size may be, in pixels.
_PIXEL_LIMITS = {"flat_field": (2, 200), "fractal_radii": (0, 12), "entropy_radii": (1, 20), "boxes": (2, 32)}
# By the pair of classes, where normal is 0, osteopenia 1 and osteoporosis 2.
LUMBAR_PRESETS = {(0, 1): "osteopenia-normal", (0, 2): "osteoporosis-normal", (1, 2): "osteoporosis-osteopenia"}
# The ensemble's finest wavelength: in mm, in pixels of unknown size, and the fewest pixels that can hold it.
_WAVELENGTH_MM, _WAVELENGTH_PIXELS, _FEWEST_WAVELENGTH_PIXELS = 0.8, 8, 4


@dataclass(frozen=True, kw_only=True)
class RegionSettings(Settings):
    """Which pixels of an image are analysed."""

    slice: int | None = setting(
        None, "Slice", "Which slice of a volume, counted from 0, where the region does not lie in one.", low=0
    )
    levels: str | None = setting(
        None, "Levels", "The vertebrae to take from landmarks: L4, L1-L4 or L2,L4. By default a model's own, or L1-L4."
    )
    mirror: bool = setting(False, "Mirror", "Swap left and right, to face as the others do. Landmarks need none.")
    in_pixels: bool = setting(False, "Work in pixels", "Ignore pixel sizes, for images from one detector and set-up.")


@dataclass(frozen=True, kw_only=True)
class FeatureSettings(Settings):
    """What the features of `measure` depend on."""

    pixel_size: float | None = setting(
        None,
        "Analysis pixel (mm)",
        "Resample to this size in mm. The presets' scales are multiples of it. By default, one that suits every image.",
        low=0.001,
        high=10,
    )
    preset: Literal["calcaneus", "osteopenia-normal", "osteoporosis-normal", "osteoporosis-osteopenia"] = setting(
        "calcaneus", "Preset", "Cui et al.'s scales for the heel, or for one of their three lumbar comparisons."
    )
    scale_unit: Literal["pixels", "mm"] = setting(
        "pixels",
        "Unit of the sizes",
        "Of flat-field σ, the radii and the boxes. Millimetres are rounded to whole pixels.",
    )
    flat_field: float | None = setting(
        None, "Flat-field σ", "Shading wider than this is removed. By default, the preset's.", low=0
    )
    fractal_radii: tuple[float, ...] | None = setting(
        None,
        "Fractal radii",
        "The disc's radius as a count of its widest bins, then as a size. By default, the preset's.",
        low=0,
    )
    entropy_radii: tuple[float, ...] | None = setting(
        None, "Entropy radii", "Of the grey range, then of its entropy. By default, the preset's.", low=0
    )
    boxes: tuple[float, ...] | None = setting(None, "Lacunarity boxes", "Two widths. By default, the preset's.", low=0)
    dehaze: float | None = setting(None, "Dehazing", "Its amount. By default, the preset's.", low=0, high=0.9)
    sod_line: tuple[float, ...] | None = setting(
        None,
        "Object distance line",
        "Slope and intercept in mm that give a missing source-object distance from the source-image distance. "
        "By default, fitted to the images that state both.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("fractal_radii", "entropy_radii", "boxes", "sod_line"):
            if (pair := getattr(self, name)) is not None and len(pair) != 2:
                raise InputError(f"Give --{name.replace('_', '-')} two numbers, with a comma between them.")
        if self.scale_unit == "pixels" or self.pixel_size:
            self.scales(self.pixel_size)

    def scales(self, pixel_size: float | None = None) -> Scales:
        """The preset's, with the given ones in their place, in pixels of `pixel_size` mm."""
        given: dict[str, Any] = {
            name: self._in_pixels(name, pixel_size) for name in _PIXEL_LIMITS if getattr(self, name) is not None
        }
        preset = PRESETS[self.preset]
        scales = replace(preset, dehaze=preset.dehaze if self.dehaze is None else self.dehaze, **given)
        if scales.fractal_radii[1] - scales.fractal_radii[0] < 2:
            raise InputError("--fractal-radii must span at least three sizes, as 1,3 in pixels does.")
        if scales.boxes[0] >= scales.boxes[1]:
            raise InputError("Give --boxes the smaller width first, and the larger at least a pixel wider.")
        return scales

    def _in_pixels(self, name: str, pixel_size: float | None) -> float | tuple[int, ...]:
        option, given, (low, high) = "--" + name.replace("_", "-"), getattr(self, name), _PIXEL_LIMITS[name]
        if self.scale_unit == "pixels":
            unit, remedy = 1.0, "For millimetres, add --scale-unit mm."
        elif pixel_size:
            unit, remedy = pixel_size, f"That is {low * pixel_size:.3g} to {high * pixel_size:.3g} mm."
        else:
            raise InputError(f"{option} is in mm, so it needs the pixel size. Give it, as in --spacing 0.1.")
        if name == "flat_field":
            sizes = [round(given / unit, 6)]
        else:
            # The first fractal radius counts bins, whatever the unit.
            sizes = [round(given[0] if name == "fractal_radii" else given[0] / unit), round(given[1] / unit)]
            if self.scale_unit == "pixels" and tuple(sizes) != given:
                raise InputError(f"{option} takes whole pixels. {remedy}")
        if not low <= min(sizes) <= max(sizes) <= high:
            raise InputError(f"{option} must be from {low} to {high} pixels. {remedy}")
        return sizes[0] if name == "flat_field" else tuple(sizes)


@dataclass(frozen=True, kw_only=True)
class TextureSettings(RegionSettings, FeatureSettings, SeededSettings):
    maps: bool = setting(True, "Write maps", "Write the enhanced region and its fractal and entropy maps.")


@dataclass(frozen=True, kw_only=True)
class ModelSettings(FeatureSettings):
    """What the pipelines' features depend on. A model keeps these."""

    wavelength: float | None = setting(
        None,
        "Finest wavelength (mm)",
        "For the ensemble, in mm. By default 0.8, or four pixels if that is longer. Small animals need less.",
        low=0.004,
        high=40,
    )
    search_scales: bool = setting(False, "Search scales", "For cui: choose the scales by the Davies–Bouldin index.")
    pair_presets: bool = setting(
        False, "Preset by pair", "For cui with normal, osteopenia and osteoporosis: each pair takes its own preset."
    )

    @property
    def wavelength_pixels(self) -> float:
        """The ensemble's finest wavelength, once the analysis pixel is settled."""
        if not self.pixel_size:
            if self.wavelength:
                raise InputError("--wavelength is in mm, so it needs the pixel size. Give it, as in --spacing 0.1.")
            return _WAVELENGTH_PIXELS
        pixels = round((self.wavelength or _WAVELENGTH_MM) / self.pixel_size, 6)
        if self.wavelength and pixels < _FEWEST_WAVELENGTH_PIXELS:
            least = _FEWEST_WAVELENGTH_PIXELS * self.pixel_size
            raise InputError(f"With pixels of {self.pixel_size:g} mm, --wavelength must be at least {least:g}.")
        return max(pixels, _FEWEST_WAVELENGTH_PIXELS)

    def no_finer_than_needed(self) -> Self:
        """With the analysis pixel that the ensemble can use. A finer one would only shut coarser detectors out."""
        if not self.pixel_size:
            return self
        return replace(self, pixel_size=max(self.pixel_size, (self.wavelength or _WAVELENGTH_MM) / _WAVELENGTH_PIXELS))


@dataclass(frozen=True, kw_only=True)
class PipelineSettings(Settings):
    pipeline: Pipeline = setting(
        "ensemble", "Pipeline", "BoneRisk's own, Cui et al.'s SVM, or Kavya and Joshi's network."
    )
    rivals: tuple[Pipeline, ...] = setting((), "Compare with", "Other pipelines to validate on the same folds.")
    selection: Literal["ballot", "fisher", "wrapper", "sets", "preset"] | None = setting(
        None,
        "Feature selection",
        "For cui: ballot (its default) or preset. For kavya: fisher (its default), wrapper, sets or preset.",
    )
    quick: bool = setting(False, "Quick", "For cui: 10 ballot rounds and 200 random draws, not 60 and 800 Bayesian.")
    rounds: int | None = setting(None, "Ballot rounds", "For cui, in place of 60 or 10.", low=1, high=1000)
    trials: int | None = setting(None, "SVM trials", "For cui, in place of 800 or 200.", low=1, high=10_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.selection and self.selection not in _SELECTIONS[self.pipeline]:
            fitting = " or ".join(name for name, selections in _SELECTIONS.items() if self.selection in selections)
            raise InputError(f"--selection {self.selection} belongs to --pipeline {fitting}.")

    @property
    def pipelines(self) -> tuple[Pipeline, ...]:
        """The one to train, then its rivals."""
        return tuple(dict.fromkeys((self.pipeline, *self.rivals)))


@dataclass(frozen=True, kw_only=True)
class TextureTrainSettings(RegionSettings, ModelSettings, TrainSettings, PipelineSettings):
    def __post_init__(self) -> None:
        super().__post_init__()
        given = {f.name: "--" + f.name.replace("_", "-") for f in fields(self) if getattr(self, f.name) != f.default}
        for pipeline, names in (("cui", CUI_SCALES + CUI_TRAINING), ("ensemble", ("wavelength",))):
            if pipeline not in self.pipelines and (idle := [given[name] for name in names if name in given]):
                raise InputError(f"{idle[0]} belongs to --pipeline {pipeline}.")
        if self.pair_presets and (clash := [given[name] for name in (*CUI_SCALES, "search_scales") if name in given]):
            raise InputError(f"--pair-presets sets every scale, so leave out {clash[0]}.")
        if self.search_scales and (clash := [given[name] for name in _SEARCHED if name in given]):
            raise InputError(f"--search-scales chooses the radii and the boxes, so leave out {clash[0]}.")


@dataclass(frozen=True, kw_only=True)
class TextureScoreSettings(RegionSettings, ScoreSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class CacheSettings(Settings):
    """Where features are kept between runs. It changes no result."""

    cache: str | None = setting(
        None, "Feature cache", "The folder that keeps features for the next training. By default, your cache folder."
    )
