"""Point-pair voting (Drost et al., 2010), for surfaces that face each other instead of coinciding."""

import math
from collections.abc import Sequence

import numpy as np

from ff_ros.assembly.surface.columns import POINT
from ff_ros.assembly.surface.keypoints import AXIS, BREAK_NORMAL
from ff_ros.geometry.vectors import (
    Rigid,
    Vector,
    compiled,
    compose,
    cross,
    dot,
    inlined,
    inverse,
    perpendicular,
    plus,
    read,
    unit,
    write_rigid,
)

# A pair of keys is coded by its length, its rise over the first key, and three slopes of the second key's normal.
LENGTHS, RISES, SLOPES = 14, 11, 7  # bins
CODES = LENGTHS * RISES * SLOPES**3
ANGLE_BINS = 32  # bins of the angle about the first key's axis
MOST_KEYS = 2048  # an entry of a table must fit 16 bits
CROWDED = 400  # a pair of keys with more look-alikes than this says too little to be worth their time
STRAIGHT = 0.999  # a key whose axis and break normal agree this well is on a patch
BEND_TOLERANCE = 0.45  # between the cosines of two rims' wedges
RIM_BINS = 3  # bins to either side that the breaks of two rims may be from facing each other
_F = np.float32


def mating_keys(keys: np.ndarray, patches: bool) -> np.ndarray:
    """The keys that a matching piece would have: its breaks face the other way, and its skin the same."""
    model = keys.copy()
    model[:, AXIS if patches else BREAK_NORMAL : BREAK_NORMAL + 3] *= -1
    return model


def match_point_pairs(model: np.ndarray, step: float, scenes: Sequence[np.ndarray], voters: int) -> list[np.ndarray]:
    """For each scene, poses (n, 4, 4; model from scene): up to one for each of its first `voters` keys.

    The model and the scenes are rows of keys that lie about `step` apart.
    """
    starts, entries = _sorted_pairs(model, step)
    return [_vote(keys, min(voters, len(keys)), model, step, starts, entries) for keys in scenes]


@compiled
def _key_from_body(keys: np.ndarray, i: int) -> Rigid:
    z, normal = read(keys, i, AXIS), read(keys, i, BREAK_NORMAL)
    x = perpendicular(z) if abs(dot(z, normal)) > STRAIGHT else unit(plus(normal, z, -dot(z, normal)))
    y, point = cross(z, x), read(keys, i, POINT)
    return x, y, z, (-dot(x, point), -dot(y, point), -dot(z, point))


@compiled
def _angle_bin(x: np.float32, y: np.float32) -> np.int32:
    """The bin of atan2(y, x) for a unit vector, by a polynomial that is good to a degree."""
    sine = min(abs(x), abs(y))
    angle_bin = sine * (_F(ANGLE_BINS / (2 * math.pi)) + _F(0.215 * ANGLE_BINS / (2 * math.pi)) * sine * sine)
    angle_bin = angle_bin if abs(y) < abs(x) else _F(ANGLE_BINS / 4) - angle_bin
    angle_bin = angle_bin if x > 0 else _F(ANGLE_BINS / 2) - angle_bin
    return np.int32(np.int32(angle_bin if y > 0 else _F(ANGLE_BINS) - angle_bin) & (ANGLE_BINS - 1))


@compiled
def _level(cosine: np.float32, count: int) -> np.float32:
    return np.floor((cosine * _F(0.499) + _F(0.5)) * _F(count))


@compiled
def _along(axis: Vector, columns: np.ndarray, first: int, j: int) -> np.float32:
    return _F(axis[0]) * columns[first, j] + _F(axis[1]) * columns[first + 1, j] + _F(axis[2]) * columns[first + 2, j]


@compiled
def _pairs(columns: np.ndarray, frame: Rigid, step: float, pairs: np.ndarray) -> int:
    """Describe the pairs that the key with this frame makes, as code * ANGLE_BINS + angle bin. Returns their number.

    No rigid motion changes a code. `columns` are the keys transposed: with single precision and no branch, that lets
    the compiler do eight pairs at a time.
    """
    right, ahead, up, translation = frame
    for j in range(columns.shape[1]):
        x = _along(right, columns, POINT, j) + _F(translation[0])
        y = _along(ahead, columns, POINT, j) + _F(translation[1])
        z = _along(up, columns, POINT, j) + _F(translation[2])
        length, across = np.sqrt(x * x + y * y + z * z + _F(1e-9)), _F(1) / np.sqrt(x * x + y * y + _F(1e-9))
        x, y, steps = x * across, y * across, np.floor(min(length * _F(1 / step) - _F(1.5), _F(LENGTHS)))
        nx, ny = _along(right, columns, BREAK_NORMAL, j), _along(ahead, columns, BREAK_NORMAL, j)
        code = steps * _F(RISES) + _level(z / length, RISES)
        code = code * _F(SLOPES) + _level(nx * x + ny * y, SLOPES)
        code = code * _F(SLOPES) + _level(ny * x - nx * y, SLOPES)
        code = code * _F(SLOPES) + _level(_along(up, columns, BREAK_NORMAL, j), SLOPES)
        pairs[j] = np.int32(code * _F(ANGLE_BINS)) + _angle_bin(x, y)
    count = 0
    for j in range(columns.shape[1]):  # too near gives a negative code, and too far one past the last
        pair = pairs[j]
        pairs[count] = pair
        count += (pair >= 0) & (pair < CODES * ANGLE_BINS)
    return count


@compiled
def _sorted_pairs(keys: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Where each code's entries start, and the entries: first key * ANGLE_BINS + angle bin."""
    columns, pairs = keys.T.copy(), np.empty(len(keys) ** 2, np.int32)
    ends, starts = np.zeros(len(keys) + 1, np.int64), np.zeros(CODES + 2, np.int32)
    for i in range(len(keys)):
        ends[i + 1] = ends[i] + _pairs(columns, _key_from_body(keys, i), step, pairs[ends[i] :])
        for k in range(ends[i], ends[i + 1]):
            starts[np.uint32(pairs[k]) // ANGLE_BINS + 2] += 1
    for code in range(CODES):
        starts[code + 2] += starts[code + 1]
    entries = np.empty(ends[-1], np.uint16)
    for i in range(len(keys)):
        for k in range(ends[i], ends[i + 1]):
            slot = np.uint32(pairs[k]) // ANGLE_BINS + 1
            entries[starts[slot]] = i * ANGLE_BINS + (pairs[k] & (ANGLE_BINS - 1))
            starts[slot] += 1
    return starts, entries


@compiled
def _vote(
    keys: np.ndarray, voters: int, model: np.ndarray, step: float, starts: np.ndarray, entries: np.ndarray
) -> np.ndarray:
    poses = np.zeros((voters, 4, 4))
    found = 0
    columns = keys.T.copy()
    pairs = np.empty(len(keys), np.int32)
    votes = np.zeros(len(model) * ANGLE_BINS, np.float32)
    for i in range(voters):
        key_from_scene = _key_from_body(keys, i)
        votes[:] = 0
        _cast_votes(pairs[: _pairs(columns, key_from_scene, step, pairs)], starts, entries, votes)
        peak = _highest_peak(votes, model, _bend(keys, i))
        if peak >= 0:
            model_from_key = inverse(_key_from_body(model, peak // ANGLE_BINS))
            write_rigid(poses, found, compose(model_from_key, compose(_spin_at(votes, peak), key_from_scene)))
            found += 1
    return poses[:found]


@compiled
def _cast_votes(pairs: np.ndarray, starts: np.ndarray, entries: np.ndarray, votes: np.ndarray) -> None:
    """Each pair votes for the model key and angle of every pair that looks like it. Rare looks count for more."""
    for pair in pairs:
        code, angle_bin = np.uint32(pair) // ANGLE_BINS, pair & (ANGLE_BINS - 1)
        low, high = starts[code], starts[code + 1]
        if high - low < CROWDED:
            weight = np.float32(1 / math.sqrt(high - low + 10.0))
            for entry in entries[low:high]:
                votes[np.uint32((entry & -ANGLE_BINS) | ((entry - angle_bin) & (ANGLE_BINS - 1)))] += weight


@inlined
def _bend(keys: np.ndarray, i: int) -> float:
    return dot(read(keys, i, AXIS), read(keys, i, BREAK_NORMAL))


@compiled
def _highest_peak(votes: np.ndarray, model: np.ndarray, bend: float) -> int:
    """The first of the two neighbouring bins that stand highest above their key's mean, or -1."""
    best, most = -1, np.float32(0)
    for j in range(len(model)):
        row = votes[j * ANGLE_BINS : (j + 1) * ANGLE_BINS]
        total = np.float32(0)
        for angle_bin in range(ANGLE_BINS):
            total += row[angle_bin]
        # On rims, the two wedges must add up to a flat skin, and the breaks must face each other.
        if total <= most or abs(bend - _bend(model, j)) > BEND_TOLERANCE:
            continue
        for angle_bin in range(-ANGLE_BINS // 2, ANGLE_BINS // 2) if bend > STRAIGHT else range(-RIM_BINS, RIM_BINS):
            two_bins = row[angle_bin & (ANGLE_BINS - 1)] + row[(angle_bin + 1) & (ANGLE_BINS - 1)]
            support = two_bins - total * np.float32(2 / ANGLE_BINS)
            if support > most:
                best, most = j * ANGLE_BINS + (angle_bin & (ANGLE_BINS - 1)), support
    return best


@compiled
def _spin_at(votes: np.ndarray, peak: int) -> Rigid:
    """The rotation about z of a peak, interpolated between its two bins."""
    key, angle_bin = peak // ANGLE_BINS, peak % ANGLE_BINS
    after = votes[key * ANGLE_BINS + (angle_bin + 1) % ANGLE_BINS]
    angle = (angle_bin + after / (votes[peak] + after)) * 2 * math.pi / ANGLE_BINS
    cosine, sine = math.cos(angle), math.sin(angle)
    return (cosine, -sine, 0.0), (sine, cosine, 0.0), (0.0, 0.0, 1.0), (0.0, 0.0, 0.0)
