"""The morphometric indices of a bone mask."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bonerisk.grid import bounding_box
from bonerisk.imaging.components import fill_cavities, keep_largest
from bonerisk.progress import Progress, portion, silent
from bonerisk.trabecular.settings import TrabecularSettings
from bonerisk.trabecular.structure.euler import euler_contribution
from bonerisk.trabecular.structure.fabric import Intercepts, WindowMaps
from bonerisk.trabecular.structure.skeleton import Skeleton
from bonerisk.trabecular.structure.surface import surface_area
from bonerisk.trabecular.structure.thickness import Calipers, Thickness

# With less of a phase measurable, its mean thickness would say more of the region than of the bone.
_LEAST_COVERAGE, _GOOD_COVERAGE = 0.2, 0.6


@dataclass(frozen=True, eq=False)
class Morphometry:
    """The indices by column name, NaN where undefined, and their maps, which cover the slices `box` of the mask.

    `direction` is the main direction of the trabeculae, along (z, y, x).
    """

    indices: Mapping[str, float]
    direction: np.ndarray
    notes: tuple[str, ...]
    box: tuple[slice, ...]
    thickness: np.ndarray
    separation: np.ndarray
    windows: WindowMaps | None


def morphometry(
    bone: np.ndarray,
    step: np.ndarray,
    region: np.ndarray | None = None,
    settings: TrabecularSettings | None = None,
    progress: Progress = silent,
) -> Morphometry:
    """Measure a boolean mask whose voxels are `step` mm along (z, y, x). Nothing outside the region counts."""
    settings, step = settings or TrabecularSettings(), np.asarray(step, float)
    box, bone, region = _cut_out(bone, region)
    volume = (bone.size if region is None else np.count_nonzero(region)) * step.prod()
    bone_volume = np.count_nonzero(bone) * step.prod()

    progress(0, "Measuring connectivity")
    euler = euler_contribution(fill_cavities(keep_largest(bone), region), region)
    progress(0.03, "Measuring anisotropy")
    degree, direction, windows = _fabric(bone, region, step, settings)
    progress(0.06, "Measuring the surface")
    area = surface_area(bone, step, region)

    rod = _rod_diameter(bone_volume / volume, area / volume)
    # The skeleton comes first, as none of its arrays is kept.
    skeleton = Skeleton(bone, step, region, rod, _named(progress, 0.1, 0.35, "Thinning"))
    nodes, termini = skeleton.nodes_and_termini(rod)
    (all_nodes, all_termini), middles = skeleton.nodes_and_termini(), skeleton.middles
    del skeleton
    calipers, notes = Calipers(bone.shape, step, region, settings.thickness), list[str]()
    spacing = _mean(calipers.spacing(middles, _named(progress, 0.35, 0.55, "Tb.Sc")), "Tb.Sc", notes)
    del middles
    separation = calipers.thickness(bone, False, _named(progress, 0.55, 0.9, "Tb.Sp"))
    thickness = calipers.thickness(bone, True, _named(progress, 0.9, 1, "Tb.Th"))
    tb_th, tb_sp = _mean(thickness, "Tb.Th", notes), _mean(separation, "Tb.Sp", notes)

    indices = {
        "bv_tv": bone_volume / volume,
        "tb_th_mm": tb_th,
        "tb_sp_mm": tb_sp,
        "tb_sc_mm": spacing,
        "tb_n_per_mm": 1 / spacing,
        "tb_nd_per_mm3": nodes / volume,
        "tb_tm_per_mm3": termini / volume,
        "conn_d_per_mm3": (1 - euler) / volume if bone_volume else np.nan,
        "bs_bv_per_mm": area / bone_volume if bone_volume else np.nan,
        "bs_tv_per_mm": area / volume,
        "da": degree,
        "tb_th_sd_mm": np.nan if np.isnan(tb_th) else thickness.sd,
        "tb_sp_sd_mm": np.nan if np.isnan(tb_sp) else separation.sd,
        "tb_th_plate_mm": 2 * bone_volume / area if area else np.nan,
        "tb_n_plate_per_mm": bone_volume / volume / tb_th,
        "tb_nd_unpruned_per_mm3": all_nodes / volume,
        "tb_tm_unpruned_per_mm3": all_termini / volume,
        "bv_mm3": bone_volume,
        "tv_mm3": volume,
    }
    indices = {name: float(value) for name, value in indices.items()}
    return Morphometry(indices, direction, tuple(notes), box, thickness.map, separation.map, windows)


def _cut_out(bone: np.ndarray, region: np.ndarray | None) -> tuple[tuple[slice, ...], np.ndarray, np.ndarray | None]:
    """The region's bounding box, the bone in the region, and the region unless it fills that box."""
    if region is None:
        return tuple(map(slice, (0, 0, 0), bone.shape)), np.ascontiguousarray(bone, bool), None
    box = bounding_box(region)
    inside = region[box]
    return box, np.logical_and(bone[box], inside, order="C"), None if inside.all() else inside


def _rod_diameter(bv_tv: float, bs_tv: float) -> float:
    """The trabeculae's thickness, were they round rods that overlap at random.

    In sparse bone that is 4 BV / BS. In nearly solid bone it is the pores' diameter, since they set the scale.
    """
    marrow = 1 - bv_tv
    return 4 * marrow * min(-np.log(marrow), 1) / bs_tv if bs_tv and marrow else 0


def _fabric(
    bone: np.ndarray, region: np.ndarray | None, step: np.ndarray, settings: TrabecularSettings
) -> tuple[float, np.ndarray, WindowMaps | None]:
    intercepts = Intercepts(bone, region, step, settings.window)
    return *intercepts.anisotropy(), intercepts.window_maps() if settings.maps else None


def _named(progress: Progress, start: float, end: float, message: str) -> Progress:
    return lambda fraction, _: portion(progress, start, end)(fraction, message)


def _mean(thickness: Thickness, name: str, notes: list[str]) -> float:
    if thickness.coverage < _LEAST_COVERAGE:
        notes.append(f"{name} is left blank: too few of its spheres lie clear of the region's edge. Widen the region.")
        return np.nan
    if thickness.coverage < _GOOD_COVERAGE:
        notes.append(f"{name} may be too low: its largest spheres do not fit in the region. Widen the region.")
    return thickness.mean
