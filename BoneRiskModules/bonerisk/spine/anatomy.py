"""A spine's shape as a few anatomical measures, and a discriminant that shrinks those which do not help.

With a few dozen cases, the 44 directions of a lumbar shape cannot all be learnt. Bone loss and disc wear
act on all levels alike, so each measure enters as its mean over the levels. The departures of single
levels join in only where the training cohort clearly shows that they matter.
"""

from dataclasses import dataclass

import numpy as np

from bonerisk.io.landmarks.record import IM, IP, SM, SP
from bonerisk.spine.geometry import depths, disc_heights, endplates, heights

# What a standardised measure's squared weight is expected to be, a belief worth one observation.
_PRIOR_VARIANCE = 0.05
_ROUNDS = 30
_CLEAR_SD = 4
# The unevenness that placing points leaves in a perfectly even spine.
_PLACING_ERROR = 0.01


def measures(points: np.ndarray) -> dict[str, np.ndarray]:
    """For shapes (subject, level, point): each measure per level or disc. None depends on pose or size."""
    walls, depth = heights(points), depths(points)
    upper, lower = endplates(points)
    body = walls.mean(axis=-1)
    discs = disc_heights(points)
    growth = np.diff(np.log([body, depth]), axis=-1)
    found = {
        "body wedge": np.log(walls[..., 2] / walls[..., 0]),
        "upper endplate depression": -((points[..., SM] - points[..., SP]) / upper).imag,
        "lower endplate depression": ((points[..., IM] - points[..., IP]) / lower).imag,
        "body height to depth": np.log(body / depth),
        "disc height": (discs[..., 0] + discs[..., 2]) / 2,
        "disc wedge": discs[..., 0] - discs[..., 2],
        "deepening downwards": growth[1],
    }
    if growth.shape[-1] > 1:
        found["unevenness"] = np.log(growth.var(axis=-1).sum(axis=0) + _PLACING_ERROR**2)[:, None]
    return {name: values for name, values in found.items() if values.shape[1]}


def feature_table(points: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A row per subject: each measure's mean, then every level's departure from it. Also the means' names."""
    found = measures(points)
    means = [values.mean(axis=1, keepdims=True) for values in found.values()]
    departures = [values - mean for values, mean in zip(found.values(), means, strict=True) if values.shape[1] > 1]
    return np.hstack([*means, *departures]), list(found)


@dataclass(frozen=True, eq=False)
class Fit:
    """Log odds under equal priors are `table @ weights + offset`. `without` holds both, less each person in turn."""

    weights: np.ndarray
    offset: float
    without: tuple[np.ndarray, np.ndarray]


def shrunken_discriminant(table: np.ndarray, cases: np.ndarray, means: int) -> Fit:
    """A linear discriminant of a row per person, whose weights shrink as far as the data suggest.

    Each of the first `means` columns has a prior variance of its own, and the rest share one. The variances
    maximise the marginal likelihood (automatic relevance determination).
    """
    # A measure that varies by rounding alone gets no weight.
    scale = np.where(table.std(axis=0) > 1e-9, table.std(axis=0), np.inf)
    count, width = table.shape
    sizes = np.where(cases, cases.sum(), count - cases.sum())[:, None]
    evidence = cases.sum() * (~cases).sum() / count
    case_mean, control_mean = (table[rows].mean(axis=0) / scale for rows in (cases, ~cases))
    within, gap = table / scale - np.where(cases[:, None], case_mean, control_mean), case_mean - control_mean
    # As many imagined uncorrelated people as there are columns keep a small cohort's covariance sound.
    freedom = count - 2 + width
    covariance = (within.T @ within + width * np.eye(width)) / freedom

    used = width if _levels_differ(covariance / evidence, gap, means) else means
    gain = np.zeros((width, width))
    gain[:used, :used] = _shrunken_inverse(covariance[:used, :used], gap[:used], evidence, means)
    weights, middle = gain @ gap, (case_mean + control_mean) / 2

    # Leaving a person out moves their class's mean, and takes one outer product from the covariance.
    shift = within / np.maximum(sizes - 1, 1)
    others = (gap - np.where(cases[:, None], shift, -shift)) @ gain
    pull = within @ gain * (sizes / np.maximum(sizes - 1, 1) / freedom)
    others += pull * ((within * others).sum(axis=1) / (1 - (within * pull).sum(axis=1)))[:, None]
    return Fit(
        weights / scale, float(-weights @ middle), (others / scale, -(others * (middle - shift / 2)).sum(axis=1))
    )


def _levels_differ(covariance: np.ndarray, gap: np.ndarray, means: int) -> bool:
    """Whether single levels tell the classes apart beyond the means, by the χ² of the added distance."""
    whole, part = (gap[:n] @ np.linalg.solve(covariance[:n, :n], gap[:n]) for n in (len(gap), means))
    freedom = len(gap) - means
    return whole - part > freedom + _CLEAR_SD * np.sqrt(2 * freedom)


def _shrunken_inverse(covariance: np.ndarray, gap: np.ndarray, evidence: float, means: int) -> np.ndarray:
    priors = np.minimum(np.arange(len(gap)), means)
    variances = np.full(priors.max() + 1, _PRIOR_VARIANCE)
    for _ in range(_ROUNDS):
        uncertainty = np.linalg.inv(evidence * covariance + np.diag(1 / variances[priors]))
        squares = (evidence * uncertainty @ gap) ** 2 + uncertainty.diagonal()
        variances = (np.bincount(priors, squares) + _PRIOR_VARIANCE) / (np.bincount(priors) + 1)
    return evidence * uncertainty
