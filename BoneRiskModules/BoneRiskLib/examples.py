"""Telling the synthetic examples, and what was made from them, from the user's own data."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from BoneRiskLib.child import sessionFolder
from BoneRiskLib.scene import isNode

# Scenes store this attribute.
_ATTRIBUTE = "BoneRisk.Example"


def exampleFolder(analysis: str) -> Path:
    return sessionFolder() / f"{analysis}-example"


def markExamples(values: Iterable[Any]) -> None:
    for node in filter(isNode, values):
        node.SetAttribute(_ATTRIBUTE, "1")


def isExample(value: Any) -> bool:
    if isinstance(value, Path):
        return value.is_relative_to(sessionFolder())
    return isNode(value) and bool(value.GetAttribute(_ATTRIBUTE))
