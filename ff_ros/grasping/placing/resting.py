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

    @property
    def tipping_angle(self) -> float:
        return float(np.arctan2(self.margin, self.height))


def rests_of(points: np.ndarray, present_up: np.ndarray | None) -> list[Rest]:
    """`points` (n, 3) of the surface, about the centre of mass. A way that it is seen to stand comes first."""
    hull = ConvexHull(points)
    a, b, c = points[hull.simplices.T]
    ups = [] if present_up is None else [present_up]
    for face in np.argsort(-np.linalg.norm(np.cross(b - a, c - a), axis=1)):
        if len(ups) < FACES_TRIED and all(-hull.equations[face, :3] @ up < SAME_WAY for up in ups):
            ups.append(-hull.equations[face, :3])
    rests = (_rest_on(points, up) for up in ups)
    return [rest for rest in rests if rest.tipping_angle > LEAST_TIPPING_ANGLE][:MOST_RESTS]


def _rest_on(points: np.ndarray, up: np.ndarray) -> Rest:
    local = points @ axes_about(up, (0, 1, 0))
    height = -float(local[:, 2].min())
    try:
        margin = -float(ConvexHull(local[local[:, 2] < TOUCHING_M - height, :2]).equations[:, 2].max())
    except QhullError:  # it would stand on a point or a line
        margin = 0.0
    return Rest(up, height, margin)
