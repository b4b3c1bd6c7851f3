"""The one way in which our nodes publish results."""

import threading
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from ff_ros.nodes.messages import message_class


class Output:
    """A reliable topic whose messages are built only for a listener. Without the type's package, it sends nothing.

    With no `queue` it is latched: a late subscriber gets the last message, but never one that is out of date.
    """

    def __init__(self, node: Node, topic: str, kind: str, queue: int | None = None) -> None:
        self._node, self._topic, self._kind = node, topic, message_class(kind)
        self._latched = queue is None
        durability = DurabilityPolicy.TRANSIENT_LOCAL if self._latched else DurabilityPolicy.VOLATILE
        self._qos = QoSProfile(depth=queue or 1, durability=durability)
        self._lock = threading.Lock()
        self._holds_message = self._outdated = False
        self._publisher = self._create()
        self.is_muted = False  # work that ends after its node was deactivated must not show

    @property
    def listeners(self) -> int:
        with self._lock:
            return self._publisher.get_subscription_count() if self._publisher else 0

    def send(self, build: Callable[[], Any], keep: bool = False) -> None:
        """Publish what `build` returns, unless that is None. With `keep`, build it for a late subscriber too."""
        wanted = self.listeners or (keep and self._latched and self._kind)
        self.publish(build() if wanted else None)

    def publish(self, message: Any) -> None:
        """None says that there is nothing to send this time, so that a latched message is out of date."""
        with self._lock:
            if self.is_muted:
                return
            self._outdated = message is None and self._holds_message
            if message is not None and self._publisher:
                self._publisher.publish(message)
                self._holds_message = self._latched

    def drop_outdated(self) -> None:
        """Call it from the executor. Only a new publisher is rid of a latched message."""
        with self._lock:
            if self._outdated and self._publisher:
                outdated, self._publisher = self._publisher, self._create()
                self._node.destroy_publisher(outdated)
                self._holds_message = self._outdated = False

    def close(self) -> None:
        with self._lock:
            if self._publisher:
                self._node.destroy_publisher(self._publisher)
            self._publisher = None

    def _create(self) -> Any:
        return self._kind and self._node.create_publisher(self._kind, self._topic, self._qos)
