"""An order of placement with straight approaches, found by taking each group apart and reversing the moves."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from ff_ros.assembly.result import Assembly, Placement
from ff_ros.geometry.transforms import apply, unit

_DIRECTIONS = unit(np.random.default_rng(0).normal(size=(400, 3)))
_TRIED = 3  # directions swept for each piece
_PROBES = 300
_GRAZE = 1.0  # in spacings: going no deeper than this into another piece is within the error of the scans


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    approach: np.ndarray | None  # the direction of travel, in the assembly's frame; None for a group's first piece
    clear: bool  # False if even the best approach runs into a piece already placed: the group interlocks


class _Solid:
    def __init__(self, placement: Placement) -> None:
        self.points = apply(placement.pose, placement.cloud[:, :3])
        self.normals = placement.cloud[:, 3:] @ placement.pose[:3, :3].T
        self.tree = cKDTree(self.points, balanced_tree=False)

    def near(self, points: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """Which points are within reach of the surface, and their nearest samples."""
        boxed = np.flatnonzero(((points > self.tree.mins - reach) & (points < self.tree.maxes + reach)).all(1))
        distances, nearest = self.tree.query(points[boxed], distance_upper_bound=reach)
        return boxed[np.isfinite(distances)], nearest[np.isfinite(distances)]


def plan_placement(assembly: Assembly) -> list[Step]:
    """Group by group, the largest piece first. Only the group's own pieces count as obstacles."""
    steps = []
    for names in assembly.groups:
        solids = [_Solid(assembly.placements[name]) for name in names]
        steps += [Step(names[0], None, True)]
        steps += [Step(names[index], -way, clear) for index, way, clear in _take_apart(solids, assembly.spacing)[::-1]]
    return steps


def _take_apart(solids: list[_Solid], spacing: float) -> list[tuple[int, np.ndarray, bool]]:
    # resistance[a, b, d]: how much of their contact opposes moving a away from b along direction d.
    resistance = np.zeros((len(solids), len(solids), len(_DIRECTIONS)), np.float32)
    for a, b in combinations(range(len(solids)), 2):
        own, other = solids[b].near(solids[a].points[: 5 * _PROBES], 1.5 * spacing)
        opposed = np.einsum("nc,nc->n", solids[a].normals[own], solids[b].normals[other]) < -0.7
        into = solids[a].normals[own[opposed]] @ _DIRECTIONS.T
        resistance[a, b], resistance[b, a] = (np.exp(4 * sign * into).sum(0) for sign in (1, -1))
    touching, left, moves = resistance.sum(2) > 0, list(range(len(solids))), []
    while len(left) > 1:
        costs = resistance[np.ix_(left, left)].sum(1)
        costs /= costs.mean(1, keepdims=True) + 1e-9
        parts = connected_components(touching[np.ix_(left, left)], directed=False)[0]
        best = (np.inf, left[-1], _DIRECTIONS[0])
        for place in 1 + np.argsort(costs[1:].min(1), kind="stable"):
            rest = left[:place] + left[place + 1 :]
            if connected_components(touching[np.ix_(rest, rest)], directed=False)[0] > parts:
                continue  # others rest on it, and would have to be placed in mid-air
            for way in _spread(costs[place]):
                hits = _hits(solids[left[place]], [solids[index] for index in rest], way, spacing)
                best = min(best, (hits, left[place], way), key=lambda move: move[0])
                if best[0] == 0:
                    break
            if best[0] == 0:
                break
        moves.append((best[1], best[2], best[0] == 0))
        left.remove(best[1])
    return moves


def _spread(costs: np.ndarray) -> list[np.ndarray]:
    """The cheapest directions that are well apart from each other."""
    ways, costs = [], costs.copy()
    for _ in range(_TRIED):
        ways.append(_DIRECTIONS[costs.argmin()])
        costs[_DIRECTIONS @ ways[-1] > 0.9] = np.inf
    return ways


def _hits(moving: _Solid, obstacles: list[_Solid], way: np.ndarray, spacing: float) -> int:
    """How many probes enter an obstacle as the piece leaves along `way`, beyond one in a hundred."""
    probes = moving.points[np.argsort(moving.normals @ way < -0.3, kind="stable")[:_PROBES]]  # the side that leads
    hit = np.zeros(len(probes), bool)
    for obstacle in obstacles:
        farthest = (obstacle.points @ way).max() - (probes @ way).min()
        distances = np.arange(2 * spacing, farthest + spacing, 1.5 * spacing)
        path = (probes + distances[:, None, None] * way).reshape(-1, 3)
        close, nearest = obstacle.near(path, 3 * spacing)
        offsets = path[close] - obstacle.points[nearest]
        depths = -np.einsum("nc,nc->n", offsets, obstacle.normals[nearest])
        hit[close[(depths > _GRAZE * spacing) & (depths > 0.8 * np.linalg.norm(offsets, axis=1))] % len(probes)] = True
    return max(int(hit.sum()) - len(probes) // 100, 0)
