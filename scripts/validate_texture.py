"""Print the tables of docs/validation/texture.md, from a labelled cohort such as the 116 TCB images.

Every pipeline meets the same folds, and makes all of its choices inside them.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from bonerisk.image import Image
from bonerisk.io import read_cohort, read_image
from bonerisk.learning.validation import Sample, cross_validate
from bonerisk.stats.roc import auc, delong
from bonerisk.texture.conditions import doubt, limits_of, sharpness_for
from bonerisk.texture.enhancement import WHITE, stretch
from bonerisk.texture.features import all_features, pipeline_features
from bonerisk.texture.fractal import binned_dimension, lag_dimension
from bonerisk.texture.patch import cut_patch
from bonerisk.texture.pipelines import EnsembleScorer, make_scorer
from bonerisk.texture.settings import TextureTrainSettings
from bonerisk.texture.synthetic import bone_patch, fractional_brownian
from bonerisk.texture.variogram import variogram_slope
from bonerisk.threads import thread_map

# Not one of the seeds on whose folds the designs were compared.
SEED = 2027
PIPELINES: dict[str, dict[str, Any]] = {
    "ensemble": {},
    "cui": {"pipeline": "cui"},
    "cui, scales searched": {"pipeline": "cui", "search_scales": True},
    "cui, preset features": {"pipeline": "cui", "selection": "preset"},
    "cui, quick": {"pipeline": "cui", "quick": True},
    "kavya": {"pipeline": "kavya"},
    "kavya, wrapper": {"pipeline": "kavya", "selection": "wrapper"},
    "kavya, best three sets": {"pipeline": "kavya", "selection": "sets"},
    "kavya, preset sets": {"pipeline": "kavya", "selection": "preset"},
}
SHUFFLES = 200


def describe(images: list[np.ndarray], settings: TextureTrainSettings) -> tuple[list[str], np.ndarray]:
    rows = thread_map(lambda grey: pipeline_features(grey, settings.pipeline, settings), images)
    return list(rows[0]), np.array([list(row.values()) for row in rows])


class Study:
    def __init__(self, table: Path, repeats: int) -> None:
        cohort = read_cohort(table, labelled=True)
        self.images = [read_image(scan.files["image"]).voxels[0].astype(float) for scan in cohort.scans]
        self.labels = np.array([cohort.classes.index(scan.fields["label"]) for scan in cohort.scans])
        self.subjects = [scan.subject for scan in cohort.scans]
        self.settings = TextureTrainSettings(seed=SEED, repeats=repeats)

    def describe(self, settings: TextureTrainSettings) -> tuple[list[str], np.ndarray]:
        return describe(self.images, settings)

    def scores(self, scorer: Any, features: np.ndarray) -> np.ndarray:
        """Held-out scores, a row per repeat."""
        return cross_validate(scorer, Sample.of(features, self.labels, self.subjects), self.settings).scores["image"]

    def mean_auc(self, scores: np.ndarray) -> str:
        areas = [auc(self.labels == 1, repeat) for repeat in scores]
        return f"{np.mean(areas):.3f} ± {np.std(areas, ddof=1):.3f}"


def pipeline_rows(study: Study, chosen: list[str]) -> Iterator[list[str]]:
    yield ["Pipeline", "AUC", "AUC of mean scores (95% CI)", "Accuracy", "Sensitivity", "Specificity"]
    is_case = study.labels == 1
    for name in chosen:
        settings = TextureTrainSettings(seed=SEED, **PIPELINES[name])
        names, features = study.describe(settings)
        sample = Sample.of(features, study.labels, study.subjects)
        found = cross_validate(make_scorer(settings.pipeline, names, settings), sample, study.settings)
        scores, right = found.scores["image"], (found.margins["image"] > 0) == is_case
        pooled = delong(is_case, scores.mean(0))
        rates = [f"{rate:.2f}" for rate in (right.mean(), right[:, is_case].mean(), right[:, ~is_case].mean())]
        yield [name, study.mean_auc(scores), f"{pooled.value:.3f} ({pooled.low:.2f}–{pooled.high:.2f})", *rates]


def file_traits(grey: np.ndarray) -> list[float]:
    """What tells of exposure and detector rather than of bone: levels, noise, hot pixels and stripes."""
    noise = grey - ndimage.uniform_filter(grey, 3)
    specks = (abs(noise) > 8 * noise.std()).sum()
    return [grey.mean(), grey.min(), grey.max(), noise.std(), specks, noise.mean(0).std(), noise.mean(1).std()]


def unexplained(features: np.ndarray, causes: np.ndarray) -> np.ndarray:
    design = np.column_stack([np.ones(len(causes)), causes])
    return features - design @ np.linalg.lstsq(design, features)[0]


def surface_rows() -> Iterator[list[str]]:
    yield ["Hurst exponent", "True dimension", "Lag method", "Binned method", "Half the variogram slope"]
    for hurst in (0.2, 0.5, 0.8):
        surfaces = [WHITE * stretch(fractional_brownian(256, hurst, seed), 0) for seed in range(20)]
        found = [
            [
                np.nanmean(lag_dimension(s).dimension),
                np.nanmean(binned_dimension(s, 1, 4).dimension),
                variogram_slope(s) / 2,
            ]
            for s in surfaces
        ]
        yield [
            f"{hurst}",
            f"{3 - hurst:.1f}",
            *(f"{np.mean(of):.2f} ± {np.std(of, ddof=1):.2f}" for of in np.transpose(found)),
        ]


def psnr_rows(study: Study) -> Iterator[list[str]]:
    yield ["PSNR, filter first (dB)", "PSNR, equalise first (dB)", "Images in which filtering first wins"]
    measured = [all_features(grey, study.settings.scales()).features for grey in study.images]
    first, second = (np.array([row[f"psnr_{order}_first_db"] for row in measured]) for order in ("filter", "equalise"))
    yield [*(f"{of.min():.1f}–{of.max():.1f}" for of in (first, second)), f"{(first > second).sum()} of {len(first)}"]


def check_rows(study: Study) -> Iterator[list[str]]:
    yield ["The ensemble's learner on", "Features", "AUC"]

    def row(title: str, features: np.ndarray) -> list[str]:
        return [title, str(features.shape[1]), study.mean_auc(study.scores(EnsembleScorer(seed=SEED), features))]

    names, features = study.describe(study.settings)
    traits = np.array([file_traits(grey) for grey in study.images])
    slopes = np.array([[variogram_slope(grey)] for grey in study.images])
    yield row("Its own features", features)
    yield row("Exposure and detector traits alone", traits)
    yield row("Its features, less what those traits explain", unexplained(features, traits))
    yield row("The variogram slope alone", slopes)
    yield row("Its features, less what that slope explains", unexplained(features, slopes))
    families = np.array([name.partition("_")[0] for name in names])
    for family in dict.fromkeys(families):
        yield row(f"The `{family}` family alone", features[:, families == family])

    sample, generator = Sample.of(features, study.labels, study.subjects), np.random.default_rng(SEED)
    areas, once = [], TextureTrainSettings(seed=SEED, repeats=1)
    for shuffled in (sample.shuffled(generator) for _ in range(SHUFFLES)):
        areas.append(auc(shuffled.labels == 1, cross_validate(EnsembleScorer(), shuffled, once).scores["image"][0]))
    spread = f"{np.mean(areas):.3f} ± {np.std(areas, ddof=1):.3f}; highest {max(areas):.3f}"
    yield [f"Its features, with the labels shuffled {SHUFFLES} times", str(len(names)), spread]
    best = max(abs(auc(study.labels == 1, column) - 0.5) for column in features.T) + 0.5
    yield ["No learner: the best feature in hindsight (apparent)", "1", f"{best:.3f}"]


def with_coarser_pixels(grey: np.ndarray, factor: float) -> np.ndarray:
    """As a coarser detector would record it, brought back to the first one's pixel size as a model would."""
    for own, wanted in ((1, factor), (factor, 1)):
        settings = TextureTrainSettings(pixel_size=wanted)
        grey = cut_patch(Image(grey, (own, own, 1)), None, settings, settings).grey
    return grey


def with_twice_the_noise_power(grey: np.ndarray) -> np.ndarray:
    noise = (grey - ndimage.uniform_filter(grey, 3)).std()
    return np.random.default_rng(int(grey.sum())).normal(grey, noise)


def one_quarter(grey: np.ndarray) -> np.ndarray:
    lower, right = np.random.default_rng(int(grey.sum())).integers(2, size=2)
    return np.array_split(np.array_split(grey, 2)[lower], 2, axis=1)[right]


def conditions(images: list[np.ndarray], settings: TextureTrainSettings, pixel: float) -> list[dict[str, float]]:
    sharpness = thread_map(lambda grey: sharpness_for(settings.pipeline, grey, settings), images)
    return [{"sharpness_db": db, "region_pixels": images[0].size, "recorded_pixel_mm": pixel} for db in sharpness]


def detector_rows(study: Study) -> Iterator[list[str]]:
    # Each change, and the width of the pixels that it records.
    changes: dict[str, tuple[Callable, float]] = {
        "Pixels 1.4 times as wide": (lambda grey: with_coarser_pixels(grey, 1.4), 1.4),
        "Pixels twice as wide": (lambda grey: with_coarser_pixels(grey, 2), 2),
        "Twice the noise power": (with_twice_the_noise_power, 1),
        "Its own grey window, in 8 bits": (lambda grey: np.rint(30 + 200 * stretch(grey, 0.01)), 1),
        "A blur of σ = 0.5 pixels": (lambda grey: ndimage.gaussian_filter(grey, 0.5), 1),
        "A blur of σ = 0.7 pixels": (lambda grey: ndimage.gaussian_filter(grey, 0.7), 1),
        "A blur of σ = 1 pixel": (lambda grey: ndimage.gaussian_filter(grey, 1), 1),
        "The middle 300² pixels only": (lambda grey: grey[50:-50, 50:-50], 1),
        "A quarter only, picked at random": (one_quarter, 1),
    }
    designs = ("ensemble", "cui, quick", "kavya")
    yield ["The new image has", *designs]
    models = []
    for design in designs:
        settings = TextureTrainSettings(seed=SEED, **PIPELINES[design])
        names, features = study.describe(settings)
        scorer = make_scorer(settings.pipeline, names, settings).fit(features, study.labels)
        limits = limits_of(conditions(study.images, settings, 1), settings.pipeline)
        models.append((settings, scorer, scorer.decision_function(features), limits))
    for title, (change, pixel) in changes.items():
        images, cells = thread_map(change, study.images), []
        for settings, scorer, before, limits in models:
            shift = (scorer.decision_function(describe(images, settings)[1]) - before) / before.std()
            doubted = np.mean([bool(doubt(row, limits)) for row in conditions(images, settings, pixel)])
            cells.append(f"{shift.mean():+.2f} ± {shift.std(ddof=1):.2f}; {doubted:.0%}")
        yield [title, *cells]


def size_rows() -> Iterator[list[str]]:
    yield ["Features", "AUC from region size alone"]
    labels = np.arange(400) % 2
    bones = [bone_patch(0.4, seed, 200).voxels[0].astype(float) for seed in range(len(labels))]
    images = [grey[30:-30, 30:-30] if label else grey for grey, label in zip(bones, labels, strict=True)]
    for pipeline in ("ensemble", "cui", "kavya"):
        sample = Sample.of(describe(images, TextureTrainSettings(pipeline=pipeline))[1], labels)
        scores = cross_validate(EnsembleScorer(), sample, TextureTrainSettings(seed=SEED)).scores["image"]
        yield [pipeline, f"{np.mean([auc(labels == 1, repeat) for repeat in scores]):.2f}"]


def show(rows: Iterator[list[str]]) -> None:
    headings = next(rows)
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--pipelines", nargs="*", choices=PIPELINES, default=list(PIPELINES))
    options = parser.parse_args()
    study = Study(options.cohort, options.repeats)
    show(surface_rows())
    show(psnr_rows(study))
    show(check_rows(study))
    show(detector_rows(study))
    show(size_rows())
    show(pipeline_rows(study, options.pipelines))


if __name__ == "__main__":
    main()
