"""What the verifier is told about a join: one token for the whole of it, and one for each pair of pieces in it."""

from dataclasses import dataclass

import numpy as np

from ff_ros.assembly import contact
from ff_ros.assembly.alignment import damped_system, measure
from ff_ros.assembly.bodies import Body, Pieces

TOKENS = 6
_EXTRAS = 13
FEATURES = 2 * contact.AMOUNTS + _EXTRAS


@dataclass(frozen=True)
class Evidence:
    pairs: np.ndarray  # (n, 2) pieces that meet across the join, the one with most contact first
    poses: np.ndarray  # (n, 4, 4) second of the pair from the first
    touching: np.ndarray  # (n,) their contact, in samples
    tokens: np.ndarray  # (TOKENS, FEATURES); unused rows are zero


def between(moving: Body, fixed: Body, fixed_from_moving: np.ndarray) -> Evidence:
    members = np.concatenate([moving.members, fixed.members])
    poses = np.concatenate([fixed_from_moving @ moving.poses, fixed.poses])
    is_moving = np.arange(len(members)) < len(moving.members)
    pairs = np.argwhere(is_moving[:, None] & ~is_moving)
    return across(moving.pieces, members, poses, is_moving, *measure(moving.pieces.surfaces, members, poses, pairs))


def across(
    pieces: Pieces, members: np.ndarray, poses: np.ndarray, side: np.ndarray, pairs: np.ndarray, tallies: np.ndarray
) -> Evidence:
    """The evidence for the join between the members on `side` and the rest, from the tallies of measured pairs."""
    crossing = np.flatnonzero(side[pairs[:, 0]] != side[pairs[:, 1]])
    crossing = crossing[np.argsort(-tallies[crossing, contact.TOUCHING], kind="stable")]
    pairs, tallies, tokens = pairs[crossing], tallies[crossing], np.zeros((TOKENS, FEATURES), np.float32)
    if len(pairs):
        areas, spacings = pieces.areas[members], pieces.surfaces.spacings[members]
        sizes = np.vstack([[areas[side].sum(), areas[~side].sum()], areas[pairs[: TOKENS - 1]]])
        rows = np.vstack([tallies.sum(0), tallies[: TOKENS - 1]])
        tokens[: len(rows)] = _tokens(rows, sizes, spacings[np.vstack([pairs[:1], pairs[: TOKENS - 1]])])
    relative = np.linalg.inv(poses[pairs[:, 1]]) @ poses[pairs[:, 0]]
    return Evidence(members[pairs], relative, tallies[:, contact.TOUCHING], tokens)


def _tokens(tallies: np.ndarray, areas: np.ndarray, spacings: np.ndarray) -> np.ndarray:
    amounts, touching, mass = tallies[:, : contact.AMOUNTS], tallies[:, contact.TOUCHING], tallies[:, contact.MASS] + 1
    cell = spacings.max(1) ** 2
    inertias = np.array([contact.inertia(tally) for tally in tallies]) + 1e-6 * np.eye(6)
    whitening = np.linalg.inv(np.linalg.cholesky(inertias))
    systems = np.array([damped_system(tally)[:, :6] for tally in tallies])
    stiffness = np.linalg.eigvalsh(whitening @ systems @ whitening.transpose(0, 2, 1))  # how firmly each motion is held
    centres = tallies[:, contact.MOMENT : contact.MOMENT + 3] / (mass[:, None] - 1 + 1e-6)
    spread = np.maximum(tallies[:, contact.SPREAD] / (mass - 1 + 1e-6) - np.square(centres).sum(1), 0)
    extras = [
        np.ones(len(tallies)),
        np.arange(len(tallies)) == 0,
        *(np.log(np.maximum(stiffness, 1e-3)) / 2 + 1.5).T,
        np.log1p(areas.min(1) / cell) / 3 - 2,
        np.log((touching + 1) / (areas.min(1) / cell + 1)) / 2 + 1,
        np.log(spacings.max(1) / spacings.min(1)),
        np.log((spread / cell + 1) / (touching + 1)) / 2 + 0.5,
        np.log1p(touching / 200),
    ]
    shares = np.log(amounts / (tallies[:, [contact.NEAR]] + 5) + 0.003) / 2 + 1.3
    return np.column_stack([*extras, np.log1p(amounts) / 3 - 1, shares])
