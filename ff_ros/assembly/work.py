"""What solving a crate leaves for the next run, so that new scans and new decisions cost only their own work."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ff_ros.assembly.fit.bodies import MergedBody
from ff_ros.assembly.fragment import Fragment
from ff_ros.assembly.merge.agglomeration import Agglomeration, BodyLink
from ff_ros.assembly.merge.candidates import Candidate
from ff_ros.assembly.result import Pin
from ff_ros.assembly.surface.samples import Prepared, Sampling

WORK_VERSION = 1  # raise it when prepared pieces or verdicts change their meaning


@dataclass(frozen=True, eq=False)
class Work:
    """Pieces go by their place in `keys`."""

    recipe: str  # the settings and models that it was done with
    sampling: Sampling
    keys: list[str]
    hints: list[str]  # what the user had said of each piece
    pieces: list[Prepared]
    groups: list[list[int]]
    poses: np.ndarray  # (pieces, 4, 4), group from piece
    links: list[BodyLink]
    tried: list[Candidate]  # every plausible pose

    @classmethod
    def of(
        cls,
        puzzle: Agglomeration,
        recipe: str,
        sampling: Sampling,
        keys: list[str],
        hints: list[str],
        pieces: list[Prepared],
    ) -> "Work":
        groups = [body.members.tolist() for body in puzzle.bodies]
        return cls(recipe, sampling, keys, hints, pieces, groups, puzzle.poses, puzzle.links, puzzle.pool.history)

    def serves(self, recipe: str, keys: Collection[str]) -> bool:
        """Its sampling suits only a crate that is still mostly the same."""
        return recipe == self.recipe and 2 * len(set(keys) & set(self.keys)) > len(keys)

    def prepared(self, keys: Mapping[Fragment, str]) -> dict[Fragment, Prepared]:
        pieces = dict(zip(self.keys, self.pieces, strict=True))
        return {fragment: pieces[key] for fragment, key in keys.items() if key in pieces}

    def matched(self, keys: Sequence[str]) -> set[int]:
        """The places in `keys` of the pieces that took part, and so were no copies."""
        took_part = {self.keys[piece] for group in self.groups for piece in group}
        return {piece for piece, key in enumerate(keys) if key in took_part}

    def restore(self, puzzle: Agglomeration, keys: Sequence[str], hints: Sequence[str]) -> list[MergedBody]:
        """Give a new puzzle the groups whose scans and hints are all as they were, and the doubtful joins between."""
        now = {pair: piece for piece, pair in enumerate(zip(keys, hints, strict=True)) if piece not in puzzle.set_aside}
        earlier = enumerate(zip(self.keys, self.hints, strict=True))
        places = {piece: now[pair] for piece, pair in earlier if pair in now}
        bodies = []
        for group in self.groups:
            if places.keys() >= set(group):
                own = [link for link in self.links if link.source in group]
                links = [replace(link, source=places[link.source], target=places[link.target]) for link in own]
                bodies.append(puzzle.restore(np.array([places[piece] for piece in group]), self.poses[group], links))
        puzzle.pool.history += [
            replace(candidate, source=places[candidate.source], target=places[candidate.target])
            for candidate in self.tried
            if candidate.source in places and candidate.target in places
        ]
        puzzle.pool.recall(set(range(len(keys))))
        return bodies


def key_of(fragment: Fragment) -> str:
    """Differs if anything about it does."""
    parts = (fragment.normals, fragment.faces, fragment.colors, fragment.measured)
    return digest_of([fragment.name, fragment.digest, *parts])


def hints_of(names: Sequence[str], pins: Sequence[Pin], forbidden: Sequence[tuple[str, str]]) -> list[str]:
    """For each piece, a digest of the pins and forbidden pairs that name it."""
    said: dict[str, list[str]] = {name: [] for name in names}
    for pin in pins:
        for name in (pin.source, pin.target):
            said[name].append(
                digest_of([pin.source, pin.target, pin.rejected, np.asarray(pin.target_from_source, float).round(9)])
            )
    for pair in forbidden:
        for name in pair:
            said[name].append(digest_of(pair))
    return [digest_of(sorted(said[name])) for name in names]


def digest_of(parts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()
