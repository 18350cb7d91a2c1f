import numpy as np
import pytest

from bonerisk.trabecular import TrabecularSettings, morphometry, synthetic
from bonerisk.trabecular.structure.fabric import Intercepts
from bonerisk.trabecular.structure.surface import surface_area
from plain import trabecular as plain

CUBIC = np.ones(3)
LATTICE = synthetic.lattice(60, 20, 8, 5)


def anisotropy(bone, step=CUBIC, region=None):
    return Intercepts(bone, region, np.array(step, float), 100).anisotropy()


def test_lattice():
    indices = morphometry(LATTICE, CUBIC / 10).indices
    known = {"bv_tv": 0.15625, "conn_d_per_mm3": 55 / 216, "tb_nd_per_mm3": 27 / 216, "tb_tm_per_mm3": 0, "da": 1}
    assert {name: indices[name] for name in known} == pytest.approx(known)
    assert indices["tb_n_per_mm"] == 1 / indices["tb_sc_mm"]


def test_the_spacing_of_a_lattice_is_nearly_the_diagonal_between_its_rods():
    assert morphometry(LATTICE, CUBIC).indices["tb_sc_mm"] == pytest.approx(20 * 2**0.5, rel=0.04)


@pytest.mark.parametrize("normal", [(1, 0, 0), (0, 0, 1), (1, 2, 3)])
def test_the_spacing_of_unconnected_plates_is_their_period(normal):
    depth = np.tensordot(normal / np.linalg.norm(normal), np.indices((100, 50, 50)), 1)
    assert morphometry(depth % 14 < 4, CUBIC).indices["tb_sc_mm"] == pytest.approx(14, rel=0.03)


def test_lattice_in_bonejs_convention():
    indices = morphometry(LATTICE, CUBIC / 10, settings=TrabecularSettings(thickness="bonej")).indices
    lengths = [indices[name] for name in ("tb_th_mm", "tb_sp_mm", "tb_sc_mm")]
    assert lengths == pytest.approx([0.665, 2.089, 2.749], abs=0.001)


def test_connectivity_is_corrected_for_cut_faces():
    indices = morphometry(synthetic.lattice(40, 10, 4, 2), CUBIC / 10).indices
    assert indices["bv_tv"] == pytest.approx(0.104)
    assert indices["conn_d_per_mm3"] == pytest.approx(129 / 64)


def test_doubling_the_voxels_scales_each_index_by_its_unit():
    bone = synthetic.trabeculae((40, 44, 48), 8)
    small, large = (morphometry(bone, CUBIC * side).indices for side in (0.05, 0.1))
    for name, value in small.items():
        power = 3 if name.endswith("mm3") else 1 if name.endswith("mm") else 0
        assert large[name] == pytest.approx(value * 2.0 ** (-power if "_per_" in name else power)), name


@pytest.mark.parametrize("axis", [0, 2])
def test_plates_on_long_voxels_read_the_same_along_any_axis(axis):
    step, shape = np.array([0.1, 0.05, 0.05]), (45, 60, 90)
    depth = (np.ogrid[tuple(map(slice, shape))][axis] + 0.5) * step[axis]
    indices = morphometry(np.broadcast_to((depth - 0.4) % 1.5 < 0.6, shape), step).indices
    measured = [indices[name] for name in ("bv_tv", "tb_th_mm", "tb_sp_mm", "bs_bv_per_mm")]
    assert measured == pytest.approx([0.4, 0.6, 0.9, 2 / 0.6], rel=0.02)


def test_dropping_every_other_slice_changes_little():
    bone = synthetic.trabeculae((120, 100, 100), 20)
    fine, coarse = morphometry(bone, CUBIC).indices, morphometry(bone[::2], [2, 1, 1]).indices
    for name in ("bv_tv", "tb_th_mm", "tb_sp_mm", "tb_sc_mm", "bs_bv_per_mm", "da"):
        assert coarse[name] == pytest.approx(fine[name], rel=0.05), name


def test_nothing_outside_the_region_counts():
    bone, region = synthetic.trabeculae((50, 50, 50), 8), synthetic.ball(50, 44)
    inside = morphometry(bone, CUBIC, region).indices
    assert morphometry(bone | ~region, CUBIC, region).indices == inside
    assert inside["tv_mm3"] == region.sum()


def test_a_box_shaped_region_equals_a_crop():
    bone, region = synthetic.trabeculae((50, 50, 50), 8), np.zeros((50, 50, 50), bool)
    region[5:45, 3:40, 10:] = True
    assert morphometry(bone, CUBIC, region).indices == morphometry(bone[5:45, 3:40, 10:], CUBIC).indices


def test_a_cylinder_and_the_rest_of_its_box_add_up_to_the_box():
    bone, cylinder = synthetic.trabeculae((100, 100, 100), 10), synthetic.rod(100, 76, (1, 0, 0))
    box, *parts = (morphometry(bone, CUBIC, region).indices for region in (None, cylinder, ~cylinder))
    for name in ("bs_tv_per_mm", "conn_d_per_mm3", "tb_nd_per_mm3", "tb_tm_unpruned_per_mm3"):
        total = sum(part[name] * part["tv_mm3"] for part in parts)
        assert total == pytest.approx(box[name] * box["tv_mm3"], rel=0.1), name


def test_a_region_too_thin_for_its_pores_leaves_separation_blank():
    result = morphometry(synthetic.trabeculae((8, 60, 60), 24, 0.12), CUBIC)
    assert np.isnan(result.indices["tb_sp_mm"])
    assert any(note.startswith("Tb.Sp is left blank") for note in result.notes)


def test_no_bone():
    indices = morphometry(np.zeros((10, 10, 10), bool), CUBIC).indices
    assert indices["bv_tv"] == indices["tb_nd_per_mm3"] == 0
    assert np.isnan([indices[name] for name in ("tb_th_mm", "tb_sp_mm", "conn_d_per_mm3", "bs_bv_per_mm", "da")]).all()


@pytest.mark.parametrize("step", [(1, 1, 1), (2, 1, 1)])
def test_area_of_a_ball(step):
    area = surface_area(synthetic.ball(26, 20, 0.3, step), np.array(step, float))
    assert area == pytest.approx(400 * np.pi, rel=0.01 if step[0] == 1 else 0.02)


def test_cut_faces_are_no_surface():
    region = synthetic.rod(40, 30, (1, 0, 0))
    slab = synthetic.plate(40, 6, (1, 0, 0), 0.5) & region
    assert surface_area(slab, CUBIC, region) == pytest.approx(2 * region[0].sum())


def test_area_agrees_with_marching_cubes_on_thick_bone():
    bone = synthetic.random_field((60, 60, 60), 5, 2) > 0.3
    assert surface_area(bone, CUBIC) == pytest.approx(plain.marching_cubes_area(bone), rel=0.04)


def test_anisotropy_of_random_fields():
    assert anisotropy(synthetic.random_field((80, 80, 80), 2.5) > 0.7)[0] < 1.07
    degree, direction = anisotropy(synthetic.random_field((80, 80, 80), (2, 4, 2)) > 0.7)
    assert degree == pytest.approx(2, abs=0.12)
    assert abs(direction[1]) > 0.99


def test_long_voxels_are_not_taken_for_anisotropy():
    assert anisotropy(synthetic.random_field((100, 80, 80), (1.25, 2.5, 2.5)) > 0.7, (2, 1, 1))[0] < 1.07


def test_parallel_plates_have_no_degree_and_no_main_direction():
    degree, direction = anisotropy(synthetic.plate(30, 5, (0, 1, 0)))
    assert np.isnan([degree, *direction]).all()


def test_window_maps_tell_two_halves_apart():
    even, stretched = synthetic.random_field((60, 60, 60), 1.5), synthetic.random_field((60, 60, 60), (3, 1.5, 1.5), 1)
    bone = np.concatenate([even > 1.2816, stretched > 0.5244], axis=2)
    region = np.ones_like(bone)
    region[:20, :20, 50:70] = False
    windows = morphometry(bone, CUBIC / 10, region, TrabecularSettings(window=3.5)).windows

    left, right = np.s_[3:9, 3:9, 3:7], np.s_[3:9, 3:9, -7:-3]
    assert [windows.bv_tv[half].mean() for half in (left, right)] == pytest.approx([0.1, 0.3], abs=0.05)
    assert [windows.anisotropy[half].mean() for half in (left, right)] == pytest.approx([1, 2], abs=0.2)
    assert windows.bv_tv[6, 6, 6] == pytest.approx(bone[15:50, 15:50, 15:50].mean())
    assert windows.bv_tv[0, 0, 11] == windows.anisotropy[0, 0, 11] == 0
