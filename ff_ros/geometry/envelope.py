"""A light mesh around a fine one, for collision checkers."""

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from ff_ros.geometry.interpolation import sample_volume
from ff_ros.geometry.mesh import Mesh, mesh_of_field
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply, rigid

CELLS = 13  # along the longest side


def envelope(mesh: Mesh, padding: float) -> Mesh:
    """Closed, of one or two thousand triangles, and around `mesh` by about `padding` or more. Hollows stay hollow."""
    low, high = mesh.vertices.min(0), mesh.vertices.max(0)
    cell = ((high - low).max() + 2 * padding) / CELLS
    shape = np.ceil((high - low + 2 * padding) / cell).astype(int) + 5
    world_from_index = rigid(np.eye(3) * cell, (low + high) / 2 - cell * (shape - 1) / 2)
    lattice = apply(world_from_index, np.indices(shape).reshape(3, -1).T)
    points, normals = mesh.sample(4000)
    distance, nearest = cKDTree(points).query(lattice)
    # Only a thick body has lattice points inside it, and there the nearest face's normal can be believed.
    behind = (np.einsum("ij,ij->i", lattice - points[nearest], normals[nearest]) < -0.7 * distance).reshape(shape)
    near = ndimage.binary_fill_holes(distance.reshape(shape) < cell)
    signed = (np.where(behind & near, -1, 1) * distance.reshape(shape)).astype(np.float32)
    # Coarse cells cut corners, so the level is raised until the outermost vertex is inside.
    outermost = sample_volume(signed, np.linalg.inv(world_from_index), at_most(mesh.vertices, 20_000)).max()
    return mesh_of_field((outermost + max(padding, 0.15 * cell) - signed) / np.float32(cell)).transformed(
        world_from_index
    )
