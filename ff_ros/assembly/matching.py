"""Poses proposed by geometry: votes along breaks and rims, sifted by ever more careful ICP."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ff_ros.assembly.alignment import align
from ff_ros.assembly.bodies import Body, Trial, weighted_order
from ff_ros.assembly.contact import SEARCH
from ff_ros.assembly.keypoints import WEIGHT
from ff_ros.assembly.searcher import Searcher
from ff_ros.assembly.voting import MOST_KEYS, mould_of

_KEYS = 700  # that the smaller body's open area should hold
_TABLE_KEYS = 1250
_FEWEST_SAMPLES = 15  # of its partner's; a body with less area has no pairs to vote with
_VOTERS = 60
_STEP_RATIO = 1.6  # steps are powers of this, so that many pairs of bodies share a table
_FINENESS = (1.0, 2.5, 0.4, 5.0)  # by round
_USUAL_PAIRS = 20
_KEPT = 3


class GeometricProposer:
    """Matches every pair of bodies. As they grow fewer, each pair gets more effort, at other scales."""

    def __init__(self, effort: float, seed: int, searcher: Searcher) -> None:
        self.effort, self.seed, self.searcher = effort, seed, searcher

    def __call__(self, bodies: Sequence[Body], number: int) -> list[Trial]:
        bodies = sorted(bodies, key=lambda body: -body.open_area)
        effort = self.effort * float(
            np.clip(math.sqrt(_USUAL_PAIRS / math.comb(len(bodies), 2)) * min(1 + number, 3), 0.6, 5)
        )
        fineness = _FINENESS[number % len(_FINENESS)]

        pairs = [(moving, fixed) for fixed, moving in combinations(bodies, 2)]
        pairs = [(moving, fixed) for moving, fixed in pairs if moving.area > _FEWEST_SAMPLES * fixed.spacing**2]
        return propose(pairs, effort, fineness, (self.seed, number), self.searcher)


def propose(
    pairs: Sequence[tuple[Body, Body]], effort: float, fineness: float, seed: tuple[int, ...], searcher: Searcher
) -> list[Trial]:
    """For each pair of moving and fixed body, a few distinct poses, roughly aligned."""

    def chosen(body: Body, step: float, patches: bool, partner: Body) -> np.ndarray:
        keys, rng = body.keys(step, patches), np.random.default_rng([*seed, body.members[0], partner.members[0]])
        return keys[weighted_order(keys[:, WEIGHT], rng)[: min(round(_TABLE_KEYS * max(effort, 1) ** 0.3), MOST_KEYS)]]

    def elect(fixed: Body, step: float, patches: bool) -> dict[Body, np.ndarray]:
        mould = mould_of(chosen(fixed, step, patches, fixed), patches)
        ballots = [chosen(moving, step, patches, fixed) for moving in movers[fixed, step]]
        return dict(zip(movers[fixed, step], searcher.vote(mould, step, ballots, round(_VOTERS * effort)), strict=True))

    steps, movers = {pair: _step_for(*pair, fineness) for pair in pairs}, defaultdict(list)
    for (moving, fixed), step in steps.items():
        movers[fixed, step].append(moving)
    elections = [(*key, patches) for key in movers for patches in (True, False)]
    voted = dict(zip(elections, searcher.each(lambda each: elect(*each), elections), strict=True))
    trials = [
        Trial(moving, fixed, np.concatenate([voted[fixed, step, patches][moving] for patches in (True, False)]))
        for (moving, fixed), step in steps.items()
    ]
    errors = [step / max(moving.spacing, fixed.spacing) for (moving, fixed), step in steps.items()]
    return sift(trials, np.array(errors), effort, searcher)


def _step_for(moving: Body, fixed: Body, fineness: float) -> float:
    wanted = math.sqrt(min(moving.open_area, fixed.open_area) / (_KEYS * fineness))
    return _STEP_RATIO ** round(math.log(max(wanted, 1.3 * moving.spacing, 1.3 * fixed.spacing), _STEP_RATIO))


def sift(trials: list[Trial], errors: np.ndarray, effort: float, searcher: Searcher) -> list[Trial]:
    """The best few of each trial's poses, which may be off by its error, in spacings."""
    stages = (
        (np.outer(errors, [0.8, 0.5, 0.35]), 200, round(16 * effort)),
        (np.geomspace(0.35 * errors, 0.4, 5).T.copy(), 500, round(_KEPT * max(effort, 1))),
    )
    for tolerances, probes, kept in stages:
        trials = [
            Trial(moving, fixed, poses[distinct(moving, poses, promises, kept)])
            for (moving, fixed, poses), promises in zip(
                trials, searcher.glance(trials, tolerances, probes), strict=True
            )
        ]
    return trials


def tighten(moving: Body, fixed: Body, poses: np.ndarray, finely: bool) -> np.ndarray:
    """Refine `poses` in place, looking from both sides, and return their promise."""
    tolerances, probes = ((0.4, 0.3, 0.25, 0.2, 0.15), 2000) if finely else ((0.7, 0.45, 0.3), 600)
    probes = round(probes * math.sqrt(len(moving.members)))
    return align(moving.pieces.surfaces, moving.side, fixed.side, poses, np.array(tolerances), probes, SEARCH)


def distinct(moving: Body, poses: np.ndarray, merits: np.ndarray, count: int) -> list[int]:
    """The places of the best poses, best first, leaving out those that put the body where a better one does."""
    places, left, chosen = _places(moving, poses), np.argsort(-merits, kind="stable"), list[int]()
    while len(left) and len(chosen) < count:
        chosen.append(int(left[0]))
        left = left[np.square(places[left] - places[left[0]]).sum(1) > 1]
    return chosen


def same_place(moving: Body, a: np.ndarray, b: np.ndarray) -> bool:
    return len(distinct(moving, np.array([a, b]), np.zeros(2), 2)) == 1


def _places(moving: Body, poses: np.ndarray) -> np.ndarray:
    """Poses as vectors that are 1 apart after a turn of 10 degrees or a shift of a quarter of the body's radius."""
    radius = math.sqrt(moving.area / (4 * math.pi))
    return 4 * np.hstack([poses[:, :3, :3].reshape(-1, 9), poses[:, :3] @ moving.poses[:, :, 3].mean(0) / radius])
