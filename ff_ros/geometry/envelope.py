"""A light mesh around a fine one, for collision checkers."""

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from ff_ros.geometry.mesh import Mesh, mesh_of_field
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply, rigid, unit

CELLS = 12  # along the longest side, which gives one or two thousand triangles
STAND_OFF = 0.9  # cells. From nearer, a triangle could pass over an edge with no vertex drawn onto it
BORDER_CELLS = 2  # of lattice on each side
SAMPLES = 6000  # of the fine mesh's faces, and as many of its vertices
LEAST_PADDING_M = 0.001  # or vertices that are drawn to one corner would coincide


def envelope(mesh: Mesh, padding: float) -> Mesh:
    """A closed mesh that lies `padding` metres around `mesh`. It bridges narrow gaps, and wide hollows stay hollow.

    A loose wrapping is drawn tight: each vertex goes towards its nearest point of the mesh, which keeps edges sharp.
    """
    low, high = mesh.vertices.min(0), mesh.vertices.max(0)
    cell = max((high - low).max() / CELLS, padding / STAND_OFF)
    shape = np.ceil((high - low) / cell).astype(int) + 2 * BORDER_CELLS + 1
    world_from_index = rigid(np.eye(3) * cell, (low + high) / 2 - cell * (shape - 1) / 2)
    points = np.concatenate([mesh.sample(SAMPLES)[0], at_most(mesh.vertices, SAMPLES)])
    tree = cKDTree(points, balanced_tree=False, compact_nodes=False)

    lattice = apply(world_from_index, np.moveaxis(np.indices(shape), 0, -1))
    distance = tree.query(lattice, distance_upper_bound=BORDER_CELLS * cell)[0] / cell
    field = STAND_OFF - distance.clip(max=BORDER_CELLS)
    field[ndimage.binary_fill_holes(field > 0) & (field <= 0)] = 1
    loose = mesh_of_field(field).transformed(world_from_index)
    nearest = points[tree.query(loose.vertices)[1]]
    return Mesh(nearest + max(padding, LEAST_PADDING_M) * unit(loose.vertices - nearest), loose.faces)
