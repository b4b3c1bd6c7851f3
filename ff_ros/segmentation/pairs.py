"""From the network's logits for pairs of pixels to small patches, and to log-odds for pairs of patches."""

import numpy as np

from ff_ros.geometry.union_find import join, root
from ff_ros.geometry.vectors import compiled
from ff_ros.segmentation.network import OFFSETS

TILE = 8  # pixels: no patch is wider, so one wrong pair joins little
SURE_LOGIT = 2.5  # at which neighbouring pixels are one patch
SMALLEST_PATCH = 2  # pixels
MOST_PATCHES = 2000  # the tables of pairs are this square
# The network is surer of joins than real cameras bear out. This is fitted on frames of several of them.
BIAS = -0.5
OFFSET_WEIGHTS = 1 / np.sqrt(np.hypot(*OFFSETS.T))  # distant pixels are judged less well, and there are more of them


def patch_image(foreground: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Patches numbered from 1, from a mask (height, width) and the logits (height, width, offset) of its pairs."""
    patches = _connected(foreground, logits, SURE_LOGIT)
    sizes = np.bincount(patches.ravel())
    sizes[0] = 0
    kept = np.argsort(-sizes, kind="stable")[: min(MOST_PATCHES, np.count_nonzero(sizes >= SMALLEST_PATCH))]
    renumbered = np.zeros(len(sizes), np.int32)
    renumbered[kept] = np.arange(1, len(kept) + 1)
    return renumbered[patches]


def pair_evidence(patches: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each two patches (count, count): the calibrated log-odds that they are one object, and their weight."""
    total, weight = _sums(patches, logits, OFFSETS, OFFSET_WEIGHTS, int(patches.max()) + 1)
    return np.divide(total + BIAS * weight, weight, out=np.zeros_like(weight), where=weight > 0), weight


@compiled
def _connected(foreground: np.ndarray, logits: np.ndarray, least: float) -> np.ndarray:
    """Connected pixels within each tile. The first two offsets are the next column and the next row."""
    height, width = foreground.shape
    parent = np.arange(height * width)
    for row in range(height):
        for column in range(width):
            for offset, (r, c) in enumerate(((row, column + 1), (row + 1, column))):
                inside = r < height and c < width and r // TILE == row // TILE and c // TILE == column // TILE
                if inside and foreground[row, column] and foreground[r, c] and logits[row, column, offset] > least:
                    join(parent, row * width + column, r * width + c)
    patches = np.zeros((height, width), np.int32)
    for row in range(height):
        for column in range(width):
            if foreground[row, column]:
                patches[row, column] = root(parent, row * width + column) + 1
    return patches


@compiled
def _sums(
    patches: np.ndarray, logits: np.ndarray, offsets: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Over the pairs of pixels that span each two patches: the sum of their weighted logits, and of their weights."""
    total, weight = np.zeros((count, count), np.float32), np.zeros((count, count), np.float32)
    for row in range(patches.shape[0]):
        for column in range(patches.shape[1]):
            here = patches[row, column]
            for n in range(len(offsets) if here else 0):
                r, c = row + offsets[n, 0], column + offsets[n, 1]
                if r < patches.shape[0] and 0 <= c < patches.shape[1] and 0 != patches[r, c] != here:
                    total[here, patches[r, c]] += weights[n] * logits[row, column, n]
                    weight[here, patches[r, c]] += weights[n]
    return total + total.T, weight + weight.T
