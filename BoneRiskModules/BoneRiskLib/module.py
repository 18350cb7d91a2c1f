"""What the module entries and their self-tests share."""

import time
from functools import cache
from typing import Any, ClassVar

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

from BoneRiskLib.job import stopEverything
from BoneRiskLib.logic import Result

_DEPENDENCIES = ("Colors", "Markups", "Plots", "SampleData", "Segmentations", "SegmentEditor", "Tables", "Texts")


@cache
def _stopOnQuit() -> None:
    slicer.app.connect("aboutToQuit()", stopEverything)


class AnalysisModule(ScriptedLoadableModule):
    """A module's entry in Slicer's list, and its example's in Sample Data."""

    title: ClassVar[str]
    summary: ClassVar[str]
    credit: ClassVar[str] = ""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = self.title
        parent.categories = ["BoneRisk"]
        parent.dependencies = list(_DEPENDENCIES)
        parent.contributors = ["BoneRisk contributors"]
        advice = _("To try it, press Load example, then Apply. It is for research, not diagnosis.")
        parent.helpText = f"<p>{self.summary}</p><p>{advice}</p>"
        parent.acknowledgementText = self.credit
        _stopOnQuit()
        slicer.app.connect("startupCompleted()", self.registerExample)

    def registerExample(self) -> None:
        import SampleData

        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="BoneRisk",
            sampleName=_("{module} (synthetic)").format(module=self.title),
            # Nothing is downloaded, but Sample Data fails without these lists.
            uris=[],
            fileNames=[],
            thumbnailFileName=self.resourcePath(f"Icons/{self.moduleName}.svg"),
            customDownloader=self._openExample,
        )

    def _openExample(self, _source: Any) -> None:
        slicer.util.selectModule(self.moduleName)
        slicer.util.getModuleWidget(self.moduleName).onExample()


class AnalysisTest(ScriptedLoadableModuleTest):
    """Base of the self-tests, which click through the form on its synthetic example."""

    @property
    def widget(self) -> Any:
        return slicer.util.getModuleWidget(type(self).__name__.removesuffix("Test"))

    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def runTest(self) -> None:
        for name in dir(self):
            if name.startswith("test_"):
                self.setUp()
                getattr(self, name)()
        self.delayDisplay("Test passed")

    def applyToExample(self, **values: Any) -> Result:
        """Press Load example, fill in `values`, and press Apply."""
        self.widget.result = None
        self._press(self.widget.ui.exampleButton)
        self.widget.form.setValues(**values)
        self._press(self.widget.ui.applyButton)
        self.assertIsNotNone(self.widget.result, self.widget.ui.statusLabel.text)
        return self.widget.result

    def _press(self, button: Any) -> None:
        button.click()
        while self.widget.job:
            slicer.app.processEvents()
            time.sleep(0.005)
