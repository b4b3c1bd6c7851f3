"""Planes, and finding them among points."""

from dataclasses import dataclass

import numpy as np

from ff_ros.geometry.transforms import unit


@dataclass(frozen=True)
class Plane:
    """The points with `normal @ point == offset`."""

    normal: np.ndarray
    offset: float

    def height(self, points: np.ndarray) -> np.ndarray:
        return points @ self.normal.astype(points.dtype) - float(self.offset)

    def transformed(self, target_from_source: np.ndarray) -> "Plane":
        normal = target_from_source[:3, :3] @ self.normal
        return Plane(normal, float(self.offset + normal @ target_from_source[:3, 3]))


def fit_plane(points: np.ndarray) -> Plane:
    """Least squares. The normal faces the origin, where the sensor is."""
    centre = points.mean(0, dtype=float)
    spread = points - centre
    normal = np.linalg.eigh(spread.T @ spread)[1][:, 0]
    normal = -normal if normal @ centre > 0 else normal
    return Plane(normal, float(normal @ centre))


def dominant_plane(points: np.ndarray, tolerance: float, tries: int = 64) -> tuple[Plane, float]:
    """The plane that holds most points, by RANSAC with a fixed seed, and the share that it holds."""
    a, b, c = points[np.random.default_rng(0).integers(len(points), size=(3, tries))]
    normals = unit(np.cross(b - a, c - a))
    inliers = (np.abs(points @ normals.T - (normals * a).sum(1)) < tolerance) & normals.any(1)
    best = inliers[:, inliers.sum(0).argmax()]
    return fit_plane(points[best] if best.any() else points), float(best.mean())
