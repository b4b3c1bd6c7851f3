"""ICP on opposed breaks and flush skins, between two rigid bodies or among all the pieces of one."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ff_ros.assembly.fit.contact import add_contact
from ff_ros.assembly.fit.statistics import COARSE, MEASURE, STATS_SIZE, SYSTEM, PiecePairing, fit_score, inertia
from ff_ros.assembly.surface.samples import Surfaces
from ff_ros.geometry.vectors import Rigid, compiled, compose, dot, inverse, read_rigid, twist_to_rigid, write_rigid

MEASURING_TOLERANCE = 0.25  # spacings
_DAMPING = 0.004  # of the contact's inertia: it keeps a pose from sliding along what the surfaces leave free
_BATCHES = 16  # into which the pairs of a body are split for threads
_MOST_MEASURED = 5000  # samples of one piece; more would sharpen no estimate


class Side(NamedTuple):
    """A rigid set of pieces as the compiled loops take it."""

    pieces: np.ndarray  # (n,)
    poses: np.ndarray  # (n, 4, 4), body from piece
    probes: np.ndarray  # samples still exposed, piece by piece, the most telling first
    probe_starts: np.ndarray  # (n + 1,)


@compiled
def align(
    surfaces: Surfaces, moving: Side, fixed: Side, poses: np.ndarray, tolerances: np.ndarray, probes: int, detail: int
) -> np.ndarray:
    """Refine `poses` (n, 4, 4; fixed from moving) in place, a step for each tolerance, and return their fit scores.

    About `probes` samples of the moving side are used, and as dense a set of the fixed side unless `detail` is COARSE.
    """
    scores = np.zeros(len(poses))
    stats = np.zeros(STATS_SIZE)
    unmarked = np.zeros(0, np.bool_)
    fraction = min(1.0, probes / max(len(moving.probes), 1))
    for index in range(len(poses)):
        pose = read_rigid(poses, index)
        for tolerance in tolerances:
            stats[:] = 0
            for m in range(len(moving.pieces)):
                for f in range(len(fixed.pieces)):
                    a, b = moving.pieces[m], fixed.pieces[f]
                    work_from_a = read_rigid(moving.poses, m)
                    work_from_b = compose(inverse(pose), read_rigid(fixed.poses, f))
                    b_from_a = compose(inverse(work_from_b), work_from_a)
                    if not _within_reach(surfaces, a, b, b_from_a):
                        continue
                    forward = PiecePairing(a, b, b_from_a, work_from_b, 1.0, tolerance, detail)
                    add_contact(surfaces, forward, _first_probes(moving, m, fraction), fraction, stats, unmarked)
                    if detail != COARSE:
                        backward = PiecePairing(b, a, inverse(b_from_a), work_from_a, -1.0, tolerance, detail)
                        add_contact(surfaces, backward, _first_probes(fixed, f, fraction), fraction, stats, unmarked)
            pose = compose(pose, _gauss_newton_step(stats))
        scores[index] = fit_score(stats)
        write_rigid(poses, index, pose)
    return scores


def measure(
    surfaces: Surfaces,
    pieces: np.ndarray,
    poses: np.ndarray,
    pairs: np.ndarray,
    tolerance: float = MEASURING_TOLERANCE,
    covered: np.ndarray | None = None,
    most: int = _MOST_MEASURED,
    mapper: Callable = map,
) -> tuple[np.ndarray, np.ndarray]:
    """Those `pairs` (n, 2; places in `pieces` and `poses`) that meet at all, and their contact statistics.

    `covered`, a flag for each of all the samples, is set where they touch. At `most` so many of a piece are probed.
    """
    marks = np.zeros(0, bool) if covered is None else covered
    batches = np.array_split(np.ascontiguousarray(pairs), 1 if mapper is map else max(1, min(len(pairs), _BATCHES)))
    of_batch = partial(_measure_pairs, surfaces, pieces, poses, tolerance, MEASURE, marks, most)
    stats = np.concatenate(list(mapper(of_batch, batches)))
    met = stats.any(1)
    return pairs[met], stats[met]


def relax(
    surfaces: Surfaces, pieces: np.ndarray, poses: np.ndarray, tolerances: tuple[float, ...], mapper: Callable = map
) -> np.ndarray:
    """Refine all the poses (n, 4, 4) of a body together, which shares out the error that gathers round a loop."""
    poses = poses.copy()
    pairs = np.column_stack(np.triu_indices(len(pieces), 1))
    for tolerance in tolerances:
        pairs, stats = measure(surfaces, pieces, poses, pairs, tolerance, mapper=mapper)
        for index, twist in enumerate(_joint_twists(len(pieces), pairs, stats), 1):
            *rows, translation = twist_to_rigid(twist)
            poses[index, :3] = np.column_stack([rows, translation]) @ poses[index]
    return poses


def _joint_twists(count: int, pairs: np.ndarray, stats: np.ndarray) -> np.ndarray:
    """(count - 1, 6): one Gauss-Newton step for every piece but the first, which stays put."""
    matrix = np.zeros((count, 6, count, 6))
    gradient = np.zeros((count, 6))
    for (a, b), row in zip(pairs, stats, strict=True):
        system = damped_system(row)
        for this, other, sign in ((a, b, 1), (b, a, -1)):
            matrix[this, :, this] += system[:, :6]
            matrix[this, :, other] -= system[:, :6]
            gradient[this] += sign * system[:, 6]
    free = matrix.reshape(gradient.size, -1)[6:, 6:]
    return -np.linalg.solve(free + 1e-3 * np.eye(len(free)), gradient[1:].ravel()).reshape(-1, 6)


@compiled
def damped_system(stats: np.ndarray) -> np.ndarray:
    """The normal equations (6, 7), made positive definite."""
    system = stats[SYSTEM : SYSTEM + 42].copy().reshape(6, 7)
    mass = inertia(stats)
    for r in range(6):
        for c in range(6):
            system[r, c] += _DAMPING * mass[r, c] + 1e-6 * (r == c)
    return system


@compiled
def _gauss_newton_step(stats: np.ndarray) -> Rigid:
    system = damped_system(stats)
    for pivot in range(6):  # Gauss-Jordan, which is safe on a positive definite matrix and spares a call to LAPACK
        for r in range(6):
            factor = system[r, pivot] / system[pivot, pivot] * (r != pivot)
            for c in range(7):
                system[r, c] -= factor * system[pivot, c]
    twist = np.empty(6)
    for r in range(6):
        twist[r] = -system[r, 6] / system[r, r]
    return twist_to_rigid(twist)


@compiled
def _within_reach(surfaces: Surfaces, a: int, b: int, b_from_a: Rigid) -> bool:
    return dot(b_from_a[3], b_from_a[3]) < (surfaces.radii[a] + surfaces.radii[b] + 2) ** 2


@compiled
def _first_probes(side: Side, place: int, fraction: float) -> np.ndarray:
    low, high = side.probe_starts[place], side.probe_starts[place + 1]
    return side.probes[low : low + math.ceil(fraction * (high - low))]


@compiled
def _measure_pairs(
    surfaces: Surfaces,
    pieces: np.ndarray,
    poses: np.ndarray,
    tolerance: float,
    detail: int,
    covered: np.ndarray,
    most: int,
    pairs: np.ndarray,
) -> np.ndarray:
    stats = np.zeros((len(pairs), STATS_SIZE))
    for index in range(len(pairs)):
        for end in range(2):
            m, f = pairs[index, end], pairs[index, 1 - end]
            a, b = pieces[m], pieces[f]
            work_from_b = read_rigid(poses, f)
            b_from_a = compose(inverse(work_from_b), read_rigid(poses, m))
            if _within_reach(surfaces, a, b, b_from_a):
                count = surfaces.starts[a + 1] - surfaces.starts[a]
                probes = np.arange(min(count, most))
                pairing = PiecePairing(a, b, b_from_a, work_from_b, 1.0 if end == 0 else -1.0, tolerance, detail)
                add_contact(surfaces, pairing, probes, len(probes) / count, stats[index], covered)
    return stats
