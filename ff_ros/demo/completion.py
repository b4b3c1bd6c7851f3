"""The demo's simulated camera and subscriber, around the real completion node."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseArray
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

from ff_ros.demo.process import node_process, spin_until
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.transforms import from_xyzw
from ff_ros.grasping import GRIPPERS
from ff_ros.io.files.owned import check_replaceable, writing_file
from ff_ros.io.files.scene_picture import outline_of_hand, pictured_cloud, save_scene_picture
from ff_ros.io.ros.camera_messages import camera_messages
from ff_ros.io.ros.clouds import NORMAL_FIELDS, columns_of, decode_cloud
from ff_ros.nodes.messages import messages
from ff_ros.simulation.tabletop import camera_of, film, orbit, tabletop

FRAME_ID = "demo_camera"
RATE_HZ = 10
GRIPPER = "robotiq_2f_85"


def run_demo(node: Node, picture: Path, keep_running: bool) -> None:
    check_replaceable(picture)
    pose = orbit(0)
    frame = film(tabletop(), pose, camera_of(), np.random.default_rng(2))
    kinds = {"camera_info": CameraInfo, "color": Image, "depth": Image}
    publishers = {topic: node.create_publisher(kind, topic, 2) for topic, kind in kinds.items()}

    def send() -> None:
        header = messages.header(node.get_clock().now().to_msg(), FRAME_ID)
        for topic, message in camera_messages(messages, frame, header).items():
            publishers[topic].publish(message)

    received: dict[str, Any] = {}
    for topic, kind in {"objects": PointCloud2, "grasps": PoseArray}.items():
        node.create_subscription(kind, f"completion/{topic}", partial(received.__setitem__, topic), 2)
    node.create_timer(1 / RATE_HZ, send)
    with node_process("completion", node.get_namespace(), {"gripper": GRIPPER}) as process:
        spin_until(node, lambda: len(received) == 2, process)
        _show(received, replace(frame, color=None, world_from_sensor=None), pose[2, :3], picture)
        print(f"saved {picture}")
        if keep_running:
            print(f"running until Ctrl-C; to watch: rviz2 -d config/completion.rviz -f {FRAME_ID}", end=" ")
            print(f"--ros-args -r __ns:={node.get_namespace()}", flush=True)
            spin_until(node, lambda: False, process, np.inf)


def _show(received: dict[str, Any], frame: Frame, up: np.ndarray, picture: Path) -> None:
    """Prints and draws what the node published."""
    table, objects = decode_cloud(received["objects"])[0], []
    for key in np.unique(table["instance"]).tolist():
        part = table[table["instance"] == key]
        measured = part["measured"] > 0
        print(f"object {key}: {len(part)} points, {1 - measured.mean():.0%} of them inferred")
        objects.append(pictured_cloud(key, columns_of(part, "xyz"), columns_of(part, NORMAL_FIELDS), measured))
    hands = []
    for grasp in received["grasps"].poses[:1]:
        rotation, position = grasp.orientation, grasp.position
        print(f"the best grasp on the target is at {position.x:.3f} {position.y:.3f} {position.z:.3f} m")
        pose = from_xyzw((rotation.x, rotation.y, rotation.z, rotation.w), (position.x, position.y, position.z))
        hands = outline_of_hand(pose, GRIPPERS[GRIPPER])
    with writing_file(picture) as draft:
        save_scene_picture(draft, frame, objects, up, hands)
