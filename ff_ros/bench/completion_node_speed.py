"""How fast the completion node is, from message out to message back, in a process of its own."""

import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import cycle
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from ff_ros.bench.completion_speed import SIZES, bench_frame, bench_scene, large_cloud
from ff_ros.bench.picking_speed import PROMPTS, arm_description
from ff_ros.bench.timing import Timing, timed
from ff_ros.demo.process import node_process, peak_memory_mb, spin_until
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.transforms import rigid, shift
from ff_ros.io.ros.camera_messages import camera_messages
from ff_ros.io.ros.clouds import table_of
from ff_ros.io.ros.outputs.topics import TOPICS
from ff_ros.io.ros.roles import TRANSFORMS
from ff_ros.nodes.messages import make, message_class, messages
from ff_ros.simulation.tabletop import camera_of, film, orbit, tabletop

Sent = dict[str, Any]  # a frame's messages, by topic

FRAME_S = 0.1  # between stamps
REWIND_S = -10  # a step back in time makes the node forget a world that has no poses
SLIDE_M = 0.005  # of a moving object, each frame
FLOOD_HZ = 60
FLOOD_S = 3.0
ARM_LINKS = 8
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class _Client:
    """A camera and a subscriber."""

    def __init__(self, node: Node, process: subprocess.Popen) -> None:
        self.process = process
        self.answers = 0
        self.first_answer_at = np.inf
        self._node = node
        self._publishers: dict[str, Any] = {}
        self._subscriptions: list[Any] = []
        self._unanswered: set[str] = set()
        self._clock = 1e6
        self._topics = ["~/objects"]
        self._subscribe("~/objects")

    def publish(self, topic: str, message: Any, qos: Any = 2) -> None:
        if topic not in self._publishers:
            self._publishers[topic] = self._node.create_publisher(type(message), topic, qos)
        self._publishers[topic].publish(message)

    def send(self, sent: Sent, step_s: float) -> None:
        self._clock += step_s
        for topic, message in sent.items():
            message.header.stamp = messages.time(self._clock)
            self.publish(topic, message)

    def ask(self, sent: Sent, step_s: float) -> None:
        """Send a frame, and wait for its answer on every topic."""
        self._unanswered = set(self._topics)
        self.send(sent, step_s)
        spin_until(self._node, lambda: not self._unanswered, self.process, 60)

    def stream_until_answered(self, sent: Sent, step_s: float = REWIND_S) -> None:
        """One frame may not do: discovery takes time, and a new CameraInfo can come long after its large image."""
        before = self.answers
        camera = self._node.create_timer(0.1, partial(self.send, sent, step_s))
        spin_until(self._node, lambda: self.answers > before, self.process)
        self._node.destroy_timer(camera)
        self._settle()

    def flood(self, frames: Sequence[Sent]) -> float:
        """Milliseconds between answers, when frames come faster than a camera's."""
        coming, before = cycle(frames), self.answers
        camera = self._node.create_timer(1 / FLOOD_HZ, lambda: self.send(next(coming), 1 / FLOOD_HZ))
        self._spin_for(FLOOD_S)
        self._node.destroy_timer(camera)
        answered = self.answers - before
        self._settle()
        return 1000 * FLOOD_S / max(answered, 1)

    @contextmanager
    def also_hearing(self, topic: str) -> Iterator[None]:
        self._subscribe(topic)
        self._topics.append(topic)
        self._settle()
        yield
        self._topics.pop()
        self._node.destroy_subscription(self._subscriptions.pop())
        self._settle()

    def close(self) -> None:
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def _subscribe(self, topic: str) -> None:
        def hear(message: Any) -> None:
            self.answers += topic == "~/objects"
            self.first_answer_at = min(self.first_answer_at, time.perf_counter())
            if not hasattr(message, "header") or message.header.stamp == messages.time(self._clock):
                self._unanswered.discard(topic)

        kind = message_class(TOPICS[topic].kind)
        self._subscriptions.append(self._node.create_subscription(kind, topic.replace("~", "completion"), hear, 2))

    def _settle(self) -> None:
        """For answers that are still on their way, and for discovery."""
        self._spin_for(0.7)

    def _spin_for(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        spin_until(self._node, lambda: time.monotonic() > end, self.process)


@contextmanager
def _serving(node: Node, **parameters: Any) -> Iterator[_Client]:
    parameters["camera_timeout"] = 3600.0  # a withdrawal during a pause would pass for an answer
    with node_process("completion", node.get_namespace(), parameters, log=subprocess.DEVNULL) as process:
        client = _Client(node, process)
        yield client
        client.close()


def node_timings(node: Node, device: str, repeats: int, full: bool) -> Iterator[Timing]:
    vga, began = _messages_of(bench_frame()), time.perf_counter()
    with _serving(node, device=device, gripper="franka_hand") as client:
        client.stream_until_answered(vga)
        yield Timing("node, start to first result", 1000 * (client.first_answer_at - began))
        yield from _one_camera_timings(client, vga, repeats)
        if full:
            yield from _motion_timings(client, 20, repeats)
            yield from _size_timings(client, repeats)
    if message_class(TRANSFORMS):
        with _serving(node, device=device, target_frame="table", cameras=["wrist", "overhead"]) as client:
            yield from _cell_timings(client, repeats)
    if full and find_spec("transformers"):
        yield from _prompt_timings(node, device, repeats)


def _one_camera_timings(client: _Client, vga: Sent, repeats: int) -> Iterator[Timing]:
    new, still = partial(client.ask, vga, REWIND_S), partial(client.ask, vga, FRAME_S)
    yield timed("node, 640x480, 5 new objects", new, repeats)
    with client.also_hearing("~/target/mesh"):
        yield timed("node, the same, with the target's mesh", new, repeats)
    with client.also_hearing("~/grasps"):
        yield timed("node, the same, with the target's grasps", new, repeats)
    timing = timed("node, 640x480, 5 still objects", still, repeats)
    yield replace(timing, parts={"peak MB": peak_memory_mb(client.process)})

    yield from _motion_timings(client, 5, repeats)


def _motion_timings(client: _Client, objects: int, repeats: int) -> Iterator[Timing]:
    there_and_back = [_messages_of(_slid(objects, step * SLIDE_M)) for step in (0, 1, 2, 3, 2, 1)]
    sliding = cycle(there_and_back)
    client.stream_until_answered(there_and_back[-1])
    yield timed(f"node, 640x480, {objects} moving objects", lambda: client.ask(next(sliding), FRAME_S), repeats)
    yield Timing(f"node, the same, between answers to {FLOOD_HZ} frames a second", client.flood(there_and_back))


def _size_timings(client: _Client, repeats: int) -> Iterator[Timing]:
    cases = {f"{w}x{h}, {count} new objects": _messages_of(bench_frame(w, h, count)) for w, h, count in SIZES[1:]}
    for kind, points in ("organised", bench_frame().points), ("unorganised", large_cloud()):
        table = table_of({"x y z": points.reshape(-1, 3)}).reshape(points.shape[:-1])
        cases[f"{kind} cloud of {table.size:,} points"] = {"points": messages.cloud(_header("camera"), table)}
    for case, sent in cases.items():
        client.stream_until_answered(sent)
        yield timed(f"node, {case}", partial(client.ask, sent, REWIND_S), repeats)
    crowd = _messages_of(bench_frame(objects=50))
    client.stream_until_answered(crowd)
    with client.also_hearing("~/grasps"):
        yield timed(
            "node, 640x480, 50 still objects, with the target's grasps", partial(client.ask, crowd, FRAME_S), repeats
        )


def _prompt_timings(node: Node, device: str, repeats: int) -> Iterator[Timing]:
    """The text model works in the background, so a still scene does not wait for it."""
    with _serving(node, device=device, prompt=PROMPTS[0]) as client:
        for objects in 5, 20:
            sent = camera_messages(messages, bench_frame(objects=objects), _header("camera"))
            client.stream_until_answered(sent, FRAME_S)
            client.flood([sent])
            yield timed(f"node, a prompt, {objects} still objects", partial(client.ask, sent, FRAME_S), repeats)


def _cell_timings(client: _Client, repeats: int) -> Iterator[Timing]:
    """Two posed cameras in turn, then with an arm in the description that reaches across their views."""
    poses = {"wrist": orbit(0), "overhead": orbit(2.0, elevation=1.0)}
    links = {f"link_{n}": rigid(np.eye(3), (0.1 * n - 0.35, 0.3, 0.1)) for n in range(ARM_LINKS)}
    client.publish("/tf_static", messages.transforms(_header("table"), poses | links), LATCHED)
    frames = []
    for name, pose in poses.items():
        sent = _messages_of(film(tabletop(), pose, camera_of(), np.random.default_rng(2)), name)
        frames.append({f"{name}/{role}": message for role, message in sent.items()})
        client.stream_until_answered(frames[-1], FRAME_S)
    in_turn = cycle(frames)

    def ask() -> None:
        client.ask(next(in_turn), FRAME_S)

    yield timed("node, two cameras in turn, 5 still objects", ask, repeats)
    client.publish("robot_description", make("std_msgs/String", data=arm_description(ARM_LINKS)), LATCHED)
    for sent in frames * 2:
        client.stream_until_answered(sent, FRAME_S)
    yield timed(f"node, the same, masking a robot of {ARM_LINKS} links", ask, repeats)


def _slid(objects: int, metres: float) -> Frame:
    scene, pose_at = bench_scene(objects)
    return film(scene.moved(shift(0, metres, 0)), pose_at(0), camera_of(), np.random.default_rng(2))


def _header(frame_id: str) -> Any:
    return messages.header(messages.time(0), frame_id)


def _messages_of(frame: Frame, frame_id: str = "camera") -> Sent:
    return camera_messages(messages, replace(frame, color=None), _header(frame_id))
