"""Listening to a live graph for a few seconds, for `ff_ros doctor`. It publishes nothing."""

import time
from collections import Counter, deque
from dataclasses import dataclass
from functools import partial
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ff_ros.io.bags.bag import SENSOR_KINDS, Recording
from ff_ros.io.bags.formats import Record
from ff_ros.io.ros.roles import CAMERA_INFO, TRANSFORMS
from ff_ros.nodes.messages import message_class

CLOCK = "rosgraph_msgs/msg/Clock"
MOST_BYTES = 100_000_000  # kept of one topic
LOOK_EVERY_S = 0.25  # for new publishers
LARGE_MESSAGE_BYTES = 65_000  # more than one UDP datagram holds


@dataclass(frozen=True)
class Offer:
    """How a topic's publishers send."""

    best_effort: bool
    latched: bool


class Probe:
    """Keeps the last messages of every camera, TF and clock topic, undecoded."""

    def __init__(self) -> None:
        self._offers: dict[str, Offer] = {}
        self._kept: dict[str, deque[Record]] = {}
        self._counts: Counter[str] = Counter()
        self._first_heard: dict[str, float] = {}
        self._unknown_types: set[str] = set()
        self._whole_since = 0.0  # no topic has lost a message that came after this

    def listen(self, seconds: float) -> Recording:
        context = rclpy.Context()
        rclpy.init(args=[], context=context)
        try:
            node = rclpy.create_node("ff_ros_doctor", context=context, start_parameter_services=False)
            executor = SingleThreadedExecutor(context=context)
            executor.add_node(node)
            node.create_timer(LOOK_EVERY_S, partial(self._subscribe_to_new_topics, node))
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                executor.spin_once(0.05)
            executor.shutdown()
            node.destroy_node()
        finally:
            context.try_shutdown()
        # Frames from before the other topics' oldest messages would seem to lack their companions.
        records = [
            record
            for kept in self._kept.values()
            for record in kept
            if record.time >= self._whole_since or record is kept[-1] or record.kind in (TRANSFORMS, *CAMERA_INFO)
        ]
        records.sort(key=lambda record: record.time)
        return Recording("the live graph", lambda: records)

    def silent_topics(self) -> list[str]:
        """Those with a publisher, on which nothing arrived."""
        return sorted(topic for topic in self._offers if not self._counts[topic])

    def rate_hz(self, topic: str) -> float:
        span = self._kept[topic][-1].time - self._first_heard[topic]
        return (self._counts[topic] - 1) / span if span else 0.0

    def transport_warnings(self, topics: list[str]) -> list[str]:
        warnings = [f"{kind} is not installed, so its topics cannot be heard" for kind in sorted(self._unknown_types)]
        is_fast_dds = "fastrtps" in rclpy.get_rmw_implementation_identifier()
        or_profile = ", or use config/large_messages.xml" if is_fast_dds else ""
        for topic in topics:
            if self._offers[topic].best_effort and len(self._kept[topic][-1].data) > LARGE_MESSAGE_BYTES:
                warnings.append(
                    f"{topic} is published best-effort, which loses large messages, and which reliability:=reliable"
                    f" cannot hear. Publish it reliably{or_profile}"
                )
        if "/tf_static" in self._offers and not self._offers["/tf_static"].latched:
            warnings.append("/tf_static has no transient-local publisher, so a node that starts later misses it")
        return warnings

    def _subscribe_to_new_topics(self, node: Any) -> None:
        for topic, kinds in node.get_topic_names_and_types():
            if topic in self._offers or kinds[0] not in (*SENSOR_KINDS, TRANSFORMS, CLOCK):
                continue
            profiles = [publisher.qos_profile for publisher in node.get_publishers_info_by_topic(topic)]
            if not profiles:
                continue
            if (kind := message_class(kinds[0].replace("/msg/", "/"))) is None:
                self._unknown_types.add(kinds[0])
                continue
            latched = [profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for profile in profiles]
            offer = self._offers[topic] = Offer(
                best_effort=any(profile.reliability == ReliabilityPolicy.BEST_EFFORT for profile in profiles),
                latched=any(latched) if topic.endswith("tf_static") else all(latched),
            )
            qos = QoSProfile(
                depth=100 if kinds[0] == TRANSFORMS else 5,
                reliability=ReliabilityPolicy.BEST_EFFORT if offer.best_effort else ReliabilityPolicy.RELIABLE,
                durability=DurabilityPolicy.TRANSIENT_LOCAL if offer.latched else DurabilityPolicy.VOLATILE,
            )
            node.create_subscription(kind, topic, partial(self._keep, topic, kinds[0]), qos, raw=True)

    def _keep(self, topic: str, kind: str, data: bytes) -> None:
        now, kept = time.time(), self._kept.setdefault(topic, deque())
        self._first_heard.setdefault(topic, now)
        self._counts[topic] += 1
        kept.append(Record(topic, kind, "cdr", now, data))
        if len(kept) > max(MOST_BYTES // len(data), 2):
            self._whole_since = max(self._whole_since, kept.popleft().time)
