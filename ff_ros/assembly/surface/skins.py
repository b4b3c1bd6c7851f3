"""The original skin beside each break. Wear takes the edge, but a little way in, the skin still runs on to the next
piece, with the same curvature and the same wall below it.
"""

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.assembly.surface.patches import SurfacePatches
from ff_ros.geometry.transforms import unit

# A skin's row starts with its point and normal, as a sample's does.
SHAPE = 6  # 3 x 3: how the normal changes with the position. On a vessel, this also gives the direction of the axis
WALL = 15  # the thickness below it, or 0
SKIN_COLUMNS = 16

_SURELY_SKIN = 0.4  # a probability of being break
_LARGEST_KINK = 0.985  # the cosine between a patch's normal and its neighbours' mean; rounded edges fall below it
_REACH = 6.0  # spacings from a patch to its skin
_SEARCHED = 14  # nearest skins
_OTHER_FACE = 0.5  # a cosine
_BACK_TO_BACK = -0.8  # likewise


def find_skins(patches: SurfacePatches, breaks: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """The skins (m, SKIN_COLUMNS); and for each patch, its two nearest that face different ways (n, 2), or -1."""
    averaging = patches.averaging()
    is_even = np.einsum("nc,nc->n", averaging @ patches.normals, patches.normals) > _LARGEST_KINK
    is_skin = (breaks < _SURELY_SKIN) & is_even
    nearest = np.full((len(breaks), 2), -1)
    if not is_skin.any():
        return np.zeros((0, SKIN_COLUMNS), np.float32), nearest
    shapes = _shape_operators(patches, is_skin, spacing)
    skins = np.column_stack([patches.points, patches.normals, shapes, patches.thickness])[is_skin].astype(np.float32)

    tree = cKDTree(skins[:, :3], balanced_tree=False)
    near = tree.query(patches.points[~is_skin], _SEARCHED, distance_upper_bound=_REACH * spacing)[1]
    near[near == len(skins)] = -1
    normals = skins[near, 3:6]
    is_other = (np.einsum("nkc,nc->nk", normals, normals[:, 0]) < _OTHER_FACE) & (near >= 0)
    second = np.where(is_other.any(1), near[np.arange(len(near)), is_other.argmax(1)], -1)
    nearest[~is_skin] = np.column_stack([near[:, 0], second])
    return skins, nearest


def wall_directions(skins: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """(n, 3): for each patch that lies between the two skins of a wall, the direction through it; else zero."""
    first, second = np.vstack([skins[:, 3:6], np.zeros(3, np.float32)])[nearest.T]
    is_wall = np.einsum("nc,nc->n", first, second) < _BACK_TO_BACK
    return unit(first - second) * is_wall[:, None]


def _shape_operators(patches: SurfacePatches, is_skin: np.ndarray, spacing: float) -> np.ndarray:
    """(n, 9), by least squares over the skin within two rings of each patch."""
    offsets = patches.points[patches.neighbours] - patches.points[:, None]
    bends = patches.normals[patches.neighbours] - patches.normals[:, None]
    weights = patches.weights * is_skin[patches.neighbours] * is_skin[:, None]
    weighted = (weights[..., None] * offsets).transpose(0, 2, 1)
    sums = patches.averaging() @ (weighted @ np.concatenate([offsets, bends], 2)).reshape(-1, 18)
    spread, bend = np.split(sums.reshape(-1, 3, 6), 2, axis=2)
    off_surface = patches.normals[:, :, None] * patches.normals[:, None]
    return np.linalg.solve(spread + spacing**2 * (4 * off_surface + 0.03 * np.eye(3)), bend).reshape(-1, 9)
