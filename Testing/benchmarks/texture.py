"""Texture features and learners against their plain versions, scikit-image and scikit-learn, and the commands."""

from itertools import count

import numpy as np
from sklearn.svm import SVC

from benchmarks.harness import Benchmark, command
from bonerisk.io import write_image
from bonerisk.io.records import write_table
from bonerisk.texture import measure, synthetic
from bonerisk.texture.cooccurrence import glcm_features, grey_levels
from bonerisk.texture.enhancement import enhance, equalise
from bonerisk.texture.features import cui_features
from bonerisk.texture.pattern import pattern_features
from bonerisk.texture.pipelines.nca import nca_weights
from bonerisk.texture.pipelines.svm import Candidate, Machine
from bonerisk.texture.settings import PRESETS
from plain import texture as plain

SIDES = {"small": 128, "usual": 400, "large": 3000}
# People, and the side of their images.
COHORTS = {"small": (20, 160), "usual": (116, 400), "large": (1160, 160)}
# The papers' learners work on pairs of people, so three times as many are ten times the work.
PAIRED = {"small": 20, "usual": 116, "large": 360}
HEEL = PRESETS["calcaneus"]


def benchmarks(size, scratch):
    yield from features(SIDES[size], scratch)
    yield from learners(PAIRED[size])
    yield from studies(size, scratch)


def same_values(ours, theirs):
    np.testing.assert_allclose(list(ours.values()), theirs, rtol=1e-6)
    return "equal to 6 digits"


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=0.02)
    return "within 0.02"


def features(side, scratch):
    image, shown = synthetic.bone_patch(0.4, 1, side), f"{side}² pixels"
    grey = image.voxels[0].astype(float)
    levels = grey_levels(equalise(grey))
    yield Benchmark(
        "Cui et al.'s 11 features, with enhancement",
        shown,
        lambda: cui_features(enhance(grey, HEEL.flat_field, HEEL.dehaze), HEEL).features,
        {"plain": lambda: plain.eleven_features(plain.enhance(grey, HEEL.flat_field, HEEL.dehaze), HEEL)},
        same_values,
        goal=5,
    )
    yield Benchmark(
        "GLCM features at four angles",
        shown,
        lambda: glcm_features(levels),
        {"scikit-image": lambda: plain.glcm_features(levels)},
        same_values,
        goal=2,
    )
    yield Benchmark("The ensemble's features", shown, lambda: pattern_features(grey))
    yield Benchmark("Every feature and map", shown, lambda: measure(image))
    write_image(scratch / "bone.nrrd", image)
    measuring = command("texture", "measure", scratch / "bone.nrrd", out=scratch)
    yield Benchmark("texture measure", shown, measuring, interface="command line")


def learners(people):
    y = np.arange(people) % 2
    X = np.random.default_rng(0).standard_normal((people, 6)) + np.outer(y, [2, 1, 0, 0, 0, 0])
    shown, penalty = f"{people} people, 6 features", 2 / people

    def scikit_learn():
        decision = SVC(gamma=1 / 9).fit(X, y).decision_function(X)
        return decision / decision.std()

    yield Benchmark(
        "One fit of the feature weights",
        shown,
        lambda: nca_weights(X, y, penalty),
        {"plain": lambda: plain.nca_weights(X, y, penalty)},
        close,
    )
    yield Benchmark(
        "One fit of the SVM",
        shown,
        lambda: Machine.fit(Candidate("gaussian", 3, 1), X, y)(X),
        {"scikit-learn": scikit_learn},
        close,
    )


def studies(size, scratch):
    people, side = COHORTS[size]
    rows = [{"subject": number, "image": f"{number}.nrrd", "label": number % 2} for number in range(people)]
    for row, loss in zip(rows, np.random.default_rng(0).normal(0.3, 0.2, people), strict=True):
        write_image(scratch / row["image"], synthetic.bone_patch(loss + 0.2 * row["label"], row["subject"], side))
    write_table(scratch / "cohort.csv", rows)
    write_table(scratch / "paired.csv", rows[: PAIRED[size]])
    caches = (scratch / f"cache-{number}" for number in count())

    def training(table, *options):
        return lambda: command("texture", "train", scratch / table, "--cache", next(caches), *options, out=scratch)()

    def of_command(name, shown, call):
        return Benchmark(name, shown, call, interface="command line")

    shown = f"{people:,} images of {side}²"
    again = command("texture", "train", scratch / "cohort.csv", "--cache", scratch / "cache", out=scratch)
    model = again() / "model.bonerisk"
    yield of_command("texture train", shown, training("cohort.csv"))
    yield of_command("texture train, features cached", shown, again)
    scoring = ["texture", "score", "--model", model]
    yield of_command("texture score", f"one image of {side}²", command(*scoring, scratch / "0.nrrd", out=scratch))
    yield of_command(
        "texture score, a cohort", shown, command(*scoring, "--cohort", scratch / "cohort.csv", out=scratch)
    )

    # Three fits of the 26 that the default validation takes.
    shown, short = f"{PAIRED[size]} images of {side}², 2 folds once", ["--folds", 2, "--repeats", 1]
    yield of_command("texture train --pipeline kavya", shown, training("paired.csv", "--pipeline", "kavya", *short))
    if size == "large":
        shown, short = f"{shown}, --quick", [*short, "--quick"]
    yield of_command("texture train --pipeline cui", shown, training("paired.csv", "--pipeline", "cui", *short))
