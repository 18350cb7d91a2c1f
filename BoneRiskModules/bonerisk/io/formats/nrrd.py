"""NRRD, with Slicer's segments and our own facts as fields of the header.

SimpleITK silently takes 20 µm for 20 mm, and a missing voxel size for 1 mm. pynrrd needs three times the memory, drops
the accents of segments' names, and is not in Slicer.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, get_args

import numpy as np

from bonerisk.errors import InputError
from bonerisk.image import Calibration, Image, Segment, Segmentation, Unit
from bonerisk.io.atomic import atomic
from bonerisk.io.formats.geometry import millimetres, placed
from bonerisk.io.formats.raw import data_file, header_lines, read_voxels, write_voxels
from bonerisk.io.layers import Layers
from bonerisk.io.values import without_colour

_TYPES = {
    "i1": ("int8", "signed char"),
    "u1": ("uint8", "uchar", "unsigned char"),
    "i2": ("int16", "short", "signed short"),
    "u2": ("uint16", "ushort", "unsigned short"),
    "i4": ("int32", "int", "signed int"),
    "u4": ("uint32", "uint", "unsigned int"),
    "i8": ("int64", "longlong", "long long", "signed long long"),
    "u8": ("uint64", "ulonglong", "unsigned long long"),
    "f4": ("float",),
    "f8": ("double",),
}
_TO_LPS = {
    "right-anterior-superior": (-1, -1, 1),
    "ras": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
    "las": (1, -1, 1),
}
_SPATIAL_KINDS = ("domain", "space", "???", "none")


def read_nrrd(path: Path, as_labels: bool, header_only: bool) -> Layers:
    """An image, or a segmentation's layers. With `header_only` the voxels are zeros that take no memory."""
    with path.open("rb") as file:
        header = _read_header(file)
        shape = [int(size) for size in reversed(header["sizes"].split())]
        spatial = _spatial_axes(header, len(shape))
        if header_only:
            voxels = np.broadcast_to(np.uint8(0), shape)
        elif detached := _data_file(path, header):
            with detached.open("rb") as data:
                voxels = _read_data(data, header, shape)
        else:
            voxels = _read_data(file, header, shape)
    layers = np.moveaxis(voxels, spatial[::-1].index(False), 0) if False in spatial else voxels[None]
    segments = _segments(header)
    if len(layers) > 1 and not segments:
        if not re.search("color|vector", header.get("kinds", "")):
            raise InputError(f"It holds {len(layers)} images. Save one of them.")
        layers = layers[:1] if header_only else without_colour(np.moveaxis(layers, 0, -1), as_labels)[None]
    first = _with_facts(_place(layers[0], header, spatial), header)
    # ImageJ and scripts write the voxel size alone.
    has_position = "space" in header or "space origin" in header
    return Layers(tuple(replace(first, voxels=layer) for layer in layers), segments, has_position)


def nrrd_files(path: Path) -> list[Path]:
    """The file, and its data file if it has one."""
    with path.open("rb") as file:
        return [path, *filter(None, [_data_file(path, _read_header(file))])]


def write_image(path: Path | str, content: Image | Segmentation, compress: bool = True) -> None:
    """Write an image as .nrrd, or a segmentation as Slicer's .seg.nrrd. The file appears whole or not at all."""
    path = Path(path)
    if path.suffix.lower() != ".nrrd":
        raise InputError(f"Images are written as NRRD, so end the name {path.name} in .nrrd.")
    image = content.labels if isinstance(content, Segmentation) else content
    voxels, own_type = image.voxels, image.voxels.dtype.str[1:]
    stored_type = {"b1": "u1", "f2": "f4"}.get(own_type, own_type)
    fields = {
        "type": _TYPES[stored_type][0],
        "dimension": 3,
        "space": "left-posterior-superior",
        "sizes": " ".join(map(str, voxels.shape[::-1])),
        "space directions": " ".join(map(_vector_text, image.affine[:3, :3].T)),
        "kinds": "domain domain domain",
        "endian": "little",
        "encoding": "gzip" if compress else "raw",
        "space origin": _vector_text(image.affine[:3, 3]),
    }
    pairs = _facts(image) | (_segment_fields(content) if isinstance(content, Segmentation) else {})
    lines = ["NRRD0004", *(f"{name}: {value}" for name, value in fields.items())]
    lines += [name + ":=" + value.replace("\\", "\\\\").replace("\n", "\\n") for name, value in pairs.items()]
    with atomic(path) as partial, partial.open("wb") as file:
        file.write("\n".join([*lines, "", ""]).encode())
        write_voxels(file, voxels, "<" + stored_type, compress)


def _read_header(file: BinaryIO) -> dict[str, str]:
    if not file.readline(16).startswith(b"NRRD"):
        raise InputError("It does not start as NRRD files do.")
    header = {}
    for line in takewhile(bool, header_lines(file)):
        name, _, value = line.partition(":")
        if value.startswith("="):
            header[name] = re.sub(r"\\([n\\])", lambda match: match[1].replace("n", "\n"), value[1:])
        elif not line.startswith("#"):
            # "datafile" and "data file" are one field.
            header[re.sub(r"^(data|byte|line)(?=\w)", r"\1 ", name.lower())] = value.strip()
    return header


def _spatial_axes(header: Mapping[str, str], count: int) -> list[bool]:
    """Which axes are lengths, the fastest first. One other may count layers or colours."""
    spatial = [vector != "none" for vector in re.findall(r"none|\([^()]*\)", header.get("space directions", ""))]
    spatial = spatial or [kind.lower() in _SPATIAL_KINDS for kind in header.get("kinds", "").split()] or [True] * count
    if len(spatial) != count or sum(spatial) not in (2, 3) or spatial.count(False) > 1:
        raise InputError(f"It has {count} axes. Save one image or one volume.")
    return spatial


def _segments(header: Mapping[str, str]) -> tuple[tuple[int, Segment], ...]:
    found: list[tuple[int, Segment]] = []
    while (prefix := f"Segment{len(found)}_") + "Name" in header or prefix + "ID" in header:
        red, green, blue = map(float, header.get(prefix + "Color", "0.5 0.5 0.5").split()[:3])
        name = header.get(prefix + "Name") or header.get(prefix + "ID", "")
        segment = Segment(int(header.get(prefix + "LabelValue", 1)), name, (red, green, blue))
        # Before Slicer 4.11, each segment had a layer to itself.
        layer = 0 if prefix + "LabelValue" in header else len(found)
        found.append((int(header.get(prefix + "Layer", layer)), segment))
    return tuple(found)


def _data_file(path: Path, header: Mapping[str, str]) -> Path | None:
    name = header.get("data file", "")
    if name.startswith("LIST") or re.search(r"%\d*d\S* -?\d", name):
        raise InputError("Its voxels are spread over several files. Save it as one .nrrd file.")
    return data_file(path, name) if name else None


def _read_data(file: BinaryIO, header: Mapping[str, str], shape: list[int]) -> np.ndarray:
    name = header["type"].lower().removesuffix("_t").replace("short int", "short").replace("long int", "long")
    code = next((code for code, names in _TYPES.items() if name in names), None)
    encoding = header["encoding"].lower()
    if code is None or encoding not in ("raw", "gzip", "gz") or int(header.get("line skip", 0)):
        raise InputError("Its voxels are stored in a rare way. Save it again as raw or gzip NRRD, as Slicer does.")
    order = ">" if header.get("endian") == "big" else "<"
    return read_voxels(file, shape, order + code, encoding != "raw", int(header.get("byte skip", 0)), to_end=True)


def _place(voxels: np.ndarray, header: Mapping[str, str], spatial: list[bool]) -> Image:
    if "space directions" in header:
        axes = np.array([_vector(text) for text in re.findall(r"\([^()]*\)", header["space directions"])])
        units = re.findall(r'"([^"]*)"', header.get("space units", ""))
    else:
        sizes = header.get("spacings", "").split() or ["0"] * len(spatial)
        axes = np.diag(np.nan_to_num(np.array(sizes, float)[spatial]))
        units = re.findall(r'"([^"]*)"', header.get("units", ""))
        units = [unit for unit, keep in zip(units, spatial, strict=False) if keep]
    lengths = [millimetres(unit or "mm") for unit in units or ["mm"]]
    scale = np.array([length or 1 for length in lengths], float)
    if axes.shape[1] == 3:
        scale = scale * _TO_LPS.get(header.get("space", "").lower(), 1)
    origin = _vector(header["space origin"]) if "space origin" in header else np.zeros(axes.shape[1])
    stated = None not in lengths and header.get("bonerisk_has_spacing") != "0"
    return placed(voxels, axes * scale, origin * scale, stated)


def _with_facts(image: Image, header: Mapping[str, str]) -> Image:
    unit = header.get("bonerisk_unit", "grey")
    if unit not in get_args(Unit):
        raise InputError(f"Its unit, {unit!r}, is not known. It may come from a newer BoneRisk.")
    calibration = None
    if "bonerisk_calibration" in header:
        slope, intercept, material = header["bonerisk_calibration"].split()
        calibration = Calibration(float(slope), float(intercept), "K2HPO4" if material == "K2HPO4" else "HA")
    acquisition = dict(json.loads(header.get("bonerisk_acquisition", "{}")))
    return replace(image, unit=unit, calibration=calibration, acquisition=acquisition)  # type: ignore[arg-type]


def _facts(image: Image) -> dict[str, str]:
    facts = {"bonerisk_unit": str(image.unit), "bonerisk_has_spacing": str(int(image.has_spacing))}
    if fit := image.calibration:
        facts["bonerisk_calibration"] = f"{float(fit.slope)} {float(fit.intercept)} {fit.material}"
    if image.acquisition:
        facts["bonerisk_acquisition"] = json.dumps(dict(image.acquisition), default=float)
    return facts


def _segment_fields(segmentation: Segmentation) -> dict[str, str]:
    fields = {
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    for number, segment in enumerate(segmentation.segments):
        own = {
            "ID": f"Segment_{segment.label}",
            "Name": segment.name,
            "NameAutoGenerated": "0",
            "Color": " ".join(f"{part:g}" for part in segment.color),
            "ColorAutoGenerated": "0",
            "LabelValue": str(segment.label),
            "Layer": "0",
            "Extent": " ".join(f"0 {length - 1}" for length in segmentation.labels.shape[::-1]),
            "Tags": "",
        }
        fields |= {f"Segment{number}_{name}": value for name, value in own.items()}
    return fields


def _vector(text: str) -> np.ndarray:
    return np.array(text.strip().strip("()").split(","), float)


def _vector_text(vector: np.ndarray) -> str:
    return "(" + ",".join(map(str, vector.tolist())) + ")"
