"""Crumbs: pieces too small to vote. They come from along the breaks, and leave hollows there."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from ff_ros.assembly.bodies import Body
from ff_ros.assembly.matching import sift

_CRUMB_SAMPLES = 35  # of the body that it would join; a piece with less area than this is a crumb
_SMALL_SAMPLES = 150  # below this, votes are few enough that hollows are worth trying too
_HOLLOWS = 12
_TURNS = 60


def is_crumb(body: Body, whole: Body) -> bool:
    return body.area < _CRUMB_SAMPLES * whole.spacing**2


def hollows(body: Body, count: int) -> np.ndarray:
    """Up to `count` places where a closed seam is not flush but dented, the deepest first."""
    rows, spacing = body.exposed, body.spacing
    rim = rows[body.exposed_beside_break]
    if not len(rim) or len(rows) < 9:
        return np.zeros((0, 3))
    distances, near = (each[:, 1:] for each in cKDTree(rows[:, :3], balanced_tree=False).query(rim[:, :3], 9))
    closing = -np.einsum("nkc,nkc->nk", rows[near, :3] - rim[:, None, :3], rows[near, 3:6] - rim[:, None, 3:6])
    dents = (np.maximum(closing, 0) / (distances + 1e-6) * (distances < 3 * spacing)).mean(1)
    distances, near = cKDTree(rim[:, :3]).query(rim[:, :3], list(range(1, 17)), distance_upper_bound=2.5 * spacing)
    weights = np.append(dents, 0)[near]
    depths, places = weights.sum(1), list[np.ndarray]()
    while len(places) < count and depths.max() > 0:
        best = depths.argmax()
        places.append(np.average(rim[near[best] % len(rim), :3], axis=0, weights=weights[best]))
        depths[np.linalg.norm(rim[:, :3] - rim[best, :3], axis=1) < 6 * spacing] = 0
    return np.reshape(places, (-1, 3))


def propose_in_hollows(bodies: Sequence[Body], number: int) -> Iterator[tuple[Body, Body, np.ndarray]]:
    """Tumble each small body in the hollows of the largest."""
    whole = bodies[0]
    small = [body for body in bodies[1:] if body.area < _SMALL_SAMPLES * whole.spacing**2]
    places = hollows(whole, _HOLLOWS) if small else np.zeros((0, 3))
    turns = Rotation.from_quat(np.random.default_rng(number).normal(size=(_HOLLOWS * _TURNS, 4))).as_matrix()
    for body in small if len(places) else ():
        poses = np.tile(np.eye(4), (len(places) * _TURNS, 1, 1))
        poses[:, :3, :3] = turns[: len(poses)]
        poses[:, :3, 3] = np.repeat(places, _TURNS, 0) - poses[:, :3, :3] @ body.exposed[:, :3].mean(0)
        yield body, whole, sift(body, whole, poses, error=1.5, effort=2)
