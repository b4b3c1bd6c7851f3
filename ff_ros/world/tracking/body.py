"""One object over time: a rigid body with its own frame, in which its views are kept."""

import math
from dataclasses import dataclass

import numpy as np

from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.visibility import Verdict, look_up
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import at_most, share_of
from ff_ros.geometry.transforms import apply, inverted, unit
from ff_ros.world.observation import Observation, View
from ff_ros.world.tracking.model import SurfaceModel
from ff_ros.world.tracking.motion import Motion
from ff_ros.world.tracking.registration import POSE_ERROR_M, Fit, Target, contradicted, refined

STILL_M = 0.0025  # a smaller change of pose is noise, and is not passed on
SAME_CENTROID_M = 0.0015
MOVING_M = 0.015  # a frame: pose error can fake less, so a slower body is looked for where it was
STILL_CONTRADICTED = 0.03
STILL_COUNT = 0.05  # the share by which a mask's size may change while nothing moves
NOVEL_SHARE = 0.18  # of a view, for it to be kept
LEAST_GAIN = 0.03  # of the area of the largest view so far: a sliver's new surface is mostly its mask's error
FRINGE = 0.05  # of the same
GOOD_LOOK = 0.3  # of the same
ANOTHER_SIDE = np.cos(np.radians(40))
GONE_SHARE = 0.25  # of a body's surface, seen through
GONE_ODDS = 10  # a smaller part is enough if it is so many times what was seen still there
FEWEST_GONE = 0.03
PATIENCE = 2  # frames for which a slight misfit is put down to the mask
GROSS_MISFIT = 0.2


@dataclass(frozen=True)
class _Anchor:
    """The view from which a camera last measured the pose, in the world."""

    centroid: np.ndarray
    count: int


class Body:
    def __init__(self, observation: Observation, sensor: str, clock: float) -> None:
        self.name, self.score = "object", 1.0
        self.first_seen = clock
        self.views_dropped = 0  # how often no rigid motion explained a view
        self.split_votes = 0  # frames more in which it was seen as parts than as one
        self.part_votes = 0  # frames more in which it was in a far larger body's mask than in its own
        self._start(observation, sensor, clock)

    def _start(self, observation: Observation, sensor: str, clock: float) -> None:
        self.model = SurfaceModel(observation)
        self.pose = np.eye(4)  # world_from_body
        self._motions: dict[str, Motion] = {}  # by camera: two that disagree a little must not look like a movement
        self._anchors: dict[str, _Anchor] = {}
        self._misfits = 0
        self.is_whole = False  # its shape has joined masks, so masks alone do not part it
        self.motion = self._motion_seen_by(sensor)
        self.motion.add(clock, self.pose)
        self._anchor(Target(observation), sensor, self.pose)

    @property
    def observation(self) -> Observation:
        return self.model.observation

    @property
    def centre(self) -> np.ndarray:
        return apply(self.pose, self.model.centre)

    def is_moving(self, clock: float) -> bool:
        return self.motion.distance(self.motion.predicted(clock), self.motion.pose) > MOVING_M

    def expected_pose(self, clock: float) -> np.ndarray:
        return self.motion.predicted(clock) if self.is_moving(clock) else self.pose

    def velocity_at(self, point: np.ndarray) -> np.ndarray:
        """(6,) in the world: of the body's point that is there in m/s, then of its turning in rad/s."""
        linear, angular = self.motion.velocity.reshape(2, 3)
        return np.append(linear + np.cross(angular, point - self.motion.centre), angular)

    def _motion_seen_by(self, sensor: str) -> Motion:
        return self._motions.setdefault(sensor, Motion(self.model.centre, self.model.radius))

    def _anchor(self, target: Target, sensor: str, pose: np.ndarray) -> None:
        self._anchors[sensor] = _Anchor(target.view.centroid, len(target.view.points))
        self._describe(target, pose)

    def _describe(self, target: Target, pose: np.ndarray) -> None:
        self.centroid = apply(inverted(pose), target.view.centroid)  # of the last view, in the body's frame
        self.spread = target.spread
        self.last_view = target.view

    def looks_the_same(self, target: Target, sensor: str) -> bool:
        """A quick test for the usual case, in which neither the body nor the camera has moved."""
        anchor = self._anchors.get(sensor)
        return (
            anchor is not None
            and math.dist(target.view.centroid, anchor.centroid) < SAME_CENTROID_M
            and abs(len(target.view.points) - anchor.count) < STILL_COUNT * anchor.count
            and contradicted(self.model, target, self._motions[sensor].pose) < STILL_CONTRADICTED
        )

    def stay(self, sensor: str, clock: float) -> None:
        self.motion = self._motions[sensor]
        self.motion.add(clock, self.motion.pose)

    def follow(self, target: Target, fit: Fit, sensor: str, clock: float, most_views: int) -> None:
        """Take the pose that `fit` found, and the view too if it shows new surface."""
        if fit.is_measured and not fit.explains:
            self._misfits += 1
            if self._misfits > PATIENCE or fit.misfit > GROSS_MISFIT:
                self.restart(target.observation, sensor, clock)
                return
        elif fit.is_measured:
            self._misfits = 0
            if self._is_novel(target, fit):
                fit = refined(self.model, target, fit)
                self._fuse(target, fit, most_views)
        known_to_sensor = sensor in self._motions
        self.motion = self._motion_seen_by(sensor)
        before = self.motion.pose if known_to_sensor else self.pose
        if self.motion.distance(before, fit.world_from_body) > STILL_M:
            before = self.pose = fit.world_from_body
        self.motion.add(clock, before)
        if fit.is_measured and fit.explains:
            self._anchor(target, sensor, fit.world_from_body)

    def take_whole(self, observation: Observation, most_views: int) -> None:
        """Take this frame's view again, now that its mask has gained a part."""
        (view,) = observation.views
        body_from_world = inverted(self.pose)
        earlier = [each for each in self.observation.views if each.depth is not view.depth]
        self._remodel((view.transformed(body_from_world), *earlier)[:most_views], observation.support, body_from_world)
        self._anchors = {}
        self._describe(Target(observation), self.pose)

    def absorb(self, other: "Body", observation: Observation, most_views: int) -> None:
        """`other` has been measured as a part of this body, in `observation`. Its obstacle must not be lost."""
        points = apply(inverted(self.pose) @ other.pose, other.model.probes)
        if share_of(self.model.covers(points)) < 1 - NOVEL_SHARE:
            self.take_whole(observation, most_views)

    def restart(self, observation: Observation, sensor: str, clock: float) -> None:
        self.views_dropped += 1
        self._start(observation, sensor, clock)

    def _is_novel(self, target: Target, fit: Fit) -> bool:
        novel = 1 - fit.overlap
        has_new_surface = novel > NOVEL_SHARE and novel * target.view.area > LEAST_GAIN * self.model.area
        # The far edge of a small or thin thing lies within the tolerance of what is known, and is new all the same.
        # A camera that glides round a bulky thing only adds its pose's error with such views.
        has_jumped = unit(target.view.eye - self.centre) @ unit(self.last_view.eye - self.centre) < ANOTHER_SIDE
        return has_new_surface or ((self.model.is_thin or has_jumped) and self._is_from_another_side(target, fit))

    def _is_from_another_side(self, target: Target, fit: Fit) -> bool:
        eye = apply(inverted(fit.world_from_body), target.view.eye)
        sides = unit(np.array([eye, *(view.eye for view in self.observation.views)]) - self.model.centre)
        return bool((sides[1:] @ sides[0]).max() < ANOTHER_SIDE) and target.view.area > GOOD_LOOK * self.model.area

    def _fuse(self, target: Target, fit: Fit, most_views: int) -> None:
        """With too many views, the one that adds least goes, be it the new one."""
        body_from_world = inverted(fit.world_from_body)
        views = (target.view.transformed(body_from_world), *self.observation.views)
        if len(views) > most_views:
            unique = _unique_areas(views, self.model.tolerance)
            redundant = int(np.argmin(unique))
            if unique[0] <= unique[redundant] + NOVEL_SHARE * views[0].area:
                return
            views = views[:redundant] + views[redundant + 1 :]
        self._remodel(views, target.support, body_from_world)

    def _remodel(self, views: tuple[View, ...], support_now: Plane | None, body_from_world: np.ndarray) -> None:
        """The plane that the body first stood on still bounds it, however it is carried."""
        support = self.observation.support or (support_now.transformed(body_from_world) if support_now else None)
        self.model = SurfaceModel(Observation(views, support))

    def has_as_fringe(self, target: Target) -> bool:
        """Whether a small mask shows only this body's edge, as that of a thing that it all but hides does."""
        points = apply(inverted(self.pose), target.points)
        return target.view.area < FRINGE * self.model.area and share_of(self.model.covers(points)) > 1 - GONE_SHARE

    def seen_in(self, frame: Frame, slack: float = 0.0) -> Verdict:
        return look_up(apply(self.pose, self.model.probes), frame.depth, frame.camera, frame.world_from_optical, slack)

    def is_gone_from(self, frame: Frame, labels: np.ndarray) -> bool:
        """Whether the camera sees through its place. Out of view, hidden and unmeasured are no evidence."""
        loose = self.seen_in(frame, POSE_ERROR_M)
        gone = loose.seen_through.mean()
        if gone > GONE_SHARE or (gone > FEWEST_GONE and gone > GONE_ODDS * loose.on_surface.mean()):
            return True
        # A thing that is thinner than the pose error is gone once a bare surface is measured behind it.
        exact = self.seen_in(frame)
        return bool((exact.seen_through & (labels[exact.pixels] == 0)).mean() > 1 - GONE_SHARE)


def _unique_areas(views: tuple[View, ...], tolerance: float) -> list[float]:
    """For each view, the area in square metres that none of the others measured."""
    areas = []
    for view in views:
        probes = at_most(view.points, 200)
        known = np.zeros(len(probes), bool)
        for other in views:
            if other is not view:
                verdict = other.look_up(probes)
                known |= other.in_mask(verdict) & (np.abs(verdict.gap) < tolerance)
        areas.append(view.area * (1 - known.mean()))
    return areas
