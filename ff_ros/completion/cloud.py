"""An object's cloud, which tells measurements from guesses."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ff_ros.completion.confidence import confidence_of, doubts
from ff_ros.completion.solid import Solid
from ff_ros.completion.surface import area_of, gradient_at, surface_points
from ff_ros.geometry import conversions
from ff_ros.geometry.neighbours import roughly_nearest
from ff_ros.geometry.points import at_most, thin
from ff_ros.geometry.transforms import apply, unit
from ff_ros.world.observation import Observation

MOST_POINTS = 150_000  # of one object: beyond about 1.3 m², the spacing widens
THINNING_CELL = 1.15  # of the spacing: a slanted surface passes through more cubes than its area suggests
OFF_THE_SOLID = -0.35  # a measured point where the field is lower is a leak in the mask
NO_COLOR = 170


@dataclass(frozen=True)
class Cloud:
    points: np.ndarray  # (n, 3)
    normals: np.ndarray  # outward
    colors: np.ndarray  # uint8 RGB; a guessed point has the colour of a measured one near it
    confidence: np.ndarray  # the probability that the true surface is within 5 mm; 1 where measured
    measured: np.ndarray  # True for the sensor's own points, unmoved but with their object

    def transformed(self, target_from_source: np.ndarray) -> "Cloud":
        normals = self.normals @ target_from_source[:3, :3].T
        return replace(self, points=apply(target_from_source, self.points), normals=normals)

    def to_open3d(self) -> Any:
        return conversions.open3d_cloud(self.points, self.normals, self.colors)

    def to_pytorch3d(self) -> Any:
        return conversions.pytorch3d_cloud(self.points, self.normals, self.colors)


NO_POINTS = Cloud(np.zeros((0, 3)), np.zeros((0, 3)), np.zeros((0, 3), np.uint8), np.zeros(0), np.zeros(0, bool))


@dataclass(frozen=True)
class Surface:
    """A solid's whole surface, and the two kinds of points that its cloud is made of."""

    points: np.ndarray
    normals: np.ndarray
    is_guess: np.ndarray  # of `points`: no measurement is there
    doubts: np.ndarray  # of the guesses: what their confidence is computed from
    nearest: np.ndarray  # of the guesses: the index of a measured point near each
    measured: Cloud

    def cloud(self, calibration: tuple[float, ...]) -> Cloud:
        seen = self.measured
        return Cloud(
            points=np.concatenate([seen.points, self.points[self.is_guess]]),
            normals=np.concatenate([seen.normals, self.normals[self.is_guess]]),
            colors=np.concatenate([seen.colors, seen.colors[self.nearest]]),
            confidence=np.concatenate([seen.confidence, confidence_of(self.doubts, calibration)]),
            measured=np.concatenate([seen.measured, np.zeros(len(self.nearest), bool)]),
        )


def surface_of(solid: Solid, observation: Observation, spacing: float) -> Surface | None:
    """None if nothing is left of the solid."""
    area = area_of(solid)
    if area == 0:
        return None
    spacing = max(spacing, np.sqrt(area / MOST_POINTS))
    points, normals, steepness = surface_points(solid, spacing)
    if len(points) < 8:  # the lines passed it by
        points, normals, steepness = surface_points(solid, solid.cell / 4)
    if not len(points):
        return None
    cell = THINNING_CELL * spacing
    seen = _measured(solid, observation, cell)
    to_measured, nearest = roughly_nearest(seen.points, points, cell)
    # The far side of a thin wall is close to measured points, but faces the other way.
    is_guess = (to_measured > cell) | (np.einsum("ij,ij->i", normals, seen.normals[nearest]) < 0)
    height = observation.support.height(points[is_guess]) if observation.support else None
    features = doubts(solid, steepness[is_guess], to_measured[is_guess], height, float(is_guess.mean()))
    return Surface(points, normals, is_guess, features, nearest[is_guess], seen)


def _measured(solid: Solid, observation: Observation, cell: float) -> Cloud:
    """The sensor's points that lie on the solid, thinned, with normals and colours."""
    views = observation.views
    chosen = at_most(thin(observation.points, cell), MOST_POINTS)
    on_solid = solid.at(observation.points[chosen]) > OFF_THE_SOLID
    if observation.support is not None:
        on_solid &= observation.support.height(observation.points[chosen]) >= 0
    chosen = chosen[on_solid] if on_solid.any() else chosen
    points = observation.points[chosen]

    to_eye = unit(observation.eyes_of(chosen) - points)
    # Just outside the surface the field is steep; where it is flat, the way to the camera is the best guess.
    normals = unit(0.02 * to_eye - gradient_at(solid, points + 0.1 * solid.ramp * to_eye))
    normals[np.einsum("ij,ij->i", normals, to_eye) < -0.3] *= -1
    colors = [np.full(view.points.shape, NO_COLOR, np.uint8) if view.colors is None else view.colors for view in views]
    return Cloud(points, normals, np.concatenate(colors)[chosen], np.ones(len(points)), np.ones(len(points), bool))
