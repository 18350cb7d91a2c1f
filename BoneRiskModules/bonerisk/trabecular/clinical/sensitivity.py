"""How far the indices move if what `restore` took for the blur and the grey levels is off."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.imaging.blocks import central_box
from bonerisk.progress import Progress, silent
from bonerisk.report.blocks import Column, Section, Table, Text
from bonerisk.trabecular.clinical.restoration import restore
from bonerisk.trabecular.clinical.scanner import Scanner

Indices = Callable[[np.ndarray, np.ndarray | None], Mapping[str, float]]

# Plausible errors: a share of the blur, and shares of the contrast. A measured marrow level may have a larger one.
_BLUR_ERROR, _BONE_ERROR, _MARROW_ERROR = 0.2, 0.1, 0.015
# Relative changes are much the same everywhere, so a block of this many voxels a side stands for the region.
_SIDE = 56


@dataclass(frozen=True)
class Sensitivity:
    """A row per changed input, with the change of each index in per cent."""

    rows: Sequence[Mapping[str, Any]]

    @property
    def row(self) -> dict[str, float]:
        """The cells for results.csv."""
        return {
            f"{label}_sensitivity_pct": max((abs(row[name]) for row in self.rows if name in row), default=math.nan)
            for label, name in (("bv_tv", "bv_tv"), ("tb_th", "tb_th_mm"))
        }

    def sections(self, columns: Sequence[Column]) -> list[Section]:
        shown = [
            {"Index": column.label} | {row["change"]: f"{row.get(column.name, math.nan):+.0f}%" for row in self.rows}
            for column in columns
            if column.name in self.rows[0]
        ]
        text = (
            "Restoring rests on the scanner's blur and the levels of marrow and bone. This is how far each index "
            "moves when one of them is off by a plausible amount. All but BV/TV are tried in a block at the region's "
            "middle."
        )
        return [Section("Sensitivity to the scanner's description", [Text(text), Table(shown)])]


def find_sensitivity(
    image: Image, region: np.ndarray | None, scanner: Scanner, indices: Indices, progress: Progress = silent
) -> Sensitivity:
    """Restore again with each input changed both ways. `indices(bone, region)` measures a block of the image."""
    box = central_box(np.broadcast_to(True, image.shape) if region is None else region, _SIDE)
    block, inside = image.crop(box), None if region is None or region[box].all() else region[box]

    mean = float(image.voxels.mean(where=True if region is None else region, dtype=float))

    def measure(changed: Scanner) -> Mapping[str, float]:
        # BV/TV follows from the levels alone, so it is known for the whole region.
        volume = {"bv_tv": max(0.0, (mean - changed.marrow) / changed.contrast)}
        try:
            return {**indices(restore(block, inside, changed).bone, inside), **volume}
        except InputError:
            # The block has no bone at these levels.
            return volume

    base, changes, rows = measure(scanner), _changes(scanner), []
    for number, (name, changed) in enumerate(changes.items()):
        progress(number / len(changes), "Testing the sensitivity to blur and levels")
        values = measure(changed)
        moved = {key: 100 * (values[key] / base[key] - 1) for key in values if base.get(key, 0) > 0}
        rows.append({"change": name, **moved})
    return Sensitivity(rows)


def _changes(scanner: Scanner) -> dict[str, Scanner]:
    marrow_error = max(scanner.marrow_error, _MARROW_ERROR * scanner.contrast)
    changes = {}
    for sign in (-1, 1):
        blur = tuple(width * (1 + sign * _BLUR_ERROR) for width in scanner.blur_fwhm)
        marrow, bone = sign * marrow_error, sign * _BONE_ERROR * scanner.contrast
        changes[f"Blur {sign * _BLUR_ERROR:+.0%}"] = replace(scanner, blur_fwhm=blur)
        changes[f"Marrow {_rounded(marrow):+g}"] = replace(scanner, marrow=scanner.marrow + marrow)
        changes[f"Bone {_rounded(bone):+g}"] = replace(scanner, bone=scanner.bone + bone)
    return dict(sorted(changes.items()))


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
