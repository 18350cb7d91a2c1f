"""An analysis of text files that other processes can import. A file's first word says how it behaves."""

import os
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bonerisk.cohort import Scan
from bonerisk.errors import InputError
from bonerisk.progress import silent
from bonerisk.report.blocks import Column
from bonerisk.report.pictures import slice_picture
from bonerisk.settings import Settings, setting
from bonerisk.study.outcome import Outcome
from bonerisk.study.run import Run
from bonerisk.study.settings import StudySettings


@dataclass(frozen=True, kw_only=True)
class ToySettings(Settings):
    factor: float = setting(1.0, "Factor", "Multiplies the value.")


def analyse(scan, progress, settings):
    path = scan.files["image"]
    with (path.parent / "calls.log").open("a") as log:
        log.write(f"{path.stem}\n")
    *behaviour, value = path.read_text().split()
    if behaviour == ["refuse"]:
        raise InputError("This scan is no good.")
    if behaviour == ["die"] or (behaviour == ["die-once"] and calls(path.parent).count(path.stem) == 1):
        os._exit(9)
    while behaviour == ["wait"] and not (path.parent / "go").exists():
        time.sleep(0.02)
    result = float(value) * settings.factor
    return Outcome(
        [{"value": result}],
        files={"map.txt": str(result)},
        arrays={"features": np.array([result])},
        thumbnail=slice_picture(np.eye(4), size=8),
    )


def calls(folder):
    log = Path(folder) / "calls.log"
    return log.read_text().split() if log.exists() else []


def run_toy(paths, out, factor=1.0, subjects=None, progress=silent, **study):
    scans = [Scan(name, {"image": path}) for name, path in zip(subjects or [p.stem for p in paths], paths, strict=True)]
    settings = ToySettings(factor=factor)
    with Run("toy measure", paths, [settings], StudySettings(out=out, **{"jobs": 1, **study}), progress) as run:
        finished = run.each(partial(analyse, settings=settings), scans)
        return run.finish_scans("Toy", finished, [Column("value", "Value", headline=True)])


if __name__ == "__main__":
    import toy_analysis

    toy_analysis.run_toy(sorted(Path(sys.argv[1]).glob("*.txt")), sys.argv[2], jobs=2)
