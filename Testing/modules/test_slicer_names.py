"""Every Slicer, CTK and Qt name that the modules use exists in Slicer 5.10 and 5.12.

The host's proxies check each call on an object as it runs. This reads the source, and so covers what no test runs.
"""

import ast
import importlib
import re
from xml.etree import ElementTree

import pytest
import slicer

from host import api
from host.application import MODULES

SOURCES = [*MODULES.glob("*.py"), *(MODULES / "BoneRiskLib").rglob("*.py")]
FORMS = sorted((MODULES / "Resources" / "UI").glob("*.ui"))
# The application makes these as it starts.
AT_RUN_TIME = {"app", "modules", "mrmlScene", "util", "cli", "selfTests", "dicomDatabase"}


@pytest.fixture(scope="module")
def listing(shared):
    return api.listing()


def dotted(node):
    if isinstance(node, ast.Attribute):
        return [*dotted(node.value), node.attr]
    return [node.id] if isinstance(node, ast.Name) else ["?"]


def widget_classes():
    classes = {}
    for form in FORMS:
        for widget in ElementTree.parse(form).iter("widget"):
            classes.setdefault(widget.get("name"), set()).add(widget.get("class"))
    return classes


def python_faults(module, name, call):
    entry = module["functions"].get(name) or module["classes"].get(name)
    if not entry or name in module["absent_in_5.10"]:
        yield "is not in both versions"
    elif call and "params" in entry:
        keywords = {keyword.arg for keyword in call.keywords}
        if len(call.args) > len(entry["params"]) and not entry["varargs"]:
            yield "has too many arguments"
        if keywords - {*entry["params"], *entry["kwonly"], None} and not entry["varkw"]:
            yield "has an unknown keyword"
        if set(entry["params"][len(call.args) : entry["required"]]) - keywords:
            yield "lacks an argument"


def name_faults(listing, widgets, path, call):
    match path:
        case ["slicer", "util" | "cli" | "packaging" | "i18n" as module, name]:
            yield from python_faults(listing["python"][f"slicer.{module}"], name, call)
        case ["slicer", "app", name] if name not in api.members("qSlicerApplication"):
            yield "is no member of the application"
        case ["slicer", name] if name not in AT_RUN_TIME and name not in listing["classes"]:
            if not (name.startswith("vtk") and hasattr(slicer, name)):
                yield "is not in Slicer"
        case ["qt" | "ctk", kind] if kind not in listing["classes"]:
            yield "is no class"
        case ["qt" | "ctk", kind, name] if name not in api.members(kind):
            yield "is no member"
        case [*_, "ui", widget] if widget not in widgets:
            yield "is in no form"
        case [*_, "ui", widget, name] if widget in widgets:
            if not any(name in api.members(kind) for kind in widgets[widget]):
                yield "is no member"
            elif call and all(name in api.properties(kind) for kind in widgets[widget]):
                yield "is a property, and cannot be called"
    if call and call.keywords and (path[0] in ("qt", "ctk") or "ui" in path[:-1]):
        yield "takes no keywords"


def faults(listing, source):
    tree, widgets = ast.parse(source), widget_classes()
    calls = {node.func: node for node in ast.walk(tree) if isinstance(node, ast.Call)}
    signals = {signal for entry in listing["classes"].values() for signal in entry["signals"]}
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            path, call = dotted(node), calls.get(node)
            found += [f"{'.'.join(path)} {fault}" for fault in name_faults(listing, widgets, path, call)]
            first = call.args[0] if call and call.args and node.attr == "connect" else None
            if isinstance(first, ast.Constant) and first.value not in signals:
                found.append(f"{first.value} is no signal")
    return found


def test_the_code_uses_only_names_that_slicer_has(listing):
    found = [f"{path.name}: {fault}" for path in SOURCES for fault in faults(listing, path.read_text(encoding="utf-8"))]
    assert not found


@pytest.mark.parametrize(
    "line",
    [
        "slicer.util.executePythonModule('pip', [])",
        "slicer.util.loadUI()",
        "slicer.app.temporaryFolder",
        "qt.QTimer(singleShot=True)",
        "qt.QLabel.setCaption",
        "self.ui.applyButton.text()",
        "self.ui.aplyButton",
        "button.connect('clicked(int)', print)",
    ],
)
def test_the_check_finds_a_wrong_name(listing, line):
    assert faults(listing, line)


@pytest.mark.parametrize("form", FORMS, ids=lambda path: path.stem)
def test_forms_set_only_properties_that_exist(listing, form):
    for widget in ElementTree.parse(form).iter("widget"):
        names = {entry.get("name") for entry in widget.findall("property")} - {"buddy"}
        assert names <= api.properties(widget.get("class")), widget.get("name")
        for value in widget.findall("property/enum") + widget.findall("property/set"):
            for word in value.text.split("|"):
                kind, *_, name = word.split("::")
                assert name in api.members(kind), word
                assert word.count("::") == 1, f"Qt 5 cannot read {word}"


def test_vtk_methods_exist():
    """A name such as `GetNodeReference` belongs to some class of VTK or MRML."""
    vtk = importlib.import_module("vtk")
    classes = [getattr(module, name) for module in (slicer, vtk) for name in dir(module) if name.startswith("vtk")]
    known = set().union(*(vars(kind) for kind in classes if isinstance(kind, type)))
    known |= {
        *dir(importlib.import_module("SimpleITK").ImageFileReader),
        *dir(importlib.import_module("SimpleITK").Transform),
    }
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute) and re.match(r"(Get|Set|Add|Remove|Create|Is|Has)[A-Z]", node.attr):
                assert node.attr in known or dotted(node)[0] == "sitk", f"{path.name}: {node.attr}"
