"""What `texture measure`, `train` and `score` do, on paths."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bonerisk.cohort import Cohort, Scan
from bonerisk.errors import InputError
from bonerisk.io import ReadSettings, gather_cohort, read_cohort
from bonerisk.progress import Progress, portion, silent
from bonerisk.settings import describe
from bonerisk.study import overview
from bonerisk.study.run import Results, Run, failures_of
from bonerisk.study.settings import StudySettings
from bonerisk.texture import conditions
from bonerisk.texture.cache import FeatureCache
from bonerisk.texture.columns import COLUMNS
from bonerisk.texture.describing import Described, Recipe
from bonerisk.texture.features import METHOD_VERSION
from bonerisk.texture.scale import settle_scale
from bonerisk.texture.scans import measure_scan
from bonerisk.texture.sections import fit_section, model_scales, scale_rows, scale_section
from bonerisk.texture.settings import (
    CacheSettings,
    ModelSettings,
    RegionSettings,
    TextureScoreSettings,
    TextureSettings,
    TextureTrainSettings,
)

if TYPE_CHECKING:
    from bonerisk.learning.training import Training

_TITLES = {"ensemble": "the ensemble", "cui": "Cui et al.'s pipeline", "kavya": "Kavya and Joshi's pipeline"}


def measure_files(
    inputs: Sequence[Path] | None,
    table: Path | None = None,
    region: Path | str | None = None,
    settings: TextureSettings | None = None,
    reading: ReadSettings | None = None,
    study: StudySettings | None = None,
    progress: Progress = silent,
) -> Results:
    """Measure each of `inputs`, or each row of a cohort `table`. `region` serves the scans that name none."""
    settings, reading = settings or TextureSettings(), reading or ReadSettings()
    cohort = _with_region(gather_cohort(inputs, table), region, settings.levels)
    with Run("texture measure", cohort.sources, [settings, reading], study, progress) as run:
        if len(cohort.scans) > 1 and not settings.in_pixels:
            settings = settle_scale(settings, cohort.scans, reading, portion(progress, 0, 0.05))
        work = partial(measure_scan, settings=settings, reading=reading)
        key = (METHOD_VERSION, settings.as_dict(), reading.as_dict())
        finished = run.each(work, cohort.scans, key=key, progress=portion(progress, 0.05, 0.95))
        size = next((row["pixel_size_mm"] for item in finished for row in item.rows if "fd_mode" in row), None)
        summary = {"scales": scale_rows(settings, size), "sod_line": settings.sod_line}
        return run.finish_scans("Radiograph texture", finished, COLUMNS, summary=summary)


def train_model(
    table: Path,
    region: Path | str | None = None,
    settings: TextureTrainSettings | None = None,
    reading: ReadSettings | None = None,
    study: StudySettings | None = None,
    cache: CacheSettings | None = None,
    progress: Progress = silent,
) -> Results:
    """Validate a pipeline on a labelled cohort by nested cross-validation, and write its model."""
    from bonerisk.learning.training import check_trainable, train
    from bonerisk.texture.pipelines import make_scorer

    settings, reading = settings or TextureTrainSettings(), reading or ReadSettings()
    cohort = read_cohort(table, labelled=True, classes=settings.classes, covariates=settings.covariates)
    cohort = _with_region(cohort, region, settings.levels)
    check_trainable(cohort.scans, cohort.classes, settings)
    if settings.pair_presets and len(cohort.classes) != 3:
        raise InputError("--pair-presets is for three classes. For two, choose their --preset.")
    with Run("texture train", cohort.sources, [settings, reading], study, progress) as run:
        features = _settled(settings, cohort.scans, reading, portion(progress, 0, 0.03))
        # Sizes that do not suit the analysis pixel are refused now, rather than by every scan.
        model_scales(settings.pipeline, features)
        recipe = Recipe(settings.pipelines, features, _part(RegionSettings, settings), reading)
        share = 0.9 if settings.pipelines == ("ensemble",) else 0.2
        store = FeatureCache.at(cache.cache if cache else None)
        found = Described.of(run, cohort.scans, recipe, portion(progress, 0.03, share), store)

        starts = np.cumsum([0, *map(len, found.names.values())]).tolist()
        scorers = {p: make_scorer(p, found.names[p], settings, at) for p, at in zip(found.names, starts, strict=False)}
        training = train(
            scorers.pop(settings.pipeline),
            found.features,
            found.scans,
            cohort.classes,
            settings,
            rivals={str(name): rival for name, rival in scorers.items()},
            extras=recipe.extras(found.conditions),
            progress=portion(progress, share, 0.95),
        )
        return _finish_training(run, training, found, recipe)


def score_files(
    inputs: Sequence[Path] | None,
    model_file: Path,
    table: Path | None = None,
    region: Path | str | None = None,
    settings: TextureScoreSettings | None = None,
    reading: ReadSettings | None = None,
    study: StudySettings | None = None,
    progress: Progress = silent,
) -> Results:
    """Score each of `inputs`, or each row of a cohort `table`. Labels in it validate the model."""
    import bonerisk.texture.pipelines  # noqa: F401
    from bonerisk.learning.finishing import finish_scoring
    from bonerisk.learning.model import load_model
    from bonerisk.learning.scoring import covariate_values, score

    settings, reading = settings or TextureScoreSettings(), reading or ReadSettings()
    model = load_model(model_file, "texture")
    covariates = [covariate.name for covariate in model.covariates if covariate.name not in settings.given]
    cohort = gather_cohort(inputs, table, classes=settings.classes, covariates=covariates)
    cohort = _with_region(cohort, region, settings.levels)
    covariate_values(model, cohort.scans, settings)
    recipe = Recipe.of_model(model.extras, _part(RegionSettings, settings), reading)
    with Run("texture score", [*cohort.sources, model_file], [settings, reading], study, progress) as run:
        found = Described.of(run, cohort.scans, recipe, portion(progress, 0, 0.95))
        limits = model.extras.get("limits", {})
        doubts = [conditions.doubt(row, limits) for row in found.conditions]
        scoring = score(model, found.features, found.scans, cohort.classes, settings, doubts=doubts)
        rows = [{**row, **own} for row, own in zip(scoring.rows, found.conditions, strict=True)]
        first, *others = found.finished
        return finish_scoring(
            run,
            "Radiograph texture score",
            replace(scoring, rows=rows),
            columns=conditions.COLUMNS,
            sections=overview.contact_sheet(found.finished, []) if others else first.sections,
            notes=found.notes,
            summary={"pipeline": recipe.pipelines[0], "pixel_size_mm": recipe.features.pixel_size, "limits": limits},
            failures=failures_of(found.finished),
            scans=found.attempted,
        )


def _finish_training(run: Run, training: "Training", found: Described, recipe: Recipe) -> Results:
    from bonerisk.learning.finishing import finish_training

    model, pipeline = training.model, recipe.pipelines[0]
    fits: dict[str, Any] = {
        f"{model.classes[p.higher]} against {model.classes[p.lower]}": p.scorer for p in model.pairs
    }
    tables = {name: scorer.tables() for name, scorer in fits.items()}
    scales = model_scales(pipeline, recipe.features)
    return finish_training(
        run,
        f"Radiograph texture: {_TITLES[pipeline]}",
        training,
        sections=[
            *(fit_section(f"What the model learnt: {name}", of_pair) for name, of_pair in tables.items()),
            scale_section(scales),
            *overview.contact_sheet(found.finished, conditions.COLUMNS),
        ],
        notes=[*conditions.confounder_notes(found.scans, found.conditions, model.classes), *found.notes],
        summary={
            "pipeline": pipeline,
            "pixel_size_mm": recipe.features.pixel_size,
            "scales": scales,
            "limits": model.extras["limits"],
            "fitted": tables,
        },
        files={"features.csv": found.rows()},
        failures=failures_of(found.finished),
        scans=found.attempted,
    )


def _settled(
    settings: TextureTrainSettings, scans: Sequence[Scan], reading: ReadSettings, progress: Progress
) -> ModelSettings:
    """What the model will keep, with the analysis pixel filled in."""
    features = _part(ModelSettings, settings)
    if settings.in_pixels:
        return features
    reads_pixels = settings.pipelines != ("ensemble",)
    features = settle_scale(features, scans, reading, progress, reads_pixels)
    return features if reads_pixels or settings.pixel_size else features.no_finer_than_needed()


def _with_region(cohort: Cohort, region: Path | str | None, levels: str | None) -> Cohort:
    """Give --region to the scans that name none of their own."""
    if region is None or str(region).lower() == "all":
        if levels and not any("region" in scan.files for scan in cohort.scans):
            raise InputError("--levels chooses among vertebral landmarks. Give their file with --region.")
        return cohort
    if not Path(region).exists():
        raise InputError(f"There is no region file {region}.")
    scans = [
        scan
        if scan.files.keys() & {"region", "mask"} or scan.fields.get("region")
        else replace(scan, files={**scan.files, "region": Path(region)})
        for scan in cohort.scans
    ]
    return Cohort(tuple(scans), (*cohort.sources, Path(region)), cohort.classes)


def _part(record: Any, settings: Any) -> Any:
    """The fields of `settings` that belong to one of the records that it inherits."""
    return record(**{field.name: getattr(settings, field.name) for field in describe(record)})
