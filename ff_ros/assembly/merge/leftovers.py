"""Best guesses for what no sure join holds."""

from dataclasses import replace

import numpy as np

from ff_ros.assembly.denoiser.proposer import DiffusionProposer
from ff_ros.assembly.fit.bodies import MergedBody
from ff_ros.assembly.merge.agglomeration import Agglomeration
from ff_ros.assembly.merge.candidates import Candidate
from ff_ros.assembly.merge.crumbs import hollows, is_crumb
from ff_ros.geometry.transforms import rigid

# Confidences at which guesses are made in turn, so that a poor one never takes a better one's place.
_LIKELY = 0.3
_UNLIKELY = (0.03, 0.003)
_WORTH_A_LOOK = 0.1  # a confidence
_UNDONE = 0.5  # the most confidence in a join that was made and then failed its audit


def worth_a_look(puzzle: Agglomeration) -> list[tuple[Candidate, float]]:
    """Each body's likeliest join to a larger one, and its confidence, unless it is hopeless. None assumes another."""
    found, served = [], set[MergedBody]()
    for candidate in puzzle.pool.review():
        smaller = puzzle.pool.sides(candidate)[0]
        is_likely = candidate.confidence >= _WORTH_A_LOOK or candidate.log_odds > 0  # or it has many equals
        if is_likely and smaller not in served and puzzle.allows(candidate, 0.0):
            served.add(smaller)
            confidence = min(candidate.confidence, _UNDONE if puzzle.was_undone(candidate) else 1.0)
            found.append((replace(candidate), confidence))
    return sorted(found, key=lambda guess: -guess[1])


def guess_poses(puzzle: Agglomeration, diffusion: DiffusionProposer | None, by_contact: bool) -> np.ndarray:
    """A common frame from every piece's. The puzzle gains a link for each guess that rests on contact.

    Unless `by_contact`, the denoiser's own poses are preferred to contacts that the verifier rejects.
    """
    puzzle.merge_all(_LIKELY, on_trial=True)
    if by_contact:
        _fill_hollows(puzzle)
    for bar in _UNLIKELY:
        puzzle.merge_all(bar, on_trial=True)
    if by_contact:
        puzzle.merge_all(0.0, on_trial=True)

    bodies = puzzle.bodies
    guesses = diffusion.guess(bodies) if diffusion and len(bodies) > 1 else ()
    poses = puzzle.poses
    # The denoiser knows nothing of what the user has ruled out, and would guess just that.
    ruled = {piece for join in puzzle.pool.rejected for piece in (join.source, join.target)}.union(*puzzle.forbidden)
    for index, body in enumerate(bodies):
        if index < len(guesses) and ruled.isdisjoint(body.members.tolist()):
            poses[body.members] = guesses[index] @ body.poses
    return poses


def _fill_hollows(puzzle: Agglomeration) -> None:
    """A flake fits any crack, so contact says little. The largest goes in the widest hollow, and so on."""
    whole, *others = puzzle.bodies
    crumbs = [body for body in others if is_crumb(body, whole)]
    for crumb, place in zip(crumbs, hollows(whole, len(crumbs)) if crumbs else (), strict=False):
        candidate = Candidate.joining(crumb, whole, rigid(np.eye(3), place - crumb.exposed[:, :3].mean(0)))
        if not any(candidate.source in pair for pair in puzzle.forbidden):
            puzzle.merge(candidate)
