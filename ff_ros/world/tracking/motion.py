"""A body's recent poses as one camera measured them, and its velocity."""

import math
from collections import deque

import numpy as np
from scipy.spatial.transform import Rotation

from ff_ros.geometry.transforms import apply, rigid, rotation_of
from ff_ros.geometry.vectors import compiled, dot, moved

REMEMBERED = 10
CLEAR_MOVE_M = 0.02  # pose error matters little over so long a move, so no older pose is needed
LONGEST_PREDICTION = 3.0  # times the span that the velocity was measured over


class Motion:
    """`centre` and `radius` are the body's, in its own frame."""

    def __init__(self, centre: np.ndarray, radius: float) -> None:
        self._centre, self._radius = centre, radius
        self._poses: deque[tuple[float, np.ndarray]] = deque(maxlen=REMEMBERED)
        self.velocity = np.zeros(6)  # of the centre in m/s, then a rotation vector a second, both in the world
        self._expected = self.velocity  # the same, or a guess until there are two poses
        self._span_s = 0.0
        self._prediction = np.nan, np.eye(4)  # the last that was asked for, with its clock

    @property
    def pose(self) -> np.ndarray:
        return self._poses[-1][1]

    @property
    def centre(self) -> np.ndarray:
        return apply(self.pose, self._centre)

    @property
    def seen_at(self) -> float:
        return self._poses[-1][0]

    def distance(self, first: np.ndarray, second: np.ndarray) -> float:
        """About how far the body's surface is in one pose from where it is in the other."""
        return _distance(np.ascontiguousarray(first - second), self._centre, self._radius)

    def predicted(self, clock: float) -> np.ndarray:
        if not self._expected.any():
            return self.pose
        if self._prediction[0] != clock:
            seconds = min(clock - self.seen_at, LONGEST_PREDICTION * self._span_s)
            turn, centre = rotation_of(self._expected[3:] * seconds), self.centre
            self._prediction = clock, rigid(turn, centre + self._expected[:3] * seconds - turn @ centre) @ self.pose
        return self._prediction[1]

    def add(self, clock: float, pose: np.ndarray) -> None:
        if self._poses and self._has_stopped(clock, pose):
            self._poses = deque([self._poses[-1]], REMEMBERED)  # older poses would mislead
        baseline = next((each for each in reversed(self._poses) if self.distance(each[1], pose) > CLEAR_MOVE_M), None)
        if self._poses:
            then, before = baseline or self._poses[0]
            self._span_s = clock - then
            self.velocity = self._expected = self._twist(before, pose) / self._span_s
        self._poses.append((clock, pose))
        self._prediction = np.nan, pose

    def adopt(self, other: "Motion") -> None:
        """Expect the speed of a neighbour, as on a conveyor."""
        self._expected, self._span_s = np.append(other.velocity[:3], np.zeros(3)), other._span_s

    def _has_stopped(self, clock: float, pose: np.ndarray) -> bool:
        return self.distance(self.predicted(clock), pose) > self.distance(self.pose, pose) + CLEAR_MOVE_M / 2

    def _twist(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        if before is after:
            return np.zeros(6)
        turn = Rotation.from_matrix(after[:3, :3] @ before[:3, :3].T).as_rotvec()
        return np.append(apply(after, self._centre) - apply(before, self._centre), turn)


@compiled
def _distance(difference: np.ndarray, centre: np.ndarray, radius: float) -> float:
    """From the difference of two poses' matrices."""
    travel = moved(difference, centre[0], centre[1], centre[2])
    turn = math.sqrt((difference[:3, :3] ** 2).sum() / 2)
    return max(math.sqrt(dot(travel, travel)), turn * radius / 2)
