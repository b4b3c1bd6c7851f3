"""What survives wear: a skin that runs on across the join, and two faces that end in the same places."""

import math

import numpy as np

from ff_ros.assembly.fit import statistics as at
from ff_ros.assembly.fit.statistics import MEASURE, PiecePairing, bin_of, constrain, constrain_rotation, robust_weight
from ff_ros.assembly.surface.columns import FACE, NORMAL, POINT, SKINS
from ff_ros.assembly.surface.faces import LENGTH, LONG_AXIS, WIDTH
from ff_ros.assembly.surface.skins import SHAPE, WALL
from ff_ros.geometry.vectors import (
    Vector,
    compiled,
    cross,
    dot,
    inlined,
    minus,
    move,
    plus,
    read,
    rotate,
    rotate_back,
    unit,
)

_SAME_SKIN = 0.8  # the cosine between two normals
_WEIGHT = 0.4  # of a skin's residual in ICP, against a break's
_LEVER = 5.0  # spacings: a kink counts as the gap that it opens this far away
_FACE_TOLERANCE = 0.05  # of its length
_ON_FACE = 0.9  # the cosine between the normals of a sample and of its face
_GENTLE_CURVE = 0.003  # radians in a spacing


@inlined
def add_faces(
    stats: np.ndarray,
    samples: np.ndarray,
    faces: np.ndarray,
    pairing: PiecePairing,
    row: int,
    other: int,
    amount: float,
    spacing: float,
) -> None:
    """Compare the faces of two samples that face each other."""
    mine, theirs = int(samples[row, FACE]), int(samples[other, FACE])
    if min(mine, theirs) >= 0:
        offset = minus(move(pairing.target_from_source, read(faces, mine, POINT)), read(faces, theirs, POINT))
        distance = math.sqrt(dot(offset, offset))
        misfit = math.hypot(faces[mine, LENGTH] - faces[theirs, LENGTH], faces[mine, WIDTH] - faces[theirs, WIDTH])
        tolerance = 2 * spacing + _FACE_TOLERANCE * faces[mine, LENGTH]
        stats[at.FACES_MATCH] += amount * robust_weight(math.hypot(distance, misfit) / tolerance, 0.0)
        if pairing.detail == MEASURE:
            stats[at.FACE_OFFSET_BINS + bin_of(distance / spacing, 0.6, 2.0, 5)] += amount
            stats[at.FACE_SIZE_BINS + bin_of(misfit / spacing, 1.0, 2.0, 5)] += amount
            _add_slopes(stats, samples, faces, pairing, row, other, amount)


@compiled
def _add_slopes(
    stats: np.ndarray,
    samples: np.ndarray,
    faces: np.ndarray,
    pairing: PiecePairing,
    row: int,
    other: int,
    amount: float,
) -> None:
    """Wear hides the fine relief of a nearly straight crack. Its long, gentle bends are still those of its partner."""
    my_face, their_face = int(samples[row, FACE]), int(samples[other, FACE])
    mine = minus(read(samples, row, NORMAL), read(faces, my_face, NORMAL))
    theirs = minus(read(samples, other, NORMAL), read(faces, their_face, NORMAL))
    if max(dot(mine, mine), dot(theirs, theirs)) < 2 * (1 - _ON_FACE):
        along = read(faces, their_face, LONG_AXIS)
        my_slope, their_slope = dot(rotate(pairing.target_from_source, mine), along), -dot(theirs, along)
        stats[at.SLOPES] += amount
        stats[at.SLOPES_PRODUCT] += amount * my_slope * their_slope
        stats[at.SLOPES_SQUARED] += amount * (my_slope**2 + their_slope**2) / 2


@inlined
def add_skins(
    stats: np.ndarray,
    samples: np.ndarray,
    skins: np.ndarray,
    pairing: PiecePairing,
    row: int,
    other: int,
    amount: float,
    spacing: float,
) -> None:
    """Compare the skins beside two samples that face each other."""
    if samples[row, SKINS] >= 0:
        mine = int(samples[row, SKINS])
        normal = rotate(pairing.target_from_source, read(skins, mine, NORMAL))
        theirs = -1
        for column in (SKINS + 1, SKINS):
            option = int(samples[other, column])
            if option >= 0 and dot(normal, read(skins, option, NORMAL)) > _SAME_SKIN:
                theirs = option
        if theirs < 0:
            stats[at.SKINS_UNPAIRED] += amount
        else:
            _add_pair(stats, skins, pairing, mine, theirs, read(samples, other, NORMAL), amount, spacing)


@compiled
def _add_pair(
    stats: np.ndarray,
    skins: np.ndarray,
    pairing: PiecePairing,
    mine: int,
    theirs: int,
    break_normal: Vector,
    amount: float,
    spacing: float,
) -> None:
    pose = pairing.target_from_source
    point, normal = move(pose, read(skins, mine, POINT)), rotate(pose, read(skins, mine, NORMAL))
    their_normal = read(skins, theirs, NORMAL)
    offset = minus(point, read(skins, theirs, POINT))
    up = unit(plus(normal, their_normal, 1.0))
    along = unit(cross(up, break_normal))
    across = cross(along, up)
    step = dot(offset, up)
    # Curvature turns the normal on the way from one skin to the other. The rest of the angle is a kink.
    my_angle = _curvature(skins, mine, rotate_back(pose, offset), rotate_back(pose, across))
    kink = dot(minus(normal, their_normal), across) - (my_angle + _curvature(skins, theirs, offset, across)) / 2

    slack, lever = pairing.tolerance * spacing, _LEVER * spacing
    weight = _WEIGHT * amount * robust_weight(math.hypot(step, kink * lever) / slack, 0.0)
    constrain(stats, pairing, plus(point, offset, -0.5), up, step, weight)
    constrain_rotation(stats, pairing, along, kink, weight * lever**2)
    stats[at.SKIN_SEAM] += weight
    if pairing.detail != MEASURE:
        return
    stats[at.SKINS_PAIRED] += amount
    stats[at.SKIN_STEP_BINS + bin_of(abs(step) / spacing, 0.03, 2.5, 5)] += amount
    stats[at.SKIN_KINK_BINS + bin_of(abs(kink), 0.006, 2.5, 5)] += amount
    size = difference = 0.0
    for a, b in ((across, across), (across, along), (along, along)):
        my_bend = _curvature(skins, mine, rotate_back(pose, a), rotate_back(pose, b)) * spacing
        their_bend = _curvature(skins, theirs, a, b) * spacing
        size += abs(my_bend + their_bend) / 2
        difference += abs(my_bend - their_bend)
    stats[at.SKINS_CURVED] += amount * size / (size + _GENTLE_CURVE)
    stats[at.CURVATURE_BINS + bin_of(difference / (size + _GENTLE_CURVE), 0.08, 2.5, 5)] += amount
    if min(skins[mine, WALL], skins[theirs, WALL]) > 0:
        stats[at.WALL_BINS + bin_of(abs(math.log(skins[mine, WALL] / skins[theirs, WALL])), 0.015, 3.0, 4)] += amount


@inlined
def _curvature(skins: np.ndarray, row: int, way: Vector, towards: Vector) -> float:
    """How much a skin's normal leans `towards` after a move along `way`."""
    x, y, z = read(skins, row, SHAPE), read(skins, row, SHAPE + 3), read(skins, row, SHAPE + 6)
    return way[0] * dot(x, towards) + way[1] * dot(y, towards) + way[2] * dot(z, towards)
