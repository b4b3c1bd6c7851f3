"""Trilinear look-ups for compiled loops."""

import numpy as np
from numba import njit


@njit(cache=True, fastmath=True, inline="always")
def trilinear(volume: np.ndarray, x: float, y: float, z: float) -> float:
    """The volume at index coordinates, which are clamped to it."""
    x = min(max(x, 0.0), volume.shape[0] - 1.001)
    y = min(max(y, 0.0), volume.shape[1] - 1.001)
    z = min(max(z, 0.0), volume.shape[2] - 1.001)
    i, j, k = int(x), int(y), int(z)
    x, y, z = x - i, y - j, z - k
    near = (volume[i, j, k] * (1 - z) + volume[i, j, k + 1] * z) * (1 - y)
    near += (volume[i, j + 1, k] * (1 - z) + volume[i, j + 1, k + 1] * z) * y
    far = (volume[i + 1, j, k] * (1 - z) + volume[i + 1, j, k + 1] * z) * (1 - y)
    far += (volume[i + 1, j + 1, k] * (1 - z) + volume[i + 1, j + 1, k + 1] * z) * y
    return near * (1 - x) + far * x


@njit(cache=True, fastmath=True, inline="always")
def moved(matrix: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    """One point through the first three rows of an affine matrix."""
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3],
    )


@njit(cache=True, fastmath=True, nogil=True)
def sample_volume(volume: np.ndarray, index_from_points: np.ndarray, points: np.ndarray) -> np.ndarray:
    values = np.empty(len(points), np.float32)
    for n in range(len(points)):
        x, y, z = moved(index_from_points, points[n, 0], points[n, 1], points[n, 2])
        values[n] = trilinear(volume, x, y, z)
    return values
