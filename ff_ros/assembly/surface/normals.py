"""Outward normals for a bare cloud, kept sharp at creases and apart on the two sides of a thin wall."""

import math
from typing import NamedTuple

import numpy as np

from ff_ros.assembly.surface.density import nearest_neighbours
from ff_ros.geometry.vectors import (
    Vector,
    compiled,
    cross,
    dot,
    inlined,
    minus,
    perpendicular,
    plus,
    read,
    scaled,
    unit,
    write,
)

_NEIGHBOURS = 16
_VIEWS = 96
_GOLDEN_ANGLE = 2.399963  # radians: it spreads the views evenly
_USUAL_EXPOSURE = 6.0  # the length of that sum of views, for a point on an open face of a closed surface
_TRIED_PLANES = 8
_ON_PLANE, _OFF_PLANE = 0.25, 0.4  # spacings: how near a point supports a plane, and how far it still counts in the fit
_FAR_SIDE_WEIGHT = 0.05  # of a neighbour that is seen from the opposite side
_PIXEL = 2.0  # in spacings: wide enough that a surface seldom leaves a pixel empty


class NormalFit(NamedTuple):
    points: np.ndarray  # centred, in spacings
    neighbours: np.ndarray  # (n, k)
    normals: np.ndarray  # (n, 3)
    exposure: np.ndarray  # (n, 3): the sum of the directions from which each point can be seen


def fit_normals(points: np.ndarray, spacing: float, outwards: np.ndarray | None = None) -> NormalFit:
    """`outwards` (n, 3) are rough normals, if any are known. Without them, an open surface has no outside."""
    points = np.ascontiguousarray((points - points.mean(0)) / spacing, np.float32)
    neighbours = nearest_neighbours(points, _NEIGHBOURS + 1)
    if outwards is None:
        exposure = _exposure(points, float(np.linalg.norm(points, axis=1).max()))
    else:
        exposure = np.ascontiguousarray(_USUAL_EXPOSURE * outwards, np.float32)
    normals = _fit_planes(points, neighbours, exposure)
    normals *= _orientation(points, neighbours, normals, exposure)[:, None]
    return NormalFit(points, neighbours[:, 1:], normals, exposure)


@compiled
def _exposure(points: np.ndarray, radius: float) -> np.ndarray:
    """For each point, the sum of the directions from which it is the first thing seen."""
    pixel = max(_PIXEL, radius / 500)
    side = int(2 * radius / pixel) + 2
    exposure, depths = np.zeros((len(points), 3), np.float32), np.zeros(len(points))
    for view in range(_VIEWS):
        height, angle = 1 - (2 * view + 1) / _VIEWS, view * _GOLDEN_ANGLE
        ring = math.sqrt(1 - height * height)
        towards = (ring * math.cos(angle), ring * math.sin(angle), height)
        right = perpendicular(towards)
        up = cross(towards, right)
        front = np.full(side * side, -1)
        for i in range(len(points)):
            point = read(points, i, 0)
            at = int((dot(point, right) + radius) / pixel) * side + int((dot(point, up) + radius) / pixel)
            depths[i] = dot(point, towards)
            if front[at] < 0 or depths[i] > depths[front[at]]:
                front[at] = i
        for i in front:
            if i >= 0:
                write(exposure, i, 0, plus(read(exposure, i, 0), towards, 1.0))
    return exposure


@compiled
def _weighted_plane(offsets: np.ndarray, weights: np.ndarray, guess: Vector) -> Vector:
    mean, total = (0.0, 0.0, 0.0), 1e-12
    for k in range(len(offsets)):
        mean, total = plus(mean, read(offsets, k, 0), weights[k]), total + weights[k]
    x, y, z = (1e-6, 0.0, 0.0), (0.0, 1e-6, 0.0), (0.0, 0.0, 1e-6)
    for k in range(len(offsets)):
        d = plus(read(offsets, k, 0), mean, -1 / total)
        x, y, z = plus(x, d, weights[k] * d[0]), plus(y, d, weights[k] * d[1]), plus(z, d, weights[k] * d[2])
    # Inverse iteration through the adjugate finds the direction of least spread.
    x, y, z = cross(y, z), cross(z, x), cross(x, y)
    for _ in range(3):
        guess = unit((dot(x, guess), dot(y, guess), dot(z, guess)))
    return guess


@compiled
def _fit_planes(points: np.ndarray, neighbours: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Robust planes. Later passes also try the neighbours' planes, which takes a point at a crease to one face."""
    count = neighbours.shape[1]
    normals = np.zeros((len(points), 3), np.float32)
    offsets = np.zeros((count, 3), np.float32)
    weights = np.zeros(count)
    for sweep in range(3):
        for i in range(len(points)):
            seen_from = unit(read(exposure, i, 0))
            for k in range(count):
                j = neighbours[i, k]
                offset = minus(read(points, j, 0), read(points, i, 0))
                write(offsets, k, 0, offset)
                far_side = dot(seen_from, unit(read(exposure, j, 0))) < -0.2
                weights[k] = (_FAR_SIDE_WEIGHT if far_side else 1.0) / (1 + 0.5 * dot(offset, offset))
            guess = plus(seen_from, (0.01, 0.02, 0.03), 1.0)  # never zero, even for a point that no view saw
            if sweep > 0:
                guess = _best_supported(normals, neighbours[i, :_TRIED_PLANES], offsets, weights)
                for k in range(count):
                    weights[k] /= (1 + (dot(guess, read(offsets, k, 0)) / _OFF_PLANE) ** 2) ** 2
            write(normals, i, 0, _weighted_plane(offsets, weights, guess))
    return normals


@inlined
def _best_supported(normals: np.ndarray, tried: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> Vector:
    """Of the `tried` points' normals, the one whose plane through the origin holds most of the offsets."""
    best, most = read(normals, tried[0], 0), 0.0
    for j in tried:
        normal = read(normals, j, 0)
        support = 0.0
        for k in range(len(offsets)):
            support += weights[k] / (1 + (dot(normal, read(offsets, k, 0)) / _ON_PLANE) ** 2)
        if support > most:
            best, most = normal, support
    return best


@compiled
def _orientation(points: np.ndarray, neighbours: np.ndarray, normals: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """+1 or -1 for each normal: from exposure where there is any, spread from there into hollows."""
    seen, belief = np.zeros(len(points)), np.zeros(len(points))
    links = np.zeros(neighbours.shape, np.float32)
    for i in range(len(points)):
        normal = read(normals, i, 0)
        seen[i] = dot(normal, read(exposure, i, 0))
        for k in range(1, neighbours.shape[1]):
            j = neighbours[i, k]
            chord, other = unit(minus(read(points, j, 0), read(points, i, 0))), read(normals, j, 0)
            # Mirroring in the chord's bisector carries a normal rightly round a crease and through a thin wall.
            links[i, k] = dot(plus(normal, scaled(chord, dot(normal, chord)), -2.0), other) ** 3
    for sweep in range(200):
        undecided = 0
        for i in range(len(points)):
            total = seen[i]
            for k in range(1, neighbours.shape[1]):
                total += links[i, k] * belief[neighbours[i, k]]
            belief[i] = total / (2 + abs(total))
            undecided += abs(total) < 0.01
        if sweep >= 5 and undecided <= len(points) // 1000:
            break
    for i in range(len(points)):
        belief[i] = 1.0 if belief[i] >= 0 else -1.0
    return belief
