"""The names that desktop Slicer offers, where ../shared has their list."""

import json
from functools import cache
from pathlib import Path

LIST = Path(__file__).resolve().parents[3] / "shared" / "slicer" / "slicer-api.json"
# The list leaves out what Slicer's hand-written PythonQt decorators add. `slicer.util` itself calls these.
UNLISTED = {
    "qSlicerAbstractCoreModule": {"widgetRepresentation"},
    "qSlicerCoreApplication": {"testingEnabled"},
}


@cache
def listing():
    return json.loads(LIST.read_text(encoding="utf-8")) if LIST.exists() else None


def lineage(class_name):
    """The listed class and its bases."""
    entry = listing()["classes"].get(class_name)
    return [(class_name, entry), *(pair for base in entry["bases"] for pair in lineage(base))] if entry else []


@cache
def members(class_name):
    names = set()
    for name, entry in lineage(class_name):
        names |= {*entry["properties"], *entry.get("wrapper_methods", ()), *entry["enums"], *UNLISTED.get(name, ())}
        names |= {value for values in entry["enums"].values() for value in values}
        names |= {call.partition("(")[0] for kind in ("signals", "slots", "invokables") for call in entry[kind]}
    return names


def properties(class_name):
    return {name for _, entry in lineage(class_name) for name in entry["properties"]}


def signals(class_name):
    return {signal for _, entry in lineage(class_name) for signal in entry["signals"]}


def listed_class(value):
    """The name of the nearest listed class of a Qt object or class, or None if there is no list or no such class."""
    kind = value if isinstance(value, type) else type(value)
    return next((base.__name__ for base in kind.__mro__ if listing() and base.__name__ in listing()["classes"]), None)
