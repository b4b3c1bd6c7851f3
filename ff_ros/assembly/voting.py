"""Point-pair voting (Drost et al., 2010), for surfaces that face each other instead of coinciding."""

import math
from typing import NamedTuple

import numpy as np

from ff_ros.assembly.compiled import (
    Rigid,
    Vector,
    compiled,
    compose,
    cross,
    dot,
    inverse,
    perpendicular,
    plus,
    read,
    scaled,
    unit,
    write_rigid,
)
from ff_ros.assembly.keypoints import AXIS, BREAK_NORMAL
from ff_ros.assembly.surfaces import POINT

_LENGTHS, _RISES, _SLOPES, _TURNS = 14, 11, 7, 32
_CODES = _LENGTHS * _RISES * _SLOPES**3
MOST_KEYS = 2048  # an entry of a table must fit 16 bits
_F = np.float32
_CROWDED = 400  # a pair of keys with more look-alikes than this says too little to be worth their time


class PairTable(NamedTuple):
    """The pairs of keys of a body's mould (what a matching piece would look like), sorted by their code."""

    keys: np.ndarray
    step: float
    starts: np.ndarray
    entries: np.ndarray  # first key * _TURNS + turn


def tabulate(keys: np.ndarray, step: float, patches: bool) -> PairTable:
    mould = keys.copy()
    mould[:, AXIS if patches else BREAK_NORMAL : BREAK_NORMAL + 3] *= -1
    return PairTable(mould, step, *_sorted_pairs(mould, step))


def vote(keys: np.ndarray, voters: int, table: PairTable) -> np.ndarray:
    """Up to one pose, table's body from keys' body, for each of the first `voters` keys."""
    return _vote(keys, min(voters, len(keys)), *table)


@compiled
def _key_from_body(keys: np.ndarray, i: int) -> Rigid:
    z, normal = read(keys, i, AXIS), read(keys, i, BREAK_NORMAL)
    x = perpendicular(z) if abs(dot(z, normal)) > 0.999 else unit(plus(normal, z, -dot(z, normal)))
    y, point = cross(z, x), read(keys, i, POINT)
    return x, y, z, (-dot(x, point), -dot(y, point), -dot(z, point))


@compiled
def _turn(x: np.float32, y: np.float32) -> np.int32:
    """The bin of atan2(y, x) for a unit vector, by a polynomial that is good to a degree."""
    sine = min(abs(x), abs(y))
    turn = sine * (_F(_TURNS / (2 * math.pi)) + _F(0.215 * _TURNS / (2 * math.pi)) * sine * sine)
    turn = turn if abs(y) < abs(x) else _F(_TURNS / 4) - turn
    turn = turn if x > 0 else _F(_TURNS / 2) - turn
    return np.int32(np.int32(turn if y > 0 else _F(_TURNS) - turn) & (_TURNS - 1))


@compiled
def _level(cosine: np.float32, count: int) -> np.float32:
    return np.floor((cosine * _F(0.499) + _F(0.5)) * _F(count))


@compiled
def _along(axis: Vector, columns: np.ndarray, first: int, j: int) -> np.float32:
    return _F(axis[0]) * columns[first, j] + _F(axis[1]) * columns[first + 1, j] + _F(axis[2]) * columns[first + 2, j]


@compiled
def _pairs(columns: np.ndarray, frame: Rigid, step: float, pairs: np.ndarray) -> int:
    """Describe the pairs that the key with this frame makes, as code * _TURNS + turn. Returns their number.

    No rigid motion changes a code. `columns` are the keys transposed: with single precision and no branch, that lets
    the compiler do eight pairs at a time.
    """
    right, ahead, up, shift = frame
    for j in range(columns.shape[1]):
        x = _along(right, columns, POINT, j) + _F(shift[0])
        y = _along(ahead, columns, POINT, j) + _F(shift[1])
        z = _along(up, columns, POINT, j) + _F(shift[2])
        length, across = np.sqrt(x * x + y * y + z * z + _F(1e-9)), _F(1) / np.sqrt(x * x + y * y + _F(1e-9))
        x, y, steps = x * across, y * across, np.floor(min(length * _F(1 / step) - _F(1.5), _F(_LENGTHS)))
        nx, ny = _along(right, columns, BREAK_NORMAL, j), _along(ahead, columns, BREAK_NORMAL, j)
        code = steps * _F(_RISES) + _level(z / length, _RISES)
        code = code * _F(_SLOPES) + _level(nx * x + ny * y, _SLOPES)
        code = code * _F(_SLOPES) + _level(ny * x - nx * y, _SLOPES)
        code = code * _F(_SLOPES) + _level(_along(up, columns, BREAK_NORMAL, j), _SLOPES)
        pairs[j] = np.int32(code * _F(_TURNS)) + _turn(x, y)
    count = 0
    for j in range(columns.shape[1]):  # too near gives a negative code, and too far one past the last
        pair = pairs[j]
        pairs[count] = pair
        count += (pair >= 0) & (pair < _CODES * _TURNS)
    return count


@compiled
def _sorted_pairs(keys: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    columns, pairs = keys.T.copy(), np.empty(len(keys) ** 2, np.int32)
    ends, starts = np.zeros(len(keys) + 1, np.int64), np.zeros(_CODES + 2, np.int32)
    for i in range(len(keys)):
        ends[i + 1] = ends[i] + _pairs(columns, _key_from_body(keys, i), step, pairs[ends[i] :])
        for k in range(ends[i], ends[i + 1]):
            starts[np.uint32(pairs[k]) // _TURNS + 2] += 1
    for code in range(_CODES):
        starts[code + 2] += starts[code + 1]
    entries = np.empty(ends[-1], np.uint16)
    for i in range(len(keys)):
        for k in range(ends[i], ends[i + 1]):
            slot = np.uint32(pairs[k]) // _TURNS + 1
            entries[starts[slot]] = i * _TURNS + (pairs[k] & (_TURNS - 1))
            starts[slot] += 1
    return starts, entries


@compiled
def _vote(
    keys: np.ndarray, voters: int, mould: np.ndarray, step: float, starts: np.ndarray, entries: np.ndarray
) -> np.ndarray:
    poses, found = np.zeros((voters, 4, 4)), 0
    columns, pairs = keys.T.copy(), np.empty(len(keys), np.int32)
    votes = np.zeros(len(mould) * _TURNS, np.float32)
    for i in range(voters):
        for k in range(_pairs(columns, _key_from_body(keys, i), step, pairs)):
            code, turn = np.uint32(pairs[k]) // _TURNS, pairs[k] & (_TURNS - 1)
            low, high = starts[code], starts[code + 1]
            if high - low < _CROWDED:
                weight = np.float32(1 / math.sqrt(high - low + 10.0))
                for entry in entries[low:high]:
                    votes[np.uint32((entry & -_TURNS) | ((entry - turn) & (_TURNS - 1)))] += weight

        bend, best, most = dot(read(keys, i, AXIS), read(keys, i, BREAK_NORMAL)), -1, np.float32(0)
        for j in range(len(mould)):
            row, total = votes[j * _TURNS : (j + 1) * _TURNS], np.float32(0)
            for turn in range(_TURNS):
                total += row[turn]
            # On rims, the two wedges must add up to a flat skin, and the breaks must face each other.
            if total <= most or abs(bend - dot(read(mould, j, AXIS), read(mould, j, BREAK_NORMAL))) > 0.45:
                continue
            for turn in range(-_TURNS // 2, _TURNS // 2) if bend > 0.999 else range(-3, 3):
                support = row[turn & (_TURNS - 1)] + row[(turn + 1) & (_TURNS - 1)] - total * np.float32(2 / _TURNS)
                if support > most:
                    best, most = j * _TURNS + (turn & (_TURNS - 1)), support
        if best >= 0:
            j, turn = best // _TURNS, best % _TURNS
            after = votes[j * _TURNS + (turn + 1) % _TURNS]
            angle = (turn + after / (votes[best] + after)) * 2 * math.pi / _TURNS
            cosine, sine, z = math.cos(angle), math.sin(angle), (0.0, 0.0, 1.0)
            spin = ((cosine, -sine, 0.0), (sine, cosine, 0.0), z, scaled(z, 0.0))
            pose = compose(inverse(_key_from_body(mould, j)), compose(spin, _key_from_body(keys, i)))
            write_rigid(poses, found, pose)
            found += 1
        votes[:] = 0
    return poses[:found]
