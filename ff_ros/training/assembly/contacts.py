"""Scanned pieces in their true places, and the tokens that mate between two of them."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree
from torch import Tensor

from ff_ros.assembly.denoiser.tokens import BROKEN, SPACING, outline_of, reach_of
from ff_ros.assembly.fit.bodies import posed
from ff_ros.assembly.models import read_breaks, read_normals
from ff_ros.assembly.surface.samples import Estimators, prepare_surfaces
from ff_ros.simulation.fractures.scans import PieceSource, Scanner, random_scanner, scan, scan_of
from ff_ros.training.assembly.examples import ExampleMaker
from ff_ros.training.loop import Seed

_MOST_PIECES = 10
_POINTS = 24_000  # of the object, before it is scanned
_SAMPLES = 1500  # of a piece
_SPARSE_FRACTION = 0.5  # of the objects are scanned as Breaking Bad's are
_PROBES = 200  # of a piece, to find its neighbours
_LEAST_CONTACT = 0.008  # of the smaller piece's surface
_FULL_CONTACT = 0.05  # pairs that share less are drawn less often: an object's largest contacts hold it together
_SHERD_PROBABILITY = 0.25  # of being drawn, to which its fraction of break is added: sherds are many, and easier
_STRETCH = 0.12  # the spread of the factor along each axis
_REACH_SPREAD = 1.45  # reaches are shared between pairs, so one may be this factor off


def piece_maker(source: PieceSource) -> ExampleMaker:
    return partial(_scanned_pieces, source, Estimators(read_normals().estimate, read_breaks().estimate))


def _scanned_pieces(
    source: PieceSource, estimators: Estimators, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One object of length 1 as the solver sees it: the rows (n, 8) of its outlines, and the piece (n,) of each."""
    pieces, spacing = source(rng, _MOST_PIECES, _POINTS)
    scanner = Scanner(normals=False, points=1000) if rng.random() < _SPARSE_FRACTION else random_scanner(rng)
    scans = [scan(piece, scanner, spacing, rng)[: 2 * _SAMPLES] for piece in pieces]
    clouds = [scan_of(rows, scanner) for rows in scans]
    surfaces, piece_from_input, length = prepare_surfaces(clouds, 2 * _SAMPLES * len(clouds), estimators)
    poses = np.linalg.inv(piece_from_input)
    outlines = [outline_of(posed(surfaces.of(piece), pose, 1), _SAMPLES) for piece, pose in enumerate(poses)]
    rows = np.concatenate(outlines)
    rows[:, [0, 1, 2, SPACING]] *= length
    return rows, np.repeat(np.arange(len(outlines)), [len(outline) for outline in outlines])


class Pair(NamedTuple):
    """Two outlines in their true places, the smaller first."""

    moving: np.ndarray
    fixed: np.ndarray
    reach: float


def random_pairs(rows: Tensor, owners: Tensor, apart: float, seed: Seed) -> Iterator[Pair]:
    """Endless pairs from the objects of `piece_maker`, laid end to end. About the fraction `apart` do not touch."""
    rng = np.random.default_rng(seed)
    starts = np.flatnonzero(np.diff(owners.numpy(), prepend=-1))
    outlines = np.split(rows.numpy(), starts[1:])
    objects = np.split(np.arange(len(starts)), np.flatnonzero(owners.numpy()[starts] == 0)[1:])
    contacts: dict[tuple[int, int], float] = {}
    while True:
        members = objects[rng.integers(len(objects))]
        a, b = sorted(rng.choice(members, 2, replace=False), key=lambda piece: reach_of(outlines[piece].astype(float)))
        moving, fixed = outlines[a].astype(np.float32), outlines[b].astype(np.float32)
        if (a, b) not in contacts:
            contacts[a, b] = _contact(moving, fixed)
        probability = contacts[a, b] / _FULL_CONTACT if contacts[a, b] > _LEAST_CONTACT else apart
        # Otherwise objects of two pieces would be learned by heart.
        probability = min(probability, 1) * len(members) / _MOST_PIECES
        if rng.random() < probability * (_SHERD_PROBABILITY + moving[:, BROKEN].mean()):
            moving, fixed = _stretched([moving, fixed], rng)
            yield Pair(moving, fixed, reach_of(moving) * _REACH_SPREAD ** rng.uniform(-1, 1))


def _contact(moving: np.ndarray, fixed: np.ndarray) -> float:
    """The fraction of one outline that faces the other, close by."""
    spacing = max(np.median(moving[:, SPACING]), np.median(fixed[:, SPACING]))
    weights = np.repeat([1 / spacing, 1.5], 3)  # of places and normals, so that a distance of 2 is close
    probes = moving[:_PROBES, :6] * weights * np.repeat([1, -1], 3)
    tree = cKDTree(fixed[:, :6] * weights, balanced_tree=False, compact_nodes=False)
    return float(np.isfinite(tree.query(probes, distance_upper_bound=1.5)[0]).mean())


def _stretched(outlines: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """Rotated, mirrored and stretched, an object is another that breaks just as well."""
    axes = np.linalg.qr(rng.normal(size=(3, 3)))[0] * rng.choice([-1, 1], 3)
    stretch = np.exp(_STRETCH * rng.normal(size=3))
    stretched = [outline.copy() for outline in outlines]
    for rows in stretched:
        normals = rows[:, 3:6] @ axes / stretch
        lengths = np.linalg.norm(normals, axis=1)
        rows[:, :3] = rows[:, :3] @ axes * stretch
        rows[:, 3:6] = normals / lengths[:, None]
        rows[:, SPACING] *= np.sqrt(lengths * stretch.prod())
    return stretched
