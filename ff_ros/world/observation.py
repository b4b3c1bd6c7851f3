"""What has been seen of one object."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ff_ros.geometry.camera import Camera
from ff_ros.geometry.imaging.visibility import DepthImage, Verdict
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import centroid
from ff_ros.geometry.transforms import apply


@dataclass(frozen=True, eq=False)
class View:
    """One depth image, and the object's part in it. For a tracked object, "the world" is the object's own frame."""

    depth: np.ndarray
    labels: np.ndarray
    label: int
    camera: Camera
    world_from_optical: np.ndarray
    points: np.ndarray  # (n, 3): the mask's measured pixels, less its leaks, in the world
    colors: np.ndarray | None
    unmeasured: np.ndarray  # (m, 3): the mask's pixels that have no depth, placed at the object's

    @property
    def eye(self) -> np.ndarray:
        return self.world_from_optical[:3, 3]

    @cached_property
    def centroid(self) -> np.ndarray:
        return centroid(self.points)

    @cached_property
    def distance(self) -> float:
        return float(np.linalg.norm(self.centroid - self.eye))

    @property
    def area(self) -> float:
        """As the camera faces it, in square metres."""
        return len(self.points) * (self.distance / self.camera.fx) ** 2

    @cached_property
    def meets_border(self) -> bool:
        """Whether the image's edge cuts the mask off."""
        edges = self.labels[:2], self.labels[-2:], self.labels[:, :2], self.labels[:, -2:]
        return any((edge == self.label).any() for edge in edges)

    @cached_property
    def image(self) -> DepthImage:
        return DepthImage(self.depth, self.camera, self.world_from_optical)

    def look_up(self, points: np.ndarray, slack: float = 0.0) -> Verdict:
        return self.image.look_up(points, slack)

    def in_mask(self, verdict: Verdict) -> np.ndarray:
        return verdict.in_view & (self.labels[verdict.pixels] == self.label)

    def transformed(self, target_from_source: np.ndarray) -> "View":
        return replace(
            self,
            world_from_optical=target_from_source @ self.world_from_optical,
            points=apply(target_from_source, self.points),
            unmeasured=apply(target_from_source, self.unmeasured),
        )


@dataclass(frozen=True, eq=False)
class Observation:
    views: tuple[View, ...]  # newest first
    support: Plane | None

    @cached_property
    def points(self) -> np.ndarray:
        return np.concatenate([view.points for view in self.views])

    def eyes_of(self, indices: np.ndarray) -> np.ndarray:
        """(n, 3): where the camera was that measured each of these points."""
        owner = np.searchsorted(np.cumsum([len(view.points) for view in self.views]), indices, "right")
        return np.stack([view.eye for view in self.views])[owner]
