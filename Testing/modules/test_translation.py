"""Slicer's tools find the strings of the forms, and a translation shows."""

import ast
import string
from xml.etree import ElementTree

import pytest
from PySide6 import QtCore

from host.application import MODULES

SOURCES = [*MODULES.glob("*.py"), *(MODULES / "BoneRiskLib").rglob("*.py")]


def is_marked(node):
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "_"


def faults(source):
    """The extractor takes only a plain literal, and `_` must still be the function where it is called."""
    for node in ast.walk(ast.parse(source)):
        if is_marked(node):
            if (
                not isinstance(node.args[0], ast.Constant)
                or ast.get_source_segment(source, node)[:-1].rstrip()[-1] == ","
            ):
                yield f"line {node.lineno}: no plain literal"
            elif not all(
                name is None or name.isidentifier() for _, name, *_ in string.Formatter().parse(node.args[0].value)
            ):
                yield f"line {node.lineno}: a placeholder has no name"
        elif isinstance(node, ast.FunctionDef) and any(map(is_marked, inside := list(ast.walk(node)))):
            bound = [part.arg for part in inside if isinstance(part, ast.arg)]
            bound += [part.id for part in inside if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]
            if "_" in bound:
                yield f"line {node.lineno}: _ is a variable"


def test_every_marked_string_can_be_extracted():
    assert not [f"{path}, {fault}" for path in SOURCES for fault in faults(path.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("source", ['_(f"{a}")', '_("a" + b)', '_("a",)', '_("{}")', 'def f(*_): return _("a")'])
def test_the_check_finds_a_string_that_cannot(source):
    assert list(faults(source))


def test_class_names_in_the_forms_are_not_offered_to_translators():
    forms = (MODULES / "Resources" / "UI").glob("*.ui")
    lists = [found for form in forms for found in ElementTree.parse(form).iterfind(".//*[@name='nodeTypes']/*")]
    assert {found.get("notr") for found in lists} == {"true"}


class Bracketing(QtCore.QTranslator):
    def isEmpty(self):
        return False

    def translate(self, context, text, *_):
        return f"[{text}]"


def test_a_translated_form_shows_its_translations_and_stores_the_same_values(host):
    translator = Bracketing()
    QtCore.QCoreApplication.installTranslator(translator)
    try:
        widget = host.reload("SimilarityRisk")
        widget.form.setValues(side="left", slope=1)
        assert widget.ui.applyButton.text == "[Apply]"
        assert widget.ui.advancedSection.text == "[Advanced (1 changed)]"
        assert widget.form.control("material").widget.currentText == "[not set]"
        stored = widget.logic.getParameterNode()
        assert (stored.GetParameter("side"), widget.form.value("material")) == ("left", None)
    finally:
        QtCore.QCoreApplication.removeTranslator(translator)
        host.reload("SimilarityRisk")
