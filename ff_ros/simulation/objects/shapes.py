"""Objects as signed-distance volumes, and the catalogue that they are drawn from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from ff_ros.geometry.interpolation import sample_volume, trilinear
from ff_ros.geometry.mesh import Mesh, mesh_of_field
from ff_ros.geometry.transforms import apply, rigid
from ff_ros.geometry.vectors import compiled
from ff_ros.simulation.objects import arms, families, furniture
from ff_ros.simulation.objects.parts import FILL, Part, distance_to_parts, part_table

CELLS = 65
STEP = 2 / (CELLS - 1)
FEWEST_SHELL_POINTS = 200  # a shape with fewer is a crumb
SKIP = 4  # far from the surface, only every fourth cell is computed


@dataclass(frozen=True)
class Shape:
    """An object in its own frame, in metres."""

    volume: np.ndarray  # signed distance over [-1, 1]^3, in units of `scale`
    scale: float
    upright: float = 1.0  # the probability that it stands as modelled

    @property
    def index_from_shape(self) -> np.ndarray:
        return rigid(np.eye(3) / (self.scale * STEP), np.full(3, 1 / STEP))

    @cached_property
    def shell(self) -> np.ndarray:
        """Points just inside the surface."""
        cells = np.flatnonzero((self.volume < 0) & (self.volume > -STEP))
        return (np.stack(np.unravel_index(cells, self.volume.shape), 1) * STEP - 1) * self.scale

    @cached_property
    def half_thickness(self) -> float:
        """Volume over area."""
        return self.scale * STEP * np.count_nonzero(self.volume < 0) / np.count_nonzero(abs(self.volume) < STEP / 2)

    def distance(self, points: np.ndarray) -> np.ndarray:
        """Signed distance of points (n, 3), negative inside."""
        beyond = np.maximum(np.maximum.reduce(list(np.abs(points.T))) - self.scale, 0)
        return sample_volume(self.volume, self.index_from_shape, points) * self.scale + beyond

    def mesh(self) -> Mesh:
        indexed = mesh_of_field(-self.volume / np.float32(STEP))
        return Mesh(apply(np.linalg.inv(self.index_from_shape), indexed.vertices), indexed.faces)


ShapeSource = Callable[[Generator], Shape]


def shape_of_parts(parts: list[Part], length: float, upright: float = 1.0) -> Shape:
    """The parts, scaled so that their longest side is `length` metres."""
    return Shape(_volume_of(part_table(parts)), length / (2 * FILL), upright)


@dataclass(frozen=True)
class Family:
    parts: Callable[[Generator], list[Part]]
    weight: float
    upright: float
    length: tuple[float, float]


@dataclass(frozen=True)
class Catalogue:
    """Draws shapes from families, each by its weight."""

    families: tuple[Family, ...]

    def __call__(self, rng: Generator) -> Shape:
        weights = [family.weight for family in self.families]
        while True:
            family = self.families[families.weighted_index(rng, weights)]
            shape = shape_of_parts(family.parts(rng), families.log_uniform(rng, *family.length), family.upright)
            if len(shape.shell) > FEWEST_SHELL_POINTS:  # cuts can take nearly all of a shape away
                return shape


def mixed(first: ShapeSource, second: ShapeSource | None, fraction: float) -> ShapeSource:
    """Draws that fraction of the shapes from `second`, if there is one."""
    if second is None:
        return first
    return lambda rng: (second if rng.random() < fraction else first)(rng)


HOUSEHOLD = Catalogue(
    (
        Family(families.box, 22, 1.0, (0.06, 0.26)),
        Family(families.can, 9, 0.65, (0.06, 0.18)),
        Family(families.ball, 4, 0.4, (0.04, 0.12)),
        Family(families.bottle, 12, 0.7, (0.12, 0.28)),
        Family(families.turned, 5, 0.65, (0.06, 0.22)),
        Family(families.cup, 12, 0.8, (0.06, 0.22)),
        Family(families.bowl, 7, 0.85, (0.1, 0.28)),
        Family(families.compound, 14, 0.5, (0.07, 0.25)),
        Family(families.power_tool, 3, 0.5, (0.15, 0.25)),
        Family(families.tube, 4, 0.95, (0.1, 0.22)),
        Family(families.hand_tool, 4, 0.95, (0.12, 0.3)),
        Family(families.bracket, 4, 0.8, (0.07, 0.2)),
        Family(families.figurine, 6, 0.8, (0.06, 0.22)),
        Family(families.fitting, 5, 0.75, (0.04, 0.15)),
    )
)
GROCERIES = Catalogue(
    (
        Family(families.box, 10, 1.0, (0.06, 0.3)),
        Family(families.can, 3, 0.75, (0.06, 0.2)),
        Family(families.bottle, 1, 0.7, (0.12, 0.28)),
        Family(families.cup, 1, 0.9, (0.07, 0.15)),
        Family(families.bowl, 1, 0.9, (0.12, 0.25)),
    )
)
SHOPPING = Catalogue(  # as it falls out of a bag, any way up
    (
        Family(families.box, 8, 1.0, (0.06, 0.22)),
        Family(families.can, 5, 0.55, (0.06, 0.14)),
        Family(families.bottle, 4, 0.35, (0.12, 0.25)),
        Family(families.cup, 1, 0.5, (0.06, 0.14)),
        Family(families.bowl, 1, 0.8, (0.12, 0.2)),
        Family(families.upturned, 2.5, 1.0, (0.1, 0.2)),
        Family(families.ball, 1, 0.4, (0.05, 0.09)),
    )
)
SMALL_PARTS = Catalogue(
    (
        Family(families.cube, 4, 1.0, (0.018, 0.06)),
        Family(families.box, 4, 1.0, (0.04, 0.1)),
        Family(families.pin, 3, 0.0, (0.04, 0.1)),
        Family(families.can, 1, 0.4, (0.03, 0.07)),
        Family(families.ball, 1, 0.4, (0.025, 0.07)),
        Family(families.fitting, 2, 0.4, (0.03, 0.07)),
        Family(families.bracket, 1, 0.8, (0.04, 0.09)),
    )
)
ARMS = Catalogue((Family(arms.human_arm, 3, 1.0, (0.42, 0.58)), Family(arms.robot_arm, 2, 1.0, (0.45, 0.8))))
DESK = Catalogue(
    (
        Family(families.hand_tool, 5, 1.0, (0.1, 0.22)),
        Family(families.bracket, 1, 1.0, (0.06, 0.18)),
        Family(families.can, 2, 0.2, (0.06, 0.15)),
        Family(families.box, 2, 1.0, (0.05, 0.3)),
        Family(families.ball, 1, 0.4, (0.04, 0.09)),
    )
)
COMPOSITE = Catalogue(
    (
        Family(families.power_tool, 4, 0.35, (0.15, 0.25)),
        Family(families.hand_tool, 1, 0.95, (0.12, 0.3)),
        Family(families.cup, 2, 0.8, (0.08, 0.22)),
        Family(families.figurine, 1, 0.8, (0.08, 0.22)),
        Family(families.turned, 1, 0.65, (0.08, 0.22)),
    )
)
FURNITURE = Catalogue(
    (
        Family(furniture.seat, 5, 1.0, (0.75, 1.2)),
        Family(furniture.table, 3, 1.0, (0.6, 1.5)),
        Family(furniture.lamp, 1, 1.0, (0.5, 1.5)),
        Family(families.box, 1, 1.0, (0.4, 1.2)),
    )
)


@compiled
def _volume_of(table: np.ndarray) -> np.ndarray:
    count = (CELLS - 1) // SKIP + 1
    coarse = np.empty((count, count, count), np.float32)
    for i, j, k in np.ndindex(count, count, count):
        coarse[i, j, k] = distance_to_parts(table, i * SKIP * STEP - 1, j * SKIP * STEP - 1, k * SKIP * STEP - 1)
    volume = np.empty((CELLS, CELLS, CELLS), np.float32)
    for i in range(CELLS):
        for j in range(CELLS):
            for k in range(CELLS):
                distance = trilinear(coarse, i / SKIP, j / SKIP, k / SKIP)
                if abs(distance) < 0.75 * SKIP * STEP:
                    distance = distance_to_parts(table, i * STEP - 1, j * STEP - 1, k * STEP - 1)
                volume[i, j, k] = distance
    return volume
