"""A recording over time, in bounded memory: a long one is cut into stretches, and each keeps its worst frame."""

import math
from typing import Any, NamedTuple

from ff_ros.evaluation.recordings.moment import Moment
from ff_ros.evaluation.recordings.pictures import picture_of
from ff_ros.io.bags.replay import Dropped

MOST_POINTS = 1000
MOST_PICTURES = 60  # about 0.2 MB each
MOST_FAULTS = 8  # named for a frame


class _Numbered(NamedTuple):
    number: int  # among all frames, since times and stamps may repeat
    moment: Moment


class Timeline:
    def __init__(self, frames: int, most_pictures: int = MOST_PICTURES) -> None:
        self._point_frames = math.ceil(frames / MOST_POINTS)
        self._picture_frames = self._point_frames * math.ceil(frames / self._point_frames / most_pictures)
        self._count = 0
        self._points: list[dict[str, Any]] = []
        self._drops: list[dict[str, Any]] = []
        self._pictures: list[dict[str, Any]] = []
        self._point: _Numbered | None = None  # the worst of the current stretches
        self._pictured: _Numbered | None = None
        self._slowest_s = 0.0
        self._drop: dict[str, Any] | None = None

    def add(self, event: Moment | Dropped) -> None:
        if isinstance(event, Moment):
            new = _Numbered(self._count, event)
            self._point, self._pictured = _worse(self._point, new), _worse(self._pictured, new)
            self._slowest_s = max(self._slowest_s, sum(event.seconds.values()))
        elif self._drop:
            self._drop["count"] += 1
        else:
            place = {"number": self._count, "time": event.time, "stamp": event.stamp, "camera": event.camera}
            self._drop = place | {"reason": event.reason, "count": 1}
            self._drops.append(self._drop)
        self._count += 1
        if self._count % self._point_frames == 0:
            self._end_point()
        if self._count % self._picture_frames == 0:
            self._end_picture()

    def summary(self) -> dict[str, Any]:
        self._end_point()
        self._end_picture()
        return {
            "frames_a_point": self._point_frames,
            "points": self._points,
            "drops": self._drops,
            "pictures": self._pictures,
        }

    def _end_point(self) -> None:
        if self._point:
            self._points.append(_described(*self._point) | {"latency_ms": round(1000 * self._slowest_s, 1)})
        self._point, self._drop, self._slowest_s = None, None, 0.0

    def _end_picture(self) -> None:
        if self._pictured:
            self._pictures.append(_described(*self._pictured) | picture_of(self._pictured.moment))
        self._pictured = None


def _worse(kept: _Numbered | None, new: _Numbered) -> _Numbered:
    return new if kept is None or new.moment.badness > kept.moment.badness else kept


def _described(number: int, moment: Moment) -> dict[str, Any]:
    return {
        "number": number,
        "time": moment.time,
        "stamp": moment.stamp,
        "camera": moment.camera,
        "objects": len(moment.result.objects),
        "f1": None if moment.f1 is None else round(moment.f1, 3),
        "faults": moment.faults[:MOST_FAULTS],
        "warnings": moment.warnings[:MOST_FAULTS],
    }
