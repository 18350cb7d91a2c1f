"""Features kept between trainings. An entry is numbers alone, under a hash of the pixels that gave them."""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from bonerisk.io.atomic import atomic
from bonerisk.study.writer import digest
from bonerisk.texture.features import METHOD_VERSION, Features

MOST_BYTES = 200 * 10**6
MOST_DAYS = 90
# The folder may be one of the user's own, where nothing else must be pruned.
_SUFFIX = ".bonerisk-features"


@dataclass(frozen=True)
class FeatureCache:
    """A folder that cannot be read or written only costs time."""

    folder: Path

    @classmethod
    def at(cls, folder: str | None) -> Self:
        from platformdirs import user_cache_path

        return cls(Path(folder or user_cache_path("bonerisk", appauthor=False) / "texture").expanduser().absolute())

    def fetch(self, compute: Callable[[], Features], grey: np.ndarray, *recipe: Any) -> Features:
        """What `compute` gives, which depends on nothing but the pixels and the plain values of `recipe`."""
        pixels = hashlib.sha256(grey.tobytes()).hexdigest()
        entry = self.folder / (digest(METHOD_VERSION, pixels, grey.shape, recipe) + _SUFFIX)
        with suppress(OSError, ValueError):
            features = json.loads(entry.read_bytes())
            entry.touch()
            return features
        features = compute()
        with suppress(OSError), atomic(entry) as partial:
            partial.write_text(json.dumps(features), encoding="utf-8")
        return features

    def prune(self) -> None:
        """Remove the entries that have lain unused too long, and those used least lately beyond the size limit."""
        kept, oldest = 0, time.time() - MOST_DAYS * 24 * 3600
        with suppress(OSError):
            entries = [(entry.stat(), entry) for entry in self.folder.glob("*" + _SUFFIX)]
            for state, entry in sorted(entries, key=lambda item: -item[0].st_mtime):
                kept += state.st_size
                if kept > MOST_BYTES or state.st_mtime < oldest:
                    entry.unlink(missing_ok=True)
