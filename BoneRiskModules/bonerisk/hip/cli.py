"""The `bonerisk hip` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bonerisk.cli.options import CohortArgument, CohortOption, Inputs, command, group
from bonerisk.hip.settings import AlignSettings, ExampleSettings, HipScoreSettings, HipSettings, HipTrainSettings
from bonerisk.io.settings import ReadSettings
from bonerisk.progress import Progress
from bonerisk.study.settings import OutputSettings, StudySettings

if TYPE_CHECKING:
    from bonerisk.study.run import Results

app = group("Score hip CT by its similarity to fractured and control hips, beside BMD.")

Mask = Annotated[Path | None, typer.Option(help="Your own segment of the femur. By default, it is found.")]
Phantom = Annotated[Path | None, typer.Option(help="A separate scan of the calibration phantom. Needs --rods.")]
Tissues = Annotated[
    Path | None, typer.Option(help="For internal calibration: segments named adipose, air, blood, cortical and muscle.")
]
Start = Annotated[
    Path | None, typer.Option(help="An ITK transform from reference to scan, to start from instead of the anatomy.")
]


@command(app)
def measure(
    settings: HipSettings,
    reading: ReadSettings,
    study: StudySettings,
    progress: Progress,
    images: Inputs = None,
    cohort: CohortOption = None,
    mask: Mask = None,
    phantom: Phantom = None,
    tissues: Tissues = None,
) -> "Results":
    """Find and segment the proximal femurs of a CT, and measure their density and shape."""
    from bonerisk.hip.measuring import measure_files

    files = {"mask": mask, "phantom": phantom, "tissues": tissues}
    return measure_files(images, cohort, files, settings, reading, study, progress)


@command(app)
def align(
    image: Annotated[Path, typer.Argument(help="The CT to register.")],
    reference: Annotated[Path, typer.Option(help="The CT to register it to, or a model.bonerisk for its reference.")],
    settings: AlignSettings,
    reading: ReadSettings,
    study: OutputSettings,
    progress: Progress,
    mask: Mask = None,
    reference_mask: Mask = None,
    start: Start = None,
) -> "Results":
    """Register a femur to a reference femur with nine parameters, and judge the result."""
    from bonerisk.hip.aligning import align_files

    return align_files(image, reference, mask, reference_mask, start, settings, reading, study, progress)


@command(app)
def train(
    cohort: CohortArgument,
    settings: HipTrainSettings,
    reading: ReadSettings,
    study: StudySettings,
    progress: Progress,
    phantom: Phantom = None,
) -> "Results":
    """Build a library from labelled hips, and validate its score by nested cross-validation."""
    from bonerisk.hip.training import train_model

    return train_model(cohort, phantom, settings, reading, study, progress)


@command(app)
def score(
    model: Annotated[Path, typer.Option(help="The model.bonerisk that train wrote.")],
    settings: HipScoreSettings,
    reading: ReadSettings,
    study: StudySettings,
    progress: Progress,
    images: Inputs = None,
    cohort: CohortOption = None,
    mask: Mask = None,
    phantom: Phantom = None,
    tissues: Tissues = None,
    start: Start = None,
) -> "Results":
    """Score hips against a library. A labelled cohort also validates it."""
    from bonerisk.hip.scoring import score_files

    files = {"mask": mask, "phantom": phantom, "tissues": tissues, "start": start}
    return score_files(images, model, cohort, files, settings, reading, study, progress)


@command(app)
def example(settings: ExampleSettings, study: OutputSettings, progress: Progress) -> "Results":
    """Write a synthetic pelvis on a calibration phantom, a single hip, a labelled cohort, and a model trained on it."""
    from bonerisk.hip.demo import write_example

    return write_example(settings, study, progress)
