"""Synthetic example files, and the demo that measures one."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bonerisk.image import Image, Segmentation
from bonerisk.progress import Progress, portion, silent
from bonerisk.report.pictures import slice_picture
from bonerisk.settings import SeededSettings
from bonerisk.study.examples import finish_example
from bonerisk.study.outcome import Content
from bonerisk.study.run import Results, Run
from bonerisk.study.settings import OutputSettings, StudySettings
from bonerisk.trabecular import synthetic
from bonerisk.trabecular.commands import measure_files
from bonerisk.trabecular.pipeline import REGION

_SIDE, _SMALL_SIDE = 112, 56
_COHORT_BV_TV = (0.24, 0.21, 0.15, 0.12)


def write_example(
    settings: SeededSettings | None = None, study: OutputSettings | None = None, progress: Progress = silent
) -> Results:
    """Write cube.nrrd with a cylinder in region.seg.nrrd, and cohort.csv with its smaller cubes."""
    settings = settings or SeededSettings()
    with Run("trabecular example", [], [settings], study, progress) as run:
        cube = synthetic.scan_of(synthetic.trabeculae([_SIDE] * 3, seed=settings.seed), seed=settings.seed)
        cylinder = np.ascontiguousarray(synthetic.rod(_SIDE, 0.9 * _SIDE, (1, 0, 0), -0.5))
        names = [f"synthetic-{number}" for number in range(1, len(_COHORT_BV_TV) + 1)]
        files: dict[str, Content] = {
            "cube.nrrd": cube,
            "region.seg.nrrd": Segmentation(cube.with_voxels(cylinder), (REGION,)),
            "cohort.csv": [{"subject": name, "image": f"images/{name}.nrrd"} for name in names],
        }
        for seed, (name, bv_tv) in enumerate(zip(names, _COHORT_BV_TV, strict=True), settings.seed + 1):
            bone = synthetic.trabeculae([_SMALL_SIDE] * 3, 10, bv_tv, seed=seed)
            files[f"images/{name}.nrrd"] = synthetic.scan_of(bone, 0.06, 0.6, seed=seed)
        picture = slice_picture(cube.voxels[_SIDE // 2], "cube.nrrd", outlines=[(cylinder[0], REGION.color)])
        headline = "Wrote a synthetic cube of trabecular bone with a region, and a cohort of smaller ones."
        return finish_example(run, headline, files, [picture])


def small_scan() -> Image:
    """A grey cube that is quickly measured, and runs the usual kernels."""
    return synthetic.scan_of(synthetic.trabeculae([40] * 3, 8), 0.03)


def run_demo(study: StudySettings, progress: Progress = silent) -> Results:
    """Measure the synthetic cube."""
    folder = Path(study.out or "trabecular")
    example = write_example(None, replace(study, out=str(folder / "example")), portion(progress, 0, 0.2))
    study, progress = replace(study, out=str(folder)), portion(progress, 0.2, 1)
    return measure_files([example.folder / "cube.nrrd"], study=study, progress=progress)
