"""A frame as tracks are compared with it: depth in its place in the world, and what each pixel shows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ff_ros.geometry.imaging.visibility import DepthImage, compiled_tolerance
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import at_most, centroid
from ff_ros.geometry.transforms import apply
from ff_ros.geometry.vectors import compiled
from ff_ros.world.surfels import PROBES, Surfels, labels_around, probes_at, surfels_at

# Labels above 0 are masks.
BACKGROUND, SUPPORT, ROBOT = 0, -1, -2
EXACT = np.zeros((6, 6))
WORKING_RANGE_M = 0.6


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

    def transformed(self, motion: np.ndarray) -> "Segment":
        return Segment(self.label, apply(motion, self.points), self.probes.transformed(motion), self.area)


@dataclass(frozen=True, eq=False)
class Snapshot:
    image: DepthImage
    labels: np.ndarray  # (height, width) int32
    segments: dict[int, Segment]  # by label
    covariance: np.ndarray  # (6, 6) of the error of the camera's pose, as a twist about the camera

    @classmethod
    def of(cls, image: DepthImage, labels: np.ndarray, covariance: np.ndarray = EXACT) -> "Snapshot":
        camera, segments = image.camera, {}
        pixels, ends = _pixels_by_label(labels, image.depth)
        for label in np.flatnonzero(np.diff(ends)).tolist():
            own = pixels[ends[label] : ends[label + 1]]
            rows, columns = np.divmod(at_most(own, PROBES), camera.width)
            area = len(own) * float(np.mean(image.depth[rows, columns] ** 2)) / (camera.fx * camera.fy)
            segments[label] = Segment(
                label, image.points_at(rows, columns), probes_at(image, labels, rows, columns), area
            )
        return cls(image, labels, segments, covariance)

    @cached_property
    def shows_robot(self) -> bool:
        return bool((self.labels == ROBOT).any())

    def slack_at(self, point: np.ndarray) -> float:
        """Metres by which the camera's pose may misplace what is there."""
        effects = jacobian(point - self.image.eye)
        return float(np.sqrt(np.vdot(effects @ self.covariance, effects) / 2))

    @cached_property
    def slack(self) -> float:
        """The same, in the middle of the view."""
        return self.slack_at(apply(self.image.world_from_optical, np.array([0, 0, WORKING_RANGE_M])))

    def transformed(self, motion: np.ndarray) -> "Snapshot":
        segments = {label: segment.transformed(motion) for label, segment in self.segments.items()}
        return replace(self, image=self.image.transformed(motion), segments=segments)

    def with_masks(self, masks: np.ndarray) -> "Snapshot":
        return self.of(self.image, np.where(masks > 0, masks, self.labels.clip(max=BACKGROUND)), self.covariance)

    def with_supports(self, planes: list[Plane]) -> "Snapshot":
        """With the background that lies on these planes marked as such."""
        labels = self.labels.copy()
        for plane in planes:
            _mark_support(labels, self.image.depth, self.image.heights_over(plane), self.image.noise)
        return replace(self, labels=labels)

    def background(self, count: int) -> Surfels:
        """What is neither an object nor the robot, nor their fringe, from a lattice of about `count` pixels."""
        step = max(1, int(np.sqrt(self.labels.size / count)))
        labels, depth = self.labels[::step, ::step], self.image.depth[::step, ::step]
        rows, columns = step * np.array(np.nonzero((labels <= BACKGROUND) & (labels != ROBOT) & (depth > 0)))
        around = labels_around(self.image, self.labels, rows, columns)
        is_clear = ((around <= BACKGROUND) & (around != ROBOT)).all(0)
        return surfels_at(self.image, self.labels, rows[is_clear], columns[is_clear])


def jacobian(lever: np.ndarray) -> np.ndarray:
    """(3, 6): how a twist moves the point that lies `lever` from its centre."""
    x, y, z = lever
    return np.array([[1, 0, 0, 0, z, -y], [0, 1, 0, -z, 0, x], [0, 0, 1, y, -x, 0]])


@compiled
def _pixels_by_label(labels: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The masks' measured pixels in order of label, and where each label's begin."""
    pixels = np.flatnonzero((labels.ravel() > 0) & (depth.ravel() > 0))
    names = labels.ravel()[pixels]
    ends = np.append(0, np.cumsum(np.bincount(names)))
    ordered, filled = np.empty_like(pixels), ends.copy()
    for n in range(len(pixels)):
        ordered[filled[names[n]]] = pixels[n]
        filled[names[n]] += 1
    return ordered, ends


@compiled
def _mark_support(labels: np.ndarray, depth: np.ndarray, heights: np.ndarray, noise: float) -> None:
    across, down, ahead, eye = heights[0], heights[1], heights[2], heights[3]
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            z = depth[row, column]
            is_on = abs((across * column + down * row + ahead) * z + eye) < compiled_tolerance(z, noise)
            labels[row, column] = SUPPORT if is_on and labels[row, column] == BACKGROUND else labels[row, column]
