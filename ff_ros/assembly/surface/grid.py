"""A grid over a piece, which gives the sample nearest to any place at once."""

from typing import NamedTuple

import numpy as np

from ff_ros.assembly.surface.columns import NORMAL, POINT
from ff_ros.geometry.vectors import Vector, compiled, dot, minus, plus, read, unit

_MOST_CELLS = 1_500_000
_DEEP = 2.5  # spacings behind a seen surface, beyond which the piece may have ended
_BESIDE = -0.5  # the cosine between a normal and the way to a place that is not below it
_WITNESSES = 100  # samples, which come in random order
_FAR_SIDE = -0.7  # the cosine between the normals of a wall's two faces is below this


class NearestGrid(NamedTuple):
    cells: np.ndarray  # (x, y, z): the index of the sample nearest to each cell's centre
    corner: np.ndarray  # (3,)
    cell_size: float


def nearest_grid(points: np.ndarray, spacing: float) -> NearestGrid:
    extent = np.ptp(points, axis=0).astype(float)
    cell_size = float(max(spacing, (np.prod(extent + 2 * spacing) / _MOST_CELLS) ** (1 / 3)))
    corner = (points.min(0) - cell_size).astype(float)
    cells = np.full((extent / cell_size).astype(int) + 3, -1, np.int32)
    squared = np.full(cells.shape, 1e30, np.float32)
    indices = ((points - corner) / cell_size - 0.5).astype(np.float32)
    _fill_beside(cells, squared, indices)
    for step in (1, -1):
        _sweep(cells, squared, indices, step)
    return NearestGrid(cells, corner, cell_size)


def with_open_back(grid: NearestGrid, samples: np.ndarray, spacing: float) -> NearestGrid:
    """For a piece that was not seen all round, where a place far behind the nearest sample may well be empty.

    Such a cell is given a sample that it lies beside or in front of, if there is one, and so it counts as outside.
    """
    cells = grid.cells.copy()
    _look_round(cells, (samples[:, :3] - grid.corner) / grid.cell_size - 0.5, samples, _DEEP * spacing / grid.cell_size)
    return grid._replace(cells=cells)


@compiled
def _look_round(cells: np.ndarray, points: np.ndarray, samples: np.ndarray, deep: float) -> None:
    """`points` are the samples' positions, in cells."""
    for x, y, z in np.ndindex(cells.shape):
        here = (float(x), float(y), float(z))
        nearest = int(cells[x, y, z])
        offset = minus(here, read(points, nearest, 0))
        if dot(offset, offset) > deep**2 and dot(offset, read(samples, nearest, NORMAL)) < 0:
            for j in range(min(_WITNESSES, len(points))):
                if dot(unit(minus(here, read(points, j, 0))), read(samples, j, NORMAL)) > _BESIDE:
                    cells[x, y, z] = j
                    break


@compiled
def cell_at(offset: Vector, per_cell: float, shape: tuple[int, int, int], margin: float) -> int:
    """The flat index of the cell nearest to an offset from the corner, or -1 if that is `margin` cells outside."""
    nx, ny, nz = shape
    u, v, w = offset[0] * per_cell, offset[1] * per_cell, offset[2] * per_cell
    if min(u, v, w) < -margin or max(u - nx, v - ny, w - nz) > margin:
        return -1
    return (min(max(int(u), 0), nx - 1) * ny + min(max(int(v), 0), ny - 1)) * nz + min(max(int(w), 0), nz - 1)


@compiled
def thickness_below(grid: NearestGrid, samples: np.ndarray, neighbours: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """How far a ray from each chosen sample goes through the piece; 0 where it leaves by a hole in the scan."""
    cells = grid.cells.ravel()
    corner = (grid.corner[0], grid.corner[1], grid.corner[2])
    lengths = np.zeros(len(chosen))
    for n, i in enumerate(chosen):
        point, normal = read(samples, i, POINT), read(samples, i, NORMAL)
        for j in neighbours[i]:  # a wall thinner than a cell
            if lengths[n] <= 0 and dot(normal, read(samples, j, NORMAL)) < _FAR_SIDE:
                lengths[n] = max(dot(minus(point, read(samples, j, POINT)), normal), 0.0)
        travelled = 0.0
        while lengths[n] <= 0:
            travelled += grid.cell_size
            here = plus(point, normal, -travelled)
            cell = cell_at(minus(here, corner), 1 / grid.cell_size, grid.cells.shape, 1.0)
            if cell < 0:
                break
            other = read(samples, cells[cell], NORMAL)
            outside, facing = dot(minus(here, read(samples, cells[cell], POINT)), other), dot(normal, other)
            if outside > 0 and facing < -0.1:
                lengths[n] = max(travelled + outside / min(facing, -0.5), 0.01 * grid.cell_size)
    return lengths


@compiled
def _fill_beside(cells: np.ndarray, squared: np.ndarray, points: np.ndarray) -> None:
    """Exact, in the cells round each point."""
    nx, ny, nz = cells.shape
    for i in range(len(points)):
        point = read(points, i, 0)
        u, v, w = int(point[0] + 0.5), int(point[1] + 0.5), int(point[2] + 0.5)
        for x in range(max(u - 1, 0), min(u + 2, nx)):
            for y in range(max(v - 1, 0), min(v + 2, ny)):
                for z in range(max(w - 1, 0), min(w + 2, nz)):
                    distance = (point[0] - x) ** 2 + (point[1] - y) ** 2 + (point[2] - z) ** 2
                    if distance < squared[x, y, z]:
                        squared[x, y, z], cells[x, y, z] = distance, i


@compiled
def _sweep(cells: np.ndarray, squared: np.ndarray, points: np.ndarray, step: int) -> None:
    """Each cell tries the points of the three before it, which is close enough to tell inside from outside."""
    nx, ny, nz = cells.shape
    for a in range(nx):
        x = a if step > 0 else nx - 1 - a
        for b in range(ny):
            y = b if step > 0 else ny - 1 - b
            for c in range(nz):
                z = c if step > 0 else nz - 1 - c
                if squared[x, y, z] < 2:
                    continue
                for j in (
                    cells[x - step if a else x, y, z],
                    cells[x, y - step if b else y, z],
                    cells[x, y, z - step if c else z],
                ):
                    if j >= 0 and j != cells[x, y, z]:
                        distance = (points[j, 0] - x) ** 2 + (points[j, 1] - y) ** 2 + (points[j, 2] - z) ** 2
                        if distance < squared[x, y, z]:
                            squared[x, y, z], cells[x, y, z] = distance, j
