"""A track's recent poses, and its velocity."""

import math
from collections import deque

import numpy as np

from ff_ros.geometry.transforms import apply, inverted
from ff_ros.world.noise import PATIENCE_S, SIGMAS
from ff_ros.world.registration import twist_of, twisted

CLEAR_MOVE_M = 0.02  # noise matters little over so long a move, so no older pose is needed


class Motion:
    """`centre` and `radius` are the object's, in its own frame."""

    def __init__(self, centre: np.ndarray, radius: float, clock: float) -> None:
        self._centre, self._radius = centre, radius
        self._history: deque[tuple[float, np.ndarray]] = deque([(clock, np.eye(4))], maxlen=32)
        self.twist = np.zeros(6)  # a second, about the centre, in the world
        self.moved_at = -np.inf  # the last clock at which that was not zero

    @property
    def pose(self) -> np.ndarray:
        return self._history[-1][1]

    @property
    def clock(self) -> float:
        return self._history[-1][0]

    def distance(self, first: np.ndarray, second: np.ndarray) -> float:
        """About how far the surface is in one pose from where it is in the other."""
        difference = first - second
        travel, turn = math.hypot(*apply(difference, self._centre)), math.hypot(*difference[:3, :3].ravel())
        return max(travel, turn * self._radius / math.sqrt(8))

    def predicted(self, clock: float) -> np.ndarray:
        if not self.twist.any():
            return self.pose
        seconds = min(clock - self.clock, SIGMAS * PATIENCE_S)
        return twisted(self.twist * seconds, apply(self.pose, self._centre)) @ self.pose

    def velocity_at(self, point: np.ndarray) -> np.ndarray:
        """(6,): of the object's point that is there in m/s, then of its turning in rad/s."""
        linear, angular = self.twist.reshape(2, 3)
        return np.append(linear + np.cross(angular, point - apply(self.pose, self._centre)), angular)

    def add(self, clock: float, pose: np.ndarray) -> None:
        if pose is self.pose is self._history[0][1]:  # at rest, as it usually is
            self._history = deque([(clock, pose)], self._history.maxlen)
            return
        if clock == self.clock and len(self._history) > 1:
            self._history.pop()
        has_stopped = pose is self.pose and self.distance(self.predicted(clock), pose) > CLEAR_MOVE_M / 2
        recent = [entry for entry in self._history if clock - entry[0] < SIGMAS * PATIENCE_S]
        self._history = deque([self._history[-1]] if has_stopped or not recent else recent, self._history.maxlen)
        then, before = self._history[0]
        if before is not pose:
            clear = (entry for entry in reversed(self._history) if self.distance(entry[1], pose) > CLEAR_MOVE_M)
            then, before = next(clear, self._history[0])
        self.twist = np.zeros(6)
        if before is not pose and self.distance(before, pose) > CLEAR_MOVE_M / 2:
            self.twist, self.moved_at = self._between(before, pose) / max(clock - then, 1e-6), clock
        self._history.append((clock, pose))

    def stop_at(self, pose: np.ndarray) -> None:
        self._history, self.twist = deque([(self.clock, pose)], self._history.maxlen), np.zeros(6)
        self.moved_at = -np.inf

    def shift(self, motion: np.ndarray) -> None:
        """The world's frame has been corrected, which is no movement."""
        shifted = {id(pose): motion @ pose for _, pose in self._history}
        self._history = deque([(clock, shifted[id(pose)]) for clock, pose in self._history], self._history.maxlen)

    def _between(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return twist_of(after @ inverted(before), apply(before, self._centre))
