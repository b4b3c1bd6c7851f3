"""Oriented boxes."""

from dataclasses import dataclass

import numpy as np

from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply, axes_about, inverted, rigid, rotation_about_z, unit

YAWS = np.radians(np.arange(-45, 45))
ALONG = np.stack([np.cos(YAWS), np.sin(YAWS)], 1).astype(np.float32)
ACROSS = np.stack([-np.sin(YAWS), np.cos(YAWS)], 1).astype(np.float32)
YAW_PROBES = 1000
KEEP_YAW_WITHIN = 1.05  # of the smallest footprint: a round object has no yaw of its own
ONE_FACE = np.cos(np.radians(8))  # between normals
LEANING = np.sin(np.radians(10))  # the least tilt of a face from both level and upright
MUCH_TIGHTER = 0.7  # of the upright box's volume


@dataclass(frozen=True)
class Box:
    pose: np.ndarray  # frame_from_box, with the origin at the centre
    size: np.ndarray

    def transformed(self, target_from_source: np.ndarray) -> "Box":
        return Box(target_from_source @ self.pose, self.size)

    def contains(self, points: np.ndarray) -> np.ndarray:
        return (np.abs(apply(inverted(self.pose), points)) <= self.size / 2).all(-1)


def upright_box(points: np.ndarray, up: np.ndarray, previous: Box | None = None) -> Box:
    """The box with z along `up` and the smallest footprint. x is the longer side, or stays near that of `previous`."""
    axes = axes_about(up, previous.pose[:3, 1] if previous else (0, 1, 0))
    flat = at_most(points, YAW_PROBES) @ axes[:, :2]
    flat = (flat - flat[0]).T.astype(np.float32)
    along = np.ptp(ALONG @ flat, axis=1)
    across = np.ptp(ACROSS @ flat, axis=1)
    area = along * across
    best = area.argmin()
    if previous is None:
        axes = axes @ rotation_about_z(YAWS[best] + (np.pi / 2 if across[best] > along[best] else 0))
    elif area[len(YAWS) // 2] > KEEP_YAW_WITHIN * area[best]:
        axes = axes @ rotation_about_z(YAWS[best])
    local = axes.T @ points.T
    low, high = local.min(1), local.max(1)
    return Box(rigid(axes, axes @ (low + high) / 2), high - low)


def fitted_box(points: np.ndarray, normals: np.ndarray, up: np.ndarray, previous: Box | None = None) -> Box:
    """The upright box, unless one along the largest flat face is much tighter. Then z is the axis nearest `up`."""
    upright = upright_box(points, up, previous)
    some = at_most(normals, 400)
    alike = some[:40] @ some.T
    largest = alike[(np.abs(alike) > ONE_FACE).sum(1).argmax()]
    face = unit((np.sign(largest) * (np.abs(largest) > ONE_FACE)) @ some)
    if not LEANING < abs(face @ up) < np.sqrt(1 - LEANING**2):
        return upright
    axes = upright_box(points, face).pose[:3, :3]
    rises = up @ axes
    nearest = np.abs(rises).argmax()
    leaning = upright_box(points, axes[:, nearest] * np.sign(rises[nearest]), previous)
    return leaning if leaning.size.prod() < MUCH_TIGHTER * upright.size.prod() else upright
