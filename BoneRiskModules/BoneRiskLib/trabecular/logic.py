"""The `bonerisk trabecular` commands, on nodes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from bonerisk.io.settings import ReadSettings
from bonerisk.io.transforms import read_transform
from bonerisk.trabecular.clinical.settings import CorrectSettings, Protocol, ReferenceSettings
from bonerisk.trabecular.settings import TrabecularSettings
from BoneRiskLib.job import Job, Steps, aside, blocking
from BoneRiskLib.logic import AnalysisLogic, File, Result, records, tableFile
from BoneRiskLib.maps import Legend
from BoneRiskLib.masks import maskOf
from BoneRiskLib.scan import ScanFile, loadImage
from BoneRiskLib.scene import Node, addTransform, isNode
from BoneRiskLib.segments import gridOf, sourceVolumeOf
from BoneRiskLib.tables import addTable
from BoneRiskLib.trabecular import regions
from BoneRiskLib.volumes import addVolume

MEASURING = (TrabecularSettings, ReadSettings)
COMPARING = (TrabecularSettings, ReferenceSettings, ReadSettings)
CORRECTING = (CorrectSettings, ReadSettings)
_MAPS = {
    "thickness": Legend("Tb.Th (mm)"),
    "separation": Legend("Tb.Sp (mm)"),
    "bv_tv": Legend("BV/TV"),
    "anisotropy": Legend(_("Anisotropy")),
}


class TrabecularSegmentLogic(AnalysisLogic):
    """Keywords are the command line's settings. `tableNode` is a table to append the result's row to."""

    analysis = "trabecular"

    @blocking
    def measure(
        self,
        job: Job,
        volumeNode: Node,
        region: Node | str | None = None,
        segment: str | None = None,
        tableNode: Node | None = None,
        **keywords: Any,
    ) -> Steps[Result]:
        """Segment the bone and measure it. `region` is an ROI box, a segmentation, a label map, "auto" or "all"."""
        if isNode(volumeNode, "vtkMRMLSegmentationNode"):
            return (yield from job.call(self.measureSegment, volumeNode, None, region, segment, tableNode, **keywords))
        settings = records(keywords, *MEASURING)
        return (yield from self._segment(job, ["measure"], settings, volumeNode, region, segment, tableNode))

    @blocking
    def measureSegment(
        self,
        job: Job,
        segmentationNode: Node,
        boneSegment: str | None = None,
        region: Node | str | None = None,
        segment: str | None = None,
        tableNode: Node | None = None,
        **keywords: Any,
    ) -> Steps[Result]:
        """Measure a segment as it is. An earlier result is measured in its own region, unless another is given."""
        bone, grid = segmentationNode, gridOf(segmentationNode)
        region, spacing = regions.recall(bone, grid, region, segment)
        keywords |= {"method": "binary", "spacing": keywords.get("spacing") or spacing}
        settings, reading = records(keywords, *MEASURING)
        scan = ScanFile(job, bone, reading.spacing, grid.with_voxels(maskOf(bone, grid, boneSegment)))
        # The bone's segment does not hold the cortex, so that is not measured again.
        where = regions.options(scan, region, segment, withCortex=False)
        output = yield from job.run("trabecular", "measure", scan.path, *where, settings=[settings, reading])
        nodes = yield from regions.addCompartments(scan, output, region)
        maps = yield from scan.addMaps(output.folder, _MAPS)
        source = sourceVolumeOf(bone)
        return self.result(
            job, output, "segment", bone, tableNode, volumeNode=source, segmentationNode=bone, maps=maps, nodes=nodes
        )

    @blocking
    def measureCohort(self, job: Job, cohort: Node | File, region: str | None = None, **keywords: Any) -> Steps[Result]:
        """Measure every scan of a cohort table, into the folder `out`."""
        arguments = ["--cohort", tableFile(job, cohort), *regions.options(None, region, None)]
        output = yield from self.runCohort(job, "measure", arguments, MEASURING, keywords)
        return self.result(job, output, "Trabecular cohort")

    @blocking
    def compare(
        self,
        job: Job,
        volumeNode: Node,
        reference: Node,
        region: Node | str | None = None,
        segment: str | None = None,
        **keywords: Any,
    ) -> Steps[Result]:
        """Judge each method on a clinical scan against its micro-CT. The transform moves the micro-CT onto the scan."""
        settings, ofReference, reading = records(keywords, *COMPARING)
        scan = ScanFile(job, volumeNode, reading.spacing)
        truth = ScanFile(job, reference, ofReference.reference_spacing)
        arguments = [scan.path, truth.path, *regions.options(scan, region, segment)]
        output = yield from job.run("trabecular", "compare", *arguments, settings=[settings, ofReference, reading])
        motion = scan.toWorld @ read_transform(output.folder / "transform.tfm") @ np.linalg.inv(truth.toWorld)
        transform = addTransform(motion, truth.named(f"to {volumeNode.GetName()}"))
        dice = {row["method"]: row.get("dice") or 0 for row in output.rows if row["method"] != "reference"}
        best, nodes = max(dice, key=dice.__getitem__), {}
        for name in (*dice, "reference", "region"):
            nodes[name] = yield from scan.addSegmentation(output.folder / f"{name}.seg.nrrd", name)
            nodes[name].SetDisplayVisibility(name in (best, "reference"))
        for name in dice:
            regions.remember(nodes[name], output.folder / f"{name}.seg.nrrd", nodes["region"], reading)
        nodes["reference"].GetDisplayNode().SetVisibility2DFill(False)
        return self.result(
            job, output, "comparison", volumeNode, segmentationNode=nodes[best], transformNode=transform, nodes=nodes
        )

    @blocking
    def compareCohort(self, job: Job, cohort: Node | File, region: str | None = None, **keywords: Any) -> Steps[Result]:
        """Compare the pairs in a table of subject, image and reference, and fit a correction."""
        arguments = ["--cohort", tableFile(job, cohort), *regions.options(None, region, None)]
        output = yield from self.runCohort(job, "compare", arguments, COMPARING, keywords)
        agreement = output.summary.get("agreement")
        nodes = {"agreement": addTable(agreement, "Agreement with micro-CT")} if agreement else {}
        return self.result(job, output, "Cohort comparison", nodes=nodes)

    @blocking
    def correct(
        self,
        job: Job,
        volumeNode: Node,
        correction: File,
        region: Node | str | None = None,
        segment: str | None = None,
        tableNode: Node | None = None,
        **keywords: Any,
    ) -> Steps[Result]:
        """Measure a scan as the pairs of a correction were, and correct its indices towards micro-CT."""
        command: list[File] = ["correct", "--correction", Path(correction)]
        settings = records(keywords, *CORRECTING)
        return (yield from self._segment(job, command, settings, volumeNode, region, segment, tableNode))

    @blocking
    def correctCohort(
        self, job: Job, cohort: Node | File, correction: File, region: str | None = None, **keywords: Any
    ) -> Steps[Result]:
        """`correct` for every scan of a cohort table."""
        arguments: list[File] = ["--cohort", tableFile(job, cohort), "--correction", Path(correction)]
        arguments += regions.options(None, region, None)
        output = yield from self.runCohort(job, "correct", arguments, CORRECTING, keywords)
        return self.result(job, output, "Corrected cohort")

    @blocking
    def simulate(self, job: Job, reference: Node, **keywords: Any) -> Steps[Result]:
        """Simulate a clinical scan of a micro-CT. The result's `volumeNode` is that scan."""
        protocol, reading = records(keywords, Protocol, ReadSettings)
        truth = ScanFile(job, reference, reading.spacing)
        output = yield from job.run("trabecular", "simulate", truth.path, settings=[protocol, reading])
        # Not scaled back onto a micro-CT of unknown voxel size: the new volume must state its own.
        scan = addVolume(loadImage(output.folder / "simulated.nrrd"), truth.named("simulated"))
        motion = read_transform(output.folder / "transform.tfm") @ np.linalg.inv(truth.toWorld)
        transform = addTransform(motion, truth.named("to simulated"))
        return self.result(job, output, "simulation", reference, volumeNode=scan, transformNode=transform)

    def addExample(self, folder: Path) -> dict[str, Any]:
        cube = addVolume(loadImage(folder / "cube.nrrd"), "Synthetic cube")
        return {"volumeNode": cube, "reference": cube, "region": None, "cohort": folder / "cohort.csv"}

    def _segment(
        self,
        job: Job,
        command: Sequence[File],
        settings: Sequence[Any],
        volumeNode: Node,
        region: Node | str | None,
        segment: str | None,
        tableNode: Node | None,
    ) -> Steps[Result]:
        """Run a command that segments one scan. The last of `settings` says how to read it."""
        scan = ScanFile(job, volumeNode, settings[-1].spacing)
        where = regions.options(scan, region, segment)
        output = yield from job.run("trabecular", *command, scan.path, *where, settings=settings)
        nodes = yield from regions.addCompartments(scan, output, region)
        if isNode(region):
            nodes["region"] = regions.addCopy(scan, (yield from aside(loadImage, Path(where[1]))))
        bone = yield from scan.addSegmentation(path := output.folder / "bone.seg.nrrd", "bone")
        regions.remember(bone, path, nodes.get("compartments") or nodes.get("region"), settings[-1])
        maps = yield from scan.addMaps(output.folder, _MAPS)
        title = str(output.rows[0]["method"])
        return self.result(job, output, title, volumeNode, tableNode, segmentationNode=bone, maps=maps, nodes=nodes)
