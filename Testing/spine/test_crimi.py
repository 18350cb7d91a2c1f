"""Alignment, the discriminant and the leave-out study, against known answers and the plain version."""

import numpy as np
import pytest
from scipy.spatial import procrustes
from sklearn.decomposition import PCA

from bonerisk.errors import Cancelled, InputError
from bonerisk.spine.discriminant import posterior
from bonerisk.spine.dsa import discriminative_references
from bonerisk.spine.fitting import fit_balanced, linear_discriminants
from bonerisk.spine.kernels import eigensystems
from bonerisk.spine.leaveout import draw_design, leave_out
from bonerisk.spine.procrustes import align, as_real, mean_shape, point_distribution, preshape, procrustes_distance
from bonerisk.stats.roc import auc
from plain import spine as plain


def halves(count):
    return np.arange(2 * count) < count


def sample(count, effect=0.08, seed=0):
    return plain.boxes(np.random.default_rng(seed), halves(count), effect)


def likeness(first, second):
    return abs(np.vdot(first, second))


def test_alignment_removes_pose_and_is_the_papers_matrix():
    shape, reference = sample(1)
    moved = preshape(shape * 7 * np.exp(2j) + 40 - 3j)
    assert align(moved[None], reference) == pytest.approx(align(shape[None], reference), abs=1e-12)
    assert align(shape[None], shape)[0] == pytest.approx(shape)
    outer = np.outer(shape, shape.conj())
    matrix = np.block([[outer.real, -outer.imag], [outer.imag, outer.real]])
    assert plain.vec(align(shape[None], reference)[0]) == pytest.approx(matrix @ plain.vec(reference))


def test_distance_of_a_square_from_a_rectangle():
    square = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    rectangle = preshape(square + square.real)
    assert procrustes_distance(preshape(square)[None], rectangle) == pytest.approx(np.sqrt(0.1))


def test_the_mean_is_the_leading_eigenvector():
    shapes = sample(10)
    assert likeness(mean_shape(shapes), plain.procrustes_mean(shapes)) == pytest.approx(1, abs=1e-12)
    assert likeness(mean_shape(shapes[0] * np.exp(1j * np.arange(5))[:, None]), shapes[0]) == pytest.approx(1)


@pytest.mark.parametrize("count", [12, 50])
def test_the_point_distribution_whitens_and_rebuilds(count):
    shapes = sample(count)
    coordinates = as_real(align(shapes, mean_shape(shapes)))
    model = point_distribution(coordinates, 60)
    scores = model.scores(coordinates)
    assert np.cov(scores[:, :10].T) == pytest.approx(np.eye(10), abs=1e-9)
    assert model.mean + scores * model.sd @ model.modes == pytest.approx(coordinates, abs=1e-6)


def test_mouse_vertebrae_agree_with_scipy_and_scikit_learn(shared):
    table = np.loadtxt(shared / "data/spine/mouse_t2_vertebrae.csv", delimiter=",", skiprows=1, usecols=range(2, 14))
    shapes = preshape(table.view(complex))
    mean = mean_shape(shapes)
    disparities = [procrustes(as_real(mean).reshape(6, 2), row.reshape(6, 2))[2] for row in table]
    assert procrustes_distance(shapes, mean) ** 2 == pytest.approx(disparities)
    coordinates = as_real(align(shapes, mean))
    assert point_distribution(coordinates, 8).sd ** 2 == pytest.approx(PCA(8).fit(coordinates).explained_variance_)


def test_posterior_of_unit_gaussians():
    values = np.array([0, 1, 2, 0, -1, -2.0])[:, None]
    for cases, risk in ((halves(3), 0.73106), (~halves(3), 1 - 0.73106)):
        weights, offset = linear_discriminants(values, cases, (1,))
        assert posterior(0.5 * weights[0, 0] + offset[0]) == pytest.approx(risk, abs=1e-5)


@pytest.mark.parametrize("size", [1, 2, 7, 34, 60])
def test_eigensystems_are_lapacks_whatever_the_rank(size):
    factors = np.random.default_rng(size).normal(size=(size, size)) * np.logspace(0, -4, size)
    few = factors[:, :3]
    matrices = np.array([factors @ factors.T, few @ few.T, np.eye(size), np.ones((size, size)), np.zeros((size, size))])
    values, rows = eigensystems(matrices.copy())
    assert np.sort(values) == pytest.approx(np.linalg.eigvalsh(matrices), abs=1e-9)
    assert rows @ rows.mT == pytest.approx(np.broadcast_to(np.eye(size), rows.shape), abs=1e-12)
    assert rows.mT * values[:, None] @ rows == pytest.approx(matrices, abs=1e-9)


@pytest.mark.parametrize(
    ("count", "points", "noise"),
    [(14, 30, 0.5), (30, 6, 0.5), (9, 18, 20)],
    ids=["few people", "few points", "unalike"],
)
def test_dsa_is_the_plain_alternation(count, points, noise):
    spines = [plain.boxes(np.random.default_rng(seed), halves(count), 0.08, noise) for seed in range(6)]
    shapes = preshape(np.array(spines)[..., :points])
    ridges, mean = (0.1, 10), mean_shape(shapes)
    assert discriminative_references(shapes, halves(count), mean, ridges, rounds=0)[1] == pytest.approx(mean)
    for ridge, references in zip(ridges, discriminative_references(shapes, halves(count), mean, ridges), strict=True):
        for own, reference in zip(shapes, references, strict=True):
            expected, objectives = plain.dsa_reference(own, halves(count), ridge)
            assert likeness(reference, expected) == pytest.approx(1, abs=1e-9)
            assert (np.diff(objectives) < 1e-9).all()


@pytest.mark.parametrize("alignment", ["gpa", "dsa"])
def test_a_clear_effect_is_found_and_none_is_made_up(alignment):
    def areas(effect, seeds):
        spines = np.array([sample(70, effect, seed) for seed in seeds])
        risks = fit_balanced(spines[:, 50:90], alignment).risk(np.delete(spines, np.s_[50:90], axis=1))
        return [auc(halves(50), row) for row in risks]

    assert min(areas(0.15, range(3))) > 0.95
    assert np.mean(areas(0, range(20))) == pytest.approx(0.5, abs=0.03)


def test_the_design_is_balanced_and_tests_everybody_equally():
    cases = np.random.default_rng(0).permutation(113) < 22
    design = draw_design(cases, 2, 1001)
    assert (cases[design.training] == halves(21)).all()
    assert (cases[design.held_out] == [True, False]).all()
    assert all(len(set(row)) == 44 for row in np.hstack([design.training, design.held_out]))
    assert (np.bincount(design.held_out.ravel()) == np.where(cases, 91, 22)).all()
    with pytest.raises(InputError, match="8 people"):
        draw_design(np.arange(40) < 7)


@pytest.mark.parametrize("points", [30, 6], ids=["few people", "few points"])
def test_leave_out_gives_the_plain_versions_risks(points):
    cases = np.arange(40) < 12
    shapes, design = preshape(plain.boxes(np.random.default_rng(1), cases, 0.08)[:, :points]), draw_design(cases, 2, 3)
    expected = plain.leave_out(shapes, design.training, design.held_out)
    for alignment, result in leave_out(shapes, design).items():
        assert result.risks == pytest.approx(expected[alignment], abs=1e-6)
        assert result.iteration_aucs[1] == pytest.approx(plain.auc(expected[alignment][3:].T.ravel(), halves(3)))
        assert sum(result.components.values()) == 6


def test_leave_out_of_noise_is_at_chance():
    areas = {"gpa": [], "dsa": []}
    for seed in range(20):
        for alignment, result in leave_out(sample(10, 0, seed), draw_design(halves(10), 1, 20, seed)).items():
            areas[alignment] += result.iteration_aucs
    assert all(0.40 <= np.mean(values) <= 0.57 for values in areas.values())


def test_leave_out_can_be_cancelled():
    def cancel(_fraction, _message):
        raise Cancelled

    with pytest.raises(Cancelled):
        leave_out(sample(8), draw_design(halves(8), 1, 10), cancel)
