"""Synthetic hips: a femur of cortex and trabecular bone in its socket, in muscle and fat. Nobody's anatomy."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from bonerisk.image import Image, Vector

# HU = HU_PER_MG × density + WATER_HU, in the bone and in the phantom's rods.
HU_PER_MG, WATER_HU = 1.4, 5.0
ROD_DENSITIES = (0.0, 75.0, 150.0)
CALIBRATION = {"slope": 1 / HU_PER_MG, "intercept": -WATER_HU / HU_PER_MG, "material": "HA"}
LESION_SIGMA_MM = 7.0
_MUSCLE, _FAT, _AIR = 45.0, -100.0, -1000.0
Points = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Build:
    """One synthetic hip. Lengths are in mm before `size` scales them, and `turn` is a rotation vector in degrees.

    `density` scales all mineral, `lesion` is the share lost at a spot in the upper neck, and `seed`
    gives the bone its own slow pattern.
    """

    side: str = "left"
    size: float = 1.0
    head_radius: float = 23.0
    neck_radius: float = 15.5
    neck_length: float = 52.0
    neck_shaft_angle: float = 128.0
    density: float = 1.0
    lesion: float = 0.0
    turn: Vector = (0.0, 0.0, 0.0)
    head: Vector = (0.0, 0.0, 0.0)
    seed: int = 0

    @property
    def pose(self) -> np.ndarray:
        """The matrix from the femur's own frame (lateral, posterior, up) to LPS."""
        matrix = np.eye(4)
        mirror = [1 if self.side == "left" else -1, 1, 1]
        matrix[:3, :3] = Rotation.from_rotvec(self.turn, degrees=True).as_matrix() * mirror * self.size
        matrix[:3, 3] = self.head
        return matrix

    @property
    def neck_axis(self) -> np.ndarray:
        angle = np.radians(180 - self.neck_shaft_angle)
        return np.array([np.sin(angle), 0, -np.cos(angle)])

    @property
    def lesion_centre(self) -> np.ndarray:
        """In the femur's own frame."""
        return 27 * self.neck_axis + 9 * np.cross(self.neck_axis, [0, 1, 0])


def hip_scan(build: Build, spacing: Vector = (1.5, 1.5, 2.0), noise: float = 15.0) -> tuple[Image, np.ndarray]:
    """A CT of one hip in HU, and its true femur."""
    low, high = np.array([-45.0, -55.0, -125.0]), np.array([100.0, 60.0, 48.0])
    if build.side == "right":
        low[0], high[0] = -high[0], -low[0]
    scan = _blank(build.head + low, high - low, spacing)
    x, y, _ = _coordinates(scan, np.eye(4))
    scan.voxels[:] = np.where(np.hypot(abs(x - build.head[0]) / 105, (y - build.head[1]) / 62) < 1, _MUSCLE, _FAT)
    femur = _paint(scan, build)
    return _with_noise(scan, noise, build.seed), femur


def pelvis_scan(build: Build, spacing: Vector = (1.5, 1.5, 2.5), noise: float = 15.0) -> tuple[Image, np.ndarray]:
    """A CT of both hips lying on a three-rod phantom, and its true femurs: 1 left, 2 right."""
    scan = _blank(np.array([-195.0, -100.0, -120.0]), np.array([390.0, 245.0, 175.0]), spacing)
    x, y, _ = _coordinates(scan, np.eye(4))
    outline = ((abs(x) / 188) ** 3 + (abs(y) / 92) ** 3) ** (1 / 3)
    scan.voxels[:] = np.select([outline < 0.92, outline < 1], [_MUSCLE, _FAT], _AIR)
    scan.voxels[(abs(x) < 80) & (abs(y - 117) < 18)] = WATER_HU
    for place, density in zip((-40, 0, 40), ROD_DENSITIES, strict=True):
        scan.voxels[:] += _step(9 - np.hypot(x - place, y - 117), spacing[0]) * HU_PER_MG * density
    labels = np.zeros(scan.shape, np.uint8)
    for label, (side, way) in enumerate((("left", 1), ("right", -1)), 1):
        hip = replace(build, side=side, head=(way * 85.0, -10.0, 0.0), turn=(0.0, way * 5.0, way * 12.0))
        half = np.s_[:, :, scan.shape[2] // 2 :] if way > 0 else np.s_[:, :, : scan.shape[2] // 2]
        labels[half][_paint(scan.crop(half), hip)] = label
    return _with_noise(scan, noise, build.seed), labels


def cohort(cases: int, controls: int, lesion: float, seed: int = 0) -> Iterator[tuple[Build, int]]:
    """People of varied shape, pose, side and density, each with a label. Only the lesion tells cases from controls."""
    random = np.random.default_rng(seed)
    labels = np.r_[np.zeros(controls, int), np.ones(cases, int)]
    for label in random.permutation(labels).tolist():
        draw = random.normal(size=13).clip(-2.5, 2.5).tolist()
        build = Build(
            side=("left", "right")[random.integers(2)],
            size=1 + 0.05 * draw[0],
            head_radius=23 + 0.6 * draw[1],
            neck_radius=15.5 + 0.5 * draw[2],
            neck_length=52 + 2 * draw[3],
            neck_shaft_angle=128 + 3 * draw[4],
            density=1 + 0.12 * draw[5],
            lesion=label * min(1.0, lesion * (1 + 0.2 * draw[6])),
            turn=(4 * draw[7], 4 * draw[8], 10 * draw[9]),
            head=(80 + 20 * draw[10], 20 * draw[11], 200 * draw[12]),
            seed=int(random.integers(2**31)),
        )
        yield build, label


def _paint(scan: Image, build: Build) -> np.ndarray:
    """Draw the femur and its socket into the scan, and return the femur's voxels."""
    at = _coordinates(scan, np.linalg.inv(build.pose))
    blur = 1.2 * float(np.mean(scan.spacing))
    femur, socket = _femur_depth(at, build), _socket_depth(at, build)
    for depth, mineral in ((socket, _socket_mineral), (femur, _femur_mineral)):
        near = depth > -blur
        own = (at[0][near], at[1][near], at[2][near])
        inside = _step(depth[near], blur)
        density = build.density * mineral(own, depth[near], blur, build)
        scan.voxels[near] = (1 - inside) * scan.voxels[near] + inside * WATER_HU + HU_PER_MG * density
    return femur > 0


def _femur_depth(at: Points, build: Build) -> np.ndarray:
    """How deep inside the femur each point lies, negative outside."""
    crossing = build.neck_length * build.neck_axis
    # Head, neck, greater trochanter, metaphysis, shaft and lesser trochanter: two ends and their radii.
    parts = [
        (np.zeros(3), np.zeros(3), build.head_radius, build.head_radius),
        (np.zeros(3), crossing, build.neck_radius - 1, build.neck_radius),
        (crossing + np.array([9, 4, -2]), crossing + np.array([8, 13, 22]), 17, 9),
        (crossing + np.array([0, 3, -3]), crossing + np.array([0, 3, -45]), 20, 15),
        (crossing + np.array([0, 3, -45]), crossing + np.array([0, 3, -300]), 14, 13),
        (crossing + np.array([-12, 16, -21]), crossing + np.array([-12, 16, -24]), 8, 8),
    ]
    # A soft maximum rounds the joins.
    return 2 * np.log(sum(np.exp(np.maximum(_rod_depth(at, *part), -60) / 2) for part in parts))


def _socket_depth(at: Points, build: Build) -> np.ndarray:
    """The same for the pelvis: a cup, with stumps of ilium and ischium, beyond a joint of 4 mm."""
    x, y, z = at
    radial, start = np.sqrt(x * x + y * y + z * z), build.head_radius + 4
    cup = np.minimum(start + 9 - radial, -0.65 * x + 0.25 * y + 0.72 * z - 3)
    ilium = _rod_depth(at, np.array([-10, 8, 35]), np.array([0, 15, 90]), 19, 13)
    ischium = _rod_depth(at, np.array([-25, 26, 5]), np.array([-22, 38, -55]), 12, 11)
    return np.minimum(np.maximum(cup, np.maximum(ilium, ischium)), radial - start)


def _femur_mineral(at: Points, depth: np.ndarray, blur: float, build: Build) -> np.ndarray:
    """In mg/cm³: a cortex that thickens downwards, around trabecular bone that is densest along the line of load."""
    x, y, z = at
    axis = build.neck_axis
    along, below = x * axis[0] + z * axis[2], x * axis[2] - z * axis[0]
    shaft = _step(-z - 55, 50)
    thickness = 0.7 + _step(along - 22, 14) * (0.5 + 2.2 * _step(below - 5, 20)) + 2.2 * shaft
    column = np.exp(-((x + 0.25 * z - 2) ** 2 + y**2) / 160) * _step(z + 30, 20)
    trabecular = (120 + 100 * _step(22 - along, 16) + 110 * column) * (1 - 0.95 * shaft)
    random = np.random.default_rng(build.seed)
    waves = zip(random.normal(0, 0.09, (8, 3)), random.uniform(0, 2 * np.pi, 8), strict=True)
    pattern = 1 + 0.04 * sum(np.cos(k[0] * x + k[1] * y + k[2] * z + phase) for k, phase in waves)
    spot = np.exp(-0.5 * sum((a - b) ** 2 for a, b in zip(at, build.lesion_centre, strict=True)) / LESION_SIGMA_MM**2)
    core = _step(depth - thickness, blur)
    return (core * trabecular + (_step(depth, blur) - core) * 900) * pattern * (1 - build.lesion * spot)


def _socket_mineral(_at: Points, depth: np.ndarray, blur: float, _build: Build) -> np.ndarray:
    return 700 * _step(depth, blur) - 550 * _step(depth - 1.5, blur)


def _rod_depth(at: Points, start: np.ndarray, end: np.ndarray, first: float, last: float) -> np.ndarray:
    """The depth inside a tapering rod with round ends."""
    way = (end - start).tolist()
    relative = [values - origin for values, origin in zip(at, start.tolist(), strict=True)]
    share = np.clip(sum(r * w for r, w in zip(relative, way, strict=True)) / max(sum(w * w for w in way), 1), 0, 1)
    return (
        first + share * (last - first) - np.sqrt(sum((r - share * w) ** 2 for r, w in zip(relative, way, strict=True)))
    )


def _step(depth: np.ndarray, width: float) -> np.ndarray:
    """A smooth rise from 0 to 1 within `width` on either side of 0."""
    share = np.clip(depth / (2 * width) + 0.5, 0, 1)
    return share * share * (3 - 2 * share)


def _blank(origin: np.ndarray, extent: np.ndarray, spacing: Vector) -> Image:
    shape = (extent / spacing).astype(int)[::-1]
    return Image(np.zeros(shape, np.float32), spacing, tuple(origin), unit="hu")


def _coordinates(scan: Image, matrix: np.ndarray) -> Points:
    k, j, i = (axis.astype(np.float32) for axis in np.ogrid[tuple(map(slice, scan.shape))])
    x, y, z = ((a * i + b * j + d) + c * k for a, b, c, d in (matrix @ scan.affine)[:3].tolist())
    return x, y, z


def _with_noise(scan: Image, noise: float, seed: int) -> Image:
    grain = np.random.default_rng(seed).standard_normal(scan.shape, np.float32)
    return replace(scan, voxels=np.rint(scan.voxels + noise * grain).astype(np.int16))
