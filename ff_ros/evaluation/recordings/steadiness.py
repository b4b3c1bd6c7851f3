"""Id changes and jitter, which need no ground truth."""

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.evaluation.truth import ON_TRUTH_M
from ff_ros.geometry.points import at_most
from ff_ros.result import Result, SceneObject

SAME_FRACTION = 0.5  # of a new id's pixels or measured points


class Steadiness:
    """An id has changed where a new one appears in the place of one that is no longer in sight.

    The place is in the image or in space: the first holds when the camera's pose is wrong, and the second when the
    camera has moved.
    """

    def __init__(self) -> None:
        self._known: dict[int, SceneObject] = {}  # as of the last result
        self._seen_ids: set[int] = set()
        self._id_images: dict[str, np.ndarray] = {}  # each camera's last

    def add(self, result: Result) -> tuple[dict[int, int], dict[int, float]]:
        """The id that each new one replaces, and by id how far each still object's centre has moved, in mm."""
        in_sight = {found.id for found in result.objects}
        gone = [found for key, found in self._known.items() if key not in in_sight]
        replaced, jitter = {}, {}
        for found in (found for found in result.objects if found.id in result.views):
            if found.id not in self._seen_ids and (earlier := self._in_place_of(found, gone, result)):
                replaced[found.id] = earlier
            before = self._known.get(found.id)
            if before and not (before.velocity.any() or found.velocity.any()):
                jitter[found.id] = 1000 * float(np.linalg.norm(found.box.pose[:3, 3] - before.box.pose[:3, 3]))
        self._seen_ids |= in_sight
        self._known = {found.id: found for found in result.objects + result.hidden}
        self._id_images[result.frame.sensor_name] = result.id_image
        return replaced, jitter

    def _in_place_of(self, found: SceneObject, gone: list[SceneObject], result: Result) -> int | None:
        measured, mask = at_most(found.cloud.points[found.cloud.measured], 300), result.id_image == found.id
        last_ids = self._id_images.get(result.frame.sensor_name, np.zeros(0))
        for earlier in gone:
            if last_ids.shape == mask.shape and (last_ids[mask] == earlier.id).mean() > SAME_FRACTION:
                return earlier.id
            if np.linalg.norm(earlier.box.pose[:3, 3] - found.box.pose[:3, 3]) < earlier.box.size.max():
                distances = cKDTree(at_most(earlier.cloud.points, 5000)).query(measured)[0]
                if (distances < ON_TRUTH_M).mean() > SAME_FRACTION:
                    return earlier.id
        return None
