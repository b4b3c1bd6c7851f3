"""A pixel on an edge may mix the two surfaces' depths, and so lie in the air. Time of flight always does that."""

import numpy as np

from ff_ros.geometry.camera import Camera
from ff_ros.geometry.vectors import compiled, inlined

WIDEST_RAMP = 3  # pixels: a longer run of steep steps is a surface seen at a grazing angle
STEEPEST_SLOPE = 6.0  # depth for each unit across: 80 degrees
NOISE = 0.003  # of the depth, between neighbours


def without_flying_pixels(depth: np.ndarray, camera: Camera) -> np.ndarray:
    """A copy in which each takes the depth of the surface that it is closer to."""
    return _snapped(np.ascontiguousarray(depth), STEEPEST_SLOPE / camera.fx + NOISE)


@compiled
def _snapped(depth: np.ndarray, steep: float) -> np.ndarray:
    result = depth.copy()
    is_edge = np.zeros(depth.shape[1], np.bool_)
    for row in range(1, depth.shape[0] - 1):
        above, here, below, least = depth[row - 1], depth[row], depth[row + 1], np.float32(2 * steep)
        for left in range(len(here) - 2):  # with no branch, so that the processor takes many pixels at once
            rise = max(abs(here[left + 2] - here[left]), abs(below[left + 1] - above[left + 1]))
            is_edge[left + 1] = rise > least * here[left + 1]
        for edge in np.flatnonzero(is_edge):
            column = int(edge)
            z = depth[row, column]
            for down, right in (0, 1), (1, 0):
                before, after = z - depth[row - down, column - right], depth[row + down, column + right] - z
                if min(abs(before), abs(after)) > steep * z > 0 and before * after > 0:
                    rise = np.sign(after)
                    first, back = _ramp_end(depth, row, column, -down, -right, -rise, steep * z)
                    last, forth = _ramp_end(depth, row, column, down, right, rise, steep * z)
                    if min(back, forth) > 0 and back + forth <= WIDEST_RAMP + 1:
                        result[row, column] = first if abs(first - z) < abs(last - z) else last
    return result


@inlined
def _ramp_end(
    depth: np.ndarray, row: int, column: int, down: int, right: int, rise: float, least: float
) -> tuple[float, int]:
    """The depth at which steep steps of sign `rise` end that way, and how many there are."""
    z, steps = depth[row, column], 0
    while steps <= WIDEST_RAMP:
        row, column = row + down, column + right
        if not (0 <= row < depth.shape[0] and 0 <= column < depth.shape[1]):
            break
        if depth[row, column] == 0 or rise * (depth[row, column] - z) <= least:
            break
        z, steps = depth[row, column], steps + 1
    return z, steps
