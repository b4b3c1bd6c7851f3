"""What a recording says that the robot holds."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ff_ros.errors import InputError
from ff_ros.geometry.transform_tree import TransformTree
from ff_ros.io.bags.bag import message_of
from ff_ros.io.bags.formats import Record
from ff_ros.io.bags.moveit_types import PLANNING_SCENE, REMOVE
from ff_ros.io.ros.holds import Hold, Holds, apply_holds
from ff_ros.pipeline import Pipeline
from ff_ros.result import SceneObject
from ff_ros.settings import NodeSettings

PARAMETER_EVENT = "rcl_interfaces/msg/ParameterEvent"
OUR_OBJECT = re.compile(r"(?:.*/)?ff_ros_object_(\d{1,5})", re.ASCII)  # its name in MoveIt
REACH_M = 0.3  # from a holder's frame to the centre of what it holds


class RecordedHolds:
    """From `held`, or else its changes on /parameter_events, and from attachments on monitored_planning_scene.

    A recorded id is that of the node which ran then. It stands for the object that is nearest to that node's TF frame
    for it, or to the holder if that frame was not recorded.
    """

    def __init__(self, transforms: TransformTree, settings: NodeSettings) -> None:
        self.faults: list[str] = []  # of the last frame
        self._transforms, self._settings = transforms, settings
        self._holds = Holds(transforms, settings.target_frame)
        self._by_parameter, self._attached = settings.holders, dict[int, str]()
        self._places: dict[int, np.ndarray | None] = {}  # by recorded id: where the object was when it was grasped
        self._own_ids: dict[int, int] = {}  # by recorded id, while it is held

    def overhear(self, record: Record) -> None:
        if not self._settings.target_frame:
            return
        before = self._attached | self._by_parameter
        with suppress(InputError):  # a damaged message, or another node's `held`
            if record.kind == PARAMETER_EVENT and not self._settings.held:
                self._hear_parameters(message_of(record))
            elif record.kind == PLANNING_SCENE and record.topic.endswith("monitored_planning_scene"):
                self._hear_scene(message_of(record))
        wanted = self._attached | self._by_parameter
        self._places |= {key: self._place_of(key) for key in wanted.keys() - before.keys()}
        self._holds.want(wanted)

    def move(self, pipeline: Pipeline, stamp: float, known: Sequence[SceneObject]) -> None:
        """Call it before each frame, with the objects of the last result."""
        holds, faults = [], []
        for hold in self._holds.up_to(stamp):
            if hold.id not in self._own_ids:
                self._own_ids[hold.id] = self._own_id(hold, known)
            if own_id := self._own_ids[hold.id]:
                holds.append(hold._replace(id=own_id))
            else:
                faults.append(f"the recording has object {hold.id} on {hold.frame!r}, but none was found there")
            if hold.target_from_frame is None:
                del self._own_ids[hold.id]
        self.faults = [fault for fault in (*faults, self._holds.fault, apply_holds(pipeline, holds)) if fault]

    def _hear_parameters(self, event: Any) -> None:
        for parameter in (*event.new_parameters, *event.changed_parameters):
            if parameter.name == "held":
                values = {"held": parameter.value.string_value, "target_frame": self._settings.target_frame}
                self._by_parameter = NodeSettings.checked(values).holders

    def _hear_scene(self, scene: Any) -> None:
        """A diff shows a release as the object's return to the world."""
        bodies = scene.robot_state.attached_collision_objects
        names = {body.object.id: body.link_name for body in bodies if body.object.operation != REMOVE}
        released = {body.object.id: "" for body in bodies if body.object.operation == REMOVE}
        released |= {found.id: "" for found in scene.world.collision_objects if found.operation != REMOVE}
        kept = self._attached.keys() - _by_id(released).keys() if scene.is_diff else set()
        attached = {key: self._settings.frame_prefix + link for key, link in _by_id(names).items()}
        self._attached = {key: self._attached[key] for key in kept} | attached

    def _place_of(self, key: int) -> np.ndarray | None:
        for frame in sorted(self._transforms.frames):
            if frame.split("/")[-1] == f"object_{key}":
                with suppress(InputError):
                    return self._transforms.lookup(self._settings.target_frame, frame, 0.0)[:3, 3]
        return None

    def _own_id(self, hold: Hold, known: Sequence[SceneObject]) -> int:
        """0 if there is none."""
        if hold.id not in self._places or hold.target_from_frame is None:
            return hold.id
        place = hold.target_from_frame[:3, 3] if self._places[hold.id] is None else self._places[hold.id]
        distances = [(float(np.linalg.norm(found.box.pose[:3, 3] - place)), found.id) for found in known]
        return min([*distances, (REACH_M, 0)])[1]


def _by_id(by_name: Mapping[str, str]) -> dict[int, str]:
    return {int(match[1]): value for name, value in by_name.items() if (match := OUR_OBJECT.fullmatch(name))}
