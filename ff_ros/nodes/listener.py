"""A subscription that follows its publisher."""

from collections.abc import Callable, Sequence
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy


class Listener:
    """Takes the type, reliability and durability that the topic's publishers offer.

    A reliable subscriber hears nothing from a best-effort publisher, and a best-effort one loses large messages.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        kinds: Sequence[type],
        callback: Callable[[Any], None],
        reliability: str,
        depth: int,
    ) -> None:
        self._node, self._callback, self._reliability, self._depth = node, callback, reliability, depth
        self._kinds = {f"{kind.__module__.split('.')[0]}/msg/{kind.__name__}": kind for kind in kinds}
        self._name, self.topic = topic, node.resolve_topic_name(topic)
        self._terms: tuple | None = None
        self._subscription: Any = None
        self.has_publisher, self.fault = False, ""
        self.follow()

    def follow(self) -> None:
        offers = self._node.get_publishers_info_by_topic(self.topic, no_mangle=False)
        usable = [offer for offer in offers if offer.topic_type in self._kinds]
        self.has_publisher, self.fault = bool(usable), ""
        if offers and not usable:
            self.fault = f"{self.topic} carries {offers[0].topic_type}, not {' or '.join(self._kinds)}"
        if self._terms and not usable:
            return
        lossy = any(offer.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for offer in usable)
        if lossy and self._reliability == "reliable":
            self.fault = f"{self.topic} is published best-effort, which reliability:=reliable cannot hear"
        reliable = self._reliability == "reliable" or (self._reliability == "auto" and not lossy)
        latched = bool(usable) and all(
            each.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for each in usable
        )
        terms = (usable[0].topic_type if usable else next(iter(self._kinds)), reliable, latched)
        if terms != self._terms:
            self.close()
            qos = QoSProfile(
                depth=self._depth,
                reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
                durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
            )
            self._terms = terms
            self._subscription = self._node.create_subscription(self._kinds[terms[0]], self._name, self._callback, qos)

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._terms = None
