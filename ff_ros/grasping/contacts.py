"""Where the closing fingers meet a body, and the friction that they need there."""

import math
from typing import NamedTuple

import numpy as np

from ff_ros.geometry.vectors import Rigid, Vector, compiled, move, plus, read, rotate, write
from ff_ros.grasping.clearance import BLOCK, Blocks, to_gap

PAD_GIVE_M = 0.002  # points this near the first to be touched are touched too
FEWEST_TOUCHED = 2


class Patch(NamedTuple):
    """What one finger touches, in the grasp's frame."""

    y: float
    angle: float  # between the closing axis and the patch's mean normal
    confidence: float
    low_x: float
    high_x: float
    low_z: float
    high_z: float


@compiled
def between_fingers(grasp_from_world: Rigid, blocks: Blocks, gap: Vector, found: np.ndarray) -> int:
    """Fills rows of `found` with a point, its normal and its confidence, and returns how many."""
    surface, spheres = blocks
    count = 0
    for block in range(len(spheres)):
        if to_gap(move(grasp_from_world, read(spheres, block, 0)), gap) > spheres[block, 3]:
            continue
        for n in range(block * BLOCK, min((block + 1) * BLOCK, len(surface))):
            point = move(grasp_from_world, read(surface, n, 0))
            if to_gap(point, gap) < 0:
                write(found, count, 0, point)
                write(found, count, 3, rotate(grasp_from_world, read(surface, n, 3)))
                found[count, 6] = surface[n, 6]
                count += 1
    return count


@compiled
def patch_of(between: np.ndarray, side: int) -> Patch:
    """For the finger at +y or -y, as `side` is 1 or -1.

    The normals are averaged as vectors: on a rod or in a cup's wall they fan out, and their sideways pushes cancel.
    """
    reach = -1.0
    for n in range(len(between)):
        reach = max(reach, side * between[n, 1])
    count, normal, confidence = 0, (0.0, 0.0, 0.0), 0.0
    low_x, high_x, low_z, high_z = 1.0, -1.0, 1.0, -1.0
    for n in range(len(between)):
        if side * between[n, 1] > reach - PAD_GIVE_M and side * between[n, 4] > 0:  # not a thin wall's other face
            count += 1
            normal = plus(normal, read(between, n, 3), 1.0)
            confidence += between[n, 6]
            low_x, high_x = min(low_x, between[n, 0]), max(high_x, between[n, 0])
            low_z, high_z = min(low_z, between[n, 2]), max(high_z, between[n, 2])
    angle = math.atan2(math.hypot(normal[0], normal[2]), side * normal[1]) if count >= FEWEST_TOUCHED else math.pi / 2
    return Patch(side * reach, angle, confidence / max(count, 1), low_x, high_x, low_z, high_z)


@compiled
def friction_angle(left: Patch, right: Patch) -> float:
    """The least with which the fingers hold. Patches that do not face each other also turn the body as they press."""
    apart_x = max(left.low_x - right.high_x, right.low_x - left.high_x, 0.0)
    apart_z = max(left.low_z - right.high_z, right.low_z - left.high_z, 0.0)
    return max(left.angle, right.angle, math.atan2(math.hypot(apart_x, apart_z), right.y - left.y))
