"""The `bonerisk trabecular` commands, on nodes."""

from pathlib import Path
from typing import Any

from bonerisk.trabecular.settings import TrabecularSettings

from bonerisk.io.settings import ReadSettings
from BoneRiskLib.job import Job, Steps, blocking
from BoneRiskLib.logic import AnalysisLogic, File, Result, records, tableFile
from BoneRiskLib.scan import ScanFile, loadImage
from BoneRiskLib.scene import Node
from BoneRiskLib.volumes import addVolume

_MAPS = {"thickness": "Tb.Th (mm)", "separation": "Tb.Sp (mm)", "bv_tv": "BV/TV", "anisotropy": "Anisotropy"}


class TrabecularSegmentLogic(AnalysisLogic):
    analysis = "trabecular"

    @blocking
    def measure(
        self,
        job: Job,
        volumeNode: Node,
        region: Node | str = "auto",
        segment: str | None = None,
        tableNode: Node | None = None,
        **keywords: Any,
    ) -> Steps[Result]:
        """Segment the bone and measure it, in an ROI box, a segment, a label map, "auto" or "all"."""
        settings, reading = records(keywords, TrabecularSettings, ReadSettings)
        scan = ScanFile(job, volumeNode, reading.spacing)
        where = region if isinstance(region, str) else scan.mask(region, segment)
        output = yield from job.run("trabecular", "measure", scan.path, "--region", where, settings=[settings, reading])
        bone = scan.addSegmentation(output.folder / "bone.seg.nrrd", "bone")
        files = {name: output.folder / f"{name}.nrrd" for name in _MAPS}
        maps = {name: scan.addMap(path, name, _MAPS[name]) for name, path in files.items() if path.exists()}
        return self.result(job, output, "structure", volumeNode, tableNode, segmentationNode=bone, maps=maps)

    @blocking
    def measureCohort(self, job: Job, cohort: Node | File, **keywords: Any) -> Steps[Result]:
        """Measure every scan of a cohort table, into the folder `out`."""
        arguments = ["--cohort", tableFile(job, cohort)]
        output = yield from self.runCohort(job, "measure", arguments, [TrabecularSettings, ReadSettings], keywords)
        return self.result(job, output, "Trabecular cohort")

    def addExample(self, folder: Path) -> dict[str, Any]:
        return {"volumeNode": addVolume(loadImage(folder / "cube.nrrd"), "Synthetic bone")}
