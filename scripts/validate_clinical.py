"""Print the tables of docs/validation/clinical-ct.md.

Usage: python scripts/validate_clinical.py FOLDER [PART ...]

FOLDER holds lhdl_uct.nrrd, xct2_trab1240_seg.nrrd and xct2_radius_seg.nrrd, which that page describes.
The parts are given, limits, estimated, registration and contour; by default, all.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from bonerisk.grid import corners, match_labels, respace
from bonerisk.image import Image
from bonerisk.imaging.grey import otsu_threshold
from bonerisk.imaging.motions import carry
from bonerisk.io import read_image
from bonerisk.io.records import column_names
from bonerisk.progress import silent
from bonerisk.stats.agreement import dice, pearson
from bonerisk.trabecular import TrabecularSettings, local_thickness
from bonerisk.trabecular.clinical import Protocol, simulate
from bonerisk.trabecular.clinical.registration import register
from bonerisk.trabecular.clinical.simulator import total_fwhm
from bonerisk.trabecular.pipeline import segment_scan
from bonerisk.trabecular.settings import Method
from bonerisk.trabecular.wholebone import find_bone

FRACTIONS = (0.08, 0.13, 0.18, 0.24, 0.30)
BLURS = (0.3, 0.5, 0.7)
METHODS: tuple[Method, ...] = ("restore", "otsu", "arg", "fch")
FINE_VOXEL = 0.035
# Muscle against fatty marrow, as a share of the contrast.
TISSUE = 150 / 1800
FATTY: dict[str, Any] = {"marrow": -90, "bone": 1710}
Record = dict[str, Any]


def real_bones(folder: Path) -> list[Image]:
    femur, tibia = (read_image(folder / f"{name}.nrrd") for name in ("lhdl_uct", "xct2_trab1240_seg"))
    return [femur.with_voxels(femur.voxels > otsu_threshold(femur.voxels)), tibia.with_voxels(tibia.voxels > 0)]


def structures(folder: Path, fractions: Sequence[float] = FRACTIONS) -> Iterator[Image]:
    """Each real bone, with its surface moved in or out until it has each BV/TV."""
    for bone in real_bones(folder):
        depth = ndimage.distance_transform_edt(bone.voxels) - ndimage.distance_transform_edt(~bone.voxels)
        depth = ndimage.gaussian_filter(depth - 0.5 * np.sign(depth), 0.6)
        fine = respace(bone.with_voxels(depth), FINE_VOXEL, order=3)
        for fraction in fractions:
            yield fine.with_voxels(fine.voxels > np.quantile(fine.voxels, 1 - fraction))


def protocol_of(blur: float, seed: int, **changes: Any) -> Protocol:
    """A scanner whose blur is as wide across the slices, with their thickness, as within them."""
    values: Record = {
        "blur_fwhm": (blur, blur, 0.87 * blur),
        "slice_thickness": 0.7 * blur,
        "voxel_size": (min(0.098, blur / 2),) * 2 + (min(0.2, blur / 2),),
        "seed": 4000 + seed,
    }
    return Protocol(**values | changes)


def judged(scan: Image, truth: Image, region: Any, settings: Sequence[TrabecularSettings]) -> list[Record]:
    """Each method's result beside the truth, in the region that the methods share."""
    found = [segment_scan(scan, region, replace(own, sensitivity=False, maps=False), silent) for own in settings]
    within = None if found[0].region is None else match_labels(found[0].bone.with_voxels(found[0].region), truth)
    true = {
        "true_bv_tv": truth.voxels.mean(where=True if within is None else within),
        "true_tb_th": local_thickness(truth.voxels, truth.step, within).mean,
    }
    records = []
    for specimen in found:
        bone, inside = specimen.bone, True if specimen.region is None else specimen.region
        ours = {
            "dice": dice(bone.voxels, match_labels(truth, bone) & inside),
            "bv_tv": bone.voxels.mean(where=inside),
            "tb_th": local_thickness(bone.voxels, bone.step, specimen.region).mean,
        }
        records.append({**specimen.row, **ours, **true})
    return records


def given_records(truths: Sequence[Image], blur: float, stated_blur: float = 1, **changes: Any) -> list[Record]:
    records = []
    for seed, truth in enumerate(truths):
        protocol = protocol_of(blur, seed + round(100 * blur), **changes)
        scan = simulate(truth, protocol).scan
        stated = tuple(stated_blur * width for width in total_fwhm(protocol))
        given = TrabecularSettings(blur_fwhm=stated, marrow=protocol.marrow, bone=protocol.bone)
        records += judged(scan, truth, "all", [replace(given, method=method) for method in METHODS])
    return records


def summary(records: Sequence[Record]) -> Record:
    def column(name: str) -> np.ndarray:
        return np.array([record[name] for record in records])

    def correlation(name: str, digits: int) -> str:
        return f"{pearson(column(name), column(f'true_{name}')).value:.{digits}f}" if len(records) > 3 else ""

    errors = np.abs(column("bv_tv") / column("true_bv_tv") - 1)
    return {
        "BV/TV error, mean": f"{errors.mean():.0%}",
        "BV/TV error, worst": f"{errors.max():.0%}",
        "BV/TV r": correlation("bv_tv", 3),
        "Tb.Th error (mm)": f"{np.abs(column('tb_th') - column('true_tb_th')).mean():.3f}",
        "Tb.Th r": correlation("tb_th", 2),
        "Dice": f"{column('dice').mean():.3f}",
    }


def of_method(records: Sequence[Record], method: str) -> list[Record]:
    return [record for record in records if record["method"] == method]


def given(folder: Path) -> Iterator[Record]:
    truths = list(structures(folder))
    by_blur = {f"{blur}": given_records(truths, blur) for blur in BLURS}
    pooled = [record for records in by_blur.values() for record in records]
    for (blur, records), method in product({"all": pooled, **by_blur}.items(), METHODS):
        yield {"FWHM (mm)": blur, "Method": method, **summary(of_method(records, method))}


def limits(folder: Path) -> Iterator[Record]:
    truths = list(structures(folder, FRACTIONS[::2]))
    cases: list[tuple[float, Record]] = [(blur, {}) for blur in (0.15, 1.0, 1.5)]
    cases += [(0.5, {"noise": 15}), (0.5, {"noise": 100}), (0.7, {"noise": 15}), (0.5, {"voxel_size": 0.25})]
    cases += [(0.5, {"stated_blur": factor}) for factor in (0.8, 1.2)]
    for blur, changes in cases:
        records = given_records(truths, blur, **changes)
        ours, *others = (summary(of_method(records, method)) for method in METHODS)
        row = {"FWHM (mm)": blur, "Change": ", ".join(f"{name} {value}" for name, value in changes.items())}
        for name, best in (("BV/TV error, mean", min), ("Tb.Th error (mm)", min), ("Dice", max)):
            rival = best((other[name] for other in others), key=lambda text: float(text.rstrip("%")))
            row[name] = f"{ours[name]} / {rival}"
        yield row


def in_cortex(truth: Image) -> Image:
    """The structure, mirrored to fill a tube 6 mm wide inside with a wall of 1.5 mm, in brighter soft tissue."""
    side = 2 * round(6.5 / FINE_VOXEL)
    core = truth.voxels[: round(3.8 / FINE_VOXEL)]
    filling = np.pad(core, [(0, 0), *(((side - n) // 2, (side - n + 1) // 2) for n in core.shape[1:])], "symmetric")
    radius = FINE_VOXEL * np.hypot(*np.ogrid[-side // 2 : side // 2, -side // 2 : side // 2])
    return truth.with_voxels(np.where(radius < 3, filling, np.where(radius < 4.5, 1, TISSUE)).astype(np.float32))


def radius_in_tissue(folder: Path) -> Image:
    """The middle 5 mm of the real radius, in brighter soft tissue."""
    radius = read_image(folder / "xct2_radius_seg.nrrd").crop(np.s_[30:90, :, :])
    found = find_bone(radius)
    assert found is not None
    return radius.with_voxels(np.where(found.labels > 0, radius.voxels > 0, TISSUE).astype(np.float32))


def estimated(folder: Path) -> Iterator[Record]:
    cases: dict[str, tuple[list[Image], Record]] = {
        "Tubes": ([in_cortex(truth) for truth in structures(folder, FRACTIONS[::2])], {}),
        "Radius": ([radius_in_tissue(folder)], {"voxel_size": 0.125}),
    }
    for (name, (limbs, changes)), blur in product(cases.items(), (0.3, 0.4, 0.5, 0.7)):
        records, rivals = [], []
        for seed, limb in enumerate(limbs):
            scan = simulate(limb, protocol_of(blur, 500 + seed + round(100 * blur), **FATTY, **changes)).scan
            bone = limb.with_voxels(limb.voxels > 0.5)
            first, *others = judged(scan, bone, "auto", [TrabecularSettings(method=m) for m in ("auto", *METHODS[1:])])
            if first["method"] == "restore":
                records.append(first)
                rivals += others
        row = {"Bone": name, "FWHM (mm)": blur, "Restored": f"{len(records)} of {len(limbs)}"}
        if records:
            row |= scanners_found(records) | summary(records)
            row["Best other Dice"] = max(summary(of_method(rivals, method))["Dice"] for method in METHODS[1:])
        yield row


def span(values: np.ndarray) -> str:
    return " to ".join(map(str, sorted({round(values.min()), round(values.max())})))


def scanners_found(records: Sequence[Record]) -> Record:
    names = ("blur_x_mm", "blur_z_mm", "bone_level", "marrow_level", "marrow_level_error")
    x, z, bone, marrow, error = np.transpose([[record[name] for name in names] for record in records])
    return {
        "Blur found, x and z": f"{np.median(x):.2f}, {np.median(z):.2f}",
        "Bone level found": span(bone),
        "Marrow level found": span(marrow),
        "Only bounded": sum("bounded" in record["restore_inputs"] for record in records),
        "Within its stated error": np.count_nonzero(abs(marrow - FATTY["marrow"]) <= error),
    }


def registration(folder: Path) -> Iterator[Record]:
    bones = real_bones(folder)
    for blur in BLURS:
        errors = []
        for seed, bone in product(range(6), bones):
            made = simulate(bone, protocol_of(blur, 900 + seed + round(100 * blur), turn=True, margin=seed % 3))
            misses = carry(register(made.scan, bone).motion - made.motion, corners(bone))
            errors.append(np.linalg.norm(misses, axis=1).max())
        yield {
            "FWHM (mm)": blur,
            "Motions": len(errors),
            "Median error (mm)": f"{np.median(errors):.3f}",
            "Worst error (mm)": f"{max(errors):.3f}",
        }


def contour(folder: Path) -> Iterator[Record]:
    radius = read_image(folder / "xct2_radius_seg.nrrd")
    images = {"As segmented": radius}
    for blur in BLURS:
        protocol = protocol_of(blur, 0, voxel_size=min(0.2, blur / 2))
        images[f"Simulated at {blur} mm FWHM"] = simulate(radius.with_voxels(radius.voxels > 0), protocol).scan
    for name, image in images.items():
        found = find_bone(image)
        assert found is not None
        share = found.row["tt_v_mm3"] / (radius.voxels.size * radius.voxel_volume)
        yield {
            "Radius": name,
            "Share of the box": f"{share:.5f}",
            "Against Scanco's": f"{share / 0.35591 - 1:+.1%}",
            "Ct.Th (mm)": f"{found.row['ct_th_mm']:.2f}".replace("nan", "blank"),
        }


def main() -> None:
    parts = {part.__name__: part for part in (given, limits, estimated, registration, contour)}
    if len(sys.argv) < 2 or set(sys.argv[2:]) - set(parts):
        sys.exit(__doc__)
    for name in sys.argv[2:] or parts:
        rows = list(parts[name](Path(sys.argv[1])))
        headings = column_names(rows)
        lines = [headings, ["---"] * len(headings), *([str(row.get(key, "")) for key in headings] for row in rows)]
        print(name, *("| " + " | ".join(line) + " |" for line in lines), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
