"""Things to break, each of length 1: any simulated shape, and exact vessels and tiles, whose walls can be thin."""

from typing import Protocol

import numpy as np
from numpy.random import Generator
from scipy.ndimage import distance_transform_edt, gaussian_filter1d

from ff_ros.geometry.transforms import unit
from ff_ros.simulation.objects.shapes import Shape

_SHELL_BAND = 0.012  # points this near a shell's inner face are pulled onto it
_PROFILE_STEPS = 1200
_PIXEL = 0.002  # of the grid that finds the nearest point of a vessel's outline
_BORDER = 0.05  # of that grid, round the outline


class BreakableSolid(Protocol):
    def broken_area(self, pieces: int) -> float:
        """Roughly, the area of all its pieces."""

    def depth(self, points: np.ndarray) -> np.ndarray:
        """How far points (n, 3) are below the surface; negative outside."""

    def seeds(self, rng: Generator) -> np.ndarray:
        """Some thousands of points (n, 3) within it."""

    def scatter(self, per_volume: float, margin: float, rng: Generator) -> np.ndarray:
        """Random points (n, 3) within `margin` of its volume."""

    def skin(self, density: float, rng: Generator) -> np.ndarray:
        """Random rows (n, 6) of position and outward normal."""


class ShapeSolid:
    """A simulated shape, hollowed to a closed shell if `wall` is above 0."""

    def __init__(self, shape: Shape, wall: float = 0.0) -> None:
        self.shape = shape
        self.wall = wall
        self.mesh = shape.mesh()
        self.length = np.ptp(self.mesh.vertices, axis=0).max()
        self.area = self.mesh.area() / self.length**2
        self.low = self.mesh.vertices.min(0) / self.length
        self.high = self.mesh.vertices.max(0) / self.length

    def broken_area(self, pieces: int) -> float:
        return self.area * (2.2 if self.wall else 0.6 + 0.6 * pieces ** (1 / 3))

    def depth(self, points: np.ndarray) -> np.ndarray:
        depth = self._outer_depth(points)
        return np.minimum(depth, self.wall - depth) if self.wall else depth

    def seeds(self, rng: Generator) -> np.ndarray:
        return self.scatter(20_000 / np.prod(self.high - self.low), 0.002, rng)

    def scatter(self, per_volume: float, margin: float, rng: Generator) -> np.ndarray:
        points = _in_box(self.low - margin, self.high + margin, per_volume, rng)
        return points[self.depth(points) > -margin].astype(np.float32)

    def skin(self, density: float, rng: Generator) -> np.ndarray:
        count = round(density * self.area)
        # Mesh samples are stratified, so a random part of more of them is closer to what a scanner gives.
        points, normals = self.mesh.sample(2 * count, int(rng.integers(2**31)))
        outer = np.hstack([points / self.length, normals])[rng.permutation(2 * count)[:count]]
        return np.concatenate([outer, self._inner_skin(density, rng)]) if self.wall else outer

    def _outer_depth(self, points: np.ndarray) -> np.ndarray:
        return -self.shape.distance(np.asarray(points * self.length, float)) / self.length

    def _inner_skin(self, density: float, rng: Generator) -> np.ndarray:
        depth = self._outer_depth
        points = _in_box(self.low, self.high, density / (2 * _SHELL_BAND), rng)
        points = points[np.abs(depth(points) - self.wall) < _SHELL_BAND]
        for _ in range(3):
            inward = unit(np.stack([depth(points + step) - depth(points - step) for step in 0.004 * np.eye(3)], 1))
            points = points + inward * (self.wall - depth(points))[:, None]
        return np.hstack([points, inward])[np.abs(depth(points) - self.wall) < 5e-4]


class Tile:
    """A box with flat faces and sharp edges: thin like a tile, or as thick as a brick."""

    def __init__(self, width: float, thickness: float) -> None:
        self.half = np.array([1.0, width, thickness]) / 2
        self.face_areas = 8 * self.half.prod() / self.half  # of the two faces across each axis

    def broken_area(self, pieces: int) -> float:
        return float(self.face_areas.sum() + self.face_areas[:2].sum() * (np.sqrt(pieces) - 1))

    def depth(self, points: np.ndarray) -> np.ndarray:
        return (self.half - np.abs(points)).min(1)

    def seeds(self, rng: Generator) -> np.ndarray:
        return self.scatter(500 / self.half.prod(), 0.0, rng)

    def scatter(self, per_volume: float, margin: float, rng: Generator) -> np.ndarray:
        return _in_box(-self.half - margin, self.half + margin, per_volume, rng).astype(np.float32)

    def skin(self, density: float, rng: Generator) -> np.ndarray:
        count = round(density * self.face_areas.sum())
        axes = rng.choice(3, count, p=self.face_areas / self.face_areas.sum())
        normals = np.eye(3)[axes] * rng.choice([-1, 1], (count, 1))
        return np.hstack([np.where(normals, normals, rng.uniform(-1, 1, (count, 3))) * self.half, normals])


class Vessel:
    """A wall turned about the z axis."""

    def __init__(self, slopes: np.ndarray, walls: np.ndarray, flat_rim: bool) -> None:
        """`slopes` (radians from level) and `walls` (thicknesses) are spaced evenly from the axis to the rim."""
        self.outline, self.normals = _outline(slopes, walls, flat_rim)
        lengths = np.linalg.norm(np.gradient(self.outline, axis=0), axis=1).clip(max=_PIXEL)
        self.ring_areas = 2 * np.pi * self.outline[:, 0] * lengths
        self.wall = float(walls.mean())
        self.corner = np.array([0, self.outline[:, 1].min() - _BORDER])
        pixels = ((self.outline - self.corner) / _PIXEL).astype(int)
        drawn = np.full(pixels.max(0) + round(_BORDER / _PIXEL), -1)
        drawn[tuple(pixels.T)] = np.arange(len(pixels))
        self.nearest = drawn[tuple(distance_transform_edt(drawn < 0, return_distances=False, return_indices=True))]
        self.centres = (np.argwhere(self.nearest >= 0) + 0.5) * _PIXEL + self.corner
        self.centre_depths = self._section_depth(self.centres)

    def broken_area(self, pieces: int) -> float:
        area = self.ring_areas.sum()
        return float(area + 3 * self.wall * np.sqrt(area * pieces))

    def depth(self, points: np.ndarray) -> np.ndarray:
        return self._section_depth(np.column_stack([np.hypot(points[:, 0], points[:, 1]), points[:, 2]]))

    def seeds(self, rng: Generator) -> np.ndarray:
        return self.scatter(8000 / (self.ring_areas.sum() * self.wall), 0.0, rng)

    def scatter(self, per_volume: float, margin: float, rng: Generator) -> np.ndarray:
        centres = self.centres[self.centre_depths > -margin]
        centres = np.repeat(centres, rng.poisson(per_volume * 2 * np.pi * centres[:, 0] * _PIXEL**2), axis=0)
        section = rng.permutation(centres) + _PIXEL * rng.uniform(-0.5, 0.5, centres.shape)
        return _turned(section, rng.uniform(0, 2 * np.pi, len(section))).astype(np.float32)

    def skin(self, density: float, rng: Generator) -> np.ndarray:
        area = self.ring_areas.sum()
        chosen = rng.choice(len(self.outline), round(density * area), p=self.ring_areas / area)
        angles = rng.uniform(0, 2 * np.pi, len(chosen))
        return np.hstack([_turned(self.outline[chosen], angles), _turned(self.normals[chosen], angles)])

    def _section_depth(self, section: np.ndarray) -> np.ndarray:
        pixels = ((section - self.corner) / _PIXEL).astype(int).clip(0, np.array(self.nearest.shape) - 1)
        nearest = self.nearest[tuple(pixels.T)]
        offsets = self.outline[nearest] - section
        depth = np.einsum("nc,nc->n", offsets, self.normals[nearest])
        distance = np.hypot(*offsets.T)
        is_past_a_corner = distance > 1.2 * np.abs(depth) + 2 * _PIXEL
        return np.where(is_past_a_corner, -distance, depth)


def random_vessel(wall: float, rng: Generator) -> Vessel:
    """A plate, bowl, beaker or jar."""
    along = np.linspace(0, 1, _PROFILE_STEPS)
    base = rng.uniform(0.1, 0.4) * (rng.random() < 0.6)
    first = rng.uniform(0.4, 1.7) * (base > 0)
    last = first if base and rng.random() < 0.35 else rng.uniform(0.7, 2.0)
    up = (along - base) / (1 - base)
    belly = rng.uniform(-0.2, 0.7) * (rng.random() < 0.35) * np.sin(np.pi * up**2)
    slopes = np.where(up > 0, first + (last - first) * up + belly, 0)
    # A bend tighter than the wall is thick would turn the inner face inside out.
    slopes = gaussian_filter1d(slopes, _PROFILE_STEPS * wall * rng.uniform(0.5, 1.5), mode="nearest")
    taper = rng.uniform(-0.6, 0.3) * (rng.random() < 0.5)
    return Vessel(slopes, wall * (1 + taper * (along - 0.5)), flat_rim=rng.random() < 0.7)


def _outline(slopes: np.ndarray, walls: np.ndarray, flat_rim: bool) -> tuple[np.ndarray, np.ndarray]:
    """Radius and height (n, 2) up the outside, over the rim and down the inside; and the normals there."""
    tangents = np.column_stack([np.cos(slopes), np.sin(slopes)])
    middle = np.cumsum(tangents, axis=0)
    middle /= max(2 * middle[:, 0].max(), middle[:, 1].max())
    outward = tangents[:, ::-1] * (1, -1)
    offsets = outward * walls[:, None] / 2

    across = np.linspace(1, -1, round(3 * walls[-1] / _PIXEL) + 3)[:, None]
    if flat_rim:
        rim_normals = np.tile(tangents[-1], (len(across), 1))
        rim = middle[-1] + across * offsets[-1]
    else:
        rim_normals = np.sin(across * np.pi / 2) * outward[-1] + np.cos(across * np.pi / 2) * tangents[-1]
        rim = middle[-1] + rim_normals * walls[-1] / 2
    outline = np.concatenate([middle + offsets, rim, (middle - offsets)[::-1]])
    normals = np.concatenate([outward, rim_normals, -outward[::-1]])
    return outline[outline[:, 0] > 0], normals[outline[:, 0] > 0]


def _turned(section: np.ndarray, angles: np.ndarray) -> np.ndarray:
    return np.column_stack([section[:, 0] * np.cos(angles), section[:, 0] * np.sin(angles), section[:, 1]])


def _in_box(low: np.ndarray, high: np.ndarray, per_volume: float, rng: Generator) -> np.ndarray:
    return low + (high - low) * rng.random((round(per_volume * np.prod(high - low)), 3))
