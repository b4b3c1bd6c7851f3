"""Planes, and finding them among points."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ff_ros.geometry.camera import Camera, depth_tolerance
from ff_ros.geometry.points import at_most, centroid
from ff_ros.geometry.transforms import unit
from ff_ros.geometry.vectors import compiled


@dataclass(frozen=True, eq=False)
class Plane:
    """The points with `normal @ point == offset`."""

    normal: np.ndarray
    offset: float

    def height(self, points: np.ndarray) -> np.ndarray:
        return points @ self.normal.astype(points.dtype) - float(self.offset)

    def feet(self, points: np.ndarray) -> np.ndarray:
        """The plane's nearest point to each (n, 3)."""
        return points - self.height(points)[:, None] * self.normal

    def transformed(self, target_from_source: np.ndarray) -> "Plane":
        normal = target_from_source[:3, :3] @ self.normal
        return Plane(normal, float(self.offset + normal @ target_from_source[:3, 3]))


def fit_plane(points: np.ndarray) -> Plane:
    """Least squares. The normal faces the origin, where the sensor is."""
    centre = centroid(points)
    spread = points - centre
    normal = np.linalg.eigh(spread.T @ spread)[1][:, 0]
    normal = -normal if normal @ centre > 0 else normal
    return Plane(normal, float(normal @ centre))


def planes_through(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Normals and offsets of planes through random triples, facing the origin. The seed is fixed."""
    a, b, c = points.take((_random_triples(count) * len(points)).astype(int), axis=0)
    normals = unit(np.cross(b - a, c - a))
    offsets = (normals * a).sum(1)
    return np.where(offsets[:, None] > 0, -normals, normals), -np.abs(offsets)


@cache
def _random_triples(count: int) -> np.ndarray:
    return np.random.default_rng(0).random((3, count))


def fractions_between(
    normals: np.ndarray, offsets: np.ndarray, points: np.ndarray, low: float, high: float
) -> np.ndarray:
    """For each plane, the fraction of the points whose height over it lies between `low` and `high`."""
    planes = np.column_stack([normals, offsets]).astype(np.float32)
    return _counts_between(planes, points.T.astype(np.float32, "C"), np.float32(low), np.float32(high)) / len(points)


@compiled
def _counts_between(planes: np.ndarray, columns: np.ndarray, low: np.float32, high: np.float32) -> np.ndarray:
    counts = np.empty(len(planes))
    for index, (a, b, c, offset) in enumerate(planes):
        count = 0
        for n in range(columns.shape[1]):
            height = a * columns[0, n] + b * columns[1, n] + c * columns[2, n] - offset
            count += (low < height) & (height < high)
        counts[index] = count
    return counts


def dominant_plane(points: np.ndarray, tolerance: float, tries: int = 64) -> tuple[Plane, float]:
    """The plane that holds most points, by RANSAC, and the fraction that it holds."""
    normals, offsets = planes_through(points, tries)
    shares = fractions_between(normals, offsets, points, -tolerance, tolerance) * normals.any(1)
    best = shares.argmax()
    inliers = np.abs(points @ normals[best] - offsets[best]) < tolerance
    return fit_plane(points[inliers] if inliers.any() else points), float(shares[best])


def largest_plane(depth: np.ndarray, camera: Camera) -> Plane:
    points = at_most(camera.decimated(4).unproject(depth[::4, ::4])[depth[::4, ::4] > 0], 1500)
    if len(points) < 3:
        return Plane(np.array([0, 0, -1.0]), 0.0)
    tolerance = float(depth_tolerance(np.median(points[:, 2])))
    plane, _ = dominant_plane(points, tolerance, tries=128)
    near = np.abs(plane.height(points)) < tolerance
    return fit_plane(points[near]) if near.any() else plane
