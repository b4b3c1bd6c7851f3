"""The output topics of completion, each with its type and how it is built. A new output is a function here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ff_ros.geometry.mesh import Mesh
from ff_ros.io.ros.messages import Messages, serialized_mesh
from ff_ros.io.ros.outputs.answer import Answer
from ff_ros.io.ros.outputs.markers import grasp_markers, mesh_markers, object_markers, unknown_markers
from ff_ros.io.ros.outputs.tables import background_table, samples_table, scene_table, target_table
from ff_ros.io.ros.outputs.target import light_mesh

CLOUD = "sensor_msgs/PointCloud2"
MARKERS = "visualization_msgs/MarkerArray"
NO_MESH = Mesh(np.zeros((0, 3)), np.zeros((0, 3), int))

Build = TypeVar("Build", bound=Callable[[Messages, Answer], Any])


@dataclass(frozen=True)
class Topic:
    kind: str
    build: Callable[[Messages, Answer], Any]  # gives None where there is nothing to send
    recorded: bool = False  # by `ff_ros eval --write-bag`


TOPICS: dict[str, Topic] = {}  # in the order of sending: what a planner waits for comes first


def _topic(name: str, kind: str, recorded: bool = False) -> Callable[[Build], Build]:
    def register(build: Build) -> Build:
        TOPICS[name] = Topic(kind, build, recorded)
        return build

    return register


@_topic("~/target/pose", "geometry_msgs/PoseStamped")
def _target_pose(messages: Messages, answer: Answer) -> Any:
    if answer.target is None:
        return None
    return messages.make("geometry_msgs/PoseStamped", header=answer.header, pose=messages.pose(answer.target.box.pose))


@_topic("~/poses", "geometry_msgs/PoseArray", recorded=True)
def _poses(messages: Messages, answer: Answer) -> Any:
    return messages.poses(answer.header, [found.box.pose for found in answer.objects])


@_topic("/tf", "tf2_msgs/TFMessage", recorded=True)
def _frames(messages: Messages, answer: Answer) -> Any:
    frames = {f"{answer.prefix}object_{found.id}": found.box.pose for found in answer.objects}
    return messages.transforms(answer.header, frames) if frames and answer.header.frame_id else None


@_topic("~/motion", "sensor_msgs/MultiDOFJointState")
def _motion(messages: Messages, answer: Answer) -> Any:
    return messages.make(
        "sensor_msgs/MultiDOFJointState",
        header=answer.header,
        joint_names=[f"{answer.prefix}object_{found.id}" for found in answer.objects],
        transforms=[messages.transform(found.box.pose) for found in answer.objects],
        twist=[messages.twist(found.velocity) for found in answer.objects],
    )


@_topic("~/detections", "vision_msgs/Detection3DArray")
def _detections(messages: Messages, answer: Answer) -> Any:
    make, header, detections = messages.make, answer.header, []
    for found in answer.objects:
        pose = messages.pose(found.box.pose)
        uncertain_pose = make(
            "geometry_msgs/PoseWithCovariance", pose=pose, covariance=found.covariance.ravel().tolist()
        )
        hypothesis = make("vision_msgs/ObjectHypothesis", class_id=found.label, score=float(found.score))
        results = [make("vision_msgs/ObjectHypothesisWithPose", hypothesis=hypothesis, pose=uncertain_pose)]
        box = make("vision_msgs/BoundingBox3D", center=pose, size=messages.xyz("Vector3", found.box.size))
        detections.append(make("vision_msgs/Detection3D", header=header, id=str(found.id), bbox=box, results=results))
    return make("vision_msgs/Detection3DArray", header=header, detections=detections)


@_topic("~/target/cloud", CLOUD)
def _target_cloud(messages: Messages, answer: Answer) -> Any:
    return messages.cloud(answer.header, target_table(answer.target))


@_topic("~/objects", CLOUD, recorded=True)
def _objects(messages: Messages, answer: Answer) -> Any:
    return messages.cloud(answer.header, answer.table)


@_topic("~/target/mesh", "shape_msgs/Mesh")
def _target_mesh(_messages: Messages, answer: Answer) -> Any:
    return serialized_mesh(light_mesh(answer.target) if answer.target else NO_MESH)


@_topic("~/background", CLOUD)
def _background(messages: Messages, answer: Answer) -> Any:
    if answer.ray_origin is None:
        return None
    frame_id, pose = answer.ray_origin
    return messages.cloud(messages.header(answer.header.stamp, frame_id), background_table(answer.result, pose))


@_topic("~/scene", CLOUD, recorded=True)
def _scene(messages: Messages, answer: Answer) -> Any:
    return messages.cloud(answer.header, scene_table(answer.result, answer.table))


@_topic("~/samples", CLOUD)
def _samples(messages: Messages, answer: Answer) -> Any:
    return messages.cloud(answer.header, samples_table(answer.objects))


@_topic("~/labels", "sensor_msgs/Image")
def _labels(messages: Messages, answer: Answer) -> Any:
    return None if answer.result.frame.splatted else messages.image(answer.sensor_header, answer.result.labels)


@_topic("~/grasps", "geometry_msgs/PoseArray", recorded=True)
def _grasps(messages: Messages, answer: Answer) -> Any:
    return messages.poses(answer.header, [grasp.pose for grasp in answer.grasps]) if answer.gripper else None


_topic("~/grasp_markers", MARKERS)(grasp_markers)
_topic("~/markers", MARKERS)(object_markers)
_topic("~/unknown", MARKERS)(unknown_markers)
_topic("~/meshes", MARKERS)(mesh_markers)
