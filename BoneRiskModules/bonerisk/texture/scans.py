"""The work on one scan of a study: reading its image and regions, then measuring or describing them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from bonerisk.cohort import Scan
from bonerisk.errors import BoneRiskError, InputError
from bonerisk.image import Image
from bonerisk.io import ReadSettings, read_header, read_image
from bonerisk.io.tables.labels import meaning
from bonerisk.progress import Progress
from bonerisk.report.blocks import Gallery, Section
from bonerisk.settings import describe
from bonerisk.study.outcome import Content, Outcome
from bonerisk.texture.cache import FeatureCache
from bonerisk.texture.features import METHOD_VERSION, pipeline_features
from bonerisk.texture.measuring import measure
from bonerisk.texture.patch import Patch, Region, cut_patch
from bonerisk.texture.regions import read_regions
from bonerisk.texture.scale import Features, Projection, with_common_scale
from bonerisk.texture.sections import map_sections, region_picture
from bonerisk.texture.settings import ModelSettings, Pipeline, RegionSettings, TextureSettings
from bonerisk.texture.variogram import variogram_slope

# The cohort's columns that bear on a scan's features.
FIELDS = ("level", "visit", "reader", "side", "region", "slice", "mirror", *(s.name for s in describe(ReadSettings)))
_THUMBNAIL = 190

Found = TypeVar("Found")
Where = TypeVar("Where", bound=RegionSettings)


@dataclass(frozen=True)
class Recipe:
    """All that a scan's features depend on, beside the scan. `for_model` holds it to a trained model's scale."""

    pipelines: tuple[Pipeline, ...]
    features: ModelSettings
    where: RegionSettings
    reading: ReadSettings
    for_model: bool = False

    @property
    def extras(self) -> dict[str, Any]:
        """What a model file keeps of it."""
        return {
            "method_version": METHOD_VERSION,
            "pipeline": self.pipelines[0],
            "features": self.features.as_dict(),
            "levels": self.where.levels,
        }

    @classmethod
    def of_model(cls, extras: Mapping[str, Any], where: RegionSettings, reading: ReadSettings) -> Self:
        if extras["method_version"] > METHOD_VERSION:
            raise InputError("The model's features are a newer BoneRisk's. Update BoneRisk to use it.")
        features = ModelSettings.from_keywords(**extras["features"])
        where = replace(where, levels=where.levels or extras["levels"])
        return cls((extras["pipeline"],), features, where, reading, for_model=True)


def measure_scan(scan: Scan, progress: Progress, settings: TextureSettings, reading: ReadSettings) -> Outcome:
    reading, settings = reading.for_scan(scan), _settings_of(scan, settings)
    image = read_image(scan.files["image"], reading)
    textures, errors = _by_region(partial(measure, image, settings=settings), scan, image, settings, reading, progress)
    files: dict[str, Content] = {}
    for level, texture in textures.items() if settings.maps else ():
        files |= {f"{level}_{name}.nrrd".lstrip("_"): values for name, values in texture.maps.items()}
    patches = [texture.patch for texture in textures.values()]
    return Outcome(
        _rows({level: texture.row for level, texture in textures.items()}, errors),
        files,
        _notes(patches, errors),
        thumbnail=region_picture(patches, _THUMBNAIL),
        sections=partial(map_sections, textures),
    )


def describe_scan(scan: Scan, progress: Progress, recipe: Recipe, cache: FeatureCache | None) -> Outcome:
    """Its `features` array has a row per good region, and an array named after each pipeline lists the columns."""
    reading, where = recipe.reading.for_scan(scan), _settings_of(scan, recipe.where)
    image = read_image(scan.files["image"], reading)
    if recipe.for_model and image.has_spacing and not (recipe.features.pixel_size or where.in_pixels):
        raise InputError(
            "The model was trained on images of unknown pixel size, and this image states one. "
            "Add --in-pixels if it comes from the same detector and set-up, or train again with --spacing."
        )

    def features_of(patch: Patch, pipeline: Pipeline) -> dict[str, float]:
        compute = partial(pipeline_features, patch.grey, pipeline, recipe.features, patch.tilt)
        return cache.fetch(compute, patch.grey, pipeline, recipe.features.as_dict(), patch.tilt) if cache else compute()

    def described(region: Region) -> tuple[Patch, list[dict[str, float]]]:
        patch = cut_patch(image, region, where, recipe.features)
        return patch, [features_of(patch, pipeline) for pipeline in recipe.pipelines]

    found, errors = _by_region(described, scan, image, where, reading, progress)
    patches, tables = [patch for patch, _ in found.values()], [sets for _, sets in found.values()]
    return Outcome(
        _rows({level: {"variogram_slope": variogram_slope(patch.grey)} for level, (patch, _) in found.items()}, errors),
        notes=_notes(patches, errors),
        arrays={
            "features": np.array([[value for features in sets for value in features.values()] for sets in tables]),
            **{name: np.array(list(features), "S") for name, features in zip(recipe.pipelines, tables[0], strict=True)},
        },
        thumbnail=region_picture(patches, _THUMBNAIL),
        sections=lambda: [Section("Region", [Gallery([region_picture(patches)])])],
    )


def settle_scale(settings: Features, scans: Sequence[Scan], reading: ReadSettings, progress: Progress) -> Features:
    """Give the settings the cohort's common pixel size and its line of source distances."""
    found = []
    for number, scan in enumerate(scans):
        progress(number / len(scans), "Reading pixel sizes")
        # If it cannot be read, its own row will give the reason.
        with suppress(BoneRiskError):
            found.append((scan.title, Projection.of(read_header(scan.files["image"], reading.for_scan(scan)))))
    return with_common_scale(settings, found)


def _by_region(
    work: Callable[[Region], Found],
    scan: Scan,
    image: Image,
    where: RegionSettings,
    reading: ReadSettings,
    progress: Progress,
) -> tuple[dict[str, Found], dict[str, str]]:
    """What `work` makes of each region, and why it could make nothing of the others. One at least is good."""
    regions, found, errors = read_regions(scan, image, where.levels, reading.segment), {}, {}
    for number, (level, region) in enumerate(regions.items()):
        progress((number + 0.1) / len(regions), f"Measuring {level or 'the texture'}")
        try:
            found[level] = work(region())
        except InputError as error:
            errors[level] = str(error)
    if not found:
        raise InputError(" ".join(dict.fromkeys(errors.values())))
    return found, errors


def _rows(cells: Mapping[str, Mapping[str, Any]], errors: Mapping[str, str]) -> list[dict[str, Any]]:
    rows = [{"level": level, **row} if level else dict(row) for level, row in cells.items()]
    return rows + [{"level": level, "error": error} for level, error in errors.items()]


def _notes(patches: Sequence[Patch], errors: Mapping[str, str]) -> list[str]:
    left_out = [f"{level} was left out. {error}" for level, error in errors.items()]
    return list(dict.fromkeys([*(note for patch in patches for note in patch.notes), *left_out]))


def _settings_of(scan: Scan, settings: Where) -> Where:
    """The settings, with what the scan's own row of the cohort says."""
    own: dict[str, Any] = {name: scan.fields[name] for name in ("slice", "mirror") if scan.fields.get(name)}
    if "mirror" in own:
        own["mirror"] = {"yes": True, "no": False}.get(meaning(own["mirror"]), own["mirror"])
    return replace(settings, **own)
