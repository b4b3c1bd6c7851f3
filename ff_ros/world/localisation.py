"""The camera is the first suspect: a frame is registered to all that is known before anything is said to have moved."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ff_ros.geometry.points import at_most, fraction_of
from ff_ros.geometry.transforms import inverted, shift
from ff_ros.world.likelihood import OVERLAP, Evidence, compare
from ff_ros.world.noise import LATENCY_S, REACH_M, SIGMAS
from ff_ros.world.registration import ANY_MASK, GATE_M, STEP_M, Pairing, register, twist_of, twisted
from ff_ros.world.sensor import Sensor
from ff_ros.world.snapshot import BACKGROUND, SUPPORT, Snapshot, jacobian
from ff_ros.world.surfels import PROBES, Surfels

LANDMARK_NATS = 8.0  # the evidence of an object that matches exactly
REFINED = 3  # of the hypotheses


def locate(snapshot: Snapshot, sensor: Sensor | None, objects: list[Surfels], background: Surfels) -> "Fix":
    """The snapshot where its camera really was, which the sensor learns from. `objects` are those that stood still."""
    image = snapshot.image
    background = background[at_most(np.flatnonzero(image.look_up(background.points).in_view), 2 * PROBES)]
    objects = [_near_side(surfels, snapshot) for surfels in objects]
    expected = Fix(snapshot, objects, background, np.eye(4), np.eye(4))
    best = expected.refined()
    if not best.explains_all or best.posterior == -np.inf:
        lags = [twisted(sigmas * LATENCY_S * sensor.velocity, image.eye) for sigmas in (-2, -1, 1) if sensor]
        starts = [replace(expected, correction=start, slack=GATE_M / 2) for start in lags + _shifts(snapshot, objects)]
        starts.sort(key=lambda start: start.posterior, reverse=True)
        best = max([best, *(start.refined() for start in starts[:REFINED])], key=lambda found: found.posterior)
    best = best if best.posterior > expected.posterior + 1 else expected  # else it is within the noise
    if sensor is None:
        return best

    unmoved = sensor.last_located @ inverted(image.world_from_optical)
    step, left = (np.linalg.norm(twist_of(unmoved @ inverted(fix.correction), image.eye)) for fix in (expected, best))
    if GATE_M / 2 < step < REACH_M:
        jumped = replace(expected, correction=unmoved, mean=unmoved)
        if left < step / SIGMAS or jumped.posterior - SIGMAS**2 / 2 > max(best.posterior, 0):
            best = jumped
            sensor.undo_step()
    sensor.correct(best.correction @ inverted(best.mean), best.covariance)
    return best


def _near_side(surfels: Surfels, snapshot: Snapshot) -> Surfels:
    cosines = surfels.facing(snapshot.image)
    return surfels[cosines >= min(np.median(cosines), 0)]


def _shifts(snapshot: Snapshot, objects: list[Surfels]) -> list[np.ndarray]:
    """Those that lay a mask onto an object within reach of it."""
    middles = [surfels.middle(snapshot.image) for surfels in objects]
    offsets = [(middle - segment.centroid, middle) for middle in middles for segment in snapshot.segments.values()]
    return [shift(*offset) for offset, at in offsets if np.linalg.norm(offset) < SIGMAS * snapshot.slack_at(at)]


@dataclass(frozen=True, eq=False)
class Fix:
    """A correction of the snapshot's pose, which was expected to be `mean`."""

    snapshot: Snapshot
    objects: list[Surfels]
    background: Surfels
    correction: np.ndarray
    mean: np.ndarray
    slack: float = 0.0  # of one that is yet to be refined

    @cached_property
    def evidence(self) -> list[Evidence]:
        """Of each object, and last of the background."""
        snapshot = replace(self.snapshot, image=self.snapshot.image.transformed(self.correction))
        found = [compare(surfels, snapshot, self.slack) for surfels in self.objects]
        return [*found, compare(self.background, snapshot, self.slack, is_object=False)]

    @cached_property
    def posterior(self) -> float:
        """In nats. What the pose's error cannot account for is the objects' own move, as on a belt."""
        twist = twist_of(self.correction @ inverted(self.mean), self.snapshot.image.eye)
        surprise = float(twist @ np.linalg.solve(self.snapshot.covariance, twist)) / 2
        if surprise > SIGMAS**2 and not self.slack:
            return -np.inf
        return LANDMARK_NATS * sum(max(evidence.score, -0.5) for evidence in self.evidence) - surprise

    @property
    def explains_all(self) -> bool:
        """Whether the background matches, no object is contradicted, and each mask shows one."""
        *objects, background = self.evidence
        is_sound = all(evidence.is_sound or fraction_of(evidence.seen_through) < OVERLAP for evidence in objects)
        return is_sound and background.is_sound and self.snapshot.segments.keys() <= {e.main_label for e in objects}

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of the error that is left. An object that matches fixes one point, about which the camera may still turn."""
        image, information = self.snapshot.image, np.linalg.inv(self.snapshot.covariance)
        for surfels, evidence in zip(self.objects, self.evidence, strict=False):
            if evidence.score > 0:
                point = surfels.middle(image)
                effects = jacobian(point - image.eye) * 2 * evidence.score / image.tolerance_at(point)
                information += effects.T @ effects
        return np.linalg.inv(information)

    def refined(self) -> "Fix":
        """Moving what is known onto the image is the inverse of moving the camera."""
        image, labels = self.snapshot.image, self.snapshot.labels
        parts = [*((surfels, ANY_MASK) for surfels in self.objects), (self.background, (SUPPORT, BACKGROUND))]

        def pairings(motion: np.ndarray) -> list[Pairing]:
            return [Pairing(surfels.transformed(motion), image, labels, wanted) for surfels, wanted in parts]

        gate = min(SIGMAS * self.snapshot.slack, GATE_M)
        prior = np.linalg.inv(self.snapshot.covariance) + np.diag(np.repeat([SIGMAS, 1], 3) / STEP_M) ** 2
        motion = register(pairings, inverted(self.correction), image.eye, prior, gate)
        return replace(self, correction=inverted(motion), slack=0.0)
