"""The tables and models that ship with BoneRisk. scripts/fit_spine_models.py fits them to NHANES 2013–2014."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bonerisk.spine.detector import Detector
from bonerisk.spine.proposal import ShapePrior
from bonerisk.spine.ratios import Normals

FOLDER = Path(__file__).parent / "models"
LUMBAR_MODEL = FOLDER / "lumbar.bonerisk"
LUMBAR_MODEL_NOTE = (
    "The built-in model was trained to tell who already has a fracture elsewhere in the spine, from L1 to L4 on "
    "lateral DXA of US adults aged 40 or more. It has not been tested on future fractures or on radiographs."
)


@cache
def normal_tables() -> dict[str, Normals]:
    """By sex, and for both under ""."""
    return {sex: Normals(**_arrays(table)) for sex, table in _load("normals").items()}


@cache
def detector() -> Detector:
    return Detector(normal_tables()[""], **_arrays(_load("detector")["weights"]))


def detector_performance() -> dict[str, Any]:
    return _load("detector")["performance"]


@cache
def shape_prior() -> ShapePrior:
    return ShapePrior(**_arrays(_load("shape_prior")))


def _load(name: str) -> dict[str, Any]:
    return json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))


def _arrays(content: dict[str, Any]) -> dict[str, Any]:
    return {name: np.array(values, float) for name, values in content.items()}
