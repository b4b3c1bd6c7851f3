"""Training on fractures from disk: folders of pieces in their assembled poses, such as Breaking Bad's."""

import math
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.spatial import cKDTree

from ff_ros.assembly.surface.density import area_and_spacing
from ff_ros.errors import InputError
from ff_ros.geometry.mesh import Mesh
from ff_ros.io.files.shapes import SUFFIXES
from ff_ros.io.fragments import piece_files, read_fragment

_FEWEST_POINTS = 100


class FractureFolders:
    """A source of pieces: every folder below `root` that holds a `piece_0` mesh, or such a cloud with normals."""

    def __init__(self, root: Path) -> None:
        folders = sorted({path.parent for path in root.rglob("piece_0.*") if path.suffix.lower() in SUFFIXES})
        self.root, self.fractures = root, [piece_files(folder) for folder in folders]

    def __call__(self, rng: Generator, most_pieces: int, points: int) -> tuple[list[np.ndarray], float]:
        fitting = [paths for paths in self.fractures if 2 <= len(paths) <= most_pieces]
        if not fitting:
            raise InputError(f"no folder below {self.root} holds piece_0 and 2 to {most_pieces} pieces in all")
        paths = fitting[rng.integers(len(fitting))]
        fragments = [read_fragment(path) for path in paths]
        length = np.ptp(np.concatenate([each.points for each in fragments]), axis=0).max()
        areas = [
            area_and_spacing(each.points)[0] if each.faces is None else Mesh(each.points, each.faces).area()
            for each in fragments
        ]
        pieces = []
        for path, fragment, area in zip(paths, fragments, areas, strict=True):
            count = max(_FEWEST_POINTS, round(points * area / sum(areas)))
            try:
                positions, normals, _ = fragment.sample(count, rng)
            except InputError as error:
                raise InputError(f"cannot train on {path}: {error}") from error
            if normals is None:
                raise InputError(f"cannot train on {path}: it needs faces or outward normals")
            pieces.append(np.hstack([positions / length, normals])[:count])
        spacing = math.sqrt(sum(areas) / sum(map(len, pieces))) / length
        return _with_break_flags(pieces, spacing), spacing


def _with_break_flags(pieces: list[np.ndarray], spacing: float) -> list[np.ndarray]:
    """A point is on a break if one of another piece faces it, close by."""
    rows = np.concatenate(pieces)
    owners = np.repeat(np.arange(len(pieces)), [len(piece) for piece in pieces])
    weights = np.repeat([1 / spacing, 1.5], 3)  # of places and normals, so that a distance of 2 is close
    distances, nearest = cKDTree(rows * weights).query(rows * weights * np.repeat([1, -1], 3), distance_upper_bound=2)
    flags = np.isfinite(distances) & (owners[nearest.clip(max=len(rows) - 1)] != owners)
    return [np.column_stack([piece, flags[owners == index]]) for index, piece in enumerate(pieces)]
