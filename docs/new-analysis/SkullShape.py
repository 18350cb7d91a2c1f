from pathlib import Path
from typing import Any

from bonerisk.skull.settings import SkullSettings
from slicer.i18n import tr as _

from bonerisk.io.settings import ReadSettings
from BoneRiskLib.job import Job, Steps, blocking
from BoneRiskLib.logic import CohortLogic, Result, records
from BoneRiskLib.module import AnalysisModule, AnalysisTest
from BoneRiskLib.scan import ScanFile, loadImage
from BoneRiskLib.scene import Node
from BoneRiskLib.tasks import Task, cohortTask
from BoneRiskLib.volumes import addVolume
from BoneRiskLib.widget import AnalysisWidget

MEASURING = (SkullSettings, ReadSettings)


class SkullShape(AnalysisModule):
    title, summary = _("Skull Shape"), _("Measures the volume of bone in a head CT.")


class SkullShapeLogic(CohortLogic):
    analysis, measuring = "skull", MEASURING

    @blocking
    def measure(self, job: Job, volumeNode: Node, **keywords: Any) -> Steps[Result]:
        settings, reading = records(keywords, *MEASURING)
        scan = ScanFile(job, volumeNode, reading.spacing)
        output = yield from job.run("skull", "measure", scan.path, settings=[settings, reading])
        return self.result(job, output, "skull", volumeNode)

    def addExample(self, folder: Path) -> dict[str, Any]:
        return {"volumeNode": addVolume(loadImage(folder / "skull.nrrd"), "Synthetic skull")}


class SkullShapeWidget(AnalysisWidget):
    logicClass = SkullShapeLogic
    tasks = (
        Task(
            title=_("Measure a scan"),
            method="measure",
            inputs=["volumeNode"],
            required={"volumeNode": _("Load a CT.")},
            records=MEASURING,
        ),
        cohortTask(_("Measure a cohort"), "measureCohort", records=MEASURING),
    )


class SkullShapeTest(AnalysisTest):
    def test_example_has_the_volume_of_its_shell(self) -> None:
        self.assertAlmostEqual(self.applyToExample().rows[0]["bone_mm3"], 919_000, delta=10_000)
