"""Nearest points without a tree, for sets that are searched only once."""

import numpy as np

from ff_ros.geometry.points import at_most, cell_key
from ff_ros.geometry.vectors import compiled, dot, minus, read

ROUGH_CANDIDATES = 300
BLOCK = 512  # queries at a time, which then stay in the fastest cache


def nearest_among(few: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance and index of the nearest of `few` (n, 3) to each query (m, 3), by trying every pair.

    With no points, the distances are infinite.
    """
    if not len(few):
        return np.full(len(queries), np.inf), np.zeros(len(queries), np.int32)
    return _nearest_among(np.ascontiguousarray(few, float), np.ascontiguousarray(queries, float))


def roughly_nearest(points: np.ndarray, queries: np.ndarray, exact_within: float) -> tuple[np.ndarray, np.ndarray]:
    """The distance and index of a near one of `points` (n, 3) to each query (m, 3).

    It is the nearest if that is within `exact_within`. Otherwise it is right to about a twentieth of the sets' size.
    """
    points, queries = np.ascontiguousarray(points, float), np.ascontiguousarray(queries, float)
    candidates = at_most(np.arange(len(points)), ROUGH_CANDIDATES)
    distances, nearest = nearest_among(points[candidates], queries)
    nearest = candidates[nearest]
    widest_gap = nearest_among(points[candidates], points)[0].max()
    may_be_near = np.flatnonzero(distances < exact_within + widest_gap)
    _refine(points, queries, may_be_near, float(exact_within), distances, nearest)
    return distances, nearest


@compiled
def _nearest_among(few: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In single precision and with the queries innermost, so that the processor takes many at once."""
    distances, nearest = np.empty(len(queries)), np.empty(len(queries), np.int32)
    origin = read(few, 0, 0)  # map coordinates are too large for single precision
    xs, ys, zs = np.zeros(BLOCK, np.float32), np.zeros(BLOCK, np.float32), np.zeros(BLOCK, np.float32)
    least, best = np.empty(BLOCK, np.float32), np.zeros(BLOCK, np.int32)
    for start in range(0, len(queries), BLOCK):
        count = min(BLOCK, len(queries) - start)
        for n in range(count):
            xs[n], ys[n], zs[n] = minus(read(queries, start + n, 0), origin)
        least[:] = 1e30
        for index in range(len(few)):
            x, y, z = minus(read(few, index, 0), origin)
            for n in range(count):
                dx, dy, dz = xs[n] - np.float32(x), ys[n] - np.float32(y), zs[n] - np.float32(z)
                squared = dx * dx + dy * dy + dz * dz
                best[n] = np.int32(index) if squared < least[n] else best[n]
                least[n] = min(squared, least[n])
        for n in range(count):
            distances[start + n], nearest[start + n] = np.sqrt(least[n]), best[n]
    return distances, nearest


@compiled
def _refine(
    points: np.ndarray,
    queries: np.ndarray,
    chosen: np.ndarray,
    radius: float,
    distances: np.ndarray,
    nearest: np.ndarray,
) -> None:
    """Improve the chosen queries' answers from a spatial hash. Its cells are so wide that eight hold a ball."""
    last_slot, cell = 2 ** int(np.log2(len(points)) + 3) - 1, 2 * radius
    first, following = np.full(last_slot + 1, -1, np.int32), np.empty(len(points), np.int32)
    for index in range(len(points)):
        slot = cell_key(read(points, index, 0), cell) & last_slot
        following[index], first[slot] = first[slot], index
    for n in chosen:
        x, y, z = query = read(queries, n, 0)
        best = distances[n] ** 2
        for dx in -radius, radius:
            for dy in -radius, radius:
                for dz in -radius, radius:
                    index = first[cell_key((x + dx, y + dy, z + dz), cell) & last_slot]
                    while index >= 0:
                        offset = minus(read(points, index, 0), query)
                        if dot(offset, offset) < best:
                            best, nearest[n] = dot(offset, offset), index
                        index = following[index]
        distances[n] = np.sqrt(best)
