"""Thinning point sets."""

import numpy as np
from numba import njit


def at_most(values: np.ndarray, count: int) -> np.ndarray:
    """A well-spread, repeatable subset. Golden-ratio steps cannot fall in with an image's rows."""
    if len(values) <= count:
        return values
    turns = np.arange(count) * 0.6180339887498949
    return values.take(((turns - np.floor(turns)) * len(values)).astype(int), axis=0)


def thin(points: np.ndarray, spacing: float) -> np.ndarray:
    """Indices of the first point in each occupied cube of side `spacing`."""
    return _first_in_each_cell(np.ascontiguousarray(points, np.float64), float(spacing))


@njit(cache=True, nogil=True)
def _first_in_each_cell(points: np.ndarray, spacing: float) -> np.ndarray:
    seen = set()
    first = np.zeros(len(points), np.bool_)
    for index in range(len(points)):
        key = 0
        for axis in range(3):
            key = key * 2_000_003 + int(np.floor(points[index, axis] / spacing))
        if key not in seen:
            seen.add(key)
            first[index] = True
    return np.flatnonzero(first)
