"""The Radiograph Texture module: from a radiograph to texture features and an osteoporosis score."""

from slicer.i18n import tr as _

from BoneRiskLib.module import AnalysisModule, AnalysisTest
from BoneRiskLib.texture.logic import RadiographTextureLogic
from BoneRiskLib.texture.widget import RadiographTextureWidget

__all__ = ["RadiographTexture", "RadiographTextureLogic", "RadiographTextureTest", "RadiographTextureWidget"]


class RadiographTexture(AnalysisModule):
    title = _("Radiograph Texture")
    summary = _("Measures the trabecular texture of a radiograph, and trains and applies osteoporosis scores.")
    credit = _("The method follows Cui et al. (2023), and Kavya and Joshi.")


class RadiographTextureTest(AnalysisTest):
    def test_example_is_measured_within_its_corners(self) -> None:
        result = self.applyToExample(task="measure")
        self.assertTrue(2 < result.rows[0]["fd_mode"] < 3)
        self.assertAlmostEqual(result.rows[0]["direction_deg"], 90, delta=10)
        self.assertEqual(list(result.maps), ["fractal", "entropy", "enhanced"])
