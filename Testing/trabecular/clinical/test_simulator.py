import numpy as np
import pytest

from bonerisk.errors import InputError, LimitError
from bonerisk.image import Image
from bonerisk.trabecular.clinical import Protocol, simulate
from bonerisk.trabecular.clinical.simulator import total_fwhm


def dot(place=(40, 40, 40)):
    voxels = np.zeros((81, 81, 81), bool)
    voxels[place] = True
    return Image(voxels, (0.04,) * 3, origin=(3, -2, 7))


def width_at_half_height(profile, step):
    fine = np.interp(np.arange(0, len(profile) - 1, 0.01), np.arange(len(profile)), profile)
    return np.count_nonzero(fine > fine.max() / 2) * 0.01 * step


@pytest.mark.parametrize("thickness", [0, 0.8])
def test_a_point_spreads_by_the_stated_widths(thickness):
    protocol = Protocol(blur_fwhm=(0.3, 0.5, 0.4), voxel_size=0.04, slice_thickness=thickness, noise=0)
    spot = simulate(dot(), protocol).scan.voxels
    widths = [width_at_half_height(line, 0.04) for line in (spot[40, 40], spot[40, :, 40], spot[:, 40, 40])]
    assert widths == pytest.approx(total_fwhm(protocol), rel=0.02)
    assert widths[2] == pytest.approx(thickness or 0.4, rel=0.03)


def test_a_turned_specimen_keeps_its_bone_and_lands_where_the_motion_says():
    structure = dot((slice(20, 30), slice(40, 50), slice(50, 60)))
    result = simulate(structure, Protocol(turn=True, margin=1, noise=0, marrow=-100, bone=900, seed=4))
    fraction = (result.scan.voxels + 100) / 1000
    assert fraction.sum() * result.scan.voxel_volume == pytest.approx(0.4**3, rel=0.02)
    centre = result.scan.points(np.indices(fraction.shape).reshape(3, -1) @ fraction.ravel() / fraction.sum())
    assert centre == pytest.approx((result.motion @ [*structure.points([24.5, 44.5, 54.5]), 1])[:3], abs=0.01)


def test_noise_has_the_stated_size_is_correlated_and_follows_the_seed():
    empty = dot(slice(0))
    first, again, other = (simulate(empty, Protocol(noise=50, seed=seed)).scan.voxels for seed in (1, 1, 2))
    assert first.std() == pytest.approx(50, rel=0.03)
    assert np.corrcoef(first[..., 1:].ravel(), first[..., :-1].ravel())[0, 1] > 0.5
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_refusals():
    with pytest.raises(InputError, match="three of the scan's voxels"):
        simulate(dot(), Protocol(voxel_size=2))
    with pytest.raises(LimitError):
        simulate(dot(), Protocol(voxel_size=0.001, margin=50))
    with pytest.raises(InputError, match="one size in mm or three"):
        Protocol(blur_fwhm="0.4,0.5")
