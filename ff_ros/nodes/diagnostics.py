"""What a node says about itself: throttled warnings, and its status on /diagnostics."""

import time

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from ff_ros.runtime.drops import Drops

Health = tuple[bytes, str]

REPEAT_LOG_S = 10.0
REMEMBER_FAULT_S = 3.0


class Diagnostics:
    def __init__(self, node: Node) -> None:
        self.drops = Drops()
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._logged: dict[str, float] = {}  # when each kind of warning last was
        self._fault, self._fault_time = "", -REMEMBER_FAULT_S

    @property
    def recent_drop(self) -> str:
        return self._fault if time.monotonic() - self._fault_time < REMEMBER_FAULT_S else ""

    def drop(self, reason: str) -> None:
        self._fault, self._fault_time = reason, time.monotonic()
        self.warn(f"dropped a frame: {reason}", kind=self.drops.add(reason))

    def warn(self, text: str, kind: str = "") -> None:
        """Logs each kind at most once in REPEAT_LOG_S."""
        now = time.monotonic()
        self._logged = {logged: then for logged, then in list(self._logged.items()) if now - then < REPEAT_LOG_S}
        if (kind or text) not in self._logged:
            self._logged[kind or text] = now
            self._node.get_logger().warning(text)

    def publish(self, health: Health, served: int, figures: dict[str, object]) -> None:
        figures = {"served": served, "dropped": self.drops.total} | figures
        figures |= {f"dropped: {reason}": count for reason, count in self.drops.counts.items()}
        values = [KeyValue(key=key, value=str(value)) for key, value in figures.items()]
        name = self._node.get_fully_qualified_name().lstrip("/")
        status = DiagnosticStatus(level=health[0], name=name, message=health[1], hardware_id="ff_ros", values=values)
        report = DiagnosticArray(status=[status])
        report.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(report)
