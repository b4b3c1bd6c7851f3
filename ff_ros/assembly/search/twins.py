"""A join's twins: the same two breaks laid together half a turn round, or slid along each other.

They show how well those breaks fit by chance. A straight crack fits its twins as well as it fits its partner.
"""

import numpy as np

from ff_ros.assembly.fit.bodies import MergedBody
from ff_ros.assembly.surface.columns import AREA
from ff_ros.geometry.transforms import rigid, unit

_SLIDE = 0.25  # of the contact's length


def twin_poses(moving: MergedBody, fixed: MergedBody, fixed_from_moving: np.ndarray, touched: np.ndarray) -> np.ndarray:
    """(3, 4, 4): half-turned, and slid each way. `touched` are the samples in contact, among all of the puzzle's."""
    surfaces = moving.pieces.surfaces
    owners = np.searchsorted(surfaces.starts, touched, side="right") - 1
    poses = dict(zip(moving.members.tolist(), fixed_from_moving @ moving.poses, strict=True))
    poses |= zip(fixed.members.tolist(), fixed.poses, strict=True)
    pieces, places = np.unique(owners, return_inverse=True)
    fixed_from_sample = np.array([poses[piece] for piece in pieces.tolist()])[places]
    rows = surfaces.samples[touched]
    points = np.einsum("nij,nj->ni", fixed_from_sample[:, :3, :3], rows[:, :3]) + fixed_from_sample[:, :3, 3]
    normals = np.einsum("nij,nj->ni", fixed_from_sample[:, :3, :3], rows[:, 3:6])

    weights = rows[:, AREA] / rows[:, AREA].sum()
    centre = weights @ points
    normal = unit((weights * np.where(np.isin(owners, fixed.members), 1, -1)) @ normals)
    flat = (points - centre) @ (np.eye(3) - np.outer(normal, normal))
    variances, axes = np.linalg.eigh((flat.T * weights) @ flat)
    slide = _SLIDE * np.sqrt(12 * abs(variances[2])) * axes[:, 2]
    half_turn = 2 * np.outer(normal, normal) - np.eye(3)
    motions = [rigid(half_turn, centre - half_turn @ centre), rigid(np.eye(3), slide), rigid(np.eye(3), -slide)]
    return np.array(motions) @ fixed_from_moving
