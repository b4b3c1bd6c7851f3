"""The assembly node's topics."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ff_ros.assembly import Assembly
from ff_ros.assembly.robot.workbench import Status
from ff_ros.geometry.box import Box
from ff_ros.geometry.transforms import axes_about, rigid
from ff_ros.io.files.assembly import describe, model_of
from ff_ros.io.files.picture import color_of
from ff_ros.io.ros.clouds import packed_rgb, table_of
from ff_ros.nodes.assembly.grasps import APPROACH_M, Hold
from ff_ros.nodes.messages import make, messages
from ff_ros.nodes.serving import ServingNode

_TOPICS = {
    "assembled": "sensor_msgs/PointCloud2",
    "current_poses": "geometry_msgs/PoseArray",
    "goal_poses": "geometry_msgs/PoseArray",
    "markers": "visualization_msgs/MarkerArray",
    "plan": "std_msgs/String",
}
_TEXT_HEIGHT_M = 0.015
_NOTHING = Status(Assembly({}, (), (), {}, spacing=0.0, seconds=0.0), {}, [], set(), None, False)


class AssemblyOutputs:
    """The last answer is kept for subscribers that come late."""

    def __init__(self, node: ServingNode) -> None:
        self._outputs = {topic: node.advertise(f"~/{topic}", kind) for topic, kind in _TOPICS.items()}
        self._tf = node.advertise("/tf", "tf2_msgs/TFMessage", 10)
        self._prefix = node.prefix
        self._has_goals = False

    def publish(self, header: Any, status: Status, holds: Mapping[str, Hold | str]) -> None:
        current = {name: piece.pose for name, piece in status.pieces.items()}
        goals = {name: piece.goal for name, piece in status.pieces.items()}
        placed = {name: goals[name] for name in status.assembly.placements}
        built = {
            "assembled": messages.cloud(header, _assembled_table(status.assembly, placed)),
            "current_poses": messages.poses(header, list(current.values())),
            "goal_poses": messages.poses(header, list(goals.values())),
            "markers": messages.replacing_markers(header, _markers(header, status)),
            "plan": make("std_msgs/String", data=json.dumps(_plan(header, status, holds))),
        }
        for topic, message in built.items():
            self._outputs[topic].publish(message)
        self._has_goals = bool(goals)
        # Where a hidden piece was last seen is no measurement of this instant.
        frames = {name: pose for name, pose in current.items() if status.pieces[name].seen_as is not None}
        frames |= {f"{name}_goal": pose for name, pose in goals.items()}
        frames = {f"{self._prefix}fragment_{name}": pose for name, pose in frames.items()}
        if header.frame_id and frames:
            self._tf.send(lambda: messages.transforms(header, frames))

    def withdraw(self, header: Any) -> None:
        """Replace any answer with an empty one, so that no robot moves to goals for fragments that are gone."""
        if self._has_goals:
            self.publish(header, _NOTHING, {})


def _plan(header: Any, status: Status, holds: Mapping[str, Hold | str]) -> dict[str, Any]:
    names, table = list(status.pieces), status.table
    plan = describe(status.assembly, status.steps)
    plan["frame_id"] = header.frame_id
    plan["stamp"] = [header.stamp.sec, header.stamp.nanosec]
    plan["instances"] = [int(name) for name in names]
    plan["table"] = None if table is None else [*table.normal.tolist(), table.offset]
    plan["unseen"] = [int(name) for name in status.unseen]
    for entry in plan["plan"]:
        name = entry["piece"]
        piece, hold = status.pieces[name], holds.get(name)
        seen_as = None if piece.seen_as is None else int(piece.seen_as)
        entry |= {"instance": int(name), "index": names.index(name), "seen_as": seen_as, "done": name in status.done}
        if isinstance(hold, Hold):
            poses = {"pose": (piece.pose @ hold.pose).tolist(), "goal_pose": (piece.goal @ hold.pose).tolist()}
            entry["grasp"] = poses | {"width": hold.width}
        elif hold:
            entry["why_no_grasp"] = hold
    return plan


def _assembled_table(assembly: Assembly, motions: dict[str, np.ndarray]) -> np.ndarray:
    if not motions:
        ids = np.zeros(0, np.uint32)
        return table_of({"x y z": np.zeros((0, 3)), "instance": ids, "group": ids, "rgb": np.zeros(0)})
    columns, _ = model_of(assembly, motions, [int(name) for name in assembly.placements])
    columns["rgb"] = packed_rgb(columns.pop("red green blue"))
    if "nx ny nz" in columns:
        columns["normal_x normal_y normal_z"] = columns.pop("nx ny nz")
    return table_of(columns)


def _markers(header: Any, status: Status) -> list[Any]:
    markers = []
    for order, step in enumerate(status.steps):
        placement, piece = status.assembly.placements[step.name], status.pieces[step.name]
        caption = Box(piece.pose, np.array([0, 0, _TEXT_HEIGHT_M]))
        text = f"{order + 1}:group_{placement.group}:{placement.confidence:.2f}"
        markers.append(messages.marker(header, "order", order, "TEXT_VIEW_FACING", caption, (1, 1, 1, 1), text=text))
        if step.approach is not None and step.name not in status.done:
            along_x = np.roll(axes_about(step.approach, (0, 1, 0)), 1, axis=1)
            pose = rigid(along_x, piece.goal[:3, 3] - APPROACH_M * step.approach)
            color = np.divide(color_of(int(step.name)), 255) if step.clear else (1, 0, 0)
            arrow = Box(pose, APPROACH_M * np.array([1, 0.08, 0.08]))
            markers.append(messages.marker(header, "approach", order, "ARROW", arrow, (*color, 1)))
    return markers
