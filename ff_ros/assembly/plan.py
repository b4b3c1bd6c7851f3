"""An order of placement with straight approaches, found by taking each group apart and reversing the moves."""

from collections.abc import Sequence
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
_ONE_PLACE = 0.5  # two pieces coincide if this fraction of the larger lies on the other, facing the same way
_GRAZE = 1.0  # in spacings: going no deeper than this into another piece is within the error of the scans


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    approach: np.ndarray | None  # the direction of travel, in the assembly's frame; None for a piece that stays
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
    return [step for names in assembly.groups for step in plan_group(assembly, names)]


def plan_group(assembly: Assembly, names: Sequence[str], up: np.ndarray | None = None) -> list[Step]:
    """From the first of `names`. With `up`, in the assembly's frame, no piece comes from below, where a table is."""
    solids = [_Solid(assembly.placements[name]) for name in names]
    is_allowed = _DIRECTIONS @ (np.zeros(3) if up is None else up) >= 0
    moves = _take_apart(solids, assembly.spacing, is_allowed)[::-1]
    return [Step(names[0], None, True), *(Step(names[index], -way, clear) for index, way, clear in moves)]


def _take_apart(solids: list[_Solid], spacing: float, is_allowed: np.ndarray) -> list[tuple[int, np.ndarray, bool]]:
    """The pieces but the first, in an order of removal: each one's index, its way out, and whether that is clear."""
    resistance, coincide = _contacts(solids, spacing)
    left = list(range(len(solids)))
    moves = []
    while len(left) > 1:
        piece, way, hits = _easiest_move(solids, left, resistance, spacing, is_allowed)
        left.remove(piece)
        moves.append((piece, way, hits == 0 and not coincide[piece, left].any()))
    return moves


def _contacts(solids: list[_Solid], spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """How much their contact opposes moving a away from b along d (a, b, d); and which coincide (a, b)."""
    resistance = np.zeros((len(solids), len(solids), len(_DIRECTIONS)), np.float32)
    coincide = np.zeros((len(solids), len(solids)), bool)
    for a, b in combinations(range(len(solids)), 2):
        probes = solids[a].points[: 5 * _PROBES]
        own, other = solids[b].near(probes, 1.5 * spacing)
        facing = np.einsum("nc,nc->n", solids[a].normals[own], solids[b].normals[other])
        into = solids[a].normals[own[facing < -0.7]] @ _DIRECTIONS.T
        resistance[a, b] = np.exp(4 * into).sum(0)
        resistance[b, a] = np.exp(-4 * into).sum(0)
        coincide[a, b] = coincide[b, a] = np.sum(facing > 0.7) > _ONE_PLACE * len(probes)
    return resistance, coincide


def _easiest_move(
    solids: list[_Solid], left: list[int], resistance: np.ndarray, spacing: float, is_allowed: np.ndarray
) -> tuple[int, np.ndarray, float]:
    """Of the pieces that are `left`, one to take out, its direction, and how many of its probes then hit another."""
    among = resistance[np.ix_(left, left)]
    touching = among.sum(2) > 0
    costs = among.sum(1)
    costs /= costs.mean(1, keepdims=True) + 1e-9
    costs[:, ~is_allowed] = np.inf
    parts = connected_components(touching, directed=False)[0]
    best = (left[-1], _DIRECTIONS[is_allowed][0], np.inf)
    for place in 1 + np.argsort(costs[1:].min(1), kind="stable"):
        rest = np.delete(np.arange(len(left)), place)
        if connected_components(touching[np.ix_(rest, rest)], directed=False)[0] > parts:
            continue  # others rest on it, and would have to be placed in mid-air
        for way in _spread(costs[place]):
            hits = _hits(solids[left[place]], [solids[left[index]] for index in rest], way, spacing)
            if hits < best[2]:
                best = (left[place], way, hits)
            if hits == 0:
                return best
    return best


def _spread(costs: np.ndarray) -> list[np.ndarray]:
    """The cheapest directions that are well apart from each other."""
    ways = []
    costs = costs.copy()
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
