"""What it takes to say that a mask shows a new object, or that a known one has gone."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ff_ros.geometry.neighbours import nearest_among
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import fraction_of
from ff_ros.world.likelihood import MISFIT, MOST, OVERLAP, compare
from ff_ros.world.noise import PATIENCE_S, REACH_M, SIGMAS
from ff_ros.world.observation import Observation, View
from ff_ros.world.sensor import Sensor
from ff_ros.world.snapshot import BACKGROUND, ROBOT
from ff_ros.world.surroundings.planes import CONTACT_M, LEVEL
from ff_ros.world.tracking.carrying import is_by_hand
from ff_ros.world.tracking.fit import Fit
from ff_ros.world.tracking.track import Track


def may_be(place: Fit, view: View, sensor: Sensor) -> bool:
    """Whether a new thing may be an unseen track: misplaced by the camera, taken by the robot, or its far side."""
    track = place.track
    gap = np.linalg.norm(track.centre - view.centroid) - track.model.radius
    if sensor.is_travelling and place.slack > 2 * place.noise and gap < SIGMAS * place.slack:
        return True
    if sensor.clock - track.seen_at < PATIENCE_S and gap < REACH_M / 2 and is_by_hand(view, place.snapshot):
        return True
    return fraction_of(place.evidence.seen_through) < MISFIT and place.covers(view)


def may_be_in_hand(place: Fit, sensor: Sensor) -> bool:
    """Whether it would be behind the fingers, or too near to be measured, if it had moved with the camera."""
    track, snapshot = place.track, place.snapshot
    probes = track.probes(track.riding(snapshot, sensor))
    lookup = snapshot.image.look_up(probes.points)
    is_blind = (snapshot.labels[lookup.pixels] == ROBOT) | (snapshot.image.depth[lookup.pixels] == 0)
    evidence = compare(probes, snapshot, track.model.leeway)
    return fraction_of(is_blind[lookup.in_view]) > MOST / 2 and evidence.contradiction < MISFIT


def on_top_of(observation: Observation, tracks: Iterable[Track]) -> Observation:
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
            covered &= nearest_among(support.feet(view.probes.points), support.feet(probes.points))[0] < CONTACT_M
        if fraction_of(covered) > OVERLAP:
            top = Plane(support.normal, support.offset + float(np.median(heights[covered])))
            return replace(observation, support=top)
    return observation


def never_was(fit: Fit) -> bool:
    """Whether the segmenter has taken it back at once, or it has turned out to be the robot."""
    is_robot = fraction_of(fit.evidence.on_robot[fit.evidence.facing]) > MOST / 2
    return not fit.track.is_confirmed and (fit.track.masked_s < -PATIENCE_S or is_robot)


def absence(place: Fit, sensor: Sensor) -> float:
    """How much of a track that was not found is seen to be gone. Out of view, hidden and unmeasured are no evidence."""
    track, evidence, front = place.track, place.evidence, place.evidence.facing
    others = evidence.matched & (evidence.labels > 0)
    if fraction_of(others & front) > MOST * max(fraction_of(front), MOST):
        return 1.0  # all that shows of it is another's surface
    if track.seen_at - track.motion.moved_at < PATIENCE_S and not (sensor.is_travelling or evidence.in_view.all()):
        # It was on its way out of the image, so the little that was last seen of it is all that can be missed.
        outline = compare(track.model.outline.transformed(track.pose), place.snapshot)
        return float(fraction_of((outline.seen_through | outline.matched)[outline.in_view]) > MISFIT)
    # The error of the camera's pose may have put it outside the image.
    image, points = place.snapshot.image, track.probes().points
    empty = fraction_of((evidence.seen_through | evidence.bare) & image.is_inside(points, 2 * place.slack))
    # What is in no mask, and lies near its surface, may be itself: its own pose is not exact either.
    is_near = image.look_up(points, track.model.leeway).on_surface & (evidence.labels == BACKGROUND)
    return empty if empty > max(fraction_of(is_near | (evidence.matched & ~others)), MISFIT) else 0.0
