"""Telling an object's pixels from those of other surfaces that leaked into its mask.

The mask is cut into patches at its jumps in depth. A leak is a patch whose surface runs on outside the mask. A leg, a
pole or a rim is just as thin, but has a jump on either side.
"""

import numpy as np
from scipy import ndimage

from ff_ros.geometry.camera import depth_tolerance
from ff_ros.geometry.union_find import join, root
from ff_ros.geometry.vectors import compiled

FEWEST_PIXELS = 12
STEEPEST_SLOPE = 5.0  # depth for each unit across: 79 degrees
SHARED_ERROR_M = 0.002  # of the depth's tolerance, what neighbouring pixels have in common
SMEAR = 1 / 130  # radians: how far a mask usually slips against the depth
CORE_FRACTION = 0.2  # of a patch, lying deeper within the mask than that, for it to be no strip along the rim
BODY_FRACTION = 0.1  # of the mask, for a patch with a core to be trusted wherever it lies
PART_FRACTION = 0.015  # of the mask, for a patch with a core to be trusted near the body
CRUMB_FRACTION = 0.005  # of the mask: a smaller patch is kept only as a thin part
THIN_PART_PIXELS = 8
RUNS_ON_FRACTION = 0.2  # of a patch's outline; a strip that leaked has about half
NEAR_BODY = 0.6  # of the mask's length, in depth


def without_leaks(mask: np.ndarray, depth: np.ndarray, on_support: np.ndarray, focal: float) -> np.ndarray:
    """The mask's pixels that are the object's own. All are (height, width), with a margin around the mask."""
    valid = mask & (depth > 0) & ~on_support
    largest_step = STEEPEST_SLOPE * depth / focal + depth_tolerance(depth) - SHARED_ERROR_M
    patches, runs_on = _patches(valid, ~mask & ~on_support, depth, largest_step)
    sizes = np.bincount(patches.ravel())
    sizes[0] = 0
    if sizes.max() < FEWEST_PIXELS:  # too steep or too noisy to judge
        return valid

    inland = ndimage.distance_transform_cdt(np.pad(mask, 1))[1:-1, 1:-1]
    rim = max(1, min(0.25 * inland.max(), SMEAR * focal))
    has_core = np.bincount(patches[inland > rim], minlength=len(sizes)) > CORE_FRACTION * sizes
    share = sizes / sizes.sum()
    is_body = (has_core & (share > BODY_FRACTION)) | (sizes == sizes.max())
    is_part = has_core & (share > PART_FRACTION)
    is_thin_part = (runs_on < RUNS_ON_FRACTION) & (sizes >= THIN_PART_PIXELS)

    body = depth[is_body[patches]]
    leeway = (is_part | is_thin_part) * NEAR_BODY * max(mask.shape) * body.mean() / focal
    middle = np.bincount(patches.ravel(), depth.ravel()) / sizes.clip(1)
    near = (middle > body.min() - leeway) & (middle < body.max() + leeway)
    kept = is_body | (near & (is_thin_part | (share > CRUMB_FRACTION)))
    kept[0] = False
    return kept[patches]


@compiled
def _patches(
    valid: np.ndarray, outside: np.ndarray, depth: np.ndarray, largest_step: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The valid pixels' patches, from 1, and the fraction of each one's outline where it runs on into `outside`."""
    height, width = depth.shape
    runs, parent, count = np.zeros((height, width), np.int64), np.empty(height * width + 1, np.int64), 0
    edges = np.zeros((height * width + 1, 2), np.int32)  # of each run: its outline, and where that runs on
    for row in range(height):
        for column in range(width):
            if not valid[row, column]:
                continue
            z, step = depth[row, column], largest_step[row, column]
            if column > 0 and valid[row, column - 1] and abs(depth[row, column - 1] - z) < step:
                runs[row, column] = count
            else:
                count += 1
                runs[row, column] = parent[count] = count
            if row > 0 and valid[row - 1, column] and abs(depth[row - 1, column] - z) < step:
                join(parent, runs[row - 1, column], count)
            for r, c in (row, column + 1), (row + 1, column), (row, column - 1), (row - 1, column):
                if 0 <= r < height and 0 <= c < width:
                    smooth = abs(depth[r, c] - z) < step
                    edges[count, 0] += not (smooth and valid[r, c])
                    edges[count, 1] += smooth and outside[r, c]
    return _numbered(runs, parent[: count + 1], edges)


@compiled
def _numbered(runs: np.ndarray, parent: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From runs along the rows, numbered from 1, to the patches that they have been joined into."""
    numbers, totals, count = np.zeros(len(parent), np.int64), np.zeros((len(parent), 2)), 0
    for run in range(1, len(parent)):
        first = root(parent, run)
        if numbers[first] == 0:
            count += 1
            numbers[first] = count
        numbers[run] = numbers[first]
        totals[numbers[run], 0] += edges[run, 0]
        totals[numbers[run], 1] += edges[run, 1]
    patches = numbers[runs.ravel()].reshape(runs.shape)
    return patches, totals[: count + 1, 1] / np.maximum(totals[: count + 1, 0], 1)
