"""Scoring an assembly against a puzzle's answer."""

from typing import NamedTuple

import numpy as np

from ff_ros.assembly import Assembler, Assembly, Fragment
from ff_ros.assembly.denoiser.proposer import COLD
from ff_ros.assembly.surface.samples import prepare_surfaces
from ff_ros.evaluation.metrics import squared_chamfer
from ff_ros.geometry.transforms import apply, from_xyzw
from ff_ros.simulation.fractures.scans import Puzzle, pose_error, random_puzzle, scatter, simulated_pieces

_UNSEEN = 2**40  # beyond any seed that training is likely to be given
PIECE_POINTS = 1000  # of each piece, as in Breaking Bad
_STRICT = (5.0, 0.02)  # degrees, and lengths of the object
_JOINED = (15.0, 0.05)
_CLOSE = 0.01  # squared lengths of the object
_CRUMB = 0.05  # of the object's length


class Score(NamedTuple):
    strict: float  # the fraction within 5 degrees and 2% of the length, without the largest piece and crumbs
    part_accuracy: float  # Breaking Bad's: squared Chamfer distance under 0.01, the largest piece counted
    right_joins: int  # pieces within 15 degrees and 5% of their place against their group's largest
    claimed_joins: int
    translation: float  # the mean distance of the other pieces from their place against the largest, in lengths


def fragments_of(puzzle: Puzzle) -> list[Fragment]:
    """One inferred point marks a partial scan as a completed shape."""
    return [
        Fragment(str(index), points, normals, measured=np.arange(len(points)) > 0 if is_partial else None)
        for index, (points, normals, is_partial) in enumerate(puzzle.scans)
    ]


def unseen_puzzle(number: int) -> Puzzle:
    return random_puzzle(np.random.default_rng((_UNSEEN, number)))


def denoised_poses(assembler: Assembler, puzzle: Puzzle) -> np.ndarray:
    """(pieces, 4, 4): the denoiser's single best guess, without ICP or the verifier."""
    surfaces, piece_from_input, length = prepare_surfaces(
        puzzle.scans, assembler.settings.samples, assembler.estimators
    )
    pieces = [surfaces.of(piece) for piece in range(len(puzzle.clouds))]
    poses = assembler.denoiser.sample(pieces, [COLD], assembler.settings.seed)[0] @ piece_from_input
    poses[:, :3, 3] *= length
    return poses


def denoiser_against_chance(assembler: Assembler, puzzles: int) -> dict[str, Score]:
    """Mean scores on unseen fractures, for the denoiser's own poses and for poses that know nothing of the pieces."""
    rng, rows = np.random.default_rng(_UNSEEN), []
    for _ in range(puzzles):
        puzzle = scatter([simulated_pieces(rng, 8, 8000)[0]], True, rng)
        count, spread = len(puzzle.clouds), puzzle.poses[:, :3, 3].std(0).mean()
        methods = {
            "denoiser": denoised_poses(assembler, puzzle),
            "random poses": [from_xyzw(rng.normal(size=4), rng.normal(size=3) * spread) for _ in range(count)],
            "all pieces on one spot": [np.eye(4)] * count,
        }
        rows.append([score_poses(puzzle, np.array(poses), np.arange(count)) for poses in methods.values()])
    return {name: Score(*means) for name, means in zip(methods, np.nanmean(rows, axis=0).tolist(), strict=True)}


def solved_poses(assembler: Assembler, puzzle: Puzzle) -> np.ndarray:
    return _poses_of(puzzle, assembler(fragments_of(puzzle)))


def _poses_of(puzzle: Puzzle, assembly: Assembly) -> np.ndarray:
    """(pieces, 4, 4). A piece that the solver skipped stays where it lies."""
    poses = np.tile(np.eye(4), (len(puzzle.clouds), 1, 1))
    for name, placement in assembly.placements.items():
        poses[int(name)] = placement.pose
    return poses


def score_assembly(puzzle: Puzzle, assembly: Assembly) -> Score:
    groups = -1 - np.arange(len(puzzle.clouds))  # a skipped piece is in a group of its own
    for name, placement in assembly.placements.items():
        groups[int(name)] = placement.group
    return score_poses(puzzle, _poses_of(puzzle, assembly), groups)


def score_poses(puzzle: Puzzle, poses: np.ndarray, groups: np.ndarray) -> Score:
    """Strict and part accuracy are those of the first object, less a spare scan; joins count over all pieces."""
    clouds = [points[:PIECE_POINTS] for points, _ in puzzle.clouds]
    placed = [apply(pose, cloud) for pose, cloud in zip(puzzle.poses, clouds, strict=True)]
    sizes = np.array([np.ptp(points, axis=0).max() for points in placed])

    def against(lead: int, piece: int) -> tuple[np.ndarray, np.ndarray]:
        """The piece's pose in the lead's frame: as answered, and in truth."""
        return np.linalg.inv(poses[lead]) @ poses[piece], np.linalg.inv(puzzle.poses[lead]) @ puzzle.poses[piece]

    def within(lead: int, piece: int, limits: tuple[float, float]) -> bool:
        is_near = np.less(pose_error(*against(lead, piece)), limits).all()
        return bool(is_near and puzzle.objects[lead] == puzzle.objects[piece])

    spare = min(puzzle.twins[::-1], key=lambda twin: np.sum(groups == groups[twin]), default=None)
    own = [piece for piece in np.flatnonzero(puzzle.objects == 0).tolist() if piece != spare]
    anchor = own[sizes[own].argmax()]
    strict = [within(anchor, piece, _STRICT) for piece in own if piece != anchor and sizes[piece] >= _CRUMB]
    close = [is_placed(*(apply(pose, clouds[piece]) for pose in against(anchor, piece))) for piece in own]
    offsets = [pose_error(*against(anchor, piece))[1] for piece in own]

    leads = [int(np.where(groups == group, sizes, -1).argmax()) for group in groups]
    claimed = [(lead, piece) for piece, lead in enumerate(leads) if lead != piece and sizes[piece] >= _CRUMB]
    return Score(
        strict=float(np.mean(strict)) if strict else np.nan,
        part_accuracy=float(np.mean(close)),
        right_joins=sum(within(lead, piece, _JOINED) for lead, piece in claimed),
        claimed_joins=len(claimed),
        translation=sum(offsets) / max(len(own) - 1, 1),
    )


def is_placed(points: np.ndarray, true_points: np.ndarray) -> bool:
    """Breaking Bad's test of one piece."""
    return squared_chamfer(points, true_points) < _CLOSE
