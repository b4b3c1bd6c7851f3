"""The points that vote for poses: patches of surface, and rims, where a break meets the object's skin.

A key is a row of position, axis, break normal, weight and the sample it came from. On a patch the axis is the break
normal itself. On a rim it is the skin's normal, which the two sides of a join share.
"""

import numpy as np

from ff_ros.assembly.compiled import compiled, dot, minus, plus, read, scaled, unit, write
from ff_ros.assembly.surfaces import NORMAL, POINT, ROUGHNESS
from ff_ros.assembly.thinning import cluster_means, thin
from ff_ros.geometry import transforms

AXIS, BREAK_NORMAL, WEIGHT, SAMPLE, KEY_COLUMNS = 3, 6, 9, 10, 11


def interest(roughness: np.ndarray) -> np.ndarray:
    """How much a sample is worth looking at: breaks are rough, or at least near a crease, and skin is smooth."""
    return 0.004 + np.minimum(roughness, 0.12)


def patch_keys(samples: np.ndarray, step: float) -> np.ndarray:
    kept, clusters = thin(samples[:, :3], samples[:, 3:6], 0.8 * step, agreement=0.75)
    means = cluster_means(samples[:, [0, 1, 2, 3, 4, 5, ROUGHNESS]], clusters)
    normals = transforms.unit(means[:, 3:6])
    weights = interest(means[:, 6]) * np.minimum(np.bincount(clusters) * len(kept) / len(samples), 1)
    return np.column_stack([means[:, :3], normals, normals, weights, kept]).astype(np.float32)


def rim_keys(creases: np.ndarray, step: float) -> np.ndarray:
    """Either face of a crease may be the break, so each crease point gives two keys."""
    if not len(creases):
        return creases
    keys = np.concatenate([creases, creases[:, [0, 1, 2, 6, 7, 8, 3, 4, 5, WEIGHT, SAMPLE]]])
    keys = keys[np.argsort(-keys[:, WEIGHT], kind="stable")]
    kept, clusters = thin(keys[:, :3], transforms.unit(np.cross(keys[:, 3:6], keys[:, 6:9])), 0.7 * step)
    means = cluster_means(keys[:, :SAMPLE], clusters)
    weights = means[:, WEIGHT] * np.sqrt(np.bincount(clusters))
    rows = [means[:, :3], transforms.unit(means[:, 3:6]), transforms.unit(means[:, 6:9]), weights, keys[kept, SAMPLE]]
    return np.column_stack(rows).astype(np.float32)


@compiled
def find_creases(samples: np.ndarray, neighbours: np.ndarray, spacing: float) -> np.ndarray:
    """Keys on the line where two faces meet convexly. Intersecting their planes restores an edge that is worn."""
    creases, count = np.zeros((len(samples), KEY_COLUMNS), np.float32), 0
    ring = np.zeros(neighbours.shape[1] ** 2, np.int64)
    visited = np.full(len(samples), -1)
    for i in range(len(samples)):
        if samples[i, ROUGHNESS] < 0.07:
            continue
        point, first = read(samples, i, POINT), read(samples, i, NORMAL)
        size, second = 0, (0.0, 0.0, 0.0)
        for j in neighbours[i]:
            for k in neighbours[j]:
                normal = read(samples, k, NORMAL)
                if visited[k] != i and dot(normal, first) > -0.75:
                    visited[k], ring[size], size = i, k, size + 1
                    second = plus(second, normal, (1 - dot(normal, first)) ** 2)
        second = unit(second)
        on_first = on_second = first_sum = second_sum = (0.0, 0.0, 0.0)
        firsts = seconds = 0.0
        for _ in range(2):  # two-means on the normals
            on_first = on_second = first_sum = second_sum = (0.0, 0.0, 0.0)
            firsts = seconds = 1e-9
            for k in ring[:size]:
                normal, offset = read(samples, k, NORMAL), minus(read(samples, k, POINT), point)
                preference = dot(normal, first) - dot(normal, second)
                weight = min(abs(preference), 0.7)
                if preference > 0:
                    first_sum, on_first = plus(first_sum, normal, weight), plus(on_first, offset, weight)
                    firsts += weight
                else:
                    second_sum, on_second = plus(second_sum, normal, weight), plus(on_second, offset, weight)
                    seconds += weight
            first, second = unit(first_sum), unit(second_sum)
        on_first, on_second, cosine = scaled(on_first, 1 / firsts), scaled(on_second, 1 / seconds), dot(first, second)
        convex = dot(minus(on_first, on_second), minus(first, second)) > 0
        if not (convex and -0.9 < cosine < 0.8 and min(firsts, seconds) > 0.2 * max(firsts, seconds)):
            continue
        a, b = dot(on_first, first), dot(on_second, second)
        shift = scaled(plus(scaled(first, a - cosine * b), second, b - cosine * a), 1 / (1 - cosine * cosine))
        if dot(shift, shift) < 4 * spacing * spacing:
            write(creases, count, POINT, plus(point, shift, 1.0))
            write(creases, count, AXIS, first)
            write(creases, count, BREAK_NORMAL, second)
            purity = (dot(first_sum, first) + dot(second_sum, second)) / (firsts + seconds)
            creases[count, WEIGHT], creases[count, SAMPLE] = min(1 - cosine, 0.7) * purity**4, i
            count += 1
    return creases[:count]
