"""Best guesses for what no sure join holds."""

import numpy as np

from ff_ros.assembly.denoiser.proposer import DiffusionProposer
from ff_ros.assembly.merge.agglomeration import Agglomeration
from ff_ros.assembly.merge.candidates import Candidate
from ff_ros.assembly.merge.crumbs import hollows, is_crumb
from ff_ros.geometry.transforms import rigid

# Confidences at which guesses are made in turn, so that a poor one never takes a better one's place.
_LIKELY = 0.3
_UNLIKELY = (0.03, 0.003)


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
    poses = np.tile(np.eye(4), (puzzle.pieces.count, 1, 1))
    # The denoiser knows nothing of what the user has ruled out, and would guess just that.
    ruled = {piece for each in puzzle.pool.rejected for piece in (each.source, each.target)}.union(*puzzle.forbidden)
    for index, body in enumerate(bodies):
        is_guessed = index < len(guesses) and ruled.isdisjoint(body.members.tolist())
        poses[body.members] = guesses[index] @ body.poses if is_guessed else body.poses
    return poses


def _fill_hollows(puzzle: Agglomeration) -> None:
    """A flake fits any crack, so contact says little. The largest goes in the widest hollow, and so on."""
    whole, *others = puzzle.bodies
    crumbs = [body for body in others if is_crumb(body, whole)]
    for crumb, place in zip(crumbs, hollows(whole, len(crumbs)) if crumbs else (), strict=False):
        candidate = Candidate.joining(crumb, whole, rigid(np.eye(3), place - crumb.exposed[:, :3].mean(0)))
        if not any(candidate.source in pair for pair in puzzle.forbidden):
            puzzle.merge(candidate)
