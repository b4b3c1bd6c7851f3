"""Objects to pick, and their places: spaced on a table, packed in a row, or dropped into a bin."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import trimesh
from numpy.random import Generator
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from ff_ros.errors import InputError
from ff_ros.geometry.box import Box, upright_box
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.transforms import apply, rigid, turn_about_z

OBJECTS = 6
HEIGHT_M, LONGEST_M = (0.02, 0.25), 0.25
SPARE_OPENING_M = 0.01  # an object counts as graspable if, as it rests, it is this much narrower than the opening
TABLE_GAP_M, ROW_GAP_M = 0.05, 0.005
TABLE_HALF_M = 0.22  # objects' centres lie within this of the origin
BIN_INSIDE_M, BIN_WALL_M = np.array([0.42, 0.32, 0.1]), 0.01
NEARLY_CONVEX = 0.88  # of its hull's volume
SHALLOW_M = 0.006  # a hull that bridges a deeper hollow would be struck by a hand that misses the object
THINNEST_PART_M = 0.0005  # MuJoCo refuses a flat part
MOST_DRAWS = 2000


@dataclass(frozen=True, eq=False)
class Item:
    mesh: Mesh

    @cached_property
    def _trimesh(self) -> trimesh.Trimesh:
        return trimesh.Trimesh(self.mesh.vertices, self.mesh.faces)

    @cached_property
    def volume(self) -> float:
        return float(abs(self._trimesh.volume))

    @cached_property
    def convex_parts(self) -> list[np.ndarray]:
        """The vertices of each. MuJoCo collides convex shapes only."""
        hull = self._trimesh.convex_hull
        on_hull = Mesh(hull.vertices, hull.faces).sample(1000)[0]
        deepest_hollow = cKDTree(self.mesh.sample(20_000)[0]).query(on_hull)[0].max()
        if self.volume > NEARLY_CONVEX * hull.volume and deepest_hollow < SHALLOW_M:
            return [hull.vertices]
        parts = trimesh.decomposition.convex_decomposition(self._trimesh, maxConvexHulls=24, resolution=60_000)
        corners = [np.asarray(part["vertices"]) for part in parts]
        return [each for each in corners if np.linalg.matrix_rank(each - each[0], THINNEST_PART_M) == 3]

    @cached_property
    def resting_poses(self) -> tuple[np.ndarray, np.ndarray]:
        """(n, 4, 4) poses on the plane z = 0, and the chance that it falls into each."""
        coarse = trimesh.Trimesh(self.mesh.sample(400)[0]).convex_hull
        return trimesh.poses.compute_stable_poses(coarse, threshold=0.0)


@dataclass(frozen=True)
class Layout:
    items: list[Item]
    poses: list[np.ndarray]  # world_from_item. The table is the plane z = 0
    walls: list[Box]
    workspace: tuple[float, ...]  # the setting that a user would give


def lay_out(kind: str, draw: Callable[[Generator], Item], opening: float, rng: Generator) -> Layout:
    """`kind` is "table", "row" or "bin". Only objects that this opening could span are used."""
    items, poses, sizes = zip(*(_graspable(draw, opening, rng) for _ in range(OBJECTS)), strict=True)
    moves = {"table": _spaced, "row": _in_a_row, "bin": _above_a_bin}[kind](np.array(sizes), rng)
    half = BIN_INSIDE_M[:2] / 2 - BIN_WALL_M if kind == "bin" else (0.6, 0.6)
    workspace = (-half[0], -half[1], -0.02, half[0], half[1], 0.5)
    placed = [move @ pose for move, pose in zip(moves, poses, strict=True)]
    return Layout(list(items), placed, _bin_walls() if kind == "bin" else [], workspace)


def _graspable(
    draw: Callable[[Generator], Item], opening: float, rng: Generator
) -> tuple[Item, np.ndarray, np.ndarray]:
    """An item, a pose in which it rests over the origin with its length along x, and its size then."""
    for _ in range(MOST_DRAWS):
        item = draw(rng)
        poses, chances = item.resting_poses
        pose = poses[rng.choice(len(poses), p=chances / chances.sum())]
        box = upright_box(apply(pose, item.mesh.vertices), np.array([0.0, 0, 1]))
        length, width, height = box.size
        if width < opening - SPARE_OPENING_M and length < LONGEST_M and HEIGHT_M[0] < height < HEIGHT_M[1]:
            return item, rigid(np.eye(3), (0, 0, height / 2)) @ np.linalg.inv(box.pose) @ pose, box.size
    raise InputError("none of the meshes fits the gripper; they must be in metres")


def _spaced(sizes: np.ndarray, rng: Generator) -> list[np.ndarray]:
    radii, half = np.hypot(sizes[:, 0], sizes[:, 1]) / 2, TABLE_HALF_M
    while True:
        places = rng.uniform(-half, half, (2000, len(sizes), 2))
        gaps = np.linalg.norm(places[:, :, None] - places[:, None], axis=3) - radii - radii[:, None]
        fits = (gaps + np.eye(len(sizes)) > TABLE_GAP_M).all((1, 2))
        if fits.any():
            return [rigid(turn_about_z(rng.uniform(0, 2 * np.pi)), (*place, 0)) for place in places[fits.argmax()]]
        half += 0.005


def _in_a_row(sizes: np.ndarray, rng: Generator) -> list[np.ndarray]:
    """Side by side along y. Long things stand across the row, so that it stays in view."""
    is_turned = (rng.random(len(sizes)) < 0.5) & (sizes[:, 0] < 0.13)
    lengths = np.where(is_turned, sizes[:, 0], sizes[:, 1]) + ROW_GAP_M
    places = lengths.cumsum() - lengths / 2 - lengths.sum() / 2
    return [rigid(turn_about_z(turned * np.pi / 2), (0, y, 0)) for turned, y in zip(is_turned, places, strict=True)]


def _above_a_bin(sizes: np.ndarray, rng: Generator) -> list[np.ndarray]:
    """One over another, to fall into it."""
    radii = np.linalg.norm(sizes, axis=1) / 2
    moves = []
    for size, radius, height in zip(sizes, radii, 2 * radii.cumsum() - radii, strict=True):
        place = rng.uniform(-1, 1, 2) * np.maximum(BIN_INSIDE_M[:2] / 2 - radius - 0.03, 0)
        turn = Rotation.from_quat(rng.normal(size=4)).as_matrix()
        moves.append(rigid(turn, (*place, height)) @ rigid(np.eye(3), (0, 0, -size[2] / 2)))
    return moves


def _bin_walls() -> list[Box]:
    walls = []
    for axis in (0, 1):
        for side in (-1, 1):
            size, centre = BIN_INSIDE_M + 2 * BIN_WALL_M * np.array([1, 1, 0]), np.array([0, 0, BIN_INSIDE_M[2] / 2])
            size[axis] = BIN_WALL_M
            centre[axis] = side * (BIN_INSIDE_M[axis] + BIN_WALL_M) / 2
            walls.append(Box(rigid(np.eye(3), centre), size))
    return walls
