"""Objects to pick, and their places: on a table, in a row, or in a bin."""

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
from ff_ros.geometry.imaging.drawing import mesh_of_box
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.transforms import apply, rigid, rotation_about_z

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
CLOSE_GAP_M, CLOSE_SPARE_M = 0.01, 0.006
CARTON_M, PLATE_M, PACKED_GAP_M = np.array([0.08, 0.045, 0.03]), np.array([0.09, 0.05, 0.008]), 0.002
PACKED_ROWS, PACKED_COLUMNS, LOOSE_PARTS = 3, 4, 10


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
        return [part for part in corners if np.linalg.matrix_rank(part - part[0], THINNEST_PART_M) == 3]

    @cached_property
    def resting_poses(self) -> tuple[np.ndarray, np.ndarray]:
        """(n, 4, 4) poses on the plane z = 0, and the probability that it falls into each."""
        coarse = trimesh.Trimesh(self.mesh.sample(400)[0]).convex_hull
        return trimesh.poses.compute_stable_poses(coarse, threshold=0.0)


@dataclass(frozen=True)
class Layout:
    items: list[Item]
    poses: list[np.ndarray]  # world_from_item. The table is the plane z = 0
    walls: list[Box]
    workspace: tuple[float, ...]  # the setting that a user would give


def lay_out(kind: str, draw: Callable[[Generator], Item], opening: float, rng: Generator) -> Layout:
    """docs/grasping.md describes the kinds. Of those drawn, only objects that this opening could span are used."""
    if kind in ("cartons", "packed", "plates"):
        size = (PLATE_M if kind == "plates" else CARTON_M) * rng.uniform(0.9, 1.1, 3)
        count = PACKED_ROWS * PACKED_COLUMNS if kind == "packed" else LOOSE_PARTS
        drawn = [(Item(mesh_of_box(Box(np.eye(4), size))), rigid(np.eye(3), (0, 0, size[2] / 2)), size)] * count
    else:
        widest = opening - (CLOSE_SPARE_M if kind == "close" else SPARE_OPENING_M)
        drawn = [_graspable(draw, widest, rng) for _ in range(OBJECTS)]
    items, poses, sizes = zip(*drawn, strict=True)
    arrange = {"table": _spaced, "close": _close, "row": _in_a_row, "packed": _packed}.get(kind, _above_a_bin)
    placed = [move @ pose for move, pose in zip(arrange(np.array(sizes), rng), poses, strict=True)]
    is_in_bin = arrange in (_packed, _above_a_bin)
    half = BIN_INSIDE_M[:2] / 2 - BIN_WALL_M if is_in_bin else (0.6, 0.6)
    workspace = (-half[0], -half[1], -0.02, half[0], half[1], 0.5)
    return Layout(list(items), placed, _bin_walls() if is_in_bin else [], workspace)


def _graspable(draw: Callable[[Generator], Item], widest: float, rng: Generator) -> tuple[Item, np.ndarray, np.ndarray]:
    """An item, a pose in which it rests over the origin with its length along x, and its size then."""
    for _ in range(MOST_DRAWS):
        item = draw(rng)
        poses, probabilities = item.resting_poses
        pose = poses[rng.choice(len(poses), p=probabilities / probabilities.sum())]
        box = upright_box(apply(pose, item.mesh.vertices), np.array([0.0, 0, 1]))
        length, width, height = box.size
        if width < widest and length < LONGEST_M and HEIGHT_M[0] < height < HEIGHT_M[1]:
            return item, rigid(np.eye(3), (0, 0, height / 2)) @ np.linalg.inv(box.pose) @ pose, box.size
    raise InputError("none of the meshes fits the gripper; they must be in metres")


def _spaced(sizes: np.ndarray, rng: Generator) -> list[np.ndarray]:
    radii, half = np.hypot(sizes[:, 0], sizes[:, 1]) / 2, TABLE_HALF_M
    while True:
        places = rng.uniform(-half, half, (2000, len(sizes), 2))
        gaps = np.linalg.norm(places[:, :, None] - places[:, None], axis=3) - radii - radii[:, None]
        fits = (gaps + np.eye(len(sizes)) > TABLE_GAP_M).all((1, 2))
        if fits.any():
            return [rigid(rotation_about_z(rng.uniform(0, 2 * np.pi)), (*place, 0)) for place in places[fits.argmax()]]
        half += 0.005


def _close(sizes: np.ndarray, rng: Generator) -> list[np.ndarray]:
    """Each slides towards the middle from its own side, until its footprint is CLOSE_GAP_M from another's."""
    outline = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 40)] * 2, [0]), -1).reshape(-1, 3)
    moves = [rigid(rotation_about_z(rng.uniform(0, 2 * np.pi)))]
    for size in sizes[1:]:
        taken = cKDTree(
            np.concatenate([apply(move, outline * other) for move, other in zip(moves, sizes, strict=False)])
        )
        rotation, direction = (
            rotation_about_z(rng.uniform(0, 2 * np.pi)),
            rotation_about_z(rng.uniform(0, 2 * np.pi))[:, 0],
        )
        footprint, distance = apply(rigid(rotation), outline * size), 1.0
        while (gap := taken.query(footprint + distance * direction)[0].min()) > 1.05 * CLOSE_GAP_M:
            distance -= gap - CLOSE_GAP_M
        moves.append(rigid(rotation, distance * direction))
    return moves


def _packed(sizes: np.ndarray, _rng: Generator) -> list[np.ndarray]:
    counts = np.array([PACKED_ROWS, PACKED_COLUMNS])
    places = (np.indices(counts.tolist()).reshape(2, -1).T - (counts - 1) / 2) * (sizes[0, :2] + PACKED_GAP_M)
    return [rigid(np.eye(3), (*place, 0)) for place in places]


def _in_a_row(sizes: np.ndarray, rng: Generator) -> list[np.ndarray]:
    """Side by side along y. Long things stand across the row, so that it stays in view."""
    is_turned = (rng.random(len(sizes)) < 0.5) & (sizes[:, 0] < 0.13)
    lengths = np.where(is_turned, sizes[:, 0], sizes[:, 1]) + ROW_GAP_M
    places = lengths.cumsum() - lengths / 2 - lengths.sum() / 2
    return [rigid(rotation_about_z(turned * np.pi / 2), (0, y, 0)) for turned, y in zip(is_turned, places, strict=True)]


def _above_a_bin(sizes: np.ndarray, rng: Generator) -> list[np.ndarray]:
    """One over another, to fall into it."""
    radii = np.linalg.norm(sizes, axis=1) / 2
    moves = []
    for size, radius, height in zip(sizes, radii, 2 * radii.cumsum() - radii, strict=True):
        place = rng.uniform(-1, 1, 2) * np.maximum(BIN_INSIDE_M[:2] / 2 - radius - 0.03, 0)
        rotation = Rotation.from_quat(rng.normal(size=4)).as_matrix()
        moves.append(rigid(rotation, (*place, height)) @ rigid(np.eye(3), (0, 0, -size[2] / 2)))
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
