"""What the verifier is told about a join: one token for the whole of it, and one for each pair of pieces in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ff_ros.assembly.fit import statistics as at
from ff_ros.assembly.fit.bodies import MergedBody, Pieces
from ff_ros.assembly.fit.colors import color_clash
from ff_ros.assembly.fit.icp import damped_system, measure

TOKENS = 6
_WHOLE = 1  # the feature that marks the token of the whole join
_GENERAL = 13
_FIRST_AMOUNTS = 44
BASIC_FEATURES = _GENERAL + 2 * _FIRST_AMOUNTS  # those that know nothing of break and skin come first
FEATURES = _GENERAL + 2 * at.AMOUNTS + 6

# No join has two pieces in one place. Scans are imperfect, so this much surface may seem to be within another piece:
_MOST_OVERLAP = 0.6  # of the join's contact
MOST_SUNK = 0.3  # of either piece's area
_STRAY_SAMPLES = 10  # and a few more, which matters for a crumb
# Nor is intact surface a join. This is the fraction of the contact that may be skin on both sides.
_MOST_SKIN = 0.98
# A short stretch of a long break fits in many places, unless it runs from corner to corner on both pieces.
_SHORT_CONTACT = 160  # samples, on both sides together
_SHORT_FRACTION = 0.4  # that contact, over the break of the side that has less
_MATCHED_FACES = 0.1  # of that contact
# And a small piece can be wedged into any hole, where it touches here and there and stands clear in between.
_WEDGED_CONTACT = 320  # samples
_WEDGED_GAPS = 0.5  # of that contact
# Nor does a little break beside it make a join of rim against rim.
_MOSTLY_SKIN = 0.95  # of the contact of the pair that has most

_TIGHT_BINS = 3  # of the gaps: those under 0.08 spacings


@dataclass(frozen=True)
class JoinEvidence:
    pairs: np.ndarray  # (n, 2) pieces that meet across the join, the one with most contact first
    poses: np.ndarray  # (n, 4, 4) second of the pair from the first
    stats: np.ndarray  # (n, STATS_SIZE)
    sunk: np.ndarray  # (n,) whether much of one piece is within the other
    tokens: np.ndarray  # (TOKENS, FEATURES); unused rows are zero
    is_slight: bool = False  # whether the contact is too little to be sure of, however well it fits
    color_clash: float = 0.0  # the log-odds that its colours take from it

    def of_pair(self, index: int) -> "JoinEvidence":
        """What one of the first pairs shows, as if the two pieces were alone."""
        tokens = np.zeros_like(self.tokens)
        tokens[:2] = self.tokens[1 + index]
        tokens[0, _WHOLE] = 1
        one = slice(index, index + 1)
        return replace(
            self,
            pairs=self.pairs[one],
            poses=self.poses[one],
            stats=self.stats[one],
            sunk=self.sunk[one],
            tokens=tokens,
        )

    @property
    def touching(self) -> np.ndarray:
        """(n,) the contact of each pair, in samples."""
        return self.stats[:, at.TOUCHING]

    @property
    def overlaps(self) -> bool:
        total = self.stats.sum(0)
        return bool(self.sunk.any() or overlap_of(total) > _MOST_OVERLAP * total[at.TOUCHING] + _STRAY_SAMPLES)

    @property
    def is_vetoed(self) -> bool:
        """Whether it is no join, whatever a verifier may say."""
        total = self.stats.sum(0)
        return bool(self.overlaps or total[at.BOTH_SKIN] >= _MOST_SKIN * total[at.TOUCHING])


def is_tight(stats: np.ndarray) -> bool:
    """Whether most of a contact (STATS_SIZE,) fits as a fresh break does, whose few misfits are at its edges."""
    gaps = stats[at.GAP_BINS : at.SCATTER_BINS]
    return bool(gaps[:_TIGHT_BINS].sum() >= gaps.sum() / 2)


def overlap_of(stats: np.ndarray) -> np.ndarray:
    """The amount of surface that is within the other piece, or upon its surface and facing the same way."""
    return stats[..., at.INSIDE] + stats[..., at.OVERLAP]


def between(
    moving: MergedBody,
    fixed: MergedBody,
    fixed_from_moving: np.ndarray,
    touched: np.ndarray | None = None,
    mapper: Callable = map,
) -> JoinEvidence:
    """`touched`, a flag for each of all the samples, is set where the two bodies meet."""
    members = np.concatenate([moving.members, fixed.members])
    poses = np.concatenate([fixed_from_moving @ moving.poses, fixed.poses])
    is_moving = np.arange(len(members)) < len(moving.members)
    pairs = np.argwhere(is_moving[:, None] & ~is_moving)
    pairs, stats = measure(moving.pieces.surfaces, members, poses, pairs, covered=touched, mapper=mapper)
    return across(moving.pieces, members, poses, is_moving, pairs, stats)


def across(
    pieces: Pieces, members: np.ndarray, poses: np.ndarray, side: np.ndarray, pairs: np.ndarray, stats: np.ndarray
) -> JoinEvidence:
    """The evidence for the join between the members on `side` and the rest, from the statistics of measured pairs."""
    crossing = np.flatnonzero(side[pairs[:, 0]] != side[pairs[:, 1]])
    crossing = crossing[np.argsort(-stats[crossing, at.TOUCHING], kind="stable")]
    pairs, stats = pairs[crossing], stats[crossing]
    relative = np.linalg.inv(poses[pairs[:, 1]]) @ poses[pairs[:, 0]]
    tokens = np.zeros((TOKENS, FEATURES), np.float32)
    is_slight, clash = False, 0.0
    if len(pairs):
        shown = pairs[: TOKENS - 1]
        areas = np.column_stack([pieces.areas, pieces.break_areas])[members]
        areas = np.concatenate([[[areas[side].sum(0), areas[~side].sum(0)]], areas[shown]]).min(1)
        spacings = pieces.surfaces.spacings[members][np.vstack([pairs[:1], shown])]
        rows = np.vstack([stats.sum(0), stats[: TOKENS - 1]])
        tokens[: len(rows)] = _tokens(rows, areas[:, 0], areas[:, 1], spacings)
        is_slight = _is_slight(rows[0], areas[0, 1] / spacings[0].max() ** 2)
        is_slight |= bool(stats[0, at.BOTH_SKIN] > _MOSTLY_SKIN * stats[0, at.TOUCHING])
        source, target = members[pairs[0]]
        clash = color_clash(pieces.paints[source], pieces.paints[target], relative[0])
    smaller = pieces.areas[members[pairs]].min(1) / pieces.surfaces.spacings[members[pairs]].max(1) ** 2
    sunk = overlap_of(stats) > MOST_SUNK * smaller + _STRAY_SAMPLES
    return JoinEvidence(members[pairs], relative, stats, sunk, tokens, is_slight, clash)


def _is_slight(stats: np.ndarray, break_samples: float) -> bool:
    contact = stats[at.TOUCHING]
    is_short = contact < min(_SHORT_CONTACT, _SHORT_FRACTION * break_samples)
    is_wedged = contact < _WEDGED_CONTACT and stats[at.OPEN_GAP] > _WEDGED_GAPS * contact
    return bool(is_wedged or (is_short and stats[at.FACES_MATCH] < _MATCHED_FACES * contact))


def _tokens(stats: np.ndarray, areas: np.ndarray, break_areas: np.ndarray, spacings: np.ndarray) -> np.ndarray:
    """(n, FEATURES), each scaled to be of order 1. The areas (n,) are the lesser side's, and `spacings` are (n, 2)."""
    touching, mass = stats[:, at.TOUCHING], stats[:, at.MASS] + 1e-6
    cell = spacings.max(1) ** 2
    centres = stats[:, at.MOMENT : at.MOMENT + 3] / mass[:, None]
    spread = np.maximum(stats[:, at.SPREAD] / mass - np.square(centres).sum(1), 0)
    general = [
        np.ones(len(stats)),  # the token is in use
        np.arange(len(stats)) == 0,  # it stands for the whole join
        *(np.log(np.maximum(_stiffness(stats), 1e-3)) / 2 + 1.5).T,
        np.log1p(areas / cell) / 3 - 2,
        np.log((touching + 1) / (areas / cell + 1)) / 2 + 1,
        np.log(spacings.max(1) / spacings.min(1)),
        np.log((spread / cell + 1) / (touching + 1)) / 2 + 0.5,  # how long and narrow the contact is
        np.log1p(touching / 200),
    ]
    amounts = np.log1p(stats[:, : at.AMOUNTS]) / 3 - 1
    fractions = np.log(stats[:, : at.AMOUNTS] / (stats[:, [at.NEAR]] + 5) + 0.003) / 2 + 1.3
    basic = [*general, amounts[:, :_FIRST_AMOUNTS], fractions[:, :_FIRST_AMOUNTS]]
    of_break = [np.log((touching + 1) / (break_areas / cell + 1)) + 1, np.log(break_areas / areas + 0.01) + 1.5]
    later = [amounts[:, _FIRST_AMOUNTS:], fractions[:, _FIRST_AMOUNTS:], *of_break, *_slope_features(stats)]
    return np.column_stack([*basic, *later])


def _slope_features(stats: np.ndarray) -> list[np.ndarray]:
    """Whether the breaks bend alike: their correlation, its significance, and how much they differ and bend."""
    amount, product, squared = stats[:, [at.SLOPES, at.SLOPES_PRODUCT, at.SLOPES_SQUARED]].T
    correlation = product / (squared + 1e-4)
    significance = np.arcsinh(np.arctanh(0.99 * correlation) * np.sqrt(amount) / 4)
    sizes = [np.log((residual + 1e-3) / (amount + 1) + 1e-6) / 2 + 3 for residual in (squared - product, squared)]
    return [4 * correlation - 1, 2 * significance - 1, *sizes]


def _stiffness(stats: np.ndarray) -> np.ndarray:
    """(n, 6): how firmly the contact holds each of its principal motions, the loosest first."""
    inertias = np.array([at.inertia(pair_stats) for pair_stats in stats]) + 1e-6 * np.eye(6)
    whitening = np.linalg.inv(np.linalg.cholesky(inertias))
    systems = np.array([damped_system(pair_stats)[:, :6] for pair_stats in stats])
    return np.linalg.eigvalsh(whitening @ systems @ whitening.transpose(0, 2, 1))
