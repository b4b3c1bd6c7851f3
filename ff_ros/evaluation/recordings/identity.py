"""Whether objects keep their ids, and whether each one that is reported is really there."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.evaluation.truth import ON_TRUTH_M, Pairs
from ff_ros.geometry.points import at_most
from ff_ros.result import Result, SceneObject

LEAST_FRACTION = 0.5  # of a real object's measured points


class IdentityScorer:
    """Three counts over a recording.

    An id switch: a true object is paired with another id than the last time that it was paired.
    A spurious object: an id that was in sight, and was paired with no true object in most of those frames.
    A ghost: an id that was once paired, and is then kept, out of sight, where no true object is.
    """

    def __init__(self) -> None:
        self._last_ids: dict[int, int] = {}  # by true object
        self._switches = 0
        self._pairings: dict[int, int] = {}  # by id: frames in which it was paired, less those in which it was not
        self._once_paired: set[int] = set()
        self._ghosts: set[int] = set()
        self._ghost_frames = 0

    def add(self, result: Result, truths: Mapping[int, np.ndarray], pairs: Pairs) -> None:
        """`truths` are (n, 3) points on each true surface, in the result's frame."""
        paired = {key: found.id for key, found in pairs.items() if found}
        self._switches += sum(self._last_ids.get(key, given) != given for key, given in paired.items())
        self._last_ids |= paired
        self._once_paired |= set(paired.values())
        for key in (found.id for found in result.objects if found.id in result.views):  # not another camera's
            self._pairings[key] = self._pairings.get(key, 0) + (1 if key in paired.values() else -1)

        if kept := [found for found in result.hidden if found.id in self._once_paired]:
            surfaces = cKDTree(
                np.concatenate([np.zeros((0, 3)), *(at_most(points, 5000) for points in truths.values())])
            )
            ghosts = {found.id for found in kept if not _lies_on(found, surfaces)}
            self._ghosts |= ghosts
            self._ghost_frames += bool(ghosts)

    def summary(self) -> dict[str, int]:
        return {
            "id_switches": self._switches,
            "ghosts": len(self._ghosts),
            "frames_with_ghosts": self._ghost_frames,
            "spurious": sum(balance < 0 for balance in self._pairings.values()),
            "ids": len(self._pairings),
        }


def _lies_on(found: SceneObject, surfaces: cKDTree) -> bool:
    measured = at_most(found.cloud.points[found.cloud.measured], 500)
    return bool(np.isfinite(surfaces.query(measured, distance_upper_bound=ON_TRUTH_M)[0]).mean() > LEAST_FRACTION)
