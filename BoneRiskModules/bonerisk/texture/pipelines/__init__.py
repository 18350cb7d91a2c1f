"""The three ways from features to a score. Importing this lets their model files be read."""

from collections.abc import Sequence

from bonerisk.texture.pipelines.base import FeatureScorer
from bonerisk.texture.pipelines.cui import CuiScorer
from bonerisk.texture.pipelines.ensemble import EnsembleScorer
from bonerisk.texture.pipelines.kavya import KavyaScorer
from bonerisk.texture.settings import Pipeline, TextureTrainSettings

__all__ = ["CuiScorer", "EnsembleScorer", "FeatureScorer", "KavyaScorer", "make_scorer"]


def make_scorer(
    pipeline: Pipeline, names: Sequence[str], settings: TextureTrainSettings, first_column: int = 0
) -> FeatureScorer:
    """An unfitted scorer of the features `names`, which start at `first_column` of the table that it is given."""
    names, selection = tuple(names), settings.selection if pipeline == settings.pipeline else None
    if pipeline == "ensemble":
        return EnsembleScorer(names, first_column, settings.seed)
    if pipeline == "kavya":
        return KavyaScorer(names, first_column, settings.seed, selection or "fisher")
    rounds, trials = (10, 200) if settings.quick else (60, 800)
    return CuiScorer(
        names,
        first_column,
        settings.seed,
        preset=settings.preset if selection == "preset" else None,
        rounds=settings.rounds or rounds,
        trials=settings.trials or trials,
        bayesian=not settings.quick,
    )
