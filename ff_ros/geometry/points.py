"""Point sets: their subsets and extents."""

from functools import lru_cache

import numpy as np

from ff_ros.geometry.vectors import Vector, compiled, read

EMPTY = 2**63 - 1  # in a hash table
GOLDEN_HASH = 0x61C8864680B583EB  # Fibonacci hashing


def at_most(values: np.ndarray, count: int) -> np.ndarray:
    """A well-spread, repeatable subset. Golden-ratio steps cannot fall in with an image's rows."""
    if len(values) <= count:
        return values
    return values.take((_golden_fractions(count) * len(values)).astype(int), axis=0)


@lru_cache(maxsize=32)
def _golden_fractions(count: int) -> np.ndarray:
    return np.arange(count) * 0.6180339887498949 % 1


def fraction_of(chosen: np.ndarray) -> float:
    """Of a boolean array, the fraction that is True; 0 if it is empty."""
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
    """With a hash table of its own, since a set takes three times as long."""
    bits = int(np.log2(len(points) + 1)) + 2
    table, is_first = np.full(2**bits, EMPTY), np.zeros(len(points), np.bool_)
    for index in range(len(points)):
        key = cell_key(read(points, index, 0), spacing)
        slot = (key * GOLDEN_HASH >> (64 - bits)) & (len(table) - 1)
        while table[slot] != key and table[slot] != EMPTY:
            slot = (slot + 1) & (len(table) - 1)
        is_first[index], table[slot] = table[slot] == EMPTY, key
    return np.flatnonzero(is_first)
