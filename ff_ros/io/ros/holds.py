"""Objects that ride on TF frames, such as a gripper's."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ff_ros.errors import InputError
from ff_ros.geometry.transform_tree import MissingTransform, TransformTree
from ff_ros.pipeline import Pipeline


class Hold(NamedTuple):
    id: int
    frame: str
    target_from_frame: np.ndarray | None  # None: it has been let go


class Holds:
    """A grasp or a release is noted with the holder's pose at that moment, since no camera may be looking then."""

    def __init__(self, transforms: TransformTree, target_frame: str) -> None:
        self.fault = ""
        self._transforms, self._target = transforms, target_frame
        self._wanted: dict[int, str] = {}
        self._events: deque[tuple[float, Hold]] = deque(maxlen=1000)  # with their stamps, until a frame is as new
        self._held: dict[int, str] = {}  # as of the last frame

    def want(self, held: Mapping[int, str]) -> None:
        """The frame that each object rides on from now."""
        self.fault = ""
        try:
            for key, frame in self._wanted.items() - held.items():
                self._note(key, frame, is_release=True)
                del self._wanted[key]
            for key, frame in held.items() - self._wanted.items():
                self._note(key, frame, is_release=False)
                self._wanted[key] = frame
        except MissingTransform as error:
            self.fault = f"object {key} cannot ride on {frame!r}: {error}"

    def _note(self, key: int, frame: str, is_release: bool) -> None:
        pose, latest = self._transforms.lookup(self._target, frame, 0.0), self._transforms.latest(self._target, frame)
        stamp = latest if np.isfinite(latest) else -np.inf
        self._events.append((stamp, Hold(key, frame, pose)))
        if is_release:
            self._events.append((stamp, Hold(key, frame, None)))

    def up_to(self, stamp: float) -> list[Hold]:
        """What has happened before a frame with that stamp, and then where each holder is in it."""
        holds = []
        while self._events and self._events[0][0] <= (stamp or np.inf):
            _, hold = self._events.popleft()
            holds.append(hold)
            self._held[hold.id] = hold.frame
            if hold.target_from_frame is None:
                del self._held[hold.id]
        for key, frame in self._held.items():
            try:
                when = min(stamp, self._transforms.latest(self._target, frame))
                holds.append(Hold(key, frame, self._transforms.lookup(self._target, frame, when)))
            except MissingTransform as error:
                self.fault = f"object {key} cannot ride on {frame!r}: {error}"
        return holds


def apply_holds(pipeline: Pipeline, holds: Iterable[Hold]) -> str:
    """Returns why one could not be applied, if so."""
    fault = ""
    for key, _, pose in holds:
        try:
            if pose is None:
                pipeline.release(key)
            else:
                pipeline.hold(key, pose)
        except InputError as error:
            fault = str(error)
    return fault
