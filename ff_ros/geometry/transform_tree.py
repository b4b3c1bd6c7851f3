"""TF without ROS: a tree of frames whose transforms are looked up at a time."""

from bisect import bisect_left
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from ff_ros.errors import InputError
from ff_ros.geometry.transforms import rigid

HISTORY_S = 30.0
MOST_SAMPLES = 10_000
JUMP_BACK_S = 0.5  # a smaller step back is a message out of order, and a larger one a restart


class MissingTransform(InputError):
    pass


@dataclass
class _Link:
    parent: str
    static: bool
    stamps: list[float] = field(default_factory=list)
    poses: list[np.ndarray] = field(default_factory=list)  # parent_from_child

    def at(self, stamp: float, child: str) -> np.ndarray:
        if self.static:
            return self.poses[-1]
        if not self.stamps[0] <= stamp <= self.stamps[-1]:
            known = f"{self.stamps[0]:.2f} to {self.stamps[-1]:.2f} s"
            raise MissingTransform(
                f"the transform from {child} to {self.parent} is known for {known}, not at {stamp:.2f} s"
            )
        index = bisect_left(self.stamps, stamp)
        if self.stamps[index] == stamp:
            return self.poses[index]
        before, after = self.poses[index - 1 : index + 1]
        share = (stamp - self.stamps[index - 1]) / (self.stamps[index] - self.stamps[index - 1])
        turn = Rotation.from_rotvec(share * Rotation.from_matrix(before[:3, :3].T @ after[:3, :3]).as_rotvec())
        return rigid(before[:3, :3] @ turn.as_matrix(), before[:3, 3] + share * (after[:3, 3] - before[:3, 3]))


class TransformTree:
    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}

    def add(self, parent: str, child: str, parent_from_child: np.ndarray, stamp: float | None) -> None:
        """A `stamp` of None makes the transform static."""
        parent, child = parent.lstrip("/"), child.lstrip("/")
        link = self._links.get(child)
        if stamp is None:
            self._links[child] = _Link(parent, True, [0.0], [parent_from_child])
            return
        if link is None or link.static or link.parent != parent or stamp < link.stamps[-1] - JUMP_BACK_S:
            link = self._links[child] = _Link(parent, False)
        index = bisect_left(link.stamps, stamp)
        end = index + (link.stamps[index : index + 1] == [stamp])
        link.stamps[index:end], link.poses[index:end] = [stamp], [parent_from_child]
        stale = max(bisect_left(link.stamps, stamp - HISTORY_S), len(link.stamps) - MOST_SAMPLES)
        del link.stamps[:stale], link.poses[:stale]

    def forget_after(self, stamp: float) -> None:
        """Drop the moving transforms that run past `stamp`: after a restart they are another run's."""
        self._links = {child: link for child, link in self._links.items() if link.static or link.stamps[-1] <= stamp}

    def lookup(self, target: str, source: str, stamp: float) -> np.ndarray:
        """target_from_source, interpolated but never extrapolated."""
        up, down = self._ancestry(source.lstrip("/")), self._ancestry(target.lstrip("/"))
        common = next((frame for frame in up if frame in down), None)
        if common is None:
            raise MissingTransform(f"no transform from {source or '(empty frame id)'} to {target} on /tf or /tf_static")
        return np.linalg.inv(self._along(down[: down.index(common)], stamp)) @ self._along(
            up[: up.index(common)], stamp
        )

    def _ancestry(self, frame: str) -> list[str]:
        chain = [frame]
        while chain[-1] in self._links and (parent := self._links[chain[-1]].parent) not in chain:
            chain.append(parent)
        return chain

    def _along(self, children: list[str], stamp: float) -> np.ndarray:
        pose = np.eye(4)
        for child in children:
            pose = self._links[child].at(stamp, child) @ pose
        return pose
