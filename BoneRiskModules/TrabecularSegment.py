"""The Trabecular Segment module: from a CT volume to bone structure."""

from slicer.i18n import tr as _

from BoneRiskLib.module import AnalysisModule, AnalysisTest
from BoneRiskLib.scanco import ScancoFileReader as TrabecularSegmentFileReader
from BoneRiskLib.trabecular.logic import TrabecularSegmentLogic
from BoneRiskLib.trabecular.widget import TrabecularSegmentWidget

__all__ = [
    "TrabecularSegment",
    "TrabecularSegmentFileReader",
    "TrabecularSegmentLogic",
    "TrabecularSegmentTest",
    "TrabecularSegmentWidget",
]


class TrabecularSegment(AnalysisModule):
    title = _("Trabecular Segment")
    summary = _("Segments trabecular bone in micro-CT, HR-pQCT or clinical CT, and measures its structure.")
    credit = _("The method follows Klintström et al. (2017).")


class TrabecularSegmentTest(AnalysisTest):
    def test_example_is_measured_and_measured_again(self) -> None:
        first = self.applyToExample(task="measure")
        self.assertTrue(0.05 < first.rows[0]["bv_tv"] < 0.5)
        again = self.widget.logic.measureSegment(first.segmentationNode)
        self.assertAlmostEqual(again.rows[0]["bv_tv"], first.rows[0]["bv_tv"], places=3)
