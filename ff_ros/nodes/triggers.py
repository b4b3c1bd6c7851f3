"""Calls to `~/trigger` that wait for a frame taken after them."""

import time
from dataclasses import dataclass, field

from rclpy.task import Future

SAME_CLOCK_S = 5.0  # a stamp this close to the node's clock is taken to be on it


@dataclass
class _Call:
    at: float  # monotonic
    clock: float  # the node's
    first_stamp: float | None = None
    outcome: tuple[bool, str] | None = None
    answer: Future = field(default_factory=Future)


class Triggers:
    def __init__(self) -> None:
        self._calls: list[_Call] = []

    def __bool__(self) -> bool:
        return any(call.outcome is None for call in self._calls)

    def ask(self, clock: float) -> Future:
        self._calls.append(_Call(time.monotonic(), clock))
        return self._calls[-1].answer

    def answered_by(self, arrived: float, stamp: float, segmented: float) -> list[_Call]:
        """The calls that a frame can answer. `segmented` is the stamp of the image that its masks came from."""
        for call in self._calls:
            stale = 0 < call.clock - stamp < SAME_CLOCK_S
            if call.first_stamp is None and arrived > call.at and not stale:
                call.first_stamp = stamp
        waiting = [call for call in self._calls if call.outcome is None]
        return [call for call in waiting if call.first_stamp is not None and segmented >= min(call.first_stamp, stamp)]

    def settle(self, timeout_s: float, trouble: str) -> None:
        """Hand out the answers. Call it from the executor, which rclpy's futures expect."""
        for call in self._calls:
            if call.outcome is None and time.monotonic() - call.at > timeout_s:
                call.outcome = False, f"no result within {timeout_s:g} s: {trouble}"
            if call.outcome is not None:
                call.answer.set_result(call.outcome)
        self._calls = [call for call in self._calls if call.outcome is None]
