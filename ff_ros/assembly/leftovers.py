"""Best guesses for what no sure join holds."""

import numpy as np

from ff_ros.assembly.agglomeration import Agglomeration
from ff_ros.assembly.crumbs import hollows, is_crumb
from ff_ros.assembly.diffusion import DiffusionProposer
from ff_ros.geometry.transforms import rigid

_LIKELY, _UNLIKELY = 0.3, (0.03, 0.003)


def guess_poses(puzzle: Agglomeration, diffusion: DiffusionProposer | None, by_contact: bool) -> np.ndarray:
    """A common frame from every piece's. The puzzle gains a link for each guess that rests on contact."""
    puzzle.merge_all(_LIKELY, cautiously=True)
    # A crumb fits tolerably in many places, so a hollow says more than a weak verdict does.
    crumbs = [body for body in puzzle.bodies[1:] if by_contact and is_crumb(body, puzzle.bodies[0])]
    places = hollows(puzzle.bodies[0], len(crumbs)) if crumbs else np.zeros((0, 3))
    host, host_pose = puzzle.bodies[0].members[0], puzzle.bodies[0].poses[0]
    in_hollows = list(zip(crumbs, places, strict=False))
    for crumb, _ in in_hollows:
        puzzle.pool.withdraw(crumb)
    for bar in (*_UNLIKELY, 0.0) if by_contact else _UNLIKELY:
        puzzle.merge_all(bar, cautiously=True)

    bodies = [body for body in puzzle.bodies if body not in dict(in_hollows)]
    guesses = diffusion.guess(bodies) if diffusion and len(bodies) > 1 else ()
    poses = np.zeros((puzzle.pieces.count, 4, 4))
    for index, body in enumerate(bodies):
        poses[body.members] = guesses[index] @ body.poses if index < len(guesses) else body.poses
    for crumb, place in in_hollows:
        shift = rigid(np.eye(3), place - crumb.exposed[:, :3].mean(0))
        poses[crumb.members] = poses[host] @ np.linalg.inv(host_pose) @ shift @ crumb.poses
    return poses
