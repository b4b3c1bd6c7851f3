"""Patches of a few samples each, and what tells those of a break from those of the skin.

No feature changes when the piece is rotated or scaled. Each is also averaged ever farther along its face, but never
round an edge: a face is all break or all skin.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from ff_ros.assembly.surface.columns import AREA, LEAN, NORMAL, ROUGHNESS, SCATTER
from ff_ros.assembly.surface.density import cluster_means, nearest_neighbours, poisson_disk
from ff_ros.assembly.surface.grid import NearestGrid, thickness_below
from ff_ros.geometry.transforms import unit
from ff_ros.geometry.vectors import compiled, dot, read

RADIUS = 2.0  # spacings
_NEIGHBOURS = 8
_SAME_FACE = 0.75  # the cosine between two normals
_EDGE = 0.1  # averaging fades as the cosine between two patches' normals falls by this much
_SPREADING_STEPS = (2, 6, 20)  # of averaging, each after the last
_HULL_POINTS = 300
_LOCAL = 15
FEATURES = _LOCAL * (3 + len(_SPREADING_STEPS)) + 4


class SurfacePatches(NamedTuple):
    of_sample: np.ndarray  # (samples,) the patch that each belongs to
    points: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3)
    thickness: np.ndarray  # (n,) of the piece below; 0 where the far side was not scanned
    areas: np.ndarray  # (n,)
    neighbours: np.ndarray  # (n, k), each patch itself first
    weights: np.ndarray  # (n, k) for averaging along a face; each row sums to 1

    def averaging(self) -> csr_matrix:
        count, per_patch = self.neighbours.shape
        return csr_matrix(
            (self.weights.ravel(), self.neighbours.ravel(), np.arange(count + 1) * per_patch), (count, count)
        )

    def smooth_normals(self) -> np.ndarray:
        """(n, 3), averaged over three rings of patches."""
        averaging = self.averaging()
        return unit(averaging @ (averaging @ (averaging @ self.normals)))


def find_patches(samples: np.ndarray, neighbours: np.ndarray, spacing: float, grid: NearestGrid) -> SurfacePatches:
    kept, of_sample = poisson_disk(samples[:, :3], samples[:, 3:6], RADIUS * spacing, _SAME_FACE)
    means = cluster_means(samples[:, [0, 1, 2, 3, 4, 5, AREA]], of_sample).astype(np.float32)
    points, normals = means[:, :3], unit(means[:, 3:6])
    # Normals count in the distance, so that a narrow break's neighbours lie along it and not on the skin beside it.
    near = nearest_neighbours(np.hstack([points / spacing, 2 * RADIUS * normals]), _NEIGHBOURS)
    facing = np.einsum("nkc,nc->nk", normals[near], normals)
    sizes = np.bincount(of_sample).astype(np.float32)
    weights = np.exp((facing - 1) / _EDGE) * sizes[near]
    weights /= weights.sum(1, keepdims=True)
    thickness = thickness_below(grid, samples, neighbours, kept)
    return SurfacePatches(of_sample, points, normals, thickness, means[:, 6] * sizes, near, weights)


def patch_features(patches: SurfacePatches, samples: np.ndarray, neighbours: np.ndarray, spacing: float) -> np.ndarray:
    """(patches, FEATURES), each of order 1."""
    averaging = patches.averaging()
    sizes = np.bincount(patches.of_sample)
    texture = cluster_means(_texture(samples, neighbours, spacing), patches.of_sample)
    local = np.column_stack([texture, *_relief(patches, averaging), *_place(patches, sizes, spacing)])
    scales = [local.astype(np.float32)]
    for steps in _SPREADING_STEPS:
        spread = scales[-1]
        for _ in range(steps):
            spread = averaging @ spread
        scales.append(spread)
    extents = patches.points.std(0) + 0.1 * spacing
    whole = [*np.quantile(scales[2], (0.15, 0.85), axis=0), np.log(extents / spacing) - 2, [np.log(len(sizes)) / 2 - 3]]
    return np.hstack([*scales, np.tile(np.concatenate(whole), (len(sizes), 1))], dtype=np.float32)


@compiled
def _texture(samples: np.ndarray, neighbours: np.ndarray, spacing: float) -> np.ndarray:
    """(samples, 6): how each sample differs from its neighbours, with and without those beyond an edge."""
    texture = np.empty((len(samples), 6), np.float32)
    for i in range(len(samples)):
        normal, lean = read(samples, i, NORMAL), read(samples, i, LEAN)
        least, total, alike = 1.0, 0.0, 1e-3
        for j in neighbours[i]:
            bend = max(1 - dot(normal, read(samples, j, NORMAL)), 0.0)
            least = min(least, bend)
            if bend < 1 - _SAME_FACE:
                total += bend
                alike += 1
        texture[i, 0] = np.log(least + 3e-7) / 4 + 2
        texture[i, 1] = np.log(total / alike + 1e-6) / 4 + 1.5
        texture[i, 2] = np.log(samples[i, ROUGHNESS] + 1e-4) / 3 + 1.5
        texture[i, 3] = np.log(samples[i, SCATTER] / spacing + 1e-3) / 2 + 2
        texture[i, 4] = 3 * np.sqrt(dot(lean, lean))
        texture[i, 5] = 3 * (1 - alike / neighbours.shape[1])
    return texture


def _relief(patches: SurfacePatches, averaging: csr_matrix) -> list[np.ndarray]:
    """How far normals stray from their average, near and wide. An even curve leaves little."""
    near = unit(averaging @ patches.normals)
    wide = unit(averaging @ (averaging @ (averaging @ near)))
    strays = [np.linalg.norm(difference, axis=1) for difference in (patches.normals - near, near - wide)]
    return [np.log(stray + 3e-4) / 2 + 2 for stray in strays]


def _place(patches: SurfacePatches, sizes: np.ndarray, spacing: float) -> list[np.ndarray]:
    """Where on the piece each patch is: a sherd's skin has a thin wall below it, and its break the whole sherd."""
    points, normals, thickness = patches.points, patches.normals, patches.thickness
    is_closed = thickness > 0
    usual = np.median(thickness[is_closed]) if is_closed.any() else spacing
    radius = np.sqrt(np.square(points).sum(1).mean()) + spacing
    heights = np.einsum("nc,nc->n", points, normals)
    below_hull = (normals @ points[:_HULL_POINTS].T).max(1) - heights
    orientations = (normals.T * sizes) @ normals / sizes.sum()
    return [
        2 * is_closed - 1.0,
        np.log(thickness / usual + 0.1) * is_closed,
        (np.log(thickness / spacing + 0.3) / 2 - 1) * is_closed,
        np.log(np.maximum(below_hull, 0) / radius + 0.01) / 2 + 1,
        heights / radius,
        3 * np.einsum("nc,nc->n", normals @ orientations, normals) - 1,
        2 * np.abs(normals[:, 0]) - 1,  # the first axis is the piece's thinnest
    ]
