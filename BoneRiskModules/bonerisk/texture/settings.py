"""The settings of `texture measure`, `train` and `score`, and Cui et al.'s presets."""

from dataclasses import dataclass, replace
from typing import Literal

from bonerisk.errors import InputError
from bonerisk.learning.settings import ScoreSettings, TrainSettings
from bonerisk.settings import SeededSettings, Settings, setting

Pipeline = Literal["ensemble", "cui", "kavya"]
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


@dataclass(frozen=True, kw_only=True)
class RegionSettings(Settings):
    """Which pixels of an image are analysed."""

    slice: int | None = setting(
        None, "Slice", "Which slice of a volume, counted from 0, where the region does not lie in one.", low=0
    )
    levels: str | None = setting(
        None, "Levels", "The vertebrae to take from landmarks: L4, L1-L4 or L2,L4. By default, those of L1 to L4."
    )
    mirror: bool = setting(False, "Mirror", "Swap left and right, so that the bone faces as it does in the others.")
    in_pixels: bool = setting(False, "Work in pixels", "Ignore pixel sizes, for images from one detector and set-up.")


@dataclass(frozen=True, kw_only=True)
class FeatureSettings(Settings):
    """What the features depend on. A model keeps these."""

    pixel_size: float | None = setting(
        None,
        "Analysis pixel",
        "Resample to this size in mm, which fixes every scale in mm. By default, the images' median.",
        low=0.001,
        high=10,
    )
    preset: Literal["calcaneus", "osteopenia-normal", "osteoporosis-normal", "osteoporosis-osteopenia"] = setting(
        "calcaneus", "Preset", "Cui et al.'s scales for the heel, or for one of their three lumbar comparisons."
    )
    flat_field: float | None = setting(
        None,
        "Flat-field σ",
        "Shading wider than this, in pixels, is removed. By default, the preset's.",
        low=2,
        high=200,
    )
    dehaze: float | None = setting(None, "Dehazing", "Its amount. By default, the preset's.", low=0, high=0.9)
    fractal_radii: tuple[int, ...] | None = setting(
        None,
        "Fractal radii",
        "The disc's smallest and largest radius in bins, in place of the preset's.",
        low=0,
        high=12,
    )
    entropy_radii: tuple[int, ...] | None = setting(
        None, "Entropy radii", "Of the range and of its entropy, in pixels, in place of the preset's.", low=1, high=20
    )
    boxes: tuple[int, ...] | None = setting(
        None, "Lacunarity boxes", "Two widths in pixels, in place of the preset's.", low=2, high=32
    )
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
        if self.fractal_radii and self.fractal_radii[1] - self.fractal_radii[0] < 2:
            raise InputError("--fractal-radii must span at least three sizes, as 1,3 does.")
        if self.boxes and self.boxes[0] >= self.boxes[1]:
            raise InputError("Give --boxes the smaller width first, as in 3,4.")

    @property
    def scales(self) -> Scales:
        preset = PRESETS[self.preset]
        return replace(preset, **{name: given for name in vars(preset) if (given := getattr(self, name)) is not None})


@dataclass(frozen=True, kw_only=True)
class TextureSettings(RegionSettings, FeatureSettings, SeededSettings):
    maps: bool = setting(True, "Write maps", "Write the enhanced region and its fractal and entropy maps.")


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
    search_scales: bool = setting(False, "Search scales", "For cui: choose the scales by the Davies–Bouldin index.")
    quick: bool = setting(False, "Quick", "For cui: 10 ballot rounds and 200 random draws, not 60 and 800 Bayesian.")
    rounds: int | None = setting(None, "Ballot rounds", "For cui, in place of 60 or 10.", low=1, high=1000)
    trials: int | None = setting(None, "SVM trials", "For cui, in place of 800 or 200.", low=1, high=10_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.selection and self.selection not in _SELECTIONS[self.pipeline]:
            fitting = " or ".join(name for name, selections in _SELECTIONS.items() if self.selection in selections)
            raise InputError(f"--selection {self.selection} belongs to --pipeline {fitting}.")
        if "cui" not in self.pipelines and (self.search_scales or self.quick or self.rounds or self.trials):
            raise InputError("--search-scales, --quick, --rounds and --trials belong to --pipeline cui.")

    @property
    def pipelines(self) -> tuple[Pipeline, ...]:
        """The one to train, then its rivals."""
        return tuple(dict.fromkeys((self.pipeline, *self.rivals)))


@dataclass(frozen=True, kw_only=True)
class TextureTrainSettings(RegionSettings, FeatureSettings, TrainSettings, PipelineSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class TextureScoreSettings(RegionSettings, ScoreSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class CacheSettings(Settings):
    """Where features are kept between runs. It changes no result."""

    cache: str | None = setting(
        None, "Feature cache", "The folder that keeps features for the next training. By default, your cache folder."
    )
