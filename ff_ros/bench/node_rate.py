"""Whether the completion node keeps up with a 30 Hz camera, with MoveIt's scene and the target's grasps on."""

import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from itertools import count
from typing import Any

import numpy as np
from rclpy.node import Node

from ff_ros.bench.completion_speed import RATE_HZ, stream_of
from ff_ros.bench.picking_speed import PROMPTS
from ff_ros.bench.timing import Timing
from ff_ros.demo.process import node_process, spin_until
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.points import fraction_of
from ff_ros.io.ros.camera_messages import camera_messages
from ff_ros.io.ros.outputs.topics import TOPICS
from ff_ros.io.ros.roles import TRANSFORMS
from ff_ros.nodes.completion.moveit import SCENE
from ff_ros.nodes.messages import message_class, messages

SETTLING_S, TIMED_S = 3.0, 8.0
SOON_S = 0.05
RECOLOURED_FRAMES = 20  # after so many, all changes colour, so that a text model is never idle
CELL = {"target_frame": "table", "gripper": "franka_hand", "moveit": "scene"}


def rate_timings(node: Node, device: str, full: bool) -> Iterator[Timing]:
    if not (message_class(TRANSFORMS) and message_class(SCENE)):
        print("The node's rate is not timed, since tf2_msgs or moveit_msgs is not installed.")
        return
    cases = [(5, True, "")] + [(5, False, ""), (20, False, ""), (20, True, "")] * full
    cases += [(5, True, PROMPTS[0])] * (full and bool(find_spec("transformers")))
    for objects, is_moving, prompt in cases:
        frames = [
            replace(
                frame,
                color=np.roll(frame.color, index // RECOLOURED_FRAMES, 2)
                if prompt and frame.color is not None
                else None,
            )
            for index, frame in enumerate(stream_of(objects, is_moving))
        ]
        parameters = CELL | {"device": device, "prompt": prompt}
        with node_process("completion", node.get_namespace(), parameters, log=subprocess.DEVNULL) as process:
            latencies = _latencies(node, process, frames)
        served = latencies[np.isfinite(latencies)]
        case = f"node at {RATE_HZ} Hz, {objects} objects, {'moving' if is_moving else 'still'} camera"
        figures = {
            "% served": 100 * fraction_of(np.isfinite(latencies)),
            "% within 50 ms": 100 * fraction_of(latencies < SOON_S),
        }
        yield Timing(case + ", a prompt" * bool(prompt), 1000 * float(np.median(served)), figures)


def _latencies(node: Node, process: subprocess.Popen, frames: list[Frame]) -> np.ndarray:
    """Seconds from each frame out to its grasps back, and infinity for a frame that was skipped."""
    sent_at: dict[tuple[int, int], float] = {}
    answered_at: dict[tuple[int, int], float] = {}
    images = [camera_messages(messages, frame, messages.header(messages.time(0), "camera")) for frame in frames]
    publishers = {topic: node.create_publisher(type(message), topic, 2) for topic, message in images[0].items()}
    publishers["/tf"] = node.create_publisher(message_class(TRANSFORMS), "/tf", 10)
    indices = count()

    def send() -> None:
        index, stamp = next(indices) % len(frames), messages.time(time.time())
        pose = frames[index].world_from_optical
        sent_at[stamp.sec, stamp.nanosec] = time.perf_counter()
        for topic, message in images[index].items():
            message.header.stamp = stamp
            publishers[topic].publish(message)
        # Last, or the image would overwrite it in this process's shared memory. A robot has a process of its own.
        publishers["/tf"].publish(messages.transforms(messages.header(stamp, "table"), {"camera": pose}))

    def hear(grasps: Any) -> None:
        answered_at.setdefault((grasps.header.stamp.sec, grasps.header.stamp.nanosec), time.perf_counter())

    subscriptions = [
        node.create_subscription(message_class(TOPICS["~/grasps"].kind), "completion/grasps", hear, 10),
        node.create_subscription(message_class(SCENE), "planning_scene", lambda _: None, 10, raw=True),
    ]
    camera = node.create_timer(1 / RATE_HZ, send)
    spin_until(node, lambda: answered_at, process)
    began = time.perf_counter() + SETTLING_S
    spin_until(node, lambda: time.perf_counter() > began + TIMED_S + 1, process)
    node.destroy_timer(camera)
    for subscription in subscriptions:
        node.destroy_subscription(subscription)
    for publisher in publishers.values():
        node.destroy_publisher(publisher)
    timed = {stamp: sent for stamp, sent in sent_at.items() if began < sent < began + TIMED_S}
    return np.array([answered_at.get(stamp, np.inf) - sent for stamp, sent in timed.items()])
