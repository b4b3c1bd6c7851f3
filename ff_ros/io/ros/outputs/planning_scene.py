"""The difference between our world and what MoveIt's scene holds. Only ids with our prefix are ever touched.

An obstacle under our prefix that we did not put there is inherited: it is an earlier run's, or the robot has put it
down. Our world knows nothing of it, so it stays until a camera has seen its place.
"""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal

import numpy as np

from ff_ros.geometry.box import Box
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.visibility import look_up
from ff_ros.geometry.transforms import apply
from ff_ros.grasping.collision import SAME_PLACE_M
from ff_ros.io.ros.outputs.obstacles import Obstacle

SAME_SIZE_M = 0.01  # of a slab or an unknown region, whose edges come and go with the sensor's noise
PLACE_MARGIN_M = 0.02  # a point measured this near an inherited obstacle is taken to be on it
SEEN_FRACTION = 0.6  # of an inherited obstacle's place
PROBES = np.stack(np.meshgrid(*[np.linspace(-0.4, 0.4, 4)] * 3), -1).reshape(-1, 3)  # in a box of size 1
MOST_TRIES = 3  # an obstacle that is still absent after so many is being refused


@dataclass(frozen=True)
class Change:
    operation: Literal["ADD", "MOVE", "REMOVE"]
    name: str
    obstacle: Obstacle | None = None


class SceneMirror:
    """What we believe that one MoveIt holds of ours."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._sent: dict[str, Obstacle | None] = {}  # None: it is there, but must be sent again or removed
        self._inherited: dict[str, Obstacle] = {}
        self._attached: set[str] = set()
        self._ours: set[str] = set()  # those of them that this run sent, so that their ids mean our objects
        self._misses: dict[str, int] = {}

    @property
    def inherited(self) -> int:
        return len(self._inherited)

    @property
    def refused(self) -> list[str]:
        return [name for name, misses in self._misses.items() if misses >= MOST_TRIES]

    def is_stranger(self, name: str) -> bool:
        """Whether this is an obstacle of ours whose shape and place we do not know."""
        return name.startswith(self._prefix) and name not in self._sent and name not in self._inherited

    def is_worth_reading(self, name: str, unsettled: Container[str]) -> bool:
        """Whether MoveIt's echo of its shape and place tells anything. `unsettled` names those just changed."""
        return self.is_stranger(name) or (name in self._sent and name not in unsettled)

    def is_twin(self, name: str) -> bool:
        """For a name in MoveIt's world: whether our ADD crossed the grasp, and left a copy in the gripper's way."""
        return name.startswith(self._prefix) and name in self._attached

    def is_attached(self, name: str) -> bool:
        return name in self._attached

    def holders(self, links: Mapping[str, str]) -> dict[int, str]:
        """By id, the link that holds each object of ours. `links` has each attached name's."""
        prefix = f"{self._prefix}object_"
        return {
            int(name.removeprefix(prefix)): links[name] for name in self._ours & links.keys() if name.startswith(prefix)
        }

    def hear_whole(
        self, world: Mapping[str, Obstacle | None], attached: Iterable[str], on_their_way: Container[str] = ()
    ) -> None:
        """MoveIt's whole scene. A stranger that lacks its Obstacle is removed; ours are compared with theirs.

        `on_their_way` names those whose last change the scene may be too old to show.
        """
        absent = {name for name in self._sent | self._inherited if name not in world and name not in on_their_way}
        world = {name: obstacle for name, obstacle in world.items() if name not in on_their_way}
        held = set(attached)
        unsettled = {name: misses for name, misses in self._misses.items() if name in on_their_way}
        self._misses = unsettled | {name: self._misses.get(name, 0) + 1 for name in absent - held}
        self._attached &= held
        self.hear_diff(world, removed=absent, attached=held)

    def hear_diff(
        self, added: Mapping[str, Obstacle | None], removed: Iterable[str] = (), attached: Iterable[str] = ()
    ) -> None:
        """A diff never detaches: MoveIt reports a twin of the held object in the same words."""
        newly_attached = set(attached) - self._attached
        self._attached |= newly_attached
        self._ours = (self._ours | {name for name in newly_attached if self._sent.get(name)}) & self._attached
        for name in (*removed, *newly_attached):
            self._forget(name)
        for name, obstacle in added.items():
            if name in self._attached:
                continue
            if self.is_stranger(name) and obstacle:
                self._inherited[name] = obstacle
            elif self.is_stranger(name):
                self._sent[name] = None
            elif obstacle and (sent := self._sent.get(name)):
                is_same = _is_same_shape(sent, obstacle)
                self._sent[name] = replace(sent, box=Box(obstacle.box.pose, sent.box.size)) if is_same else None

    def send_again(self) -> None:
        """For a planner that has just started, and knows nothing yet."""
        self._sent = dict.fromkeys(self._sent)

    def inherit_all(self) -> None:
        """Our world starts afresh, though nothing says that the real one has changed."""
        self._ours = set()
        self._inherited |= {name: obstacle for name, obstacle in self._sent.items() if obstacle}
        self._sent = {name: None for name, obstacle in self._sent.items() if obstacle is None}

    def drop_inherited(self) -> None:
        self._ours = set()
        self._sent |= dict.fromkeys(self._inherited)
        self._inherited = {}

    def changes(self, world: Mapping[str, Obstacle], frame: Frame) -> list[Change]:
        """What makes MoveIt's scene agree with `world`, taken as sent. Removals come last, so that no gap opens."""
        wanted = {self._prefix + name: obstacle for name, obstacle in world.items()}
        wanted = {name: obstacle for name, obstacle in wanted.items() if name not in self._attached}
        changes = self._settle_inherited(wanted, frame)
        for name, obstacle in wanted.items():
            if name not in self._inherited and (change := _change(name, self._sent.get(name), obstacle)):
                changes.append(change)
                self._sent[name] = change.obstacle
        for name in sorted(self._sent.keys() - wanted.keys()):
            changes.append(Change("REMOVE", name))
            del self._sent[name]
        return changes

    def _settle_inherited(self, wanted: Mapping[str, Obstacle], frame: Frame) -> list[Change]:
        """Give up those that our world now speaks for, and rename those whose name we need for something else."""
        changes = []
        for name, obstacle in list(self._inherited.items()):
            if _is_replaced(obstacle, wanted.values()) or _shows_place(frame, obstacle.box):
                self._sent[name] = None
                del self._inherited[name]
            elif name in wanted and wanted[name].in_sight:
                names = (f"{self._prefix}earlier_{number}" for number in count(1))
                spare = next(other for other in names if self.is_stranger(other) and other not in self._attached)
                self._inherited[spare] = self._inherited.pop(name)
                changes.append(Change("ADD", spare, obstacle))
        return changes

    def _forget(self, name: str) -> None:
        self._sent.pop(name, None)
        self._inherited.pop(name, None)


def _change(name: str, sent: Obstacle | None, wanted: Obstacle) -> Change | None:
    if sent is None or sent.mesh is not wanted.mesh:
        return Change("ADD", name, wanted)
    if wanted.mesh is None and np.abs(sent.box.size - wanted.box.size).max() > SAME_SIZE_M:
        return Change("ADD", name, wanted)
    moved = replace(sent, box=Box(wanted.box.pose, sent.box.size))
    if np.linalg.norm(moved.corners - sent.corners, axis=1).max() > SAME_PLACE_M:
        return Change("MOVE", name, moved)
    return None


def _is_same_shape(sent: Obstacle, echoed: Obstacle) -> bool:
    def outline(obstacle: Obstacle) -> np.ndarray:
        mesh = obstacle.mesh
        return np.append(np.ptp(mesh.vertices, axis=0), len(mesh.faces)) if mesh else np.append(obstacle.box.size, 0)

    return np.allclose(outline(sent), outline(echoed), atol=1e-5)


def _is_replaced(old: Obstacle, ours: Iterable[Obstacle]) -> bool:
    """Whether one of our obstacles fills most of its place."""
    probes = apply(old.box.pose, PROBES * old.box.size)
    return any(_with_margin(obstacle.box).contains(probes).mean() > SEEN_FRACTION for obstacle in ours)


def _shows_place(frame: Frame, box: Box) -> bool:
    """Whether the camera measured most of the box: what is in it, or what lies behind. The robot's body is no view."""
    probes = apply(box.pose, PROBES * box.size)
    lookup = look_up(probes, frame.depth, frame.camera, frame.world_from_optical)
    depth = frame.depth[lookup.pixels]
    measured = apply(frame.world_from_optical, frame.camera.points_at(*lookup.pixels, depth))
    seen = lookup.in_view & (depth > 0) & (lookup.seen_through | _with_margin(box).contains(measured))
    if frame.exclusion is not None:
        seen &= lookup.seen_through | (frame.exclusion[lookup.pixels] == 0)
    return bool(seen.mean() > SEEN_FRACTION)


def _with_margin(box: Box) -> Box:
    return Box(box.pose, box.size + 2 * PLACE_MARGIN_M)
