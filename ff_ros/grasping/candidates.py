"""Poses worth checking: the hand, turned to several angles about each pair of opposed surface points."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import unit
from ff_ros.geometry.vectors import compiled
from ff_ros.grasping.body import Body
from ff_ros.grasping.gripper import Gripper

SEEDS = 400  # surface points, from which opposite ones are sought
SEARCHED_POINTS = 4000
RAY_RADIUS_M = 0.006
OPPOSED = 0.8  # the cosine between the ray and the normal where it leaves the body
NEARLY_LEVEL = 0.5  # the sine of a normal's slope. Such a ray is levelled, so that both fingers clear the support
PITCHES = np.radians([0, -20, 20, -45, 45, -70, 70, -90, 90])  # about the closing axis, from straight down
BITES = np.array([0.35, 0.2, 0.07])  # how far the tips pass the contacts, in finger lengths
STEEPEST_CLIMB = 0.05  # the sine: no hand comes from below
# Degrees about the hand's x and its approach. Each stays within the friction cone, and may let the palm pass a wall.
SKEWS = np.array([(0, 11), (0, -11), (0, 22), (0, -22), (20, 0), (-20, 0), (14, 14), (14, -14), (-14, 14), (-14, -14)])


class Candidates(NamedTuple):
    poses: np.ndarray  # (n, 4, 4)
    contacts: np.ndarray  # (n, 3) midway between the two
    angles: np.ndarray  # (n,) between the closing axis and the normals there, radians


def square_candidates(body: Body, gripper: Gripper, up: np.ndarray) -> Candidates:
    """The fingers close along the surface's normals."""
    centres, axes, cosines = _opposed_pairs(body, gripper.opening, up)
    side = np.cross(axes, -up)
    is_upright = np.linalg.norm(side, axis=1) < 0.05  # any approach is then as good as another
    side[is_upright] = np.cross(axes[is_upright], np.eye(3)[np.abs(up).argmin()])
    side = unit(side)
    down = np.cross(side, axes)
    approaches = np.cos(PITCHES)[:, None] * down[:, None] + np.sin(PITCHES)[:, None] * side[:, None]
    pair, pitch = np.nonzero(approaches @ up < STEEPEST_CLIMB)
    z, y = approaches[pair, pitch], axes[pair]
    poses = np.zeros((len(pair), len(BITES), 4, 4))
    poses[..., :3, :3] = np.stack([np.cross(y, z), y, z], -1)[:, None]
    poses[..., :3, 3] = centres[pair, None] + gripper.finger[2] * BITES[:, None] * z[:, None]
    poses[..., 3, 3] = 1
    pair = pair.repeat(len(BITES))
    return Candidates(poses.reshape(-1, 4, 4), centres[pair], np.arccos(cosines.clip(-1, 1))[pair])


def skewed(square: Candidates, up: np.ndarray) -> Candidates:
    """Each turned about its contacts by one of the SKEWS."""
    turns = Rotation.from_euler("xz", SKEWS, degrees=True).as_matrix()
    turns = turns[np.random.default_rng(0).integers(len(turns), size=len(square.poses))]
    poses = square.poses.copy()
    bites = np.linalg.norm(poses[:, :3, 3] - square.contacts, axis=1, keepdims=True)
    poses[:, :3, :3] = poses[:, :3, :3] @ turns
    poses[:, :3, 3] = square.contacts + bites * poses[:, :3, 2]
    angles = np.hypot(square.angles, np.arccos(turns[:, 1, 1]))
    descends = poses[:, :3, 2] @ up < STEEPEST_CLIMB
    return Candidates(poses[descends], square.contacts[descends], angles[descends])


def _opposed_pairs(body: Body, opening: float, up: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair's midpoint, closing axis, and the least cosine between that axis and its normals."""
    slopes = np.abs(body.normals @ up)
    level = np.flatnonzero(slopes < NEARLY_LEVEL)
    seeds = np.concatenate(
        [at_most(level, SEEDS * 3 // 4), at_most(np.flatnonzero(slopes >= NEARLY_LEVEL), SEEDS // 4)]
    )
    starts, normals = body.points[seeds], body.normals[seeds]
    rays = -unit(normals - np.where(slopes[seeds] < NEARLY_LEVEL, normals @ up, 0)[:, None] * up)
    searched = at_most(np.arange(len(body.points)), SEARCHED_POINTS)
    exits = _exits(starts, rays, body.points[searched].astype(float), body.normals[searched].astype(float), opening)
    seed, which = np.nonzero(exits >= 0)
    far = searched[exits[seed, which]]
    rays, lengths = rays[seed], np.einsum("ij,ij->i", body.points[far] - starts[seed], rays[seed])
    # Halfway between the two normals, the axis does not suffer from the noise of one.
    axes = unit(body.normals[far] - normals[seed])
    axes = unit(axes - np.where(slopes[seeds[seed]] < NEARLY_LEVEL, axes @ up, 0)[:, None] * up)
    cosines = np.minimum(np.einsum("ij,ij->i", body.normals[far], axes), -np.einsum("ij,ij->i", normals[seed], axes))
    return starts[seed] + rays * lengths[:, None] / 2, axes, cosines


@compiled
def _exits(starts: np.ndarray, rays: np.ndarray, points: np.ndarray, normals: np.ndarray, longest: float) -> np.ndarray:
    """(rays, 2): where each ray first and last leaves the body, as across a mug's wall and across the mug; or -1."""
    exits = np.full((len(starts), 2), -1)
    for ray in range(len(starts)):
        dx, dy, dz = rays[ray, 0], rays[ray, 1], rays[ray, 2]
        first, last = longest, 0.0
        for n in range(len(points)):
            x, y, z = points[n, 0] - starts[ray, 0], points[n, 1] - starts[ray, 1], points[n, 2] - starts[ray, 2]
            along = x * dx + y * dy + z * dz
            if x * x + y * y + z * z - along * along > RAY_RADIUS_M**2 or not 0 < along < longest:
                continue
            if normals[n, 0] * dx + normals[n, 1] * dy + normals[n, 2] * dz > OPPOSED:
                if along < first:
                    first, exits[ray, 0] = along, n
                if along > last:
                    last, exits[ray, 1] = along, n
        if last - first < 2 * RAY_RADIUS_M:
            exits[ray, 1] = -1
    return exits
