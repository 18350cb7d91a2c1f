"""Training, validating, storing and applying the three classifiers.

An analysis brings a `Scorer` and an array of features with a row per scan::

    training = train(scorer, features, scans, cohort.classes, settings, progress=progress)
    finish_training(run, "Title", training)

    scoring = score(load_model(path, "spine"), features, scans, cohort.classes, settings)
    finish_scoring(run, "Title", scoring)
"""

from typing import TYPE_CHECKING

from bonerisk.lazy import lazy_exports

if TYPE_CHECKING:
    from bonerisk.learning.finishing import finish_scoring as finish_scoring
    from bonerisk.learning.finishing import finish_training as finish_training
    from bonerisk.learning.model import Model as Model
    from bonerisk.learning.model import load_model as load_model
    from bonerisk.learning.scorer import Scorer as Scorer
    from bonerisk.learning.scoring import score as score
    from bonerisk.learning.training import train as train

__getattr__, __all__ = lazy_exports(__name__, __file__)
