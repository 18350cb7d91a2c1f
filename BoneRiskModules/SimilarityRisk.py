"""The Similarity Risk module: from a pelvic CT to hip density and a fracture score."""

from slicer.i18n import tr as _

from BoneRiskLib.hip.logic import SimilarityRiskLogic
from BoneRiskLib.hip.widget import SimilarityRiskWidget
from BoneRiskLib.module import AnalysisModule, AnalysisTest

__all__ = ["SimilarityRisk", "SimilarityRiskLogic", "SimilarityRiskTest", "SimilarityRiskWidget"]


class SimilarityRisk(AnalysisModule):
    title = _("Similarity Risk")
    summary = _("Finds the femurs in a CT, measures their density, and scores their likeness to fractured hips.")
    credit = _("The method follows Li et al. (2009).")


class SimilarityRiskTest(AnalysisTest):
    def test_example_is_calibrated_and_scored(self) -> None:
        result = self.applyToExample(task="score", side="right", rods="0,75,150", material="HA")
        (row,) = result.rows
        self.assertTrue(row["passed"])
        self.assertTrue(150 < row["neck_vbmd_mg_cm3"] < 300)
        self.assertTrue(0 <= row["score"] <= 1)
