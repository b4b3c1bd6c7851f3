"""One object over time: a rigid body with its own frame, in which its views are kept."""

from dataclasses import replace

import numpy as np

from ff_ros.geometry.points import at_most, fraction_of
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.world.likelihood import MOST, NEWCOMER, OVERLAP
from ff_ros.world.noise import PATIENCE_S
from ff_ros.world.observation import Observation, View
from ff_ros.world.registration import STEP_M
from ff_ros.world.sensor import Sensor
from ff_ros.world.snapshot import Snapshot
from ff_ros.world.surfels import PROBES, Surfels
from ff_ros.world.tracking.averaging import MILESTONES, Average
from ff_ros.world.tracking.carrying import Anchor, is_by_hand
from ff_ros.world.tracking.model import Model
from ff_ros.world.tracking.motion import Motion


class Track:
    def __init__(self, observation: Observation, sensor: Sensor) -> None:
        self.name, self.score = "object", 1.0
        self.views_dropped = 0  # how often no rigid motion explained a view
        self.masked_s = 0.0  # how long the segmenter has taken it for an object, less how long it has not
        self.has_absorbed = False  # another track, whose surface is not yet in its model
        self.gone_at = np.inf  # the clock at which it left its place, unless it has been found since
        self.grip: np.ndarray | None = None  # holder_from_track, while it is held
        self.holder = np.eye(4)  # world_from_holder
        self._begin(observation, sensor)

    def _begin(self, observation: Observation, sensor: Sensor) -> None:
        self.model = Model(observation)
        self.motion = Motion(self.model.centre, self.model.radius, sensor.clock, sensor.name)
        self.doubted_s = 0.0  # how long frames have disagreed with the model
        self._averages = {sensor.name: Average(observation.views[0])}
        self.anchors: dict[str, Anchor] = {}  # by camera
        self.seen_at = sensor.clock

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
    def has_gone(self) -> bool:
        return self.gone_at < np.inf

    @property
    def is_loose(self) -> bool:
        """Whether it moves or has gone, and nothing says where to."""
        return self.has_gone or (self.grip is None and bool(self.motion.twist.any()))

    @property
    def is_confirmed(self) -> bool:
        return self.masked_s >= PATIENCE_S

    def probes(self, pose: np.ndarray | None = None) -> Surfels:
        return self.model.probes.transformed(self.pose if pose is None else pose)

    def riding(self, snapshot: Snapshot, sensor: Sensor) -> np.ndarray:
        """Its pose if the hand that bears this camera has taken it."""
        return self.anchors[sensor.name].pose_in(snapshot) if sensor.name in self.anchors else self.pose

    def is_carried(self, snapshot: Snapshot, sensor: Sensor) -> bool:
        """A flat side that the camera slides along is unchanged too, but the track explains that where it stands."""
        anchor = self.anchors.get(sensor.name)
        if not (anchor and anchor.is_unchanged(snapshot)):
            return False
        if not anchor.has_ridden and self.motion.distance(anchor.pose_in(snapshot), self.pose) < STEP_M / 2:
            return False
        points = apply(inverted(self.pose), at_most(snapshot.image.points_at(*anchor.pixels_in(snapshot)), PROBES))
        resting = self.model.explain(points, self.model.leeway + snapshot.slack_at(self.centre))
        return anchor.has_ridden or fraction_of(resting.appeared) > NEWCOMER or fraction_of(resting.weights) < MOST

    def anchor(self, view: View | None, is_carried: bool, snapshot: Snapshot, sensor: Sensor) -> None:
        """A wrist camera is nearest to a thing when the hand takes it, and may be blind then."""
        track_from_world, last = inverted(self.pose), self.anchors.get(sensor.name)
        camera = track_from_world @ snapshot.image.world_from_optical
        if last and last.is_unchanged(snapshot):
            self.anchors[sensor.name] = replace(last, has_ridden=is_carried)
        elif view:
            glimpse = view.transformed(track_from_world) if is_by_hand(view, snapshot) else None
            self.anchors[sensor.name] = Anchor(camera, glimpse)
        elif last and not last.has_ridden:
            ranges = np.linalg.norm([camera[:3, 3], last.track_from_optical[:3, 3]] - self.model.centre, axis=1)
            self.anchors[sensor.name] = Anchor(camera) if ranges[0] < ranges[1] else last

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
        self.seen_at = sensor.clock

    def restart(self, observation: Observation, sensor: Sensor) -> None:
        """Keep the id, and begin the shape again."""
        self.views_dropped += 1
        self._begin(observation, sensor)
