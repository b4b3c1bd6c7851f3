"""Turn the solver's state into an answer in the user's names, frames and unit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ff_ros.assembly.fit import statistics as at
from ff_ros.assembly.fit.bodies import MergedBody, Pieces
from ff_ros.assembly.fit.evidence import overlap_of
from ff_ros.assembly.fit.icp import measure
from ff_ros.assembly.fragment import Fragment
from ff_ros.assembly.merge.agglomeration import BodyLink
from ff_ros.assembly.merge.candidates import Candidate, confidence_of
from ff_ros.assembly.result import Join, Placement
from ff_ros.assembly.search.matching import same_place
from ff_ros.assembly.surface.samples import Surfaces
from ff_ros.geometry.transforms import apply

_ALTERNATIVES = 3
_PROBES = 2000  # of each piece, for the figures of a join


@dataclass(frozen=True)
class Frames:
    """Between the frames and unit of the user's files, and those of the solver."""

    names: list[str]
    piece_from_input: np.ndarray  # in working units
    unit_length: float

    def to_work(self, pose: np.ndarray, source: int, target: int) -> np.ndarray:
        scaled = _rescaled(pose, 1 / self.unit_length)
        return self.piece_from_input[target] @ scaled @ np.linalg.inv(self.piece_from_input[source])

    def to_input(self, pose: np.ndarray, source: int, target: int) -> np.ndarray:
        unscaled = np.linalg.inv(self.piece_from_input[target]) @ pose @ self.piece_from_input[source]
        return _rescaled(unscaled, self.unit_length)

    def cloud(self, surfaces: Surfaces, piece: int) -> np.ndarray:
        """(n, 6): the positions and normals of a piece's samples, in its file's frame and unit."""
        samples, back = surfaces.of(piece), np.linalg.inv(self.piece_from_input[piece])
        return np.hstack([apply(back, samples[:, :3]) * self.unit_length, samples[:, 3:6] @ back[:3, :3].T])


def _rescaled(pose: np.ndarray, factor: float) -> np.ndarray:
    pose = pose.copy()
    pose[:3, 3] *= factor
    return pose


@dataclass(frozen=True)
class Solution:
    pieces: Pieces
    groups: Sequence[MergedBody]
    sure: Sequence[BodyLink]
    guesses: Sequence[tuple[Candidate, float]]  # between the groups, each with its confidence
    tried: Sequence[Candidate]  # every plausible pose
    poses: np.ndarray  # (pieces, 4, 4): a common frame from each piece's


def placements_of(fragments: Sequence[Fragment], frames: Frames, solution: Solution) -> dict[str, Placement]:
    """The assembly's frame is the input frame of the first group's largest piece."""
    pieces, poses = solution.pieces, solution.poses
    groups = [sorted(body.members.tolist(), key=lambda piece: -pieces.areas[piece]) for body in solution.groups]
    anchor = groups[0][0]
    placements = {}
    for group, members in enumerate(groups):
        confidences = _weakest_on_the_way(members[0], [link for link in solution.sure if link.source in members])
        for piece in members:
            pose = np.eye(4)
            if piece != anchor:
                pose = frames.to_input(np.linalg.inv(poses[anchor]) @ poses[piece], piece, anchor)
            cloud = frames.cloud(pieces.surfaces, piece)
            placements[frames.names[piece]] = Placement(fragments[piece], pose, group, confidences[piece], cloud)
    return placements


def joins_of(frames: Frames, solution: Solution) -> tuple[tuple[Join, ...], tuple[Join, ...]]:
    """The joins that make the groups, and the guesses between them. No pose is listed twice."""
    listing, poses = _Listing(frames, solution), solution.poses
    sure = [
        Candidate(
            link.source, link.target, np.linalg.inv(poses[link.target]) @ poses[link.source], log_odds=link.log_odds
        )
        for link in solution.sure
    ]
    for candidate, _ in solution.guesses:
        listing.claim(candidate)
    joins = [
        replace(listing.join(candidate, link.confidence), pinned=link.pinned)
        for candidate, link in zip(sure, solution.sure, strict=True)
    ]
    return tuple(joins), tuple(listing.join(*guess) for guess in solution.guesses)


def _weakest_on_the_way(root: int, links: Sequence[BodyLink]) -> dict[int, float]:
    """For each piece of the root's tree, the lowest confidence on its path there. The root gets its best link's."""
    found, waiting = {root: 1.0}, [root]
    while waiting:
        piece = waiting.pop()
        for link in links:
            for here, there in ((link.source, link.target), (link.target, link.source)):
                if here == piece and there not in found:
                    found[there] = min(found[piece], link.confidence)
                    waiting.append(there)
    return found | {root: max((value for piece, value in found.items() if piece != root), default=0.0)}


class _Listing:
    """Gives joins their figures and alternatives."""

    def __init__(self, frames: Frames, solution: Solution) -> None:
        self.frames, self.pieces, self.poses = frames, solution.pieces, solution.poses
        self.group_of = {int(piece): body for body in solution.groups for piece in body.members}
        self.listed: dict[int, list[Candidate]] = defaultdict(list)  # by each of their pieces, as its source
        self.tried: dict[int, list[Candidate]] = defaultdict(list)  # likewise, the likeliest first
        for candidate in sorted(solution.tried, key=lambda candidate: -candidate.log_odds):
            for way in (candidate, _reversed(candidate)):
                self.tried[way.source].append(way)

    def claim(self, candidate: Candidate) -> None:
        for way in (candidate, _reversed(candidate)):
            self.listed[way.source].append(way)

    def join(self, candidate: Candidate, confidence: float) -> Join:
        """The smaller piece is its source. Each other place where that was tried is weighed against this one."""
        if self.pieces.areas[candidate.source] > self.pieces.areas[candidate.target]:
            candidate = _reversed(candidate)
        alternatives: list[Join] = []
        for other in self.tried[candidate.source]:
            if len(alternatives) < _ALTERNATIVES and self._is_new(other):
                self.claim(other)
                alternatives.append(
                    self._measured(other, min(confidence_of(other.log_odds, candidate.log_odds), confidence))
                )
        return replace(self._measured(candidate, confidence), alternatives=tuple(alternatives))

    def _is_new(self, candidate: Candidate) -> bool:
        """Whether it puts its source neither where that is, nor where a listed pose does."""
        group, source = self.group_of[candidate.target], candidate.source
        taken = [self._place(other) for other in self.listed[source] if self.group_of[other.target] is group]
        taken += [self.poses[source]] if self.group_of[source] is group else []
        return not any(same_place(self.pieces.alone(source), self._place(candidate), place) for place in taken)

    def _place(self, candidate: Candidate) -> np.ndarray:
        return self.poses[candidate.target] @ candidate.target_from_source

    def _measured(self, candidate: Candidate, confidence: float) -> Join:
        """Contact and gap are those of the two pieces. Overlap counts the rest of their groups too."""
        source, target, frames, surfaces = candidate.source, candidate.target, self.frames, self.pieces.surfaces
        own, other = self.group_of[source], self.group_of[target]
        moving = np.array([source]) if own is other else own.members
        members = np.concatenate([moving, other.members[other.members != source]])
        poses, is_moving = self.poses[members], np.arange(len(members)) < len(moving)
        poses[is_moving] = self._place(candidate) @ np.linalg.inv(self.poses[source]) @ poses[is_moving]
        pairs, stats = measure(surfaces, members, poses, np.argwhere(is_moving[:, None] & ~is_moving), most=_PROBES)
        areas = (surfaces.spacings[members[pairs]].max(1) * frames.unit_length) ** 2 / 2  # both sides are counted
        is_own = (members[pairs] == (source, target)).all(1)
        opposed = stats[is_own, at.GAP_BINS : at.SCATTER_BINS].sum()
        return Join(
            frames.names[source],
            frames.names[target],
            frames.to_input(candidate.target_from_source, source, target),
            confidence,
            contact=float(stats[is_own, at.TOUCHING] @ areas[is_own]),
            overlap=float(overlap_of(stats) @ areas),
            gap=float(stats[is_own, at.GAP_SUM].sum() / opposed * frames.unit_length) if opposed else None,
        )


def _reversed(candidate: Candidate) -> Candidate:
    pose = np.linalg.inv(candidate.target_from_source)
    return Candidate(candidate.target, candidate.source, pose, log_odds=candidate.log_odds)
