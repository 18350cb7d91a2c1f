import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from skimage import measure, morphology

from bonerisk.imaging.components import Components, fill_cavities, grow, keep_largest
from bonerisk.trabecular import morphometry, synthetic
from bonerisk.trabecular.structure import thinning
from bonerisk.trabecular.structure.euler import euler_contribution, euler_number
from bonerisk.trabecular.structure.extension import extend
from bonerisk.trabecular.structure.skeleton import Skeleton
from plain import trabecular as plain

CORNERS, CUBIC = np.ones((3, 3, 3)), np.ones(3)


@st.composite
def masks(draw):
    shape = draw(array_shapes(min_dims=3, max_dims=3, min_side=2, max_side=11))
    return np.random.default_rng(draw(st.integers(0, 999))).random(shape) < draw(st.floats(0.05, 0.9))


@given(masks(), st.booleans())
def test_components_equal_scipys(mask, corners):
    labels, _ = ndimage.label(mask, CORNERS if corners else None)
    assert Components(mask, corners=corners).sizes.tolist() == np.bincount(labels.ravel())[1:].tolist()


@given(masks(), st.booleans())
def test_growing_and_filling_equal_scipys(mask, corners):
    seeds = mask & (np.random.default_rng(0).random(mask.shape) < 0.05)
    assert np.array_equal(
        grow(seeds, mask, corners=corners), plain.hysteresis(seeds, mask, CORNERS if corners else None)
    )
    assert np.array_equal(fill_cavities(mask), ndimage.binary_fill_holes(mask))


def test_cleaning_fills_a_cavity_and_leaves_a_dent():
    solid = np.ones((12, 12, 12), bool)
    solid[0:3, 5:7, 5:7] = False
    holed = solid.copy()
    holed[7:9, 5:7, 5:7] = False
    assert np.array_equal(fill_cavities(keep_largest(holed)), solid)

    region = np.ones_like(solid)
    region[8, 6, 6] = False
    assert np.array_equal(fill_cavities(holed, region), holed)


@given(masks())
def test_euler_numbers_equal_scikit_images(mask):
    assert euler_number(mask) == measure.euler_number(mask, 3)
    assert euler_contribution(mask) == plain.edge_corrected_euler(mask)


def test_known_euler_numbers():
    z, y, x = np.ogrid[-8:9, -16:17, -16:17]
    assert euler_number((np.hypot(y, x) - 10) ** 2 + z**2 < 16) == 0
    assert euler_contribution(np.ones((5, 6, 7), bool)) == 0
    assert euler_number(synthetic.lattice(40, 10, 4, 2)) == -80
    assert euler_number(synthetic.lattice(60, 20, 8, 5)) == -27
    assert euler_contribution(synthetic.lattice(60, 20, 8, 5)) == -54


def test_the_contribution_of_an_irregular_region_counts_its_junctions():
    bone, region = synthetic.lattice(60, 20, 8, 5), np.ones((60, 60, 60), bool)
    region[:20, :40, :20] = False
    assert euler_contribution(bone, region) == -2 * 25


@given(masks())
def test_thinning_keeps_the_topology_and_leaves_nothing_to_peel(mask):
    padded = np.pad(mask, 1)
    skeleton = Skeleton(padded, CUBIC).curves
    assert not (skeleton & ~padded).any()
    assert measure.euler_number(skeleton, 3) == measure.euler_number(padded, 3)
    assert ndimage.label(skeleton, CORNERS)[1] == ndimage.label(padded, CORNERS)[1]
    assert ndimage.label(~skeleton)[1] == ndimage.label(~padded)[1]
    assert np.array_equal(Skeleton(skeleton, CUBIC).curves, skeleton)


@pytest.mark.parametrize("width", [3, 4, 5, 6])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_free_rod_has_two_termini_and_no_node(width, axis):
    rod = np.zeros((40, 14, 14), bool)
    rod[5:35, 4 : 4 + width, 4 : 4 + width] = True
    skeleton = Skeleton(np.moveaxis(rod, 0, axis), CUBIC)
    assert skeleton.nodes_and_termini() == skeleton.nodes_and_termini(width) == (0, 2)
    assert skeleton.curves.sum() >= 30 - width - 3


@pytest.mark.parametrize(("length", "counts"), [(5, (0, 2)), (15, (1, 3))])
def test_a_branch_counts_and_a_bump_does_not(length, counts):
    bone = np.zeros((50, 11, 28), bool)
    bone[3:47, 3:8, 3:8] = bone[24:27, 4:7, 8 : 8 + length] = True
    skeleton = Skeleton(bone, CUBIC)
    assert (skeleton.nodes_and_termini(), skeleton.nodes_and_termini(5)) == ((1, 3), counts)


def test_a_short_fragment_has_two_termini_and_a_speck_none():
    bone = np.zeros((24, 20, 12), bool)
    bone[3:21, 3:9, 3:9] = bone[5:9, 14, 5] = True
    skeleton = Skeleton(bone, CUBIC)
    assert (skeleton.nodes_and_termini(), skeleton.nodes_and_termini(6)) == ((0, 4), (0, 2))


def test_a_cut_rod_has_no_termini():
    region = synthetic.ball(40, 36)
    for axis in np.random.default_rng(0).normal(size=(6, 3)):
        skeleton = Skeleton(synthetic.rod(40, 4, axis) & region, CUBIC, region)
        assert skeleton.nodes_and_termini()[1] == 0


def test_thick_rods_cut_by_the_box_have_no_termini():
    indices = morphometry(synthetic.lattice(80, 40, 10, 20), np.ones(3)).indices
    assert (indices["tb_tm_per_mm3"], indices["tb_nd_per_mm3"] * 80**3) == (0, 8)


@pytest.mark.parametrize("step", [(1, 1, 1), (2, 1, 1), (1, 1, 2)])
def test_a_rough_lattice_with_broken_rods_counts_the_same_on_any_voxels(step):
    bone = synthetic.broken_lattice(2, seed=1)[tuple(slice(None, None, side) for side in step)]
    indices = morphometry(bone, np.array(step, float)).indices
    nodes, termini, forks = (indices[f"tb_{name}_per_mm3"] * indices["tv_mm3"] for name in ("nd", "tm", "nd_unpruned"))
    assert round(termini) == 4
    assert 8 <= round(nodes) <= 9 < round(forks)


@pytest.mark.parametrize("width", [3, 4])
def test_the_nodes_of_a_lattice_that_is_half_bone_stay_apart(width):
    indices = morphometry(synthetic.lattice(8 * width, 2 * width, 2, width), CUBIC).indices
    assert round(indices["tb_nd_per_mm3"] * indices["tv_mm3"]) == 4**3


def test_thinning_in_slabs_on_several_cores_changes_nothing(monkeypatch):
    bone = synthetic.trabeculae((50, 40, 40), 10)
    whole = Skeleton(bone, CUBIC)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setattr(thinning, "_SLAB_VOXELS", 5 * 56**2)
    monkeypatch.setattr(thinning, "_FEWEST_THREADED", 5000)
    in_slabs = Skeleton(bone, CUBIC)
    assert np.array_equal(in_slabs.curves, whole.curves)
    assert np.array_equal(in_slabs.middles, whole.middles)


def test_components_reach_across_slabs():
    mask = synthetic.random_field((30, 200, 200), 1.5) > 1
    seeds = mask & (np.arange(30) == 0)[:, None, None]
    labels, _ = ndimage.label(mask)
    assert np.array_equal(grow(seeds, mask), np.isin(labels, labels[seeds]))


def test_the_skeleton_has_about_as_many_voxels_and_spurs_as_scikit_images():
    bone = np.pad(synthetic.trabeculae((70, 70, 70), 16), 2)
    ours, theirs = Skeleton(bone, CUBIC), morphology.skeletonize(bone)
    their_ends = theirs & (ndimage.convolve(theirs.astype(int), CORNERS) == 2)
    assert ours.curves.sum() == pytest.approx(theirs.sum(), rel=0.15)
    assert ours.nodes_and_termini()[1] == pytest.approx(their_ends.sum(), rel=0.3)


@given(arrays(bool, (3, 4, 5)))
def test_extending_a_box_shaped_region_repeats_its_faces(bone):
    region = np.pad(np.ones_like(bone), 2)
    extended = extend(np.pad(bone, 2), region, 3)
    is_near = ndimage.distance_transform_cdt(np.pad(~region, 3, constant_values=True), "taxicab") <= 6
    assert np.array_equal(extended, np.pad(bone, 5, "edge") & is_near)
