"""Where the closing fingers meet a body, and the friction that they need there."""

import math

import numpy as np

from ff_ros.geometry.vectors import Rigid, Vector, compiled, move, read, rotate, write
from ff_ros.grasping.body import DOUBT_M
from ff_ros.grasping.clearance import BLOCK, Blocks, to_gap

PAD_GIVE_M = 0.002  # points this near the first to be touched are touched too
FEWEST_TOUCHED = 2


@compiled
def between_fingers(grasp_from_world: Rigid, blocks: Blocks, gap: Vector, found: np.ndarray) -> int:
    """Fills rows of `found` with x, y, z, the normal's y and the confidence, and returns how many."""
    surface, spheres = blocks
    count = 0
    for block in range(len(spheres)):
        if to_gap(move(grasp_from_world, read(spheres, block, 0)), gap) > spheres[block, 3]:
            continue
        for n in range(block * BLOCK, min((block + 1) * BLOCK, len(surface))):
            point = move(grasp_from_world, read(surface, n, 0))
            if to_gap(point, gap) < 0:
                write(found, count, 0, point)
                found[count, 3] = rotate(grasp_from_world, read(surface, n, 3))[1]
                found[count, 4] = surface[n, 6]
                count += 1
    return count


@compiled
def _contact(between: np.ndarray, side: int) -> tuple[float, float, float, tuple[float, float, float, float]]:
    """Where the finger at `side` touches: y, the mean normal's y towards it, confidence, and the bounds in x and z."""
    reach = -1.0
    for n in range(len(between)):
        reach = max(reach, side * between[n, 1])
    count, facing, confidence = 0, 0.0, 0.0
    low_x, high_x, low_z, high_z = 1.0, -1.0, 1.0, -1.0
    for n in range(len(between)):
        if side * between[n, 1] > reach - PAD_GIVE_M and side * between[n, 3] > 0:  # not a thin wall's other face
            count += 1
            facing += side * between[n, 3]
            confidence += between[n, 4]
            low_x, high_x = min(low_x, between[n, 0]), max(high_x, between[n, 0])
            low_z, high_z = min(low_z, between[n, 2]), max(high_z, between[n, 2])
    weight = 1 / count if count >= FEWEST_TOUCHED else 0.0
    return side * reach, facing * weight, confidence * weight, (low_x, high_x, low_z, high_z)


@compiled
def contacts(between: np.ndarray) -> tuple[tuple[float, float], float, float, float]:
    """The middle of the two contacts along y, their distance, the friction angle that they need, and confidence.

    The middle is given twice: as best guessed, and with the room for doubt on each side.
    """
    low, left_facing, left_confidence, left = _contact(between, -1)
    high, right_facing, right_confidence, right = _contact(between, 1)
    slope = math.acos(min(left_facing, right_facing, 1.0))
    # Patches that do not face each other turn the body as they press.
    apart_x = max(left[0] - right[1], right[0] - left[1], 0.0)
    apart_z = max(left[2] - right[3], right[2] - left[3], 0.0)
    skew = math.atan2(math.hypot(apart_x, apart_z), high - low)
    padding = DOUBT_M * (2 - left_confidence - right_confidence)
    middles = (low + high + DOUBT_M * (right_confidence - left_confidence)) / 2, (low + high) / 2
    return middles, max(high - low - padding, 0.0), max(slope, skew), min(left_confidence, right_confidence)
