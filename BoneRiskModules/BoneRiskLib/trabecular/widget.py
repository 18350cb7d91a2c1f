"""The Trabecular Segment form."""

from bonerisk.trabecular.settings import TrabecularSettings

from bonerisk.io.settings import ReadSettings
from BoneRiskLib.form import Task
from BoneRiskLib.trabecular.logic import TrabecularSegmentLogic
from BoneRiskLib.widget import AnalysisWidget, cohortTask


class TrabecularSegmentWidget(AnalysisWidget):
    logicClass = TrabecularSegmentLogic
    segmentsOf = (("segment", "region"),)
    tasks = (
        Task(
            title="Measure a scan",
            method="measure",
            inputs=["volumeNode", "region", "segment"],
            required={"volumeNode": "Load a volume, or press Load example."},
            records=[TrabecularSettings, ReadSettings],
            main=["method", "threshold"],
            hidden=["series"],
            appends=True,
        ),
        cohortTask(
            "Measure a cohort",
            "measureCohort",
            records=[TrabecularSettings, ReadSettings],
            main=["method", "threshold"],
        ),
    )

    def isRelevant(self, name: str) -> bool:
        return name != "threshold" or self.form.value("method") in ("threshold", "gauss", "laplace-hamming")
