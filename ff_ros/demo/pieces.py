"""The broken vase that the assembly demo mends, and its pieces as files."""

from pathlib import Path

import numpy as np

from ff_ros.io.files.owned import writing_folder
from ff_ros.io.files.shapes import write_ply
from ff_ros.io.ros.clouds import table_of
from ff_ros.simulation.fractures.scans import Puzzle, broken_object

LENGTH_M = 0.25


def broken_vase(pieces: int) -> Puzzle:
    return broken_object(pieces, points=90_000, seed=3, wall=0.06)


def record_pieces(folder: Path, pieces: int) -> None:
    """`piece_1.ply` and so on, in metres, each in a random pose."""
    with writing_folder(folder, "demo") as draft:
        for number, (points, normals) in enumerate(broken_vase(pieces).clouds, 1):
            columns = {"x y z": points * LENGTH_M, "nx ny nz": np.asarray(normals)}
            write_ply(draft / f"piece_{number}.ply", table_of(columns))
