"""The known objects: how they come, change and go."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from ff_ros.errors import InputError
from ff_ros.geometry.neighbours import nearest_among
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import fraction_of
from ff_ros.geometry.transforms import inverted
from ff_ros.limits import MOST_OBJECTS
from ff_ros.segmentation.masks import Masks
from ff_ros.settings import PipelineSettings
from ff_ros.world.likelihood import MISFIT, MOST, OVERLAP, compare
from ff_ros.world.noise import PATIENCE_S, SIGMAS
from ff_ros.world.observation import Observation, View
from ff_ros.world.scope import in_workspace
from ff_ros.world.sensor import Sensor
from ff_ros.world.sighting import Sighting
from ff_ros.world.snapshot import Snapshot
from ff_ros.world.surroundings.planes import CONTACT_M, LEVEL
from ff_ros.world.tracking.association import associate, associate_by_label
from ff_ros.world.tracking.fit import Fit
from ff_ros.world.tracking.grouping import Grouping, grouped
from ff_ros.world.tracking.ids import Ids
from ff_ros.world.tracking.partition import is_parted, to_join
from ff_ros.world.tracking.track import Track

RECOGNISED_S = 2.0  # an object that has left its place may turn up elsewhere for this long


class Tracks:
    def __init__(self, ids: Ids) -> None:
        self.known: dict[int, Track] = {}
        self.evicted = 0  # by the last frame, to keep within MOST_OBJECTS
        self._departed: dict[int, tuple[Track, float]] = {}  # with the clock at which each went
        self._ids = ids
        self._numbering: str | None = None  # the camera whose label images give the ids
        self._has_robot_mask = False

    @property
    def recognisable(self) -> dict[int, Track]:
        return self.known | {key: track for key, (track, _) in self._departed.items()}

    def landmarks(self, sensor: Sensor) -> list[Track]:
        """Those that stand still, unless most in sight move: then the rest are likely on the same belt."""
        is_still = [track.is_still for key, track in self.known.items() if key in sensor.in_sight]
        is_belt = is_still.count(False) > max(is_still.count(True), 1)
        return [] if is_belt else [track for track in self.known.values() if track.is_still]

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
            track.grip, track.rides = None, None

    def advance(self, sensor: Sensor, has_robot_mask: bool) -> None:
        self._departed = {key: gone for key, gone in self._departed.items() if sensor.clock - gone[1] < RECOGNISED_S}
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
        fits = (associate_by_label if is_numbered else associate)(self.recognisable, snapshot, sensor)
        for key in fits:
            self._recall(key)
        if masks.names or labels_are_ids:
            firsts = {fit.main_label: key for key, fit in reversed(fits.items()) if fit.main_label}
            return {key: fits[key] for key in firsts.values()}, Grouping(
                masks, {key: label for label, key in firsts.items()}
            )
        for key, part in list(to_join(fits, masks)):
            if key in fits and part in fits and fits[part].track.grip is None:
                del fits[part], self.known[part]
                fits[key].track.has_absorbed = True
        for key, fit in fits.items():  # one frame is never enough, however slow the camera
            is_doubted = not fit.is_rigid or fraction_of(fit.evidence.seen_through) > MISFIT or is_parted(fit, masks)
            fit.track.doubted_s = fit.track.doubted_s + min(sensor.period, MOST * PATIENCE_S) if is_doubted else 0.0
            if fit.is_rigid and fit.track.doubted_s > PATIENCE_S and fit.track.grip is None:
                fits[key] = replace(fit, is_rigid=False)
        return fits, grouped(masks, snapshot, fits)

    def _recall(self, key: int) -> None:
        if key in self._departed:
            self.known[key] = self._departed.pop(key)[0]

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
        unseen = {key: track for key, track in self.known.items() if key not in fits and not labels_are_ids}
        suspected: set[int] = set()
        for label, observation in sighting.observations.items():
            if label not in ids:
                if suspects := _suspects(unseen, observation.views[0], sighting.snapshot, sensor):
                    suspected |= suspects
                    continue  # it stays in the background until the camera has been located, or has stopped
                taken = self.recognisable.keys()
                ids[label] = label if labels_are_ids and label not in taken else self._ids.new(taken)
                self.known[ids[label]] = Track(_on_top_of(observation, self.known.values()), sensor)
            track = self.known[ids[label]]
            track.name = sighting.masks.names.get(label, "object")
            track.score = sighting.masks.scores.get(label, track.score)
        sensor.in_sight = set(ids.values()) | suspected
        return ids

    def forget(
        self, snapshot: Snapshot, fits: Mapping[int, Fit], sensor: Sensor, settings: PipelineSettings, memory: float
    ) -> None:
        """Remove what this frame shows to have gone, and what has not been seen for `memory` seconds."""
        for key, track in list(self.known.items()):
            fit = fits.get(key)
            if track.grip is not None or (
                track.seen_at == sensor.clock and track.is_confirmed and fit and fit.main_label
            ):
                continue
            if sensor.clock - track.seen_at > memory or not in_workspace(track.probes().points, settings):
                del self.known[key]
            elif _has_gone(track, snapshot, fit, key in sensor.in_sight):
                track.masked_s = 0.0
                self._departed[key] = self.known.pop(key), sensor.clock
        self.evicted = max(len(self.known) - MOST_OBJECTS, 0)
        for key in sorted(self.known, key=lambda key: self.known[key].seen_at)[: self.evicted]:
            del self.known[key]


def _suspects(tracks: Mapping[int, Track], view: View, snapshot: Snapshot, sensor: Sensor) -> set[int]:
    """The tracks that the error of a moving camera's pose could make look like this new thing."""
    blur = sensor.blur(view.centroid)
    sigma = blur + snapshot.slack
    if not blur or sigma < view.image.tolerance_at(view.centroid):
        return set()
    gaps = {key: np.linalg.norm(track.centre - view.centroid) - track.model.radius for key, track in tracks.items()}
    return {key for key, gap in gaps.items() if gap < SIGMAS * sigma}


def _on_top_of(observation: Observation, tracks: Iterable[Track]) -> Observation:
    """With a known object's top for its support, if it stands on one."""
    (view,), support = observation.views, observation.support
    if support is None or (foot := float(np.quantile(support.height(view.probes.points), MISFIT / 4))) < 2 * CONTACT_M:
        return observation
    for track in tracks:
        probes = track.probes()
        heights, lookup = support.height(probes.points), view.look_up(probes.points)
        covered = (probes.normals @ support.normal > LEVEL) & (heights < foot + CONTACT_M)
        covered &= view.in_mask(lookup) & ~lookup.on_surface
        if fraction_of(covered) > OVERLAP:
            above, below = (
                points - support.height(points)[:, None] * support.normal
                for points in (view.probes.points, probes.points)
            )
            covered &= nearest_among(above, below)[0] < CONTACT_M
        if fraction_of(covered) > OVERLAP:
            return replace(
                observation, support=Plane(support.normal, support.offset + float(np.median(heights[covered])))
            )
    return observation


def _follow(fit: Fit, observation: Observation | None, sensor: Sensor, most_views: int) -> None:
    track, image = fit.track, fit.snapshot.image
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
    tolerance = float(image.tolerance_at(track.centre))
    riding = track.with_camera(sensor)
    if track.motion.distance(riding, track.pose) > tolerance:
        follows = track.motion.distance(riding, fit.pose) < track.motion.distance(track.pose, fit.pose) / 2
        track.rides = sensor.name if follows else None if track.rides == sensor.name else track.rides
    is_located = fit.slack < tolerance
    track.move(fit.pose, sensor)
    if observation:
        # While the camera moves fast, a view that is cut off lacks the edges that would fix its place.
        is_pinned = fraction_of(fit.evidence.in_view) > 1 - MISFIT or not _is_blurred(observation.views[0], sensor)
        pose = fit.pose if fit.exact_pose is None else fit.exact_pose
        track.see(
            observation, pose, sensor, most_views * (is_pinned and is_located and fit.evidence.contradiction < MISFIT)
        )


def _is_blurred(view: View, sensor: Sensor) -> bool:
    return bool(sensor.blur(view.centroid) > view.image.tolerance_at(view.centroid))


def _has_gone(track: Track, snapshot: Snapshot, fit: Fit | None, is_in_sight: bool) -> bool:
    """Out of view, hidden and unmeasured are no evidence."""
    evidence = (fit or Fit(track, snapshot, track.pose)).evidence
    front = evidence.facing
    if not track.is_confirmed and (track.masked_s < -PATIENCE_S or fraction_of(evidence.on_robot[front]) > MOST / 2):
        return True  # it never was an object
    if is_in_sight and (fit is None or fit.main_label):
        return False
    others = evidence.matched & (evidence.labels > 0) & (fit is None)
    if fraction_of(others & front) > MOST * max(fraction_of(front), MOST):
        return True  # all that shows of it is another's surface
    is_placed = snapshot.slack < snapshot.image.tolerance_at(track.centre) or evidence.in_view.all()
    empty = fraction_of(evidence.seen_through | evidence.bare & is_placed)
    is_leaving = track.seen_at - track.motion.moved_at < PATIENCE_S and not evidence.in_view.all()
    if is_leaving and not evidence.matched.any():
        # It was on its way out of the image, so the little that was last seen of it is all that can be missed.
        outline = compare(track.model.outline.transformed(track.pose), snapshot, snapshot.slack)
        return bool(evidence.seen_through.any() or outline.seen_through.any()) and not outline.matched.any()
    return empty > max(fraction_of(evidence.matched & ~others), MISFIT)
