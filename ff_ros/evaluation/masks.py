"""Scoring instance masks against true ones. Only pixels with depth count."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

RIGHT_F = 0.75  # the F-measure over pixels at which a mask is its object's


@dataclass(frozen=True)
class MaskScores:
    overlap: float  # the F-measure over all objects' pixels
    found: float  # the fraction of the true objects that have a right mask
    spurious: int  # masks that are paired with no object
    right: set[int]  # the labels of the right masks


def score_masks(labels: np.ndarray, truth: np.ndarray, depth: np.ndarray) -> MaskScores:
    """Masks and true objects are paired one to one. All are (height, width)."""
    (names, ours), (_, theirs) = (
        np.unique(np.append(image[depth > 0], 0), return_inverse=True) for image in (labels, truth)
    )
    table = np.zeros((theirs.max() + 1, len(names)))
    np.add.at(table, (theirs, ours), 1)
    shared, true_sizes, sizes = table[1:, 1:], table[1:].sum(1), table[:, 1:].sum(0)
    f = 2 * shared / (true_sizes[:, None] + sizes)
    pairs = linear_sum_assignment(f, maximize=True)
    right = set(names[1:][pairs[1][f[pairs] >= RIGHT_F]].tolist())
    return MaskScores(
        overlap=2 * shared[pairs].sum() / total if (total := true_sizes.sum() + sizes.sum()) else 1.0,
        found=len(right) / len(true_sizes) if len(true_sizes) else 1.0,
        spurious=len(sizes) - int(np.count_nonzero(f[pairs])),
        right=right,
    )
