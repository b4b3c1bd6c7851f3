"""A subscription that follows its publisher."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ff_ros.nodes.messages import message_class


class _Terms(NamedTuple):
    kind: str
    reliable: bool
    latched: bool


class Listener:
    """Takes the type, reliability and durability that the topic's publishers offer.

    A reliable subscriber hears nothing from a best-effort publisher, and a best-effort one loses large messages.
    `kinds` are names such as "sensor_msgs/msg/Image". `reliability` is "auto", "reliable" or "best_effort", or
    "latched" for a topic that is reliable and transient-local whatever else publishes on it, as /tf_static is.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        kinds: Sequence[str],
        callback: Callable[[Any], None],
        reliability: str,
        depth: int,
    ) -> None:
        self.topic = node.resolve_topic_name(topic)
        self.has_publisher = False  # one that we can hear
        self.fault = ""
        self._node, self._name, self._kinds = node, topic, [kind for kind in kinds if message_class(kind)]
        self._callback, self._reliability, self._depth = callback, reliability, depth
        self._terms: _Terms | None = None
        self._subscription: Any = None

    def follow(self) -> None:
        """Look at the publishers, and subscribe: at the first call, and anew if they have changed."""
        offers = self._node.get_publishers_info_by_topic(self.topic, no_mangle=False)
        usable = [offer for offer in offers if offer.topic_type in self._kinds]
        lossy = any(offer.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for offer in usable)
        latched = [offer.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in usable]
        self.has_publisher = any(latched) if self._reliability == "latched" else bool(usable)

        self.fault = ""
        if offers and not usable:
            self.fault = f"{self.topic} carries {offers[0].topic_type}, not {' or '.join(self._kinds)}"
        elif lossy and self._reliability == "reliable":
            self.fault = f"{self.topic} is published best-effort, which reliability:=reliable cannot hear"

        kind = usable[0].topic_type if usable else self._kinds[0]
        if self._reliability == "latched":
            self._subscribe(_Terms(kind, reliable=True, latched=True))
        elif usable or self._terms is None:
            reliable = self._reliability == "reliable" or (self._reliability == "auto" and not lossy)
            self._subscribe(_Terms(kind, reliable, latched=bool(latched) and all(latched)))

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._terms = None

    def _subscribe(self, terms: _Terms) -> None:
        if terms == self._terms:
            return
        self.close()
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.RELIABLE if terms.reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if terms.latched else DurabilityPolicy.VOLATILE,
        )
        self._terms = terms
        self._subscription = self._node.create_subscription(message_class(terms.kind), self._name, self._callback, qos)
