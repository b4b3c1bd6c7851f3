"""Telling a robot from the cell that its description also holds.

Whatever a joint moves is the robot, and so is the link that bears such a joint. Any other link stands still. It is the
cell's if it leaves room for a thing to stand on it or against it, since masking would take that thing's feet away.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.transforms import axes_about

if TYPE_CHECKING:
    from ff_ros.io.robot.urdf import Link

ROOM_M = 0.25  # across: a clear disc for a thing, and for a hand around it
FINEST_CELL_M = 0.02
MOST_CELLS = 100_000
FLAT_COSINE = 0.98


def cell_links(links: Sequence["Link"]) -> set[str]:
    """The names of the tables, shelves and walls."""
    still = [(link, link.mesh.transformed(link.fixed_pose)) for link in links if link.fixed_pose is not None]
    bases = [mesh for link, mesh in still if link.bears_joint]
    names = set()
    for link, mesh in still:
        # A pedestal is as broad as a wall, so of what holds the robot up only the top counts, beside the robot's base.
        facing, taken = (np.array([0, 0, 1.0]), bases) if link.holds_robot else (_broadest_side(mesh), [])
        if not link.bears_joint and _clear_width(mesh, facing, taken) >= ROOM_M:
            names.add(link.name)
    return names


def _broadest_side(mesh: Mesh) -> np.ndarray:
    normals = mesh.sample(1000)[1]
    return np.linalg.eigh(normals.T @ normals)[1][:, -1]


def _clear_width(mesh: Mesh, facing: np.ndarray, taken: list[Mesh]) -> float:
    """Of the largest disc that fits on the faces across this direction, and that none of `taken` covers."""
    cell = max(FINEST_CELL_M, math.sqrt(max(shape.area() for shape in [mesh, *taken]) / MOST_CELLS))
    plan = axes_about(facing, (0, 0, 1))[:, :2] / cell
    low = (mesh.vertices @ plan).min(0) - 1
    clear = np.zeros(np.ceil((mesh.vertices @ plan).max(0) - low + 2).astype(int), bool)
    for shape in [mesh, *taken]:
        points, normals = shape.sample(math.ceil(8 * shape.area() / cell**2))
        flat = np.abs(normals @ facing) > FLAT_COSINE if shape is mesh else slice(None)
        cells = np.rint(points[flat] @ plan - low).astype(int).clip(0, np.array(clear.shape) - 1)
        clear[tuple(cells.T)] = shape is mesh
    clear = ndimage.binary_closing(clear)  # the samples miss a cell now and then
    return (2 * ndimage.distance_transform_edt(clear).max() - 1) * cell
