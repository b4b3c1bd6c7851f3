"""One object over time: a rigid body with its own frame, in which its views are kept."""

import numpy as np

from ff_ros.geometry.transforms import apply, inverted
from ff_ros.world.likelihood import OVERLAP
from ff_ros.world.noise import PATIENCE_S
from ff_ros.world.observation import Observation, View
from ff_ros.world.sensor import Sensor
from ff_ros.world.surfels import Surfels
from ff_ros.world.tracking.averaging import MILESTONES, Average
from ff_ros.world.tracking.model import Model
from ff_ros.world.tracking.motion import Motion


class Track:
    def __init__(self, observation: Observation, sensor: Sensor) -> None:
        self.name, self.score = "object", 1.0
        self.views_dropped = 0  # how often no rigid motion explained a view
        self.masked_s = 0.0  # how long the segmenter has taken it for an object, less how long it has not
        self.has_absorbed = False  # another track, whose surface is not yet in its model
        self.rides: str | None = None  # the camera that it last moved with, as a held thing does with a wrist camera
        self.grip: np.ndarray | None = None  # holder_from_track, while it is held
        self.holder = np.eye(4)  # world_from_holder
        self._begin(observation, sensor)

    def _begin(self, observation: Observation, sensor: Sensor) -> None:
        self.model = Model(observation)
        self.motion = Motion(self.model.centre, self.model.radius, sensor.clock, sensor.name)
        self.doubted_s = 0.0  # how long frames have disagreed with the model
        self._averages = {sensor.name: Average(observation.views[0])}
        self._cameras: dict[str, np.ndarray] = {}  # track_from_optical of the last view of each
        self._seen(observation.views[0], sensor)

    @property
    def observation(self) -> Observation:
        return self.model.observation

    @property
    def pose(self) -> np.ndarray:
        """world_from_track."""
        return self.motion.pose

    @property
    def centre(self) -> np.ndarray:
        return apply(self.pose, self.model.centre)

    @property
    def is_still(self) -> bool:
        return self.grip is None and not self.motion.twist.any()

    @property
    def is_confirmed(self) -> bool:
        return self.masked_s >= PATIENCE_S

    def probes(self, pose: np.ndarray | None = None) -> Surfels:
        return self.model.probes.transformed(self.pose if pose is None else pose)

    def expected(self, sensor: Sensor) -> list[np.ndarray]:
        """Its poses in the camera's new frame, the likeliest first."""
        if self.grip is not None:
            return [self.pose]
        poses = [self.pose] if self.is_still else [self.motion.predicted(sensor.clock), self.pose]
        riding = self.with_camera(sensor)
        if self.motion.distance(riding, self.pose) < self.model.leeway / 2:
            return poses
        return [riding, *poses] if self.rides == sensor.name else [*poses, riding]

    def with_camera(self, sensor: Sensor) -> np.ndarray:
        """Its pose if it has moved with that camera since the camera last saw it."""
        if sensor.name not in self._cameras or sensor.located is None:
            return self.pose
        return sensor.located @ inverted(self._cameras[sensor.name])

    def move(self, pose: np.ndarray, sensor: Sensor) -> None:
        if pose is not self.pose:
            self._averages = {}
        self.motion.add(sensor.clock, pose, sensor.name)
        if self.grip is not None:
            self.grip = inverted(self.holder) @ pose

    def see(self, observation: Observation, pose: np.ndarray, sensor: Sensor, most_views: int) -> None:
        """Take in a view that agrees with the model at `pose`. With room, it is kept if it makes the model better."""
        track_from_world = inverted(pose)
        view = observation.views[0].transformed(track_from_world)
        support = observation.support.transformed(track_from_world) if observation.support else None
        if self.has_absorbed and most_views:
            self.model, self.has_absorbed = self.model.with_view(view, support, most_views), False
        offers, average = [view], self._averages.get(sensor.name)
        if average is not None and average.is_repeated_by(view):
            average.add(view)
            offers = offers if view.area > (1 + OVERLAP) * average.area else []  # unless more of it has come into sight
            offers += [average.view()] if average.frames in MILESTONES else []
        else:
            self._averages[sensor.name] = Average(view)
        for offer in reversed(offers) if most_views else ():
            self.model = self.model.fused(offer, support, most_views)
        if self.model.views[0].depth is view.depth:
            self._averages[sensor.name] = Average(self.model.views[0])
        self._seen(view, sensor)

    def restart(self, observation: Observation, sensor: Sensor) -> None:
        """Keep the id, and begin the shape again."""
        self.views_dropped += 1
        self._begin(observation, sensor)
        self.grip = None if self.grip is None else inverted(self.holder)

    def _seen(self, view: View, sensor: Sensor) -> None:
        self._cameras[sensor.name], self.seen_at = view.world_from_optical, sensor.clock
