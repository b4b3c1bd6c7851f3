"""The known objects: how they come, change and go."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ff_ros.errors import InputError
from ff_ros.geometry.points import fraction_of
from ff_ros.geometry.transforms import inverted
from ff_ros.limits import MOST_OBJECTS
from ff_ros.segmentation.masks import Masks
from ff_ros.settings import PipelineSettings
from ff_ros.world.likelihood import MISFIT, MOST
from ff_ros.world.noise import PATIENCE_S, SIGMAS
from ff_ros.world.observation import Observation
from ff_ros.world.scope import in_workspace
from ff_ros.world.sensor import Sensor
from ff_ros.world.sighting import Sighting
from ff_ros.world.snapshot import Snapshot
from ff_ros.world.tracking.association import associate
from ff_ros.world.tracking.fit import Fit
from ff_ros.world.tracking.grouping import Grouping, grouped
from ff_ros.world.tracking.ids import Ids
from ff_ros.world.tracking.partition import is_parted, to_join
from ff_ros.world.tracking.presence import absence, may_be, may_be_in_hand, never_was, on_top_of
from ff_ros.world.tracking.track import Track

RECOGNISED_S = 2.0  # an object that has left its place may turn up elsewhere for this long


class Tracks:
    def __init__(self, ids: Ids) -> None:
        self.known: dict[int, Track] = {}
        self.evicted = 0  # by the last frame, to keep within MOST_OBJECTS
        self._departed: dict[int, Track] = {}
        self._ids = ids
        self._numbering: str | None = None  # the camera whose label images give the ids
        self._has_robot_mask = False

    @property
    def recognisable(self) -> dict[int, Track]:
        return self.known | self._departed

    def landmarks(self, snapshot: Snapshot, sensor: Sensor) -> list[Track]:
        """Those that stand still, unless most in sight move: then the rest are likely on the same belt."""
        is_still = [track.is_still for key, track in self.known.items() if key in sensor.in_sight]
        is_belt = is_still.count(False) > max(is_still.count(True), 1)
        still = [] if is_belt else [track for track in self.known.values() if track.is_still]
        return [track for track in still if not track.is_carried(snapshot, sensor)]

    def clear(self) -> None:
        self.known, self._departed = {}, {}

    def hold(self, key: int, world_from_holder: np.ndarray) -> None:
        if (track := self.recognisable.get(key)) is None:
            raise InputError(f"there is no object {key} to hold")
        self._recall(key)
        if track.grip is None:
            track.grip = inverted(world_from_holder) @ track.pose
        track.holder = world_from_holder

    def release(self, key: int) -> None:
        if (track := self.known.get(key)) is not None and track.grip is not None:
            track.motion.stop_at(track.holder @ track.grip)
            track.grip, track.anchors = None, {}

    def advance(self, sensor: Sensor, has_robot_mask: bool) -> None:
        self._departed = {key: old for key, old in self._departed.items() if sensor.clock - old.gone_at < RECOGNISED_S}
        if has_robot_mask and not self._has_robot_mask:
            self._has_robot_mask = True
            for track in self.known.values():
                track.masked_s = 0.0  # any of them may be the robot

    def shift(self, motion: np.ndarray, sensor: Sensor | None) -> None:
        """Move all with the world's frame. With a sensor, that counts as their own movement before it."""
        for track in self.recognisable.values():
            if sensor is None:
                track.motion.shift(motion)
            else:
                track.motion.add(sensor.clock, motion @ track.pose, sensor.name)

    def find(
        self, snapshot: Snapshot, masks: Masks, sensor: Sensor, labels_are_ids: bool
    ) -> tuple[dict[int, Fit], Grouping]:
        """Where the tracks are, and the masks as they then are. Masks that name or number things stand."""
        for track in self.known.values():
            if track.grip is not None:
                track.motion.add(sensor.clock, track.holder @ track.grip, sensor.name)
        if labels_are_ids and self._numbering is None:
            self._numbering = sensor.name
        is_numbered = labels_are_ids and sensor.name == self._numbering
        fits = associate(self.recognisable, snapshot, sensor, is_numbered)
        for key in fits:
            self._recall(key)
        if masks.names or labels_are_ids:
            firsts = {fit.main_label: key for key, fit in reversed(fits.items()) if fit.main_label}
            labels = {key: label for label, key in firsts.items()}
            return {key: fits[key] for key in labels}, Grouping(masks, labels)
        for key, part in list(to_join(fits, masks)):
            if key in fits and part in fits and fits[part].track.grip is None:
                del fits[part], self.known[part]
                fits[key].track.has_absorbed = True
        fits = {key: _doubted(fit, masks, sensor) for key, fit in fits.items()}
        return fits, grouped(masks, snapshot, fits)

    def _recall(self, key: int) -> None:
        if key in self._departed:
            self.known[key] = self._departed.pop(key)
            self.known[key].gone_at = np.inf

    def fuse(
        self,
        sighting: Sighting,
        fits: Mapping[int, Fit],
        labels: Mapping[int, int],
        sensor: Sensor,
        labels_are_ids: bool,
        most_views: int,
    ) -> dict[int, int]:
        """Take in a frame's views, and return each label's id. `labels` are those of the tracks that were found."""
        ids = {label: key for key, label in labels.items() if label in sighting.observations}
        for key, fit in fits.items():
            _follow(fit, sighting.observations.get(labels[key]), sensor, most_views)
        snapshot, suspected = sighting.snapshot, set[int]()
        matched = {key for key, fit in fits.items() if fit.evidence.matched.any()}
        unseen = {key: track for key, track in self.recognisable.items() if key not in matched and not labels_are_ids}
        places = {key: Fit(track, snapshot, track.pose) for key, track in unseen.items()}
        for label, observation in sighting.observations.items():
            if label not in ids:
                (view,) = observation.views
                if suspects := {key for key, place in places.items() if may_be(place, view, sensor)}:
                    suspected |= suspects
                    continue  # it stays in the background until that is known
                taken = self.recognisable.keys()
                ids[label] = label if labels_are_ids and label not in taken else self._ids.new(taken)
                self.known[ids[label]] = Track(on_top_of(observation, self.known.values()), sensor)
            track = self.known[ids[label]]
            track.name = sighting.masks.names.get(label, "object")
            track.score = sighting.masks.scores.get(label, track.score)
        views = {key: sighting.observations[label].views[0] for label, key in ids.items()}
        for key, track in self.known.items():
            track.anchor(views.get(key), key in fits and bool(fits[key].carried), snapshot, sensor)
        sensor.in_sight = set(ids.values()) | suspected
        return ids

    def forget(
        self, snapshot: Snapshot, fits: Mapping[int, Fit], sensor: Sensor, settings: PipelineSettings, memory: float
    ) -> None:
        """Remove what this frame shows to have gone, and what has not been seen for `memory` seconds."""
        for key, track in list(self.known.items()):
            if sensor.clock - track.motion.clock > SIGMAS * PATIENCE_S and track.is_loose:
                track.motion.stop_at(track.pose)
            fit = fits.get(key) or Fit(track, snapshot, track.pose)
            if track.grip is not None or (track.seen_at == sensor.clock and track.is_confirmed and fit.main_label):
                continue
            if sensor.clock - track.seen_at > memory or not in_workspace(track.probes().points, settings):
                del self.known[key]
            elif never_was(fit) or (key not in fits and key not in sensor.in_sight and _has_gone(fit, sensor)):
                track.masked_s, track.gone_at = 0.0, sensor.clock
                self._departed[key] = self.known.pop(key)
        for track in self._departed.values():
            if may_be_in_hand(Fit(track, snapshot, track.pose), sensor):
                track.gone_at = sensor.clock
        self.evicted = max(len(self.known) - MOST_OBJECTS, 0)
        for key in sorted(self.known, key=lambda key: self.known[key].seen_at)[: self.evicted]:
            del self.known[key]


def _doubted(fit: Fit, masks: Masks, sensor: Sensor) -> Fit:
    """Frames that go on disagreeing with a track take away its shape."""
    track, is_two = fit.track, is_parted(fit, masks)
    is_doubted = not fit.carried and (is_two or not fit.is_rigid or fraction_of(fit.evidence.seen_through) > MISFIT)
    # One frame is never enough, however slow the camera.
    track.doubted_s = track.doubted_s + min(sensor.period, MOST * PATIENCE_S) if is_doubted else 0.0
    return replace(fit, is_rigid=False) if track.doubted_s > PATIENCE_S and track.grip is None else fit


def _has_gone(place: Fit, sensor: Sensor) -> bool:
    """A part of its place may seem empty through a passing error of the camera's pose. A hand leaves no more time."""
    if not (fraction := absence(place, sensor)):
        return False
    track = place.track
    track.doubted_s += sensor.period
    is_taken = place.distance_to(track.riding(place.snapshot, sensor)) > track.model.radius
    return fraction > MOST or track.doubted_s > PATIENCE_S or (is_taken and may_be_in_hand(place, sensor))


def _follow(fit: Fit, observation: Observation | None, sensor: Sensor, most_views: int) -> None:
    track = fit.track
    if fit.main_label:
        track.masked_s += sensor.period
    elif not track.is_confirmed and fraction_of(fit.evidence.matched) > MOST / 2:  # in plain view, and in no mask
        track.masked_s -= sensor.period
    if not fit.is_rigid:
        # A glimpse of an object that is otherwise hidden cannot overrule what is known of it.
        is_gross = fraction_of(fit.evidence.seen_through) > 2 * MISFIT
        if observation and track.grip is None and (is_gross or track.doubted_s > PATIENCE_S):
            track.restart(observation, sensor)
        return
    track.move(fit.pose if fit.has_moved else track.pose, sensor)
    if observation:
        track.see(observation, fit.pose, sensor, most_views * (fit.is_pinned and fit.evidence.contradiction < MISFIT))
