"""Which tracks a frame shows, and where. Poses are tried from the likeliest on, and each track keeps its best."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ff_ros.geometry.points import fraction_of
from ff_ros.geometry.transforms import apply, shift
from ff_ros.world.likelihood import MISFIT, MOST, NEWCOMER, OVERLAP
from ff_ros.world.noise import REACH_M, SIGMAS
from ff_ros.world.registration import GATE_M, STEP_M, twisted
from ff_ros.world.sensor import Sensor
from ff_ros.world.snapshot import Segment, Snapshot
from ff_ros.world.tracking.fit import Fit
from ff_ros.world.tracking.track import Track

YAWS = np.radians([45, -45, 90, -90, 135, -135, 180])


def associate(tracks: Mapping[int, Track], snapshot: Snapshot, sensor: Sensor, by_label: bool) -> dict[int, Fit]:
    """By id. With `by_label`, a mask's label is its track's id, and only the pose is in question."""
    keys = sorted(tracks.keys() & snapshot.segments.keys() if by_label else tracks)
    # Of two tracks that explain a surface, it goes to the one that was just seen, is still, or is the older.
    keys.sort(key=lambda key: (key not in sensor.in_sight, not tracks[key].is_still, -tracks[key].masked_s))
    places = {key: Fit(tracks[key], snapshot, tracks[key].pose, key * by_label) for key in keys}
    search = _Search(places, snapshot, sensor)
    search.carry()
    search.follow([key for key in keys if key in sensor.in_sight and tracks[key].masked_s], is_first_pass=True)
    search.follow(keys, is_first_pass=False)
    for pair in search.pairs():
        search.seek(*pair)
    search.follow([key for key in keys if not tracks[key].masked_s], is_first_pass=True)  # others' moves are known now
    return search.concluded()


class _Search:
    def __init__(self, places: dict[int, Fit], snapshot: Snapshot, sensor: Sensor) -> None:
        """`places` are the tracks where they last were."""
        self._places, self._snapshot, self._sensor = places, snapshot, sensor
        self._found: dict[int, Fit] = {}

    def _taken(self, label: int, but: int = 0) -> np.ndarray:
        """How well the tracks that are found explain each of the mask's probes."""
        taken = np.zeros(len(self._snapshot.segments[label].probes))
        for key, fit in self._found.items():
            if key != but and label in fit.explanations:
                taken = np.maximum(taken, fit.explanations[label].weights)
        return taken

    def _taken_from(self, key: int, fit: Fit) -> dict[int, np.ndarray]:
        return {label: self._taken(label, key) for label in fit.explanations}

    def _open_masks(self) -> dict[int, Segment]:
        """Those that show something which no track explains."""
        segments = self._snapshot.segments.items()
        return {label: segment for label, segment in segments if fraction_of(self._taken(label) == 0) > NEWCOMER}

    def _is_settled(self, key: int) -> bool:
        """Whether the track is found in a mask, and that has not spread into space which the track saw empty."""
        fit = self._found.get(key)
        if fit is None or fit.main_label not in fit.explanations or fit.evidence.contradiction > MISFIT:
            return bool(fit and fit.carried)
        appeared = fit.explanations[fit.main_label].appeared & (self._taken(fit.main_label, key) < 1)
        return bool(fit.carried) or fraction_of(appeared) < NEWCOMER

    def _shared(self, key: int) -> list[np.ndarray]:
        """Things on a belt or in a stack move alike."""
        movers = [fit for other, fit in self._found.items() if other != key and fit.has_moved][:2]
        moves = (apply(fit.pose, fit.track.model.centre) - fit.track.centre for fit in movers)
        return [shift(*move) @ self._places[key].pose for move in moves]

    def _expected(self, key: int) -> list[np.ndarray]:
        """The poses that need little evidence. A new thing among moving ones is likely on the same belt."""
        track = self._places[key].track
        predicted = [] if track.is_still else [track.motion.predicted(self._sensor.clock), track.pose]
        return shared + predicted if not track.masked_s and len(shared := self._shared(key)) > 1 else predicted

    def _starts(self, key: int) -> Iterator[np.ndarray]:
        """The likeliest first."""
        place = self._places[key]
        yield from self._expected(key)
        riding = place.track.riding(self._snapshot, self._sensor)
        if not self._sensor.is_travelling and place.evidence.contradiction > MOST:
            yield riding  # the start of a belt passes for the camera's error, which is then taken back
        yield from (place.pose, riding, *self._shared(key))

    def carry(self) -> None:
        for key, place in self._places.items():
            if place.track.is_carried(self._snapshot, self._sensor):
                anchor = place.track.anchors[self._sensor.name]
                fit = replace(place, pose=anchor.pose_in(self._snapshot), carried=anchor.pixels_in(self._snapshot))
                self._found[key] = replace(fit.nudged, has_moved=fit.nudged.distance_to(place.pose) > place.noise)

    def follow(self, keys: list[int], is_first_pass: bool) -> None:
        """Register each track from the poses that it may have, and take the least surprising results first."""
        is_open, offers = not is_first_pass and self._open_masks(), []
        for key in (key for key in keys if not self._is_settled(key)):
            place, tried = self._places[key], list[np.ndarray]()
            for start in self._starts(key) if is_open else [next(self._starts(key))]:
                if all(place.track.motion.distance(start, other) > place.noise for other in tried):
                    tried.append(start)
                    fits = self._readings(key, place if start is place.pose else replace(place, pose=start))
                    offers += [(fit.distance_to(tried[0]) // STEP_M, key, fit) for fit in fits]
        for surprise, key, fit in sorted(offers, key=lambda offer: offer[0]):
            if not ((is_first_pass and surprise > 1) or self._is_settled(key)):
                self._offer(key, fit)

    def _readings(self, key: int, start: Fit) -> Iterator[Fit]:
        """It may have moved to where it registers, or have stayed, give or take the camera's error."""
        place, fit = self._places[key], start.nudged
        if self._has_moved(key, fit):
            yield replace(fit, has_moved=True)
        is_near = fit.distance_to(place.pose) < 2 * place.noise + place.slack
        yield fit if is_near and fit.evidence.score > place.evidence.score + OVERLAP else place

    def _has_moved(self, key: int, fit: Fit) -> bool:
        """A thing goes on moving on little evidence. Else it must have left its place, or ride with the camera."""
        place, track = self._places[key], fit.track
        if (distance := fit.distance_to(place.pose)) < place.noise:
            return False
        if any(fit.distance_to(pose) < GATE_M for pose in self._expected(key)):
            return True
        if place.evidence.presence < MOST / 2 and track.is_loose:
            return True
        rides = fit.distance_to(track.riding(self._snapshot, self._sensor)) < min(STEP_M, distance / SIGMAS)
        is_taken = place.evidence.presence < MOST and (place.evidence.in_view.any() or fit.evidence.on_robot.any())
        return bool(rides and is_taken) or fit.has_left(place)

    def pairs(self) -> list[tuple[int, Segment, np.ndarray]]:
        """Each track with each open mask within reach of a pose that it may have, the nearest first."""
        pairs, segments = [], self._open_masks()
        for key, place in self._places.items() if segments else ():
            track, own = place.track, self._found[key].main_label if key in self._found else place.label
            starts = [next(self._starts(key)), *[track.riding(self._snapshot, self._sensor)] * track.has_gone]
            for label in segments.keys() & {own} if own else segments:
                distances = [math.dist(segments[label].centroid, apply(start, track.model.centre)) for start in starts]
                if place.label or min(distances) < REACH_M + track.model.radius:
                    pairs.append((min(distances), key, segments[label], starts[np.argmin(distances)]))
        return [pair[1:] for pair in sorted(pairs, key=lambda pair: pair[0])]

    def seek(self, key: int, segment: Segment, expected: np.ndarray) -> None:
        """Look for the track in the part of the mask that no other explains."""
        place, free = self._places[key], self._taken(segment.label, key) == 0
        if fraction_of(free) < OVERLAP / 2 or self._is_settled(key):
            return
        segment = replace(segment, probes=segment.probes[free])
        for start in _onto(replace(place, pose=expected), segment):
            if place.label or start.distance_to(place.pose) < place.track.model.radius or self._has_moved(key, start):
                fit = start.refined(segment)
                is_alone = fraction_of(fit.explain(segment.probes.points).appeared) < MISFIT
                if is_alone and fit.evidence.score > 2 * MISFIT and (place.label or self._has_moved(key, fit)):
                    self._offer(key, replace(fit, has_moved=True))
                    if self._is_settled(key):
                        return

    def _offer(self, key: int, fit: Fit) -> None:
        place, last, taken = self._places[key].evidence, self._found.get(key), self._taken_from(key, fit)
        if fit.has_moved:
            is_sunk = fraction_of(fit.evidence.sunk & ~place.sunk) > MISFIT
            if is_sunk or fit.evidence.contradiction > max(MISFIT, place.contradiction / 3) or not fit.agrees(taken):
                return
        if fit.is_shown(taken) and fit.score(taken) > (last.score(self._taken_from(key, last)) if last else 0):
            self._found[key] = fit

    def concluded(self) -> dict[int, Fit]:
        for key, place in reversed(self._places.items()):
            fit = self._found.get(key)
            if fit and not (fit.carried or fit.is_shown(self._taken_from(key, fit))):
                del self._found[key]  # what it seemed to explain has turned out to be another's
            elif not fit and (place.label or place.has_changed(self._taken_from(key, place))):
                self._found[key] = replace(place, is_rigid=False)
        return self._found


def _onto(expected: Fit, segment: Segment) -> Iterator[Fit]:
    """Poses to start from, the least change first: none, a shift onto the mask, and last a rotation."""
    track = expected.track
    offset = segment.centroid - track.probes(expected.pose).middle(expected.snapshot.image)
    if is_near := np.linalg.norm(offset) < track.model.radius:
        yield expected
    yield (shifted := replace(expected, pose=shift(*offset) @ expected.pose))
    if not is_near or expected.evidence.score < 0:  # else a symmetric thing would flip at rest
        up, middle = shifted.pose[:3, :3] @ track.model.up, apply(shifted.pose, track.model.centre)
        poses = (twisted(np.append(np.zeros(3), yaw * up), middle) @ shifted.pose for yaw in YAWS)
        yield from sorted((replace(shifted, pose=pose) for pose in poses), key=lambda fit: -fit.evidence.score)[:2]
