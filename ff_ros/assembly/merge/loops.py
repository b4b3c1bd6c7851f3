"""Three joins that close a loop. Each may be doubtful on its own, but wrong ones seldom agree."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ff_ros.assembly.fit.bodies import MergedBody
from ff_ros.assembly.merge.candidates import Candidate, Pool
from ff_ros.assembly.search.matching import pose_coordinates

_CLOSED = 0.6  # the distance between two poses' coordinates: a rotation of 6 degrees


def best_loop(pool: Pool, candidates: Sequence[Candidate]) -> list[Candidate]:
    """The three candidates with the highest summed log-odds that close a loop, the likeliest first; or none."""
    joins: dict[MergedBody, dict[MergedBody, list[Candidate]]] = defaultdict(lambda: defaultdict(list))
    for candidate in candidates:
        moving, fixed = pool.sides(candidate)
        joins[moving][fixed].append(candidate)
    loops = []
    for a, partners in list(joins.items()):
        for pair in combinations(partners, 2):
            for b, c in (pair, pair[::-1]):
                if c in joins[b]:
                    loops += _closed((a, b, c), partners[b], joins[b][c], partners[c])
    best = max(loops, key=lambda loop: sum(join.log_odds for join in loop), default=[])
    return sorted(best, key=lambda join: -join.log_odds)


def _closed(
    bodies: tuple[MergedBody, MergedBody, MergedBody],
    a_to_b: list[Candidate],
    b_to_c: list[Candidate],
    a_to_c: list[Candidate],
) -> list[list[Candidate]]:
    a, b, c = bodies
    b_from_a = np.array([join.pose(a, b) for join in a_to_b])
    c_from_b = np.array([join.pose(b, c) for join in b_to_c])
    by_way_of_b = pose_coordinates(a, (c_from_b @ b_from_a[:, None]).reshape(-1, 4, 4))
    direct = pose_coordinates(a, np.array([join.pose(a, c) for join in a_to_c]))
    misfits = np.linalg.norm(by_way_of_b[:, None] - direct, axis=2).reshape(len(a_to_b), len(b_to_c), -1)
    return [[a_to_b[i], b_to_c[j], a_to_c[k]] for i, j, k in np.argwhere(misfits < _CLOSED)]
