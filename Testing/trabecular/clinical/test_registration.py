from dataclasses import replace

import numpy as np
import pytest

from bonerisk.errors import InputError
from bonerisk.grid import corners
from bonerisk.imaging.motions import carry
from bonerisk.io import read_image
from bonerisk.trabecular.clinical import Protocol, simulate
from bonerisk.trabecular.clinical.registration import register
from bonerisk.trabecular.wholebone.synthetic import long_bone

HALF_A_PIXEL = 0.049


def corner_error(reference, found, true):
    return np.linalg.norm(carry(found - true, corners(reference)), axis=1).max()


@pytest.mark.parametrize(("seed", "blur", "margin"), [(1, 0.3, 0), (2, 0.5, 2), (3, 0.7, 1)])
def test_a_random_motion_is_recovered_within_half_a_voxel(plates, seed, blur, margin):
    reference = plates(seed=seed)
    made = simulate(reference, Protocol(blur_fwhm=blur, turn=True, margin=margin, seed=seed))
    found = register(made.scan, reference)
    assert corner_error(reference, found.motion, made.motion) < HALF_A_PIXEL
    assert not found.is_mirrored


def test_either_scan_may_show_only_a_part_of_the_other():
    bone, _ = long_bone(length=4.2, voxel_size=0.07)
    made = simulate(bone, Protocol(turn=True, voxel_size=0.2))
    core = bone.crop(np.s_[:, 65:125, 65:125])
    assert corner_error(core, register(made.scan, core).motion, made.motion) < 0.1
    middle = made.scan.crop(tuple(slice(n // 2 - 9, n // 2 + 9) for n in made.scan.shape))
    assert corner_error(core, register(middle, bone).motion, made.motion) < 0.1


def test_slices_in_reverse_order_are_matched_as_a_mirror_image(plates):
    reference = plates()
    scan = simulate(reference, Protocol(turn=True)).scan
    found = register(scan, replace(reference, voxels=reference.voxels[::-1]))
    assert found.is_mirrored
    assert found.correlation > 0.8


def test_another_bone_is_refused(plates):
    with pytest.raises(InputError, match="do not match in any orientation"):
        register(simulate(plates(seed=1), Protocol(turn=True)).scan, plates(seed=2))


def test_a_real_grey_micro_ct(shared):
    reference = read_image(shared / "data/trabecular/lhdl_uct.nrrd")
    made = simulate(reference.with_voxels(reference.voxels > 84), Protocol(blur_fwhm=0.5, turn=True, margin=1, seed=8))
    assert corner_error(reference, register(made.scan, reference).motion, made.motion) < HALF_A_PIXEL


def test_a_cortex_close_around_the_bone_does_not_drown_its_texture(shared):
    reference = read_image(shared / "data/trabecular/xct2_trab1240_seg.nrrd")
    radius = np.hypot(*np.ogrid[-99:99, -99:99])
    walled = np.where(radius < 53, np.pad(reference.voxels > 0, [(0, 0), (45, 45), (45, 45)]), radius < 78)
    limb = replace(reference, voxels=walled, origin=tuple(reference.points([0, -45, -45])))
    scan = simulate(limb, Protocol(voxel_size=0.12, slice_thickness=0)).scan
    assert corner_error(reference, register(scan, reference).motion, np.eye(4)) < 0.06


def test_a_chance_likeness_of_a_tiny_reference_is_refused(plates):
    tiny = plates(seed=2).crop(np.s_[:40, :40, :40])
    with pytest.raises(InputError, match="do not match"):
        register(simulate(plates(seed=1), Protocol(blur_fwhm=0.7)).scan, tiny)
