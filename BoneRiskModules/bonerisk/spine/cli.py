"""The `bonerisk spine` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bonerisk.cli.options import command, group
from bonerisk.progress import Progress
from bonerisk.settings import SeededSettings
from bonerisk.spine.settings import ConvertSettings, MorphometrySettings, ShapeScoreSettings, ShapeTrainSettings
from bonerisk.study.settings import OutputSettings, StudySettings

if TYPE_CHECKING:
    from bonerisk.study.run import Results

app = group("Grade vertebrae and predict fracture from six-point landmarks.")

_FILES = "Tables, .mrk.json, .fcsv or TPS files, or folders of such files."
_COHORT = "A table with a row per subject, whose other columns are kept. A column landmarks may name each one's file."
Inputs = Annotated[list[Path] | None, typer.Argument(help=_FILES, metavar="LANDMARKS", show_default=False)]
LandmarksOption = Annotated[list[Path] | None, typer.Option(help=f"The cohort's landmarks. {_FILES}")]
CohortOption = Annotated[Path | None, typer.Option(help=f"Whom to analyse. {_COHORT}")]


@command(app)
def measure(
    settings: MorphometrySettings,
    study: StudySettings,
    progress: Progress,
    inputs: Inputs = None,
    cohort: CohortOption = None,
    landmarks: LandmarksOption = None,
    normals: Annotated[
        Path | None, typer.Option(help="Your own controls' landmarks, for the Eastell and McCloskey rules.")
    ] = None,
) -> "Results":
    """Measure and grade each vertebra, and its change between visits."""
    from bonerisk.spine.commands import measure_files

    return measure_files([*(inputs or ()), *(landmarks or ())], cohort, normals, settings, study, progress)


@command(app)
def train(
    cohort: Annotated[Path, typer.Argument(help="A table with a row per subject, and a label column.")],
    settings: ShapeTrainSettings,
    study: StudySettings,
    progress: Progress,
    landmarks: LandmarksOption = None,
) -> "Results":
    """Train a shape score on a labelled cohort, and validate it by nested cross-validation."""
    from bonerisk.spine.commands import train_model

    return train_model(cohort, landmarks or (), settings, study, progress)


@command(app)
def score(
    settings: ShapeScoreSettings,
    study: StudySettings,
    progress: Progress,
    inputs: Inputs = None,
    cohort: CohortOption = None,
    landmarks: LandmarksOption = None,
    model: Annotated[
        Path | None, typer.Option(help="The model.bonerisk that train wrote. By default, the built-in one of L1-L4.")
    ] = None,
) -> "Results":
    """Score spines by their shape. A labelled cohort also validates the model."""
    from bonerisk.spine.commands import score_files

    return score_files([*(inputs or ()), *(landmarks or ())], model, cohort, settings, study, progress)


@command(app)
def convert(settings: ConvertSettings, study: OutputSettings, progress: Progress, inputs: Inputs = None) -> "Results":
    """Write landmarks as a table, as markups files or as TPS."""
    from bonerisk.spine.commands import convert_files

    return convert_files(inputs or (), settings, study, progress)


@command(app)
def example(settings: SeededSettings, study: OutputSettings, progress: Progress) -> "Results":
    """Write a synthetic radiograph with its landmarks, and a synthetic labelled cohort."""
    from bonerisk.spine.demo import write_example

    return write_example(settings, study, progress)
