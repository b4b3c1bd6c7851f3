"""Turn the solver's state into an answer in the user's names, frames and unit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ff_ros.assembly.fit import statistics as at
from ff_ros.assembly.fit.bodies import Body, Pieces
from ff_ros.assembly.fit.evidence import overlap_of
from ff_ros.assembly.fit.icp import measure
from ff_ros.assembly.fragment import Fragment
from ff_ros.assembly.merge.agglomeration import Agglomeration, Link
from ff_ros.assembly.merge.candidates import confidence_of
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
    puzzle: Agglomeration  # its links include the guesses
    groups: Sequence[Body]  # as they were before any guess
    sure: Sequence[Link]
    poses: np.ndarray  # (pieces, 4, 4): a common frame from each piece's


def placements_of(fragments: Sequence[Fragment], frames: Frames, solution: Solution) -> dict[str, Placement]:
    """The assembly's frame is the input frame of the first group's largest piece."""
    pieces, poses = solution.puzzle.pieces, solution.poses
    groups = [sorted(body.members.tolist(), key=lambda piece: -pieces.areas[piece]) for body in solution.groups]
    anchor = groups[0][0]
    placements = {}
    for group, members in enumerate(groups):
        confidences = _weakest_on_the_way(members[0], solution.sure)
        for piece in members:
            pose = np.eye(4)
            if piece != anchor:
                pose = frames.to_input(np.linalg.inv(poses[anchor]) @ poses[piece], piece, anchor)
            cloud = frames.cloud(pieces.surfaces, piece)
            placements[frames.names[piece]] = Placement(fragments[piece], pose, group, confidences[piece], cloud)
    return placements


def joins_of(frames: Frames, solution: Solution, each: Callable) -> tuple[tuple[Join, ...], tuple[Join, ...]]:
    """The joins that make the groups, and the guesses between them."""
    guesses = [link for link in solution.puzzle.links if link not in solution.sure]
    join = partial(_join, frames, solution)
    return tuple(each(join, solution.sure)), tuple(each(join, guesses))


def _weakest_on_the_way(root: int, links: Sequence[Link]) -> dict[int, float]:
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


def _join(frames: Frames, solution: Solution, link: Link) -> Join:
    pieces, poses = solution.puzzle.pieces, solution.poses
    source, target = sorted((link.source, link.target), key=lambda piece: pieces.areas[piece])
    join = _measured(frames, pieces, source, target, np.linalg.inv(poses[target]) @ poses[source], link.confidence)
    return replace(join, pinned=link.pinned, alternatives=_alternatives(frames, solution, source, link.log_odds))


def _alternatives(frames: Frames, solution: Solution, source: int, log_odds: float) -> tuple[Join, ...]:
    """The likeliest other places where a piece was tried. Each is weighed against its own join's `log_odds`."""
    pieces, poses = solution.puzzle.pieces, solution.poses
    alone = pieces.alone(source)
    taken = [poses[source]]
    found: list[Join] = []
    tried = [each for each in solution.puzzle.pool.history if source in (each.source, each.target)]
    for other in sorted(tried, key=lambda each: -each.log_odds):
        if len(found) == _ALTERNATIVES:
            break
        partner, pose = other.target, other.target_from_source
        if other.source != source:
            partner, pose = other.source, np.linalg.inv(pose)
        if not any(same_place(alone, poses[partner] @ pose, each) for each in taken):
            taken.append(poses[partner] @ pose)
            found.append(_measured(frames, pieces, source, partner, pose, confidence_of(other.log_odds, log_odds)))
    return tuple(found)


def _measured(frames: Frames, pieces: Pieces, source: int, target: int, pose: np.ndarray, confidence: float) -> Join:
    both = np.array([source, target])
    stats = measure(pieces.surfaces, both, np.array([pose, np.eye(4)]), np.array([[0, 1]]), most=_PROBES)[1].sum(0)
    per_amount = (pieces.surfaces.spacings[both].max() * frames.unit_length) ** 2 / 2  # both sides are counted
    opposed = stats[at.GAP_BINS : at.SCATTER_BINS].sum()
    return Join(
        frames.names[source],
        frames.names[target],
        frames.to_input(pose, source, target),
        confidence,
        contact=float(stats[at.TOUCHING] * per_amount),
        overlap=float(overlap_of(stats) * per_amount),
        gap=float(stats[at.GAP_SUM] / opposed * frames.unit_length) if opposed else None,
    )
