"""RealDiff's metrics, on point sets in metres."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from ff_ros.completion.agreement import harmonic_mean
from ff_ros.geometry.points import at_most

THRESHOLD_M = 0.01
QUERIES = 4096  # points measured from; all are measured to
EMD_POINTS = 1024  # exact matching is cubic


def distances(points: np.ndarray, to: np.ndarray) -> np.ndarray:
    return cKDTree(to, balanced_tree=False, compact_nodes=False).query(at_most(points, QUERIES))[0]


def precision(guess: np.ndarray, truth: np.ndarray, threshold: float = THRESHOLD_M) -> float:
    return float((distances(guess, truth) < threshold).mean())


def recall(guess: np.ndarray, truth: np.ndarray, threshold: float = THRESHOLD_M) -> float:
    return precision(truth, guess, threshold)


def f1(guess: np.ndarray, truth: np.ndarray, threshold: float = THRESHOLD_M) -> float:
    return harmonic_mean(precision(guess, truth, threshold), recall(guess, truth, threshold))


def chamfer(first: np.ndarray, second: np.ndarray) -> float:
    """The mean distance to the other set, averaged over both directions. Not squared."""
    return float(distances(first, second).mean() + distances(second, first).mean()) / 2


def squared_chamfer(first: np.ndarray, second: np.ndarray) -> float:
    """As both papers' benchmarks have it: the mean squared distances of the two directions, added. All points count."""
    there, back = cKDTree(second).query(first)[0], cKDTree(first).query(second)[0]
    return float(np.square(there).mean() + np.square(back).mean())


def surface_scores(guess: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """F1 at 5 and 10 mm and Chamfer, from one search in each direction."""
    there, back = distances(guess, truth), distances(truth, guess)
    scores = {f"f1_{mm}mm": harmonic_mean((there < mm / 1000).mean(), (back < mm / 1000).mean()) for mm in (5, 10)}
    return scores | {"chamfer_mm": 500 * float(there.mean() + back.mean())}


def emd(first: np.ndarray, second: np.ndarray, most_points: int = EMD_POINTS) -> float:
    """Earth mover's distance: the mean over matched points. The paper writes a sum, but runs code that averages."""
    count = min(len(first), len(second), most_points)
    costs = cdist(at_most(first, count), at_most(second, count))
    return float(costs[linear_sum_assignment(costs)].mean())


def mmd(samples: Sequence[np.ndarray], truths: Sequence[np.ndarray], threshold: float = THRESHOLD_M) -> float:
    """Minimal matching distance as the paper defines it: each truth's best F1 among the samples. Higher is better."""
    return float(np.mean([max(f1(sample, truth, threshold) for sample in samples) for truth in truths]))


def tmd(samples: Sequence[np.ndarray], distance: Callable[[np.ndarray, np.ndarray], float] = chamfer) -> float:
    """Total mutual difference among the completions of one view."""
    return 2 * sum(distance(*pair) for pair in combinations(samples, 2)) / max(len(samples) - 1, 1)


def uhd(partial: np.ndarray, samples: Sequence[np.ndarray]) -> float:
    """The mean, over completions, of how far the farthest measured point is from it."""
    return float(np.mean([cKDTree(sample).query(partial)[0].max() for sample in samples]))
