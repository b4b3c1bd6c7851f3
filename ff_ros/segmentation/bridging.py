"""A thing that shows on both sides of a nearer one is one object, however wide the nearer one is.

Lines of pixels are followed out of each mask and behind whatever hides its end. If most come out on one other mask,
and the surface runs straight from the one to the other, that is evidence that the two are one.
"""

import math
from typing import Any

import numpy as np

from ff_ros.geometry.camera import depth_tolerance
from ff_ros.geometry.vectors import compiled, inlined

ANGLES = np.linspace(0, np.pi, 16, endpoint=False)  # of the lines
RUN_UP = (3, 8)  # the fewest and most pixels of each mask over which the surface must be straight
IN_FRONT = 3  # in tolerances
FEWEST_LINES = 5
ACROSS_FRACTION = 0.6  # of the lines that leave one mask behind something, and of those that enter the other
PACKED_FRACTION = 0.5  # of the lines that cross the gap

Line = tuple[int, int, float, float]  # its first pixel's row and column, and each step down and to the right


def bridges(labels: np.ndarray, depth: np.ndarray) -> set[tuple[int, int]]:
    """The pairs of `labels` (height, width) whose masks continue each other behind something, the lower first."""
    labels, depth = np.ascontiguousarray(labels, np.int32), np.ascontiguousarray(depth, np.float32)
    count, tolerance, found = int(labels.max()) + 1, depth_tolerance(depth), set()
    rim = np.argwhere((labels > 0) & ~_is_inland(labels))
    for angle in ANGLES:
        straight, (leaving, entering), touching = _crossings(labels, depth, tolerance, rim, angle, count)
        for first, second in np.argwhere(straight >= FEWEST_LINES):
            lines = straight[first, second]
            # In a packed row, what is hidden may well be another seam.
            is_packed = max(touching[first], touching[second]) > PACKED_FRACTION * lines
            if lines >= ACROSS_FRACTION * max(leaving[first], entering[second]) and not is_packed:
                found.add((int(min(first, second)), int(max(first, second))))
    return found


def _is_inland(labels: np.ndarray) -> np.ndarray:
    """Whether a pixel's four neighbours all have its label."""
    around = np.pad(labels, 1)
    neighbours = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
    return np.logical_and.reduce([neighbour == labels for neighbour in neighbours])


@compiled
def _crossings(
    labels: np.ndarray, depth: np.ndarray, tolerance: np.ndarray, rim: np.ndarray, angle: float, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Counts of the lines at that angle from the pixels `rim` (n, 2).

    They are those (from, to) that run straight between two masks behind something; those (2, count) that leave each
    mask behind something, and that enter it so; and those (count,) on which each mask touches another.
    """
    straight, ends = np.zeros((count, count), np.int32), np.zeros((2, count), np.int32)
    touching = np.zeros(count, np.int32)
    down, right = math.sin(angle), math.cos(angle)
    longer = max(abs(down), abs(right))
    for row, column in rim:
        here, margin = labels[row, column], IN_FRONT * tolerance[row, column]
        for end, sign in enumerate((1, -1)):
            line = row, column, sign * down / longer, sign * right / longer
            if _along(labels, line, 1) == here:
                continue
            gap, is_hidden = _gap(labels, depth, line, margin)
            ends[end, here] += is_hidden
            there = _along(labels, line, gap)
            if there <= 0 or there == here:
                continue
            if not is_hidden:
                touching[here] += abs(_along(depth, line, gap) - depth[row, column]) < margin
            elif sign > 0:
                straight[here, there] += _is_straight(labels, depth, line, gap, tolerance[row, column])
    return straight, ends, touching


@inlined
def _along(image: np.ndarray, line: Line, steps: int) -> Any:
    """The image so many steps along the line, or -1 beyond its border."""
    row, column = line[0] + round(steps * line[2]), line[1] + round(steps * line[3])
    return image[row, column] if 0 <= row < image.shape[0] and 0 <= column < image.shape[1] else image.dtype.type(-1)


@inlined
def _gap(labels: np.ndarray, depth: np.ndarray, line: Line, margin: float) -> tuple[int, bool]:
    """The steps to the first measured pixel past whatever is in front of the line's start, and whether anything is."""
    steps, screen, screen_z, own_z = 1, -1, 0.0, _along(depth, line, 0)
    z = _along(depth, line, steps)
    while 0 <= z <= own_z - margin:
        if z > 0:
            label = int(_along(labels, line, steps))
            if 0 <= screen != label and z > screen_z + margin:
                break
            screen, screen_z = label, z
        steps += 1
        z = _along(depth, line, steps)
    return steps, screen >= 0


@compiled
def _is_straight(labels: np.ndarray, depth: np.ndarray, line: Line, gap: int, tolerance: float) -> bool:
    """Whether the pixels on either side of the gap lie on the line between two that are farther from it."""
    first, last = _run_end(labels, line, 0, -1), _run_end(labels, line, gap, 1)
    if min(-first, last - gap) < RUN_UP[0]:
        return False
    # Along a straight line, disparity changes evenly from pixel to pixel.
    start, stop = 1 / _along(depth, line, first), 1 / _along(depth, line, last)
    for steps in 0, gap:
        expected = 1 / (start + (stop - start) * (steps - first) / (last - first))
        if abs(_along(depth, line, steps) - expected) > tolerance:
            return False
    return True


@inlined
def _run_end(labels: np.ndarray, line: Line, start: int, way: int) -> int:
    """The step at which the mask that is at `start` ends, going that way for no more than the run-up."""
    end, own = start, _along(labels, line, start)
    while abs(end - start) < RUN_UP[1] and _along(labels, line, end + way) == own:
        end += way
    return end
