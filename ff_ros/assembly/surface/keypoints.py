"""The points that vote for poses: patches of surface, and rims, where a break meets the object's skin.

A key is a row of position, axis, break normal, weight and the sample it came from. On a patch the axis is the break
normal itself. On a rim it is the skin's normal, which the two sides of a join share.
"""

from typing import NamedTuple

import numpy as np

from ff_ros.assembly.surface.columns import BREAK, NORMAL, POINT, ROUGHNESS
from ff_ros.assembly.surface.density import cluster_means, poisson_disk
from ff_ros.geometry import transforms
from ff_ros.geometry.vectors import Vector, compiled, dot, minus, plus, read, scaled, unit, write

AXIS, BREAK_NORMAL, WEIGHT, SAMPLE, KEY_COLUMNS = 3, 6, 9, 10, 11
_FULL_ROUGHNESS = 0.12  # rougher samples are no more interesting
_SMALL_PIECE = 1500  # samples; on so few, break is hard to tell from skin, and all can afford a key
_PLAIN_SKIN = 0.012  # an interest
_CREASE_ROUGHNESS = 0.07  # smoother samples are not searched for a crease
_SHARPEST_CREASE, _BLUNTEST_CREASE = -0.9, 0.8  # cosines between the normals of its faces


def interest(samples: np.ndarray) -> np.ndarray:
    """How much each sample is worth looking at, up to 1. Rough skin keeps some, in case it is a break after all."""
    roughness = np.minimum(samples[:, ROUGHNESS] / _FULL_ROUGHNESS, 1)
    return samples[:, BREAK] * (0.3 + 0.7 * roughness) + (1 - samples[:, BREAK]) * (0.004 + 0.2 * roughness)


def patch_keys(samples: np.ndarray, step: float, with_skin: bool = False) -> np.ndarray:
    """Keys about `step` apart, but for the plain skin of a large piece, unless `with_skin`."""
    weights = interest(samples)
    with_skin = with_skin or len(samples) < _SMALL_PIECE
    chosen = np.flatnonzero(with_skin | (weights >= min(_PLAIN_SKIN, np.quantile(weights, 0.97))))
    kept, clusters = poisson_disk(samples[chosen, :3], samples[chosen, 3:6], 0.8 * step, agreement=0.75)
    means = cluster_means(np.column_stack([samples[chosen, :6], weights[chosen]]), clusters)
    normals = transforms.unit(means[:, 3:6])
    fullness = np.minimum(np.bincount(clusters) * len(kept) / len(chosen), 1)
    return np.column_stack([means[:, :3], normals, normals, means[:, 6] * fullness, chosen[kept]]).astype(np.float32)


def rim_keys(creases: np.ndarray, step: float) -> np.ndarray:
    """The keys of `find_creases`, merged until they are about `step` apart."""
    if not len(creases):
        return creases
    keys = creases[np.argsort(-creases[:, WEIGHT], kind="stable")]
    kept, clusters = poisson_disk(keys[:, :3], transforms.unit(np.cross(keys[:, 3:6], keys[:, 6:9])), 0.7 * step)
    means = cluster_means(keys[:, :SAMPLE], clusters)
    weights = means[:, WEIGHT] * np.sqrt(np.bincount(clusters))
    rows = [means[:, :3], transforms.unit(means[:, 3:6]), transforms.unit(means[:, 6:9]), weights, keys[kept, SAMPLE]]
    return np.column_stack(rows).astype(np.float32)


@compiled
def find_creases(samples: np.ndarray, neighbours: np.ndarray, spacing: float) -> np.ndarray:
    """Keys on the line where two faces meet convexly. Intersecting their planes restores an edge that is worn."""
    creases = np.zeros((2 * len(samples), KEY_COLUMNS), np.float32)
    count = 0
    ring = np.zeros(neighbours.shape[1] ** 2, np.int64)
    visited = np.full(len(samples), -1)
    for i in range(len(samples)):
        if samples[i, ROUGHNESS] < _CREASE_ROUGHNESS:
            continue
        first, second = _two_faces(samples, i, ring[: _second_ring(samples, neighbours, i, visited, ring)])
        cosine = dot(first.normal, second.normal)
        is_convex = dot(minus(first.centre, second.centre), minus(first.normal, second.normal)) > 0
        is_even = min(first.weight, second.weight) > 0.2 * max(first.weight, second.weight)
        if not (is_convex and is_even and _SHARPEST_CREASE < cosine < _BLUNTEST_CREASE):
            continue
        to_crease = _nearest_on_both(first, second)
        if dot(to_crease, to_crease) >= 4 * spacing * spacing:
            continue
        purity = (first.agreeing + second.agreeing) / (first.weight + second.weight)
        for skin, broken in ((first, second), (second, first)):  # either face may be the break
            write(creases, count, POINT, plus(read(samples, i, POINT), to_crease, 1.0))
            write(creases, count, AXIS, skin.normal)
            write(creases, count, BREAK_NORMAL, broken.normal)
            likelihood = (0.15 + broken.broken) * (1.3 - skin.broken)
            creases[count, WEIGHT] = min(1 - cosine, 0.7) * purity**4 * likelihood
            creases[count, SAMPLE] = i
            count += 1
    return creases[:count]


class _Face(NamedTuple):
    centre: Vector  # from the sample that is being looked at
    normal: Vector
    weight: float
    broken: float  # the probability that it is a break
    agreeing: float  # the length of its normals' weighted sum, which is `weight` if they all agree


@compiled
def _second_ring(samples: np.ndarray, neighbours: np.ndarray, i: int, visited: np.ndarray, ring: np.ndarray) -> int:
    """Fill `ring` with the neighbours of a sample's neighbours, but for the far side of a wall. Returns their count."""
    normal = read(samples, i, NORMAL)
    size = 0
    for j in neighbours[i]:
        for k in neighbours[j]:
            if visited[k] != i and dot(read(samples, k, NORMAL), normal) > -0.75:
                visited[k] = i
                ring[size] = k
                size += 1
    return size


@compiled
def _two_faces(samples: np.ndarray, i: int, ring: np.ndarray) -> tuple[_Face, _Face]:
    """Two-means on the normals round a sample. The first face starts as its own."""
    own, unlike = read(samples, i, NORMAL), (0.0, 0.0, 0.0)
    for k in ring:
        normal = read(samples, k, NORMAL)
        unlike = plus(unlike, normal, (1 - dot(normal, own)) ** 2)
    apart = minus(own, unit(unlike))
    apart = minus(_face(samples, i, ring, apart).normal, _face(samples, i, ring, scaled(apart, -1.0)).normal)
    return _face(samples, i, ring, apart), _face(samples, i, ring, scaled(apart, -1.0))


@compiled
def _face(samples: np.ndarray, i: int, ring: np.ndarray, towards: Vector) -> _Face:
    """The plane of those samples in the ring whose normals lean `towards`."""
    offsets = normals = (0.0, 0.0, 0.0)
    total, broken = 1e-9, 0.0
    for k in ring:
        normal = read(samples, k, NORMAL)
        weight = min(max(dot(normal, towards), 0.0), 0.7)
        normals = plus(normals, normal, weight)
        offsets = plus(offsets, minus(read(samples, k, POINT), read(samples, i, POINT)), weight)
        broken += weight * samples[k, BREAK]
        total += weight
    return _Face(scaled(offsets, 1 / total), unit(normals), total, broken / total, dot(normals, unit(normals)))


@compiled
def _nearest_on_both(first: _Face, second: _Face) -> Vector:
    cosine = dot(first.normal, second.normal)
    a, b = dot(first.centre, first.normal), dot(second.centre, second.normal)
    return scaled(plus(scaled(first.normal, a - cosine * b), second.normal, b - cosine * a), 1 / (1 - cosine * cosine))
