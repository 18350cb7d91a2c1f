"""Each module's main call in the test host, from nodes to nodes: with a new child process, and with a warm one."""

from functools import partial

import slicer

import host
from benchmarks.harness import Benchmark
from bonerisk.hip.synthetic import Build, pelvis_scan
from bonerisk.image import Image
from bonerisk.texture.synthetic import bone_patch
from bonerisk.trabecular import synthetic

CUBE_SIDES = {"small": 64, "usual": 200, "large": 430}
PATCH_SIDES = {"small": 160, "usual": 400, "large": 1260}
PELVIS_SPACINGS = {"small": (2.0, 2.0, 3.0), "usual": (1.0, 1.0, 2.5), "large": (0.6, 0.6, 0.7)}


def benchmarks(size, scratch):
    host.start()
    from BoneRiskLib import worker

    def first(call):
        worker.stopIdle()
        return call()

    for name, described, call in calls(size):
        yield Benchmark(f"{name}, first call", described, partial(first, call), interface="Slicer logic")
        yield Benchmark(f"{name}, later calls", described, call, interface="Slicer logic")
    slicer.mrmlScene.Clear()


def calls(size):
    from BoneRiskLib.volumes import addVolume

    logic = slicer.util.getModuleLogic
    side = CUBE_SIDES[size]
    cube = addVolume(Image(synthetic.trabeculae([side] * 3).view("u1"), (0.04,) * 3), "cube")
    yield "trabecular measure", f"binary {side}³", partial(logic("TrabecularSegment").measure, cube)

    side = PATCH_SIDES[size]
    patch = addVolume(bone_patch(0.3, 0, side), "patch")
    yield "texture measure", f"{side}²", partial(logic("RadiographTexture").measure, patch)

    if size == "usual":
        spine = logic("VertebralShape")
        yield "spine measure", "one spine", partial(spine.measure, spine.loadExample()["markupsNode"])

    pelvis, _ = pelvis_scan(Build(), PELVIS_SPACINGS[size])
    described = " × ".join(map(str, pelvis.shape[::-1]))
    yield "hip measure", f"pelvis, {described}", partial(logic("SimilarityRisk").measure, addVolume(pelvis, "pelvis"))
