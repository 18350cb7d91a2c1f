"""Synthetic example files, and the demo that trains on them."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from bonerisk.cohort import Scan
from bonerisk.image import Image
from bonerisk.io import ReadSettings
from bonerisk.learning.modelfile import MODEL_FILE
from bonerisk.learning.training import train
from bonerisk.progress import Progress, portion, silent
from bonerisk.report.pictures import slice_picture
from bonerisk.settings import SeededSettings
from bonerisk.study.examples import finish_example
from bonerisk.study.outcome import Content
from bonerisk.study.run import Results, Run
from bonerisk.study.settings import OutputSettings, StudySettings
from bonerisk.texture import synthetic
from bonerisk.texture.commands import train_model
from bonerisk.texture.describing import Recipe
from bonerisk.texture.patch import cut_patch
from bonerisk.texture.pipelines import make_scorer
from bonerisk.texture.settings import CacheSettings, ModelSettings, RegionSettings, TextureTrainSettings

_CLASSES = ("control", "osteoporosis")
_CORNERS_HEADER = "# Markups fiducial file version = 4.11\n# CoordinateSystem = LPS\n"


def write_example(
    settings: SeededSettings | None = None,
    study: OutputSettings | None = None,
    progress: Progress = silent,
    with_model: bool = True,
) -> Results:
    """Write vertebra.nrrd with corners.fcsv, cohort.csv with its images, and a model trained on that cohort."""
    settings = settings or SeededSettings()
    with Run("texture example", [], [settings], study, progress) as run:
        vertebra, corners = synthetic.vertebra(seed=settings.seed)
        points = [f"{n},{x:.2f},{y:.2f},{z},0,0,0,1,1,1,0,{n},,\n" for n, (x, y, z) in enumerate(corners, 1)]
        people = {f"synthetic-{n:02}": person for n, person in enumerate(synthetic.cohort(seed=settings.seed), 1)}
        files: dict[str, Content] = {
            "vertebra.nrrd": vertebra,
            "corners.fcsv": _CORNERS_HEADER + "".join(points),
            "cohort.csv": [
                {"subject": name, "image": f"images/{name}.nrrd", "label": _CLASSES[label], "synthetic": 1}
                for name, (_, label) in people.items()
            ],
        }
        if with_model:
            progress(0.2, "Training the example's model")
            files[MODEL_FILE] = _model_of(people)
        files |= {f"images/{name}.nrrd": image for name, (image, _) in people.items()}
        pictures = [slice_picture(vertebra.voxels[0], "vertebra.nrrd")]
        pictures += [slice_picture(image.voxels[0], name) for name, (image, _) in list(people.items())[:2]]
        headline = "Wrote a synthetic vertebra with its corners, and a synthetic cohort."
        return finish_example(run, headline, files, pictures)


def run_demo(study: StudySettings, progress: Progress = silent) -> Results:
    """Train and validate the ensemble on the synthetic cohort."""
    folder = Path(study.out or "texture")
    example = write_example(None, replace(study, out=str(folder / "example")), portion(progress, 0, 0.1), False)
    with tempfile.TemporaryDirectory() as cache:
        return train_model(
            example.folder / "cohort.csv",
            study=replace(study, out=str(folder)),
            cache=CacheSettings(cache=cache),
            progress=portion(progress, 0.1, 1),
        )


def small_scan() -> Image:
    """The least that `measure` needs in order to run every kernel."""
    return synthetic.bone_patch(0.4, 1, 80)


def _model_of(people: Mapping[str, tuple[Image, int]]) -> bytes:
    settings, features = TextureTrainSettings(repeats=2), ModelSettings(pixel_size=synthetic.PIXEL_SIZE)
    recipe = Recipe(("ensemble",), features, RegionSettings(), ReadSettings())
    described = [recipe.describe(cut_patch(image, None, recipe.where, features)) for image, _ in people.values()]
    rows = [row for _, (row,) in described]
    training = train(
        make_scorer("ensemble", list(rows[0]), settings),
        np.array([list(row.values()) for row in rows]),
        [Scan(name, fields={"label": _CLASSES[label], "synthetic": "1"}) for name, (_, label) in people.items()],
        _CLASSES,
        settings,
        extras=recipe.extras([conditions for conditions, _ in described]),
    )
    return training.model.to_bytes("texture")
