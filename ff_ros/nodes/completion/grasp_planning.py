"""`~/plan_grasps`: the grasps of the current result, as MoveIt's pick pipelines take them."""

import importlib
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import rclpy
from rclpy.callback_groups import ReentrantCallbackGroup

from ff_ros.grasping import Grasp, Gripper
from ff_ros.grasping.clearance import APPROACH_M
from ff_ros.io.ros.outputs.answer import Answer
from ff_ros.io.ros.outputs.mounting import mounting
from ff_ros.nodes.messages import make, message_class, messages
from ff_ros.nodes.serving import ServingNode

SQUEEZE_M = 0.005  # the fingers are told to close by this much more than the object's width
POSTURE_S = 0.5


def offer_grasp_planning(node: ServingNode, current: Callable[[], Answer | None]) -> None:
    """Only where moveit_msgs is installed."""
    if message_class("moveit_msgs/Grasp") is None:
        return

    async def on_request(request: Any, response: Any) -> Any:
        planned = rclpy.task.Future()

        def plan() -> None:  # on a thread of its own, since the executor must go on storing frames
            _set_outcome(response, "FAILURE", "see /diagnostics")
            node.guarded(lambda: _respond(node, current(), request.target.id, response))
            planned.set_result(response)

        threading.Thread(target=plan, daemon=True).start()
        return await planned

    service = importlib.import_module("moveit_msgs.srv").GraspPlanning
    node.create_service(service, "~/plan_grasps", on_request, callback_group=ReentrantCallbackGroup())


def _respond(node: ServingNode, answer: Answer | None, wanted: str, response: Any) -> None:
    if answer is None:
        return _set_outcome(response, "SENSOR_INFO_STALE", "there is no current result; stream, or call ~/trigger")
    known = answer.result.objects + answer.result.hidden
    names = {found.id: f"{node.prefix}ff_ros_object_{found.id}" for found in known}
    chosen = [found for found in known if wanted in ("", names[found.id], str(found.id))]
    if wanted and not chosen:
        return _set_outcome(response, "INVALID_OBJECT_NAME", f"there is no object {wanted!r}")
    grasps = answer.picks.grasps(chosen[0].id if wanted else None)
    if not grasps:
        reasons = (f"{names[found.id]}: {answer.picks.plan(found).why_none}" for found in chosen)
        return _set_outcome(response, "PLANNING_FAILED", "; ".join(reasons) or answer.result.why_empty)
    response.grasps = [
        _grasp_message(answer, grasp, names[grasp.object_id], rank, node.settings.gripper_joint)
        for rank, grasp in enumerate(grasps, 1)
    ]
    return _set_outcome(response, "SUCCESS", "")


def _set_outcome(response: Any, code: str, reason: str) -> None:
    response.error_code.val = getattr(response.error_code, code)
    if hasattr(response.error_code, "message"):  # Humble's has none
        response.error_code.message = reason


def _grasp_message(answer: Answer, grasp: Grasp, name: str, rank: int, joint: str) -> Any:
    gripper, header, approach = answer.gripper, answer.header, grasp.pose[:3, 2]
    assert gripper is not None

    def translation(direction: np.ndarray) -> Any:
        stamped = make("geometry_msgs/Vector3Stamped", header=header, vector=messages.xyz("Vector3", direction))
        distances = {"desired_distance": APPROACH_M, "min_distance": APPROACH_M / 2}
        return make("moveit_msgs/GripperTranslation", direction=stamped, **distances)

    link = grasp.pose @ mounting(gripper, grasp.width).grasp_from_link
    message = make(
        "moveit_msgs/Grasp",
        id=f"{name}/{rank}",
        grasp_pose=make("geometry_msgs/PoseStamped", header=header, pose=messages.pose(link)),
        grasp_quality=grasp.score,
        pre_grasp_approach=translation(approach),
        post_grasp_retreat=translation(answer.picks.scene.up),
        post_place_retreat=translation(-approach),
        allowed_touch_objects=[name],
    )
    if isinstance(gripper, Gripper):
        message.pre_grasp_posture = _posture(gripper, gripper.opening, joint)
        message.grasp_posture = _posture(gripper, max(grasp.width - SQUEEZE_M, 0), joint)
    return message


def _posture(gripper: Gripper, width: float, joint: str) -> Any:
    _, usual_joint, position = mounting(gripper, width)
    if not (joint := joint or usual_joint):
        return make("trajectory_msgs/JointTrajectory")
    duration = make("builtin_interfaces/Duration", nanosec=round(POSTURE_S * 1e9))
    point = make("trajectory_msgs/JointTrajectoryPoint", positions=[position], time_from_start=duration)
    return make("trajectory_msgs/JointTrajectory", joint_names=[joint], points=[point])
