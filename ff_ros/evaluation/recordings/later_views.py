"""Scoring completions against what later views measured, for recordings with no ground truth."""

from dataclasses import dataclass, replace

import numpy as np

from ff_ros.completion.agreement import agreement, newly_measured, seen_through_fraction
from ff_ros.evaluation.baselines import surfaces_by_method
from ff_ros.evaluation.checks import Check
from ff_ros.evaluation.tally import Means
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import unit
from ff_ros.result import Result, SceneObject
from ff_ros.world.observation import View

LATER_ANGLE = np.cos(np.radians(25))  # round the object, for a view to show enough that is new
PROBES = 2000
DIRECTION_STEP = 0.05  # radians
# Of the later view's points. Less is mostly noise, and a view that repeats would in time be checked on its worst noise.
LEAST_NEW, LEAST_NEW_IN_REPEAT = 0.03, 0.2
# An object that was out of sight has moved if more of its measured points are seen through, or it is farther off.
MOVED_FRACTION, MOVED_M = 0.15, 0.02


@dataclass
class _Earlier:
    found: SceneObject
    support: Plane | None
    sensor: np.ndarray
    was_hidden: bool = False  # since


class LaterViewScorer:
    """A completion is held until the camera has gone 25 degrees round its object, checked, and replaced.

    Where an object that was watched standing still disagrees with its earlier view, the fault is ours or the camera's.
    """

    def __init__(self) -> None:
        self.means = Means()
        self._held: dict[int, _Earlier] = {}
        self._directions: dict[int, set[tuple[int, ...]]] = {}  # from which each object has been seen

    def add(self, result: Result) -> list[Check]:
        still = {found.id for found in result.objects + result.hidden if not found.velocity.any()}
        self._held = {key: held for key, held in self._held.items() if key in still}
        self._directions = {key: self._directions.get(key, set()) for key in still}
        for found in (found for found in result.hidden if found.id in self._held):
            self._held[found.id].was_hidden = True
        if result.frame.world_from_sensor is None:
            return []
        sensor, checks = result.frame.world_from_optical[:3, 3], []
        for found in (found for found in result.objects if found.id in still and found.id in result.views):
            now = _Earlier(found, result.support, sensor)
            earlier, centre = self._held.setdefault(found.id, now), found.box.pose[:3, 3]
            direction = tuple(np.rint(unit(sensor - centre) / DIRECTION_STEP).astype(int))
            least_new = LEAST_NEW_IN_REPEAT if direction in self._directions[found.id] else LEAST_NEW
            self._directions[found.id].add(direction)
            if unit(sensor - centre) @ unit(earlier.sensor - centre) > LATER_ANGLE:
                continue
            if earlier.was_hidden and _has_moved(earlier.found, found, result.views[found.id]):
                self._held[found.id] = now
            elif check := self._check(earlier, result.views[found.id], least_new):
                checks.append(check)
                self._held[found.id] = now
        return checks

    def _check(self, earlier: _Earlier, view: View, least_new: float) -> Check | None:
        """None while the view shows too little that is new."""
        probes = at_most(view.points, PROBES)
        new = newly_measured(_measured(earlier.found), replace(view, points=probes))
        if new is None or len(new) < least_new * len(probes):
            return None
        scores = {
            name: agreement(points, view, new)
            for name, points in surfaces_by_method(earlier.found, earlier.support).items()
        }
        for method, score in scores.items():
            self.means.add(method, {"precision": score.precision, "recall": score.recall, "f1": score.f1})
        return Check(earlier.found, scores["completed"].f1, new)


def _has_moved(earlier: SceneObject, now: SceneObject, view: View) -> bool:
    distance = np.linalg.norm(now.box.pose[:3, 3] - earlier.box.pose[:3, 3])
    return bool(distance > MOVED_M) or seen_through_fraction(_measured(earlier), view) > MOVED_FRACTION


def _measured(found: SceneObject) -> np.ndarray:
    return found.cloud.points[found.cloud.measured]
