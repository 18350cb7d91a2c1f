"""The pictures and tables of the texture reports."""

from collections.abc import Mapping, Sequence

import numpy as np

from bonerisk.grid import bounding_box
from bonerisk.io.records import Row
from bonerisk.report.blocks import Gallery, Picture, Section, Table, Text
from bonerisk.report.pictures import slice_picture
from bonerisk.texture.fractal import LAGS
from bonerisk.texture.measuring import Texture
from bonerisk.texture.patch import Patch
from bonerisk.texture.pattern import SHADING, SMOOTHING
from bonerisk.texture.settings import LUMBAR_PRESETS, PRESETS, FeatureSettings, ModelSettings, Pipeline, Scales
from bonerisk.texture.wavelets import WAVELENGTHS

REGION_COLOR = (1.0, 0.8, 0.0)


def region_picture(patches: Sequence[Patch], size: int = 420) -> Picture:
    """The regions outlined in their surroundings. A whole radiograph would dwarf them, and may bear a name."""
    plane, margin = patches[0].plane, max(part.stop - part.start for part in bounding_box(patches[0].mask)) * 3 // 4
    box = bounding_box(np.logical_or.reduce([patch.mask for patch in patches]), margin)
    outlines = [(patch.mask[box], REGION_COLOR) for patch in patches]
    return slice_picture(plane.voxels[0][box], "The region", step=plane.step[1:].tolist(), outlines=outlines, size=size)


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
    return [*sections, scale_section(scale_rows(first.settings, first.patch.pixel_size))]


def scale_rows(settings: FeatureSettings, pixel_size: float | None) -> list[Row]:
    """The sizes that the features of `measure` depend on, in pixels and in mm."""
    lags = {"Fractal dimension, shortest lag": min(LAGS), "Fractal dimension, longest lag": max(LAGS)}
    return _in_both_units(_cui_sizes(settings.scales(pixel_size)) | lags, pixel_size)


def model_scales(pipeline: Pipeline, settings: ModelSettings) -> list[Row]:
    """The same for a pipeline. Scales that are searched for are listed with the fit."""
    sizes: dict[str, float]
    if pipeline == "ensemble":
        samples = {
            "Shading σ": SHADING,
            "Smoothing σ": SMOOTHING,
            "Finest wavelength": WAVELENGTHS[0],
            "Longest wavelength": WAVELENGTHS[-1],
        }
        sizes = {name: count * settings.wavelength_pixels / WAVELENGTHS[0] for name, count in samples.items()}
    elif pipeline == "kavya":
        sizes = {"Wiener filter, width": 3, "Co-occurrence, offset": 1}
    elif settings.pair_presets:
        presets = LUMBAR_PRESETS.values()
        sizes = {f"{name} ({p})": size for p in presets for name, size in _cui_sizes(PRESETS[p]).items()}
    else:
        scales = settings.scales(settings.pixel_size)
        sizes = {"Flat-field σ": scales.flat_field} if settings.search_scales else _cui_sizes(scales)
    return _in_both_units(sizes, settings.pixel_size)


def scale_section(rows: Sequence[Row]) -> Section:
    return Section("Scales", [Table(rows)], folded=True)


def _cui_sizes(scales: Scales) -> dict[str, float]:
    return {
        "Flat-field σ": scales.flat_field,
        "Binned dimension, disc width": 2 * scales.fractal_radii[1] + 1,
        "Lacunarity, small box": scales.boxes[0],
        "Lacunarity, large box": scales.boxes[1],
        "Grey range, disc width": 2 * scales.entropy_radii[0] + 1,
        "Local entropy, disc width": 2 * scales.entropy_radii[1] + 1,
    }


def _in_both_units(sizes: Mapping[str, float], pixel_size: float | None) -> list[Row]:
    return [{"scale": name, "pixels": size, "mm": size * (pixel_size or np.nan)} for name, size in sizes.items()]


def fit_section(title: str, tables: Mapping[str, Sequence[Row]]) -> Section:
    about = Text("This is the saved model, fitted to everybody. Each fold of the validation made its own choices.")
    return Section(title, [about, *(Table(rows, caption=name) for name, rows in tables.items() if rows)], folded=True)
