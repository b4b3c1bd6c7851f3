"""The faces of a piece's breaks: stretches that are roughly flat from corner to corner.

A straight or worn crack has no relief to match, but its two faces still have one size, and end in the same places.
"""

import numpy as np

from ff_ros.assembly.surface.patches import SurfacePatches
from ff_ros.geometry.transforms import unit

# A face's row starts with its centre and normal, as a sample's does.
LONG_AXIS = 6
LENGTH, WIDTH = 9, 10  # of the rectangle that has its spread
FACE_COLUMNS = 11

_SEEDS = 48
_SHIFTS = 3  # steps of mean shift
_SURE_ENOUGH = 0.15  # a patch that is this likely to be break counts in full
_BEND = 0.09  # a patch belongs to a face until the cosine between their normals falls by about this much
_SMALLEST = 12  # samples


def find_faces(
    patches: SurfacePatches, breaks: np.ndarray, walls: np.ndarray, spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    """The faces (m, FACE_COLUMNS), the largest first; and the face of each patch (n,), or -1.

    `walls` (n, 3) is the direction through the wall for patches on the edge of one, and otherwise zero.
    """
    face_of = np.full(len(breaks), -1)
    chosen = np.flatnonzero(breaks > 0.3 * _SURE_ENOUGH)
    points = patches.points[chosen]
    # Wear rounds the edge of a wall. Seen square to the wall, it is still one face.
    normals = patches.normals - walls * np.einsum("nc,nc->n", patches.normals, walls)[:, None]
    averaging = patches.averaging()
    normals = unit(averaging @ (averaging @ normals))[chosen]
    areas = patches.areas[chosen] * np.minimum(breaks[chosen] / _SURE_ENOUGH, 1)

    centres, facing = points[:_SEEDS], normals[:_SEEDS]  # patches come in random order
    for _ in range(_SHIFTS):
        weights = _membership(centres, facing, points, normals, spacing) * areas + 1e-12
        centres = weights @ points / weights.sum(1, keepdims=True)
        facing = unit(weights @ normals)
    members = _membership(centres, facing, points, normals, spacing)
    kept = _distinct(members, areas, _SMALLEST * spacing**2)
    if kept:
        face_of[chosen] = np.where(members[kept].max(0) > 0.3, members[kept].argmax(0), -1)
    faces = [_face(points, facing[index], members[index] * areas) for index in kept]
    return np.array(faces, np.float32).reshape(-1, FACE_COLUMNS), face_of


def _membership(
    centres: np.ndarray, facing: np.ndarray, points: np.ndarray, normals: np.ndarray, spacing: float
) -> np.ndarray:
    """(faces, patches), from 0 to 1: whether a patch faces a face's way and lies near its plane."""
    heights = facing @ points.T - np.einsum("nc,nc->n", facing, centres)[:, None]
    squared = np.square(centres).sum(1)[:, None] - 2 * centres @ points.T + np.square(points).sum(1)
    off_plane = np.square(heights) / (9 * spacing**2 + 0.06 * squared)
    return 1 / (1 + np.square(np.square((1 - facing @ normals.T) / _BEND) + off_plane))


def _distinct(members: np.ndarray, areas: np.ndarray, smallest: float) -> list[int]:
    """The faces, largest first, that are at least half made of patches which no larger one has."""
    sizes = members @ areas
    free = areas.copy()
    kept = []
    for index in np.argsort(-sizes, kind="stable"):
        if members[index] @ free > max(smallest, sizes[index] / 2):
            kept.append(int(index))
            free *= 1 - members[index]
    return kept


def _face(points: np.ndarray, normal: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = weights / weights.sum()
    centre = weights @ points
    flat = (points - centre) @ (np.eye(3) - np.outer(normal, normal))
    variances, axes = np.linalg.eigh((flat.T * weights) @ flat)
    return np.concatenate([centre, normal, axes[:, 2], np.sqrt(12 * np.abs(variances[:0:-1]))])
