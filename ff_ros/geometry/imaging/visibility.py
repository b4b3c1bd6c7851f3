"""What a depth image says about given points."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ff_ros.geometry.camera import USUAL_NOISE_M, Camera, depth_tolerance
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.geometry.vectors import Vector, compiled, inlined, moved, write

RAGGED_EDGE = 1 / 500  # radians: one pixel's word is not enough, so those this far around it must agree


@dataclass(frozen=True)
class Lookup:
    """For each point. One that is neither on the surface nor seen through is hidden, or out of view."""

    pixels: tuple[np.ndarray, np.ndarray]  # row and column, clamped to the image
    in_view: np.ndarray
    gap: np.ndarray  # measured depth less the point's; unknown depth counts as 0
    on_surface: np.ndarray
    seen_through: np.ndarray


@dataclass(frozen=True, eq=False)
class DepthImage:
    """A depth image in its place in the world, ready for many look-ups."""

    depth: np.ndarray
    camera: Camera
    world_from_optical: np.ndarray
    noise: float = USUAL_NOISE_M  # the depth's sigma at one metre

    @property
    def eye(self) -> np.ndarray:
        return self.world_from_optical[:3, 3]

    @cached_property
    def pixel_from_world(self) -> np.ndarray:
        """(3, 4): to a point's column and row, both times its depth, and its depth."""
        return self.camera.matrix @ inverted(self.world_from_optical)[:3]

    @cached_property
    def world_from_pixel(self) -> np.ndarray:
        return inverted(self.pixel_from_world)[:3]

    def transformed(self, target_from_world: np.ndarray) -> "DepthImage":
        return replace(self, world_from_optical=target_from_world @ self.world_from_optical)

    def points_at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """(n, 3) in the world."""
        return _points_at(self.depth, self.world_from_pixel, np.ascontiguousarray(rows), np.ascontiguousarray(columns))

    def heights_over(self, plane: Plane) -> np.ndarray:
        """(4,): takes a pixel's column and row, both times its depth, and its depth to its height over the plane."""
        return (plane.normal @ self.world_from_pixel - (0, 0, 0, plane.offset)).astype(np.float32)

    def tolerance_at(self, points: np.ndarray) -> np.ndarray:
        return depth_tolerance((points - self.eye) @ self.world_from_optical[:3, 2], self.noise)

    def is_inside(self, points: np.ndarray, margin: float) -> np.ndarray:
        """Whether each point (n, 3) would still be in view, if it were `margin` metres to any side."""
        u, v, z = apply(self.pixel_from_world, points).T
        return np.min([u, v, z * self.camera.width - u, z * self.camera.height - v], axis=0) > margin * self.camera.fx

    def look_up(self, points: np.ndarray, slack: float = 0.0) -> Lookup:
        """`points` (n, 3) are in the world, and may be out of place by `slack` metres."""
        points = np.ascontiguousarray(points, float)
        focal, noise = float(self.camera.fx), float(self.noise)
        pixels, gap, flags = _look_up(points, self.pixel_from_world, self.depth, focal, noise, float(slack))
        return Lookup((pixels[0], pixels[1]), flags[0], gap, flags[1], flags[2])


def look_up(
    points: np.ndarray, depth: np.ndarray, camera: Camera, world_from_optical: np.ndarray, slack: float = 0.0
) -> Lookup:
    return DepthImage(depth, camera, world_from_optical).look_up(points, slack)


compiled_tolerance: Callable = compiled(depth_tolerance)


@inlined
def point_at(depth: np.ndarray, world_from_pixel: np.ndarray, row: int, column: int) -> Vector:
    z = np.float64(depth[row, column])
    return moved(world_from_pixel, column * z, row * z, z)


@compiled
def _points_at(depth: np.ndarray, world_from_pixel: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    points = np.empty((len(rows), 3))
    for n in range(len(rows)):
        write(points, n, 0, point_at(depth, world_from_pixel, rows[n], columns[n]))
    return points


@compiled
def _look_up(
    points: np.ndarray, pixel_from_world: np.ndarray, depth: np.ndarray, focal: float, noise: float, slack: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's pixel (2, n) and gap (n,), and whether (3, n) it is in view, on the surface and seen through."""
    height, width = depth.shape
    least_reach = max(1, round(focal * RAGGED_EDGE))
    pixels, gaps = np.empty((2, len(points)), np.int64), np.empty(len(points))
    flags = np.zeros((3, len(points)), np.bool_)
    for n in range(len(points)):
        u, v, z = moved(pixel_from_world, points[n, 0], points[n, 1], points[n, 2])
        per_depth = 1 / max(z, 1e-6)
        row, column = np.rint(v * per_depth), np.rint(u * per_depth)
        r, c = int(min(max(row, 0), height - 1)), int(min(max(column, 0), width - 1))
        pixels[0, n], pixels[1, n], gaps[n] = r, c, -z
        if not (z > 0 and 0 <= row < height and 0 <= column < width):
            continue
        margin = int(slack * focal * per_depth)
        reach, flags[0, n] = least_reach + margin, True
        nearest, closest_gap = depth[r, c], abs(depth[r, c] - z)
        for down, right in (-reach, 0), (reach, 0), (0, -reach), (0, reach):
            beside = depth[min(max(r + down, 0), height - 1), min(max(c + right, 0), width - 1)]
            nearest, closest_gap = min(nearest, beside), min(closest_gap, abs(beside - z))
        tolerance = compiled_tolerance(z, noise) + slack
        gaps[n] += depth[r, c]
        flags[1, n] = depth[r, c] > 0 and closest_gap < tolerance
        flags[2, n] = nearest - z > tolerance and margin <= min(r, c, height - 1 - r, width - 1 - c)
    return pixels, gaps, flags
