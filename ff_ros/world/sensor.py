"""One camera over time: its clock, how its reported pose moves, and how wrong that pose may be."""

from collections import deque

import numpy as np

from ff_ros.geometry.frame import Frame
from ff_ros.geometry.transform_tree import JUMP_BACK_S
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.world.noise import DRIFT, LATENCY_S, PATIENCE_S, REACH_M, SIGMAS
from ff_ros.world.registration import twist_of, twisted

USUAL_PERIOD_S = 1 / 30  # assumed where stamps do not advance
JITTER = 0.4  # the sigma of one stamp about its camera's latency, as a fraction of LATENCY_S
FASTEST = np.repeat([2.0, 5.0], 3)  # m/s and rad/s
LIVE_S = 1.0  # a camera that has been silent for longer, and for several of its periods, no longer sees anything


class Sensor:
    """Twists are about the camera, so a radian counts as a metre: what it does to a point one metre away."""

    def __init__(self, frame: Frame, clock: float, stamp: float) -> None:
        """`clock` is the world's, at its last frame's `stamp`."""
        self.name = frame.sensor_name
        self.clock = clock  # the world's, at its last frame
        self.period = USUAL_PERIOD_S  # between its last two frames
        self.reported = frame.world_from_optical
        self.located: np.ndarray | None = None  # where its last frame was found to be
        self.bias = np.eye(4)  # the part of the last correction that latency did not explain
        self.wander = np.zeros(3)  # the recent corrections, summed. A bounded error cannot keep adding to it
        self.drift = 0.0  # the sigma of odometry's error since it last recognised an object
        self._latency, self._latency_variance = 0.0, 1.0  # as it has been learned, in LATENCY_S
        self.in_sight: set[int] = set()
        self._stamp = stamp if abs(frame.stamp - stamp) < LIVE_S else frame.stamp
        self._steps = deque([np.zeros(6)] * 2, maxlen=2)  # of the reported pose, the last one last

    def has_jumped_back(self, frame: Frame) -> bool:
        return frame.stamp < self._stamp - JUMP_BACK_S

    def advance(self, frame: Frame, clock: float) -> None:
        """Move on to the frame. `clock` is the world's, which never runs back, though stamps may."""
        self.period = frame.stamp - self._stamp if frame.stamp > self._stamp else USUAL_PERIOD_S
        self.clock, self._stamp = max(self.clock + self.period, clock + 1e-6), frame.stamp
        self.wander = self.wander * np.exp(-self.period / LIVE_S)
        before, self.reported = self.reported, frame.world_from_optical
        self._steps.append(twist_of(self.reported @ inverted(before), self.reported[:3, 3]))
        self.drift = min(self.drift + DRIFT * float(np.linalg.norm(self._steps[-1][:3])), REACH_M / SIGMAS)

    def is_live(self, clock: float) -> bool:
        return clock - self.clock < max(LIVE_S, SIGMAS * self.period)

    @property
    def expected(self) -> np.ndarray:
        """world_from_optical, less the errors that are known."""
        return self.bias @ twisted(self._latency * self._lag_of(self._steps[-1]), self.reported[:3, 3]) @ self.reported

    @property
    def lag(self) -> np.ndarray:
        """The twist (6,) by which one sigma of the latency that is not known misplaces it."""
        return self._lag_of(self._steps[-1]) * np.sqrt(self._latency_variance + JITTER**2)

    def lag_in(self, twist: np.ndarray, sigma: float) -> float:
        """How many times `lag` a correction likely holds, if its other errors have that sigma."""
        return float(np.clip(self.lag @ twist / (self.lag @ self.lag + sigma**2), -SIGMAS, SIGMAS))

    def learn(self, twist: np.ndarray, sigma: float) -> None:
        """From a correction that known objects bear out: a Kalman update of the latency, and the end of the drift."""
        spread = np.sqrt(self._latency_variance + JITTER**2)
        change, gain = self.lag_in(twist, sigma), self.lag_in(self.lag, sigma)
        if gain > 0.5:  # a slighter step may itself be the pose's noise, which would pass for latency
            self._latency += change * self._latency_variance / spread
            self._latency_variance *= 1 - gain * self._latency_variance / spread**2
        self.drift = 0.0

    def blur(self, point: np.ndarray) -> float:
        """By how many metres that misplaces the point."""
        fraction = np.linalg.norm(self.lag) / (np.linalg.norm(self._steps[-1]) + 1e-12)
        return float(fraction * np.linalg.norm(apply(twisted(self._steps[-1], self.reported[:3, 3]), point) - point))

    def _lag_of(self, step: np.ndarray) -> np.ndarray:
        """A camera that looks only now and then, or seems to leap, has no speed that its frames would show."""
        is_gliding = self.period < PATIENCE_S and np.linalg.norm(step / FASTEST) < self.period
        return step * LATENCY_S / max(self.period, LATENCY_S) * is_gliding

    def sigma(self, pose_error: float) -> float:
        """Of its error in any direction, beyond `bias`. A pose that has not changed has made no new error."""
        if self.located is None:
            return 2 * pose_error  # both its own, and that of the camera that saw things before
        moved = max(float(np.linalg.norm(step)) for step in self._steps)
        # Latency acts on the speed at the frame, which the last step gives only roughly.
        jerk = float(np.linalg.norm(self._lag_of(self._steps[1] - self._steps[0])))
        return min(moved, np.sqrt(2) * pose_error) + jerk / 2
