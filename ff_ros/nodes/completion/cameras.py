"""The completion node's inputs: each camera's topics, and the transforms and robot that they share."""

import re
import time
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus

from ff_ros.geometry.transform_tree import TransformTree
from ff_ros.io.robot.mask import RobotMask
from ff_ros.io.ros.bundle import Bundle, seconds_of
from ff_ros.io.ros.roles import MAIN_ROLES, MASK_ROLES, ROLES, TRANSFORMS
from ff_ros.io.ros.stream import FrameStream
from ff_ros.nodes.diagnostics import Health
from ff_ros.nodes.messages import message_class
from ff_ros.nodes.serving import ServingNode
from ff_ros.nodes.triggers import LATE_FRAME_S
from ff_ros.settings import NodeSettings

STUCK_S = 1.0  # a frame may wait this long for its transform or masks before that is an error
TF_QUEUE = 200  # a second or so of a robot's transforms
OFFSET_S = 1.0  # stamps farther than this from the node's clock are worth a word


class CameraInput:
    """One camera's subscriptions. Its topics lie under its name, which is empty where there is only one."""

    def __init__(self, node: ServingNode, name: str, transforms: TransformTree) -> None:
        self.name = name
        self.notes: list[str] = []  # about its last frame
        self.served_at = -np.inf
        self._node = node
        self._heard_at = -np.inf  # of its last new image
        self._streams = False  # as against taking single shots
        self._behind_s = 0.0
        names = {role: f"{name}/{role}".lstrip("/") for role in ROLES}
        self._topics = {role: node.resolve_topic_name(topic) for role, topic in names.items()}
        self.stream = FrameStream(node.settings.for_camera(name), self._topics, node.diagnostics.drop)
        self.stream.transforms = transforms
        self.stream.needs_pose = len(node.settings.cameras) > 1
        self._listeners = {
            role: node.listen(topic, ROLES[role].types, partial(self._store, role)) for role, topic in names.items()
        }

    @property
    def is_live(self) -> bool:
        return time.monotonic() - self._heard_at < self._node.settings.camera_timeout

    def has_failed_since(self, moment: float) -> bool:
        """Whether it worked at that monotonic time, and has frozen, or stopped streaming."""
        was_live = self._heard_at + self._node.settings.camera_timeout > moment
        return was_live and not self.is_live and (self._streams or bool(self.stream.frozen))

    @property
    def clock_note(self) -> str:
        if abs(self._behind_s) < OFFSET_S:
            return ""
        side = "behind" if self._behind_s > 0 else "ahead of"
        return f"the stamps of {self.name or 'the camera'} are {abs(self._behind_s):.1f} s {side} the node's clock"

    def take(self, needs_color: bool) -> Bundle | None:
        """The newest frame that has all it needs."""
        required = {role for role in MASK_ROLES if self._listeners[role].has_publisher}
        # Once the robot has been masked, a mask that stops coming must not turn its arm into an object.
        required |= self.stream.required & {"exclusion"}
        self.stream.required = required | ({"color"} if needs_color else set())
        return self.stream.take_newest(time.monotonic())

    def trouble(self) -> Health | None:
        now, inputs = time.monotonic(), " or ".join(self._topics[role] for role in MAIN_ROLES)
        if self._heard_at == -np.inf:
            return DiagnosticStatus.WARN, f"no input yet on {inputs}"
        if self.stream.frozen and now - self._heard_at > STUCK_S:
            return DiagnosticStatus.ERROR, self.stream.frozen
        if not self.is_live:
            return DiagnosticStatus.STALE, f"no input for {now - self._heard_at:.0f} s on {inputs}"
        if self.stream.waiting_for and now - self.served_at > STUCK_S:
            return DiagnosticStatus.ERROR, self.stream.waiting_for
        if self._node.settings.camera_timeout < self._behind_s < LATE_FRAME_S:
            return DiagnosticStatus.WARN, self.clock_note
        return None

    def _store(self, role: str, message: Any) -> None:
        now = time.monotonic()
        if self._node.active or role not in MAIN_ROLES:
            self.stream.add(role, message, now)
        if role in MAIN_ROLES and not self.stream.frozen:
            self._streams, self._heard_at = self.is_live, now
            self._behind_s = self._node.seconds_now() - seconds_of(message)


def needs_transforms(settings: NodeSettings) -> bool:
    return bool(settings.target_frame or settings.exclude or settings.sensor_frame)


class Cameras:
    def __init__(self, node: ServingNode) -> None:
        self.transforms = TransformTree()
        self.all = [CameraInput(node, name, self.transforms) for name in node.settings.cameras or [""]]
        self._node = node
        self._settings = node.settings
        self._hears_motion = False
        self.tf_topic = node.settings.tf_topic or "/tf"
        self._own_frame = re.compile(rf"{re.escape(node.prefix)}object_\d+")
        if message_class(TRANSFORMS):
            # Whatever `reliability` says, and whoever else publishes there: this is how tf2 subscribes.
            node.listen(f"{self.tf_topic}_static", [TRANSFORMS], partial(self._store, "tf_static"), TF_QUEUE, "latched")
        self.tick()

    def configure(self, settings: NodeSettings) -> None:
        if settings is not self._settings:
            self._settings = settings
            for camera in self.all:
                camera.stream.settings = settings.for_camera(camera.name)

    def tick(self) -> None:
        """/tf costs time with every message, so it is heard only once something needs it."""
        is_needed = needs_transforms(self._node.settings) or self.all[0].stream.robot
        if is_needed and not self._hears_motion and message_class(TRANSFORMS):
            self._hears_motion = True
            self._node.listen(self.tf_topic, [TRANSFORMS], partial(self._store, "tf"), TF_QUEUE, "auto")

    def take(self, needs_color: bool) -> tuple[CameraInput, Bundle] | None:
        """A frame of the camera that has waited longest, so that a fast one does not starve the others."""
        for camera in self.all:
            if bundle := camera.take(needs_color):
                self.all = [other for other in self.all if other is not camera] + [camera]
                return camera, bundle
        return None

    def clear(self) -> None:
        for camera in self.all:
            camera.stream.clear()

    def mask(self, robot: RobotMask | None) -> None:
        for camera in self.all:
            camera.stream.robot = robot

    def _store(self, role: str, message: Any) -> None:
        others = [link for link in message.transforms if not self._own_frame.fullmatch(link.child_frame_id)]
        self.all[0].stream.add(role, SimpleNamespace(transforms=others), time.monotonic())  # all share the one tree
