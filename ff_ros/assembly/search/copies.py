"""Second scans of one piece. Both would fit the same place, and so neither would be sure."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.assembly.fit.bodies import Pieces, posed
from ff_ros.assembly.fit.colors import differ_in_hue
from ff_ros.assembly.search.voting import match_point_pairs
from ff_ros.assembly.surface.columns import AREA, BREAK
from ff_ros.assembly.surface.keypoints import patch_keys
from ff_ros.geometry.transforms import from_xyzw

_SIZE_TOLERANCE = 0.06  # of a piece's largest spread: how much each spread may differ between two scans
_COMPARED = 2  # of the pieces that are nearest to it in size
_KEYS = 250
_VOTERS = 24
_REFINED = 4  # poses
_PROBES = 400
_ICP_STEPS = 6
_COINCIDES = 0.5  # spacings between two scans of one surface
_SHARED = 0.9  # of the surface, and of the breaks


def find_copies(
    pieces: Pieces, named: Collection[int], mapper: Callable = map, distinct: Collection[int] = ()
) -> dict[int, int]:
    """For each copy, its original: a piece that the user has `named`, or else the first. Named pieces are no copies.

    The `distinct` pieces are known to be no copies of each other.
    """
    spreads = np.array([_spreads(pieces.surfaces.of(piece)) for piece in range(pieces.count)])
    differences = np.abs(spreads[:, None] - spreads).max(2) / np.maximum(spreads[:, None, 2], spreads[:, 2])
    order = sorted(range(pieces.count), key=lambda piece: (piece not in named, piece not in distinct))
    originals: list[int] = []
    copies: dict[int, int] = {}
    for piece in order:
        alike = [other for other in originals if differences[piece, other] < _SIZE_TOLERANCE]
        if piece in named or piece in distinct:
            alike = [other for other in alike if piece not in named and other not in distinct]
        alike = sorted(alike, key=differences[piece].__getitem__)[:_COMPARED]
        answers = mapper(partial(_is_copy, pieces, piece), alike)
        if matching := [other for other, is_copy in zip(alike, answers, strict=True) if is_copy]:
            copies[piece] = matching[0]
        else:
            originals.append(piece)
    return copies


def _spreads(samples: np.ndarray) -> np.ndarray:
    """(3,) along the principal axes of the surface, whatever its density, the least first."""
    return np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(samples[:, :3].T, aweights=samples[:, AREA] + 1e-9))))


def _is_copy(pieces: Pieces, piece: int, original: int) -> bool:
    if differ_in_hue(pieces.paints[original], pieces.paints[piece]):
        return False
    model, scene = pieces.surfaces.of(original), pieces.surfaces.of(piece)
    spacing = pieces.surfaces.spacings[[original, piece]].max()
    step = float(np.sqrt(pieces.areas[original] / _KEYS))
    model_keys, scene_keys = (patch_keys(surface, step, with_skin=True)[: 4 * _KEYS] for surface in (model, scene))
    (poses,) = match_point_pairs(model_keys, step, [scene_keys], _VOTERS)
    tree = cKDTree(model[:, :3], balanced_tree=False)
    probes = np.concatenate([scene[: _PROBES // 2], scene[pieces.probes[piece][: _PROBES // 2]]])
    misfits = [tree.query(posed(probes[::10], pose, 1)[:, :3])[0].mean() for pose in poses]
    for pose in poses[np.argsort(misfits)[:_REFINED]]:
        placed = _registered(posed(probes, pose, 1), model, tree)
        distances, nearest = tree.query(placed[:, :3], 4)
        offsets = placed[:, None, :3] - model[nearest, :3]
        is_level = np.abs(np.einsum("nkc,nkc->nk", offsets, model[nearest, 3:6])) < _COINCIDES * spacing
        is_aligned = np.einsum("nc,nkc->nk", placed[:, 3:6], model[nearest, 3:6]) > 0.7
        coincides = (is_level & is_aligned & (distances < 3 * spacing)).any(1)
        if min(coincides.mean(), np.average(coincides, weights=probes[:, BREAK] + 1e-3)) > _SHARED:
            return True
    return False


def _registered(probes: np.ndarray, model: np.ndarray, tree: cKDTree) -> np.ndarray:
    """The probes, moved onto the model by point-to-plane ICP."""
    for _ in range(_ICP_STEPS):
        points, normals = np.hsplit(model[tree.query(probes[:, :3])[1], :6], 2)
        weights = np.maximum(np.einsum("nc,nc->n", probes[:, 3:6], normals), 0)
        rows = np.hstack([np.cross(probes[:, :3], normals), normals]) * weights[:, None]
        gaps = np.einsum("nc,nc->n", points - probes[:, :3], normals) * weights
        twist = np.linalg.lstsq(rows, gaps, rcond=1e-4)[0]
        probes = posed(probes, from_xyzw([*twist[:3], 2], twist[3:]), 1)
    return probes
