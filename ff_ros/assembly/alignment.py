"""ICP on opposed breaks and flush skins, between two rigid bodies or among all the pieces of one."""

import math
from typing import NamedTuple

import numpy as np

from ff_ros.assembly.compiled import Rigid, compiled, compose, dot, inverse, read_rigid, write_rigid
from ff_ros.assembly.contact import GLANCE, MEASURE, SYSTEM, TALLY_SIZE, inertia, meet, promise
from ff_ros.assembly.surfaces import Surfaces

MEASURING_TOLERANCE = 0.25
DAMPING = 0.004
_MOST_MEASURED = 5000  # samples of one piece; more would sharpen no estimate


class Side(NamedTuple):
    """A rigid set of pieces as the compiled loops take it."""

    pieces: np.ndarray
    poses: np.ndarray  # body from piece
    probes: np.ndarray  # samples still exposed, piece by piece, the most telling first
    probe_starts: np.ndarray


@compiled
def _within_reach(surfaces: Surfaces, a: int, b: int, b_from_a: Rigid) -> bool:
    return dot(b_from_a[3], b_from_a[3]) < (surfaces.radii[a] + surfaces.radii[b] + 2) ** 2


@compiled
def _twist_to_rigid(twist: np.ndarray) -> Rigid:
    scale = 1 / math.sqrt(4 + twist[0] ** 2 + twist[1] ** 2 + twist[2] ** 2)
    w, x, y, z = 2 * scale, twist[0] * scale, twist[1] * scale, twist[2] * scale
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)),
        (2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)),
        (2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)),
        (twist[3], twist[4], twist[5]),
    )


@compiled
def damped_system(tally: np.ndarray) -> np.ndarray:
    """(6, 7). The damping keeps a pose from sliding along what the surfaces leave free."""
    system, mass = np.empty((6, 7)), inertia(tally)
    for r in range(6):
        for c in range(7):
            system[r, c] = tally[SYSTEM + 7 * r + c] + (DAMPING * mass[r, c] + 1e-6 * (r == c) if c < 6 else 0.0)
    return system


@compiled
def _step(tally: np.ndarray) -> Rigid:
    system, twist = damped_system(tally), np.empty(6)
    for pivot in range(6):  # Gauss-Jordan, which is safe on a positive definite matrix and spares a call to LAPACK
        for r in range(6):
            factor = system[r, pivot] / system[pivot, pivot] * (r != pivot)
            for c in range(7):
                system[r, c] -= factor * system[pivot, c]
    for r in range(6):
        twist[r] = -system[r, 6] / system[r, r]
    return _twist_to_rigid(twist)


@compiled
def align(
    surfaces: Surfaces, moving: Side, fixed: Side, poses: np.ndarray, tolerances: np.ndarray, probes: int, care: int
) -> np.ndarray:
    """Refine `poses` (fixed from moving) in place, one step a tolerance, and return the promise of each.

    About `probes` samples of the moving side are used, and as dense a set of the fixed side unless at a GLANCE.
    """
    promises, tally, unmarked = np.zeros(len(poses)), np.zeros(TALLY_SIZE), np.zeros(0, np.bool_)
    share = min(1.0, probes / max(len(moving.probes), 1))
    for index in range(len(poses)):
        pose = read_rigid(poses, index)
        for tolerance in tolerances:
            tally[:] = 0
            for m in range(len(moving.pieces)):
                a, work_from_a = moving.pieces[m], read_rigid(moving.poses, m)
                for f in range(len(fixed.pieces)):
                    b, work_from_b = fixed.pieces[f], compose(inverse(pose), read_rigid(fixed.poses, f))
                    b_from_a = compose(inverse(work_from_b), work_from_a)
                    if not _within_reach(surfaces, a, b, b_from_a):
                        continue
                    for forward in (True, False):
                        if forward or care != GLANCE:
                            side, k = (moving, m) if forward else (fixed, f)
                            low, high = side.probe_starts[k], side.probe_starts[k + 1]
                            meet(
                                surfaces,
                                a if forward else b,
                                side.probes[low : low + math.ceil(share * (high - low))],
                                share,
                                b if forward else a,
                                b_from_a if forward else inverse(b_from_a),
                                work_from_b if forward else work_from_a,
                                forward,
                                tolerance,
                                care,
                                tally,
                                unmarked,
                            )
            pose = compose(pose, _step(tally))
        promises[index] = promise(tally)
        write_rigid(poses, index, pose)
    return promises


@compiled
def _tally_pairs(
    surfaces: Surfaces,
    pieces: np.ndarray,
    poses: np.ndarray,
    pairs: np.ndarray,
    tolerance: float,
    care: int,
    covered: np.ndarray,
) -> np.ndarray:
    tallies = np.zeros((len(pairs), TALLY_SIZE))
    for index in range(len(pairs)):
        for end in range(2):
            m, f = pairs[index, end], pairs[index, 1 - end]
            a, b, work_from_b = pieces[m], pieces[f], read_rigid(poses, f)
            b_from_a = compose(inverse(work_from_b), read_rigid(poses, m))
            if _within_reach(surfaces, a, b, b_from_a):
                count = surfaces.starts[a + 1] - surfaces.starts[a]
                probes, tally = np.arange(count if len(covered) else min(count, _MOST_MEASURED)), tallies[index]
                meet(
                    surfaces,
                    a,
                    probes,
                    len(probes) / count,
                    b,
                    b_from_a,
                    work_from_b,
                    end == 0,
                    tolerance,
                    care,
                    tally,
                    covered,
                )
    return tallies


def measure(
    surfaces: Surfaces,
    pieces: np.ndarray,
    poses: np.ndarray,
    pairs: np.ndarray,
    tolerance: float = MEASURING_TOLERANCE,
    covered: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Those `pairs` (of places in `pieces` and `poses`) that meet at all, and their tallies.

    `covered`, a flag for each of all the samples, is set where they touch.
    """
    marks = np.zeros(0, bool) if covered is None else covered
    tallies = _tally_pairs(surfaces, pieces, poses, np.ascontiguousarray(pairs), tolerance, MEASURE, marks)
    met = tallies.any(1)
    return pairs[met], tallies[met]


def relax(surfaces: Surfaces, pieces: np.ndarray, poses: np.ndarray, tolerances: tuple[float, ...]) -> np.ndarray:
    """Refine all the poses of a body together, which shares out the error that gathers round a loop of joins."""
    poses, pairs = poses.copy(), np.column_stack(np.triu_indices(len(pieces), 1))
    for tolerance in tolerances:
        pairs, tallies = measure(surfaces, pieces, poses, pairs, tolerance)
        matrix, gradient = np.zeros((len(pieces), 6, len(pieces), 6)), np.zeros((len(pieces), 6))
        for (a, b), tally in zip(pairs, tallies, strict=True):
            system = damped_system(tally)
            for this, other, sign in ((a, b, 1), (b, a, -1)):
                matrix[this, :, this] += system[:, :6]
                matrix[this, :, other] -= system[:, :6]
                gradient[this] += sign * system[:, 6]
        free = matrix.reshape(gradient.size, -1)[6:, 6:]  # the first piece stays put
        twists = -np.linalg.solve(free + 1e-3 * np.eye(len(free)), gradient[1:].ravel()).reshape(-1, 6)
        for index, twist in enumerate(twists, 1):
            *rows, shift = _twist_to_rigid(twist)
            poses[index, :3] = np.column_stack([rows, shift]) @ poses[index]
    return poses
