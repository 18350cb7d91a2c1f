"""Spines whose answers are known."""

from dataclasses import replace

import numpy as np

from bonerisk.io.landmarks import Landmarks, parse_levels

# Ha/Hp 0.72 and Hm/Hp 0.84, facing +x with y up.
WEDGE = np.array([(35, 18), (17.5, 21), (0, 25), (35, 0), (17.5, 0), (0, 0)], float)


def body(anterior=30, middle=None, posterior=30):
    middle = (anterior + posterior) / 2 if middle is None else middle
    return np.array([(35, anterior), (17.5, middle), (0, posterior), (35, 0), (17.5, 0), (0, 0)], float)


def column(levels, subject="s", unit="mm", fields=None, **bodies):
    """Boxes 38 mm apart, but for the `bodies` that are given by level."""
    names = parse_levels(levels)
    points = [bodies.get(name, body()) - (0, 38 * row) for row, name in enumerate(names)]
    return Landmarks(subject, names, np.array(points), unit, fields or {})


def posed(landmarks, generator):
    """The same spine in another unit, turned, perhaps mirrored, and moved in space."""
    turn = np.linalg.qr(generator.normal(size=(3, 3)))[0] * 10 ** generator.uniform(-3, 3)
    return replace(landmarks, points=(landmarks.in_3d() + generator.normal(0, 500, 3)) @ turn, unit="")


def changed(landmarks, **positions):
    """With points such as L1_SM moved."""
    points = landmarks.points.copy()
    labels = [label.replace("-", "_") for label, _ in landmarks.labelled_points()]
    for label, position in positions.items():
        points.reshape(len(labels), -1)[labels.index(label)] = position
    return replace(landmarks, points=points)
