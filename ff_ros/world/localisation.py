"""The camera is the first suspect: a frame is registered to all that is known before anything is said to have moved."""

from dataclasses import dataclass, replace

import numpy as np

from ff_ros.geometry.points import at_most, fraction_of
from ff_ros.geometry.transforms import apply, inverted, shift
from ff_ros.world.likelihood import OVERLAP, Evidence, compare
from ff_ros.world.noise import REACH_M, SIGMAS
from ff_ros.world.registration import Pairing, register, twist_of, twisted
from ff_ros.world.sensor import Sensor
from ff_ros.world.snapshot import BACKGROUND, SUPPORT, Snapshot
from ff_ros.world.surfels import PROBES, Surfels

LANDMARK_NATS = 8.0  # the evidence of an object that matches exactly
REFINED = 3  # of the hypotheses


@dataclass(frozen=True)
class Landmark:
    """Something that stood still."""

    surfels: Surfels
    is_object: bool = True


@dataclass(frozen=True)
class Fix:
    correction: np.ndarray  # takes the snapshot to where the camera really was
    lasting: np.ndarray  # the part of that which latency does not explain
    sigma: float  # metres, of what error may be left


def locate(snapshot: Snapshot, sensor: Sensor, landmarks: list[Landmark], sigma: float, bound: float) -> Fix:
    """`sigma` is that of the new error, and `bound` that of all recent ones together, apart from latency and drift."""
    if not any(len(landmark.surfels) for landmark in landmarks):
        sensor.drift = 0.0
        return Fix(np.eye(4), np.eye(4), 0.0)
    search = _Search(snapshot, sensor, landmarks, sigma, bound)
    best = search.refined(np.eye(4))
    if search.is_jump(best) or not search.explains_all(best) or search.posterior(best) == -np.inf:
        starts = [twisted(sigmas * sensor.lag, search.eye) for sigmas in (-2, -1, 1)] + search.shifts()
        starts.append(search.unmoved)
        starts.sort(key=lambda start: search.posterior(start, slack=search.coarse), reverse=True)
        best = max([best, *map(search.refined, starts[:REFINED])], key=search.posterior)
    if search.posterior(best) < search.posterior(np.eye(4)) + 1:  # within the noise
        best = np.eye(4)
    twist, sigma_left = twist_of(best, search.eye), search.sigma_left(best)
    is_jump = search.is_jump(best)
    besides_lag = REACH_M if is_jump else float(np.hypot(search.coarse / 2, sensor.drift))
    lasting = twist - sensor.lag * sensor.lag_in(twist, besides_lag)
    is_odometry = is_jump or np.linalg.norm(lasting) > SIGMAS * bound
    sensor.wander = np.zeros(3) if is_odometry else sensor.wander + lasting[:3]
    if sigma_left < search.coarse / 2:
        sensor.learn(twist, besides_lag)
    return Fix(best, twisted(lasting, search.eye), sigma_left)


class _Search:
    """Among corrections of one snapshot's pose."""

    def __init__(
        self, snapshot: Snapshot, sensor: Sensor, landmarks: list[Landmark], sigma: float, bound: float
    ) -> None:
        self._snapshot, self._lag, self._sigma = snapshot, sensor.lag, sigma
        last = snapshot.image.world_from_optical if sensor.located is None else sensor.located
        self.unmoved = last @ inverted(snapshot.image.world_from_optical)  # if only the reported pose has moved
        self._wander, self._bound, self._drift = sensor.wander, max(bound, sigma), sensor.drift
        self.eye = snapshot.image.eye
        self._spread = float(np.hypot(sigma, np.linalg.norm(sensor.lag)))
        self._landmarks = [near for near in map(self._near_view, landmarks) if self._is_usable(near)]
        self._found: dict[tuple[bytes, float], list[tuple[Landmark, Evidence]]] = {}
        self._objects = [landmark for landmark in self._landmarks if landmark.is_object]
        self._ahead = apply(snapshot.image.world_from_optical, np.eye(3)[2])  # a metre in front of the camera
        self.coarse = 2 * float(snapshot.image.tolerance_at(self._ahead))

    def _near_view(self, landmark: Landmark) -> Landmark:
        """An object less its far side, or a sample of the background's part that is in view."""
        if landmark.is_object:
            cosines = landmark.surfels.facing(self._snapshot.image)
            return replace(landmark, surfels=landmark.surfels[cosines >= min(np.median(cosines), 0)])
        in_view = np.flatnonzero(self._snapshot.image.look_up(landmark.surfels.points).in_view)
        return replace(landmark, surfels=landmark.surfels[at_most(in_view, 2 * PROBES)])

    def _is_usable(self, landmark: Landmark) -> bool:
        is_held = landmark.is_object and compare(landmark.surfels, self._snapshot).is_by_robot
        return len(landmark.surfels) > 0 and not is_held

    def information(self, drift: float) -> np.ndarray:
        variances = self._sigma**2 + np.array([drift**2, drift**2, 0, 0, 0, 0])  # a base drifts along the floor
        return np.linalg.inv(np.diag(variances) + np.outer(self._lag, self._lag))

    def _evidence(self, correction: np.ndarray, slack: float = 0.0) -> list[tuple[Landmark, Evidence]]:
        if (key := (correction.tobytes(), slack)) not in self._found:
            snapshot = replace(self._snapshot, image=self._snapshot.image.transformed(correction))
            self._found[key] = [
                (mark, compare(mark.surfels, snapshot, slack, mark.is_object)) for mark in self._landmarks
            ]
        return self._found[key]

    def posterior(self, correction: np.ndarray, slack: float = 0.0) -> float:
        """In nats. What the pose's error cannot account for is the objects' own move, as on a belt."""
        total, drift = 0.0, 0.0
        for landmark, evidence in self._evidence(correction, slack):
            total += LANDMARK_NATS * max(evidence.score, -0.5)
            if landmark.is_object and evidence.is_sound:  # the more things agree, the more drift is believed
                drift += self._drift
        twist = twist_of(correction, self.eye)
        squared = float(twist @ self.information(drift) @ twist)
        if self.is_jump(correction):
            return total - min(squared, SIGMAS**2) / 2
        wander = np.linalg.norm(self._wander + twist[:3]) - SIGMAS * np.linalg.norm([self._bound, drift, *self._lag])
        is_possible = squared <= SIGMAS**2 and (wander < 0 or not twist.any())
        return total - squared / 2 if is_possible or slack else -np.inf

    def is_jump(self, correction: np.ndarray) -> bool:
        """Whether it undoes the whole step of the reported pose, as after a jump in odometry."""
        ahead = self._ahead
        left, step = np.linalg.norm(apply(correction, ahead) - [apply(self.unmoved, ahead), ahead], axis=1)
        return bool(left < 2 * self.coarse < step < REACH_M)

    def refined(self, start: np.ndarray) -> np.ndarray:
        """Moving the landmarks onto the image is the inverse of moving the camera."""
        image, labels = self._snapshot.image, self._snapshot.labels
        world_from_start = inverted(start)

        def pairings(motion: np.ndarray) -> list[Pairing]:
            found = [Pairing(landmark.surfels.transformed(motion), image, labels) for landmark in self._landmarks]
            return [
                pairing if landmark.is_object else replace(pairing, wanted=(SUPPORT, BACKGROUND))
                for pairing, landmark in zip(found, self._landmarks, strict=True)
            ]

        gate = min(SIGMAS * self._spread, SIGMAS * self.coarse)
        return inverted(register(pairings, world_from_start, self.eye, self.information(0.0), gate))

    def explains_all(self, correction: np.ndarray) -> bool:
        """Whether the background matches, no object is contradicted, and each mask shows one."""
        shown = set()
        for landmark, evidence in self._evidence(correction):
            if not evidence.is_sound and (fraction_of(evidence.seen_through) > OVERLAP or not landmark.is_object):
                return False
            shown.add(evidence.main_label)
        return self._snapshot.segments.keys() <= shown

    def shifts(self) -> list[np.ndarray]:
        """Those that lay a mask onto an object within reach of it."""
        shifts, drift = [], self._drift * len(self._objects)
        for landmark in self._objects:
            middle = landmark.surfels.middle(self._snapshot.image)
            for segment in self._snapshot.segments.values():
                offset = middle - segment.centroid
                if np.linalg.norm(offset) < min(SIGMAS * np.hypot(self._spread, drift), REACH_M):
                    shifts.append(offset)
        return [shift(*offset) for offset in shifts]

    def sigma_left(self, correction: np.ndarray) -> float:
        """Each object that matches is another measurement of the pose."""
        matched = sum(max(evidence.score, 0) for landmark, evidence in self._evidence(correction) if landmark.is_object)
        spread = np.hypot(self._spread, self._drift)
        return float(spread / np.sqrt(1 + matched * (SIGMAS * spread / self.coarse) ** 2 * LANDMARK_NATS))
