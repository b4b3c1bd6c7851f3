"""Trying the hand at one pose after another, until enough of them fit and hold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ff_ros.geometry.points import at_most
from ff_ros.geometry.vectors import Rigid, compiled, inverse, minus, read, read_rigid, write
from ff_ros.grasping.body import DOUBT_M, Body
from ff_ros.grasping.clearance import (
    Blocks,
    Hand,
    above_planes,
    box_rows,
    clearance_of,
    enters_box,
    enters_shadow,
    hand_of,
    in_blocks,
    touches_any,
)
from ff_ros.grasping.contacts import between_fingers, friction_angle, patch_of
from ff_ros.grasping.gripper import Gripper, Tool
from ff_ros.grasping.scene import Obstacles
from ff_ros.grasping.view import Shadows

FIRST_LOOK = 128  # of the body's points, which most poses plainly collide with
REMEMBERED = 32  # obstacle points that were in the way of earlier poses, and so are looked at first
MOST_PINCHES = 800  # poses whose contacts are sought, on one body
SMALL_BODY = 6000  # points. With fewer, each pinch costs less, so more are allowed
FRICTION_ANGLE = float(np.arctan(0.5))  # rubber on plastic or card has at least this


@dataclass(frozen=True)
class Trials:
    """The poses at which the hand fits and holds."""

    index: np.ndarray  # (n,) among the poses tried
    poses: np.ndarray  # (n, 4, 4)
    width: np.ndarray  # between the contacts, m
    bite: np.ndarray  # how far the fingertips pass the contacts, m
    angle: np.ndarray  # the least friction angle with which it holds, radians
    confidence: np.ndarray  # of the less certain contact
    clearance: np.ndarray  # from the body and all obstacles, m
    margin: np.ndarray  # from the body if it is as large as it may well be, m; negative if the hand would strike that


class _Shape(NamedTuple):
    """A `Body`, for the compiled loop."""

    surface: Blocks  # a point, its normal and its confidence in each row
    padded: Blocks
    first_look: np.ndarray


class _Around(NamedTuple):
    """`Obstacles`, for the compiled loop."""

    points: Blocks
    fringe: Blocks
    boxes: np.ndarray
    shadows: Shadows


def try_poses(
    poses: np.ndarray,
    body: Body,
    gripper: Gripper,
    obstacles: Obstacles,
    most: int,
    planning: bool,
    at_a_pinch: bool = False,
) -> Trials:
    """The first `most` that hold.

    When `planning`, each is centred on the body and needs the obstacles' clearance. It needs as much margin too,
    unless it is `at_a_pinch`.
    """
    rows = np.column_stack([body.points, body.normals, body.confidence]).take(body.order, axis=0).astype(float)
    padded = np.asarray(body.as_obstacle, float)
    shape = _Shape(
        in_blocks(rows), in_blocks(padded), at_most(rows[:, :3].copy() if at_a_pinch else padded, FIRST_LOOK)
    )
    points, fringe = (in_blocks(np.asarray(cloud, float)) for cloud in (obstacles.points, obstacles.fringe))
    around = _Around(points, fringe, box_rows(obstacles.boxes), obstacles.shadows)
    hand = hand_of(gripper, obstacles.clearance if planning else 1e-6)
    least_margin = -1.0 if at_a_pinch else hand.least_clearance
    index, table = _try_poses(np.ascontiguousarray(poses), shape, around, hand, most, planning, least_margin)
    shift, width, bite, angle, confidence, clearance, margin = table.T
    poses = poses[index]
    poses[:, :3, 3] += shift[:, None] * poses[:, :3, 1]
    clearance = np.minimum(clearance, above_planes(poses, gripper, obstacles.planes))
    fits = clearance >= hand.least_clearance
    return Trials(*(column[fits] for column in (index, poses, width, bite, angle, confidence, clearance, margin)))


def has_room(poses: np.ndarray, gripper: Tool, obstacles: Obstacles) -> np.ndarray:
    """(n,) whether the open hand and its approach keep clear of the obstacles, whatever it would hold."""
    hand, points = hand_of(gripper, obstacles.clearance), in_blocks(np.ascontiguousarray(obstacles.points, float))
    is_above = above_planes(poses, gripper, obstacles.planes) >= obstacles.clearance
    return is_above & _has_room(np.ascontiguousarray(poses), points, box_rows(obstacles.boxes), obstacles.shadows, hand)


@compiled
def _has_room(poses: np.ndarray, points: Blocks, boxes: np.ndarray, shadows: Shadows, hand: Hand) -> np.ndarray:
    fits = np.zeros(len(poses), np.bool_)
    for n in range(len(poses)):
        pose = inverse(read_rigid(poses, n))
        fits[n] = not (
            enters_box(pose, hand.solids, boxes, hand.least_clearance)
            or clearance_of(pose, points, hand, hand.least_clearance, False)[1] >= 0
            or enters_shadow(inverse(pose), hand, shadows)
        )
    return fits


@compiled
def _try_poses(
    poses: np.ndarray, shape: _Shape, around: _Around, hand: Hand, most: int, centre: bool, least_margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """The cheapest checks come first."""
    index, table = np.zeros(most, np.int64), np.zeros((most, 7))
    between, in_the_way = np.empty((len(shape.surface.rows), 7)), np.empty((REMEMBERED, 3))
    boxes, solids, room, regions = hand.boxes, hand.solids, hand.least_clearance, around.boxes
    kept = pinched = blocked = 0
    most_pinches = MOST_PINCHES * max(1, SMALL_BODY / len(between))
    for n in range(len(poses)):
        if kept == most or pinched >= most_pinches:
            break
        pose = inverse(read_rigid(poses, n))
        if touches_any(pose, in_the_way, blocked, boxes) or touches_any(pose, shape.first_look, FIRST_LOOK, boxes):
            continue
        if enters_box(pose, solids, regions, room):
            continue

        pinched += 1
        count = between_fingers(pose, shape.surface, hand.gap, between)
        left, right = patch_of(between[:count], -1), patch_of(between[:count], 1)
        angle = friction_angle(left, right)
        if angle > FRICTION_ANGLE:
            continue

        middle = (left.y + right.y) / 2 if centre else 0.0
        to_doubt = DOUBT_M * (left.confidence - right.confidence) / 2 if centre else 0.0
        shift, clearance, margin = _centred(pose, shape, hand, middle, to_doubt, least_margin)
        pose = _shifted(pose, shift)
        if clearance == 0 or enters_box(pose, solids, regions, room):
            continue
        to_obstacles, obstacle = clearance_of(pose, around.points, hand, room, True)
        if obstacle >= 0:
            write(in_the_way, blocked % REMEMBERED, 0, read(around.points.rows, obstacle, 0))
            blocked += 1
            continue
        clearance = min(clearance, to_obstacles, clearance_of(pose, around.fringe, hand, room, False)[0])
        if clearance > 0 and not enters_shadow(inverse(pose), hand, around.shadows):
            width, bite = max(right.y - left.y, 0.0), -max(left.low_z + left.high_z, right.low_z + right.high_z) / 2
            index[kept] = n
            table[kept] = shift, width, bite, angle, min(left.confidence, right.confidence), clearance, margin
            kept += 1
    return index[:kept], table[:kept]


@compiled
def _centred(
    pose: Rigid, shape: _Shape, hand: Hand, middle: float, to_doubt: float, least_margin: float
) -> tuple[float, float, float]:
    """The hand's shift along y, and its clearance and margin there. The clearance is 0 if it does not fit.

    Fingers push an object to their middle. So they stay on the best guess of that, unless the doubtful side needs room.
    """
    best = middle, 0.0, -1.0
    for fraction in 0.0, 0.3, 1.0:
        shift = middle + fraction * to_doubt
        margin, too_near = clearance_of(_shifted(pose, shift), shape.padded, hand, least_margin, False)
        if too_near < 0 and margin > best[2]:
            clearance = clearance_of(_shifted(pose, shift), shape.surface, hand, hand.least_clearance, False)[0]
            if clearance > 0:
                best = shift, clearance, margin
        if best[2] >= hand.least_clearance or to_doubt == 0:
            break
    return best


@compiled
def _shifted(grasp_from_world: Rigid, along_y: float) -> Rigid:
    x, y, z, translation = grasp_from_world
    return x, y, z, minus(translation, (0.0, along_y, 0.0))
