"""The `bonerisk trabecular` commands."""

from typing import TYPE_CHECKING

from bonerisk.cli.options import CohortOption, Inputs, command, group
from bonerisk.io.settings import ReadSettings
from bonerisk.progress import Progress
from bonerisk.settings import SeededSettings
from bonerisk.study.settings import OutputSettings, StudySettings
from bonerisk.trabecular.clinical import cli as clinical
from bonerisk.trabecular.options import RegionOption
from bonerisk.trabecular.settings import TrabecularSettings

if TYPE_CHECKING:
    from bonerisk.study.run import Results

app = group("Segment trabecular bone in CT and measure its structure.")


@command(app)
def measure(
    settings: TrabecularSettings,
    reading: ReadSettings,
    study: StudySettings,
    progress: Progress,
    images: Inputs = None,
    cohort: CohortOption = None,
    region: RegionOption = None,
) -> "Results":
    """Segment trabecular bone, and measure its volume, thickness, spacing, connectivity and anisotropy."""
    from bonerisk.trabecular.commands import measure_files

    return measure_files(images, cohort, region, settings, reading, study, progress)


@command(app)
def example(settings: SeededSettings, study: OutputSettings, progress: Progress) -> "Results":
    """Write a synthetic cube of trabecular bone with a region, and a small synthetic cohort."""
    from bonerisk.trabecular.demo import write_example

    return write_example(settings, study, progress)


app.add_typer(clinical.app)
