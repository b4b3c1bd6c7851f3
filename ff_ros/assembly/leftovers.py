"""Best guesses for what no sure join holds."""

import numpy as np

from ff_ros.assembly.agglomeration import Agglomeration
from ff_ros.assembly.diffusion import DiffusionProposer

_BARS = (0.3, 0.03, 0.003)


def guess_poses(puzzle: Agglomeration, diffusion: DiffusionProposer | None, by_contact: bool) -> np.ndarray:
    """A common frame from every piece's. The puzzle gains a link for each guess that rests on contact.

    Unless `by_contact`, the denoiser's own poses are preferred to contacts that the verifier rejects.
    """
    for bar in (*_BARS, 0.0) if by_contact else _BARS:
        puzzle.merge_all(bar, cautiously=True)

    bodies = puzzle.bodies
    guesses = diffusion.guess(bodies) if diffusion and len(bodies) > 1 else ()
    poses = np.zeros((puzzle.pieces.count, 4, 4))
    for index, body in enumerate(bodies):
        poses[body.members] = guesses[index] @ body.poses if index < len(guesses) else body.poses
    return poses
