"""All that is known to be there. Where the camera's pose is known, only evidence takes anything out of it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.visibility import DepthImage
from ff_ros.geometry.points import fraction_of
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.segmentation.masks import Masks
from ff_ros.settings import PipelineSettings
from ff_ros.world.likelihood import MISFIT, compare
from ff_ros.world.localisation import locate
from ff_ros.world.noise import measured_noise
from ff_ros.world.registration import SETTLED_M
from ff_ros.world.sensor import Sensor
from ff_ros.world.sighting import Sighting, sighting_of
from ff_ros.world.snapshot import EXACT, ROBOT, Snapshot
from ff_ros.world.surfels import PROBES
from ff_ros.world.surroundings.holes import holes_in
from ff_ros.world.surroundings.planes import find_supports
from ff_ros.world.surroundings.space import Space
from ff_ros.world.tracking.ids import Ids
from ff_ros.world.tracking.tracks import Tracks

BACKGROUND_PIXELS = 12_000
SAMPLED_CELLS = 10 * PROBES
HAND_HELD_M = 0.04  # the sigma of the move of a camera that has no pose, between two frames


class World:
    """`is_posed` is whether its frames come with the camera's pose. If not, it is one camera's, and objects expire."""

    def __init__(self, ids: Ids, is_posed: bool) -> None:
        self.tracks, self.space = Tracks(ids), Space()
        self.clock = 0.0  # seconds. Unlike stamps, it always advances
        self._stamp = -np.inf  # of the last frame
        self._is_posed = is_posed
        self._sensors: dict[str, Sensor] = {}

    @property
    def in_sight(self) -> set[int]:
        """The tracks in the latest frame of any camera."""
        return {key for sensor in self._live() for key in sensor.in_sight} & self.tracks.known.keys()

    def _live(self) -> list[Sensor]:
        return [sensor for sensor in self._sensors.values() if sensor.is_live(self.clock)]

    def advance(self, frame: Frame, pose_error: float) -> Sensor:
        """Move the clock on to the frame. A stamp that jumps back, as in a looping bag, is no evidence in itself."""
        if frame.sensor_name not in self._sensors:
            self._sensors[frame.sensor_name] = sensor = Sensor(frame, self.clock, self._stamp, pose_error)
            if len(self._sensors) == 1:  # its pose defines the world
                sensor.correct(np.eye(4), EXACT)
        sensor = self._sensors[frame.sensor_name]
        if not self._is_posed and sensor.has_jumped_back(frame):
            self.tracks.clear()
        sensor.advance(frame, self.clock, pose_error)
        self.clock, self._stamp = sensor.clock, frame.stamp
        self.tracks.advance(sensor, frame.exclusion is not None or bool(frame.excluded_boxes))
        return sensor

    def locate(
        self, frame: Frame, masks: Masks, allowed: np.ndarray, sensor: Sensor, settings: PipelineSettings
    ) -> Snapshot:
        """The frame where its camera really was. `allowed` is False on the robot."""
        noise = settings.depth_noise or measured_noise(frame.depth, frame.camera)
        image = DepthImage(frame.depth, frame.camera, sensor.expected, noise)
        labels = masks.labels if allowed.all() else np.where(allowed, masks.labels, np.int32(ROBOT))
        snapshot = Snapshot.of(image, labels, sensor.covariance if self._is_posed else EXACT)
        if not self._is_posed:
            self._follow_unposed(sensor, snapshot)
        elif snapshot.slack > SETTLED_M:
            still = [track.probes() for track in self.tracks.landmarks(snapshot, sensor)]
            fix = locate(snapshot, sensor, still, self.space.sample(SAMPLED_CELLS))
            snapshot = replace(snapshot.transformed(fix.correction), covariance=fix.covariance)
            snapshot = self._follow(sensor, snapshot) if sensor is self._live()[0] else snapshot
        return snapshot.with_supports([support.plane for support in self.space.supports])

    def _follow(self, sensor: Sensor, snapshot: Snapshot) -> Snapshot:
        """A robot goes by its own odometry and kinematics, so all is kept where the first camera's pose puts it."""
        motion = inverted(sensor.bias)
        if not _is_noticeable(motion, snapshot):
            return snapshot
        self._shift(motion, None)
        for other in self._sensors.values():
            other.shift(motion)
        return snapshot.transformed(motion)

    def _follow_unposed(self, sensor: Sensor, snapshot: Snapshot) -> None:
        """Its own frame is the world's, so all that is known moves instead. Most such cameras never move."""
        background, tracks = self.space.sample(SAMPLED_CELLS), self.tracks.known.values()
        refuted = [compare(track.probes(), snapshot).contradiction > MISFIT for track in tracks if track.is_still]
        if sum(refuted) > max(len(refuted) / 2, 1) or not compare(background, snapshot, is_object=False).is_sound:
            objects = [track.probes() for track in tracks]
            fix = locate(replace(snapshot, covariance=HAND_HELD_M**2 * np.eye(6)), None, objects, background)
            self._shift(inverted(fix.correction), sensor)

    def _shift(self, motion: np.ndarray, sensor: Sensor | None) -> None:
        self.tracks.shift(motion, sensor)
        self.space.pose = motion @ self.space.pose

    def sight(
        self,
        frame: Frame,
        measured: np.ndarray | None,
        snapshot: Snapshot,
        masks: Masks,
        opinion: Masks,
        settings: PipelineSettings,
    ) -> Sighting:
        """The supports and views of the masks, which `snapshot` has too. `opinion` is the segmenter's own."""
        objects = {label: segment.points for label, segment in snapshot.segments.items()}
        supports = find_supports(snapshot.background(BACKGROUND_PIXELS // 2), objects, snapshot.image, self._is_posed)
        if self._is_posed:
            frame = frame.posed(snapshot.image.world_from_optical @ inverted(frame.sensor_from_optical))
        return sighting_of(frame, measured, snapshot, masks, supports, settings, opinion)

    def remember(self, sighting: Sighting, ids: Mapping[int, int], max_range: float) -> None:
        """Take in all that the frame shows besides the objects `ids`, by label."""
        snapshot = sighting.snapshot
        if left_out := [label for label in snapshot.segments if label not in ids]:
            snapshot = replace(snapshot, labels=snapshot.labels * ~np.isin(snapshot.labels, left_out))
        if not self._is_posed:
            self.space = Space()
        background = snapshot.background(BACKGROUND_PIXELS)
        background = background[np.linalg.norm(background.points - snapshot.image.eye, axis=1) < max_range]
        holes = [
            (support.plane, foot)
            for support in sighting.supports
            for foot in holes_in(snapshot, support.plane, background, self._standing, max_range)
        ]
        if self.space.unknown:
            resting = (track for track in self.tracks.known.values() if track.is_still)
            self.space.clear_under(np.concatenate([np.zeros((0, 3)), *(apply(t.pose, t.model.feet) for t in resting)]))
        self.space.update(snapshot, background, sighting.supports, holes)

    def _standing(self) -> np.ndarray:
        tracks = self.tracks.known.values()
        return np.concatenate(
            [self.space.clutter, *(apply(track.pose, track.observation.points[::4]) for track in tracks)]
        )


def _is_noticeable(motion: np.ndarray, snapshot: Snapshot) -> bool:
    """Whether it moves most of what is seen by more than the noise."""
    points = [segment.points for segment in snapshot.segments.values()] or [snapshot.background(PROBES).points]
    seen = np.concatenate(points)
    return fraction_of(np.linalg.norm(apply(motion, seen) - seen, axis=1) > snapshot.image.tolerance_at(seen) / 2) > 0.5
