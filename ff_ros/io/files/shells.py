"""Parting a mesh that holds several pieces, as a scan of a whole tray does."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from ff_ros.geometry.mesh import Mesh
from ff_ros.io.files.shapes import ShapeFile

SMALL_HOLE = 0.02  # of a mesh's area
SPECK = 0.01  # of the largest shell's area
TOUCHING = 0.02  # of the largest shell's diagonal


def is_whole(shape: ShapeFile) -> bool:
    """Whether it is a mesh that faces all ways alike, as a closed one does."""
    if shape.faces is None:
        return False
    mesh = Mesh(shape.points, shape.faces)
    return bool(np.linalg.norm(mesh.area_vectors.sum(0)) < SMALL_HOLE * mesh.area())


def shells_apart(shape: ShapeFile) -> list[ShapeFile]:
    """Each closed shell that stands apart, with the specks and cavities that are nearest to it."""
    if shape.faces is None or not np.isfinite(shape.points).all():
        return [shape]
    points, merged_index = np.unique(shape.points, axis=0, return_inverse=True)  # STL repeats each face's corners
    corners = merged_index.ravel()[shape.faces]
    shell_of_point = _components(corners[:, :2].ravel(), corners[:, 1:].ravel(), len(points))
    shell_of_face = shell_of_point[corners[:, 0]]
    vectors = Mesh(points, corners).area_vectors
    areas = np.bincount(shell_of_face, np.linalg.norm(vectors, axis=1))
    volumes = np.bincount(shell_of_face, np.einsum("ij,ij->i", vectors, points[corners[:, 0]] - points.mean(0)))
    large = np.flatnonzero(areas > SPECK * areas.max())
    if len(large) < 2 or not all(is_whole(_part(shape, shell_of_face == shell)) for shell in large):
        return [shape]

    solids = [shell for shell in large if volumes[shell] * volumes[areas.argmax()] > 0]  # a cavity is wound inward
    trees = [cKDTree(points[shell_of_point == shell]) for shell in solids]
    reach = TOUCHING * np.linalg.norm(np.ptp(points[shell_of_point == areas.argmax()], axis=0))
    first, second = np.nonzero([[a is b or a.count_neighbors(b, reach) > 0 for a in trees] for b in trees])
    piece_of_point = _components(first, second, len(solids)).repeat([tree.n for tree in trees])
    _, one_point = np.unique(shell_of_point, return_index=True)
    nearest = cKDTree(np.concatenate([tree.data for tree in trees])).query(points[one_point])[1]
    piece_of_face = piece_of_point[nearest][shell_of_face]
    firsts = np.sort(np.unique(piece_of_face, return_index=True)[1])
    return [_part(shape, piece_of_face == piece) for piece in piece_of_face[firsts]] if len(firsts) > 1 else [shape]


def _components(starts: np.ndarray, ends: np.ndarray, count: int) -> np.ndarray:
    return connected_components(coo_array((np.ones(len(starts)), (starts, ends)), (count, count)), directed=False)[1]


def _part(shape: ShapeFile, chosen_faces: np.ndarray) -> ShapeFile:
    used, faces = np.unique(np.asarray(shape.faces)[chosen_faces], return_inverse=True)
    normals, colors = (None if values is None else values[used] for values in (shape.normals, shape.colors))
    return ShapeFile(shape.points[used], faces.reshape(-1, 3), normals, colors)
