"""One frame's answer: all that the output topics and `~/trigger` are made from."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ff_ros.geometry.transforms import to_xyzw
from ff_ros.grasping import Grasp, Picks, Tool, gripper_of
from ff_ros.io.ros.bundle import Bundle
from ff_ros.io.ros.messages import Messages
from ff_ros.io.ros.outputs.tables import objects_table
from ff_ros.io.ros.outputs.target import Targets
from ff_ros.result import Result, SceneObject
from ff_ros.settings import NodeSettings

DECIMALS = 5  # in JSON: a hundredth of a millimetre


@dataclass(frozen=True)
class Answer:
    picks: Picks
    header: Any  # of the results
    sensor_header: Any
    ray_origin: tuple[str, np.ndarray] | None = None  # see Bundle
    prefix: str = ""  # of the objects' TF frames
    choose_target: Callable[[Picks], SceneObject | None] = Picks.next_target
    held: Container[int] = ()

    @property
    def result(self) -> Result:
        return self.picks.result

    @property
    def gripper(self) -> Tool | None:
        return self.picks.gripper

    @cached_property
    def target(self) -> SceneObject | None:
        """Chosen only if it is asked for, since that may take planning."""
        return self.choose_target(self.picks)

    @property
    def objects(self) -> list[SceneObject]:
        return self.result.objects

    @cached_property
    def table(self) -> np.ndarray:
        return objects_table(self.objects, self.result.frame.color is not None)

    @cached_property
    def grasps(self) -> list[Grasp]:
        """On the target, best first."""
        return self.picks.plan(self.target).grasps if self.target else []

    def withdrawn(self) -> "Answer":
        """With the same header, and nothing in sight. The objects count as hidden, since none was seen to go."""
        result = self.result
        blind = replace(result.frame, depth=np.zeros_like(result.frame.depth))
        hidden, no_ids = result.hidden + result.objects, np.zeros_like(result.id_image)
        nothing = replace(result, frame=blind, objects=[], hidden=hidden, unknown=[], id_image=no_ids)
        return replace(self, picks=replace(self.picks, result=nothing))

    def summary(self, notes: Sequence[str]) -> dict[str, Any]:
        """The JSON of `~/trigger`. docs/topics.md describes it."""
        return {
            "objects": [found.id for found in self.objects],
            "target": self.target.id if self.target else None,
            "stamp": [self.header.stamp.sec, self.header.stamp.nanosec],
            "frame_id": self.header.frame_id,
            "detections": [_described(found) | self._grasps_of(found) for found in self.objects],
            "notes": [*notes, *self._why_no_target()],
        }

    def _why_no_target(self) -> list[str]:
        if self.target or not self.objects:
            return []
        reasons = (self.picks.why_no_target(found) or "it is not target_id" for found in self.objects)
        return [f"no target: {'; '.join(dict.fromkeys(reasons))}"]

    def _grasps_of(self, found: SceneObject) -> dict[str, Any]:
        if self.gripper is None:
            return {}
        grasps, why_none = self.picks.plan(found)
        listed = [
            {"pose": _pose(grasp.pose), "width": _rounded(grasp.width), "score": _rounded(grasp.score)}
            for grasp in grasps
        ]
        fields = {"grasps": listed, "why_no_grasp": why_none or None}
        if found is not self.target and found.id not in self.held:
            return fields
        placements = [
            {
                "pose": _pose(placement.motion @ found.box.pose),
                "release": None if placement.release is None else _pose(placement.release),
                "on": placement.on,
                "score": _rounded(placement.score),
            }
            for placement in self.picks.placements(found)
        ]
        return fields | {"placements": placements}


def answer_of(
    messages: Messages,
    result: Result,
    bundle: Bundle,
    settings: NodeSettings,
    targets: Targets,
    held: Container[int] = (),
    prefix: str = "",
) -> Answer:
    """For the node and for a bag's replay alike."""
    gripper = gripper_of(settings.gripper) if settings.gripper else None
    sensor = bundle.message.header
    frame_id = sensor.frame_id if result.frame.world_from_sensor is None else settings.target_frame
    picks = Picks(result, gripper, settings.padding, settings.pick_region, targets.searches)
    choose = partial(targets.choose, wanted=settings.target_id)
    return Answer(picks, messages.header(sensor.stamp, frame_id), sensor, bundle.ray_origin, prefix, choose, held)


def _rounded(values: ArrayLike) -> Any:
    return np.round(np.asarray(values, float), DECIMALS).tolist()


def _pose(matrix: np.ndarray) -> dict[str, Any]:
    return {"position": _rounded(matrix[:3, 3]), "orientation": _rounded(to_xyzw(matrix))}


def _described(found: SceneObject) -> dict[str, Any]:
    return {
        "id": found.id,
        "label": found.label,
        "score": _rounded(found.score),
        "completed": found.is_completed,
        "pose": _pose(found.box.pose),
        "size": _rounded(found.box.size),
        "rests_on": found.rests_on or None,
        "velocity": {"linear": _rounded(found.velocity[:3]), "angular": _rounded(found.velocity[3:])},
    }
