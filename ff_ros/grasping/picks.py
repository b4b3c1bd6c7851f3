"""What can be picked in one result, and what to pick next."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from ff_ros.geometry.transforms import apply, inverted, unit
from ff_ros.grasping.clearance import LEAST_CLEARANCE_M, hand_of
from ff_ros.grasping.collision import touches_boxes
from ff_ros.grasping.grasp import COVERED_SCORE, Grasp, Plan, best_first
from ff_ros.grasping.gripper import Tool
from ff_ros.grasping.placing.planner import Placement, placements_in
from ff_ros.grasping.planner import grasps_at, plan_on
from ff_ros.grasping.scene import Scene, scene_of
from ff_ros.grasping.targets import why_no_target
from ff_ros.grasping.view import View, up_of, view_of
from ff_ros.result import Result, SceneObject

SHORTLIST = 5  # objects with a grasp, of which the best becomes the target. To plan a whole heap takes too long
SEARCH_LASTS_S = 1.0  # after that, a better grasp may have become possible
AS_GOOD = 0.95
NEAR_M = 0.04  # an object whose box is farther from the hand, beyond the padding, changes no check and no score


class Search(NamedTuple):
    """What the planner last found on one object."""

    stamp: float
    situation: tuple  # a search that found nothing is repeated as soon as this changes
    object_pose: np.ndarray
    plan: Plan
    checked: tuple[tuple, Plan]  # the obstacles that it was last checked among, and the grasps that passed


@dataclass(frozen=True, eq=False)
class Picks:
    """Each object is planned once, when it is first asked for."""

    result: Result
    gripper: Tool | None = None
    padding: float = LEAST_CLEARANCE_M
    region: Sequence[float] = ()
    searches: dict[int, Search] = field(default_factory=dict, repr=False)  # by object; a stream's results share it
    _plans: dict[int, Plan] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def scene(self) -> Scene:
        return scene_of(self.result, self.padding, self._view)

    @cached_property
    def _view(self) -> View:
        return view_of(self.result)

    def why_no_target(self, found: SceneObject) -> str:
        return why_no_target(self.result, self._view, found, self.region)

    def plan(self, found: SceneObject) -> Plan:
        if self.gripper is None:
            return Plan([], "no gripper is set")
        if found.id not in self._plans:
            if reason := self.why_no_target(found):
                return Plan([], reason)
            self._plans[found.id] = self._recalled(found, self.gripper) or self._search(found, self.gripper)
        return self._plans[found.id]

    def _search(self, found: SceneObject, gripper: Tool) -> Plan:
        plan = plan_on(self.scene.body(found.id), self.scene, gripper)
        for key in self.searches.keys() - {other.id for other in self.result.objects}:
            self.searches.pop(key, None)
        checked = self._obstacles, plan
        self.searches[found.id] = Search(
            self.result.frame.stamp, self._situation(found), found.shape.pose, plan, checked
        )
        return plan

    def _recalled(self, found: SceneObject, gripper: Tool) -> Plan | None:
        """A recent search's grasps, moved with the object and checked in this frame, if they are still as good."""
        search = self.searches.get(found.id)
        if search is None or not 0 < self.result.frame.stamp - search.stamp < SEARCH_LASTS_S:
            return None
        is_alike, (obstacles, plan) = search.situation == self._situation(found), search.checked
        if not plan.grasps:
            return plan if is_alike else None
        if is_alike and obstacles == self._obstacles:
            return plan
        poses = found.shape.pose @ inverted(search.object_pose) @ [grasp.pose for grasp in search.plan.grasps]
        scene = scene_of(_near_the_hand(self.result, found, poses, gripper, self.padding), self.padding, self._view)
        grasps = grasps_at(poses, scene.body(found.id), scene, gripper)
        if not grasps or grasps[0].score <= AS_GOOD * search.plan.grasps[0].score:
            return None
        self.searches[found.id] = search._replace(checked=(self._obstacles, Plan(grasps)))
        return Plan(grasps)

    @cached_property
    def _obstacles(self) -> tuple:
        """Equal for the frames that show nothing new since one keyframe, unless another camera has."""
        result = self.result
        boxes = [found.box for found in result.objects + result.hidden] + [*result.unknown]
        return result.keyframe_stamp, self.region, len(result.surroundings), [box.pose.tobytes() for box in boxes]

    def _situation(self, found: SceneObject) -> tuple:
        return self.gripper, self.padding, [other.shape_version for other in self.result.objects]

    def grasps(self, object_id: int | None = None) -> list[Grasp]:
        return best_first(self.plan(found) for found in self.result.objects if object_id in (None, found.id))

    def placements(self, found: SceneObject) -> list[Placement]:
        """On any support, with room for the hand at the object's best grasp if it has one."""
        return placements_in(self.scene, self.result, found.id, None, next(iter(self.plan(found).grasps), None))

    def next_target(self, previous: int = 0) -> SceneObject | None:
        """The previous one for as long as it can be picked, so that a robot on its way is not sent elsewhere."""
        allowed = [found for found in self.result.objects if not self.why_no_target(found)]
        bearers = {found.rests_on for found in self.result.objects + self.result.hidden}
        allowed.sort(key=lambda found: (f"object_{found.id}" in bearers, found.id != previous, -self._rank(found)))
        free = (found for found in allowed if self._score(found) > COVERED_SCORE)
        if (first := next(free, None)) is None:
            return max(allowed, key=self._score, default=None)
        if first.id == previous or self.result.prompted:
            return first
        return max([first, *islice(free, SHORTLIST - 1)], key=self._score)

    def _score(self, found: SceneObject) -> float:
        return max((grasp.score for grasp in self.plan(found).grasps), default=0.0)

    def _rank(self, found: SceneObject) -> float:
        """Before any planning: the match to a prompt, else height in a heap, or without a gripper how central it is."""
        if self.result.prompted:
            return found.score
        if self.gripper:
            return float(found.box.pose[:3, 3] @ up_of(self.result.support, self._view))
        return float(unit(apply(inverted(self.result.frame.world_from_optical), found.box.pose[:3, 3]))[2])


def _near_the_hand(result: Result, target: SceneObject, poses: np.ndarray, gripper: Tool, padding: float) -> Result:
    """With only the objects that bear on these grasps, since preparing all would take longer than checking them."""
    solids = hand_of(gripper, LEAST_CLEARANCE_M).solids

    def is_near(found: SceneObject) -> bool:
        radii = (np.linalg.norm(found.box.size) + np.linalg.norm(target.box.size)) / 2
        may_rest_on_it = np.linalg.norm(found.box.pose[:3, 3] - target.box.pose[:3, 3]) < radii
        return bool(may_rest_on_it or touches_boxes(poses, solids, [found.box], padding + NEAR_M).any())

    return replace(result, objects=list(filter(is_near, result.objects)), hidden=list(filter(is_near, result.hidden)))


def plan_grasps(
    result: Result,
    gripper: Tool,
    object_id: int | None = None,
    *,
    padding: float = LEAST_CLEARANCE_M,
    pick_region: Sequence[float] = (),
) -> list[Grasp]:
    """Best first, in the result's frame, on all objects that may be picked or on the one given.

    The fully open hand can reach each along its z from 0.1 m away, and close, without touching anything else.
    """
    return Picks(result, gripper, padding, pick_region).grasps(object_id)
