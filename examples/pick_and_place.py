"""Ask for the best thing to pick next, and print the hand's poses for moving it. Give those to your own controller.

ros2 launch ff_ros completion.launch.py camera:=realsense target_frame:=base_link gripper:=franka_hand streaming:=false
python3 examples/pick_and_place.py
"""

import json
import sys

import numpy as np
import rclpy
from scipy.spatial.transform import Rotation
from std_srvs.srv import Trigger

BACKED_OFF, LIFTED = np.eye(4), np.eye(4)
BACKED_OFF[2, 3] = -0.1  # along the hand's own z
LIFTED[2, 3] = 0.1  # along the world's


def matrix_of(pose):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_quat(pose["orientation"]).as_matrix(), pose["position"]
    return matrix


def steps(answer):
    """What to do, and the pose of the fingertips for it. `answer` is the JSON of completion/trigger."""
    target = next((found for found in answer["detections"] if found["id"] == answer["target"]), None)
    if target is None:
        sys.exit("; ".join(answer["notes"]))
    if not target.get("grasps"):
        sys.exit(f"no grasp: {target.get('why_no_grasp', 'start the node with a gripper')}")
    if not target["placements"]:
        sys.exit("no free place is in view")
    grasp = matrix_of(target["grasps"][0]["pose"])
    release = matrix_of(target["placements"][0]["release"])
    return [
        ("open, and move to", grasp @ BACKED_OFF),
        ("close at", grasp),  # then set the parameter `held` to the id and the hand's frame, or attach it in MoveIt
        ("lift to", LIFTED @ grasp),
        ("carry to", LIFTED @ release),
        ("open at", release),  # then clear `held`
        ("leave to", release @ BACKED_OFF),
    ]


def main():
    rclpy.init()
    node = rclpy.create_node("pick_and_place")
    trigger = node.create_client(Trigger, "completion/trigger")
    trigger.wait_for_service()
    call = trigger.call_async(Trigger.Request())
    rclpy.spin_until_future_complete(node, call)
    if not call.result().success:
        sys.exit(call.result().message)
    for action, pose in steps(json.loads(call.result().message)):
        print(action, pose[:3, 3].round(3), Rotation.from_matrix(pose[:3, :3]).as_quat().round(3))


if __name__ == "__main__":
    main()
