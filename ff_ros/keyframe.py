"""A frame that shows nothing new need not be segmented and tracked. The answer to the last one that was stands."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.visibility import DepthImage
from ff_ros.geometry.points import at_most, fraction_of
from ff_ros.geometry.transforms import inverted
from ff_ros.world.likelihood import MISFIT
from ff_ros.world.registration import GATE_M, STEP_M, Pairing, register
from ff_ros.world.sighting import Sighting
from ff_ros.world.snapshot import BACKGROUND
from ff_ros.world.surfels import NO_SURFELS, PROBES, Surfels, concatenated
from ff_ros.world.tracking.averaging import MILESTONES
from ff_ros.world.tracking.track import Track

LIFETIME_S = 0.15  # a change that is too slight to be noticed here waits no longer
FARTHEST_M = 0.06  # that the camera may travel: from farther, it sees new surface
SLACK_M = 0.003  # beyond the noise
LATTICE_PIXELS = 12_000  # that are checked


@dataclass(frozen=True, eq=False)
class Keyframe:
    """A camera's last frame that went through the whole pipeline."""

    frame: Frame  # as it came
    sighting: Sighting
    ids: dict[int, int]  # by label
    is_moving: bool = False  # the camera
    calm_frames: int = 0  # keyframes since a known object last moved or came, or the camera stopped
    newest_id: int = 0

    def followed_by(self, later: "Keyframe", tracks: Mapping[int, Track]) -> "Keyframe":
        """`tracks` are those in sight. What has just come to rest has all its frames taken in, to average them."""
        is_moving = _has_moved(self.frame, later.frame)
        newest_id = max((key for key, track in tracks.items() if track.is_confirmed), default=0)
        is_calm = all(track.is_still for track in tracks.values()) and newest_id <= self.newest_id
        calm_frames = self.calm_frames + 1 if is_calm and is_moving >= self.is_moving else 0
        return replace(later, is_moving=is_moving, calm_frames=calm_frames, newest_id=newest_id)

    def is_recent(self, frame: Frame) -> bool:
        return 0 < frame.stamp - self.frame.stamp < LIFETIME_S and frame.camera == self.frame.camera

    def located(self, frame: Frame) -> Frame | None:
        """The frame with its pose corrected, if nothing has come, gone or moved since this one."""
        if not self.is_recent(frame) or self.calm_frames < MILESTONES[-1] or frame.labels is not None:
            return None
        if np.linalg.norm(frame.world_from_optical[:3, 3] - self.frame.world_from_optical[:3, 3]) > FARTHEST_M:
            return None
        then = self.sighting.snapshot.image
        pose = then.world_from_optical @ inverted(self.frame.world_from_optical) @ frame.world_from_optical
        now = DepthImage(frame.depth, frame.camera, pose, then.noise)
        if _has_moved(self.frame, frame):
            now = self._registered(now)
        if _Lattice.of(frame, now).is_refuted_by(then) or self._lattice.is_refuted_by(now):
            return None
        if frame.world_from_sensor is None:
            return frame
        return frame.posed(now.world_from_optical @ inverted(frame.sensor_from_optical))

    @cached_property
    def _lattice(self) -> "_Lattice":
        return _Lattice.of(self.sighting.frame, self.sighting.snapshot.image)

    @cached_property
    def _landmarks(self) -> list[Surfels]:
        snapshot = self.sighting.snapshot
        background = snapshot.background(PROBES)
        objects = concatenated([NO_SURFELS, *(segment.probes for segment in snapshot.segments.values())])
        return [background, objects[at_most(np.arange(len(objects)), PROBES)]]

    def _registered(self, image: DepthImage) -> DepthImage:
        """Takes out what latency has added to the pose since the keyframe."""
        labels = np.zeros(image.depth.shape, np.int32)

        def pairings(motion: np.ndarray) -> list[Pairing]:
            return [Pairing(part.transformed(motion), image, labels, (BACKGROUND,) * 2) for part in self._landmarks]

        prior = np.eye(6) / STEP_M**2
        return image.transformed(inverted(register(pairings, np.eye(4), image.eye, prior, GATE_M)))


def _has_moved(then: Frame, now: Frame) -> bool:
    return bool(np.abs(now.world_from_optical - then.world_from_optical).max() > 1e-4)


class _Lattice(NamedTuple):
    """Evenly spread pixels."""

    is_measured: np.ndarray  # (rows, columns): False without depth, and on the robot
    points: np.ndarray  # (n, 3) of the measured ones

    @classmethod
    def of(cls, frame: Frame, image: DepthImage) -> "_Lattice":
        step = max(1, round(np.sqrt(frame.depth.size / LATTICE_PIXELS)))
        is_measured = frame.depth[::step, ::step] > 0
        if frame.exclusion is not None:
            is_measured &= frame.exclusion[::step, ::step] == 0
        rows, columns = np.nonzero(is_measured)
        return cls(is_measured, image.points_at(step * rows, step * columns))

    def is_refuted_by(self, image: DepthImage) -> bool:
        """Whether the image sees through a patch of it, or lacks much of it. Noise refutes only single points."""
        lookup, through = image.look_up(self.points, SLACK_M), np.zeros_like(self.is_measured)
        through[self.is_measured] = lookup.seen_through
        patches = through[1:, 1:] & through[1:, :-1] & through[:-1, 1:] & through[:-1, :-1]
        return bool(patches.any()) or fraction_of(lookup.on_surface) < 1 - 2 * MISFIT
