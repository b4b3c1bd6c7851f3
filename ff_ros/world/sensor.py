"""One camera over time: its clock, and a Kalman filter of its pose's error.

The error has three parts. The wobble, as from calibration, stays within `pose_error` and changes as the camera moves.
Odometry's drift adds up. Latency misplaces the camera along its velocity.

Twists are about the camera, so a radian counts as a metre: what it does to a point one metre away.
"""

import numpy as np

from ff_ros.geometry.frame import Frame
from ff_ros.geometry.transform_tree import JUMP_BACK_S
from ff_ros.geometry.transforms import inverted
from ff_ros.world.noise import DRIFT, LATENCY_S, PATIENCE_S, REACH_M, SIGMAS
from ff_ros.world.registration import twist_of, twisted

USUAL_PERIOD_S = 1 / 30  # assumed where stamps do not advance
FASTEST = np.repeat([2.0, 5.0], 3)  # m/s and rad/s
LIVE_S = 1.0  # a camera that has been silent for longer, and for several of its periods, no longer sees anything
ALONG_FLOOR = np.array([1, 1, 0.03, 0.03, 0.03, 0.25])  # of the drift's variance


class Sensor:
    def __init__(self, frame: Frame, clock: float, stamp: float, pose_error: float) -> None:
        """`clock` is the world's, at its last frame's `stamp`."""
        self.name = frame.sensor_name
        self.clock = clock  # the world's, at its last frame
        self.period = USUAL_PERIOD_S  # between its last two frames
        self.in_sight: set[int] = set()
        self.located = self.last_located = self._reported = frame.world_from_optical
        self.velocity = np.zeros(6)
        self._stamp = stamp if abs(frame.stamp - stamp) < LIVE_S else frame.stamp
        self._drifted, self._wobble, self._latency = np.eye(4), np.zeros(6), 0.0  # as they are estimated
        self._covariance = np.diag([pose_error**2] * 12 + [LATENCY_S**2])  # of wobble, drift and latency
        self._jitter = np.zeros((6, 6))  # of an error that is this frame's alone
        self._drift = 0.0  # the sigma of what has added up since it last recognised an object
        self._milestone, self._travelled_at = self._reported, -np.inf

    def has_jumped_back(self, frame: Frame) -> bool:
        return frame.stamp < self._stamp - JUMP_BACK_S

    def is_live(self, clock: float) -> bool:
        return clock - self.clock < max(LIVE_S, SIGMAS * self.period)

    def advance(self, frame: Frame, clock: float, pose_error: float) -> None:
        """Move on to the frame. `clock` is the world's, which never runs back, though stamps may."""
        self.period = frame.stamp - self._stamp if frame.stamp > self._stamp else USUAL_PERIOD_S
        self.clock, self._stamp = max(self.clock + self.period, clock + 1e-6), frame.stamp
        pose, before, self.last_located = frame.world_from_optical, self._reported, self.located
        step, travel = (twist_of(pose @ inverted(then), pose[:3, 3]) for then in (before, self._milestone))
        self._reported, drift = pose, self._drift
        if np.linalg.norm(travel) > SIGMAS * pose_error:  # a pose that only trembles goes nowhere
            self._milestone, self._travelled_at = pose, self.clock
            drift = min(drift + DRIFT * float(np.linalg.norm(travel[:3])), REACH_M / SIGMAS)

        # A camera that looks only now and then, or seems to leap, has no speed that its frames would show.
        is_gliding = self.is_travelling and self.period < PATIENCE_S and np.linalg.norm(step / FASTEST) < self.period
        before, self.velocity = self.velocity, step / max(self.period, LATENCY_S) * is_gliding
        # Latency acts on the speed at the frame, which the last step gives only roughly.
        roughness = np.sum((self.velocity - before) ** 2) * np.eye(6) + np.outer(self.velocity, self.velocity)
        self._jitter = roughness * (LATENCY_S / 2) ** 2

        kept = np.exp(-(step @ step) / (2 * pose_error**2 + 1e-12))  # a pose that is unchanged has made no new error
        decay = np.repeat([kept, 1, 1], [6, 6, 1])
        growth = [*[pose_error**2 * (1 - kept**2)] * 6, *(drift**2 - self._drift**2) * ALONG_FLOOR, 0]
        self._covariance = self._covariance * np.outer(decay, decay) + np.diag(growth)
        self._wobble, self._drift = kept * self._wobble, drift
        self.located = self.expected

    @property
    def is_travelling(self) -> bool:
        return self.clock - self._travelled_at < PATIENCE_S

    @property
    def bias(self) -> np.ndarray:
        """The correction that would be left if the camera stopped."""
        return twisted(self._wobble, (self._drifted @ self._reported)[:3, 3]) @ self._drifted

    @property
    def expected(self) -> np.ndarray:
        """world_from_optical, less the errors that are known."""
        pose = self.bias @ self._reported
        return twisted(self._latency * self.velocity, pose[:3, 3]) @ pose

    @property
    def covariance(self) -> np.ndarray:
        """(6, 6) of the twist that takes `expected` to the true pose."""
        return self._effects @ self._covariance @ self._effects.T + self._jitter + 1e-10 * np.eye(6)

    @property
    def _effects(self) -> np.ndarray:
        return np.column_stack([np.eye(6), np.eye(6), self.velocity])

    def correct(self, correction: np.ndarray, covariance: np.ndarray) -> None:
        """Share a correction of `expected` out among its causes. `covariance` is that of the error that is left."""
        self.located = correction @ self.expected
        eye, prior = self.expected[:3, 3], self.covariance
        gain = np.linalg.solve(prior, self._effects @ self._covariance).T
        twist = twist_of(correction, eye)
        change = gain @ (twist - covariance @ np.linalg.solve(prior, twist))  # only what was measured is learned
        self._wobble, self._latency = self._wobble + change[:6], self._latency + change[12]
        self._drifted = twisted(change[6:12], eye) @ self._drifted
        self._covariance -= gain @ (prior - covariance) @ gain.T
        self._drift *= np.sqrt(np.trace(covariance[:2, :2]) / np.trace(prior[:2, :2]))

    def undo_step(self) -> None:
        """The reported pose has jumped, and the camera has stayed where it was."""
        self.velocity, self._jitter = np.zeros(6), np.zeros((6, 6))
        self._drifted = self.last_located @ inverted(self.expected) @ self._drifted

    def shift(self, motion: np.ndarray) -> None:
        """Move with the world's frame."""
        self._drifted, self.located = motion @ self._drifted, motion @ self.located
        self.last_located = motion @ self.last_located
