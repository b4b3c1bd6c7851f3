"""Where on the table a group is built, and which way up."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import ConvexHull

from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply, axes_about, rigid, unit

UP = np.array([0.0, 0.0, 1.0])
ON_TABLE_M = 0.004  # a camera's shapes are no more exact than this


def lowest(points: np.ndarray, table: Plane) -> float:
    """The height of a shape's underside, without a few stray points."""
    return float(np.quantile(table.height(points), 0.002))


def level_table(clouds: Sequence[np.ndarray]) -> Plane | None:
    """The level plane on which most of the clouds rest, if there is one."""
    heights = np.array([lowest(points, Plane(UP, 0.0)) for points in clouds])
    resting = heights[np.abs(heights - np.median(heights)) < 1.5 * ON_TABLE_M] if len(heights) else heights
    return Plane(UP, float(np.median(resting))) if 2 * len(resting) > len(heights) else None


def steadiest_up(points: np.ndarray) -> np.ndarray:
    """The way up in which a shape's centre lies lowest."""
    faces = ConvexHull(at_most(points, 5000) - points.mean(0), qhull_options="QJ").equations
    return -faces[faces[:, 3].argmax(), :3]


def set_down(points: np.ndarray, up: np.ndarray, place: np.ndarray, table: Plane) -> np.ndarray:
    """The motion that turns a shape's `up` upwards, as little as it can, and rests its centre over `place`."""
    hinge = np.cross(up, table.normal)
    rotation = axes_about(table.normal, _or_level(hinge, table)) @ axes_about(unit(up), _or_level(hinge, table)).T
    motion = rigid(rotation, place - rotation @ points.mean(0))
    motion[:3, 3] -= table.height(apply(motion, points)).min() * table.normal
    return motion


def _or_level(hinge: np.ndarray, table: Plane) -> np.ndarray:
    return hinge if np.linalg.norm(hinge) > 1e-6 else axes_about(table.normal, UP)[:, 0]
