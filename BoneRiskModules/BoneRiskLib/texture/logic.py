"""The `bonerisk texture` commands, on nodes."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from bonerisk.io.landmarks import read_markups
from bonerisk.io.landmarks.markups import UNSCALED
from bonerisk.io.settings import ReadSettings
from bonerisk.texture.settings import CacheSettings, TextureScoreSettings, TextureSettings, TextureTrainSettings
from BoneRiskLib.job import Job, Steps, blocking
from BoneRiskLib.logic import File, ModelLogic, Result, records
from BoneRiskLib.maps import GREY, VIRIDIS, Legend
from BoneRiskLib.markups import addPoints, pointsOf
from BoneRiskLib.scan import ScanFile, loadImage
from BoneRiskLib.scene import Node, fileName, isNode
from BoneRiskLib.volumes import addVolume

MEASURING = [TextureSettings, ReadSettings]
SCORING = [TextureScoreSettings, ReadSettings]
TRAINING = [TextureTrainSettings, ReadSettings, CacheSettings]
_MAPS = {
    "fractal": (_("Fractal dimension"), VIRIDIS),
    "entropy": (_("Local entropy (bits)"), VIRIDIS),
    "enhanced": (_("Enhanced region"), GREY),
}


class RadiographTextureLogic(ModelLogic):
    """A `region` is four corner points, vertebral landmarks, an ROI box, a closed curve, a segment or a label map.

    Without one, the whole image is analysed.
    """

    analysis = "texture"
    measuring, scoring, training = MEASURING, SCORING, TRAINING

    @blocking
    def measure(
        self,
        job: Job,
        volumeNode: Node,
        region: Node | None = None,
        segment: str | None = None,
        tableNode: Node | None = None,
        **keywords: Any,
    ) -> Steps[Result]:
        """Measure the texture of a radiograph, or of one slice of a volume. Landmarks give a row per vertebra."""
        settings, reading = records(keywords, *MEASURING)
        scan = ScanFile(job, volumeNode, reading.spacing)
        where = _regionOption(job, scan, region, segment)
        output = yield from job.run("texture", "measure", scan.path, *where, settings=[settings, reading])
        legends = {
            f"{level}_{name}".lstrip("_"): Legend(f"{level} {title}".strip(), colors)
            for name, (title, colors) in _MAPS.items()
            for level in [row.get("level") or "" for row in output.rows]
        }
        maps = yield from scan.addMaps(output.folder, legends)
        return self.result(job, output, "texture", volumeNode, tableNode, maps=maps)

    @blocking
    def score(
        self,
        job: Job,
        volumeNode: Node,
        model: File,
        region: Node | None = None,
        segment: str | None = None,
        tableNode: Node | None = None,
        **keywords: Any,
    ) -> Steps[Result]:
        """Score a radiograph with a model file, and plot where it falls among the model's training classes."""
        settings, reading = records(keywords, *SCORING)
        scan = ScanFile(job, volumeNode, reading.spacing)
        arguments = [scan.path, "--model", Path(model), *_regionOption(job, scan, region, segment)]
        output = yield from job.run("texture", "score", *arguments, settings=[settings, reading])
        return self.result(job, output, "texture score", volumeNode, tableNode)

    def addExample(self, folder: Path) -> dict[str, Any]:
        (corners,) = read_markups(folder / "corners.fcsv")
        return {
            "volumeNode": addVolume(loadImage(folder / "vertebra.nrrd"), "Synthetic vertebra"),
            "region": addPoints(list(corners.labels), corners.positions, "Synthetic corners"),
            "cohort": folder / "cohort.csv",
            "model": folder / "model.bonerisk",
        }


def _regionOption(job: Job, scan: ScanFile, region: Node | None, segment: str | None) -> list[File]:
    """Points go to the command as they are, since it knows what corners and landmarks stand for."""
    if region is None or region == "all":
        return []
    if not isNode(region, "vtkMRMLMarkupsFiducialNode"):
        return ["--region", scan.mask(region, segment)]
    labels, world = pointsOf(region)
    points = [
        {
            "label": label,
            "position": position.tolist() if np.isfinite(position).all() else None,
            # They are on the file's own scale now, whatever it was when they were placed.
            "description": region.GetNthControlPointDescription(index).replace(UNSCALED, ""),
        }
        for index, (label, position) in enumerate(zip(labels, scan.points(world), strict=True))
    ]
    path = job.newPath(fileName(region, ".mrk.json"))
    path.write_text(json.dumps({"markups": [{"type": "Fiducial", "controlPoints": points}]}), encoding="utf-8")
    return ["--region", path]
