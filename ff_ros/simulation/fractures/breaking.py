"""Break a solid into pieces: the cells of a Voronoi diagram, in a space that is warped to make the breaks rough.

A piece is rows of position, outward normal, and a flag that is 1 on a break and 0 on the object's own skin.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from ff_ros.geometry.transforms import unit
from ff_ros.simulation.fractures.solids import BreakableSolid

IS_BREAK = 6  # the flag's column
_BAND = 0.012  # points this near a break, in lengths of the object, are pulled onto it
_FEWEST_POINTS = 20
_LONGEST_WAVE = 0.7  # lengths of the object


@dataclass(frozen=True)
class Breakage:
    """How an object breaks, and what then happens to its pieces. Lengths are fractions of the object's longest side."""

    pieces: int = 8  # a cell that falls apart gives more pieces, and an empty one fewer
    roughness: float = 0.3  # typical slope of a break; 0 gives flat cuts
    grain: float = 0.04  # the shortest wavelength of that roughness
    faceted: bool = False  # whether the breaks are made of small planes, as those of a mesh are
    impact: float = 0.0  # 0 spreads the cells evenly; towards 1 they crowd round one spot, and the breaks curve
    wear: float = 0.0  # how much each side of a break has lost, on average


class Waves:
    """A smooth random field of displacements, with a typical `slope` and no wave shorter than `shortest`."""

    def __init__(self, slope: float, shortest: float, longest: float, rng: Generator, faceted: bool = False) -> None:
        count = 10 if faceted else 36
        numbers = 2 * np.pi / np.exp(rng.uniform(np.log(shortest), np.log(longest), count))
        self.vectors = (unit(rng.normal(size=(count, 3))) * numbers[:, None]).astype(np.float32)
        self.phases = rng.uniform(0, 2 * np.pi, count).astype(np.float32)
        self.swings = (slope * np.sqrt(2 / count) * rng.normal(size=(count, 3)) / numbers[:, None]).astype(np.float32)
        self.faceted = faceted

    def __call__(self, points: np.ndarray) -> np.ndarray:
        heights = np.sin(points.astype(np.float32) @ self.vectors.T + self.phases)
        return (np.arcsin(heights) if self.faceted else heights) @ self.swings

    def gradient(self, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """(n, 3): how the displacement along each direction changes from place to place."""
        slopes = np.cos(points.astype(np.float32) @ self.vectors.T + self.phases)
        return ((np.sign(slopes) if self.faceted else slopes) * (directions @ self.swings.T)) @ self.vectors


def fracture(solid: BreakableSolid, breakage: Breakage, points: int, rng: Generator) -> tuple[list[np.ndarray], float]:
    """The pieces (n, 7) in place, and the spacing of their points.

    They have roughly `points` points in all. The two sides of a break are sampled independently, as scans would be.
    """
    cells = _Cells(solid, breakage, rng)
    density = points / solid.broken_area(breakage.pieces)
    skin, skin_owners = cells.skin(density, rng)
    breaks, break_owners = cells.breaks(density, rng)
    flags = np.repeat([0.0, 1.0], [len(skin), len(breaks)])
    rows = np.column_stack([np.concatenate([skin, breaks]), flags])
    owners = np.concatenate([skin_owners, break_owners])
    pieces = [part for cell in np.unique(owners) for part in _connected(rows[owners == cell], 3.5 / np.sqrt(density))]
    return [rng.permutation(piece) for piece in pieces if len(piece) >= _FEWEST_POINTS], density**-0.5


class _Wear:
    """What each cell loses from its breaks: uneven, its own for each cell, and more at the edges, which chip."""

    def __init__(self, solid: BreakableSolid, mean: float, cells: int, rng: Generator) -> None:
        self.solid = solid
        self.mean = mean
        shortest = rng.uniform(0.02, 0.08)
        self.unevenness = Waves(1.0, shortest, 4 * shortest, rng)
        self.scale = rng.uniform(0.1, 0.6) / self.unevenness(rng.random((200, 3))).std()
        self.offsets = rng.uniform(0, 10, (cells, 3))
        self.chipping = rng.uniform(0, 1.5) * (rng.random() < 0.6)
        self.chip_depth = max(mean, 0.003) * rng.uniform(0.7, 2)

    def __call__(self, points: np.ndarray, own: np.ndarray) -> np.ndarray:
        uneven = np.tanh(self.scale * self.unevenness(points + self.offsets[own])[:, 0])
        chipped = self.chipping * np.exp(-np.maximum(self.solid.depth(points), 0) / self.chip_depth)
        return self.mean * (1 + uneven + chipped)

    def gradient(self, points: np.ndarray, own: np.ndarray) -> np.ndarray:
        step = 1e-3
        ahead = np.stack([self(points + step * axis, own) for axis in np.eye(3)], 1)
        return (ahead - self(points, own)[:, None]) / step


class _Cells:
    def __init__(self, solid: BreakableSolid, breakage: Breakage, rng: Generator) -> None:
        self.solid = solid
        inside = solid.seeds(rng)
        closeness = np.exp(-8 * breakage.impact * np.linalg.norm(inside - inside[0], axis=1).astype(float))
        count = min(breakage.pieces, len(inside))
        self.sites = inside[rng.choice(len(inside), count, replace=False, p=closeness / closeness.sum())]
        self.gaps = np.linalg.norm(self.sites[:, None] - self.sites, axis=2) + np.eye(count, dtype=np.float32)
        self.head_starts = (self.gaps.min(1) * breakage.impact * rng.uniform(0, 0.8, count)).astype(np.float32)
        self.warp = Waves(breakage.roughness, breakage.grain, _LONGEST_WAVE, rng, breakage.faceted)
        self.wear = _Wear(solid, breakage.wear, count, rng) if breakage.wear else None

    def skin(self, density: float, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        """Rows (n, 6) of position and normal, and the cell that each belongs to."""
        rows = self.solid.skin(density, rng)
        own, other = self._ranked(rows[:, :3])
        if self.wear is None:
            return rows, own
        is_left = self._beyond(rows[:, :3], own, other)[0] + self.wear(rows[:, :3], own) < 0
        return rows[is_left], own[is_left]

    def breaks(self, density: float, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        """The same for the breaks: points in a band beside each are pulled onto it."""
        points = self.solid.scatter(density / _BAND, _BAND, rng)
        own, other = self._ranked(points)
        distances = self._beyond(points, own, other)[0]
        if self.wear:
            distances += self.wear(points, own)
            distances[distances > 0] = -np.inf
        near = (distances > -_BAND) & (own != other)
        points, own, other = points[near], own[near], other[near]
        for _ in range(4):
            distances, slopes = self._beyond(points, own, other)
            if self.wear:
                distances += self.wear(points, own)
                slopes += self.wear.gradient(points, own)
            steps = distances / np.square(slopes).sum(1).clip(0.1)
            points = points - slopes * np.clip(steps, -_BAND, _BAND)[:, None]
        first, second = self._ranked(points)
        same_break = (first + second == own + other) & ((first == own) | (second == own))
        kept = (np.abs(distances) < 2e-4) & (self.solid.depth(points) > 0) & same_break
        return np.hstack([points, unit(slopes)])[kept], own[kept]

    def _warped(self, points: np.ndarray) -> np.ndarray:
        return points.astype(np.float32) + self.warp(points)

    def _ranked(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's own cell, and the cell whose border is nearest."""
        first, second = [], []
        for chunk in np.array_split(self._warped(points), len(points) // 20_000 + 1):
            squared = np.square(chunk).sum(1)[:, None] - 2 * chunk @ self.sites.T + np.square(self.sites).sum(1)
            distances = np.sqrt(np.abs(squared)) - self.head_starts
            first.append(distances.argmin(1))
            own = distances[np.arange(len(chunk)), first[-1]][:, None]
            # Between sites that are close together, distances differ little even far from the border.
            borders = (distances - own) * (distances + self.head_starts + 1e-3) / self.gaps[first[-1]]
            borders[np.arange(len(chunk)), first[-1]] = np.inf
            second.append(borders.argmin(1))
        return np.concatenate(first), np.concatenate(second)

    def _beyond(self, points: np.ndarray, own: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """About how far each point is past the fresh break between two cells, and the normal there, out of `own`."""
        warped = self._warped(points)
        a, b = warped - self.sites[own], warped - self.sites[other]
        excess = np.linalg.norm(a, axis=1) - self.head_starts[own] - np.linalg.norm(b, axis=1) + self.head_starts[other]
        slope = unit(a) - unit(b)
        slope += self.warp.gradient(points, slope)
        return excess / (np.linalg.norm(slope, axis=1) + 1e-6), unit(slope)


def _connected(rows: np.ndarray, reach: float) -> list[np.ndarray]:
    neighbours = cKDTree(rows[:, :3], balanced_tree=False).query(rows[:, :3], 9, distance_upper_bound=reach)[1]
    source, rank = np.nonzero(neighbours < len(rows))
    graph = coo_matrix((np.ones(len(source), bool), (source, neighbours[source, rank])), (len(rows), len(rows)))
    count, labels = connected_components(graph, directed=False)
    return [rows[labels == label] for label in range(count)]
