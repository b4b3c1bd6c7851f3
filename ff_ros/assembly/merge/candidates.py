"""The pool of proposed joins. Each is tied to two pieces, so it outlives the bodies that it was proposed for."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import expit

from ff_ros.assembly.fit import evidence
from ff_ros.assembly.fit.bodies import MergedBody
from ff_ros.assembly.fit.evidence import JoinEvidence
from ff_ros.assembly.search.matching import distinct, same_place, shared_out, tighten
from ff_ros.assembly.search.twins import twin_poses
from ff_ros.assembly.settings import CRATE

Judge = Callable[[Sequence[JoinEvidence]], np.ndarray]  # the log-odds that each join is right

_KEPT_PER_PAIR = 5  # of bodies, at a breadth of 1
_VERIFIED_PER_BODY = 5
_OUTCLASSED = 0.2  # of the best score between the same two bodies, at a breadth of 1
PLAUSIBLE = -3.0  # log-odds: a join this likely is verified again whenever its bodies change
_NO_RIVAL = -5.0  # log-odds too low to take any confidence from another join
_BEYOND_DOUBT = 6.0  # log-odds
_PAIRS_ALONE = 3  # of a join's pairs of pieces, so many are also judged on their own
_CLEAR_CONTACT = 160  # samples that such a pair must have to speak for the join
_ALONE_COST = 2.0  # log-odds that it loses for not being the whole join
_SLIGHT_CEILING = 1.5  # log-odds: a slight contact is a good guess at most, until more is built on it
_UNTRIED = 1e30  # the priority of a pose that has no score yet
_VERIFIED_BONUS = 1.5  # so that finding a pose again does not cost another verdict
_CLOSE_TWIN = 0.4  # of a join's score: a twin that fits worse needs no verdict
_SAME_BREAK = 0.2  # two joins that share this much of their touching samples want the same break


def confidence_of(log_odds: float, rivals: float) -> float:
    """Of joins that exclude each other, at most one is right, however good each looks.

    A strong rival also shows that the verifier can be fooled here, so the lead over it counts half.
    """
    return float(expit((log_odds - np.logaddexp(0, rivals)) / (1 + expit(rivals))))


def verdicts(judge: Judge, found: Sequence[JoinEvidence]) -> np.ndarray:
    """The log-odds of each join: the judge's, within what the evidence allows. A veto gives minus infinity."""
    if not found:
        return np.zeros(0)
    log_odds = np.where([evidence.is_vetoed for evidence in found], -np.inf, judge(found))
    doubtful = np.flatnonzero((log_odds > _NO_RIVAL) & (log_odds < _BEYOND_DOUBT)).tolist()
    if joins := [join for join in doubtful if len(found[join].pairs) > 1]:
        log_odds[joins] = np.maximum(log_odds[joins], _least_by_pairs(judge, [found[join] for join in joins]))
    ceilings = np.where([evidence.is_slight for evidence in found], _SLIGHT_CEILING, np.inf)
    return np.minimum(log_odds, ceilings) - [evidence.color_clash for evidence in found]


def _least_by_pairs(judge: Judge, found: Sequence[JoinEvidence]) -> list[float]:
    """The least log-odds of each join, from the verdicts on its largest pairs alone.

    A chipped face beside a clear fit does not refute it, or the order of merging would decide.
    """
    contacts = [evidence.touching[:_PAIRS_ALONE] for evidence in found]
    pairs = [evidence.of_pair(index) for evidence in found for index in range(min(len(evidence.pairs), _PAIRS_ALONE))]
    alone = np.split(judge(pairs), np.cumsum([len(contact) for contact in contacts])[:-1])
    clear = [odds[contact > _CLEAR_CONTACT].max(initial=-np.inf) for odds, contact in zip(alone, contacts, strict=True)]
    return [odds - _ALONE_COST for odds in clear]


@dataclass(eq=False)
class Candidate:
    source: int
    target: int
    target_from_source: np.ndarray
    score: float = 0.0  # of its fit, before any verdict
    log_odds: float = -np.inf
    rivals: float = -np.inf  # the summed log-odds of the joins that it excludes
    evidence: JoinEvidence | None = None  # None until it has been verified between the current bodies
    touched: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # the samples in contact, on both sides
    bodies: tuple[MergedBody, MergedBody] | None = None  # moving and fixed, as they were when it was last aligned
    has_twins: bool = False  # whether its twins have been tried since its verdict

    @property
    def confidence(self) -> float:
        return confidence_of(self.log_odds, self.rivals)

    @classmethod
    def joining(cls, moving: MergedBody, fixed: MergedBody, pose: np.ndarray) -> "Candidate":
        """Tied to the two pieces that the pose, fixed from moving, brings closest."""
        offsets = (pose @ moving.poses)[:, None, :3, 3] - fixed.poses[:, :3, 3]
        radii = moving.pieces.surfaces.radii
        gaps = np.linalg.norm(offsets, axis=2) / (radii[moving.members, None] + radii[fixed.members])
        m, f = np.unravel_index(gaps.argmin(), gaps.shape)
        target_from_source = np.linalg.inv(fixed.poses[f]) @ pose @ moving.poses[m]
        return cls(int(moving.members[m]), int(fixed.members[f]), target_from_source)

    def pose(self, moving: MergedBody, fixed: MergedBody) -> np.ndarray:
        """Fixed from moving, whichever of them holds the source."""
        if self.source not in moving.members:
            return np.linalg.inv(self.pose(fixed, moving))
        return fixed.pose_of(self.target) @ self.target_from_source @ np.linalg.inv(moving.pose_of(self.source))


class Pool:
    def __init__(self, body_of: list[MergedBody], judge: Judge, mapper: Callable) -> None:
        self.body_of = body_of
        self.judge = judge
        self.mapper = mapper
        self.breadth = 1.0  # scales how many candidates are kept and verified
        self.candidates: list[Candidate] = []
        self.rejected: list[Candidate] = []  # poses that the user has ruled out
        self.history: list[Candidate] = []  # every plausible verdict given

    def sides(self, candidate: Candidate) -> tuple[MergedBody, MergedBody]:
        """Its current bodies, the smaller first."""
        a, b = self.body_of[candidate.source], self.body_of[candidate.target]
        return (a, b) if (a.area, a.members[0]) < (b.area, b.members[0]) else (b, a)

    def add(self, moving: MergedBody, fixed: MergedBody, poses: Iterable[np.ndarray]) -> None:
        self.candidates += [Candidate.joining(moving, fixed, pose) for pose in poses]

    def recall(self, pieces: set[int]) -> None:
        """Take back the plausible joins of these pieces. Some were dropped because they did not fit a body."""
        self.candidates += [replace(join) for join in self.history if join.source in pieces or join.target in pieces]

    def review(self) -> list[Candidate]:
        """Bring the pool up to date with the bodies, and return the verified candidates, the most likely first."""
        by_bodies = defaultdict(list)
        for candidate in self.candidates:
            moving, fixed = self.sides(candidate)
            if moving is not fixed:
                by_bodies[moving, fixed].append(candidate)
        for body in dict.fromkeys(body for bodies in by_bodies for body in bodies):
            body.contacts(self.mapper)  # now, on all threads, and not by one while the others wait for it
        realign = partial(_realigned, round(_KEPT_PER_PAIR * self.breadth))
        groups = shared_out(self.mapper, realign, by_bodies.keys(), by_bodies.values())
        self.candidates = sorted((join for group in groups for join in group), key=lambda join: -join.score)
        self.verify(self._due())
        verified = [join for join in self.candidates if join.evidence is not None]
        verified.sort(key=lambda join: -join.log_odds)
        if len(set(self.body_of)) > CRATE:  # aligning the hopeless again after each merge would take most of the time
            verified = [join for join in verified if join.log_odds > _NO_RIVAL]
            self.candidates = list(verified)
        self._weigh_rivals(verified)
        return verified

    def verify(self, candidates: Sequence[Candidate]) -> None:
        """Refine their poses, and give each a verdict."""
        self._judge_all(candidates, list(self.mapper(self._examine, candidates)))

    def confirm(self, candidate: Candidate, bar: float) -> None:
        """Judge a join again whose bodies have grown. Refining uses only one thread, so a tight fit goes without."""
        assert candidate.evidence is not None
        if evidence.is_tight(candidate.evidence.stats.sum(0)):
            self._judge_all([candidate], [self._examine(candidate, self.mapper, refine=False)])
            if candidate.confidence >= bar:
                return
        self._judge_all([candidate], [self._examine(candidate, self.mapper)])

    def try_twins(self, candidate: Candidate) -> None:
        """Make its twins its rivals. The search may have found only the wrong one of them."""
        if candidate.has_twins or not len(candidate.touched):
            return
        candidate.has_twins = True
        moving, fixed = bodies = self.sides(candidate)
        pose = candidate.pose(moving, fixed)
        poses = np.array([pose, *twin_poses(moving, fixed, pose, candidate.touched)])
        own, *scores = tighten(moving, fixed, poses, finely=False, mapper=self.mapper)
        twins = [
            replace(Candidate.joining(moving, fixed, twin), score=score)
            for twin, score in zip(poses[1:], scores, strict=True)
            if score > _CLOSE_TWIN * abs(own) and not same_place(moving, twin, pose)
        ]
        self.verify(twins)
        twins = [twin for twin in twins if not same_place(moving, twin.pose(*bodies), pose)]
        candidate.rivals = max([candidate.rivals, *(twin.log_odds for twin in twins)])
        self.candidates += [twin for twin in twins if twin.log_odds > _NO_RIVAL]

    def _judge_all(self, candidates: Sequence[Candidate], found: Sequence[JoinEvidence]) -> None:
        for candidate, proof, log_odds in zip(candidates, found, verdicts(self.judge, found), strict=True):
            candidate.evidence, candidate.has_twins = proof, False
            if self.is_rejected(candidate):
                candidate.log_odds = -np.inf
                continue
            candidate.log_odds = log_odds
            if log_odds > PLAUSIBLE:
                pose = candidate.target_from_source
                self.history.append(Candidate(candidate.source, candidate.target, pose, candidate.score, log_odds))

    def is_rejected(self, candidate: Candidate) -> bool:
        """Whether it would put two pieces in a pose that the user has ruled out."""
        sides = self.sides(candidate)
        return any(
            same_place(sides[0], rejected.pose(*sides), candidate.pose(*sides))
            for rejected in self.rejected
            if self.sides(rejected) == sides
        )

    def _due(self) -> list[Candidate]:
        """The best few round each body that have no verdict yet."""
        ahead: Counter[MergedBody] = Counter()
        best_scores: dict[tuple[MergedBody, MergedBody], float] = {}
        due = []
        for candidate in self.candidates:
            moving, fixed = self.sides(candidate)
            # A small body cannot score high, so it is not made to compete with the large ones round its partner.
            rank = min(ahead[moving], 2 * ahead[fixed])
            best = best_scores.setdefault((moving, fixed), candidate.score)
            is_outclassed = candidate.score * self.breadth < _OUTCLASSED * best
            is_promising = rank < _VERIFIED_PER_BODY * self.breadth and not is_outclassed
            if candidate.evidence is None and (is_promising or candidate.log_odds > PLAUSIBLE):
                due.append(candidate)
            ahead[moving] += 1
        return due

    def _examine(self, candidate: Candidate, mapper: Callable = map, refine: bool = True) -> JoinEvidence:
        """Refine its pose, gather the evidence, and tie it to the pair of pieces that touch most."""
        moving, fixed = candidate.bodies = self.sides(candidate)
        poses = candidate.pose(moving, fixed)[None].copy()
        if refine:
            tighten(moving, fixed, poses, finely=True)
        touched = np.zeros(len(moving.pieces.surfaces.samples), bool)
        proof = evidence.between(moving, fixed, poses[0], touched, mapper)
        candidate.touched = np.flatnonzero(touched)
        if len(proof.pairs):
            candidate.source, candidate.target = proof.pairs[0].tolist()
            candidate.target_from_source = proof.poses[0]
        return proof

    def _weigh_rivals(self, ranked: Sequence[Candidate]) -> None:
        """Rivals are other poses of the same two bodies, and other partners for the same break."""
        plausible = [join for join in ranked if join.log_odds > _NO_RIVAL]
        if not plausible:
            return
        excludes = _want_same_break(plausible)
        by_bodies = defaultdict(list)
        for index, candidate in enumerate(plausible):
            by_bodies[self.sides(candidate)].append(index)
        odds = np.array([join.log_odds for join in plausible])
        for bodies, group in by_bodies.items():
            poses = np.array([plausible[index].pose(*bodies) for index in group])
            apart = np.array(group)[distinct(bodies[0], poses, odds[group], len(group))]
            excludes[:, np.setdiff1d(group, apart)] = False  # these have converged on a better one's pose
            excludes[np.ix_(np.array(group), apart)] = True
        np.fill_diagonal(excludes, False)
        for candidate, rivals in zip(plausible, excludes, strict=True):
            candidate.rivals = np.logaddexp.reduce(odds[rivals], initial=-np.inf)


def _want_same_break(candidates: Sequence[Candidate]) -> np.ndarray:
    """(n, n) flags."""
    sizes = np.array([len(join.touched) for join in candidates])
    samples = np.concatenate([join.touched for join in candidates])
    touches = csr_matrix((np.ones(len(samples), np.float32), samples, np.concatenate([[0], sizes.cumsum()])))
    return (touches @ touches.T).toarray() > _SAME_BREAK * np.minimum(sizes[:, None], sizes)


def _realigned(
    count: int, bodies: tuple[MergedBody, MergedBody], group: list[Candidate], mapper: Callable
) -> list[Candidate]:
    """The best distinct candidates between two bodies, each aligned against the whole of them."""
    current = [join for join in group if join.bodies == bodies]
    stale = [join for join in group if join.bodies != bodies]
    if not stale:
        return current
    moving, fixed = bodies
    poses = np.array([join.pose(moving, fixed) for join in stale])
    priorities = np.array([_priority(join) if join.score else _UNTRIED for join in stale])
    chosen = distinct(moving, poses, priorities, 3 * count)
    poses = poses[chosen]
    scores = tighten(moving, fixed, poses, finely=False, mapper=mapper)
    fresh = [
        replace(Candidate.joining(moving, fixed, pose), score=score, log_odds=stale[index].log_odds, bodies=bodies)
        for index, pose, score in zip(chosen, poses, scores, strict=True)
    ]
    group = [join for join in current + fresh if join.score > 0]
    if not group:
        return []
    poses = np.array([join.pose(moving, fixed) for join in group])
    return [group[index] for index in distinct(moving, poses, np.array([_priority(join) for join in group]), count)]


def _priority(candidate: Candidate) -> float:
    """What the verifier has found plausible stays, whatever its score."""
    priority = candidate.score * (1 + 1e3 * expit(candidate.log_odds))
    return priority if candidate.evidence is None else _VERIFIED_BONUS * priority
