"""What the planner knows: bodies to grasp, and all that the hand must keep clear of."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ff_ros.geometry.box import Box
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import at_most, thin
from ff_ros.geometry.transforms import apply
from ff_ros.grasping.body import OBSTACLE_SPACING_M, Body, body_of_object, doubting_the_unseen, neighbours_together
from ff_ros.grasping.clearance import LEAST_CLEARANCE_M, hand_of
from ff_ros.grasping.collision import SAME_PLACE_M, touches_boxes, touches_objects
from ff_ros.grasping.gripper import Tool
from ff_ros.grasping.view import FRINGE_M, NO_SHADOWS, Shadows, View, up_of, view_of
from ff_ros.result import Result, SceneObject

BELOW_SUPPORT_M = 0.02  # a body that reaches farther below a plane does not rest on it
RESTS_WITHIN_M = 0.012
FEWEST_RESTING_POINTS = 3


@dataclass(frozen=True)
class Obstacles:
    """Around one body."""

    points: np.ndarray  # (n, 3): neither the hand nor its closing fingers may touch them
    fringe: np.ndarray  # (m, 3): may be the body's own, so they may lie between the fingers
    planes: list[Plane]  # the hand stays above these
    boxes: list[Box]
    shadows: Shadows = NO_SHADOWS
    clearance: float = LEAST_CLEARANCE_M

    def only(self, points: np.ndarray) -> "Obstacles":
        """These points in place of all that it has."""
        return Obstacles(points, np.zeros((0, 3)), [], [], NO_SHADOWS, self.clearance)


@dataclass(frozen=True, eq=False)
class Scene:
    bodies: Sequence[Body]
    support: Plane | None  # the main one
    boxes: Sequence[Box] = ()  # unknown regions
    view: View | None = None  # gives the background, and the space that was not seen
    slabs: Sequence[Box] = ()  # of all supports, with z up
    remembered: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))  # walls that any camera has seen
    objects: Sequence[SceneObject] = ()  # whose collision meshes a motion planner is given
    padding: float = LEAST_CLEARANCE_M  # of those meshes
    _backgrounds: dict[tuple, tuple[np.ndarray, Shadows]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def up(self) -> np.ndarray:
        """The hand prefers to approach against this direction."""
        return up_of(self.support, self.view)

    def body(self, object_id: int) -> Body:
        return next(body for body in self.bodies if body.id == object_id)

    def obstacles_around(self, body: Body, reach: float) -> Obstacles:
        """Within `reach` metres of the body."""
        planes = self._planes_under(body)
        background, shadows = self._background_above(planes)
        distances = np.sqrt(np.einsum("ij,ij->i", background - body.centre, background - body.centre))
        is_fringe = distances < body.radius + FRINGE_M
        if is_fringe.any():
            is_fringe[is_fringe] = np.isfinite(body.tree.query(background[is_fringe], distance_upper_bound=FRINGE_M)[0])
        others = [other.as_obstacle for other in self._near(body, reach)]
        points = np.concatenate([background[~is_fringe & (distances < body.radius + reach)], *others])
        boxes = [*self.boxes, *(slab for slab in self.slabs if _is_over(slab, planes))]
        boxes = [box for box in boxes if _distance_to(box, body.centre) < body.radius + reach]
        if self.view:
            shadows = self.view.with_others_than(body.id, shadows)
        return Obstacles(points, background[is_fringe], planes, boxes, shadows, max(self.padding, LEAST_CLEARANCE_M))

    def touches_collision_objects(self, poses: np.ndarray, gripper: Tool, except_id: int = 0) -> np.ndarray:
        """(n,) whether the open hand or its approach touches a mesh or a slab that a motion planner is given."""
        solids = hand_of(gripper, LEAST_CLEARANCE_M).solids[:-1]  # without the gap
        objects = [found for found in self.objects if found.id != except_id]
        touches_slab = touches_boxes(poses, solids, self.slabs, SAME_PLACE_M)
        return touches_slab | touches_objects(poses, solids, objects, self.padding)

    def is_covered(self, body: Body) -> bool:
        """Whether another body rests on this one."""
        for other in self._near(body, RESTS_WITHIN_M):
            if (other.centre - body.centre) @ self.up <= 0:
                continue
            underside = at_most(other.points[other.normals @ self.up < -0.5], 500)
            distances, nearest = body.tree.query(underside, distance_upper_bound=RESTS_WITHIN_M)
            if (body.normals[nearest[np.isfinite(distances)]] @ self.up > 0.5).sum() >= FEWEST_RESTING_POINTS:
                return True
        return False

    def _planes_under(self, body: Body) -> list[Plane]:
        """A support under the body is taken to go on where it was not seen. Any other is only its slab."""
        planes = [_top_of(slab) for slab in self.slabs if _is_in_line(slab, body.centre)]
        planes += [self.support] if self.support else []
        return [plane for plane in planes if plane.height(body.points).min() > -BELOW_SUPPORT_M]

    def _background_above(self, planes: list[Plane]) -> tuple[np.ndarray, Shadows]:
        """Thinned, and kept for the next body on the same planes."""
        if self.view is None:
            return np.zeros((0, 3)), NO_SHADOWS
        key = tuple(plane.offset for plane in planes)
        if key not in self._backgrounds:
            points, shadows = self.view.background_above(planes)
            is_raised = np.all([plane.height(self.remembered) > RESTS_WITHIN_M for plane in planes], axis=0)
            points = np.concatenate([points, self.remembered[is_raised] if planes else self.remembered])
            points = points[thin(points, OBSTACLE_SPACING_M)]
            self._backgrounds[key] = points[neighbours_together(points)], shadows
        return self._backgrounds[key]

    def _near(self, body: Body, reach: float) -> list[Body]:
        others = [other for other in self.bodies if other.id != body.id]
        return [other for other in others if math.dist(other.centre, body.centre) < other.radius + body.radius + reach]


def scene_of(result: Result, padding: float = LEAST_CLEARANCE_M, view: View | None = None) -> Scene:
    """Objects that are out of sight are among its bodies too."""
    view = view or view_of(result)
    bodies = [doubting_the_unseen(body_of_object(found), view) for found in result.objects]
    bodies += map(body_of_object, result.hidden)
    slabs = [support.slab for support in result.supports]
    objects = result.objects + result.hidden
    return Scene(bodies, result.support, result.unknown, view, slabs, result.surroundings, objects, padding)


def _top_of(slab: Box) -> Plane:
    normal = slab.pose[:3, 2]
    return Plane(normal, float(normal @ slab.pose[:3, 3] + slab.size[2] / 2))


def _is_in_line(slab: Box, point: np.ndarray) -> bool:
    """Whether the point is straight above or below it."""
    return bool((np.abs(apply(np.linalg.inv(slab.pose), point)[:2]) < slab.size[:2] / 2).all())


def _is_over(slab: Box, planes: list[Plane]) -> bool:
    """Whether keeping above the planes would not keep the hand out of the slab."""
    return all(plane.height(slab.pose[:3, 3]) > 0 for plane in planes)


def _distance_to(box: Box, point: np.ndarray) -> float:
    local = (point - box.pose[:3, 3]) @ box.pose[:3, :3]
    return float(np.linalg.norm(np.maximum(np.abs(local) - box.size / 2, 0)))
