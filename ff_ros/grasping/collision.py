"""The shapes that a motion planner is given, and whether the hand touches one. No grasp that does is offered."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from ff_ros.completion.shape import Completion
from ff_ros.geometry.box import Box
from ff_ros.geometry.envelope import envelope
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.transforms import inverted
from ff_ros.geometry.vectors import Vector, compiled, cross, dot, inverse, minus, move, read, read_rigid, write
from ff_ros.grasping.clearance import box_rows, enters_box
from ff_ros.result import SceneObject

SAME_PLACE_M = 0.0005  # a motion planner's copy of an obstacle may be off by this much
BEYOND_BOX_M = 0.005  # an object's box is fitted to points of its surface, so its mesh may stand out a little

_meshes: WeakKeyDictionary[Completion, dict[float, Mesh]] = WeakKeyDictionary()


def collision_mesh(found: SceneObject, padding: float) -> Mesh:
    """In the frame of the object's box. It is the very same mesh for as long as the shape does not change."""
    completion = found.shape.completion
    by_padding = _meshes.setdefault(completion, {})
    if padding not in by_padding:
        mesh = envelope(completion.mesh.transformed(inverted(completion.box.pose)), padding)
        by_padding.setdefault(padding, mesh)  # another thread may have been quicker
    return by_padding[padding]


def touches_objects(
    poses: np.ndarray, solids: np.ndarray, objects: Sequence[SceneObject], padding: float
) -> np.ndarray:
    """(n,) whether any of `solids` touches a collision mesh at each pose. They are rows as in `Hand.solids`."""
    touches = np.zeros(len(poses), bool)
    for found in objects:
        near = np.flatnonzero(touches_boxes(poses, solids, [found.box], padding + BEYOND_BOX_M) & ~touches)
        if len(near):  # else its mesh need not be made
            mesh = collision_mesh(found, padding)
            vertices, faces = np.ascontiguousarray(mesh.vertices, float), np.ascontiguousarray(mesh.faces, np.int64)
            touches[near] = _touch_mesh(inverted(found.box.pose) @ poses[near], solids, vertices, faces)
    return touches


def touches_boxes(poses: np.ndarray, solids: np.ndarray, boxes: Sequence[Box], room: float) -> np.ndarray:
    """(n,) whether any of `solids` comes within `room` of a box at each pose."""
    return _touch_boxes(np.ascontiguousarray(poses), solids, box_rows(boxes), room)


@compiled
def _touch_boxes(poses: np.ndarray, solids: np.ndarray, boxes: np.ndarray, room: float) -> np.ndarray:
    touches = np.zeros(len(poses), np.bool_)
    for n in range(len(poses)):
        touches[n] = enters_box(inverse(read_rigid(poses, n)), solids, boxes, room)
    return touches


@compiled
def _touch_mesh(poses: np.ndarray, solids: np.ndarray, vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    touches, local = np.zeros(len(poses), np.bool_), np.empty_like(vertices)
    for n in range(len(poses)):
        grasp_from_mesh = inverse(read_rigid(poses, n))
        for vertex in range(len(vertices)):
            write(local, vertex, 0, move(grasp_from_mesh, read(vertices, vertex, 0)))
        for face in range(len(faces)):
            a, b, c = read(local, faces[face, 0], 0), read(local, faces[face, 1], 0), read(local, faces[face, 2], 0)
            for part in range(len(solids)):
                middle, half = read(solids, part, 0), read(solids, part, 3)
                touches[n] |= _meets_box(minus(a, middle), minus(b, middle), minus(c, middle), half)
            if touches[n]:
                break
    return touches


@compiled
def _meets_box(a: Vector, b: Vector, c: Vector, half: Vector) -> bool:
    """The separating axis test, for a triangle and a box along x, y and z around the origin."""
    for side in range(3):
        reach = half[side] + SAME_PLACE_M
        if min(a[side], b[side], c[side]) > reach or max(a[side], b[side], c[side]) < -reach:
            return False
    own, edges = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)), (minus(b, a), minus(c, b), minus(a, c))
    for k in range(10):
        axis = cross(edges[0], edges[1]) if k == 9 else cross(own[k % 3], edges[k // 3])
        reach = 0.0
        for side in range(3):
            reach += abs(axis[side]) * (half[side] + SAME_PLACE_M)
        along = dot(axis, a), dot(axis, b), dot(axis, c)
        if min(along) > reach or max(along) < -reach:
            return False
    return True
