"""From the scans of a cohort to the table of features that a model learns from or scores."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from bonerisk.cohort import Scan
from bonerisk.errors import InputError
from bonerisk.io import ReadSettings, read_image
from bonerisk.io.records import Row
from bonerisk.progress import Progress
from bonerisk.report.blocks import Gallery, Section
from bonerisk.settings import describe
from bonerisk.study import overview
from bonerisk.study.outcome import Finished, Outcome
from bonerisk.study.run import Run
from bonerisk.texture.cache import FeatureCache
from bonerisk.texture.conditions import COLUMNS, limits_of, sharpness_for
from bonerisk.texture.features import METHOD_VERSION, Features, pipeline_features
from bonerisk.texture.patch import Patch, cut_patch
from bonerisk.texture.planes import Region
from bonerisk.texture.scans import by_region, outcome_of, settings_of
from bonerisk.texture.sections import region_picture
from bonerisk.texture.settings import ModelSettings, Pipeline, RegionSettings

# The cohort's columns that bear on a scan's features.
_FIELDS = ("level", "visit", "reader", "side", "region", "slice", "mirror", *(s.name for s in describe(ReadSettings)))


@dataclass(frozen=True)
class Recipe:
    """All that a scan's features depend on, beside the scan. `for_model` holds it to a trained model's scale."""

    pipelines: tuple[Pipeline, ...]
    features: ModelSettings
    where: RegionSettings
    reading: ReadSettings
    for_model: bool = False
    version: int = METHOD_VERSION

    def extras(self, conditions: Sequence[Row]) -> dict[str, Any]:
        """What a model file keeps of it, and of the `conditions` of its training regions."""
        return {
            "method_version": self.version,
            "pipeline": self.pipelines[0],
            "features": self.features.as_dict(),
            "levels": self.where.levels,
            "limits": limits_of(conditions, self.pipelines[0]),
        }

    @classmethod
    def of_model(cls, extras: Mapping[str, Any], where: RegionSettings, reading: ReadSettings) -> Self:
        if extras["method_version"] > METHOD_VERSION:
            raise InputError("The model's features are a newer BoneRisk's. Update BoneRisk to use it.")
        features = ModelSettings.from_keywords(**extras["features"])
        where = replace(where, levels=where.levels or extras["levels"])
        return cls((extras["pipeline"],), features, where, reading, True, extras["method_version"])

    def describe(self, patch: Patch, cache: FeatureCache | None = None) -> tuple[Row, list[Features]]:
        """A region's conditions, and its features for each pipeline."""

        def compute(pipeline: Pipeline) -> Features:
            features = pipeline_features(patch.grey, pipeline, self.features, patch.tilt, self.version)
            return features | {"sharpness_db": sharpness_for(pipeline, patch.grey, self.features)}

        key = (self.features.as_dict(), patch.tilt)
        found = [cache.fetch(partial(compute, p), patch.grey, p, *key) if cache else compute(p) for p in self.pipelines]
        sharpness = [features.pop("sharpness_db") for features in found]
        conditions = (sharpness[0], patch.pixel_count, patch.recorded_pixel)
        return {column.name: value for column, value in zip(COLUMNS, conditions, strict=True)}, found


@dataclass(frozen=True, eq=False)
class Described:
    """`conditions` and `features` have a row for each of `scans`, which are one per good region.

    `names` are the columns of `features`, by pipeline.
    """

    finished: Sequence[Finished]
    scans: Sequence[Scan]
    conditions: Sequence[Row]
    features: np.ndarray
    names: dict[Pipeline, list[str]]

    @classmethod
    def of(
        cls, run: Run, scans: Sequence[Scan], recipe: Recipe, progress: Progress, cache: FeatureCache | None = None
    ) -> Self:
        # Labels and covariates have no bearing on features, so editing them must not redo finished scans.
        work = partial(_describe_scan, recipe=recipe, cache=cache)
        finished = run.each(work, scans, progress=progress, key=asdict(recipe), fields=_FIELDS)
        if cache:
            cache.prune()
        regions = [(item.scan, row) for item in finished for row in item.rows if "error" not in row]
        good = [item for item in finished if not item.error]
        return cls(
            finished,
            [_region_scan(scan, row) for scan, row in regions],
            [{column.name: row[column.name] for column in COLUMNS} for _, row in regions],
            np.vstack([item.array("features") for item in good]),
            {pipeline: good[0].array(pipeline).astype(str).tolist() for pipeline in recipe.pipelines},
        )

    @property
    def attempted(self) -> list[Scan]:
        """One per region too, with those that failed."""
        return [_region_scan(item.scan, row) for item in self.finished for row in item.rows or [{}]]

    @property
    def notes(self) -> list[str]:
        if len(self.finished) == 1:
            return list(self.finished[0].notes)
        return [note.text for note in overview.note_blocks(self.finished)]

    def rows(self) -> list[Row]:
        """Those of features.csv."""
        names = [name for of_pipeline in self.names.values() for name in of_pipeline]
        return [
            {"subject": scan.subject, **scan.fields, **conditions, **dict(zip(names, values, strict=True))}
            for scan, conditions, values in zip(self.scans, self.conditions, self.features.tolist(), strict=True)
        ]


def _describe_scan(scan: Scan, progress: Progress, recipe: Recipe, cache: FeatureCache | None) -> Outcome:
    """Its `features` array has a row per good region, and an array named after each pipeline lists the columns."""
    reading, where = recipe.reading.for_scan(scan), settings_of(scan, recipe.where)
    image = read_image(scan.files["image"], reading)
    if recipe.for_model and image.has_spacing and not (recipe.features.pixel_size or where.in_pixels):
        raise InputError(
            "The model was trained on images of unknown pixel size, and this image states one. "
            "Add --in-pixels if it comes from the same detector and set-up, or train again with --spacing."
        )

    def described(region: Region) -> tuple[Patch, Row, list[Features]]:
        patch = cut_patch(image, region, where, recipe.features)
        return patch, *recipe.describe(patch, cache)

    found, errors = by_region(described, scan, image, where.levels, reading.segment, progress)
    patches, rows, tables = zip(*found.values(), strict=True)
    return replace(
        outcome_of(dict(zip(found, rows, strict=True)), patches, errors),
        arrays={
            "features": np.array([[value for features in sets for value in features.values()] for sets in tables]),
            **{name: np.array(list(features), "S") for name, features in zip(recipe.pipelines, tables[0], strict=True)},
        },
        sections=lambda: [Section("Region", [Gallery([region_picture(patches)])])],
    )


def _region_scan(scan: Scan, row: Row) -> Scan:
    return replace(scan, fields={**scan.fields, "level": row["level"]}) if "level" in row else scan
