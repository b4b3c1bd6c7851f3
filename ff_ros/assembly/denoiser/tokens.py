"""Tokens: small frames on a piece's surface, each with a polar map of the surface round it.

Lengths in a map are fractions of its `reach`, and directions are the token's own, so no rotation or scale changes it.
"""

import math
from typing import NamedTuple

import numpy as np

from ff_ros.assembly.fit.bodies import weighted_order
from ff_ros.assembly.surface.columns import AREA, BREAK, NORMAL, POINT
from ff_ros.assembly.surface.density import cluster_means, poisson_disk
from ff_ros.geometry import transforms
from ff_ros.geometry.vectors import compiled, cross, dot, inlined, minus, perpendicular, plus, read, unit

# An outline is a piece as the denoiser takes it: rows of position, normal, spacing and the probability of break.
SPACING, BROKEN = 6, 7

SECTORS, RINGS = 12, 5
# A map has three layers: surface that faces the token's way; the rest; and skin, in the sector that it faces.
_FACING, _AVERTED, _SKIN, _LAYERS = 0, 1, 2, 3
_MEANS = 6  # in a cell of a layer, after its area
CHANNELS = RINGS * _LAYERS * (1 + _MEANS)  # of a sector

REACH = 0.7  # of the root of the area of the smaller of two pieces
# These are fractions of the reach.
STEP = 0.09  # the least distance between two tokens
_GRAIN = 0.045  # samples closer than this are averaged
_SMOOTHING = 0.11  # the radius over which a token's normal is averaged

_SKIN_WEIGHT = 0.04  # of a token on the skin, against one on a break: the break network can be wrong
_INNERMOST = 0.25  # the root of the first ring's radius; the rings are evenly spaced in that root


class Tokens(NamedTuple):
    frames: np.ndarray  # (n, 4, 4) piece from token, with z along the normal and lengths in reaches
    surface: np.ndarray  # (m, 8) the outline that their maps are drawn from, in reaches

    def maps(self) -> np.ndarray:
        """(n, SECTORS, CHANNELS), each of order 1."""
        return _polar_maps(self.frames, self.surface).reshape(-1, SECTORS, CHANNELS)


def outline_of(samples: np.ndarray, most: int) -> np.ndarray:
    """(n, 8), from at `most` so many of a body's samples."""
    rows = samples[:: math.ceil(len(samples) / most)]
    spacings = np.sqrt(rows[:, AREA] * len(samples) / len(rows))
    return np.column_stack([rows[:, :6], spacings, rows[:, BREAK]])


def reach_of(outline: np.ndarray) -> float:
    """The reach at which to compare this piece with a larger one."""
    return REACH * float(np.linalg.norm(outline[:, SPACING]))


def place_tokens(outline: np.ndarray, reach: float, most: int, rng: np.random.Generator) -> Tokens:
    """At `most` so many, on breaks rather than on the skin."""
    rows = outline.astype(np.float32)
    rows[:, [0, 1, 2, SPACING]] /= reach
    clusters = poisson_disk(rows[:, :3], rows[:, 3:6], _GRAIN, agreement=0.8)[1]
    surface = cluster_means(rows, clusters).astype(np.float32)
    surface[:, 3:6] = transforms.unit(surface[:, 3:6])
    surface[:, SPACING] = np.sqrt(np.bincount(clusters, rows[:, SPACING] ** 2))

    ranked = surface[weighted_order(_SKIN_WEIGHT + surface[:, BROKEN] ** 2, rng)]
    sites = ranked[poisson_disk(ranked[:, :3], ranked[:, 3:6], STEP, agreement=0.5)[0][:most]]
    return Tokens(_frames(sites, surface), surface)


@compiled
def _frames(sites: np.ndarray, surface: np.ndarray) -> np.ndarray:
    frames = np.zeros((len(sites), 4, 4), np.float32)
    for i in range(len(sites)):
        point, own = read(sites, i, POINT), read(sites, i, NORMAL)
        total = (1e-6 * own[0], 1e-6 * own[1], 1e-6 * own[2])
        radius = _SMOOTHING + sites[i, SPACING]
        for j in range(len(surface)):
            offset = minus(read(surface, j, POINT), point)
            nearness = 1 - dot(offset, offset) / radius**2
            if nearness > 0:
                normal = read(surface, j, NORMAL)
                alike = max(dot(normal, own) - 0.3, 0.0) * (1.2 - abs(surface[j, BROKEN] - sites[i, BROKEN]))
                total = plus(total, normal, nearness * alike * surface[j, SPACING] ** 2)
        z = unit(total)
        x = perpendicular(z)
        y = cross(z, x)
        for row in range(3):
            frames[i, row, 0], frames[i, row, 1], frames[i, row, 2], frames[i, row, 3] = (
                x[row],
                y[row],
                z[row],
                point[row],
            )
        frames[i, 3, 3] = 1
    return frames


@compiled
def _polar_maps(frames: np.ndarray, surface: np.ndarray) -> np.ndarray:
    """(n, SECTORS, RINGS, layers, 1 + means): how full each cell is, and the means of what fell into it."""
    maps = np.empty((len(frames), SECTORS, RINGS, _LAYERS, 1 + _MEANS), np.float32)
    sums = np.empty((SECTORS, RINGS + 1, _LAYERS, 1 + _MEANS), np.float32)
    for i in range(len(frames)):
        sums[:] = 0
        axes = frames[i].T
        x, y, z, origin = read(axes, 0, 0), read(axes, 1, 0), read(axes, 2, 0), read(axes, 3, 0)
        for j in range(len(surface)):
            offset = minus(read(surface, j, POINT), origin)
            if 1e-8 < dot(offset, offset) < 1:
                normal = read(surface, j, NORMAL)
                place = (dot(offset, x), dot(offset, y), dot(offset, z))
                facing = (dot(normal, x), dot(normal, y), dot(normal, z))
                _add_sample(sums, place, facing, surface[j, SPACING] ** 2, np.float64(surface[j, BROKEN]))
        for ring in range(RINGS):
            root = _INNERMOST + (1 - _INNERMOST) * ring / RINGS
            flat = 4 * math.pi * root**3 * (1 - _INNERMOST) / (RINGS * SECTORS)  # the area that a plane would give
            for sector in range(SECTORS):
                for layer in range(_LAYERS):
                    area = sums[sector, ring, layer, 0]
                    maps[i, sector, ring, layer, 0] = 3 * area / (area + flat) - 1
                    for mean in range(1, 1 + _MEANS):
                        maps[i, sector, ring, layer, mean] = 2 * sums[sector, ring, layer, mean] / (area + 0.05 * flat)
    return maps


@inlined
def _add_sample(sums: np.ndarray, place: tuple, normal: tuple, area: float, broken: float) -> None:
    """One sample, given in the token's frame."""
    distance = math.sqrt(dot(place, place))
    ring = max(math.sqrt(distance) - _INNERMOST, 0.0) * RINGS / (1 - _INNERMOST)
    rise, off_plane = place[2] / distance, dot(place, normal) / distance
    is_facing = min(max(2 * normal[2] - 0.4, 0.0), 1.0)

    sector, cosine, sine = _bearing(place[0], place[1])
    outwards, sideways = normal[0] * cosine + normal[1] * sine, normal[1] * cosine - normal[0] * sine
    if is_facing > 0:
        means = (2 * rise, 2 * outwards, 2 * sideways, normal[2], broken, 2 * off_plane)
        _spread(sums, sector, ring, _FACING, area * is_facing, means)
    if is_facing < 1:
        means = (rise, outwards, sideways, normal[2], broken, off_plane)
        _spread(sums, sector, ring, _AVERTED, area * (1 - is_facing), means)

    # The skin that runs on across a join faces the same way on both sides, wherever it lies.
    sector, cosine, sine = _bearing(normal[0], normal[1])
    outwards, sideways = (
        (place[0] * cosine + place[1] * sine) / distance,
        (place[1] * cosine - place[0] * sine) / distance,
    )
    means = (rise, outwards, sideways, 2 * normal[2], broken, 2 * off_plane)
    _spread(sums, sector, ring, _SKIN, area * (1 - normal[2] ** 2) * (1 - 0.8 * broken), means)


@compiled
def _bearing(x: float, y: float) -> tuple[float, float, float]:
    """A direction's place among the sectors, from SECTORS / 2 up, by a polynomial; and its cosine and sine."""
    shrink = 1 / math.sqrt(x * x + y * y + 1e-12)
    x, y = x * shrink, y * shrink
    sine = min(abs(x), abs(y))
    angle = sine * (1 + 0.215 * sine * sine)
    angle = angle if abs(y) < abs(x) else math.pi / 2 - angle
    angle = angle if x > 0 else math.pi - angle
    return SECTORS * (1 + math.copysign(angle, y) / (2 * math.pi)), x, y


@inlined
def _spread(sums: np.ndarray, sector: float, ring: float, layer: int, area: float, means: tuple) -> None:
    """Share a sample between the four cells round it."""
    for s in range(2):
        for r in range(2):
            weight = area * abs(1 - s - sector % 1) * abs(1 - r - ring % 1)
            row, column = np.uint32(int(sector) + s) % SECTORS, np.uint32(min(int(ring) + r, RINGS))
            sums[row, column, layer, 0] += weight
            for mean in range(_MEANS):
                sums[row, column, layer, 1 + mean] += weight * means[mean]
