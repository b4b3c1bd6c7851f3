"""Surfels: points on a measured surface, each with its normal."""

from dataclasses import dataclass

import numpy as np

from ff_ros.geometry import transforms
from ff_ros.geometry.imaging.visibility import RAGGED_EDGE, DepthImage, point_at
from ff_ros.geometry.points import centroid
from ff_ros.geometry.vectors import compiled, cross, dot, minus, moved, plus, unit, write

PROBES = 300  # the surfels that stand for a mask, a view or a track
EDGE_ON = 0.25  # a cosine
NORMAL_BASELINE = 0.012  # radians, to either side of a pixel


@dataclass(frozen=True, eq=False)
class Surfels:
    points: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3), on the side that was seen

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: np.ndarray) -> "Surfels":
        indices = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Surfels(self.points.take(indices, 0), self.normals.take(indices, 0))

    def facing(self, image: DepthImage) -> np.ndarray:
        """The cosine of the angle at which that camera sees each."""
        return np.einsum("ij,ij->i", self.normals, transforms.unit(image.eye - self.points))

    def middle(self, image: DepthImage) -> np.ndarray:
        """Of those that face the camera, as the middle of their mask would be."""
        front = self.facing(image) > 0
        return centroid(self.points[front] if front.any() else self.points)

    def transformed(self, target_from_source: np.ndarray) -> "Surfels":
        return Surfels(transforms.apply(target_from_source, self.points), self.normals @ target_from_source[:3, :3].T)


NO_SURFELS = Surfels(np.zeros((0, 3)), np.zeros((0, 3)))


def concatenated(parts: list[Surfels]) -> Surfels:
    return Surfels(np.concatenate([part.points for part in parts]), np.concatenate([part.normals for part in parts]))


def surfels_at(image: DepthImage, labels: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> Surfels:
    """In the world. A normal is taken from neighbours that have the pixel's own label."""
    reach = max(1, round(NORMAL_BASELINE * image.camera.fx))
    pixels = np.column_stack([rows, columns]).astype(np.int64)
    return Surfels(*_surfels(image.depth, labels, image.world_from_pixel, pixels, reach))


def probes_at(image: DepthImage, labels: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> Surfels:
    """The same, less what cannot be trusted: a mask's ragged rim, and pixels that fly between two surfaces.

    A mask that is so thin as to be mostly rim stays whole.
    """
    surfels = surfels_at(image, labels, rows, columns)
    is_sound = ~is_rim(image, labels, rows, columns) & (surfels.facing(image) > EDGE_ON)
    return surfels[is_sound] if is_sound.mean() > EDGE_ON else surfels


def labels_around(image: DepthImage, labels: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(4, n): to each side of the pixels, as far as an edge is ragged."""
    down, right = (1 + round(RAGGED_EDGE * image.camera.fx)) * np.array([[-1, 1, 0, 0], [0, 0, -1, 1]])[..., None]
    height, width = labels.shape
    return labels.take((rows + down).clip(0, height - 1) * width + (columns + right).clip(0, width - 1))


def is_rim(image: DepthImage, labels: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return (labels_around(image, labels, rows, columns) != labels[rows, columns]).any(0)


@compiled
def _surfels(
    depth: np.ndarray, labels: np.ndarray, world_from_pixel: np.ndarray, pixels: np.ndarray, reach: int
) -> tuple[np.ndarray, np.ndarray]:
    points, normals = np.empty((len(pixels), 3)), np.empty((len(pixels), 3))
    eye = moved(world_from_pixel, 0.0, 0.0, 0.0)
    for n in range(len(pixels)):
        row, column = pixels[n, 0], pixels[n, 1]
        point = point_at(depth, world_from_pixel, row, column)
        down = right = (0.0, 0.0, 0.0)
        for sign in -1, 1:  # a neighbour that is off the surface is left out, so the difference is one-sided
            r, c = row + sign * reach, column + sign * reach
            if 0 <= r < depth.shape[0] and depth[r, column] > 0 and labels[r, column] == labels[row, column]:
                down = plus(down, minus(point_at(depth, world_from_pixel, r, column), point), float(sign))
            if 0 <= c < depth.shape[1] and depth[row, c] > 0 and labels[row, c] == labels[row, column]:
                right = plus(right, minus(point_at(depth, world_from_pixel, row, c), point), float(sign))
        normal = cross(down, right)
        write(points, n, 0, point)
        write(normals, n, 0, unit(normal if dot(normal, normal) > 0 else minus(eye, point)))
    return points, normals
