"""Trying the hand at one pose after another, until enough of them fit and hold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ff_ros.geometry.points import at_most
from ff_ros.geometry.vectors import compiled, inverse, minus, read, read_rigid, write
from ff_ros.grasping.body import Body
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
from ff_ros.grasping.contacts import between_fingers, contacts
from ff_ros.grasping.gripper import Gripper, Tool
from ff_ros.grasping.scene import Obstacles
from ff_ros.grasping.view import Shadows

FIRST_LOOK = 128  # of the body's points, which most poses plainly collide with
REMEMBERED = 32  # obstacle points that were in the way of earlier poses, and so are looked at first
MOST_PINCHES = 800  # poses whose contacts are sought, on one body
SMALL_BODY = 6000  # points. With fewer, each pinch costs less, so more are allowed
FRICTION_ANGLE = float(np.arctan(0.5))  # rubber on plastic or card has at least this
WIDTH, ANGLE, CONFIDENCE, CLEARANCE, SHIFT = range(5)  # the columns that the compiled loop fills


@dataclass(frozen=True)
class Trials:
    """The poses at which the hand fits and holds."""

    index: np.ndarray  # (n,) among the poses tried
    poses: np.ndarray  # (n, 4, 4)
    width: np.ndarray  # between the contacts, m
    angle: np.ndarray  # the least friction angle with which it holds, radians
    confidence: np.ndarray  # of the less certain contact
    clearance: np.ndarray  # m


class _Around(NamedTuple):
    """`Obstacles`, for the compiled loop."""

    points: Blocks
    fringe: Blocks
    boxes: np.ndarray
    shadows: Shadows


def try_poses(
    poses: np.ndarray, body: Body, gripper: Gripper, obstacles: Obstacles, most: int, planning: bool
) -> Trials:
    """The first `most` that hold. When `planning`, each is centred on the body, and needs room to spare."""
    rows = np.column_stack([body.padded, body.normals, body.confidence]).take(body.order, axis=0)
    surface, points, fringe = (
        in_blocks(np.asarray(each, float)) for each in (rows, obstacles.points, obstacles.fringe)
    )
    around = _Around(points, fringe, box_rows(obstacles.boxes), obstacles.shadows)
    hand = hand_of(gripper, obstacles.clearance if planning else 1e-6)
    first_look = at_most(surface.rows, FIRST_LOOK)
    index, table = _try_poses(np.ascontiguousarray(poses), surface, first_look, around, hand, most, planning)
    poses = poses[index]
    poses[:, :3, 3] += table[:, SHIFT, None] * poses[:, :3, 1]
    clearance = np.minimum(table[:, CLEARANCE], above_planes(poses, gripper, obstacles.planes))
    fits = clearance >= hand.least_clearance
    width, angle, confidence = table[fits][:, [WIDTH, ANGLE, CONFIDENCE]].T
    return Trials(index[fits], poses[fits], width, angle, confidence, clearance[fits])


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
            or clearance_of(pose, points, hand, False)[0] == 0
            or enters_shadow(inverse(pose), hand, shadows)
        )
    return fits


@compiled
def _try_poses(
    poses: np.ndarray, surface: Blocks, first_look: np.ndarray, around: _Around, hand: Hand, most: int, centre: bool
) -> tuple[np.ndarray, np.ndarray]:
    """`surface` has a point, its normal and its confidence in each row. The cheapest checks come first."""
    index, table = np.zeros(most, np.int64), np.zeros((most, 5))
    between, in_the_way = np.empty((len(surface.rows), 5)), np.empty((REMEMBERED, 3))
    boxes, solids, room, regions = hand.boxes, hand.solids, hand.least_clearance, around.boxes
    kept = pinched = blocked = 0
    most_pinches = MOST_PINCHES * max(1, SMALL_BODY / len(surface.rows))
    for n in range(len(poses)):
        if kept == most or pinched >= most_pinches:
            break
        pose = inverse(read_rigid(poses, n))
        if touches_any(pose, in_the_way, blocked, boxes) or touches_any(pose, first_look, FIRST_LOOK, boxes):
            continue
        if enters_box(pose, solids, regions, room):
            continue

        pinched += 1
        middles, width, angle, confidence = contacts(between[: between_fingers(pose, surface, hand.gap, between)])
        if angle > FRICTION_ANGLE:
            continue
        # Fingers push an object to their middle, so they are centred on the best guess wherever the doubt allows.
        origin = pose[3]
        for middle in middles:
            shift = middle if centre else 0.0
            pose = pose[0], pose[1], pose[2], minus(origin, (0.0, shift, 0.0))
            clearance = clearance_of(pose, surface, hand, False)[0]
            if clearance > 0:
                break
        if clearance == 0 or enters_box(pose, solids, regions, room):
            continue
        to_obstacles, obstacle = clearance_of(pose, around.points, hand, True)
        if to_obstacles == 0:
            write(in_the_way, blocked % REMEMBERED, 0, read(around.points.rows, obstacle, 0))
            blocked += 1
            continue
        clearance = min(clearance, to_obstacles, clearance_of(pose, around.fringe, hand, False)[0])
        if clearance > 0 and not enters_shadow(inverse(pose), hand, around.shadows):
            index[kept] = n
            table[kept] = width, angle, confidence, clearance, shift
            kept += 1
    return index[:kept], table[:kept]
