"""Depth that was registered to a finer colour camera has a grid of empty lines between its measurements."""

import numpy as np

from ff_ros.geometry.vectors import compiled

WIDEST_GAP = 3  # pixels: colour cameras have up to four times the depth camera's focal length
GAPPY_FRACTION = 0.08  # gaps for each valid pixel. Dense depth has under 0.02, and a zoom of 1.1 gives 0.1
PROBED_EVERY = 7  # rows
SAME_SURFACE = 0.02  # of the depth: across a larger jump, interpolation would invent a surface


def without_gaps(depth: np.ndarray) -> np.ndarray:
    """The image itself if it is dense. Otherwise a copy in which narrow gaps are bridged, and holes are left."""
    probed = np.ascontiguousarray(depth[::PROBED_EVERY])
    valid = np.count_nonzero(probed)
    if np.count_nonzero(_bridged_across(probed)) - valid <= GAPPY_FRACTION * valid:
        return depth
    across = _bridged_across(np.ascontiguousarray(depth))
    both = np.ascontiguousarray(_bridged_across(np.ascontiguousarray(across.T)).T)
    return _bridged_across(both)  # where two lines cross


@compiled
def _bridged_across(depth: np.ndarray) -> np.ndarray:
    filled = depth.copy()
    for row in range(depth.shape[0]):
        last = -WIDEST_GAP - 2
        for column in range(depth.shape[1]):
            if depth[row, column] == 0:
                continue
            if 1 < column - last <= WIDEST_GAP + 1:
                left, right = depth[row, last], depth[row, column]
                for gap in range(last + 1, column):
                    between = left + (right - left) * (gap - last) / (column - last)
                    # The nearer side wins at an edge, so that no space is called free without a measurement.
                    filled[row, gap] = between if abs(right - left) < SAME_SURFACE * left else min(left, right)
            last = column
    return filled
