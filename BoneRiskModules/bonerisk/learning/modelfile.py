"""The model file: a zip of `model.json` and `.npy` arrays. Opening one runs no code.

Objects are stored as their attributes, under the name that `storable` gave their class. Those names
and attributes are the file format: changing one takes a new `FORMAT_VERSION` and a migration here.
"""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bonerisk import __version__
from bonerisk.errors import InputError, LimitError
from bonerisk.memory import require_memory

FORMAT = "bonerisk-model"
FORMAT_VERSION = 1
MODEL_FILE = "model.bonerisk"
MOST_JSON_BYTES = 32 * 2**20
MOST_ENTRIES = 20_000
# Arrays are written uncompressed, so only a zip bomb grows this much on unpacking.
MOST_GROWTH = 100

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, RuntimeError, MemoryError)
_classes: dict[str, type] = {}
_names: dict[type, str] = {}
Class = TypeVar("Class", bound=type)


def storable(name: str) -> Callable[[Class], Class]:
    """Let a class's instances into model files. Its module must be imported before one is read."""

    def register(cls: Class) -> Class:
        _classes[name], _names[cls] = cls, name
        return cls

    return register


def model_bytes(kind: str, content: Any) -> bytes:
    """The file for a model of `kind`, the command group that it serves, such as "spine"."""
    arrays: list[np.ndarray] = []
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "kind": kind, "written_by": __version__}
    encoded = _encode(content, arrays)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"arrays/{number}.npy"), "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)
        document = header | {"checksum": _checksum(encoded, archive), "content": encoded}
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(document, indent=1, allow_nan=False))
    return packed.getvalue()


def read_model(path: Path | str, kind: str) -> Any:
    """The content of a model file, which must be of `kind`."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Training writes one, called {MODEL_FILE}.")
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(archive, path)
            document = json.loads(archive.read("model.json"))
            _check_header(document, path, kind)
            if document["checksum"] != _checksum(document["content"], archive):
                raise ValueError("edited")
            return _decode(document["content"], archive, {})
    except (*_DAMAGE, OSError, AttributeError):
        raise InputError(
            f"{path.name} is damaged, cut short, edited or not a BoneRisk model. Copy or train it again."
        ) from None


def _checksum(encoded: Any, archive: zipfile.ZipFile) -> int:
    """Ties the parts together. The zip's own checksums only show that each is as it was packed."""
    arrays = sorted((entry.filename, entry.CRC) for entry in archive.infolist() if entry.filename.endswith(".npy"))
    return zlib.crc32(json.dumps([encoded, arrays]).encode())


def _check_size(archive: zipfile.ZipFile, path: Path) -> None:
    entries = archive.infolist()
    unpacked = sum(entry.file_size for entry in entries)
    if (
        len(entries) > MOST_ENTRIES
        or unpacked > MOST_GROWTH * path.stat().st_size + MOST_JSON_BYTES
        or archive.getinfo("model.json").file_size > MOST_JSON_BYTES
    ):
        raise LimitError(f"{path.name} would unpack to far more than a model holds, and was not opened.")
    require_memory(unpacked, f"Opening {path.name}", "Close other programs")


def _check_header(document: Mapping[str, Any], path: Path, kind: str) -> None:
    if document["format"] != FORMAT:
        raise ValueError(document["format"])
    if document["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path.name} was written by a newer BoneRisk. Update BoneRisk to open it.")
    if document["kind"] != kind:
        raise InputError(f"{path.name} is a {document['kind']:.40} model, and this takes a {kind} model.")


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"$array": len(arrays) - 1}
    if isinstance(value, list | tuple):
        items = [_encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {"$items": _encode([list(item) for item in value.items()], arrays)}
        return {key: _encode(item, arrays) for key, item in value.items()}
    if type(value) not in _names:
        raise TypeError(f"{type(value).__name__} is not @storable")
    return {"$class": _names[type(value)], "state": _encode(vars(value), arrays)}


def _decode(value: Any, archive: zipfile.ZipFile, arrays: dict[int, np.ndarray]) -> Any:
    match value:
        case list():
            return [_decode(item, archive, arrays) for item in value]
        case {"$float": text}:
            return float(text)
        case {"$tuple": items}:
            return tuple(_decode(items, archive, arrays))
        case {"$items": items}:
            return dict(_decode(items, archive, arrays))
        case {"$array": int(number)}:
            # Read once, however often a crafted file refers to it.
            if number not in arrays:
                with archive.open(f"arrays/{number}.npy") as entry:
                    arrays[number] = np.lib.format.read_array(entry, allow_pickle=False)
            return arrays[number]
        case {"$class": name, "state": state}:
            instance: Any = object.__new__(_classes[name])
            vars(instance).update(_decode(state, archive, arrays))
            return instance
        case dict():
            return {key: _decode(item, archive, arrays) for key, item in value.items()}
    return value
