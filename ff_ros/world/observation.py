"""What has been seen of one object."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ff_ros.geometry.camera import USUAL_NOISE_M, Camera
from ff_ros.geometry.imaging.visibility import DepthImage, Lookup
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import at_most, centroid
from ff_ros.geometry.transforms import apply
from ff_ros.segmentation.masks import Masks
from ff_ros.world.surfels import PROBES, Surfels, is_rim, probes_at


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
    noise: float = USUAL_NOISE_M  # of one frame's depth, at one metre
    frames: int = 1  # that were averaged into it
    masks: Masks | None = None  # what the segmenter made of the whole image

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

    @property
    def is_cut_off(self) -> bool:
        """By the image's border."""
        return self.label in self.labels[[0, -1]] or self.label in self.labels[:, [0, -1]]

    @cached_property
    def probes(self) -> Surfels:
        """A sample of its points."""
        return probes_at(self.image, self.labels, *self.look_up(at_most(self.points, PROBES)).pixels)

    @cached_property
    def outline(self) -> np.ndarray:
        """A sample (n, 3) of the points on its mask's rim."""
        points = at_most(self.points, 10 * PROBES)
        return at_most(points[is_rim(self.image, self.labels, *self.look_up(points).pixels)], PROBES)

    @cached_property
    def image(self) -> DepthImage:
        return DepthImage(self.depth, self.camera, self.world_from_optical, self.noise)

    def look_up(self, points: np.ndarray, slack: float = 0.0) -> Lookup:
        return self.image.look_up(points, slack)

    def in_mask(self, lookup: Lookup) -> np.ndarray:
        return lookup.in_view & (self.labels[lookup.pixels] == self.label)

    def keeping(self, chosen: np.ndarray) -> "View":
        """With only these of its points."""
        if chosen.all():
            return self
        return replace(self, points=self.points[chosen], colors=None if self.colors is None else self.colors[chosen])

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
