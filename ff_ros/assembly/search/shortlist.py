"""Which bodies of a crate are worth matching: those with many break descriptors that mate, and agree on a pose."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from ff_ros.assembly.denoiser.break_encoder import BreakEncoder, mating_spectra
from ff_ros.assembly.denoiser.match_denoiser import agreement
from ff_ros.assembly.denoiser.matches import Matches, describe, mating_rotations
from ff_ros.assembly.denoiser.tokens import REACH, SECTORS, outline_of, place_tokens
from ff_ros.assembly.fit.bodies import MergedBody
from ff_ros.geometry.vectors import compiled, inlined

Members = frozenset[int]

_PARTNERS = 4  # of a body in a round, at an effort of 1
_ALL_PARTNERS = 600  # a small crate can afford so many for all its pieces together
_SEARCHES = 2  # rounds in which a body that stays as it is looks for partners
_TOKENS, _QUERIES = 208, 48  # of a body; and those of them with which it looks
_MOST_SAMPLES = 4000
_AGREEING = (0.2, 0.35)  # the gap in reaches, and the angle, within which two matches imply one pose
_TEMPERATURE = 3.3  # of the scores: the encoder was not trained to compare one object with another
_ANGLES = 2 * np.pi / SECTORS * np.outer(np.arange(SECTORS), np.arange(SECTORS // 2 + 1))
_WAVES = np.stack([np.cos(_ANGLES), -np.sin(_ANGLES)], -1).astype(np.float32)  # (sector, frequency, real and imaginary)


class _Described(NamedTuple):
    frames: torch.Tensor  # (_TOKENS, 4, 4)
    as_moving: np.ndarray  # `mating_spectra`, of the queries
    as_fixed: np.ndarray


class Shortlist:
    """`settled` bodies have been matched with each other by an earlier run."""

    def __init__(
        self, encoder: BreakEncoder, effort: float, seed: int, mapper: Callable, settled: Collection[MergedBody] = ()
    ) -> None:
        self.encoder, self.seed, self.mapper = encoder, seed, mapper
        self.effort = effort
        # These go by the bodies' members: a join that is tried and undone leaves new bodies of the same pieces.
        self._searches = Counter({_members(body): _SEARCHES for body in settled})
        self._tried: set[frozenset[Members]] = set()
        self._described: dict[tuple[Members, int], _Described] = {}

    def __call__(self, bodies: Sequence[MergedBody]) -> set[frozenset[MergedBody]]:
        """The pairs to match next."""
        searching = [body for body in bodies if self._searches[_members(body)] < _SEARCHES]
        self._searches.update(map(_members, searching))
        scores = self._scores(searching, bodies)
        partners = math.ceil(self.effort * max(_PARTNERS, _ALL_PARTNERS // bodies[0].pieces.count))
        pairs: set[frozenset[MergedBody]] = set()
        for index, body in enumerate(bodies):
            if body in searching:
                ranked = [bodies[other] for other in np.argsort(-scores[index], kind="stable") if other != index]
                untried = [other for other in ranked if _both(body, other) not in self._tried]
                pairs.update(frozenset((body, other)) for other in (untried or ranked)[:partners])
        self._tried |= {_both(*pair) for pair in pairs}
        return pairs

    def _scores(self, searching: Sequence[MergedBody], bodies: Sequence[MergedBody]) -> np.ndarray:
        """(bodies, bodies). Two bodies are compared at the scale of the smaller one's pieces."""
        levels = {body: _level(body) for body in bodies}
        needed = sorted({levels[body] for body in searching})
        shown = {level: [body for body in bodies if _is_shown(body, level)] for level in needed}
        wanted = [(body, level) for level, among in shown.items() for body in among]
        current = set(map(_members, bodies))
        self._described = {key: self._described[key] for key in self._described if key[0] in current}
        missing = [(body, level) for body, level in wanted if (_members(body), level) not in self._described]
        for (body, level), described in zip(missing, self.mapper(self._describe, missing), strict=True):
            self._described[_members(body), level] = described

        scores, places = np.zeros((len(bodies), len(bodies))), {body: index for index, body in enumerate(bodies)}
        for body, row in zip(searching, self.mapper(partial(self._scores_of, shown), searching), strict=True):
            scores[places[body], [places[other] for other in shown[levels[body]]]] = row
        return np.maximum(scores, scores.T)

    def _describe(self, key: tuple[MergedBody, int]) -> _Described:
        body, level = key
        rng = np.random.default_rng([self.seed, body.members[0]])
        outline = outline_of(body.open_samples, round(_MOST_SAMPLES * math.sqrt(len(body.members))))
        frames, descriptors = describe(self.encoder, place_tokens(outline, 2.0**level, _TOKENS, rng))
        filled = torch.arange(_TOKENS) % len(frames)
        descriptors = descriptors.float().cpu()
        return _Described(frames.cpu()[filled], *mating_spectra(descriptors[:_QUERIES], descriptors[filled]))

    def _scores_of(self, shown: dict[int, list[MergedBody]], body: MergedBody) -> np.ndarray:
        """Each of its queries picks a mate on every other body. A body scores by its largest set that agree."""
        level = _level(body)
        own, *others = (self._described[_members(other), level] for other in (body, *shown[level]))
        found = [_best_mates(own.as_moving @ other.as_fixed) for other in others]
        mates, scores = (torch.from_numpy(np.stack(part)) for part in zip(*found, strict=True))
        moving = own.frames[: mates.shape[1]].expand(len(others), -1, -1, -1)
        fixed = torch.stack([other.frames[chosen] for other, chosen in zip(others, mates, strict=True)])
        rotations = mating_rotations(moving.flatten(0, 1), fixed.flatten(0, 1), scores.flatten(0, 1))[0]
        matches = Matches(moving[..., :3, 3], fixed[..., :3, 3], rotations.unflatten(0, mates.shape), scores)
        agreeing = agreement(matches.misfits(matches.poses()), *_AGREEING) * (1 - torch.eye(mates.shape[1]))
        weights = (scores.amax(2).log_softmax(0) / _TEMPERATURE).exp()
        return ((agreeing @ weights[..., None])[..., 0] * weights.sqrt()).amax(1).numpy()


def _members(body: MergedBody) -> Members:
    return frozenset(body.places)


def _both(one: MergedBody, other: MergedBody) -> frozenset[Members]:
    return frozenset((_members(one), _members(other)))


def _level(body: MergedBody) -> int:
    """The reach of its tokens, as a power of two."""
    return round(math.log2(REACH * math.sqrt(body.area / len(body.members))))


def _is_shown(body: MergedBody, level: int) -> bool:
    """A lone piece is too large to cover at a much finer scale. A body has many sizes of piece, and few breaks."""
    return _level(body) - level in ((0, 1) if len(body.members) == 1 else (-1, 0, 1, 2))


@compiled
def _best_mates(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the product of `mating_spectra`: each query's best token (n,), and its scores (n, SECTORS)."""
    count, tokens = spectra.shape[1] // 2, spectra.shape[2]
    mates, scores = np.zeros(count, np.int64), np.zeros((count, SECTORS), np.float32)
    best = np.empty(tokens, np.float32)
    for query in range(count):
        best[:] = -1e30
        for sector in range(SECTORS // 2):
            for token in range(tokens):  # half a turn on, the odd frequencies change sign
                even = _wave(spectra, sector, 0, query, token) + _wave(spectra, sector, 2, query, token)
                even += _wave(spectra, sector, 4, query, token) + _wave(spectra, sector, 6, query, token)
                odd = _wave(spectra, sector, 1, query, token) + _wave(spectra, sector, 3, query, token)
                best[token] = max(best[token], even + abs(odd + _wave(spectra, sector, 5, query, token)))
        mates[query] = best.argmax()
        for sector in range(SECTORS):
            for frequency in range(len(spectra)):
                scores[query, sector] += _wave(spectra, sector, frequency, query, mates[query])
    return mates, scores


@inlined
def _wave(spectra: np.ndarray, sector: int, frequency: int, query: int, token: int) -> np.float32:
    real, imaginary = spectra[frequency, 2 * query, token], spectra[frequency, 2 * query + 1, token]
    return _WAVES[sector, frequency, 0] * real + _WAVES[sector, frequency, 1] * imaginary
