"""The robot's description, for its mask."""

import time
from typing import Any

from ff_ros.io.robot.mask import RobotMask, robot_of_file, robot_of_text
from ff_ros.nodes.completion.cameras import Cameras
from ff_ros.nodes.serving import ServingNode

PATIENCE_S = 3.0  # frames wait this long for a description that has a publisher, and for its links' transforms


class RobotDescription:
    """Follows `robot_description` in the nearest namespace that has one, or reads the file in `robot_mask`."""

    def __init__(self, node: ServingNode, cameras: Cameras) -> None:
        self._node, self._cameras = node, cameras
        self._texts: dict[str, str] = {}  # by topic
        self._loaded: str | None = None
        self._mask: RobotMask | None = None
        self._fault = ""
        self._offered_at: float | None = None
        choice = node.settings.robot_mask
        topics = [f"{space}robot_description" for space in node.namespaces()] if choice == "auto" else []
        self._listeners = {topic: self._listen(topic) for topic in topics}
        if choice not in ("auto", "none"):
            self._use(robot_of_file(choice, node.settings.robot_padding))

    @property
    def faults(self) -> list[str]:
        """Why the description, or a part of it, cannot be used."""
        return self._mask.faults if self._mask else [self._fault] if self._fault else []

    @property
    def notes(self) -> list[str]:
        return self._mask.notes if self._mask else []

    @property
    def is_loaded(self) -> bool:
        return self._mask is not None

    @property
    def masked_links(self) -> int:
        return self._mask.masked_links if self._mask else 0

    @property
    def is_expected(self) -> bool:
        """Whether a description is on its way. A frame served before it would show the arm as an object."""
        if self._texts or self._offered_at is None:
            return False
        return time.monotonic() - self._offered_at < PATIENCE_S

    @property
    def has_changed(self) -> bool:
        return self._nearest_text() != self._loaded

    def load(self) -> None:
        """Read the description and its meshes, which can take seconds."""
        self._loaded = text = self._nearest_text()
        try:
            self._use(robot_of_text(text or "", self._node.settings.robot_padding))
        except Exception as error:  # whatever the cause, the status must not say OK
            self._fault = f"the robot is not masked: {error}"
            self._use(None)

    def tick(self) -> None:
        if self._offered_at is None and any(listener.has_publisher for listener in self._listeners.values()):
            self._offered_at = time.monotonic()

    def _listen(self, topic: str) -> Any:
        def store(message: Any) -> None:
            self._texts[topic] = message.data

        return self._node.listen(topic, ["std_msgs/msg/String"], store, 1, "latched")

    def _nearest_text(self) -> str | None:
        return next((self._texts[topic] for topic in self._listeners if topic in self._texts), None)

    def _use(self, mask: RobotMask | None) -> None:
        self._mask = mask
        if mask:
            mask.patient_until = time.monotonic() + PATIENCE_S
        self._cameras.mask(mask)
