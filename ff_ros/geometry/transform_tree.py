"""TF without ROS: a tree of frames whose transforms are looked up at a time, by tf2's rules."""

import math
from bisect import bisect_left
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from ff_ros.errors import InputError
from ff_ros.geometry.transforms import rigid

HISTORY_S = 30.0
MOST_SAMPLES = 10_000  # of one link
JUMP_BACK_S = 0.5  # a stamp that goes back by less is only out of order
RESTART_SAMPLES = 2  # one early sample is a straggler


class MissingTransform(InputError):
    pass


class _History:
    """One link's parent_from_child over time, in order of stamp."""

    def __init__(self) -> None:
        self.stamps: list[float] = []
        self._poses: list[np.ndarray] = []
        self._last_asked: tuple[float, np.ndarray] | None = None  # a robot's links share most of their chains

    def add(self, stamp: float, pose: np.ndarray) -> None:
        index = bisect_left(self.stamps, stamp)
        replaced = slice(index, index + (self.stamps[index : index + 1] == [stamp]))
        self.stamps[replaced], self._poses[replaced] = [stamp], [pose]
        expired = max(bisect_left(self.stamps, self.stamps[-1] - HISTORY_S), len(self.stamps) - MOST_SAMPLES)
        del self.stamps[:expired], self._poses[:expired]
        self._last_asked = None

    def covers(self, stamp: float) -> bool:
        return bool(self.stamps) and self.stamps[0] <= stamp <= self.stamps[-1]

    def at(self, stamp: float) -> np.ndarray:
        if self._last_asked is None or self._last_asked[0] != stamp:
            self._last_asked = stamp, self._interpolated(stamp)
        return self._last_asked[1]

    def _interpolated(self, stamp: float) -> np.ndarray:
        index = bisect_left(self.stamps, stamp)
        if self.stamps[index] == stamp:
            return self._poses[index]
        before, after = self._poses[index - 1 : index + 1]
        share = (stamp - self.stamps[index - 1]) / (self.stamps[index] - self.stamps[index - 1])
        turn = Rotation.from_rotvec(share * Rotation.from_matrix(before[:3, :3].T @ after[:3, :3]).as_rotvec())
        return rigid(before[:3, :3] @ turn.as_matrix(), before[:3, 3] + share * (after[:3, 3] - before[:3, 3]))


@dataclass
class _Link:
    parent: str
    static: np.ndarray | None = None
    history: _History = field(default_factory=_History)
    # The latest run of samples that came far out of order. They are stragglers, or the start of a restarted clock.
    late: _History = field(default_factory=_History)
    heard_at: float = 0.0  # the time of the last sample's arrival
    lead: float = 0.0  # that sample's stamp less its arrival, to compare clocks
    is_used: bool = False

    @property
    def newest(self) -> float:
        return math.inf if self.static is not None else self.history.stamps[-1]

    def add(self, stamp: float, pose: np.ndarray) -> None:
        if self.history.stamps and stamp < self.newest - JUMP_BACK_S:
            self.late.add(stamp, pose)
        elif self.late.stamps:
            self.late = _History()
        self.history.add(stamp, pose)

    def follow_restart(self, stamp: float) -> None:
        early = self.late.stamps
        if len(early) >= RESTART_SAMPLES and abs(stamp - early[-1]) < abs(stamp - self.newest):
            self.history, self.late = self.late, _History()

    def at(self, stamp: float, child: str) -> np.ndarray:
        if self.static is not None:
            return self.static
        for history in (self.history, self.late):
            if history.covers(stamp):
                return history.at(stamp)
        known = f"{self.history.stamps[0]:.2f} to {self.newest:.2f} s"
        raise MissingTransform(
            f"the transform from {child} to {self.parent} is known for {known}, not at {stamp:.2f} s"
        )


class TransformTree:
    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}  # by child

    def add(
        self, parent: str, child: str, parent_from_child: np.ndarray, stamp: float | None, now: float = 0.0
    ) -> None:
        """A `stamp` of None makes the transform static. One with an empty name, or to its own frame, is ignored.

        `now` is the time of arrival, on any clock.
        """
        parent, child = parent.lstrip("/"), child.lstrip("/")
        if parent == child or not (parent and child):
            return
        if stamp is None:
            self._links[child] = _Link(parent, static=parent_from_child)
            return
        link = self._links.get(child)
        if link is None or link.static is not None or (link.parent != parent and stamp >= link.newest):
            self._expire(now)
            link = self._links[child] = _Link(parent)
        if link.parent == parent:
            link.add(stamp, parent_from_child)
            link.heard_at, link.lead = now, stamp - now

    @property
    def frames(self) -> set[str]:
        return self._links.keys() | {link.parent for link in self._links.values()}

    def follow_restart(self, stamp: float) -> None:
        """Give it each frame's stamp. Where that and a link's samples have both jumped back, the clock restarted."""
        for link in self._links.values():
            link.follow_restart(stamp)

    def leads(self, target: str, source: str) -> list[float]:
        """For each moving link between two frames, its last stamp less the time of its arrival."""
        links = [self._links[child] for chain in self._chains(target, source) for child in chain]
        return [link.lead for link in links if link.static is None]

    def static_children(self, parent: str) -> list[np.ndarray]:
        """Their poses in that frame."""
        return [link.static for link in self._links.values() if link.parent == parent and link.static is not None]

    def lookup(self, target: str, source: str, stamp: float) -> np.ndarray:
        """target_from_source, interpolated but never extrapolated. A stamp of 0 asks for the latest."""
        from_source, from_target = self._chains(target, source)
        stamp = stamp or self.latest(target, source)
        return np.linalg.inv(self._along(from_target, stamp)) @ self._along(from_source, stamp)

    def latest(self, target: str, source: str) -> float:
        """The newest time at which the whole chain is known; infinite if all of it is static."""
        from_source, from_target = self._chains(target, source)
        return min((self._links[child].newest for child in from_source + from_target), default=math.inf)

    def _chains(self, target: str, source: str) -> tuple[list[str], list[str]]:
        """The frames from the source, and those from the target, up to their nearest common ancestor and without it."""
        up, down = self.ancestry(source), self.ancestry(target)
        common = next((frame for frame in up if frame in down), None)
        if common is None:
            raise MissingTransform(f"no transform from {source or '(empty frame id)'} to {target} on /tf or /tf_static")
        return up[: up.index(common)], down[: down.index(common)]

    def ancestry(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to the root."""
        chain = [frame.lstrip("/")]
        while chain[-1] in self._links and (parent := self._links[chain[-1]].parent) not in chain:
            chain.append(parent)
        return chain

    def _along(self, children: list[str], stamp: float) -> np.ndarray:
        pose = np.eye(4)
        for child in children:
            self._links[child].is_used = True
            pose = self._links[child].at(stamp, child) @ pose
        return pose

    def _expire(self, now: float) -> None:
        """Trackers give each object a frame, so frames that fell silent and were never asked for must go."""
        self._links = {
            child: link
            for child, link in self._links.items()
            if link.static is not None or link.is_used or now - link.heard_at < HISTORY_S
        }
