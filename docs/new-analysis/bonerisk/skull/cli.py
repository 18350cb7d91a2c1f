from typing import Any

from bonerisk.skull.settings import SkullSettings

from bonerisk.cli.options import CohortOption, Inputs, command, group
from bonerisk.io.settings import ReadSettings
from bonerisk.progress import Progress
from bonerisk.study.settings import OutputSettings, StudySettings

app = group("Measure the skull.")


@command(app)
def measure(
    settings: SkullSettings,
    reading: ReadSettings,
    study: StudySettings,
    progress: Progress,
    images: Inputs = None,
    cohort: CohortOption = None,
) -> Any:
    """Measure the volume of bone."""
    from bonerisk.skull.commands import measure_files

    return measure_files(images, cohort, settings, reading, study, progress)


@command(app)
def example(output: OutputSettings, progress: Progress) -> Any:
    """Write a synthetic skull."""
    from bonerisk.skull.demo import write_example

    return write_example(output, progress)
