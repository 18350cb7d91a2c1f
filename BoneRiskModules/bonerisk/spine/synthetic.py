"""Synthetic spines, drawn from the built-in shape model, and a synthetic radiograph of one."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bonerisk.image import Image
from bonerisk.io.landmarks.record import IA, IM, POINTS, SA, SM, Landmarks, parse_levels
from bonerisk.spine.builtin import shape_prior
from bonerisk.spine.geometry import OUTLINE, depths
from bonerisk.spine.procrustes import as_complex, as_real
from bonerisk.spine.proposal import PRIOR_LEVELS

PIXEL_MM = 0.4
_LUMBAR_DEPTH_MM = 36
_BORDER_MM = 30


def spine(
    subject: str = "synthetic",
    levels: str = "T10-L4",
    wedges: Mapping[str, float] | None = None,
    seed: int | np.random.Generator = 0,
    variety: float = 1.0,
) -> Landmarks:
    """A spine in mm as on a radiograph that faces right, with y down.

    `wedges` gives the share of anterior height that some levels lose, and `variety` scales the model's SDs.
    """
    generator, prior, names = np.random.default_rng(seed), shape_prior(), parse_levels(levels)
    coordinates = prior.mean + variety * generator.normal(size=len(prior.modes)) @ prior.modes
    coordinates += variety * generator.normal(0, prior.noise, len(coordinates))
    whole = as_complex(coordinates).reshape(-1, len(POINTS))
    points = whole[[PRIOR_LEVELS.index(name) for name in names]] * _LUMBAR_DEPTH_MM / depths(whole[-3])
    for name, loss in (wedges or {}).items():
        body = points[names.index(name)]
        body[[SA, SM]] -= (body[[SA, SM]] - body[[IA, IM]]) * [loss, loss / 2]
    points = points.conj()
    points += _BORDER_MM * (2 + 1j) - points.real.min() - 1j * points.imag.min()
    return Landmarks(subject, names, as_real(points).reshape(len(names), len(POINTS), 2).round(2), "mm")


def cohort(cases: int = 22, controls: int = 44, loss: float = 0.06, seed: int = 0) -> list[Landmarks]:
    """Lumbar spines with a `label`, `age` and `sex`. Cases are older, and slightly wedged at L2 and L3."""
    generator, people = np.random.default_rng(seed), []
    for number, is_case in enumerate(generator.permutation(cases + controls) < cases, 1):
        person = spine(f"synthetic-{number:03}", "L1-L4", dict.fromkeys(("L2", "L3"), loss * is_case), generator)
        fields = {"label": "case" if is_case else "control", "age": f"{generator.normal(66 + 6 * is_case, 6):.0f}"}
        people.append(replace(person, fields=fields | {"sex": str(generator.choice(["F", "M"])), "synthetic": "1"}))
    return people


def radiograph(landmarks: Landmarks, seed: int = 0) -> Image:
    """Bright bodies with brighter rims and hints of pedicles, blurred and noisy, under the landmarks."""
    from PIL import Image as Pillow
    from PIL import ImageDraw, ImageFilter

    bodies = as_complex(landmarks.points)[..., 0] / PIXEL_MM
    border = _BORDER_MM / PIXEL_MM
    picture = Pillow.new("L", (round(bodies.real.max() + 2 * border), round(bodies.imag.max() + border)), 55)
    pen = ImageDraw.Draw(picture)
    for body in bodies:
        behind, down = (body[2] - body[0]) * 0.55, body[5] - body[2]
        arch = (
            body[2] + np.array([0.15, 0.1, 0.55, 1.05, 0.6, 0.55]) * down + np.array([0, 1, 1.9, 1.8, 0.9, 0]) * behind
        )
        pen.polygon(as_real(arch).tolist(), fill=88)
        pen.polygon(as_real(body[OUTLINE]).tolist(), fill=125, outline=200, width=3)
    voxels = np.asarray(picture.filter(ImageFilter.GaussianBlur(1.6)), float)
    voxels += np.random.default_rng(seed).normal(0, 5, voxels.shape) + np.linspace(-15, 15, voxels.shape[1])
    return Image(voxels.clip(0, 255).astype(np.uint8), (PIXEL_MM, PIXEL_MM, 1.0))
