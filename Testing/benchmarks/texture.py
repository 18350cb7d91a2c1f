"""Texture features against their plain versions and scikit-image, and the commands."""

import numpy as np

from benchmarks.harness import SHARED, Benchmark, command
from bonerisk.io import write_image
from bonerisk.io.records import write_table
from bonerisk.texture import measure, synthetic
from bonerisk.texture.cooccurrence import glcm_features, grey_levels
from bonerisk.texture.enhancement import enhance, equalise
from bonerisk.texture.features import cui_features
from bonerisk.texture.settings import PRESETS
from plain import texture as plain

SIDES = {"small": 128, "usual": 400, "large": 3000}
PEOPLE = {"small": 20, "usual": 116, "large": 1160}
HEEL = PRESETS["calcaneus"]


def same_values(ours, theirs):
    np.testing.assert_allclose(list(ours.values()), theirs, rtol=1e-6)
    return "equal to 6 digits"


def benchmarks(size, scratch):
    side = SIDES[size]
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
    yield Benchmark("Every feature and map", shown, lambda: measure(image))
    write_image(scratch / "bone.nrrd", image)
    measuring = command("texture", "measure", scratch / "bone.nrrd", out=scratch)
    yield Benchmark("texture measure", shown, measuring, interface="command line")

    rows = []
    for number, (patch, label) in enumerate(synthetic.cohort(PEOPLE[size])):
        rows.append({"subject": number, "image": f"{number}.nrrd", "label": label})
        write_image(scratch / rows[-1]["image"], patch)
    write_table(scratch / "cohort.csv", rows)
    cohorts = {f"{len(rows):,} images of 160²": scratch / "cohort.csv"}
    if size == "usual" and SHARED.is_dir():
        cohorts = {"the 116 TCB images of 400²": SHARED / "data/radiograph/tcb/cohort.csv"}
    for name, table in cohorts.items():
        caches = (scratch / f"cache-{number}" for number in range(1000))

        def afresh(table=table, caches=caches):
            return command("texture", "train", table, "--cache", next(caches), out=scratch)()

        yield Benchmark("texture train", name, afresh, interface="command line")
        again = command("texture", "train", table, "--cache", scratch / "cache-0", out=scratch)
        if not (scratch / "cache-0").exists():
            again()
        yield Benchmark("texture train, features cached", name, again, interface="command line")
