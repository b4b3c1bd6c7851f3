"""PuzzleFusion++'s table 1: its protocol on Breaking Bad, and its four errors."""

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ff_ros.errors import InputError
from ff_ros.evaluation.assembly import PIECE_POINTS, is_placed
from ff_ros.evaluation.metrics import squared_chamfer
from ff_ros.evaluation.tally import Means
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.transforms import apply
from ff_ros.io.files.shapes import read_mesh
from ff_ros.simulation.fractures.scans import Puzzle, scatter

Solver = Callable[[Puzzle], np.ndarray]  # gives poses (pieces, 4, 4) in any common frame

_OVERSAMPLING = 20  # `Mesh.sample` spreads points evenly, and a random few of many are as uneven as the benchmark's


def scrambled(meshes: Sequence[Mesh], rng: np.random.Generator) -> Puzzle:
    """The object is rotated as a whole. Then each piece, as points without normals, is centred and rotated."""
    rotation = Rotation.from_quat(rng.normal(size=4))
    clouds = [mesh.sample(_OVERSAMPLING * PIECE_POINTS, int(rng.integers(2**31)))[0] for mesh in meshes]
    return scatter([[rotation.apply(rng.choice(cloud, PIECE_POINTS, replace=False)) for cloud in clouds]], False, rng)


def four_errors(puzzle: Puzzle, poses: np.ndarray) -> dict[str, float]:
    """In the table's units, once the largest piece is laid on its true place. That piece counts in every mean."""
    clouds = [points for points, _ in puzzle.clouds]
    true_clouds = list(map(apply, puzzle.poses, clouds))
    anchor = np.argmax([np.ptp(cloud, axis=0).max() for cloud in true_clouds])
    poses = puzzle.poses[anchor] @ np.linalg.inv(poses[anchor]) @ poses
    placed_clouds = list(map(apply, poses, clouds))
    # The benchmark subtracts Euler angles, which is not the angle between two rotations.
    degrees = (_euler_degrees(poses) - _euler_degrees(puzzle.poses) + 180) % 360 - 180
    return {
        "rmse_r_deg": _mean_rms(degrees),
        "rmse_t_x100": 100 * _mean_rms(poses[:, :3, 3] - puzzle.poses[:, :3, 3]),
        "pa_percent": 100 * float(np.mean(list(map(is_placed, placed_clouds, true_clouds)))),
        "cd_x1000": 1000 * squared_chamfer(np.concatenate(placed_clouds), np.concatenate(true_clouds)),
    }


def _euler_degrees(poses: np.ndarray) -> np.ndarray:
    return Rotation.from_matrix(poses[:, :3, :3]).as_euler("XYZ", degrees=True)


def _mean_rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.square(errors).mean(1)).mean())


def table_row(fractures: Iterable[list[Path]], solve: Solver, seed: int) -> dict[str, float]:
    """Means over the fractures. One that the solver refuses counts too, with its pieces left where they lie."""
    means, failures = Means(), {"refused": 0, "unreadable": 0}
    for number, files in enumerate(fractures):
        try:
            puzzle = scrambled([read_mesh(path) for path in files], np.random.default_rng((seed, number)))
        except InputError as error:
            print(f"left out: {error}", file=sys.stderr)
            failures["unreadable"] += 1
            continue
        began = time.perf_counter()
        try:
            poses = solve(puzzle)
        except InputError as error:
            print(f"{files[0].parent}: {error}", file=sys.stderr)
            failures["refused"] += 1
            poses = np.tile(np.eye(4), (len(files), 1, 1))
        milliseconds = round(1000 * (time.perf_counter() - began))
        means.add("", four_errors(puzzle, poses) | {"ms": milliseconds})
    return means.summary().get("", {"count": 0}) | failures
