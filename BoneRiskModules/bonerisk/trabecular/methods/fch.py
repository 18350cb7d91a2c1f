"""Feature-space clustering with hysteresis (Klintström et al. 2017, doi:10.1007/978-3-319-59129-2_6).

Each voxel has four features: α, its smoothed grey value; β, how far it lies on the bright side of an
edge; and δ and γ, how far those two stand out from their surroundings.
"""

import numpy as np

from bonerisk.compiled import fast_kernel
from bonerisk.errors import InputError, LimitError
from bonerisk.image import Image
from bonerisk.imaging import filters
from bonerisk.imaging.components import grow
from bonerisk.imaging.grey import mean_and_sd, over_slabs
from bonerisk.memory import require_memory
from bonerisk.progress import Progress, silent
from bonerisk.trabecular.methods.canny import edge_side
from bonerisk.trabecular.methods.segmented import Segmented
from bonerisk.trabecular.settings import TrabecularSettings

# α and β are scaled to this SD.
_SD = 500
_MOST_SAMPLES, _MOST_ROUNDS = 10**6, 300
_THICKEST_VOXELS = 16
_BYTES_PER_VOXEL = 24


def fch(
    image: Image, region: np.ndarray | None, settings: TrabecularSettings, progress: Progress = silent
) -> Segmented:
    """Cluster the voxels into bone and marrow, and grow the clearest bone through the likely."""
    thickness = settings.fch_thickness / min(image.spacing)
    if thickness > _THICKEST_VOXELS:
        raise LimitError(
            f"FCH is for trabeculae of at most {_THICKEST_VOXELS} voxels, and these are {thickness:.0f}. "
            "At this resolution use --method otsu."
        )
    require_memory(_BYTES_PER_VOXEL * image.voxels.size, "FCH", "Measure a smaller region")
    progress(0, "FCH: smoothing")
    alpha = filters.blurred(filters.median(image.voxels, int(thickness + 1e-9)), thickness)
    mean, sd = mean_and_sd(alpha, region)
    if sd <= 1e-6 * abs(mean):
        raise InputError("After smoothing, the region is constant. Check the scan, or lower --fch-thickness.")
    alpha -= mean
    alpha *= _SD / sd

    progress(0.3, "FCH: finding edges")
    beta = edge_side(alpha, region)
    beta *= _SD / (mean_and_sd(beta, region)[1] or 1)
    progress(0.7, "FCH: clustering")
    features = [alpha, beta, _prominence(alpha), _prominence(beta)]
    marrow, bone = _two_means(_sample(features, region, settings.seed))
    ratio = distance_ratio(features, marrow, bone, out=features[-1])
    del features
    seeds, likely = ratio > settings.fch_seed, ratio > settings.fch_grow
    if region is not None:
        likely &= region
    seed_share = (seeds if region is None else seeds[region]).mean()
    return Segmented(
        grow(seeds, likely),
        details={"marrow_centre": marrow, "bone_centre": bone, "seed_fraction": seed_share},
        notes=() if seed_share else ("FCH found no voxel that is clearly bone. Lower --fch-seed, or check the scan.",),
        maps={"fch_alpha": alpha, "fch_beta": beta, "fch_lambda": ratio},
    )


def distance_ratio(features: list[np.ndarray], marrow: np.ndarray, bone: np.ndarray, out: np.ndarray) -> np.ndarray:
    """λ: each voxel's distance from the marrow's centre over its distance from the bone's. `out` may be a feature."""

    def fill(slab: slice) -> None:
        to_marrow, to_bone = (
            sum(np.square(feature[slab] - float(mean)) for feature, mean in zip(features, centre, strict=True))
            for centre in (marrow, bone)
        )
        out[slab] = np.sqrt(to_marrow / np.maximum(to_bone, 1e-18))

    over_slabs(fill, out)
    return out


def _prominence(feature: np.ndarray) -> np.ndarray:
    """A feature less its mean over the 24 voxels that are one or two face-to-face steps away."""
    steps = abs(np.indices((5, 5, 5)) - 2).sum(axis=0)
    return filters.correlate(feature, [np.where(steps == 0, 1, (steps <= 2) / -24)])


def _sample(features: list[np.ndarray], region: np.ndarray | None, seed: int) -> np.ndarray:
    values = [feature.ravel() if region is None else feature[region] for feature in features]
    if len(values[0]) > _MOST_SAMPLES:
        chosen = np.sort(np.random.default_rng(seed).integers(len(values[0]), size=_MOST_SAMPLES))
        values = [feature[chosen] for feature in values]
    return np.stack(values)


def _two_means(samples: np.ndarray) -> np.ndarray:
    """The marrow's centre and the bone's, by Lloyd's k-means from the two sides of α = 0."""
    everything = np.append(samples.sum(axis=1, dtype=float), samples.shape[1])
    normal, limit, before = np.array([1.0, 0, 0, 0]), 0.0, np.zeros(0)
    for _ in range(_MOST_ROUNDS):
        beyond = np.array(_sums_beyond(samples, normal.astype(np.float32), limit))
        if np.array_equal(beyond, before):
            break
        centres = np.array([sums[:4] / sums[4] for sums in (everything - beyond, beyond)])
        normal = centres[1] - centres[0]
        limit, before = float(normal @ centres.mean(axis=0)), beyond
    return centres[np.argsort(centres[:, 0])]


@fast_kernel
def _sums_beyond(samples: np.ndarray, normal: np.ndarray, limit: float) -> tuple[float, ...]:
    """The sum of each feature, and the count, over the samples beyond a plane."""
    a, b, d, g = samples[0], samples[1], samples[2], samples[3]
    sum_a = sum_b = sum_d = sum_g = count = np.float64(0)
    for i in range(len(a)):
        beyond = np.float32(a[i] * normal[0] + b[i] * normal[1] + d[i] * normal[2] + g[i] * normal[3] > limit)
        sum_a, sum_b, sum_d = sum_a + beyond * a[i], sum_b + beyond * b[i], sum_d + beyond * d[i]
        sum_g, count = sum_g + beyond * g[i], count + beyond
    return sum_a, sum_b, sum_d, sum_g, count
