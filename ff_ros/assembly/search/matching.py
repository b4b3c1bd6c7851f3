"""Poses proposed by geometry: votes along breaks and rims, sifted by ever more careful ICP."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import combinations, repeat

import numpy as np

from ff_ros.assembly.fit.bodies import MergedBody, Trial, weighted_order
from ff_ros.assembly.fit.icp import align
from ff_ros.assembly.fit.statistics import COARSE, FINE
from ff_ros.assembly.search.face_pairs import match_faces
from ff_ros.assembly.search.voting import MOST_KEYS, match_point_pairs, mating_keys
from ff_ros.assembly.surface.keypoints import WEIGHT

_KEYS = 700  # that the smaller body's open area should hold
_TABLE_KEYS = 1250  # of one body, at an effort of 1
_FEWEST_SAMPLES = 15  # of its partner's; a body with less area has no pairs to vote with
_VOTERS = 60  # keys that each give a pose, at an effort of 1
_FACE_PAIRS = 12  # that are tried between two bodies, at an effort of 1
_KEPT_FACES = 4  # of their poses
_FINEST_STEP = 1.3  # spacings between keys
_STEP_RATIO = 1.6  # steps are powers of this, so that many pairs of bodies share a table
_FINENESS = (1.0, 2.5, 0.4, 5.0)  # the density of keys, by round
_USUAL_PAIRS = 20  # of bodies; with more, each gets less effort
_PAIRS_PER_BODY = 4  # on a shortlist. Fewer bring no more effort, so that a few new pieces cost little
_LEAST_EFFORT, _MOST_EFFORT = 0.6, 5.0
_FEW_JOBS = 6  # with fewer, threads share the poses of each and not the jobs
_BATCHES = 8
_KEPT_ROUGH, _KEPT = 16, 3  # poses of a pair that survive the first and the second coarse ICP


class GeometricProposer:
    """Matches every pair of bodies, or those on a `shortlist`.

    As they grow fewer, each pair gets more effort, at other scales. `mapper` is `map` or a thread pool's.
    """

    def __init__(self, effort: float, seed: int, mapper: Callable = map, shortlist: Callable | None = None) -> None:
        self.shortlist = shortlist
        self.effort = effort
        self.seed = seed
        self.mapper = mapper

    def __call__(self, bodies: Sequence[MergedBody], round_number: int) -> list[Trial]:
        bodies = sorted(bodies, key=lambda body: -body.open_area)
        pairs = [(moving, fixed) for fixed, moving in combinations(bodies, 2)]
        workload = len(pairs)
        if self.shortlist:
            chosen = self.shortlist(bodies)
            pairs = [pair for pair in pairs if frozenset(pair) in chosen]
            workload = min(workload, _PAIRS_PER_BODY * len(bodies))
        if not pairs:
            return []
        boost = math.sqrt(_USUAL_PAIRS / workload) * min(1 + round_number, 3)
        effort = self.effort * float(np.clip(boost, _LEAST_EFFORT, _MOST_EFFORT))
        fineness = _FINENESS[round_number % len(_FINENESS)]
        pairs = [(moving, fixed) for moving, fixed in pairs if moving.area > _FEWEST_SAMPLES * fixed.spacing**2]
        trials = propose(pairs, effort, fineness, (self.seed, round_number), self.mapper)
        if round_number == 0:  # wide breaks seldom need more than the votes
            pairs = [(moving, fixed) for moving, fixed in pairs if moving.is_sherd or fixed.is_sherd]
        return trials + list(self.mapper(partial(face_to_face, effort), pairs))


def propose(
    pairs: Sequence[tuple[MergedBody, MergedBody]],
    effort: float,
    fineness: float,
    seed: tuple[int, ...],
    mapper: Callable = map,
) -> list[Trial]:
    """For each pair of moving and fixed body, a few distinct poses, roughly aligned."""
    steps = {pair: _key_step(*pair, fineness) for pair in pairs}
    movers = defaultdict(list)
    for (moving, fixed), step in steps.items():
        movers[fixed, step].append(moving)
    key_count = min(round(_TABLE_KEYS * max(effort, 1) ** 0.3), MOST_KEYS)

    def chosen_keys(body: MergedBody, partner: MergedBody, step: float, patches: bool) -> np.ndarray:
        keys = body.keys(step, patches)
        rng = np.random.default_rng([*seed, body.members[0], partner.members[0]])
        return keys[weighted_order(keys[:, WEIGHT], rng)[:key_count]]

    def poses_against(table: tuple[MergedBody, float, bool]) -> dict[MergedBody, np.ndarray]:
        fixed, step, patches = table
        model = mating_keys(chosen_keys(fixed, fixed, step, patches), patches)
        scenes = [chosen_keys(moving, fixed, step, patches) for moving in movers[fixed, step]]
        poses = match_point_pairs(model, step, scenes, round(_VOTERS * effort))
        return dict(zip(movers[fixed, step], poses, strict=True))

    tables = [(fixed, step, patches) for fixed, step in movers for patches in (True, False)]
    voted = dict(zip(tables, mapper(poses_against, tables), strict=True))
    trials = [
        Trial(moving, fixed, np.concatenate([voted[fixed, step, patches][moving] for patches in (True, False)]))
        for (moving, fixed), step in steps.items()
    ]
    errors = [step / max(moving.spacing, fixed.spacing) for (moving, fixed), step in steps.items()]
    return sift(trials, errors, effort, mapper)


def face_to_face(effort: float, pair: tuple[MergedBody, MergedBody]) -> Trial:
    """Poses that lay like faces together. They are sifted on their own: any longer contact would beat them."""
    moving, fixed = pair
    spacing = max(moving.spacing, fixed.spacing)
    poses = match_faces(moving.open_faces, fixed.open_faces, spacing, round(_FACE_PAIRS * effort))
    trial = _icp(Trial(moving, fixed, poses), np.array([1.5, 1.0]), 200, COARSE, round(_KEPT_ROUGH * effort / 2))
    return _icp(trial, np.array([0.7, 0.5]), 300, FINE, round(_KEPT_FACES * max(effort, 1)))


def _key_step(moving: MergedBody, fixed: MergedBody, fineness: float) -> float:
    """The distance between keys at which to match two bodies."""
    wanted = math.sqrt(min(moving.open_area, fixed.open_area) / (_KEYS * fineness))
    finest = _FINEST_STEP * max(moving.spacing, fixed.spacing)
    return _STEP_RATIO ** round(math.log(max(wanted, finest), _STEP_RATIO))


def sift(trials: Sequence[Trial], errors: Sequence[float], effort: float, mapper: Callable = map) -> list[Trial]:
    """The best few of each trial's poses, which may be off by its error, in spacings."""

    def best_of(trial: Trial, error: float, mapper: Callable) -> Trial:
        trial = _icp(trial, error * np.array([0.8, 0.5, 0.35]), 200, COARSE, round(_KEPT_ROUGH * effort), mapper)
        return _icp(trial, np.geomspace(0.35 * error, 0.4, 5), 500, COARSE, round(_KEPT * max(effort, 1)), mapper)

    return shared_out(mapper, best_of, trials, errors)


def shared_out(mapper: Callable, job: Callable, *arguments: Collection) -> list:
    """Like `mapper`, for a job whose last argument is the map that it may itself use."""
    if len(arguments[0]) < _FEW_JOBS:
        return [job(*row, mapper) for row in zip(*arguments, strict=True)]
    return list(mapper(job, *arguments, repeat(map)))


def _icp(trial: Trial, tolerances: np.ndarray, probes: int, detail: int, kept: int, mapper: Callable = map) -> Trial:
    moving, fixed, poses = trial
    scores = _aligned(trial, tolerances, probes, detail, mapper)
    return Trial(moving, fixed, poses[distinct(moving, poses, scores, kept)])


def _aligned(trial: Trial, tolerances: np.ndarray, probes: int, detail: int, mapper: Callable) -> np.ndarray:
    """Refine the trial's poses in place, and return their scores."""
    surfaces, moving, fixed = trial.moving.pieces.surfaces, trial.moving.side, trial.fixed.side
    batches = [trial.poses] if mapper is map else np.array_split(trial.poses, _BATCHES)
    scores = mapper(lambda poses: align(surfaces, moving, fixed, poses, tolerances, probes, detail), batches)
    return np.concatenate(list(scores))


def tighten(
    moving: MergedBody, fixed: MergedBody, poses: np.ndarray, finely: bool, mapper: Callable = map
) -> np.ndarray:
    """Refine `poses` (n, 4, 4) in place, looking from both sides, and return their fit scores."""
    tolerances, probes = ((0.4, 0.3, 0.2, 0.15), 2000) if finely else ((0.7, 0.45, 0.3), 600)
    probes = round(probes * math.sqrt(len(moving.members)))
    return _aligned(Trial(moving, fixed, poses), np.array(tolerances), probes, FINE, mapper)


def distinct(moving: MergedBody, poses: np.ndarray, scores: np.ndarray, count: int) -> list[int]:
    """The indices of the best poses, best first, leaving out those that put the body where a better one does."""
    places = pose_coordinates(moving, poses)
    left = np.argsort(-scores, kind="stable")
    chosen: list[int] = []
    while len(left) and len(chosen) < count:
        chosen.append(int(left[0]))
        left = left[np.square(places[left] - places[left[0]]).sum(1) > 1]
    return chosen


def same_place(moving: MergedBody, a: np.ndarray, b: np.ndarray) -> bool:
    return len(distinct(moving, np.array([a, b]), np.zeros(2), 2)) == 1


def pose_coordinates(moving: MergedBody, poses: np.ndarray) -> np.ndarray:
    """Poses as vectors (n, 12) that are 1 apart when they differ by 10 degrees, or by a quarter of the radius."""
    radius = math.sqrt(moving.area / (4 * math.pi))
    centres = poses[:, :3] @ moving.poses[:, :, 3].mean(0)
    return 4 * np.hstack([poses[:, :3, :3].reshape(-1, 9), centres / radius])
