"""The Vertebral Shape module: from points on a lateral spine image to fracture grades and a risk score."""

from slicer.i18n import tr as _

from BoneRiskLib.module import AnalysisModule, AnalysisTest
from BoneRiskLib.spine.logic import VertebralShapeLogic
from BoneRiskLib.spine.widget import VertebralShapeWidget

__all__ = ["VertebralShape", "VertebralShapeLogic", "VertebralShapeTest", "VertebralShapeWidget"]


class VertebralShape(AnalysisModule):
    title = _("Vertebral Shape")
    summary = _("Grades vertebral fractures from six points a vertebra, and scores risk from the spine's shape.")
    credit = _(
        "The method follows Crimi et al. (2012). "
        "The built-in tables and models are fitted to NHANES 2013–2014 (CDC/NCHS)."
    )


class VertebralShapeTest(AnalysisTest):
    def test_example_has_its_one_wedge(self) -> None:
        result = self.applyToExample(task="measure")
        graded = [(row["level"], row["grade"], row["deformity"]) for row in result.rows if row["fractured"]]
        self.assertEqual(graded, [("T12", 2, "wedge")])
