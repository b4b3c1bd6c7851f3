"""Patches into objects by average linkage, which one leak cannot sway.

Two clusters' log-odds of being one object are the weighted mean over their pairs of patches. The likeliest two merge,
while their odds are over 1.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ff_ros.geometry.union_find import root
from ff_ros.geometry.vectors import compiled, inlined

UNLINKED_LOG_ODDS = -4.0  # of two clusters about which nothing is known
UNLINKED_WEIGHT = 0.5
NEVER = -1e9  # log-odds; compiled loops take no infinity


class Clusters(NamedTuple):
    """A cluster has the number of one of its patches. All arrays are (patches,)."""

    of_patch: np.ndarray
    foreign: np.ndarray  # of a cluster: the fraction that is expected to be another object's
    missing: np.ndarray  # and the fraction of its object that is expected to lie in another cluster


def clustered(log_odds: np.ndarray, weight: np.ndarray, sizes: np.ndarray) -> Clusters:
    """From symmetric tables (patches, patches), and the patches' sizes. Patch 0 is left alone."""
    tables = np.zeros((*weight.shape, 2), np.float32)  # sums over pairs, so that merging is adding
    tables[..., 0], tables[..., 1] = log_odds * weight, weight
    sizes = sizes.clip(1).astype(np.float32)
    of_patch, foreign, rival, rival_log_odds = _merged(tables, sizes)
    return Clusters(of_patch, foreign / sizes, expit(rival_log_odds) * sizes[rival] / (sizes + sizes[rival]))


@inlined
def _log_odds(tables: np.ndarray, first: int, second: int) -> float:
    total, weight = tables[first, second, 0], tables[first, second, 1]
    return (total + UNLINKED_WEIGHT * UNLINKED_LOG_ODDS) / (weight + UNLINKED_WEIGHT)


@compiled
def _best_partner(tables: np.ndarray, parent: np.ndarray, cluster: int) -> tuple[int, float]:
    partner, best = 0, NEVER
    for other in range(1, len(parent)):
        if parent[other] == other and other != cluster:
            log_odds = _log_odds(tables, cluster, other)
            if log_odds > best:
                partner, best = other, log_odds
    return partner, best


@compiled
def _merged(tables: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each patch's cluster. For each cluster: the expected size of its worst merge's error, its best partner, and
    their log-odds. `tables` and `sizes` end as the clusters'.
    """
    count = len(sizes)
    parent, partner = np.arange(count), np.zeros(count, np.int64)
    best, foreign = np.full(count, NEVER), np.zeros(count)
    for patch in range(1, count):
        partner[patch], best[patch] = _best_partner(tables, parent, patch)
    while best.max() > 0:
        keeper = int(best.argmax())
        gone = partner[keeper]
        error = min(sizes[keeper], sizes[gone]) / (1 + np.exp(best[keeper]))
        foreign[keeper] = max(foreign[keeper], foreign[gone], error)
        parent[gone], best[gone] = keeper, NEVER
        sizes[keeper] += sizes[gone]
        for other in range(1, count):
            for table in range(2 if parent[other] == other else 0):
                tables[keeper, other, table] += tables[gone, other, table]
                tables[other, keeper, table] = tables[keeper, other, table]
        # A pair that has become likelier is found from the keeper's side.
        for other in range(1, count):
            if parent[other] == other and (partner[other] == gone or partner[other] == keeper):
                partner[other], best[other] = _best_partner(tables, parent, other)
    for patch in range(count):
        parent[patch] = root(parent, patch)
    return parent, foreign, partner, best
