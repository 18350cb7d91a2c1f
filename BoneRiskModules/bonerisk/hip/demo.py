"""Synthetic example files, and the demo that trains on them."""

import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from bonerisk.hip import synthetic
from bonerisk.hip.settings import ExampleSettings, HipTrainSettings
from bonerisk.image import Image
from bonerisk.io import write_image
from bonerisk.io.records import write_table
from bonerisk.learning.modelfile import MODEL_FILE
from bonerisk.progress import Progress, portion, silent
from bonerisk.report.pictures import slice_picture
from bonerisk.study.examples import finish_example
from bonerisk.study.outcome import Content
from bonerisk.study.run import Results, Run
from bonerisk.study.settings import OutputSettings, StudySettings

_QUICK = {"library_voxel": 2, "repeats": 3, "map_permutations": 200}


def small_scan() -> Image:
    """The quickest scan to measure that still runs every kernel."""
    return synthetic.hip_scan(synthetic.Build(), (2.5, 2.5, 2.5))[0]


def write_example(
    settings: ExampleSettings | None = None, study: OutputSettings | None = None, progress: Progress = silent
) -> Results:
    """Write pelvis.nrrd with a phantom, hip.nrrd, cohort.csv with its scans, and a model trained on them."""
    settings = settings or ExampleSettings()
    with Run("hip example", [], [settings], study, progress) as run, tempfile.TemporaryDirectory() as scratch:
        pelvis, _ = synthetic.pelvis_scan(synthetic.Build(density=0.9, lesion=0.8, seed=settings.seed))
        hip, _ = synthetic.hip_scan(synthetic.Build("right", 1.06, neck_shaft_angle=124, seed=settings.seed + 1))
        cohort = _write_cohort(Path(scratch), settings, portion(progress, 0, 0.2))
        if settings.model:
            trained = _train(
                Path(scratch), StudySettings(out=str(Path(scratch, "model"))), portion(progress, 0.2, 0.95)
            )
            cohort = {**cohort, MODEL_FILE: trained.folder / MODEL_FILE}
        files: dict[str, Content] = {"pelvis.nrrd": pelvis, "hip.nrrd": hip}
        files |= {name: partial(shutil.copyfile, path) for name, path in cohort.items()}
        front = slice_picture(pelvis.voxels.max(axis=1)[::-1], "pelvis.nrrd", step=pelvis.step[::2].tolist())
        headline = "Wrote a synthetic pelvis on a phantom of 0, 75 and 150 mg HA/cm³, a single hip, and a cohort."
        return finish_example(run, headline, files, [front])


def run_demo(study: StudySettings, progress: Progress = silent) -> Results:
    """Build and validate a library of a few synthetic hips."""
    folder = Path(study.out or "hip")
    into = replace(study, out=str(folder / "example"))
    # So few people show only a deep lesion.
    example = write_example(ExampleSettings(lesion=0.9, model=False), into, portion(progress, 0, 0.15))
    return _train(example.folder, replace(study, out=str(folder)), portion(progress, 0.15, 1), **synthetic.CALIBRATION)


def _train(folder: Path, study: StudySettings, progress: Progress, **calibration: object) -> Results:
    from bonerisk.hip.training import train_model

    settings = HipTrainSettings.from_keywords(**_QUICK, **calibration)
    return train_model(folder / "cohort.csv", None, settings, None, study, progress)


def _write_cohort(folder: Path, settings: ExampleSettings, progress: Progress) -> Mapping[str, Path]:
    """Write the table and its scans, and return their paths by name."""
    rows: list[dict[str, str]] = []
    count = settings.cases + settings.controls
    (folder / "scans").mkdir()
    for build, label in synthetic.cohort(settings.cases, settings.controls, settings.lesion, settings.seed):
        progress(len(rows) / count, "Drawing synthetic hips")
        subject = f"synthetic-{len(rows) + 1:02}"
        rows.append(
            {
                "subject": subject,
                "image": f"scans/{subject}.nrrd",
                "side": build.side,
                "label": ("control", "fracture")[label],
                "synthetic": "1",
            }
        )
        write_image(folder / rows[-1]["image"], synthetic.hip_scan(build)[0])
    write_table(folder / "cohort.csv", rows)
    return {name: folder / name for name in ("cohort.csv", *(row["image"] for row in rows))}
