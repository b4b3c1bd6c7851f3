"""Point sets: their subsets and extents."""

from functools import lru_cache

import numpy as np

from ff_ros.geometry.vectors import Vector, compiled, read


def at_most(values: np.ndarray, count: int) -> np.ndarray:
    """A well-spread, repeatable subset. Golden-ratio steps cannot fall in with an image's rows."""
    if len(values) <= count:
        return values
    return values.take((_golden_fractions(count) * len(values)).astype(int), axis=0)


@lru_cache(maxsize=32)
def _golden_fractions(count: int) -> np.ndarray:
    return np.arange(count) * 0.6180339887498949 % 1


def share_of(chosen: np.ndarray) -> float:
    """Of a boolean array, the share that is True; 0 if it is empty."""
    return int(np.count_nonzero(chosen)) / max(chosen.size, 1)


def bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest of each coordinate. NumPy reduces rows far faster than it does columns."""
    columns = points.T.copy()
    return columns.min(1), columns.max(1)


def centroid(points: np.ndarray) -> np.ndarray:
    """Far faster than `mean(0)`, for the same reason."""
    return np.ones(len(points)) @ points / len(points)


def thin(points: np.ndarray, spacing: float) -> np.ndarray:
    """Indices of the first point in each occupied cube of side `spacing`."""
    return _first_in_each_cell(np.ascontiguousarray(points, np.float64), float(spacing))


@compiled
def cell_key(point: Vector, side: float) -> int:
    """A number for the cube that holds the point, unique within a million cubes of the origin."""
    x, y, z = int(np.floor(point[0] / side)), int(np.floor(point[1] / side)), int(np.floor(point[2] / side))
    return (x * 2_000_003 + y) * 2_000_003 + z


@compiled
def _first_in_each_cell(points: np.ndarray, spacing: float) -> np.ndarray:
    seen = set()
    first = np.zeros(len(points), np.bool_)
    last = 0
    for index in range(len(points)):
        key = cell_key(read(points, index, 0), spacing)
        if (index == 0 or key != last) and key not in seen:  # neighbours in an image mostly share a cube
            seen.add(key)
            first[index] = True
        last = key
    return np.flatnonzero(first)
