"""What makes a real skin and real breaks hard to tell apart: relief, and the facets of a coarse mesh."""

import numpy as np
from numpy.random import Generator
from scipy.spatial import cKDTree

from ff_ros.geometry.transforms import unit
from ff_ros.simulation.fractures.breaking import IS_BREAK, Waves
from ff_ros.simulation.objects.families import log_uniform

_DEEPEST_FACET = 0.004  # lengths of the object; a mesh that strays farther from the surface is refined


def with_relief(pieces: list[np.ndarray], rng: Generator) -> list[np.ndarray]:
    """The pieces of an object that is carved or roughly made: all over, or on its underside alone."""
    shortest = log_uniform(rng, 0.015, 0.2)
    waves = Waves(log_uniform(rng, 0.04, 0.45), shortest, 5 * shortest, rng)
    heights = np.concatenate([piece[:, 2] for piece in pieces])
    is_all_over = rng.random() < 0.5
    moved = []
    for piece in pieces:
        points, normals = piece[:, :3], piece[:, 3:6]
        strength = np.interp(points[:, 2:], (heights.min(), heights.max()), (1, is_all_over))
        normals = unit(normals - strength * waves.gradient(points, normals))
        moved.append(np.hstack([points + strength * waves(points), normals, piece[:, 6:]]))
    return moved


def with_facets(pieces: list[np.ndarray], size: float, breaks: bool, rng: Generator) -> list[np.ndarray]:
    """The pieces as coarse meshes, with about `size` points to a facet. Both sides of a break get the same facets."""
    rows = np.concatenate(pieces)
    planes = rows[rng.choice(len(rows), 8 + round(len(rows) / size))]
    planes = np.concatenate([planes[:, :6], planes[planes[:, IS_BREAK] > 0, :6] * np.repeat([1, -1], 3)])
    weights = np.repeat([1, 0.08], 3)  # a point goes to a plane that is near, and faces its way
    tree = cKDTree(planes * weights, balanced_tree=False)
    moved = [piece.copy() for piece in pieces]
    for piece in moved:
        centres, normals = np.hsplit(planes[tree.query(piece[:, :6] * weights)[1]], 2)
        heights = np.einsum("nc,nc->n", piece[:, :3] - centres, normals)[:, None]
        is_moved = (breaks | (piece[:, IS_BREAK] == 0)) & (np.abs(heights[:, 0]) < _DEEPEST_FACET)
        is_moved &= np.einsum("nc,nc->n", piece[:, 3:6], normals) > 0.7
        piece[is_moved, :6] = np.hstack([piece[:, :3] - heights * normals, normals])[is_moved]
    return moved
