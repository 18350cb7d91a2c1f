"""Which format an input has, and which files make it up."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from bonerisk.errors import InputError, LimitError
from bonerisk.io.formats.bruker import logs_beside
from bonerisk.io.formats.metaimage import metaimage_files
from bonerisk.io.formats.nifti import nifti_files
from bonerisk.io.formats.nrrd import nrrd_files
from bonerisk.io.formats.pictures import PICTURE_EXTENSIONS
from bonerisk.io.formats.scanco import AIM_MAGIC, ISQ_MAGIC
from bonerisk.io.formats.stacks import MOST_PREVIEWS
from bonerisk.io.names import extension

MOST_FILES = 100_000

Format = Literal["NRRD", "NIfTI", "MetaImage", "Scanco", "DICOM", "picture", "stack"]

_OF_STACKS = (*PICTURE_EXTENSIONS, ".log")
_BY_START: dict[bytes, Format] = {b"NRRD": "NRRD", ISQ_MAGIC: "Scanco", AIM_MAGIC: "Scanco", b"\x89PNG": "picture"}
_BY_EXTENSION: dict[str, Format] = {
    **dict.fromkeys([".nrrd", ".nhdr"], "NRRD"),
    **dict.fromkeys([".nii", ".hdr", ".img"], "NIfTI"),
    **dict.fromkeys([".mha", ".mhd"], "MetaImage"),
    **dict.fromkeys([".aim", ".isq"], "Scanco"),
    **dict.fromkeys([".dcm", ".dicom", ".ima"], "DICOM"),
    **dict.fromkeys(PICTURE_EXTENSIONS, "picture"),
}


def identify(path: Path) -> tuple[Format, list[Path]]:
    """An input's format, and the files to read. A Bruker log or a DICOMDIR stands for its folder."""
    if path.is_file() and extension(path) != ".log" and path.name.upper() != "DICOMDIR":
        if kind := _format_of(path):
            return kind, [path]
        raise InputError(
            "Its format is not known. Use DICOM, NRRD, NIfTI, MetaImage, Scanco AIM or ISQ, TIFF, PNG, JPEG or BMP."
        )
    return _identify_folder(path if path.is_dir() else path.parent)


def _identify_folder(top: Path) -> tuple[Format, list[Path]]:
    dicom: list[Path] = []
    others: list[Path] = []
    visited = 0
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if (visited := visited + 1 + len(names)) > MOST_FILES:
            raise LimitError(f"It holds more than the limit of {MOST_FILES:,} files. Name the folder of one scan.")
        files = [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
        rest = [file for file in files if extension(file) not in _OF_STACKS and file.name.upper() != "DICOMDIR"]
        dicom += [file for file in rest if file.is_file() and _format_of(file) == "DICOM"]
        if Path(folder) == top:
            others = [file for file in files if extension(file) in _OF_STACKS]
            # Subfolders count only where the folder has no slices of its own.
            if dicom or sum(extension(file) != ".log" for file in others) > MOST_PREVIEWS:
                break
    if dicom:
        return "DICOM", dicom
    if any(extension(file) != ".log" for file in others):
        return "stack", others
    raise InputError("It holds no DICOM files and no TIFF, PNG, JPEG or BMP slices. Name an image file instead.")


def source_files(path: Path | str) -> list[Path]:
    """The files that make up an input: a folder's slices, or a file with its sidecars. Any other file is itself."""
    path = Path(path)
    # What is wrong with an input is for its reader to say.
    with suppress(Exception):
        kind, files = identify(path)
        if kind == "NRRD":
            return nrrd_files(path)
        if kind == "MetaImage":
            return metaimage_files(path)
        if kind == "NIfTI":
            return list(dict.fromkeys(nifti_files(path)))
        return [path, *logs_beside(path)] if kind == "picture" else files
    return [path]


def _format_of(path: Path) -> Format | None:
    with path.open("rb") as file:
        start = file.read(132)
    if start[128:] == b"DICM":
        return "DICOM"
    known = next((kind for magic, kind in _BY_START.items() if start.startswith(magic)), None)
    # Old DICOM files have no preamble, and start with a low tag of group 8.
    is_bare_dicom = start[:2] == b"\x08\0" and start[3:4] == b"\0" and extension(path) not in (".raw", ".bin")
    return known or _BY_EXTENSION.get(extension(path)) or ("DICOM" if is_bare_dicom else None)
