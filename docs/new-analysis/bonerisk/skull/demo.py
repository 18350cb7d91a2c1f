from pathlib import Path

import numpy as np
from bonerisk.skull.commands import measure_files
from bonerisk.skull.settings import SkullSettings

from bonerisk.image import Image
from bonerisk.io import ReadSettings
from bonerisk.progress import Progress
from bonerisk.study.examples import finish_example
from bonerisk.study.run import Results, Run
from bonerisk.study.settings import OutputSettings, StudySettings


def write_example(output: OutputSettings, progress: Progress) -> Results:
    radius = np.linalg.norm(np.indices((64,) * 3) - 31.5, axis=0)
    skull = Image(np.where(abs(radius - 26) < 2, 1000, 0).astype(np.int16), (3, 3, 3))
    with Run("skull example", [], [], output, progress) as run:
        return finish_example(run, "Wrote a synthetic skull.", {"skull.nrrd": skull})


def run_demo(study: StudySettings, progress: Progress) -> Results:
    example = write_example(OutputSettings(out=str(Path(study.out or "skull", "example"))), progress)
    return measure_files([example.folder / "skull.nrrd"], None, SkullSettings(), ReadSettings(), study, progress)
