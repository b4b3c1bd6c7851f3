"""A track's recent poses, and its velocity."""

import math
from collections import deque

import numpy as np

from ff_ros.geometry.transforms import apply, inverted
from ff_ros.world.noise import PATIENCE_S, SIGMAS
from ff_ros.world.registration import twist_of, twisted
from ff_ros.world.sensor import USUAL_PERIOD_S

MOST_POSES = 32
CLEAR_MOVE_M = 0.02  # noise matters little over so long a move, so no older pose is needed


class Motion:
    """`centre` and `radius` are the object's, in its own frame."""

    def __init__(self, centre: np.ndarray, radius: float, clock: float, camera: str) -> None:
        self._centre, self._radius = centre, radius
        self.clock, self.pose = clock, np.eye(4)
        self.twist = np.zeros(6)  # a second, about the centre, in the world
        self.moved_at = -np.inf  # the last clock at which that was not zero
        # By camera, since a small disagreement between two cameras is no movement:
        self._histories = {camera: deque([(clock, self.pose)], MOST_POSES)}  # clocks and poses
        self._speeds: dict[str, float] = {}

    def distance(self, first: np.ndarray, second: np.ndarray) -> float:
        """About how far the surface is in one pose from where it is in the other."""
        if first is second:
            return 0.0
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

    def add(self, clock: float, pose: np.ndarray, camera: str) -> None:
        """The velocity is taken since the latest pose from which the object has clearly moved, or should have."""
        history = self._histories.setdefault(camera, deque([(clock, pose)], MOST_POSES))
        if clock == history[-1][0] and len(history) > 1:
            history.pop()
        speed = self._speeds.get(camera, 0.0)
        while len(history) > 1:
            then, before = history[1]
            travel = max(self.distance(before, pose), speed * (clock - then))
            if travel < CLEAR_MOVE_M and clock - then < SIGMAS * PATIENCE_S:
                break
            history.popleft()
        then, before = history[0]
        self.clock, self.pose, self.twist = clock, pose, np.zeros(6)
        if self.distance(before, pose) > CLEAR_MOVE_M / 2:
            change = twist_of(pose @ inverted(before), apply(before, self._centre))
            self.twist, self.moved_at = change / max(clock - then, USUAL_PERIOD_S), clock
        elif speed:
            history.clear()
        history.append((clock, pose))
        self._speeds[camera] = math.hypot(*self.twist[:3])

    def stop_at(self, pose: np.ndarray) -> None:
        self.pose, self.twist, self.moved_at, self._histories = pose, np.zeros(6), -np.inf, {}

    def shift(self, motion: np.ndarray) -> None:
        """The world's frame has been corrected, which is no movement."""
        self.pose = motion @ self.pose
        for history in self._histories.values():
            for index, (clock, pose) in enumerate(list(history)):
                history[index] = clock, motion @ pose
