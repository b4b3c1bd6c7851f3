"""Bodies: pieces held rigidly together, with the inner surfaces between them taken out of play."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ff_ros.assembly.fit.colors import paint_of
from ff_ros.assembly.fit.icp import Side, measure
from ff_ros.assembly.surface.columns import AREA, BREAK, FACE
from ff_ros.assembly.surface.keypoints import SAMPLE, WEIGHT, find_creases, interest, patch_keys, rim_keys
from ff_ros.assembly.surface.samples import Surfaces

_SHERD = 0.3  # less than this fraction of a sherd's surface is break
_CLOSED_FACE = 0.3  # the fraction of a face that is covered once it has its partner
_BESIDE_SEAM = 2  # covered neighbours: a sample with this many is part of a finished seam
_SEAM_WEIGHT = 0.15  # of a key there: it is rough, but wants no partner


def weighted_order(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order in which heavy items tend to come first."""
    return np.argsort(rng.exponential(size=len(weights)) / np.maximum(weights, 1e-12))


class Pieces:
    """The surfaces of a puzzle, and what is derived from each piece once. `mapper` is `map` or a thread pool's.

    `colors` are those of each piece's samples (n, 3), for the pieces that have any.
    """

    def __init__(
        self, surfaces: Surfaces, seed: int, mapper: Callable = map, colors: Sequence[np.ndarray | None] = ()
    ) -> None:
        self.surfaces = surfaces
        self.count = len(surfaces.spacings)
        rng = np.random.default_rng(seed)
        samples = [surfaces.of(piece) for piece in range(self.count)]
        self.areas = np.array([rows[:, AREA].sum() for rows in samples], float)
        self.break_areas = np.array([rows[:, AREA] @ rows[:, BREAK] for rows in samples], float)
        self.interest = [interest(rows) for rows in samples]
        self.probes = [weighted_order(weights, rng) for weights in self.interest]
        self.neighbours = np.split(surfaces.neighbours, surfaces.starts[1:-1])
        self.paints = list(mapper(paint_of, samples, colors or [None] * self.count, surfaces.spacings))
        self._creases: dict[int, np.ndarray] = {}
        self._keys: dict[tuple[int, float, bool], np.ndarray] = {}

    def alone(self, piece: int) -> "MergedBody":
        return MergedBody(self, np.array([piece]), np.eye(4)[None])

    def keys(self, piece: int, step: float, patches: bool) -> np.ndarray:
        """Its keypoints, about `step` apart: on patches, or else on rims."""
        if (piece, step, patches) not in self._keys:
            samples = self.surfaces.of(piece)
            if not patches and piece not in self._creases:
                self._creases[piece] = find_creases(
                    samples, self.neighbours[piece], self.surfaces.spacings[piece]
                ).copy()
            found = patch_keys(samples, step) if patches else rim_keys(self._creases[piece], step)
            self._keys[piece, step, patches] = found
        return self._keys[piece, step, patches]


class _Inside(NamedTuple):
    pairs: np.ndarray  # (n, 2) places of the members that meet
    stats: np.ndarray  # (n, STATS_SIZE)
    covered: list[np.ndarray]  # flags for the samples of each member


@dataclass(eq=False)
class MergedBody:
    pieces: Pieces
    members: np.ndarray  # (n,)
    poses: np.ndarray  # (n, 4, 4), body from piece
    relaxed: bool = False  # whether the poses have been refined together
    audited: bool = False  # whether its joins have been judged in those poses
    _keys: dict[tuple[float, bool], np.ndarray] = field(default_factory=dict)
    _inside: _Inside | None = None

    def pose_of(self, piece: int) -> np.ndarray:
        return self.poses[self.places[piece]]

    @cached_property
    def places(self) -> dict[int, int]:
        """Each piece's index among the members."""
        return {int(piece): place for place, piece in enumerate(self.members)}

    def contacts(self, mapper: Callable = map) -> tuple[np.ndarray, np.ndarray]:
        """The places (n, 2) of the members that meet, and their contact statistics. They are measured once."""
        inside = self._measured(mapper)
        return inside.pairs, inside.stats

    def _measured(self, mapper: Callable = map) -> _Inside:
        if self._inside is None:
            surfaces = self.pieces.surfaces
            covered = np.zeros(len(surfaces.samples), bool)
            pairs = np.column_stack(np.triu_indices(len(self.members), 1))
            found = measure(
                surfaces, self.members, self.poses, pairs, covered=covered, most=len(covered), mapper=mapper
            )
            own = [covered[surfaces.starts[piece] : surfaces.starts[piece + 1]].copy() for piece in self.members]
            self._inside = _Inside(*found, own)
        return self._inside

    @property
    def covered(self) -> list[np.ndarray]:
        """For each member, flags for its samples that touch another member."""
        return self._measured().covered

    @cached_property
    def side(self) -> Side:
        orders = [self.pieces.probes[piece] for piece in self.members]
        probes = [order[~covered[order]] for order, covered in zip(orders, self.covered, strict=True)]
        return Side(
            self.members, self.poses, np.concatenate(probes), np.cumsum([0] + [len(indices) for indices in probes])
        )

    @cached_property
    def exposed(self) -> np.ndarray:
        """The samples of the outer surface, with their positions and normals in the body's frame."""
        return self._samples([~covered for covered in self.covered])

    @property
    def open_samples(self) -> np.ndarray:
        """The same, without those beside a finished seam."""
        return self._samples(
            [~(covered | closed) for covered, closed in zip(self.covered, self._beside_seam, strict=True)]
        )

    @cached_property
    def buried(self) -> tuple[np.ndarray, np.ndarray]:
        """The samples that are not exposed, likewise, and the piece that each belongs to."""
        return self._samples(self.covered), np.repeat(self.members, [flags.sum() for flags in self.covered])

    def _samples(self, chosen: list[np.ndarray]) -> np.ndarray:
        rows = [self.pieces.surfaces.of(k)[flags] for k, flags in zip(self.members, chosen, strict=True)]
        return np.concatenate([posed(samples, pose, 1) for samples, pose in zip(rows, self.poses, strict=True)])

    @cached_property
    def area(self) -> float:
        return float(self.pieces.areas[self.members].sum())

    @property
    def is_sherd(self) -> bool:
        """Whether its breaks are narrow, as those of a vessel or a tile are."""
        return bool(self.pieces.break_areas[self.members].sum() < _SHERD * self.area)

    @cached_property
    def spacing(self) -> float:
        return float(self.pieces.surfaces.spacings[self.members] @ self.pieces.areas[self.members] / self.area)

    @cached_property
    def open_area(self) -> float:
        """The exposed area, with skin discounted: about how much break is still waiting for a partner."""
        total = 1e-3 * self.area
        for piece, covered, closed in zip(self.members, self.covered, self._beside_seam, strict=True):
            weights = self.pieces.interest[piece] * self.pieces.surfaces.of(piece)[:, AREA]
            total += float(weights[~covered & ~closed].sum())
        return total

    @cached_property
    def _beside_seam(self) -> list[np.ndarray]:
        neighbours = [self.pieces.neighbours[piece] for piece in self.members]
        return [covered[near].sum(1) >= _BESIDE_SEAM for near, covered in zip(neighbours, self.covered, strict=True)]

    @cached_property
    def open_faces(self) -> np.ndarray:
        """The faces that are mostly still exposed, in the body's frame."""
        surfaces = self.pieces.surfaces
        parts = []
        for piece, pose, covered in zip(self.members, self.poses, self.covered, strict=True):
            rows, face_of = np.unique(surfaces.of(piece)[:, FACE].astype(int), return_inverse=True)
            is_open = np.bincount(face_of, covered) < _CLOSED_FACE * np.bincount(face_of)
            parts.append(posed(surfaces.faces[rows[is_open & (rows >= 0)]], pose, 2))
        return np.concatenate(parts)

    def keys(self, step: float, patches: bool) -> np.ndarray:
        """Its members' keypoints that are still exposed, in the body's frame."""
        if (step, patches) not in self._keys:
            parts = [self._keys_of(place, step, patches) for place in range(len(self.members))]
            self._keys[step, patches] = np.concatenate(parts)
        return self._keys[step, patches]

    def _keys_of(self, place: int, step: float, patches: bool) -> np.ndarray:
        keys = posed(self.pieces.keys(self.members[place], step, patches), self.poses[place], 2)
        samples = keys[:, SAMPLE].astype(int)
        covered, closed = self.covered[place][samples], self._beside_seam[place][samples]
        keys[closed, WEIGHT] *= _SEAM_WEIGHT
        return keys[~covered] if patches else keys[~covered & ~closed]


class Trial(NamedTuple):
    moving: MergedBody
    fixed: MergedBody
    poses: np.ndarray  # (n, 4, 4), fixed from moving


def posed(rows: np.ndarray, pose: np.ndarray, directions: int) -> np.ndarray:
    """Rows that start with a position and some directions, moved by `pose`."""
    width = 3 + 3 * directions
    moved = rows.copy()
    moved[:, :width] = (rows[:, :width].reshape(-1, 3) @ pose[:3, :3].T.astype(np.float32)).reshape(-1, width)
    moved[:, :3] += pose[:3, 3]
    return moved
