"""An object as the planner takes it: evenly spread points, each with room for the doubt about it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.points import thin
from ff_ros.geometry.transforms import unit
from ff_ros.geometry.vectors import Vector, compiled, dot, minus, plus, read, read_rigid
from ff_ros.grasping.view import View, projected, value_at
from ff_ros.result import SceneObject

SURFACE_SPACING_M = 0.003
MOST_SURFACE_POINTS = 12_000
OBSTACLE_SPACING_M = 0.005  # no finger is thin enough to pass between two points
CELL_M = 0.02  # points are put in order by cubes of this side
DOUBT_M = 0.01  # the room that the hand leaves to a point with no confidence
SIDE, BACK = 0.12, 0.55  # cosines between a normal and the line of sight. Confidence fades from one to the other
LOST_EDGE_M = 0.004  # sensors give no depth on a few pixels of an edge, so a body may reach this far into a hole


@dataclass(frozen=True, eq=False)
class Body:
    id: int
    points: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3), outward
    confidence: np.ndarray  # (n,) from 0 to 1, which only a measured point has
    samples: tuple["Body", ...] = ()  # other plausible shapes

    @cached_property
    def _sphere(self) -> tuple[Vector, float]:
        return sphere_around(self.points, 0, len(self.points))

    @cached_property
    def centre(self) -> np.ndarray:
        """The centre of mass of a shell, which most packages and vessels are."""
        return np.array(self._sphere[0])

    @property
    def radius(self) -> float:
        return self._sphere[1]

    @cached_property
    def padded(self) -> np.ndarray:
        """The points, moved outward as far as the true surface may well lie."""
        return self.points + DOUBT_M * (1 - self.confidence[:, None]) * self.normals

    @cached_property
    def tree(self) -> cKDTree:
        return cKDTree(self.points, balanced_tree=False, compact_nodes=False)

    @cached_property
    def order(self) -> np.ndarray:
        return neighbours_together(self.points)

    @cached_property
    def as_obstacle(self) -> np.ndarray:
        return self.padded.take(self.order, axis=0)


def body_of_object(found: SceneObject) -> Body:
    cloud = found.cloud
    samples = tuple(body_of_mesh(found.id, mesh) for mesh in found.samples)
    length, width, height = found.box.size
    box_area = 2 * (length * width + width * height + height * length)
    if box_area > len(cloud.points) * (1.5 * OBSTACLE_SPACING_M) ** 2:  # the `spacing` setting is too coarse
        dense = body_of_mesh(found.id, found.mesh)
        nearest = cKDTree(cloud.points).query(dense.points)[1]
        return Body(found.id, dense.points, dense.normals, cloud.confidence[nearest], samples)
    kept = thin(cloud.points, OBSTACLE_SPACING_M) if len(cloud.points) > MOST_SURFACE_POINTS else slice(None)
    return Body(found.id, cloud.points[kept], cloud.normals[kept], cloud.confidence[kept], samples)


def body_of_mesh(key: int, mesh: Mesh, confidence: float = 1.0) -> Body:
    area = mesh.area()
    count = max(min(area / SURFACE_SPACING_M**2, MOST_SURFACE_POINTS), area / OBSTACLE_SPACING_M**2)
    points, normals = mesh.sample(int(count) + 50)
    return Body(key, points, unit(normals), np.full(len(points), confidence))


def doubting_the_unseen(body: Body, view: View) -> Body:
    """Nothing bounds a guess that faces away from the sensor. The outline bounds a side, if there is depth past it."""
    points, normals, confidence = (
        np.ascontiguousarray(values, float) for values in (body.points, body.normals, body.confidence)
    )
    by_sight = _by_sight(points, normals, confidence, tuple(view.sensor), view.projection, view.depth)
    return replace(body, confidence=np.minimum(confidence, by_sight))


def neighbours_together(points: np.ndarray) -> np.ndarray:
    """An order in which consecutive points lie near each other: cell by cell."""
    cells = np.floor(points / CELL_M).astype(np.int64)
    return np.argsort((cells[:, 0] << 40) + (cells[:, 1] << 20) + cells[:, 2])


@compiled
def sphere_around(rows: np.ndarray, start: int, end: int) -> tuple[Vector, float]:
    """The mean of the points that these rows start with, and the distance of the farthest from it."""
    centre, squared = (0.0, 0.0, 0.0), 0.0
    for n in range(start, end):
        centre = plus(centre, read(rows, n, 0), 1 / (end - start))
    for n in range(start, end):
        offset = minus(read(rows, n, 0), centre)
        squared = max(squared, dot(offset, offset))
    return centre, math.sqrt(squared)


@compiled
def _by_sight(
    points: np.ndarray,
    normals: np.ndarray,
    confidence: np.ndarray,
    sensor: Vector,
    projection: np.ndarray,
    depth: np.ndarray,
) -> np.ndarray:
    doubted, to_pixels = np.ones(len(points)), read_rigid(projection, 0)
    for n in range(len(points)):
        point, normal = read(points, n, 0), read(normals, n, 0)
        sight = minus(point, sensor)
        facing_away = dot(normal, sight) / math.sqrt(dot(sight, sight))
        if confidence[n] < 1:
            doubted[n] = min(max((BACK - facing_away) / (BACK - SIDE), 0), 1)
        if abs(facing_away) < BACK and value_at(depth, projected(to_pixels, plus(point, normal, LOST_EDGE_M))) == 0:
            doubted[n] = min(doubted[n], 1 - LOST_EDGE_M / DOUBT_M)
    return doubted
