"""Propose, verify, merge, repeat: PuzzleFusion++'s loop, with merges that are checked again and can be undone."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from ff_ros.assembly.fit import evidence
from ff_ros.assembly.fit.bodies import MergedBody, Pieces, Trial
from ff_ros.assembly.fit.icp import relax
from ff_ros.assembly.merge.candidates import PLAUSIBLE, Candidate, Judge, Pool, confidence_of, verdicts
from ff_ros.assembly.merge.crumbs import is_crumb
from ff_ros.assembly.merge.loops import best_loop
from ff_ros.assembly.progress import Progress, silently
from ff_ros.assembly.search.matching import same_place

# From the current bodies and the round's number.
Proposer = Callable[[Sequence[MergedBody], int], Iterable[Trial]]

_WORTH_TRYING = 0.08  # when nothing is sure, a join this likely is tried: what then fits onto it may prove it right
_SECOND_CHANCE = 0.99  # a join that was undone must be this likely to be made again
_MOST_BREADTH, _ALL_BREADTH = 5, 100  # for each body, and for all of them together
_RELAXING = (0.3, 0.2)  # spacings: the tolerances of the steps that refine a body as a whole
_FORBIDDEN_CONTACT = 0.1  # of a join's largest contact; less is two corners meeting


@dataclass(eq=False)
class BodyLink:
    """An edge of the tree that holds a body together."""

    source: int
    target: int
    log_odds: float
    rivals: float
    pinned: bool = False
    on_trial: bool = False  # it was made in doubt, or while another was, which may have hidden its rivals

    @property
    def confidence(self) -> float:
        return confidence_of(self.log_odds, self.rivals)


class Agglomeration:
    """The bodies of a puzzle as they grow. `mapper` is `map` or a thread pool's."""

    def __init__(
        self,
        pieces: Pieces,
        judge: Judge,
        mapper: Callable = map,
        forbidden: Collection[frozenset[int]] = (),
        set_aside: Collection[int] = (),
        progress: Progress = silently,
    ) -> None:
        self.pieces = pieces
        self.judge = judge
        self.mapper = mapper
        self.progress = progress
        self.forbidden = forbidden  # pairs of pieces that may not touch
        self.set_aside = set_aside  # pieces that take no part
        self.body_of = [pieces.alone(piece) for piece in range(pieces.count)]
        self.links: list[BodyLink] = []
        self.pool = Pool(self.body_of, judge, mapper)
        self._undone: set[frozenset[frozenset[int]]] = set()

    @property
    def bodies(self) -> list[MergedBody]:
        """Those in play, the largest first."""
        bodies = dict.fromkeys(body for piece, body in enumerate(self.body_of) if piece not in self.set_aside)
        return sorted(bodies, key=lambda body: -body.area)

    @property
    def poses(self) -> np.ndarray:
        """(pieces, 4, 4): each piece's body from the piece."""
        return np.array([body.pose_of(piece) for piece, body in enumerate(self.body_of)])

    def run(self, proposers: Sequence[Proposer], rounds: int, sure: float) -> None:
        """Leaves only joins that are at least `sure`. Stops early once rounds stop joining anything."""
        idle = 0
        for number in self.progress(range(rounds), "rounds of matching", rounds):
            before = len(self.bodies)
            if before == 1 or idle >= self._patience():
                break
            # What is left is harder, and there is less of it.
            self.pool.breadth = min(1 + 2 * number, _MOST_BREADTH, max(1, _ALL_BREADTH / before))
            for proposer in proposers:
                for moving, fixed, poses in proposer(self.bodies, number):
                    self.pool.add(moving, fixed, poses)
            self.merge_all(sure)
            self._close_loops(sure)
            if len(self.bodies) == before or number == rounds - 1:
                self.merge_all(min(_WORTH_TRYING, sure), on_trial=True)
            self.audit(min(_WORTH_TRYING, sure))
            self._end_trials(sure)
            idle = idle + 1 if len(self.bodies) >= before else 0
        self.audit(sure)

    def _patience(self) -> int:
        """How many idle rounds to allow. Crumbs cover so few samples of their neighbours that more would not help."""
        largest, second = self.bodies[:2]
        return 1 if is_crumb(second, largest) else 3

    def merge_all(self, bar: float, on_trial: bool = False) -> None:
        """Merge while any join reaches the bar. On trial, a body takes one join before all are weighed again."""
        while len(self.bodies) > 1:
            merged = False
            for candidate in self.pool.review():
                sides = self.pool.sides(candidate)
                if sides[0] is sides[1] or candidate.confidence < bar:
                    continue
                if candidate.bodies != sides:
                    if on_trial:
                        continue
                    self.pool.confirm(candidate, bar)
                if candidate.confidence >= bar and self.allows(candidate, bar):
                    if not on_trial:
                        self.pool.try_twins(candidate)
                    if candidate.confidence >= bar:
                        self.merge(candidate, on_trial=on_trial)
                        merged = True
            if not merged:
                break

    def _close_loops(self, sure: float) -> None:
        """Try a doubtful join that two others agree with. If it is right, the third body then fits for sure."""
        while len(self.bodies) > 2:
            doubtful = [join for join in self.pool.review() if join.log_odds > PLAUSIBLE and self.allows(join, sure)]
            loop = best_loop(self.pool, doubtful)
            if not loop:
                break
            self.merge(loop[0], on_trial=True)
            self.merge_all(sure)

    def allows(self, candidate: Candidate, bar: float) -> bool:
        """Whether nothing rules a verified join out: overlap, the user, or an audit that undid it."""
        proof = candidate.evidence
        assert proof is not None
        if not len(proof.pairs) or proof.overlaps or self.pool.is_rejected(candidate):
            return False
        if bar > 0 and self.was_undone(candidate) and candidate.confidence < _SECOND_CHANCE:
            return False
        close = proof.pairs[proof.touching >= _FORBIDDEN_CONTACT * proof.touching.max()]
        return all(frozenset(pair) not in self.forbidden for pair in close.tolist())

    def was_undone(self, candidate: Candidate) -> bool:
        """Whether its two bodies have been joined before, and taken apart."""
        return _names(self.pool.sides(candidate)) in self._undone

    def restore(self, members: np.ndarray, poses: np.ndarray, links: Iterable[BodyLink]) -> MergedBody:
        """Take over a body that an earlier run has built and audited."""
        self.links += links
        body = self._form(members, poses)
        body.audited = True
        return body

    def merge(self, candidate: Candidate, pinned: bool = False, on_trial: bool = False) -> None:
        moving, fixed = self.pool.sides(candidate)
        pose = candidate.pose(moving, fixed)
        on_trial = on_trial or any(link.on_trial for link in self.links)
        link = BodyLink(candidate.source, candidate.target, candidate.log_odds, candidate.rivals, pinned, on_trial)
        self.links.append(link)
        self._form(np.concatenate([fixed.members, moving.members]), np.concatenate([fixed.poses, pose @ moving.poses]))

    def audit(self, bar: float) -> None:
        """Refine each body as a whole, judge every join in it again, and undo the weakest while it is below the bar."""
        waiting = [body for body in self.bodies if len(body.members) > 1]
        while waiting:
            body = waiting.pop()
            links = self._links_of(body)
            if not (body.relaxed or body.audited) and len(body.members) > 2 and not any(link.pinned for link in links):
                poses = relax(self.pieces.surfaces, body.members, body.poses, _RELAXING, self.mapper)
                body = self._form(body.members, poses, relaxed=True)
            if not body.audited:
                self._judge_again(body, links)
            weakest = min((link for link in links if not link.pinned), key=lambda link: link.confidence, default=None)
            if weakest is not None and weakest.confidence < bar:
                halves = self._split(weakest)
                self._undone.add(_names(halves))
                waiting += [half for half in halves if len(half.members) > 1]

    def _end_trials(self, sure: float) -> None:
        """Take each join on trial apart, and make it again only if it beats every rival between the bodies as they are.

        An audit is not enough. It credits a join with all that has been built on it, and its rivals with nothing.
        """
        on_trial = sorted((link for link in self.links if link.on_trial), key=lambda link: link.confidence)
        for link in on_trial:
            link.on_trial = False
        for link in on_trial:
            old = self._as_candidate(link)
            halves = self._split(link)
            sides = self.pool.sides(old)
            if link.log_odds > PLAUSIBLE:
                best = next((join for join in self.pool.review() if self.pool.sides(join) == sides), None)
                if best and best.confidence >= sure and same_place(sides[0], best.pose(*sides), old.pose(*sides)):
                    self.pool.try_twins(best)
                    if best.confidence >= sure:
                        self.merge(best)
                        continue
            self._undone.add(_names(halves))
        if on_trial:
            self.merge_all(sure)

    def _links_of(self, body: MergedBody) -> list[BodyLink]:
        return [link for link in self.links if self.body_of[link.source] is body]

    def _judge_again(self, body: MergedBody, links: Sequence[BodyLink]) -> None:
        """Each link gets the verdict on all the contact between the two halves that it holds together."""
        contacts = body.contacts(self.mapper)
        sides = [_source_side(body, links, link) for link in links]
        found = [evidence.across(self.pieces, body.members, body.poses, side, *contacts) for side in sides]
        for link, log_odds in zip(links, verdicts(self.judge, found), strict=True):
            link.log_odds = float(log_odds)
        body.audited = True

    def _as_candidate(self, link: BodyLink) -> Candidate:
        body = self.body_of[link.source]
        target_from_source = np.linalg.inv(body.pose_of(link.target)) @ body.pose_of(link.source)
        return Candidate(link.source, link.target, target_from_source, log_odds=link.log_odds)

    def _split(self, link: BodyLink) -> list[MergedBody]:
        """The two halves of its body. The link goes back to the pool, with the joins that the body had displaced."""
        body = self.body_of[link.source]
        side = _source_side(body, self._links_of(body), link)
        self.pool.candidates.append(self._as_candidate(link))
        self.links.remove(link)
        halves = [self._form(body.members[half], body.poses[half]) for half in (side, ~side)]
        self.pool.recall(set(body.members.tolist()))
        return halves

    def _form(self, members: np.ndarray, poses: np.ndarray, relaxed: bool = False) -> MergedBody:
        body = MergedBody(self.pieces, members, poses, relaxed)
        for piece in members:
            self.body_of[piece] = body
        return body


def _source_side(body: MergedBody, links: Sequence[BodyLink], cut: BodyLink) -> np.ndarray:
    """Flags for the members that stay with a link's source when it is cut."""
    tree = np.zeros((len(body.members),) * 2, bool)
    for link in links:
        tree[body.places[link.source], body.places[link.target]] = link is not cut
    labels = connected_components(tree, directed=False)[1]
    return labels == labels[body.places[cut.source]]


def _names(bodies: Iterable[MergedBody]) -> frozenset[frozenset[int]]:
    return frozenset(frozenset(body.members.tolist()) for body in bodies)
