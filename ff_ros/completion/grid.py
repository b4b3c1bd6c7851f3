"""Where an object's voxel grid goes. Training and inference place it alike, from the observation alone."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ff_ros.completion.model.spec import ModelSpec
from ff_ros.geometry.plane import Plane, dominant_plane
from ff_ros.geometry.points import at_most, centroid
from ff_ros.geometry.transforms import axes_about, rigid, rotation_about_z, unit
from ff_ros.geometry.vectors import compiled
from ff_ros.world.observation import Observation, View

MARGIN = 1.5  # the grid's longest side over the longest observed extent
SHORT_MARGINS = (2.0, 2.0, 1.6)  # the same for a shorter side, along which more can be hidden
NARROWEST = 0.5  # of a footprint's longer side
PUSH_BACK = 0.06  # of the side: the hidden part lies away from the camera
GROWTH = 1.6
SMALLEST_EXTENT_M = 0.015
# The grid reaches towards the support by at most this many observed extents.
STACKED_DROP = 0.7
HIDDEN_DROP = 3.0
# A foot is hidden if the place this far below it has something this far in front, both in observed extents.
BELOW_FOOT = 0.08
IN_FRONT = 0.35
FACE_FRACTION = 0.45  # of the points, for a flat face to tilt the grid
FACE_TOLERANCE = 0.012  # of the object's size
LEVEL = np.sin(np.radians(9))  # a face that is nearer to level or upright tilts nothing
BINS = 96
YAWS = np.radians(np.arange(-44, 45, 2))
FACING_PREFERENCE = 0.1  # per square radian, so that a round object's grid keeps facing the camera


@dataclass(frozen=True)
class Grid:
    """As many voxels along each side, so a short side has finer ones. The network sees the object stretched."""

    axes: np.ndarray  # columns: right, away from the camera, up
    centre: np.ndarray
    sides: np.ndarray  # (3,) in metres
    resolution: int
    stretch: float = 1.0  # the most by which its sides may differ

    @property
    def voxels(self) -> np.ndarray:
        """A voxel's three sides."""
        return self.sides / self.resolution

    @property
    def voxel(self) -> float:
        """The side of a cube as large as a voxel."""
        return math.prod(self.sides.tolist()) ** (1 / 3) / self.resolution

    @cached_property
    def world_from_index(self) -> np.ndarray:
        first_centre = self.centre - self.axes @ (self.sides - self.voxels) / 2
        return rigid(self.axes * self.voxels, first_centre)

    def voxel_along(self, direction: np.ndarray) -> float:
        """How far in metres a step of one voxel in that direction goes."""
        return math.hypot(*direction) / math.hypot(*(direction @ self.axes / self.voxels))

    def excess(self, points: np.ndarray) -> np.ndarray:
        """(n, 3): whether each point lies beyond the grid along each axis."""
        return np.abs((points - self.centre) @ self.axes) > self.sides / 2

    def grown(self, along: np.ndarray) -> "Grid":
        """Larger along the chosen axes (3,), and along the others as far as `stretch` requires."""
        right, away, up = along
        # Made only deeper, it would show a round front as a flat one, and the network would put a box behind that.
        sides = self.sides * np.where((right or away, away, up), GROWTH, 1)
        return replace(self, sides=sides.clip(sides.max() / self.stretch))


def place_grid(observation: Observation, spec: ModelSpec) -> Grid:
    """A box around the whole mask and the space under it, turned to the object's faces."""
    newest, support = observation.views[0], observation.support
    points = at_most(observation.points, 4000)
    image_up = -newest.world_from_optical[:3, 1]
    away = unit(centroid(points) - newest.eye)
    up = support.normal if support else axes_about(away, image_up)[:, 1]
    # Straight from above, the image's top stands in for the far side.
    axes = _aligned(at_most(points, 800), up, away + 0.05 * image_up)

    local = axes.T @ np.concatenate([points, _above(support, newest.unmeasured)]).T
    low, high = local.min(1), local.max(1)
    if support is not None:
        extent = (high - low).max()
        longest_drop = extent * (HIDDEN_DROP if _foot_is_hidden(newest, support, extent) else STACKED_DROP)
        fall = -np.clip(support.height(points).min(), 0, longest_drop) * support.normal @ axes
        low, high = np.minimum(low, low + fall), np.maximum(high, high + fall)
    stretch = spec.stretch if support else 1.0  # only a support says that a short side is really short
    sides = spec.grid_sides(_sides(high - low, stretch))
    behind = (away - (away @ up) * up) @ axes
    return Grid(axes, axes @ ((low + high) / 2 + PUSH_BACK * sides * behind), sides, spec.resolution, stretch)


def _sides(extents: np.ndarray, stretch: float) -> np.ndarray:
    """From the observed extents (3,). Most of a footprint can be hidden, so it never counts as very narrow."""
    width, depth, height = extents
    longest = MARGIN * max(width, depth, height, SMALLEST_EXTENT_M)
    likely = np.array([max(width, NARROWEST * depth), max(depth, NARROWEST * width), height])
    return (likely * SHORT_MARGINS).clip(longest / stretch, longest)


def _above(support: Plane | None, points: np.ndarray) -> np.ndarray:
    return points if support is None else points[support.height(points) > 0]


def _foot_is_hidden(view: View, support: Plane, extent: float) -> bool:
    """Whether something well in front, or the image's border, cuts the object off. If not, it may be stacked."""
    points = at_most(view.points, 1000)
    count = len(points) // 20
    lowest = points[np.argpartition(support.height(points), count)[: count + 1]]
    below = lowest - BELOW_FOOT * extent * support.normal
    return bool(np.median(view.look_up(below).gap) < -IN_FRONT * extent)


def _aligned(points: np.ndarray, up: np.ndarray, away: np.ndarray) -> np.ndarray:
    """Axes along the object's faces, which leaves the network far fewer poses to learn."""
    points = points - centroid(points)
    size = max(float(np.linalg.norm(np.ptp(axes_about(up, away).T @ points.T, axis=1))), SMALLEST_EXTENT_M)
    face, share = dominant_plane(points, FACE_TOLERANCE * size)
    rise = face.normal @ up
    if share > FACE_FRACTION and LEVEL < abs(rise) < np.sqrt(1 - LEVEL**2):
        up = np.sign(rise) * face.normal if rise**2 > 0.5 else up - rise * face.normal
    axes = axes_about(up, away)
    return axes @ rotation_about_z(_sharpest_yaw((points @ axes)[:, :2] / size))


def _sharpest_yaw(flat: np.ndarray) -> float:
    """The turn at which points within a unit circle pile up most along both axes."""
    sharpness = _sharpness(np.ascontiguousarray(flat), YAWS) + _sharpness(np.ascontiguousarray(flat), YAWS + np.pi / 2)
    return float(YAWS[(sharpness * (1 - FACING_PREFERENCE * YAWS**2)).argmax()])


@compiled
def _sharpness(flat: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """For each angle, the sum of squares of the points' histogram along it."""
    sums, counts = np.empty(len(angles)), np.empty(BINS)
    for n, angle in enumerate(angles):
        cos, sin = np.cos(angle), np.sin(angle)
        counts[:] = 0
        for point in range(len(flat)):
            place = min(max((cos * flat[point, 0] + sin * flat[point, 1] + 1) * (BINS - 2) / 2, 0.0), BINS - 2.0)
            below = np.uint64(place)
            counts[below] += 1 - (place - below)
            counts[below + np.uint64(1)] += place - below
        sums[n] = (counts**2).sum()
    return sums
