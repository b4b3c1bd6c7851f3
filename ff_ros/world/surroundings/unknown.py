"""Unknown regions over time. Whatever stands in a hole has its foot there, so only measuring that place clears it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from ff_ros.geometry.box import Box, upright_box
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.visibility import look_up
from ff_ros.geometry.points import at_most, bounds, thin
from ff_ros.world.tracking.registration import POSE_ERROR_M

ASSUMED_HEIGHT_M = 0.2
SPACING_M = 0.005
MOST_POINTS = 2000
FEWEST_POINTS = 6  # 1.5 square centimetres
CHANGED_SHARE = 0.1  # of its points, for a box to be fitted again
MOST_REGIONS = 256


@dataclass(frozen=True, eq=False)
class UnknownRegion(Box):
    id: int
    foot: np.ndarray = field(repr=False)  # (n, 3) on the support, where no depth has come from


class UnknownRegions:
    def __init__(self) -> None:
        self.known: list[UnknownRegion] = []
        self._ids: Iterator[int] = count(1)

    def update(self, frame: Frame, holes: list[np.ndarray], up: np.ndarray | None) -> None:
        """`holes` are this frame's, each as points on a support whose normal is `up`."""
        self.known = [kept for each in self.known if (kept := _still_unmeasured(each, frame))]
        for foot in holes:
            assert up is not None
            self._add(foot, up)

    def _add(self, foot: np.ndarray, up: np.ndarray) -> None:
        low, high = bounds(foot)
        centre, radius = ((low + high) / 2).tolist(), math.dist(low, high) / 2
        for index, region in enumerate(self.known):
            reach = radius + math.hypot(*region.size) / 2 + 2 * POSE_ERROR_M
            if math.dist(centre, region.pose[:3, 3]) > reach:
                continue
            inside = Box(region.pose, region.size + 2 * POSE_ERROR_M).contains(foot).mean()
            if inside > CHANGED_SHARE:
                if inside < 1 - CHANGED_SHARE:
                    self.known[index] = _over(region.id, np.concatenate([foot, region.foot]), up, region)
                return
        if len(self.known) < MOST_REGIONS:
            self.known.append(_over(next(self._ids), foot, up, None))


def _still_unmeasured(region: UnknownRegion, frame: Frame) -> UnknownRegion | None:
    verdict = look_up(region.foot, frame.depth, frame.camera, frame.world_from_optical, POSE_ERROR_M)
    left = region.foot[~(verdict.on_surface | verdict.seen_through)]
    if len(left) > (1 - CHANGED_SHARE) * len(region.foot):
        return region
    return _over(region.id, left, region.pose[:3, 2], region) if len(left) >= FEWEST_POINTS else None


def _over(key: int, foot: np.ndarray, up: np.ndarray, previous: Box | None) -> UnknownRegion:
    box = upright_box(np.concatenate([foot, foot + ASSUMED_HEIGHT_M * up]), up, previous)
    return UnknownRegion(box.pose, box.size, key, at_most(foot[thin(foot, SPACING_M)], MOST_POINTS))
