"""The trabecular methods written the straightforward way, with numpy, scipy and scikit-learn."""

import numpy as np
from scipy import ndimage
from skimage import filters, measure
from sklearn.cluster import KMeans


def fch(voxels, thickness, seed_ratio=5.0, grow_ratio=0.9):
    """Feature-space clustering with hysteresis, for trabeculae of `thickness` voxels."""
    smooth = ndimage.gaussian_filter(ndimage.median_filter(voxels, 2 * int(thickness) + 1).astype(float), thickness)
    alpha = (smooth - smooth.mean()) * 500 / smooth.std()

    gradient = np.stack([ndimage.sobel(alpha, axis) / 32 for axis in range(3)])
    strength = np.linalg.norm(gradient, axis=0)
    unit, places = gradient / np.maximum(strength, 1e-12), np.indices(voxels.shape)
    beside = [ndimage.map_coordinates(strength, places + way * unit, order=1, mode="nearest") for way in (-1, 1)]
    crests = strength >= np.maximum(*beside) * (1 - 1e-9)
    high = np.percentile(strength, 70)
    edges = hysteresis(crests & (strength >= high), crests & (strength > 0.4 * high), np.ones((3, 3, 3)))
    beta = -sum(
        ndimage.gaussian_filter(edges * gradient[axis], 1, order=np.eye(3, dtype=int)[axis]) for axis in range(3)
    )
    beta *= 500 / (beta.std() or 1)

    steps = abs(np.indices((5, 5, 5)) - 2).sum(axis=0)
    around = ((steps == 1) | (steps == 2)) / 24
    features = [alpha, beta, alpha - ndimage.correlate(alpha, around), beta - ndimage.correlate(beta, around)]
    points = np.stack(features, axis=-1).reshape(-1, 4)
    sample = points if len(points) <= 10**6 else np.random.default_rng(0).choice(points, 10**6)
    start = [sample[sample[:, 0] <= 0].mean(axis=0), sample[sample[:, 0] > 0].mean(axis=0)]
    centres = KMeans(2, init=np.array(start), n_init=1, tol=1e-7).fit(sample).cluster_centers_
    to_marrow, to_bone = (np.linalg.norm(points - centre, axis=1) for centre in centres[centres[:, 0].argsort()])
    ratio = (to_marrow / np.maximum(to_bone, 1e-9)).reshape(voxels.shape)
    return hysteresis(ratio > seed_ratio, ratio > grow_ratio)


def hysteresis(seeds, through, structure=None):
    return ndimage.binary_propagation(seeds, structure, through)


def arg(voxels, tried=slice(None)):
    """Automated region growing. `tried` picks some of the 50 limits."""
    values = voxels.astype(float)
    bright = values[values > filters.threshold_otsu(voxels)]
    seeds = values >= np.percentile(bright, 75, method="inverted_cdf")
    limits = np.linspace(values[seeds].std(), max(values.std(), 1.5 * bright.std()), 51)[1:]
    best, least = None, np.inf
    for limit in limits[tried]:
        region = _grow(values, seeds, limit)
        scatter = np.inf if region.all() else sum(values[part].var() * part.sum() for part in (region, ~region))
        if scatter < least:
            best, least = region, scatter
    return best


def _grow(values, region, limit):
    for _ in range(100):
        dilated = ndimage.binary_dilation(region)
        ordered = np.sort(values[dilated])[::-1]
        sizes = np.arange(1, len(ordered) + 1)
        variances = np.cumsum(ordered**2) / sizes - (np.cumsum(ordered) / sizes) ** 2
        ends_a_tie = np.append(ordered[1:] < ordered[:-1], True)
        grown = dilated & (values >= ordered[(variances <= limit**2) & ends_a_tie][-1])
        settled = np.count_nonzero(grown != region) <= 1e-4 * np.count_nonzero(grown)
        region = grown
        if settled:
            break
    return region


def twice_the_distance(phase, step=(1, 1, 1)):
    """Local thickness in BoneJ's convention, by painting the sphere of every voxel."""
    distances = ndimage.distance_transform_edt(phase, step)
    places = np.argwhere(phase)
    thickness = np.zeros(len(places))
    for centre in places:
        radius = distances[tuple(centre)]
        held = np.linalg.norm((places - centre) * step, axis=1) < radius - 1e-9
        thickness[held] = np.maximum(thickness[held], 2 * radius)
    result = np.zeros(phase.shape)
    result[phase] = thickness
    return result


def edge_corrected_euler(bone):
    """Odgaard and Gundersen's Δχ, from the Euler numbers of a box, its faces, its edges and its corners."""
    faces = [bone.take(end, axis) for axis in range(3) for end in (0, -1)]
    edges = [np.moveaxis(bone, axis, 0)[:, a, b] for axis in range(3) for a in (0, -1) for b in (0, -1)]
    return (
        measure.euler_number(bone, 3)
        - sum(measure.euler_number(face, 2) for face in faces) / 2
        + sum(ndimage.label(edge)[1] for edge in edges) / 4
        - bone[np.ix_(*[(0, -1)] * 3)].sum() / 8
    )


def marching_cubes_area(bone, step=(1, 1, 1)):
    vertices, faces, *_ = measure.marching_cubes(
        ndimage.gaussian_filter(bone.astype(np.float32), 0.7), 0.5, spacing=step
    )
    return measure.mesh_surface_area(vertices, faces)
