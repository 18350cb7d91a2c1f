"""The `bonerisk texture` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bonerisk.cli.options import CohortArgument, CohortOption, Inputs, command, group
from bonerisk.io.settings import ReadSettings
from bonerisk.progress import Progress
from bonerisk.settings import SeededSettings
from bonerisk.study.settings import OutputSettings, StudySettings
from bonerisk.texture.settings import CacheSettings, TextureScoreSettings, TextureSettings, TextureTrainSettings

if TYPE_CHECKING:
    from bonerisk.study.run import Results

app = group("Classify osteoporosis from radiograph texture.")

Region = Annotated[
    Path | None,
    typer.Option(
        help="A mask; markups of four corners, a closed curve or a box; or vertebral landmarks. By default, all."
    ),
]


@command(app)
def measure(
    settings: TextureSettings,
    reading: ReadSettings,
    study: StudySettings,
    progress: Progress,
    images: Inputs = None,
    cohort: CohortOption = None,
    region: Region = None,
) -> "Results":
    """Measure the texture of radiographs, or of one slice of a volume."""
    from bonerisk.texture.commands import measure_files

    return measure_files(images, cohort, region, settings, reading, study, progress)


@command(app)
def train(
    cohort: CohortArgument,
    settings: TextureTrainSettings,
    reading: ReadSettings,
    study: StudySettings,
    cache: CacheSettings,
    progress: Progress,
    region: Region = None,
) -> "Results":
    """Train a model on labelled radiographs, and validate it by nested cross-validation."""
    from bonerisk.texture.commands import train_model

    return train_model(cohort, region, settings, reading, study, cache, progress)


@command(app)
def score(
    model: Annotated[Path, typer.Option(help="The model.bonerisk that train wrote.")],
    settings: TextureScoreSettings,
    reading: ReadSettings,
    study: StudySettings,
    progress: Progress,
    images: Inputs = None,
    cohort: CohortOption = None,
    region: Region = None,
) -> "Results":
    """Score radiographs with a trained model. A labelled cohort also validates it."""
    from bonerisk.texture.commands import score_files

    return score_files(images, model, cohort, region, settings, reading, study, progress)


@command(app)
def example(settings: SeededSettings, study: OutputSettings, progress: Progress) -> "Results":
    """Write a synthetic vertebra with its corners, a synthetic labelled cohort, and a model trained on it."""
    from bonerisk.texture.demo import write_example

    return write_example(settings, study, progress)
