from functools import partial
from pathlib import Path

from bonerisk.skull.settings import SkullSettings

from bonerisk.cohort import Scan
from bonerisk.io import ReadSettings, gather_cohort, read_image
from bonerisk.progress import Progress
from bonerisk.report.blocks import Column
from bonerisk.study.outcome import Outcome
from bonerisk.study.run import Results, Run
from bonerisk.study.settings import StudySettings

COLUMNS = [Column("bone_mm3", "Bone volume", "mm³", headline=True)]


def measure_scan(scan: Scan, _progress: Progress, settings: SkullSettings, reading: ReadSettings) -> Outcome:
    image = read_image(scan.files["image"], reading)
    image.require_spacing()
    return Outcome([{"bone_mm3": (image.voxels >= settings.threshold).sum() * image.voxel_volume}])


def measure_files(
    inputs: list[Path] | None,
    table: Path | None,
    settings: SkullSettings,
    reading: ReadSettings,
    study: StudySettings,
    progress: Progress,
) -> Results:
    cohort = gather_cohort(inputs, table)
    with Run("skull measure", cohort.sources, [settings, reading], study, progress) as run:
        finished = run.each(partial(measure_scan, settings=settings, reading=reading), cohort.scans)
        return run.finish_scans("Skull", finished, COLUMNS)
