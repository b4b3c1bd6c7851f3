"""All that is known to be there. Where the camera's pose is known, only evidence takes anything out of it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.visibility import DepthImage
from ff_ros.geometry.points import centroid, fraction_of
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.segmentation.masks import Masks
from ff_ros.settings import PipelineSettings
from ff_ros.world.localisation import Landmark, locate
from ff_ros.world.noise import measured_noise
from ff_ros.world.registration import SETTLED_M
from ff_ros.world.sensor import Sensor
from ff_ros.world.sighting import Sighting, sighting_of
from ff_ros.world.snapshot import ROBOT, Snapshot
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

    def advance(self, frame: Frame) -> Sensor:
        """Move the clock on to the frame. A stamp that jumps back, as in a looping bag, is no evidence in itself."""
        sensor = self._sensors.setdefault(frame.sensor_name, Sensor(frame, self.clock, self._stamp))
        if not self._is_posed and sensor.has_jumped_back(frame):
            self.tracks.clear()
        sensor.advance(frame, self.clock)
        self.clock, self._stamp = sensor.clock, frame.stamp
        self.tracks.advance(sensor, frame.exclusion is not None or bool(frame.excluded_boxes))
        return sensor

    def locate(
        self, frame: Frame, masks: Masks, allowed: np.ndarray, sensor: Sensor, settings: PipelineSettings
    ) -> Snapshot:
        """The frame where its camera really was. `allowed` is False on the robot."""
        noise = settings.depth_noise or measured_noise(frame.depth, frame.camera)
        image = DepthImage(frame.depth, frame.camera, sensor.expected, noise)
        reported = Snapshot.of(
            image, masks.labels if allowed.all() else np.where(allowed, masks.labels, np.int32(ROBOT))
        )
        first = self._live()[0]
        sigma, bound = (
            (sensor.sigma(settings.pose_error), settings.pose_error) if self._is_posed else (HAND_HELD_M, np.inf)
        )
        if sensor is not first and sensor.in_sight & first.in_sight:  # where two cameras disagree, the first is right
            sigma, bound = max(sigma, settings.pose_error), 2 * bound
        landmarks = self._landmarks(sensor) if sigma + sensor.drift > SETTLED_M else []
        fix = locate(reported, sensor, landmarks, sigma, bound)
        sensor.bias = (fix.lasting if self._is_posed else fix.correction) @ sensor.bias
        snapshot = replace(reported.transformed(fix.correction), slack=fix.sigma)
        if sensor is first and landmarks:
            snapshot = self._follow(sensor, snapshot)
        if not self._is_posed:  # its own frame is the world's
            snapshot, sensor.bias = reported, np.eye(4)
        sensor.located = snapshot.image.world_from_optical
        return snapshot.with_supports([support.plane for support in self.space.supports])

    def _landmarks(self, sensor: Sensor) -> list[Landmark]:
        tracks = self.tracks.landmarks(sensor) if self._is_posed else self.tracks.recognisable.values()
        objects = [Landmark(track.probes()) for track in tracks]
        return [*objects, Landmark(self.space.sample(SAMPLED_CELLS), is_object=False)]

    def _follow(self, sensor: Sensor, snapshot: Snapshot) -> Snapshot:
        """A robot goes by its own odometry and kinematics, so all is kept where the first camera's pose puts it."""
        points = [segment.points for segment in snapshot.segments.values()] or [snapshot.background(PROBES).points]
        if not len(seen := np.concatenate(points)):
            return snapshot
        motion = inverted(sensor.bias)
        noise = np.maximum(snapshot.image.tolerance_at(seen) / 2, sensor.blur(centroid(seen)) * self._is_posed)
        if fraction_of(np.linalg.norm(apply(motion, seen) - seen, axis=1) > noise) < 0.5:
            return snapshot
        self.tracks.shift(motion, None if self._is_posed else sensor)
        self.space.pose = motion @ self.space.pose
        for other in self._sensors.values():
            other.bias = motion @ other.bias
            other.located = None if other.located is None else motion @ other.located
        return snapshot.transformed(motion)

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
        planes = [support.plane for support in sighting.supports]
        holes = [(plane, foot) for plane in planes for foot in holes_in(snapshot, plane, self._standing, max_range)]
        self.space.update(snapshot, background, sighting.supports, holes)

    def _standing(self) -> np.ndarray:
        tracks = self.tracks.known.values()
        return np.concatenate(
            [self.space.clutter, *(apply(track.pose, track.observation.points[::4]) for track in tracks)]
        )
