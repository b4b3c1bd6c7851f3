"""Calls to `~/trigger`, which wait for a frame that was taken after them."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

# A stamp up to this far behind the node's clock is a late frame. One farther behind is on another clock, as a bag's is.
LATE_FRAME_S = 300.0


@dataclass(eq=False)
class Call:
    answer: Any  # a future, for (success, message)
    clock: float  # the node's, when it was asked
    asked: float = field(default_factory=time.monotonic)
    taken: bool = False  # a result for it is on its way
    outcome: tuple[bool, str] | None = None
    first_stamps: dict[str, float] = field(default_factory=dict)  # by camera, of the first frame after the call
    looked: set[str] = field(default_factory=set)  # the cameras whose later frame has been segmented


class Triggers:
    def __init__(self) -> None:
        self._calls: list[Call] = []

    def __bool__(self) -> bool:
        return bool(self._waiting())

    def add(self, call: Call) -> None:
        self._calls.append(call)

    def note_frame(self, camera: str, arrived: float, stamp: float, masks_stamp: float) -> None:
        """`arrived` is monotonic time. A slow text model leaves `masks_stamp` behind the frame's `stamp`."""
        for call in self._waiting():
            taken_before_call = 0 < call.clock - stamp < LATE_FRAME_S
            if arrived > call.asked and not taken_before_call:
                first_stamp = call.first_stamps.setdefault(camera, stamp)
                if masks_stamp >= min(first_stamp, stamp):
                    call.looked.add(camera)

    def take(self, cameras: Collection[str] = ()) -> list[Call]:
        """The calls for which all these cameras have looked. The taker must give each its outcome."""
        calls = [call for call in self._waiting() if call.looked.issuperset(cameras)]
        for call in calls:
            call.taken = True
        return calls

    def look_again(self) -> None:
        """What has been seen so far is void."""
        for call in self._calls:
            call.taken, call.first_stamps, call.looked = False, {}, set()

    def fail_late(self, timeout_s: float, trouble: str) -> None:
        for call in self._calls:
            if call.outcome is None and time.monotonic() - call.asked > timeout_s:
                call.outcome = False, f"no result within {timeout_s:g} s: {trouble}"

    def fail_all(self, reason: str) -> None:
        for call in self._calls:
            call.outcome = call.outcome or (False, reason)

    def settle(self) -> None:
        """Hand out the outcomes. Call it from the executor, which rclpy's futures expect."""
        for call in [call for call in self._calls if call.outcome is not None]:
            self._calls.remove(call)
            call.answer.set_result(call.outcome)

    def _waiting(self) -> list[Call]:
        return [call for call in self._calls if call.outcome is None and not call.taken]
