"""Meshes as shapes to train or test on. They need not be watertight."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from ff_ros.geometry.interpolation import trilinear
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.vectors import compiled, inlined
from ff_ros.simulation.objects.families import weighted_index
from ff_ros.simulation.objects.parts import FILL
from ff_ros.simulation.objects.shapes import CELLS, FEWEST_SHELL_POINTS, STEP, Shape

PLAUSIBLE_M = (0.02, 3.0)
USUAL_M = 0.15  # the length given to a mesh that is not in metres
FURNITURE_M = 0.45  # longer things stand on the floor, and do not fall over
UPRIGHT = 0.65  # the probability that a smaller thing stands as modelled

# In cells of a shape's volume:
SAMPLE_SPACING = 0.5
BAND = 2.0  # distances are exact this near the surface
SKIN = 0.87  # half a cell's diagonal, so no path between neighbouring cells crosses the surface untouched
SHEET_HALF_THICKNESS = 0.6  # the least that rays do not slip through

CACHED_SHAPES = 2048  # in half precision, 0.55 MB each


def length_of(mesh: Mesh) -> float:
    """The longest side in metres. A mesh that is plainly in another unit is made hand-sized."""
    length = float(np.ptp(mesh.vertices[mesh.faces.ravel()], axis=0).max())
    return length if PLAUSIBLE_M[0] <= length <= PLAUSIBLE_M[1] else USUAL_M


def shape_of_mesh(mesh: Mesh) -> Shape:
    """Closed parts are filled, even if they lack an underside, and open sheets are thickened."""
    corners = mesh.vertices[mesh.faces]
    low, high = corners.min((0, 1)), corners.max((0, 1))
    triangles = ((corners - (low + high) / 2) / (high - low).max() * 2 * FILL + 1) / STEP
    distance = _distance_near(np.ascontiguousarray(triangles, float))
    skin = distance < SKIN
    body = _filled(skin, floor=round(triangles[..., 2].min()))

    depth, nearest_outside = ndimage.distance_transform_edt(body, return_indices=True)
    inside = np.minimum(distance[tuple(nearest_outside)], SKIN + 1) - depth
    outside = np.where(distance < BAND, distance, ndimage.distance_transform_edt(~body))
    signed = np.where(body, inside, outside)
    is_sheet = (distance < BAND) & ~ndimage.maximum_filter(body & ~skin, 5)
    signed = np.where(is_sheet, np.minimum(signed, distance - SHEET_HALF_THICKNESS), signed)
    length = length_of(mesh)
    return Shape((signed * STEP).astype(np.float32), length / (2 * FILL), 1.0 if length > FURNITURE_M else UPRIGHT)


def _filled(skin: np.ndarray, floor: int) -> np.ndarray:
    """The skin and all that it encloses, together with a lid under its lowest layer."""
    closed = skin.copy()
    closed[:, :, floor] = ndimage.binary_fill_holes(skin[:, :, floor])
    spaces, _ = ndimage.label(~closed)
    body = spaces != spaces[0, 0, 0]
    return body if body.sum() > closed.sum() else skin


@compiled
def _distance_near(triangles: np.ndarray) -> np.ndarray:
    """Each cell's distance to triangles (n, 3, 3), up to BAND. They are sampled on a lattice, which leaves no gaps."""
    squared = np.full((CELLS, CELLS, CELLS), BAND**2, np.float32)
    for triangle in triangles:
        # Rows run parallel to the shortest side, so a sliver costs its area and not its length squared.
        first = np.argmin(np.array([((triangle[n - 1] - triangle[n - 2]) ** 2).sum() for n in range(3)]))
        tip, left, right = triangle[first], triangle[first - 1], triangle[first - 2]
        rows = int(np.sqrt(max(((left - tip) ** 2).sum(), ((right - tip) ** 2).sum())) / SAMPLE_SPACING) + 1
        width = np.sqrt(((right - left) ** 2).sum())
        for row in range(rows + 1):
            down = row / rows
            columns = int(down * width / SAMPLE_SPACING) + 1
            for column in range(columns + 1):
                across = down * column / columns
                x = tip[0] + down * (left[0] - tip[0]) + across * (right[0] - left[0])
                y = tip[1] + down * (left[1] - tip[1]) + across * (right[1] - left[1])
                z = tip[2] + down * (left[2] - tip[2]) + across * (right[2] - left[2])
                _approach(squared, x, y, z)
    return np.sqrt(squared)


@inlined
def _approach(squared: np.ndarray, x: float, y: float, z: float) -> None:
    """Lower the squared distances of the 4x4x4 cells around a point. FILL keeps them within the volume."""
    for i in range(int(x) - 1, int(x) + 3):
        for j in range(int(y) - 1, int(y) + 3):
            for k in range(int(z) - 1, int(z) + 3):
                squared[i, j, k] = min(squared[i, j, k], (i - x) ** 2 + (j - y) ** 2 + (k - z) ** 2)


def varied(rng: Generator, shape: Shape) -> Shape:
    """The shape stretched, tapered, resized and perhaps mirrored, so that a network cannot learn it by heart."""
    stretch = np.exp(rng.normal(0, rng.choice([0.03, 0.12, 0.22]), 3))
    if rng.random() < 0.7:  # round things stay round
        stretch[1] = stretch[0]
    taper = rng.normal(0, 0.12) if rng.random() < 0.33 else 0.0
    volume = _stretched(shape.volume, stretch / stretch.max(), taper)
    if rng.random() < 0.5:
        volume = volume[::-1].copy()
    return replace(shape, volume=volume, scale=shape.scale * float(np.exp(rng.normal(0, 0.15))))


@compiled
def _stretched(volume: np.ndarray, stretch: np.ndarray, taper: float) -> np.ndarray:
    result = np.empty(volume.shape, np.float32)
    middle, least = (CELLS - 1) / 2, stretch.min()
    for i in range(CELLS):
        for j in range(CELLS):
            for k in range(CELLS):
                z = (k - middle) / stretch[2]
                narrowing = 1 - abs(taper) / 2 - taper * min(max(z / middle, -1.0), 1.0) / 2
                x = (i - middle) / (stretch[0] * narrowing)
                y = (j - middle) / (stretch[1] * narrowing)
                beyond = max(0.0, max(abs(x), abs(y), abs(z)) - middle) * STEP
                result[i, j, k] = (trilinear(volume, x + middle, y + middle, z + middle) + beyond) * least
    return result


class MeshSource:
    """Draws from mesh files, converting each on first use.

    A folder weighs as the square root of its number of files, so that a few scans are not lost among many drawings.
    """

    def __init__(self, paths: Sequence[Path], read: Callable[[Path], Mesh], vary: bool = False) -> None:
        self._paths, self._read, self._vary = paths, read, vary
        sizes = Counter(path.parent for path in paths)
        self._weights = [sizes[path.parent] ** -0.5 for path in paths]

    def __call__(self, rng: Generator) -> Shape:
        shape = _converted(self._paths[weighted_index(rng, self._weights)], self._read)
        shape = replace(shape, volume=shape.volume.astype(np.float32))
        if not self._vary:
            return shape
        changed = varied(rng, shape)
        return changed if len(changed.shell) > FEWEST_SHELL_POINTS else shape


@lru_cache(maxsize=CACHED_SHAPES)
def _converted(path: Path, read: Callable[[Path], Mesh]) -> Shape:
    shape = shape_of_mesh(read(path))
    return replace(shape, volume=shape.volume.astype(np.float16))
