"""Crumbs: pieces too small to vote. They come from along the breaks, and leave hollows there."""

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.assembly.fit.bodies import MergedBody
from ff_ros.geometry.transforms import unit

_CRUMB_SAMPLES = 35  # of the body that it would join; a piece with less area than this is a crumb
_NEIGHBOURS = 14
_HOLLOW_RADIUS = 6  # spacings: no two crumbs go closer together
_WIDEST_GAP = 0.2  # of a spacing: wider ones count no more, so that a few flying points make no hollow


def is_crumb(body: MergedBody, whole: MergedBody) -> bool:
    return body.area < _CRUMB_SAMPLES * whole.spacing**2


def hollows(body: MergedBody, count: int) -> np.ndarray:
    """Up to `count` places (n, 3) where two joined breaks stand apart, the widest first."""
    rows, owners = body.buried
    if len(rows) < _NEIGHBOURS:
        return np.zeros((0, 3))
    points = rows[:, :3] / body.spacing
    distances, near = cKDTree(points, balanced_tree=False).query(points, _NEIGHBOURS)
    widths = _openings(points, rows[:, 3:6], owners, near, distances)[near].mean(1)
    places: list[np.ndarray] = []
    while len(places) < count and widths.max() > 0:
        best = widths.argmax()
        places.append(rows[near[best], :3].mean(0))
        widths[np.linalg.norm(points - points[best], axis=1) < _HOLLOW_RADIUS] = 0
    return np.reshape(places, (-1, 3))


def _openings(
    points: np.ndarray, normals: np.ndarray, owners: np.ndarray, near: np.ndarray, distances: np.ndarray
) -> np.ndarray:
    """(n,) the gap from each buried sample to the piece against it, in spacings; negative where the two overlap."""
    facing = np.einsum("nkc,nc->nk", normals[near], normals)
    opposed = (owners[near] != owners[:, None]) & (facing < -0.5)
    gaps = np.einsum("nkc,nkc->nk", points[near] - points[:, None], unit(normals[:, None] - normals[near]))
    # Where breaks really touch, some sample lies in this one's plane, however rough they are.
    narrowest = np.where(opposed, np.abs(gaps), _WIDEST_GAP).min(1) * opposed.any(1)
    weights = opposed / (distances + 0.3) ** 2 / (1.05 + facing)
    return narrowest * np.sign((weights * gaps).sum(1))
