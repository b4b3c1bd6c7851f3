"""A frame as tracks are compared with it: depth in its place in the world, and what each pixel shows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ff_ros.geometry.imaging.visibility import DepthImage, compiled_tolerance
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import at_most, centroid
from ff_ros.geometry.vectors import compiled
from ff_ros.world.surfels import PROBES, Surfels, probes_at, surfels_at

# Labels above 0 are masks.
BACKGROUND, SUPPORT, ROBOT = 0, -1, -2


@dataclass(frozen=True, eq=False)
class Segment:
    """A sample of one mask."""

    label: int
    points: np.ndarray  # (n, 3), its rim too
    probes: Surfels
    area: float  # as the camera faces it, in square metres

    @cached_property
    def centroid(self) -> np.ndarray:
        return centroid(self.probes.points)


@dataclass(frozen=True, eq=False)
class Snapshot:
    image: DepthImage
    labels: np.ndarray  # (height, width) int32
    slack: float = 0.0  # metres by which the camera's pose may still misplace things

    def transformed(self, correction: np.ndarray) -> "Snapshot":
        return replace(self, image=self.image.transformed(correction))

    def with_masks(self, masks: np.ndarray) -> "Snapshot":
        labels = np.where(masks > 0, masks, self.labels.clip(max=BACKGROUND))
        return self if np.array_equal(labels, self.labels) else replace(self, labels=labels)

    def with_supports(self, planes: list[Plane]) -> "Snapshot":
        """With the background that lies on these planes marked as such."""
        labels, image = self.labels.copy(), self.image
        for plane in planes:
            height = plane.normal @ image.world_from_pixel - (0, 0, 0, plane.offset)
            _mark_support(labels, image.depth, height, image.noise)
        return replace(self, labels=labels)

    @cached_property
    def segments(self) -> dict[int, Segment]:
        depth, camera = self.image.depth, self.image.camera
        pixels = np.flatnonzero((self.labels > 0) & (depth > 0))
        names = self.labels.ravel()[pixels]
        counts = np.bincount(names)
        segments = {}
        for label, own in enumerate(np.split(pixels[np.argsort(names, kind="stable")], np.cumsum(counts))):
            if len(own):
                rows, columns = np.divmod(at_most(own, PROBES), camera.width)
                area = len(own) * float(np.mean(depth[rows, columns] ** 2)) / (camera.fx * camera.fy)
                segments[label] = Segment(
                    label, self.image.points_at(rows, columns), probes_at(self.image, self.labels, rows, columns), area
                )
        return segments

    def background(self, count: int) -> Surfels:
        """What is neither an object nor the robot, from a lattice of about `count` pixels."""
        step = max(1, int(np.sqrt(self.labels.size / count)))
        labels, depth = self.labels[::step, ::step], self.image.depth[::step, ::step]
        rows, columns = np.nonzero((labels <= BACKGROUND) & (labels != ROBOT) & (depth > 0))
        return surfels_at(self.image, self.labels, rows * step, columns * step)


@compiled
def _mark_support(labels: np.ndarray, depth: np.ndarray, height: np.ndarray, noise: float) -> None:
    """`height` (4,) takes a pixel's column and row, both times its depth, and its depth to its height."""
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            z = depth[row, column]
            is_on = abs((height[0] * column + height[1] * row + height[2]) * z + height[3]) < compiled_tolerance(
                z, noise
            )
            labels[row, column] = SUPPORT if is_on and labels[row, column] == BACKGROUND else labels[row, column]
