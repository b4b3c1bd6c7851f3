"""Whether the open hand fits at a pose: against planes, points, boxes and the space that the camera cannot see."""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from ff_ros.geometry.box import Box
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.vectors import (
    Rigid,
    Vector,
    compiled,
    compose,
    cross,
    dot,
    inlined,
    minus,
    move,
    plus,
    read,
    read_rigid,
    rotate,
    write,
)
from ff_ros.grasping.body import sphere_around
from ff_ros.grasping.gripper import Tool
from ff_ros.grasping.view import Shadows, projected, value_at

APPROACH_M = 0.1  # the hand comes straight along z from this far
LEAST_CLEARANCE_M = 0.003  # also the default `padding`
AMPLE_CLEARANCE_M = 0.015  # more is not measured
EDGE_SPACING_M = 0.005  # between the points on the hand's edges that are looked up in the image
BLOCK = 32  # consecutive points, which lie near each other


class Hand(NamedTuple):
    """The open hand with its approach, in a grasp's frame."""

    boxes: np.ndarray  # as `swept_boxes` gives them, but only those that reach y > 0: the hand is symmetric
    gap: Vector  # between the open fingers: half its x, half its y, and its z
    solids: np.ndarray  # (n, 6): the middle and half the size of each box, and of the gap
    edges: np.ndarray  # (m, 3) points along the edges of the boxes, `least_clearance` outside them
    least_clearance: float


class Blocks(NamedTuple):
    """Rows that start with a point, and a sphere around each BLOCK of them, so that most need no look."""

    rows: np.ndarray
    spheres: np.ndarray  # (blocks, 4): centre and radius


@cache
def swept_boxes(gripper: Tool) -> np.ndarray:
    """(boxes, 2, 3): the low and high corner of the space that each part of the open hand passes through."""
    corners = np.array([box.pose[:3, 3] + np.outer((-0.5, 0.5), box.size) for box in gripper.boxes()])
    corners[:, 0, 2] -= APPROACH_M
    return corners


def reach_of(gripper: Tool) -> float:
    """How far from the surface that it takes any part of the hand may pass."""
    return float(np.linalg.norm(swept_boxes(gripper), axis=2).max()) + gripper.gap[2]


@cache
def hand_of(gripper: Tool, least_clearance: float) -> Hand:
    boxes = swept_boxes(gripper)
    gap = gripper.gap
    corners = np.concatenate([boxes, [[np.negative(gap), (gap[0], gap[1], 0)]]])
    solids = np.hstack([corners.mean(1), (corners[:, 1] - corners[:, 0]) / 2])
    edges = np.concatenate([_edge_points(low - least_clearance, high + least_clearance) for low, high in boxes])
    return Hand(boxes[boxes[:, 1, 1] > 0], gap, solids, edges, least_clearance)


def _edge_points(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    points: list[tuple[float, ...]] = []
    for axis in range(3):
        along = np.linspace(low[axis], high[axis], int((high[axis] - low[axis]) / EDGE_SPACING_M) + 2)
        points += product(*(along if side == axis else (low[side], high[side]) for side in range(3)))
    return np.array(points)


def box_rows(boxes: Sequence[Box]) -> np.ndarray:
    """(n, 15) for compiled loops: each box's three axes, its centre, and half its size."""
    return np.array([[*box.pose[:3].T, box.size / 2] for box in boxes], float).reshape(-1, 15)


def above_planes(poses: np.ndarray, gripper: Tool, planes: Sequence[Plane]) -> np.ndarray:
    """(n,) the height of the hand's lowest corner over the planes."""
    corners = swept_boxes(gripper)
    middles, halves = corners.mean(1), (corners[:, 1] - corners[:, 0]) / 2
    heights = np.full(len(poses), np.inf)
    for plane in planes:
        normals = plane.normal @ poses[:, :3, :3]
        lowest = (normals @ middles.T - np.abs(normals) @ halves.T).min(1)
        heights = np.minimum(heights, plane.height(poses[:, :3, 3]) + lowest)
    return heights


@compiled
def in_blocks(rows: np.ndarray) -> Blocks:
    spheres = np.zeros(((len(rows) + BLOCK - 1) // BLOCK, 4))
    for block in range(len(spheres)):
        centre, spheres[block, 3] = sphere_around(rows, block * BLOCK, min((block + 1) * BLOCK, len(rows)))
        write(spheres, block, 0, centre)
    return Blocks(rows, spheres)


@inlined
def to_hand(point: Vector, boxes: np.ndarray) -> float:
    """The distance from a point in the grasp's frame to the nearest box, along the axis that parts them most."""
    x, y, z = abs(point[0]), abs(point[1]), point[2]  # the hand is symmetric
    least = 1.0
    for box in range(len(boxes)):
        beyond_y = max(boxes[box, 0, 1] - y, y - boxes[box, 1, 1])
        beyond_z = max(boxes[box, 0, 2] - z, z - boxes[box, 1, 2])
        least = min(least, max(x - boxes[box, 1, 0], max(beyond_y, beyond_z)))
    return least


@compiled
def to_gap(point: Vector, gap: Vector) -> float:
    """The same for the space between the open fingers, and negative inside it."""
    return max(max(abs(point[0]) - gap[0], abs(point[1]) - gap[1]), max(point[2], -gap[2] - point[2]))


@compiled
def clearance_of(
    grasp_from_world: Rigid, blocks: Blocks, hand: Hand, needed: float, is_obstacle: bool
) -> tuple[float, int]:
    """From the points to the hand, and -1; or 0, and the row of a point that is nearer than `needed`.

    An obstacle must keep as far from the gap between the fingers.
    """
    points, spheres = blocks
    boxes, gap = hand.boxes, hand.gap
    least = max(AMPLE_CLEARANCE_M, needed)
    for block in range(len(spheres)):
        centre, radius = move(grasp_from_world, read(spheres, block, 0)), spheres[block, 3]
        may_be_inside = is_obstacle and to_gap(centre, gap) - radius < needed
        if not may_be_inside and to_hand(centre, boxes) - radius > least:
            continue
        for n in range(block * BLOCK, min((block + 1) * BLOCK, len(points))):
            point = move(grasp_from_world, read(points, n, 0))
            least = min(least, to_hand(point, boxes))
            if least < needed or (may_be_inside and to_gap(point, gap) < needed):
                return 0.0, n
    return least, -1


@inlined
def touches_any(grasp_from_world: Rigid, points: np.ndarray, count: int, boxes: np.ndarray) -> bool:
    """For the first few of the points, one by one."""
    for n in range(min(count, len(points))):  # noqa: SIM110 (numba has no generators)
        if to_hand(move(grasp_from_world, read(points, n, 0)), boxes) < 0:
            return True
    return False


@compiled
def enters_shadow(world_from_grasp: Rigid, hand: Hand, shadows: Shadows) -> bool:
    to_pixels = compose(read_rigid(shadows.projection, 0), world_from_grasp)
    edges, seen_free_to = hand.edges, shadows.seen_free_to
    for n in range(len(edges)):
        pixel = projected(to_pixels, read(edges, n, 0))
        if pixel[2] > value_at(seen_free_to, pixel):
            return True
    return False


@inlined
def enters_box(pose: Rigid, solids: np.ndarray, boxes: np.ndarray, room: float) -> bool:
    """Whether any of `Hand.solids` comes within `room` of any of the `box_rows`. `pose` is grasp_from_world."""
    for n in range(len(boxes)):
        axes = rotate(pose, read(boxes, n, 0)), rotate(pose, read(boxes, n, 3)), rotate(pose, read(boxes, n, 6))
        centre, half = move(pose, read(boxes, n, 9)), plus(read(boxes, n, 12), (1.0, 1.0, 1.0), room)
        extent = (0.0, 0.0, 0.0)
        for side in range(3):
            extent = plus(extent, _unsigned(axes[side]), half[side])
        for part in range(len(solids)):
            offset, own_half = minus(centre, read(solids, part, 0)), read(solids, part, 3)
            gaps = minus(minus(_unsigned(offset), extent), own_half)  # along the hand's own axes, which settle most
            if max(gaps) <= 0 and not _are_apart(offset, own_half, axes, half):
                return True
    return False


@compiled
def _unsigned(a: Vector) -> Vector:
    return abs(a[0]), abs(a[1]), abs(a[2])


@compiled
def _are_apart(offset: Vector, own_half: Vector, axes: tuple[Vector, Vector, Vector], half: Vector) -> bool:
    """The separating axis test, for a box along x, y and z, and another with these axes at this offset from it."""
    own = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    for k in range(15):
        axis = own[k] if k < 3 else axes[k - 3] if k < 6 else cross(own[k % 3], axes[k // 3 - 2])
        gap = abs(dot(axis, offset))
        for side in range(3):
            gap -= abs(axis[side]) * own_half[side] + abs(dot(axis, axes[side])) * half[side]
        if gap > 1e-9:
            return True
    return False
