"""Random layouts of objects, as they are found on tables, in piles, in stacks and in packed rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from ff_ros.geometry.transforms import rigid, rotation_about_z
from ff_ros.simulation.objects.families import log_uniform, weighted_index
from ff_ros.simulation.objects.meshes import FURNITURE_M
from ff_ros.simulation.objects.parts import FILL, Part
from ff_ros.simulation.objects.shapes import (
    COMPOSITE,
    DESK,
    FURNITURE,
    GROCERIES,
    HOUSEHOLD,
    SHOPPING,
    SMALL_PARTS,
    STEP,
    Shape,
    ShapeSource,
    mixed,
    shape_of_parts,
)
from ff_ros.simulation.scene import Placed, Scene, arrange, heaped, resting_rotation, stand


@dataclass(frozen=True)
class Meshes:
    """The user's meshes, to be mixed with the procedural shapes."""

    things: ShapeSource | None = None
    furniture: ShapeSource | None = None

    @property
    def household(self) -> ShapeSource:
        return mixed(HOUSEHOLD, self.things, 0.45)

    @property
    def groceries(self) -> ShapeSource:
        return mixed(GROCERIES, self.things, 0.15)

    @property
    def furnishings(self) -> ShapeSource:
        return mixed(FURNITURE, self.furniture, 0.7)


def _table(rng: Generator, meshes: Meshes) -> Scene:
    count = rng.integers(8, 16) if rng.random() < 0.12 else rng.integers(3, 8)
    gap = rng.choice([0, 0.3, 0.7])
    stacking = rng.choice([0, 0.2, 0.5], p=[0.45, 0.35, 0.2])
    return arrange(rng, int(count), meshes.household, gap, stacking)


def _room(rng: Generator, meshes: Meshes) -> Scene:
    return arrange(rng, int(rng.integers(2, 6)), meshes.furnishings, gap=rng.uniform(0, 0.5))


def _few(rng: Generator, meshes: Meshes) -> Scene:
    """Things of several parts, which stand apart and so fill the image: tools, toys and models of furniture."""
    furnishings = meshes.furnishings

    def model(rng: Generator) -> Shape:
        return replace(furnishings(rng), scale=rng.uniform(0.07, 0.2))

    source = mixed(mixed(COMPOSITE, meshes.things, 0.35), model, 0.4)
    return arrange(rng, int(rng.integers(1, 4)), source, gap=rng.uniform(0.3, 1))


def _few_stacked(rng: Generator, meshes: Meshes) -> Scene:
    """The counterpart of `_few`: what fills the image is not always one thing."""
    source = mixed(meshes.groceries, meshes.household, 0.3)
    return arrange(rng, int(rng.integers(2, 5)), source, stacking=0.6, squared=rng.random() < 0.7, highest=2.0)


def _stacks(rng: Generator, meshes: Meshes) -> Scene:
    count = int(rng.integers(3, 9))
    squared = rng.random() < 0.65
    stacking = rng.uniform(0.2, 0.8)
    return arrange(rng, count, meshes.groceries, stacking=stacking, squared=squared, highest=2.0 if squared else 1.1)


def _desk(rng: Generator, meshes: Meshes) -> Scene:
    return arrange(rng, int(rng.integers(5, 12)), mixed(DESK, meshes.things, 0.2), gap=rng.uniform(0.2, 1.5))


def _pile(rng: Generator, meshes: Meshes) -> Scene:
    return arrange(rng, int(rng.integers(8, 18)), mixed(meshes.household, GROCERIES, 0.4), stacking=0.7)


def _held(rng: Generator, meshes: Meshes) -> Scene:
    """In the air and at any angle, as a gripper holds things."""
    lifted = []
    for placed in arrange(rng, int(rng.integers(2, 5)), meshes.household, gap=1.0).objects:
        position = placed.world_from_shape[:3, 3] + (0, 0, placed.shape.scale * rng.uniform(1.2, 3))
        lifted.append(Placed(placed.shape, rigid(Rotation.random(random_state=rng).as_matrix(), position)))
    return Scene(lifted)


def _packed(rng: Generator, meshes: Meshes) -> Scene:
    """Copies of one product in rows, as it is delivered, with a few taken."""
    shape = meshes.groceries(rng)
    rotation = resting_rotation(rng, shape)
    gap_m = rng.uniform(0.003, 0.014)
    pitch = np.ptp(shape.shell @ rotation.T, axis=0)[:2] + shape.scale * STEP + gap_m
    copies: list[Placed] = []
    for place in np.ndindex(int(rng.integers(2, 4)), int(rng.integers(1, 4))):
        if not copies or rng.random() < 0.85:
            x, y = place * pitch + rng.normal(0, gap_m / 5, 2)
            copies.append(stand(shape, x, y, rotation_about_z(rng.normal(0, 0.012)) @ rotation))
    return Scene(copies)


def _shopping(rng: Generator, meshes: Meshes) -> Scene:
    """Many things side by side that touch, so that each is small in the image."""
    source = mixed(SHOPPING, meshes.things, 0.15)
    return arrange(rng, int(rng.integers(8, 22)), source, gap=rng.choice([0, 0.1]), stacking=rng.choice([0, 0.15]))


def _balanced(rng: Generator, meshes: Meshes) -> Scene:
    """A few things put on top of each other, such as a carton on an upturned bowl or a can on a tin."""
    source = mixed(SHOPPING, meshes.household, 0.15)
    return arrange(rng, int(rng.integers(3, 7)), source, stacking=0.5, squared=rng.random() < 0.6, highest=1.6)


def _heap(rng: Generator, meshes: Meshes) -> Scene:
    """Small parts of one kind, in bulk."""
    shape, count = SMALL_PARTS(rng), int(rng.integers(10, 36))
    return heaped(rng, [shape] * count, shape.scale * np.sqrt(count) * rng.uniform(0.55, 1.4))


def _books(rng: Generator, meshes: Meshes) -> Scene:
    """Flat things on edge in a row, upright or all leaning one way."""
    lean, x, books = rng.choice([0, rng.uniform(0, 0.5)]), 0.0, []
    for _ in range(rng.integers(3, 9)):
        half = np.array([log_uniform(rng, 0.006, 0.03), rng.uniform(0.05, 0.1), rng.uniform(0.07, 0.13)])
        shape = shape_of_parts([Part(half, corner=0.1, edge=0.1)], 2 * half.max())
        middle = x + half[0] / np.cos(lean) + half[2] * np.sin(lean)
        books.append(stand(shape, middle, rng.normal(0, 0.015), Rotation.from_rotvec((0, lean, 0)).as_matrix()))
        x += 2 * half[0] / np.cos(lean) + log_uniform(rng, 0.002, 0.04)
    return Scene(books)


Layout = Callable[[Generator, Meshes], Scene]

# Completion must see many shapes. Segmentation must see many things that touch, and small ones.
FOR_COMPLETION: dict[Layout, float] = {_table: 54, _room: 18, _stacks: 10, _desk: 5, _pile: 4, _held: 3, _packed: 6}
FOR_SEGMENTATION: dict[Layout, float] = {
    _table: 11,
    _room: 5,
    _stacks: 11,
    _desk: 7,
    _pile: 5,
    _packed: 4,
    _few: 21,
    _few_stacked: 7,
    _shopping: 10,
    _balanced: 16,
    _heap: 10,
    _books: 3,
}


def random_layout(rng: Generator, meshes: Meshes, weights: dict[Layout, float] = FOR_COMPLETION) -> Scene:
    layout = list(weights)[weighted_index(rng, list(weights.values()))]
    return layout(rng, meshes)


def is_room(scene: Scene) -> bool:
    """Whether the objects are furniture on a floor, rather than things on a table."""
    return bool(np.median([2 * FILL * placed.shape.scale for placed in scene.objects]) > FURNITURE_M)
