"""Synthetic example files, and the demo that grades one."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from bonerisk.io.landmarks import write_landmarks
from bonerisk.io.landmarks.table import landmark_rows
from bonerisk.progress import Progress, portion, silent
from bonerisk.settings import SeededSettings
from bonerisk.spine import synthetic
from bonerisk.spine.commands import measure_files
from bonerisk.study.examples import finish_example
from bonerisk.study.outcome import Content
from bonerisk.study.run import Results, Run
from bonerisk.study.settings import OutputSettings, StudySettings


def write_example(
    settings: SeededSettings | None = None, study: OutputSettings | None = None, progress: Progress = silent
) -> Results:
    """Write radiograph.nrrd with its points in spine.mrk.json, and cohort.csv with its landmarks.csv."""
    settings = settings or SeededSettings()
    with Run("spine example", [], [settings], study, progress) as run:
        spine = synthetic.spine(wedges={"T12": 0.25}, seed=settings.seed, variety=0.6)
        people = synthetic.cohort(seed=settings.seed)
        files: dict[str, Content] = {
            "radiograph.nrrd": synthetic.radiograph(spine, settings.seed),
            "spine.mrk.json": partial(write_landmarks, annotations=[spine]),
            "cohort.csv": [{"subject": person.subject, **person.fields} for person in people],
            "landmarks.csv": landmark_rows([replace(person, fields={}) for person in people]),
        }
        headline = "Wrote a synthetic radiograph with its landmarks, and a synthetic cohort."
        return finish_example(run, headline, files)


def run_demo(study: StudySettings, progress: Progress = silent) -> Results:
    """Grade the synthetic spine."""
    folder = Path(study.out or "spine")
    example = write_example(None, replace(study, out=str(folder / "example")), portion(progress, 0, 0.2))
    landmarks = example.folder / "spine.mrk.json"
    return measure_files(landmarks, study=replace(study, out=str(folder)), progress=portion(progress, 0.2, 1))
