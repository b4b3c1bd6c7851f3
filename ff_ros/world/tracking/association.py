"""Which tracks a frame shows, and where: first where each is expected, then in the masks that none explains."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from ff_ros.geometry.points import fraction_of
from ff_ros.geometry.transforms import apply, shift
from ff_ros.world.likelihood import MISFIT, MOST, NEWCOMER, OVERLAP
from ff_ros.world.noise import REACH_M
from ff_ros.world.sensor import Sensor
from ff_ros.world.snapshot import Segment, Snapshot
from ff_ros.world.tracking.fit import GATE_M, STEP_M, Fit
from ff_ros.world.tracking.search import agreement, best_fit
from ff_ros.world.tracking.track import Track

Fits = dict[int, Fit]  # by id


def associate(tracks: Mapping[int, Track], snapshot: Snapshot, sensor: Sensor) -> Fits:
    nearby = _followed(tracks, snapshot, sensor)
    found: Fits = {}
    # A surface is one object's: that of the track that was just seen, is as expected, is still, or is the older.
    surprise = {
        key: (fit.distance_to(fit.track.expected(sensor)[0]) > GATE_M, fit.pose is not fit.track.pose)
        for key, fit in nearby.items()
    }
    for key in sorted(tracks, key=lambda key: (key not in sensor.in_sight, surprise[key], -tracks[key].masked_s)):
        if nearby[key].evidence.is_sound and _is_shown(nearby[key], found):
            found[key] = nearby[key]
    seekers = {key: track for key, track in tracks.items() if key not in found or _is_outgrown(key, found)}
    found |= _searched(seekers, found, snapshot, sensor)
    for key in sorted(seekers.keys() - found.keys()):
        if fit := _last_resort(nearby[key], found):
            found[key] = fit
    return found


def associate_by_label(tracks: Mapping[int, Track], snapshot: Snapshot, sensor: Sensor) -> Fits:
    """Where a mask's label is its track's id, only the pose is in question."""
    found = {}
    for key in sorted(tracks.keys() & snapshot.segments.keys()):
        expected, segment = Fit(tracks[key], snapshot, tracks[key].expected(sensor)[0]), snapshot.segments[key]
        found[key] = fit = replace(expected.refined(), label=key)
        if agreement(fit, segment) <= 0:
            found[key] = best_fit(replace(expected, label=key), segment, is_named=True) or replace(fit, is_rigid=False)
    return found


def _followed(tracks: Mapping[int, Track], snapshot: Snapshot, sensor: Sensor) -> Fits:
    """Each track near where it is expected. Things on a belt or in a stack move alike, so others' moves are tried."""
    fits: Fits = {}
    moves: list[np.ndarray] = []
    for key, track in sorted(tracks.items(), key=lambda item: item[1].is_still):
        own, shared = track.expected(sensor), [move @ track.pose for move in moves[:2]]
        first, *others = shared + own if track.masked_s == 0 and len(moves) > 1 else own + shared
        best = first_fit = Fit(track, snapshot, first).refined()
        is_settled = best.evidence.is_sound and best.evidence.score > OVERLAP and not best.evidence.is_by_robot
        for start in () if is_settled else others:
            fit = Fit(track, snapshot, start).refined()
            least = 2 * MISFIT if track.is_still else -np.inf  # a glimpse does not set a thing moving
            is_better = fit.evidence.is_sound and fit.evidence.score > max(best.evidence.score, least)
            if is_better and fit.distance_to(start) < GATE_M and (fit.is_possible() or _rides(fit, first_fit, sensor)):
                best = fit
        fits[key] = best
        if best.pose is not track.pose and best.evidence.is_sound:
            moves.append(shift(*apply(best.pose, track.model.centre) - track.centre))
    return fits


def _rides(fit: Fit, still: Fit, sensor: Sensor) -> bool:
    """Whether it stands still in the image of a camera that has moved, by the robot or hiding its own last place."""
    is_hidden = bool(still.evidence.in_view.any()) and fraction_of(still.evidence.matched) < OVERLAP
    return (is_hidden or fit.evidence.is_by_robot) and fit.distance_to(fit.track.with_camera(sensor)) < STEP_M


def _is_shown(fit: Fit, found: Fits) -> bool:
    """Whether more of it matches than would by chance where another thing touches it, and that is not taken."""
    matched = {label: explanation.matched for label, explanation in fit.explanations.items()}
    if max(fraction_of(fit.evidence.matched), fraction_of(matched.get(fit.main_label, np.zeros(1)))) < OVERLAP / 2:
        return False
    taken = (own & ~_unclaimed(fit.snapshot.segments[label], found) for label, own in matched.items())
    return bool(sum(map(np.count_nonzero, taken)) <= MOST * sum(map(np.count_nonzero, matched.values())))


def _unclaimed(segment: Segment, found: Fits, but: int = 0) -> np.ndarray:
    """Whether each of the mask's probes is matched by no track."""
    free = np.ones(len(segment.probes), bool)
    for key, fit in found.items():
        if key != but and segment.label in fit.explanations:
            free &= ~fit.explanations[segment.label].matched
    return free


def _is_outgrown(key: int, found: Fits) -> bool:
    """Whether the track has no mask, or its mask has spread into space that it saw empty."""
    fit = found[key]
    if fit.main_label not in fit.explanations:
        return True
    free = _unclaimed(fit.snapshot.segments[fit.main_label], found, key)
    return fraction_of(fit.explanations[fit.main_label].appeared & free) > NEWCOMER


def _searched(seekers: Mapping[int, Track], found: Fits, snapshot: Snapshot, sensor: Sensor) -> Fits:
    """Tracks and masks are paired together, so that a row of like things keeps its order."""
    keys, owners = list(seekers), {fit.main_label: key for key, fit in found.items()}
    scores, fits = np.zeros((len(keys), len(snapshot.segments))), {}
    for row, (key, track) in enumerate(seekers.items()):
        expected = found[key].pose if key in found else track.expected(sensor)[0]
        centre, reach = apply(expected, track.model.centre), REACH_M + track.model.radius
        own = found[key].main_label if key in found else 0
        for column, (label, segment) in enumerate(snapshot.segments.items()):
            is_explained = owners.get(label, key) not in seekers  # an owner that is outgrown seeks too
            if own not in (0, label) or is_explained or np.linalg.norm(segment.centroid - centre) > reach:
                continue
            free = _unclaimed(segment, found, key)
            if fraction_of(free) < OVERLAP / 2:
                continue
            part = replace(segment, probes=segment.probes[free], area=segment.area * fraction_of(free))
            if fit := best_fit(Fit(track, snapshot, expected, label), part):
                fits[row, column] = fit
                scores[row, column] = agreement(fit, part) * max(1 - fit.distance_to(expected) / reach, OVERLAP)
    pairs = zip(*linear_sum_assignment(scores, maximize=True), strict=True)
    return {keys[row]: fits[row, column] for row, column in pairs if scores[row, column] > 0}


def _last_resort(nearby: Fit, found: Fits) -> Fit | None:
    """For a track that is contradicted, and fits no mask. It has moved together with others, or changed its shape."""
    if nearby.evidence.contradiction < MISFIT:
        return None
    wide = replace(nearby).refined(gate=nearby.track.model.radius)
    if wide.evidence.score > MOST / 2 and wide.evidence.is_sound and _is_shown(wide, found):
        return wide
    if nearby.evidence.contradiction < MOST and _is_shown(nearby, found):
        return nearby if nearby.evidence.contradiction < 2 * MISFIT else replace(nearby, is_rigid=False)
    return None
