"""The pieces as matching sees them: evenly sampled, described locally, and indexed for nearest-point look-ups.

Each piece lies in its own principal frame, and all share one unit of length, near the working sample spacing.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ff_ros.assembly.settings import CRATE
from ff_ros.assembly.surface.columns import (
    AREA,
    BREAK,
    COLUMNS,
    FACE,
    LEAN,
    NORMAL,
    POINT,
    RELIEF,
    ROUGHNESS,
    SCATTER,
    SKINS,
)
from ff_ros.assembly.surface.density import area_and_spacing, cluster_means, nearest_neighbours, poisson_disk
from ff_ros.assembly.surface.faces import find_faces
from ff_ros.assembly.surface.grid import NearestGrid, nearest_grid, with_open_back
from ff_ros.assembly.surface.patches import find_patches, patch_features
from ff_ros.assembly.surface.skins import find_skins, wall_directions
from ff_ros.geometry import transforms
from ff_ros.geometry.vectors import compiled, dot, minus, plus, read, scaled, unit, write

NEIGHBOURS = 10
_THINNEST_WALL = 0.15  # spacings
_SHEET = 0.25  # less than this fraction of a sheet has a far side
_FEWEST_SAMPLES = 500  # small pieces are sampled more finely than the rest, down to their own spacing


class Scan(NamedTuple):
    points: np.ndarray  # (n, 3)
    normals: np.ndarray | None  # (n, 3), if they are known
    is_partial: bool = False  # the seen side of a completed shape, whose smooth normals tell only which way is out


class Estimators(NamedTuple):
    normals: Callable[[np.ndarray, float, np.ndarray | None], np.ndarray]  # from points, spacing and rough normals
    breaks: Callable[[np.ndarray], np.ndarray]  # probabilities, from the features of patches


class Surfaces(NamedTuple):
    """All pieces in flat arrays. Piece i owns samples[starts[i]:starts[i + 1]], in random order."""

    samples: np.ndarray  # (n, COLUMNS)
    neighbours: np.ndarray  # (n, NEIGHBOURS), as indices within the piece
    starts: np.ndarray
    spacings: np.ndarray
    radii: np.ndarray
    skins: np.ndarray  # (m, SKIN_COLUMNS)
    faces: np.ndarray  # (k, FACE_COLUMNS)
    cells: np.ndarray  # every piece's grid: the sample nearest to each cell, as an index within the piece
    grid_starts: np.ndarray
    grid_shapes: np.ndarray
    grid_corners: np.ndarray
    cell_sizes: np.ndarray

    def of(self, piece: int) -> np.ndarray:
        return self.samples[self.starts[piece] : self.starts[piece + 1]]


class Prepared(NamedTuple):
    """One piece of `Surfaces`, whose samples point into its own tables."""

    samples: np.ndarray
    neighbours: np.ndarray
    spacing: float
    skins: np.ndarray
    faces: np.ndarray
    grid: NearestGrid
    piece_from_input: np.ndarray
    is_sheet: bool  # it was scanned from one side only, and has no thickness


class Sampling(NamedTuple):
    """What the pieces of a puzzle share, in the input's unit."""

    spacing: float  # that the budget allows
    unit_length: float


def prepare_surfaces(
    scans: Sequence[tuple], sample_budget: int, estimators: Estimators, mapper: Callable = map
) -> tuple[Surfaces, np.ndarray, float]:
    """The surfaces, each piece's frame from its input frame (in working units), and the working unit's length."""
    pieces, sampling = prepare_pieces([Scan(*scan) for scan in scans], sample_budget, estimators, mapper)
    return surfaces_of(pieces), np.array([piece.piece_from_input for piece in pieces]), sampling.unit_length


def prepare_pieces(
    scans: Sequence[Scan], sampling: Sampling | int, estimators: Estimators, mapper: Callable = map
) -> tuple[list[Prepared], Sampling]:
    """`sampling` is that of earlier pieces, or a budget of samples. `mapper` is `map` or a thread pool's."""
    areas, spacings = np.reshape([area_and_spacing(scan.points) for scan in scans], (-1, 2)).T
    common = sampling.spacing if isinstance(sampling, Sampling) else _spacing_within(sampling, areas, spacings)
    wanted = np.maximum(spacings, np.minimum(common, np.sqrt(areas / _FEWEST_SAMPLES)))
    if not isinstance(sampling, Sampling):
        sampling = Sampling(common, float(np.average(wanted, weights=areas)))
    return list(mapper(partial(_prepare, estimators, sampling.unit_length), scans, wanted, common / spacings)), sampling


def _spacing_within(budget: int, areas: np.ndarray, spacings: np.ndarray) -> float:
    """A crate may hold scans of all densities. What the sparse ones cannot use of the budget goes to the others."""
    spacing = math.sqrt(areas.sum() / budget)
    is_dense = spacings < spacing
    if len(areas) <= CRATE or not is_dense.any():
        return spacing
    left = budget - (areas / spacings**2)[~is_dense].sum()
    return max(math.sqrt(areas[is_dense].sum() / left), spacing / 2)


def surfaces_of(pieces: Sequence[Prepared]) -> Surfaces:
    surfaces = Surfaces(
        samples=np.concatenate([piece.samples for piece in pieces]),
        neighbours=np.concatenate([piece.neighbours for piece in pieces]),
        starts=np.cumsum([0] + [len(piece.samples) for piece in pieces]),
        spacings=np.array([piece.spacing for piece in pieces]),
        radii=np.array([np.linalg.norm(piece.samples[:, :3], axis=1).max() for piece in pieces], float),
        skins=np.concatenate([piece.skins for piece in pieces]),
        faces=np.concatenate([piece.faces for piece in pieces]),
        cells=np.concatenate([piece.grid.cells.ravel() for piece in pieces]),
        grid_starts=np.cumsum([0] + [piece.grid.cells.size for piece in pieces]),
        grid_shapes=np.array([piece.grid.cells.shape for piece in pieces]),
        grid_corners=np.array([piece.grid.corner for piece in pieces]),
        cell_sizes=np.array([piece.grid.cell_size for piece in pieces]),
    )
    firsts = np.zeros(3, np.float32)  # samples now point into the tables of all the pieces
    for index, piece in enumerate(pieces):
        rows = surfaces.of(index)[:, SKINS : FACE + 1]
        rows += firsts * (rows >= 0)
        firsts += len(piece.skins), len(piece.skins), len(piece.faces)
    return surfaces


def _prepare(estimators: Estimators, length: float, scan: Scan, wanted_spacing: float, plenty: float) -> Prepared:
    """One piece in the working unit `length`. `plenty` is above 1 where the scan has more points than its share."""
    centre = scan.points.mean(0)
    spacing = wanted_spacing / length
    # All that follows is done in a frame of the piece's own, so that how it was rotated changes nothing.
    upright = _principal_axes(scan.points - centre)
    normals = None if scan.normals is None else scan.normals @ upright.T
    scan = scan._replace(points=(scan.points - centre) @ upright.T / length, normals=normals)
    points, normals = _evened(scan, spacing, plenty, estimators)

    middle = points.mean(0)
    axes = _principal_axes(points - middle)
    piece_from_input = transforms.rigid(axes @ upright, -axes @ (middle + upright @ centre / length))
    samples = np.zeros((len(points), COLUMNS), np.float32)
    samples[:, POINT : POINT + 3] = (points - middle) @ axes.T
    samples[:, NORMAL : NORMAL + 3] = transforms.unit(normals @ axes.T)

    neighbours = nearest_neighbours(samples[:, :3], NEIGHBOURS + 1)[:, 1:].astype(np.int32)
    _describe(samples, neighbours, spacing)
    grid = nearest_grid(samples[:, :3], spacing)

    patches = find_patches(samples, neighbours, spacing, grid)
    breaks = estimators.breaks(patch_features(patches, samples, neighbours, spacing))
    if scan.is_partial:
        grid = with_open_back(grid, samples, spacing)
    skins, nearest_skins = find_skins(patches, breaks, spacing)
    faces, face_of = find_faces(patches, breaks, wall_directions(skins, nearest_skins), spacing)
    samples[:, FACE] = face_of[patches.of_sample]
    samples[:, RELIEF : RELIEF + 3] = samples[:, NORMAL : NORMAL + 3] - patches.smooth_normals()[patches.of_sample]
    samples[:, BREAK] = breaks[patches.of_sample]
    samples[:, SKINS : SKINS + 2] = nearest_skins[patches.of_sample]
    is_sheet = not scan.is_partial and bool(np.mean(patches.thickness > _THINNEST_WALL * spacing) < _SHEET)
    return Prepared(samples, neighbours, spacing, skins, faces, grid, piece_from_input, is_sheet)


def _principal_axes(centred: np.ndarray) -> np.ndarray:
    """The rows of a rotation, the thinnest first. The last two point the way in which the points are skewed."""
    axes = np.linalg.eigh(centred.T @ centred)[1].T
    along = centred @ axes.T
    axes[np.einsum("nc,nc,nc->c", along, along, along) < 0] *= -1
    axes[0] *= np.sign(np.linalg.det(axes))
    return axes


def _evened(scan: Scan, spacing: float, plenty: float, estimators: Estimators) -> tuple[np.ndarray, np.ndarray]:
    """Points and normals at an even density. Where there are few, nearly every one is kept."""
    points, normals, is_partial = scan
    if normals is None or is_partial:
        # Averaging first keeps clumps from filling a neighbourhood, and lowers the noise of dense scans.
        radius = np.interp(plenty, (1, 2), (0.12, 0.45)) * spacing
        _, clusters = poisson_disk(points, np.zeros_like(points), radius, agreement=-1)
        points = cluster_means(points, clusters)
        outwards = None if normals is None else transforms.unit(cluster_means(normals, clusters))
        normals = estimators.normals(points, spacing, outwards)
    radius = np.interp(plenty, (0.25, 0.5, 1, 3), (0.2, 0.45, 0.5, 0.65)) * spacing
    kept, _ = poisson_disk(points, normals, radius)
    return points[kept], normals[kept]


@compiled
def _describe(samples: np.ndarray, neighbours: np.ndarray, spacing: float) -> None:
    """Fill in each sample's lean, area, roughness and scatter."""
    for i in range(len(samples)):
        point, normal = read(samples, i, POINT), read(samples, i, NORMAL)
        lean = (0.0, 0.0, 0.0)
        roughness = scatter = squared = 0.0
        alike = 1e-3
        for j in neighbours[i]:
            other = read(samples, j, NORMAL)
            offset = minus(read(samples, j, POINT), point)
            facing = dot(normal, other)
            squared = dot(offset, offset)  # the last neighbour is the farthest
            lean = plus(lean, plus(other, normal, -facing), 1.0)
            roughness += 1 - facing * facing  # the far side of a thin wall adds nothing
            if facing > 0.75:
                scatter += abs(dot(offset, unit(plus(normal, other, 1.0))))
                alike += 1
        write(samples, i, LEAN, scaled(lean, 1 / NEIGHBOURS))
        samples[i, AREA] = min(math.pi * squared / (NEIGHBOURS + 0.5), 4 * spacing * spacing)
        samples[i, ROUGHNESS] = max(roughness / NEIGHBOURS, 0.0)
        samples[i, SCATTER] = (scatter + 1e-4 * spacing) / alike
