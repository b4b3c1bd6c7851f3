"""Training on fractures from disk: folders of pieces in their assembled poses, such as Breaking Bad's."""

import hashlib
import math
import os
import sys
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.spatial import cKDTree

from ff_ros.assembly.fragment import Fragment
from ff_ros.assembly.surface.density import area_and_spacing
from ff_ros.errors import InputError
from ff_ros.geometry.mesh import Mesh
from ff_ros.io.datasets.breaking_bad import read_split
from ff_ros.io.fragments import read_fragment

_FEWEST_POINTS = 100
_MOST_TRIES = 20


class FractureFolders:
    """A source of pieces: the meshes, or clouds with normals, below `root`. It keeps to the training split."""

    def __init__(self, root: Path) -> None:
        self.root, self.subsets = root, read_split(root, "train")
        self.fractures = [files for subset in self.subsets.values() for files in subset.fractures]

    @property
    def digest(self) -> str:
        """Tells these fractures from others, so that examples kept from another set are not used."""
        names = "\n".join(str(files[0].absolute()) for files in self.fractures)
        return hashlib.sha256(os.fsencode(names)).hexdigest()[:12]

    def __call__(self, rng: Generator, most_pieces: int, points: int) -> tuple[list[np.ndarray], float]:
        """A fracture that cannot be used is passed over: one flat sliver must not end days of training."""
        fitting = [files for files in self.fractures if len(files) <= most_pieces]
        for index in rng.permutation(len(fitting))[:_MOST_TRIES]:
            try:
                return _sampled(fitting[index], points, rng)
            except InputError as error:
                print(f"left out {fitting[index][0].parent}: {error}", file=sys.stderr)
        raise InputError(f"found no usable fracture of 2 to {most_pieces} pieces below {self.root}")


def _sampled(files: list[Path], points: int, rng: Generator) -> tuple[list[np.ndarray], float]:
    """Rows of position, normal and break flag for each piece of an object of length 1, and their spacing."""
    fragments = [read_fragment(path) for path in files]
    length = np.ptp(np.concatenate([fragment.points for fragment in fragments]), axis=0).max()
    areas = [_area(fragment) for fragment in fragments]
    if not 0 < sum(areas) < np.inf:
        raise InputError("its pieces have no finite area")
    pieces = []
    for fragment, area in zip(fragments, areas, strict=True):
        count = max(_FEWEST_POINTS, round(points * area / sum(areas)))
        positions, normals, _ = fragment.sample(count, rng)
        if normals is None:
            raise InputError(f"{fragment.name} needs faces or outward normals")
        pieces.append(np.hstack([positions / length, normals])[:count])
    spacing = math.sqrt(sum(areas) / sum(map(len, pieces))) / length
    return _with_break_flags(pieces, spacing), spacing


def _area(fragment: Fragment) -> float:
    if fragment.faces is None:
        return area_and_spacing(fragment.points)[0]
    return Mesh(fragment.points, fragment.faces).area()


def _with_break_flags(pieces: list[np.ndarray], spacing: float) -> list[np.ndarray]:
    """A point is on a break if one of another piece faces it, close by."""
    rows = np.concatenate(pieces)
    owners = np.repeat(np.arange(len(pieces)), [len(piece) for piece in pieces])
    weights = np.repeat([1 / spacing, 1.5], 3)  # of places and normals, so that a distance of 2 is close
    distances, nearest = cKDTree(rows * weights).query(rows * weights * np.repeat([1, -1], 3), distance_upper_bound=2)
    flags = np.isfinite(distances) & (owners[nearest.clip(max=len(rows) - 1)] != owners)
    return [np.column_stack([piece, flags[owners == index]]) for index, piece in enumerate(pieces)]
