"""Things that lie in the image where it has no depth: they are clear, shiny or too near, or the camera fails."""

import numpy as np

from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.visibility import look_up
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.result import Result

NO_DEPTH_FRACTION = 0.8  # of an object's surface
AMONG_M = 0.2  # from an object. Farther holes are mostly the void beyond a table's edge
ELSEWHERE_M = 0.2  # a hole that the sensor makes by itself is gone once the camera has moved so far


def lacks_depth(surface: np.ndarray, frame: Frame) -> bool:
    seen = look_up(at_most(surface, 200), frame.depth, frame.camera, frame.world_from_optical)
    return not frame.splatted and (seen.in_view & (frame.depth[seen.pixels] == 0)).mean() > NO_DEPTH_FRACTION


class KnownWithoutDepth:
    """With no truth, these are objects that had depth before, and unknown regions that last among the objects."""

    def __init__(self) -> None:
        self._first_eyes: dict[int, np.ndarray] = {}  # by unknown region
        self._lasting: set[int] = set()

    def names_in(self, result: Result) -> list[str]:
        frame, eye = result.frame, result.frame.world_from_optical[:3, 3]
        names = [f"object {found.id}" for found in result.hidden if lacks_depth(found.cloud.points, frame)]
        self._first_eyes = {region.id: self._first_eyes.get(region.id, eye) for region in result.unknown}
        self._lasting &= self._first_eyes.keys()
        self._lasting |= {key for key, first in self._first_eyes.items() if np.linalg.norm(eye - first) > ELSEWHERE_M}
        centres = np.reshape([found.box.pose[:3, 3] for found in result.objects], (-1, 3))
        for region in (region for region in result.unknown if region.id in self._lasting):
            outside = (np.abs(apply(inverted(region.pose), centres)) - region.size / 2).clip(0)
            seen = look_up(region.pose[None, :3, 3], frame.depth, frame.camera, frame.world_from_optical)
            if seen.in_view[0] and (np.linalg.norm(outside, axis=1) < AMONG_M).any():
                names.append("something on the support")
        return names
