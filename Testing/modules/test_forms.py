"""What all four modules have in common."""

from pathlib import Path

import pytest
import slicer

from bonerisk.image import Image
from bonerisk.settings import describe
from BoneRiskLib.volumes import addVolume
from host.application import MODULES
from radiographs import picture

NAMES = sorted(path.stem for path in MODULES.glob("*.py"))
CONTROLS = (
    "QCheckBox",
    "QComboBox",
    "QDoubleSpinBox",
    "QLineEdit",
    "QPushButton",
    "QSpinBox",
    "ctkPathLineEdit",
    "qMRMLNodeComboBox",
)


@pytest.fixture(params=NAMES)
def widget(request, host):
    return host.open(request.param)


def controls(parent):
    for child in parent.children():
        if child.className() in CONTROLS:
            yield child
        elif child.className() != "qMRMLTableView":
            yield from controls(child)


def test_every_control_has_a_tooltip(widget):
    found = list(controls(widget.parent))
    assert len(found) > 10
    assert not [control.name for control in found if not control.toolTip]


def test_each_task_says_why_apply_is_disabled(widget):
    assert widget.ui.advancedSection.collapsed
    for task in widget.tasks:
        widget.form.setValues(task=task.method)
        assert not widget.ui.applyButton.enabled, task.title
        assert widget.ui.statusLabel.visible
        assert widget.ui.statusLabel.text.endswith(".")


def test_tasks_name_only_settings_that_exist(widget):
    for task in widget.tasks:
        known = {setting.name for record in task.records for setting in describe(record)}
        assert not {*task.main, *task.hidden} - known, task.title


def test_each_task_shows_its_settings_in_its_own_order(host, widget):
    for task in widget.tasks:
        widget.form.setValues(task=task.method)
        slicer.app.processEvents()
        shown = [widget.form.control(name).widget for name in task.main]
        heights = [control.y for control in shown if control.visible]
        assert heights == sorted(set(heights)), task.title


def test_every_setting_comes_back_from_a_saved_scene(host, widget, tmp_path):
    def texts():
        return {
            (task.method, setting.name): widget.form.control(setting.name).text()
            for task in widget.tasks
            if not widget.form.setValues(task=task.method)
            for setting in task.settings()
        }

    defaults = texts()
    for task in widget.tasks:
        widget.form.setValues(task=task.method)
        for setting in task.settings():
            other = next((c for c in setting.choices if c != setting.default), "7; ü")
            widget.form.setValues(**{setting.name: not setting.default if setting.kind is bool else other})
    edited = texts()
    assert all(edited[key] != defaults[key] for key in defaults)
    assert slicer.util.saveScene(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear()
    assert texts() == defaults
    slicer.util.loadScene(str(tmp_path / "scene.mrb"))
    assert widget.form.task == widget.tasks[-1]
    assert texts() == edited


@pytest.mark.parametrize("name", NAMES)
def test_reload_and_test_then_save_and_reopen(host, name, tmp_path):
    widget = host.reload(name)
    slicer.selfTests[name]()

    def state():
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        report = widget.logic.getParameterNode().GetNodeReference("resultReport")
        folder = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(report))
        host.click(widget, widget.ui.reportButton)
        return {
            "nodes": sorted(
                (node.GetClassName(), node.GetName())
                for node in slicer.util.getNodesByClass("vtkMRMLStorableNode")
                if not node.GetHideFromEditors()
            ),
            "source": hierarchy.GetItemDataNode(hierarchy.GetItemParent(folder)).GetName(),
            "inputs": [node and node.GetName() for node in widget.form.nodes()],
            "text": widget.ui.resultLabel.text,
            "rows": widget.ui.resultTable.mrmlTableNode().GetNumberOfRows(),
            "maps": widget.ui.shownMap.count,
            "report": host.opened[-1].read_text(encoding="utf-8"),
        }

    before = state()
    assert "</html>" in before["report"]
    host.reload_scene(tmp_path / "scene.mrb")
    assert state() == before


def test_sample_data_offers_each_example(host):
    assert len(host.examples) == len(NAMES)
    assert all(Path(source["thumbnail"]).exists() for source in host.examples.values())
    host.examples["Trabecular Segment (synthetic)"]["load"](None)
    widget = slicer.util.getModuleWidget("TrabecularSegment")
    host.wait(lambda: not widget.job)
    assert widget.ui.applyButton.enabled


def test_nothing_of_the_example_is_applied_to_the_users_scan(host, tmp_path):
    widget = host.open("RadiographTexture")
    host.click(widget, widget.ui.exampleButton)
    widget.form.setValues(task="score")
    assert widget.ui.applyButton.enabled
    widget.form.setValues(volumeNode=addVolume(Image(picture()[None], (0.1, 0.1, 1)), "Patient"))
    assert widget.ui.statusLabel.text.startswith("“Region” comes from the synthetic example")
    widget.form.setValues(region=None)
    assert widget.ui.statusLabel.text.startswith("“Model” comes from the synthetic example")
    host.apply(widget, task="train", out=tmp_path / "model", repeats=1, jobs=1)
    host.reload_scene(tmp_path / "scene.mrb")
    widget.form.setValues(task="score")
    assert widget.form.value("model").parent == tmp_path / "model"
    assert not widget.ui.applyButton.enabled
    widget.form.setValues(model=tmp_path / "mine.bonerisk")
    assert widget.ui.applyButton.enabled
