"""Joins that the user has settled, or ruled out."""

from collections.abc import Iterable, Sequence

import numpy as np

from ff_ros.assembly.fit import evidence
from ff_ros.assembly.fragment import Fragment
from ff_ros.assembly.merge.agglomeration import Agglomeration
from ff_ros.assembly.merge.candidates import Candidate
from ff_ros.assembly.merge.report import Frames
from ff_ros.assembly.result import Pin
from ff_ros.assembly.search.matching import face_to_face, propose, same_place
from ff_ros.errors import InputError
from ff_ros.geometry.transforms import is_rigid

_EFFORT = 6.0  # one pair can afford a long search


def check_hints(fragments: Iterable[Fragment], pins: Sequence[Pin], forbidden: Sequence[tuple[str, str]]) -> None:
    digests = {fragment.name: fragment.digest for fragment in fragments}
    for pair in [(pin.source, pin.target) for pin in pins] + list(forbidden):
        for name in pair:
            if name not in digests:
                raise InputError(f"a pinned or forbidden join names {name!r}, which is not a usable piece")
        if pair[0] == pair[1]:
            raise InputError(f"a join needs two pieces, not {pair[0]!r} twice")
    for pin in pins:
        if pin.digests not in (None, (digests[pin.source], digests[pin.target])):
            raise InputError(
                f"the pin of {_pair(pin)} was made for other scans of those names;"
                ' if these are the same pieces in the same frames, delete its "digests"'
            )
        if not pin.rejected and {pin.source, pin.target} in map(set, forbidden):
            raise InputError(f"the join of {_pair(pin)} is both pinned and forbidden")
        if pin.target_from_source is not None and not is_rigid(np.asarray(pin.target_from_source, float)):
            raise InputError(f"the pose pinned for {_pair(pin)} is not a rigid 4x4 transform")
        if pin.rejected and pin.target_from_source is None:
            raise InputError(f"the rejected join of {_pair(pin)} needs a pose; to keep the two apart, forbid them")


def apply_pins(puzzle: Agglomeration, pins: Sequence[Pin], frames: Frames, seed: int) -> None:
    """Merge the pinned pairs, before anything else. Pins with a pose go first: they decide any loop of pins."""
    puzzle.pool.rejected = [_as_given(pin, frames) for pin in pins if pin.rejected]
    applied: list[Pin] = []
    for pin in sorted((pin for pin in pins if not pin.rejected), key=lambda pin: pin.target_from_source is None):
        source, target = frames.names.index(pin.source), frames.names.index(pin.target)
        bodies = puzzle.body_of[source], puzzle.body_of[target]
        members = {frames.names[piece] for body in bodies for piece in body.members}
        if bodies[0] is bodies[1]:
            agrees = _holds_already(puzzle, pin, source, target, frames)
        else:
            candidate = (
                _searched(puzzle, pin, frames, seed) if pin.target_from_source is None else _as_given(pin, frames)
            )
            if puzzle.pool.is_rejected(candidate):
                raise InputError(f"the pose of {_pair(pin)} is both pinned and rejected")
            agrees = not _crowds_others(puzzle, candidate, {source, target})
            puzzle.merge(candidate, pinned=True)
        if not agrees:
            others = "; ".join(_pair(earlier) for earlier in applied if earlier.source in members)
            raise InputError(f"the pin of {_pair(pin)} contradicts those before it: {others}")
        applied.append(pin)


def _pair(pin: Pin) -> str:
    return f"{pin.source} and {pin.target}"


def _as_given(pin: Pin, frames: Frames) -> Candidate:
    source, target = frames.names.index(pin.source), frames.names.index(pin.target)
    return Candidate(source, target, frames.to_work(np.asarray(pin.target_from_source, float), source, target))


def _searched(puzzle: Agglomeration, pin: Pin, frames: Frames, seed: int) -> Candidate:
    """The best way to join two pieces, even if the verifier likes none."""
    alone = [puzzle.pieces.alone(frames.names.index(name)) for name in (pin.source, pin.target)]
    moving, fixed = sorted(alone, key=lambda body: body.area)
    trials = [trial for fineness in (1, 3) for trial in propose([(moving, fixed)], _EFFORT, fineness, (seed,))]
    trials.append(face_to_face(_EFFORT, (moving, fixed)))
    found = [Candidate.joining(moving, fixed, pose) for trial in trials for pose in trial.poses]
    puzzle.pool.verify(found)
    found = [candidate for candidate in found if not puzzle.pool.is_rejected(candidate)]
    if not found:
        raise InputError(f"no way to join {_pair(pin)} was found; pin them with a pose")
    return max(found, key=lambda join: (join.log_odds, join.evidence is not None and not join.evidence.overlaps))


def _holds_already(puzzle: Agglomeration, pin: Pin, source: int, target: int, frames: Frames) -> bool:
    """Whether the body that holds both of a pin's pieces has them as it says."""
    body, alone = puzzle.body_of[source], puzzle.pieces.alone
    pose = np.linalg.inv(body.pose_of(target)) @ body.pose_of(source)
    if pin.target_from_source is None:
        return bool(evidence.between(alone(source), alone(target), pose).touching.any())
    return same_place(alone(source), pose, _as_given(pin, frames).target_from_source)


def _crowds_others(puzzle: Agglomeration, candidate: Candidate, pinned: set[int]) -> bool:
    """Whether it puts two pieces in one place, other than the two that the user has pinned to each other."""
    moving, fixed = puzzle.pool.sides(candidate)
    proof = evidence.between(moving, fixed, candidate.pose(moving, fixed))
    return any(set(pair) != pinned for pair in proof.pairs[proof.sunk].tolist())
