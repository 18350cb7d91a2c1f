"""The memory that a 1024³ scan takes."""

import numpy as np

from benchmarks.harness import Benchmark, command
from bonerisk.image import Image
from bonerisk.io import write_image
from bonerisk.trabecular.synthetic import trabeculae


def benchmarks(size, scratch):
    if size == "large":
        path = scratch / "bone.nrrd"
        write_image(
            path, Image(np.pad(trabeculae([256] * 3, 36, stretch=1.3, seed=7), (0, 768), "symmetric"), (0.02,) * 3)
        )
        measuring = command("trabecular", "measure", path, out=scratch)
        yield Benchmark("trabecular measure", "binary 1024³", measuring, interface="command line")
