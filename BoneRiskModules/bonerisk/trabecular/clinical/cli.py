"""The `bonerisk trabecular` commands for clinical CT."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bonerisk.cli.options import CohortOption, Inputs, command, group
from bonerisk.io.settings import ReadSettings
from bonerisk.progress import Progress
from bonerisk.study.settings import StudySettings
from bonerisk.trabecular.clinical.settings import CorrectSettings, Protocol, ReferenceSettings
from bonerisk.trabecular.options import RegionOption
from bonerisk.trabecular.settings import TrabecularSettings

if TYPE_CHECKING:
    from bonerisk.study.run import Results


app = group("")


@command(app)
def compare(
    settings: TrabecularSettings,
    reference_settings: ReferenceSettings,
    reading: ReadSettings,
    study: StudySettings,
    progress: Progress,
    scan: Annotated[Path | None, typer.Argument(help="The clinical scan.", show_default=False)] = None,
    reference: Annotated[Path | None, typer.Argument(help="Its micro-CT, in any pose.", show_default=False)] = None,
    cohort: Annotated[Path | None, typer.Option(help="A table of subject, image and reference.")] = None,
    region: RegionOption = None,
) -> "Results":
    """Register a clinical scan to its micro-CT, and judge each method against it. --method auto runs them all."""
    from bonerisk.trabecular.clinical.commands import compare_files

    return compare_files(scan, reference, cohort, region, settings, reference_settings, reading, study, progress)


@command(app)
def correct(
    settings: CorrectSettings,
    reading: ReadSettings,
    study: StudySettings,
    progress: Progress,
    correction: Annotated[Path, typer.Option(help="The file that comparing a cohort of pairs wrote.")],
    images: Inputs = None,
    cohort: CohortOption = None,
    region: RegionOption = None,
) -> "Results":
    """Measure new scans, and correct their indices towards micro-CT."""
    from bonerisk.trabecular.clinical.commands import correct_files

    return correct_files(images, correction, cohort, region, settings, reading, study, progress)


@command(app)
def simulate(
    protocol: Protocol,
    reading: ReadSettings,
    study: StudySettings,
    progress: Progress,
    images: Inputs = None,
    cohort: CohortOption = None,
) -> "Results":
    """Simulate a clinical scan of a micro-CT, to try a protocol before scanning anyone."""
    from bonerisk.trabecular.clinical.commands import simulate_files

    return simulate_files(images, cohort, protocol, reading, study, progress)
