"""The pictures and tables of the texture reports."""

from collections.abc import Mapping, Sequence

import numpy as np

from bonerisk.io.records import Row
from bonerisk.report.blocks import Gallery, Picture, Section, Table, Text
from bonerisk.report.pictures import slice_picture
from bonerisk.texture.fractal import LAGS
from bonerisk.texture.measuring import Texture
from bonerisk.texture.patch import Patch
from bonerisk.texture.settings import Scales

REGION_COLOR = (1.0, 0.8, 0.0)


def region_picture(patches: Sequence[Patch], size: int = 420) -> Picture:
    """The slice, with every region outlined."""
    plane = patches[0].plane
    outlines = [(patch.mask, REGION_COLOR) for patch in patches]
    return slice_picture(plane.voxels[0], "The region", step=plane.step[1:].tolist(), outlines=outlines, size=size)


def map_sections(textures: Mapping[str, Texture]) -> list[Section]:
    """Each region's pictures. `textures` are keyed by vertebral level, or by ""."""
    first = next(iter(textures.values()))
    overview = region_picture([texture.patch for texture in textures.values()])
    sections = [Section("Regions", [Gallery([overview])])] if len(textures) > 1 else []
    for level, texture in textures.items():
        maps = {name: image.voxels[0] for name, image in texture.maps.items()}
        enhanced = maps["enhanced"]
        pictures = [
            slice_picture(enhanced, "Enhanced after Cui et al."),
            slice_picture(maps["equalised"], "Equalised after Kavya and Joshi"),
            slice_picture(enhanced, "Fractal dimension", heat=maps["fractal"]),
            slice_picture(enhanced, "Local entropy", heat=maps["entropy"], heat_unit="bits"),
            slice_picture(enhanced, "Residual of the fractal fit", heat=maps["fractal_residual"]),
        ]
        sections.append(Section(f"Maps {level}".strip(), [Gallery([overview] * (len(textures) == 1) + pictures, 260)]))
    return [*sections, scale_section(first.settings.scales, first.patch.pixel_size)]


def scale_rows(scales: Scales, pixel_size: float | None) -> list[Row]:
    """Every size that the features depend on, in pixels and in mm."""
    sizes = {
        "Flat-field σ": scales.flat_field,
        "Fractal dimension, shortest lag": min(LAGS),
        "Fractal dimension, longest lag": max(LAGS),
        "Binned dimension, disc width": 2 * scales.fractal_radii[1] + 1,
        "Lacunarity, small box": scales.boxes[0],
        "Lacunarity, large box": scales.boxes[1],
        "Grey range, disc width": 2 * scales.entropy_radii[0] + 1,
        "Local entropy, disc width": 2 * scales.entropy_radii[1] + 1,
    }
    return [{"scale": name, "pixels": size, "mm": size * (pixel_size or np.nan)} for name, size in sizes.items()]


def scale_section(scales: Scales, pixel_size: float | None) -> Section:
    return Section("Scales", [Table(scale_rows(scales, pixel_size))], folded=True)


def fit_section(title: str, tables: Mapping[str, Sequence[Row]]) -> Section:
    about = Text("This is the saved model, fitted to everybody. Each fold of the validation made its own choices.")
    return Section(title, [about, *(Table(rows, caption=name) for name, rows in tables.items() if rows)], folded=True)
