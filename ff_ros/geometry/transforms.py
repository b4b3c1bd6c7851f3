"""Rigid and affine transforms as 4x4 matrices, named `target_from_source`."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from ff_ros.geometry.vectors import compiled, cross, dot, moved, read, scaled, write


def rigid(rotation: ArrayLike, translation: ArrayLike = (0.0, 0.0, 0.0)) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, translation
    return matrix


def shift(x: float, y: float, z: float) -> np.ndarray:
    return rigid(np.eye(3), (x, y, z))


def inverted(matrix: np.ndarray) -> np.ndarray:
    """The inverse of a transform (3 or 4, 4), which may scale and shear."""
    return _inverted(np.ascontiguousarray(matrix, float))


@compiled
def _inverted(matrix: np.ndarray) -> np.ndarray:
    rows, inverse = (read(matrix, 0, 0), read(matrix, 1, 0), read(matrix, 2, 0)), np.eye(4)
    for axis in range(3):
        normal = cross(rows[(axis + 1) % 3], rows[(axis + 2) % 3])
        inverse[0, axis], inverse[1, axis], inverse[2, axis] = scaled(normal, 1 / dot(rows[axis], normal))
    inverse[0, 3], inverse[1, 3], inverse[2, 3] = moved(inverse, -matrix[0, 3], -matrix[1, 3], -matrix[2, 3])
    return inverse


def is_rigid(matrix: np.ndarray) -> bool:
    """Up to the rounding of a matrix that was written out with a few digits."""
    if np.shape(matrix) != (4, 4) or not np.isfinite(matrix).all():
        return False
    rotation = matrix[:3, :3]
    proper = np.abs(rotation @ rotation.T - np.eye(3)).max() <= 0.01 and np.linalg.det(rotation) > 0
    return bool(proper and np.abs(matrix[3] - (0, 0, 0, 1)).max() < 1e-5)


def from_xyzw(xyzw: ArrayLike, translation: ArrayLike) -> np.ndarray:
    return rigid(Rotation.from_quat(xyzw).as_matrix(), translation)


def to_xyzw(matrix: np.ndarray) -> np.ndarray:
    return Rotation.from_matrix(np.array(matrix[:3, :3])).as_quat()


def apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move points (..., 3)."""
    points = np.ascontiguousarray(points, float)
    return _applied(np.ascontiguousarray(matrix, float), points.reshape(-1, 3)).reshape(points.shape)


@compiled
def _applied(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """NumPy takes several times as long, since it adds three numbers at a time."""
    result = np.empty(points.shape)
    for n in range(len(points)):
        write(result, n, 0, moved(matrix, points[n, 0], points[n, 1], points[n, 2]))
    return result


def unit(vectors: ArrayLike) -> np.ndarray:
    vectors = np.asarray(vectors)
    return vectors / np.maximum(np.sqrt(np.einsum("...i,...i", vectors, vectors)), 1e-12)[..., None]


def axes_about(z: ArrayLike, towards_y: ArrayLike) -> np.ndarray:
    """The rotation with the given z column, and y as close to `towards_y` as it can be."""
    z = unit(np.asarray(z, float))
    x = _cross(unit(np.asarray(towards_y, float)), z)
    if x @ x < 1e-12:
        x = _cross(np.eye(3)[np.abs(z).argmin()], z)
    x = unit(x)
    return np.array([x, _cross(z, x), z]).T.copy()


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For single vectors, where `np.cross` spends most of its time on checks."""
    (a, b, c), (x, y, z) = first.tolist(), second.tolist()
    return np.array([b * z - c * y, c * x - a * z, a * y - b * x])


def rotation_of(vector: np.ndarray) -> np.ndarray:
    """The matrix of a turn about `vector` by its length, by Rodrigues' formula."""
    x, y, z = vector.tolist()
    angle = math.hypot(x, y, z) + 1e-12
    skew = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) / angle
    return np.eye(3) + math.sin(angle) * skew + (1 - math.cos(angle)) * skew @ skew


def rotation_about_z(angle: float) -> np.ndarray:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def look_at(eye: ArrayLike, target: ArrayLike) -> np.ndarray:
    """world_from_optical of an upright camera in a z-up world."""
    return rigid(axes_about(np.subtract(target, eye), (0, 0, -1)), eye)
