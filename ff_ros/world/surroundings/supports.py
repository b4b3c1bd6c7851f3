"""Supports over time. Each is kept until the camera sees through it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from ff_ros.geometry.box import Box, upright_box
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.visibility import look_up
from ff_ros.geometry.neighbours import nearest_among
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import at_most, thin
from ff_ros.geometry.transforms import apply, shift
from ff_ros.world.surroundings.planes import SAME_PLANE_M, SeenSupport
from ff_ros.world.tracking.registration import POSE_ERROR_M

THICKNESS_M = 0.02
REACH_M = 0.3  # beyond the objects: the whole floor or table would also hold the robot's base
SPACING_M = 0.025
MOST_POINTS = 4000
FEWEST_POINTS = 10
ADJOINING_M = 0.1  # level patches that are farther apart are two tables
PARALLEL = np.cos(np.radians(10))
CHANGED_SHARE = 0.03  # of its points, for a slab to be fitted again
CHANGED_HEIGHT_M = 0.003
MOST_SUPPORTS = 64


@dataclass(frozen=True, eq=False)
class Support:
    id: int
    plane: Plane
    slab: Box  # the part that was seen near objects, with its top in the plane
    points: np.ndarray = field(repr=False)  # (n, 3) on that part


class Supports:
    def __init__(self) -> None:
        self.known: list[Support] = []
        self._ids: Iterator[int] = count(1)

    def update(self, frame: Frame, seen: list[SeenSupport]) -> None:
        self.known = [kept for each in self.known if (kept := _not_seen_through(each, frame))]
        for each in seen:
            near = nearest_among(at_most(each.objects, 60), each.points)[0] < REACH_M
            if np.count_nonzero(near) >= FEWEST_POINTS:
                plane = each.plane.transformed(frame.world_from_optical)
                self._add(plane, apply(frame.world_from_optical, each.points[near]))

    def _add(self, plane: Plane, points: np.ndarray) -> None:
        same = next((each for each in self.known if _continues(each, plane, points)), None)
        if same is None:
            if len(self.known) < MOST_SUPPORTS:
                self.known.append(_fitted(next(self._ids), plane, points, None))
            return
        outside = ~Box(same.slab.pose, same.slab.size + np.array([SPACING_M, SPACING_M, np.inf])).contains(points)
        has_risen = abs(same.plane.height(points).mean()) > CHANGED_HEIGHT_M
        if outside.mean() > CHANGED_SHARE or has_risen:
            grown = _fitted(same.id, plane, np.concatenate([points, same.points]), same.slab)
            self.known[self.known.index(same)] = grown


def _continues(known: Support, plane: Plane, points: np.ndarray) -> bool:
    if known.plane.normal @ plane.normal < PARALLEL or abs(known.plane.height(points).mean()) > SAME_PLANE_M:
        return False
    return bool(Box(known.slab.pose, known.slab.size + 2 * ADJOINING_M).contains(points).any())


def _not_seen_through(support: Support, frame: Frame) -> Support | None:
    verdict = look_up(support.points, frame.depth, frame.camera, frame.world_from_optical, 2 * POSE_ERROR_M)
    if verdict.seen_through.mean() < CHANGED_SHARE:
        return support
    left = support.points[~verdict.seen_through]
    return _fitted(support.id, support.plane, left, support.slab) if len(left) >= FEWEST_POINTS else None


def _fitted(key: int, plane: Plane, points: np.ndarray, previous: Box | None) -> Support:
    flat = points - plane.height(points)[:, None] * plane.normal
    top = upright_box(flat, plane.normal, previous)
    slab = replace(top, pose=top.pose @ shift(0, 0, -THICKNESS_M / 2), size=np.append(top.size[:2], THICKNESS_M))
    return Support(key, plane, slab, at_most(flat[thin(flat, SPACING_M)], MOST_POINTS))
