"""The method of Crimi et al., one fit at a time in plain numpy: the oracle of the tests and the benchmark's peer."""

import numpy as np


def vec(shapes):
    return np.concatenate([shapes.real, shapes.imag], axis=-1)


def unvec(vector):
    real, imag = np.split(vector, 2)
    return real + 1j * imag


def aligned(shapes, reference):
    return vec(shapes * (shapes.conj() @ reference)[:, None])


def procrustes_mean(shapes):
    return np.linalg.eigh(shapes.T @ shapes.conj())[1][:, -1]


def ridge_regression(design, target, penalty):
    design = design - design.mean(axis=0)
    rows, columns = design.shape
    if rows < columns:
        solution = design.T @ np.linalg.solve(design @ design.T + penalty * np.eye(rows), target)
    else:
        solution = np.linalg.solve(design.T @ design + penalty * np.eye(columns), design.T @ target)
    return solution, np.sum((design @ solution - target) ** 2) + penalty * solution @ solution


def dsa_reference(shapes, cases, ridge, rounds=50):
    """The learned reference, and the objective after each round."""
    reference = procrustes_mean(shapes)
    target = np.where(cases, 1.0, -1.0)
    target -= target.mean()
    penalty = ridge * aligned(shapes, reference).var(axis=0).sum()
    objectives = []
    for _ in range(rounds):
        a, _ = ridge_regression(aligned(shapes, reference), target, penalty)
        m, objective = ridge_regression(aligned(shapes, unvec(a)), target, penalty * a @ a)
        reference = unvec(m / np.linalg.norm(m))
        objectives.append(objective)
        if len(objectives) > 1 and abs(objectives[-2] - objective) < 1e-6 * objective:
            break
    return reference, objectives


def log_odds(shapes, cases, reference, counts, new_shapes):
    """For each count of principal components, the discriminant of the new shapes."""
    rows = aligned(shapes, reference)
    mean = rows.mean(axis=0)
    _, singular, modes = np.linalg.svd(rows - mean, full_matrices=False)
    for count in counts:
        whiten = modes[:count].T / singular[:count] * np.sqrt(len(rows) - 1)
        scores = (rows - mean) @ whiten
        case_mean, control_mean = scores[cases].mean(axis=0), scores[~cases].mean(axis=0)
        within = scores - np.where(cases[:, None], case_mean, control_mean)
        pooled = within.T @ within / (len(rows) - 2) + 1e-9 * np.eye(count)
        weights = np.linalg.solve(pooled, case_mean - control_mean)
        yield ((aligned(new_shapes, reference) - mean) @ whiten - (case_mean + control_mean) / 2) @ weights


def auc(scores, cases):
    margins = scores[cases][:, None] - scores[~cases]
    return np.mean((margins > 0) + 0.5 * (margins == 0))


def one_sample(shapes, new_shapes, alignment):
    """Risks of the new shapes and the chosen (components, ridge), from cases followed by as many controls."""
    half = len(shapes) // 2
    cases, folds = np.arange(2 * half) < half, np.tile(np.arange(half) % 5, 2)
    most = min(np.sum(folds != 0) - 3, 2 * shapes.shape[1] - 4)
    counts = [count for count in (2, 3, 5, 8, 10, 15, 20) if count <= most]

    def reference(rows, ridge):
        return procrustes_mean(shapes[rows]) if ridge is None else dsa_reference(shapes[rows], cases[rows], ridge)[0]

    aucs = {}
    for ridge in (0.1, 1, 10) if alignment == "dsa" else (None,):
        for fold in range(5):
            train, test = folds != fold, folds == fold
            each = log_odds(shapes[train], cases[train], reference(train, ridge), counts, shapes[test])
            for count, scores in zip(counts, each, strict=True):
                aucs.setdefault((count, ridge), []).append(auc(scores, cases[test]))
    count, ridge = max(aucs, key=lambda pair: (round(np.mean(aucs[pair]), 12), -pair[0], pair[1] or 0))
    (scores,) = log_odds(shapes, cases, reference(slice(None), ridge), [count], new_shapes)
    return 1 / (1 + np.exp(-scores)), (count, ridge)


def leave_out(shapes, training, held_out):
    """By alignment, the risks of each sample's held-out pair."""
    return {
        alignment: np.array(
            [
                one_sample(shapes[rows], shapes[pair], alignment)[0]
                for rows, pair in zip(training, held_out, strict=True)
            ]
        )
        for alignment in ("gpa", "dsa")
    }


def boxes(generator, cases, effect=0.0, noise=0.5):
    """Five-vertebra spines in random poses, as preshapes. Cases lose `effect` of the anterior height of two."""
    spines = []
    for is_case in cases:
        place, heading, points = 0j, 1 + 0j, []
        bend = generator.normal(-0.12, 0.04)
        for level in range(5):
            height, depth = generator.normal(28, 1), generator.normal(36, 1.2)
            lost = height * effect * (is_case and level in (1, 2)) * np.array([1, 0.5, 0])
            along = depth * np.array([0.5, 0, -0.5])
            points += [place + heading * np.concatenate([along - 1j * lost, along - 1j * height])]
            place, heading = place - 1j * heading * (height + 9), heading * np.exp(1j * bend)
        points = np.concatenate(points) + generator.normal(0, noise, (30, 2)) @ [1, 1j]
        points = (points - points.mean()) * np.exp(1j * generator.uniform(0, 6.3))
        spines.append(points / np.linalg.norm(points))
    return np.array(spines)
