"""Synthetic example files, and the demo that trains on them."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from bonerisk.hip import synthetic
from bonerisk.hip.settings import ExampleSettings, HipTrainSettings
from bonerisk.io import write_image
from bonerisk.progress import Progress, portion, silent
from bonerisk.report.blocks import Gallery, Note, Section
from bonerisk.report.pictures import slice_picture
from bonerisk.study.outcome import Content
from bonerisk.study.run import Results, Run
from bonerisk.study.settings import StudySettings

# The line that turns the synthetic scanner's HU into density.
CALIBRATION = {
    "slope": 1 / synthetic.HU_PER_MG,
    "intercept": -synthetic.WATER_HU / synthetic.HU_PER_MG,
    "material": "HA",
}


def write_example(
    settings: ExampleSettings | None = None, study: StudySettings | None = None, progress: Progress = silent
) -> Results:
    """Write pelvis.nrrd with a phantom, hip.nrrd, and cohort.csv with its scans."""
    settings = settings or ExampleSettings()
    with Run("hip example", [], [settings], study, progress) as run:
        pelvis, _ = synthetic.pelvis_scan(synthetic.Build(density=0.95, lesion=settings.lesion, seed=settings.seed))
        hip, _ = synthetic.hip_scan(synthetic.Build("right", 1.06, neck_shaft_angle=124, seed=settings.seed + 1))
        drawn = synthetic.cohort(settings.cases, settings.controls, settings.lesion, settings.seed)
        people = {f"synthetic-{number:02}": person for number, person in enumerate(drawn, 1)}
        files: dict[str, Content] = {
            "pelvis.nrrd": pelvis,
            "hip.nrrd": hip,
            "cohort.csv": [
                {
                    "subject": name,
                    "image": f"scans/{name}.nrrd",
                    "side": build.side,
                    "label": ("control", "fracture")[label],
                }
                for name, (build, label) in people.items()
            ],
        }
        rows = [{"file": name} for name in files]
        # Each scan is drawn as it is written, so that a large cohort takes no more memory than a small one.
        files |= {f"scans/{name}.nrrd": partial(_write_scan, build) for name, (build, _) in people.items()}
        front = slice_picture(
            pelvis.voxels.max(axis=1)[::-1], "pelvis.nrrd from the front", step=pelvis.step[::2].tolist()
        )
        section = Section("Example", [Note("These scans are synthetic."), Gallery([front], 420)])
        headline = (
            f"Wrote a synthetic pelvis on a phantom of 0, 75 and 150 mg HA/cm³, a hip, and a cohort of {len(people)}."
        )
        return run.finish("Hip example", rows, [section], summary={"headline": headline}, files=files)


def run_demo(study: StudySettings, progress: Progress = silent) -> Results:
    """Build and validate a library of a few synthetic hips."""
    from bonerisk.hip.training import train_model

    folder = Path(study.out or "hip")
    example = write_example(None, replace(study, out=str(folder / "example")), portion(progress, 0, 0.1))
    settings = HipTrainSettings.from_keywords(library_voxel=2, repeats=2, **CALIBRATION)
    return train_model(
        example.folder / "cohort.csv", None, settings, None, replace(study, out=str(folder)), portion(progress, 0.1, 1)
    )


def _write_scan(build: synthetic.Build, path: Path) -> None:
    write_image(path, synthetic.hip_scan(build)[0])
