"""Synthetic example files, and the demo that trains on them."""

import tempfile
from dataclasses import replace
from pathlib import Path

from bonerisk.progress import Progress, portion, silent
from bonerisk.report.blocks import Gallery, Note, Section
from bonerisk.report.pictures import slice_picture
from bonerisk.settings import SeededSettings
from bonerisk.study.outcome import Content
from bonerisk.study.run import Results, Run
from bonerisk.study.settings import StudySettings
from bonerisk.texture import synthetic
from bonerisk.texture.commands import train_model
from bonerisk.texture.settings import CacheSettings, TextureTrainSettings


def write_example(
    settings: SeededSettings | None = None, study: StudySettings | None = None, progress: Progress = silent
) -> Results:
    """Write vertebra.nrrd with corners.fcsv, patch.nrrd, and cohort.csv with its images."""
    settings = settings or SeededSettings()
    with Run("texture example", [], [settings], study, progress) as run:
        vertebra, corners = synthetic.vertebra(seed=settings.seed)
        points = [f"{n},{x:.2f},{y:.2f},{z},0,0,0,1,1,1,0,Corner {n},,\n" for n, (x, y, z) in enumerate(corners, 1)]
        people = {f"synthetic-{n:02}": person for n, person in enumerate(synthetic.cohort(seed=settings.seed), 1)}
        files: dict[str, Content] = {
            "vertebra.nrrd": vertebra,
            "corners.fcsv": "# Markups fiducial file version = 4.11\n# CoordinateSystem = LPS\n" + "".join(points),
            "patch.nrrd": synthetic.bone_patch(0.6, 1000 * settings.seed),
            "cohort.csv": [
                {"subject": name, "image": f"images/{name}.nrrd", "label": ("control", "osteoporosis")[label]}
                for name, (_, label) in people.items()
            ],
        }
        rows = [{"file": name} for name in files]
        files |= {f"images/{name}.nrrd": image for name, (image, _) in people.items()}
        pictures = [slice_picture(vertebra.voxels[0], "vertebra.nrrd")]
        pictures += [slice_picture(image.voxels[0], name) for name, (image, _) in list(people.items())[:2]]
        section = Section("Example", [Note("These images are synthetic."), Gallery(pictures, 260)])
        headline = "Wrote a synthetic vertebra with its corners, and a cohort with one more patch to score."
        return run.finish("Radiograph texture example", rows, [section], summary={"headline": headline}, files=files)


def run_demo(study: StudySettings, progress: Progress = silent) -> Results:
    """Train and validate the ensemble on the synthetic cohort."""
    folder = Path(study.out or "texture")
    example = write_example(None, replace(study, out=str(folder / "example")), portion(progress, 0, 0.1))
    with tempfile.TemporaryDirectory() as cache:
        return train_model(
            example.folder / "cohort.csv",
            settings=TextureTrainSettings(),
            # The patches take less time than starting other processes would.
            study=replace(study, out=str(folder), jobs=1),
            cache=CacheSettings(cache=cache),
            progress=portion(progress, 0.1, 1),
        )
