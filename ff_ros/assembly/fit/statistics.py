"""The vector of contact statistics, which one pass over a piece's samples fills.

Statistics add up over pairs of pieces, and hold both the normal equations of ICP and the evidence that the verifier
reads. Amounts are areas, in squares of the coarser piece's spacing, so they count independent samples.
"""

import math
from typing import NamedTuple

import numpy as np

from ff_ros.geometry.vectors import Rigid, Vector, compiled, cross, dot, inlined, move, rotate

# Verifiers read the amounts by their places, so a new one goes at the end.
CONTACT = 0  # opposed surface, weighted by how well it fits and how rough it is
SEAM = 1  # surface that runs flush across an edge
INSIDE = 2  # surface that lies within the other piece
OVERLAP = 3  # surface that coincides with the other's, facing the same way
NEAR = 4  # any surface close to the other piece
TOUCHING = 5  # opposed surface without a gap; the next seven describe it
BUMPS_MATCH, RIMS_MATCH, LEAN_PRODUCT, LEAN_ENERGY, LONE_RIM, SMOOTH, OWN_SCATTER = range(6, 13)
GAP_BINS, SCATTER_BINS, FACING_BINS, STEP_BINS, KINK_BINS, DEPTH_BINS = 13, 21, 26, 31, 36, 40  # histograms
BREAK_CONTACT = 44  # CONTACT, as far as it is break against break
SKIN_SEAM = 45  # SEAM, as far as it is skin beside skin
NEAR_BREAK, BOTH_BREAK, BOTH_SKIN, BUMPS_CLASH = range(46, 50)
OPEN_GAP = 50  # opposed surface that stands clear, as wear leaves it
OVERHANG, BREAK_OVERHANG = 51, 52  # a face that goes on where the one against it ends
SKINS_PAIRED, SKINS_UNPAIRED, SKINS_CURVED = range(53, 56)  # contact with skin beside it on both sides, or on one
SKIN_STEP_BINS, SKIN_KINK_BINS, CURVATURE_BINS, WALL_BINS = 56, 61, 66, 71
FACES_MATCH = 75  # contact between faces of one size and place
FACE_OFFSET_BINS, FACE_SIZE_BINS = 76, 81
TILT_BINS = 86  # FACING_BINS, for the angles of a degree or so that tell one straight crack from another
RELIEF_BINS = 90  # from reliefs that mate to those that clash, however faint they are
AMOUNTS = 95
MASS, MOMENT, SPREAD = AMOUNTS, AMOUNTS + 1, AMOUNTS + 4  # the moments of the points that constrain the pose
GAP_SUM = AMOUNTS + 5  # the amounts in GAP_BINS, each times its gap
# How each break bends along its face: the amount compared, the product of the two slopes, and their squares.
SLOPES, SLOPES_PRODUCT, SLOPES_SQUARED = range(AMOUNTS + 6, AMOUNTS + 9)
SYSTEM = AMOUNTS + 9  # ICP's normal equations, 6 x 7: the matrix, then the gradient
STATS_SIZE = SYSTEM + 42

# How closely to look: at the grid cell's sample alone; at its neighbours too; and also filling in the evidence.
COARSE, FINE, MEASURE = 0, 1, 2


class PiecePairing(NamedTuple):
    """Two pieces in a pose, and how to compare them."""

    source: int
    target: int
    target_from_source: Rigid
    work_from_target: Rigid  # the normal equations are for a twist in this frame
    sign: float  # 1 if that twist moves the source, and -1 if it moves the target
    tolerance: float  # the gap at which contact starts to fade, in spacings
    detail: int  # COARSE, FINE or MEASURE


@compiled
def robust_weight(distance: float, tilt: float) -> float:
    """Geman-McClure's weight in both, for a distance in tolerances."""
    return 1 / ((1 + distance**2 / 2) * (1 + tilt)) ** 2


@compiled
def bin_of(value: float, first_edge: float, ratio: float, count: int) -> int:
    """Which of `count` bins holds the value, when each edge is `ratio` times the one before."""
    index, edge = 0, first_edge
    while index < count - 1 and value > edge:
        index += 1
        edge *= ratio
    return index


@inlined
def constrain(
    stats: np.ndarray, pairing: PiecePairing, point: Vector, normal: Vector, gap: float, weight: float
) -> None:
    """Add one point-to-plane residual, given in the target's frame."""
    place = move(pairing.work_from_target, point)
    along = rotate(pairing.work_from_target, normal)
    lever = cross(place, along)
    row = (lever[0], lever[1], lever[2], along[0], along[1], along[2], pairing.sign * gap)
    for r in range(6):
        for c in range(7):
            stats[SYSTEM + 7 * r + c] += weight * row[r] * row[c]
    stats[MASS] += weight
    stats[SPREAD] += weight * dot(place, place)
    for c in range(3):
        stats[MOMENT + c] += weight * place[c]


@inlined
def constrain_rotation(stats: np.ndarray, pairing: PiecePairing, axis: Vector, angle: float, weight: float) -> None:
    """Add one residual that only a rotation can change: the source is rotated too far about `axis` by `angle`."""
    about = rotate(pairing.work_from_target, axis)
    for r in range(3):
        for c in range(3):
            stats[SYSTEM + 7 * r + c] += weight * about[r] * about[c]
        stats[SYSTEM + 7 * r + 6] += weight * about[r] * pairing.sign * angle


@compiled
def fit_score(stats: np.ndarray) -> float:
    """A quick score, which picks the poses that the verifier gets to see."""
    contact = stats[BREAK_CONTACT]
    seam = stats[SKIN_SEAM] + 0.03 * contact
    bonus = 1 + 2 * min(stats[FACES_MATCH] / (stats[MASS] + 1), 1.0)
    return bonus * math.sqrt(contact * seam) - 0.5 * stats[INSIDE] - 0.3 * stats[OVERLAP]


@compiled
def inertia(stats: np.ndarray) -> np.ndarray:
    """(6, 6): the weighted squared motion of the constrained points under a twist, as if they were spread evenly."""
    mass = stats[MASS] + 1e-6
    x, y, z = stats[MOMENT] / mass, stats[MOMENT + 1] / mass, stats[MOMENT + 2] / mass
    centre = (x, y, z)
    spread = max(stats[SPREAD] / mass - dot(centre, centre), 0.0) + 1e-3
    skew = ((0.0, -z, y), (z, 0.0, -x), (-y, x, 0.0))
    matrix = np.zeros((6, 6))
    for r in range(3):
        for c in range(3):
            matrix[r, c] = mass * ((dot(centre, centre) + 0.67 * spread) * (r == c) - centre[r] * centre[c])
            matrix[r, 3 + c] = matrix[3 + c, r] = mass * skew[r][c]
        matrix[3 + r, 3 + r] = mass
    return matrix
