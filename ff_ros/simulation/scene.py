"""Objects arranged on a support. The world is z-up and the support is the plane z = 0."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply, rigid, rotation_about_z, shift
from ff_ros.simulation.objects.shapes import HOUSEHOLD, STEP, Shape, ShapeSource

SUPPORT = Plane(np.array([0.0, 0.0, 1.0]), 0.0)
MAP_CELLS = 256  # a side of the height map on which objects are stacked
LIES_FLAT = np.cos(np.radians(4))  # a smaller tip is only the roughness of the hull
PROBES = 800  # of a shape's points, to find where it touches
# A segmenter learns from this that what could not stay up alone is a part of something. The rest stand for things
# that are wedged or weighted.
TOPPLED_FRACTION = 0.85
TIPS = np.geomspace(0.2, 0.02, 24)  # radians


@dataclass(frozen=True)
class Placed:
    shape: Shape
    world_from_shape: np.ndarray

    def distance(self, points: np.ndarray) -> np.ndarray:
        return self.shape.distance(apply(np.linalg.inv(self.world_from_shape), points))

    def moved(self, motion: np.ndarray) -> "Placed":
        return Placed(self.shape, motion @ self.world_from_shape)

    def mesh(self) -> Mesh:
        return self.shape.mesh().transformed(self.world_from_shape)


@dataclass(frozen=True)
class Slab:
    """A box that is no object: a table top, a floor, a wall."""

    half: tuple[float, float, float]
    world_from_slab: np.ndarray


def floor_at(height: float) -> Slab:
    return Slab((20, 20, 0.02), shift(0, 0, height - 0.02))


@dataclass(frozen=True)
class Scene:
    objects: list[Placed]  # labelled 1, 2, ... in this order
    slabs: list[Slab] = field(default_factory=lambda: [floor_at(0)])
    fixtures: list[Placed] = field(default_factory=list)  # shapes that are no objects

    def moved(self, motion: np.ndarray) -> "Scene":
        """With its objects moved, and their surroundings as they were."""
        return replace(self, objects=[placed.moved(motion) for placed in self.objects])

    def is_clear_at(self, points: np.ndarray) -> bool:
        """Whether none of the points (n, 3) lies in an object."""
        return all(placed.distance(points).min() > 0 for placed in self.objects)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        points = np.concatenate([apply(placed.world_from_shape, placed.shape.shell[::16]) for placed in self.objects])
        return points.min(0), points.max(0)

    def footprint(self) -> tuple[np.ndarray, float]:
        """The centre, on the support, and the radius of a circle around the objects."""
        low, high = self.bounds()
        return (low + high) / 2 * [1, 1, 0], float(np.hypot(*(high - low)[:2])) / 2


def stand(shape: Shape, x: float, y: float, rotation: np.ndarray) -> Placed:
    """The shape, resting on the support."""
    lowest = (shape.shell @ rotation[2] + shape.distance(shape.shell)).min()
    return Placed(shape, rigid(rotation, (x, y, -lowest)))


def resting_rotation(rng: Generator, shape: Shape) -> np.ndarray:
    rotation = np.eye(3)
    if rng.random() > shape.upright:
        # Of two ways to fall, the one that leaves it lower is the likelier.
        falls = [Rotation.from_rotvec(np.eye(3)[axis] * rng.integers(1, 4) * np.pi / 2).as_matrix() for axis in (0, 1)]
        rotation = min(falls, key=lambda fall: np.ptp(shape.shell[::8] @ fall[2]))
        rotation = _settled(shape, rotation)
    return rotation


def _settled(shape: Shape, rotation: np.ndarray) -> np.ndarray:
    """The rotation after the shape has tipped onto a face of its convex hull."""
    points = at_most(shape.shell, 600)
    faces = ConvexHull(points - points.mean(0), qhull_options="QJ").equations
    down = -rotation[2]
    for _ in range(4):  # the face that a plumb line from the centre passes through
        down = faces[(faces[:, :3] @ down / -faces[:, 3]).argmax(), :3]
    if down @ -rotation[2] > LIES_FLAT:
        return rotation
    return Rotation.align_vectors([[0, 0, -1.0]], [rotation @ down])[0].as_matrix() @ rotation


class HeightMap:
    """The top of all that has been put down, over a square `side` metres wide around the origin."""

    def __init__(self, side: float) -> None:
        self.cell = side / MAP_CELLS
        self._heights = np.zeros((MAP_CELLS, MAP_CELLS))

    def add(self, points: np.ndarray) -> None:
        np.maximum.at(self._heights, self._cells_under(points), points[:, 2])

    def lift(self, points: np.ndarray) -> float:
        """How far the points must rise together to clear it."""
        return float((self._heights[self._cells_under(points)] - points[:, 2]).max())

    def _cells_under(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple((points[:, :2] / self.cell + MAP_CELLS / 2).clip(0, MAP_CELLS - 1).astype(int).T)


def arrange(
    rng: Generator,
    count: int,
    source: ShapeSource = HOUSEHOLD,
    gap: float = 0.0,
    stacking: float = 0.0,
    squared: bool = False,
    highest: float = 0.9,
) -> Scene:
    """Objects pushed together, up to `gap` of their size apart. Each lands on the others with probability `stacking`.

    Squared objects are lined up, as a person would put them down. Nothing rests higher than `highest` times that size.
    """
    shapes = [source(rng) for _ in range(count)]
    size = max(shape.scale for shape in shapes)
    tops = HeightMap(size * (4 + 3 * np.sqrt(count) * (1 + gap)))
    placed: list[Placed] = []
    for shape in shapes:
        stacked = bool(placed) and rng.random() < stacking
        yaw = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.12) if squared else rng.uniform(0, 2 * np.pi)
        rotation = rotation_about_z(yaw) @ resting_rotation(rng, shape)
        if not squared and rng.random() < (0.55 if stacked else 0.04):
            rotation = Rotation.from_rotvec(rng.normal(0, 0.35, 3)).as_matrix() @ rotation
        pose = stand(shape, 0, 0, rotation).world_from_shape
        if placed:
            pose[:2, 3] = placed[rng.integers(len(placed))].world_from_shape[:2, 3]
        outward = rotation_about_z(rng.uniform(0, 2 * np.pi))[:, 0]
        pose[:3, 3] += outward * size * (rng.uniform(0, 0.5) if stacked else rng.uniform(0, 4) * gap)
        probes = at_most(shape.shell, PROBES) @ rotation.T
        for _ in range(MAP_CELLS):
            lift = tops.lift(probes + pose[:3, 3])
            if lift <= (highest * size if stacked else 0):
                break
            pose[:3, 3] += outward * 2 * tops.cell
        pose[2, 3] += max(lift, 0)
        if lift > 0 and rng.random() < TOPPLED_FRACTION:
            pose = _toppled(rng, apply(pose, at_most(shape.shell, PROBES)), tops) @ pose
        tops.add(apply(shift(0, 0, shape.scale * STEP / 2) @ pose, shape.shell))
        placed.append(Placed(shape, pose))
    return Scene(placed)


def heaped(rng: Generator, shapes: list[Shape], radius: float) -> Scene:
    """Objects poured within about `radius` of the origin. Each settles in the lowest of a few places."""
    placed = []
    tops = HeightMap(4 * radius + 3 * max(shape.scale for shape in shapes))
    for shape in shapes:
        rotation = rotation_about_z(rng.uniform(0, 2 * np.pi)) @ resting_rotation(rng, shape)
        pose, probes = stand(shape, 0, 0, rotation).world_from_shape, at_most(shape.shell, PROBES)
        places = [shift(x, y, 0) @ pose for x, y in rng.uniform(-radius, radius, (4, 2))]
        pose = min(places, key=lambda place: tops.lift(apply(place, probes)))
        if tops.lift(apply(pose, probes)) > 0:
            pose = _toppled(rng, apply(pose, probes), tops) @ pose
        tops.add(apply(pose, shape.shell))
        placed.append(Placed(shape, pose))
    return Scene(placed)


def _toppled(rng: Generator, points: np.ndarray, tops: HeightMap) -> np.ndarray:
    """The motion that tips a body about its centre, without sliding, until that centre can sink no farther."""
    centre = points.mean(0)
    offsets, above = points - centre, centre * (1, 1, 0)
    rotation = np.eye(3)
    height = tops.lift(offsets + above)
    for angle in TIPS:
        axis = rotation_about_z(rng.uniform(0, np.pi))[:, 0]
        for tip in Rotation.from_rotvec([angle * axis, -angle * axis]).as_matrix():
            if (lower := tops.lift(offsets @ (tip @ rotation).T + above)) < height:
                rotation, height = tip @ rotation, lower
    return rigid(rotation, (centre[0], centre[1], height)) @ shift(*-centre)
