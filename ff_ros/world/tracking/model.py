"""A body's measured surface, in its own frame: what new views are compared with."""

from functools import cached_property, reduce

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.geometry.camera import depth_tolerance
from ff_ros.geometry.plane import fit_plane
from ff_ros.geometry.points import at_most, bounds, thin
from ff_ros.world.observation import Observation

FINEST_M = 0.003
POINTS_ACROSS = 60  # a large body's points are this many to its diagonal
PROBES = 1000


class SurfaceModel:
    def __init__(self, observation: Observation) -> None:
        self.observation = observation

    @cached_property
    def probes(self) -> np.ndarray:
        return at_most(self.observation.points, PROBES)

    @cached_property
    def centre(self) -> np.ndarray:
        return np.add(*bounds(self.probes)) / 2

    @cached_property
    def radius(self) -> float:
        return max(float(np.linalg.norm(self.probes - self.centre, axis=1).max()), FINEST_M)

    @cached_property
    def area(self) -> float:
        """Of its largest view."""
        return max(view.area for view in self.observation.views)

    @cached_property
    def spacing(self) -> float:
        pixel = max(view.distance / view.camera.fx for view in self.observation.views)
        return max(FINEST_M, pixel, 2 * self.radius / POINTS_ACROSS)

    @cached_property
    def tolerance(self) -> float:
        """How far a new measurement of the same surface may be from the nearest point, in metres."""
        farthest = max(view.distance for view in self.observation.views)
        return max(2 * self.spacing, float(depth_tolerance(np.array(farthest))))

    @cached_property
    def is_thin(self) -> bool:
        """Whether its surface strays from one plane by less than the tolerance."""
        return bool(fit_plane(self.probes).height(self.probes).std() < self.tolerance)

    @cached_property
    def _thinned(self) -> np.ndarray:
        return thin(self.observation.points, self.spacing)

    @cached_property
    def points(self) -> np.ndarray:
        return self.observation.points[self._thinned]

    @cached_property
    def to_eye(self) -> np.ndarray:
        """From each point to the camera that measured it, which tells the two sides of a thin wall apart."""
        return self.observation.eyes_of(self._thinned) - self.points

    @cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(self.points, balanced_tree=False, compact_nodes=False)

    def nearest(self, points: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """The distance, infinite beyond `reach`, and index of the nearest of `self.points` to each."""
        distance, index = self._tree.query(points, distance_upper_bound=reach, eps=0.2)
        return distance, np.minimum(index, len(self.points) - 1)

    def covers(self, points: np.ndarray, slack: float = 0.0) -> np.ndarray:
        return np.isfinite(self.nearest(points, self.tolerance + slack)[0])

    def saw_through(self, points: np.ndarray, slack: float = 0.0) -> np.ndarray:
        """Whether any of the views found each point's place empty."""
        return reduce(np.logical_or, (view.look_up(points, slack).seen_through for view in self.observation.views))
