"""The ways in which a shape can stand on a level surface."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from ff_ros.geometry.transforms import axes_about

TOUCHING_M = 0.002  # points this near the surface bear the weight
SAME_WAY = np.cos(np.radians(20))
LEAST_TIPPING_ANGLE = np.radians(6)
FACES_TRIED, MOST_RESTS = 24, 6


class Rest(NamedTuple):
    up: np.ndarray  # the direction, as the shape lies now, that would then point up
    height: float  # of the centre of mass
    margin: float  # from under that centre to the edge of the foot
    is_present: bool = False  # it is seen to stand so, which outweighs any guess at its underside

    @property
    def tipping_angle(self) -> float:
        return float(np.arctan2(self.margin, self.height))


def rests_of(points: np.ndarray, present_up: np.ndarray | None) -> list[Rest]:
    """`points` (n, 3) of the surface, about the centre of mass. The way that it is seen to stand is always one."""
    hull = ConvexHull(points)
    a, b, c = points[hull.simplices.T]
    present = [] if present_up is None else [_rest_on(points, present_up)._replace(is_present=True)]
    ups = [rest.up for rest in present]
    for face in np.argsort(-np.linalg.norm(np.cross(b - a, c - a), axis=1)):
        if len(ups) < FACES_TRIED and all(-hull.equations[face, :3] @ up < SAME_WAY for up in ups):
            ups.append(-hull.equations[face, :3])
    others = (_rest_on(points, up) for up in ups[len(present) :])
    return [*present, *(rest for rest in others if rest.tipping_angle > LEAST_TIPPING_ANGLE)][:MOST_RESTS]


def _rest_on(points: np.ndarray, up: np.ndarray) -> Rest:
    local = points @ axes_about(up, (0, 1, 0))
    height = -float(local[:, 2].min())
    try:
        margin = -float(ConvexHull(local[local[:, 2] < TOUCHING_M - height, :2]).equations[:, 2].max())
    except QhullError:  # it would stand on a point or a line
        margin = 0.0
    return Rest(up, height, margin)
