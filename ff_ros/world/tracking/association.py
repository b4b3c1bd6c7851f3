"""Which of this frame's views shows which known body, and in what pose."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from ff_ros.geometry.transforms import apply, inverted, rigid, rotation_of, shift
from ff_ros.world.tracking.body import Body
from ff_ros.world.tracking.model import SurfaceModel
from ff_ros.world.tracking.registration import MOST_MISFIT, POSE_ERROR_M, Fit, Target, contradicted, fit_at, register

LONGEST_MOVE_M = 0.25  # between two sightings, from where the body was expected
EXPECTED_WITHIN_M = 0.04  # of its predicted place, for a moving body
ALIKE = 0.6  # the ratio of two views' sizes, for one to be the other moved
LEAST_OVERLAP = 0.2
MOVED_OVERLAP = 0.6  # a body that has jumped must show much of the surface that it had
SURE_OVERLAP = 0.9  # so much outweighs a slight misfit
SAME_THING_OVERLAP = 0.3  # a view that no motion explains keeps the id if this much of it is as before
SLIVER = 0.08  # of the area of a body's largest view: too little to register
GLIMPSE = 0.5  # of the same
IN_SILHOUETTE = 0.5
CLEAN_FIT = 0.005  # contradicted: above it, other starting poses are tried
CLEARLY_BETTER = 0.6
WORTH_TURNING = 0.15  # misfit: a half turn can fit a nearly symmetric body slightly better by chance
TURNS = np.radians([45, -45, 90, -90, 135, -135, 180])
ROUNDS = 3

# Merits of a pair. A body found in place outweighs any that may have moved there.
STOPPED = 0.6
FROM_BEHIND = 0.45
JUMPED = 0.4
SWERVED = 0.15

Match = tuple[int, Fit]  # a body's id, and its pose in the view


def associate(bodies: Mapping[int, Body], targets: Mapping[int, Target], clock: float, posed: bool) -> dict[int, Match]:
    """By label. Pairs are chosen together on cheap evidence, so a row of like things keeps its order, then checked."""
    labels, keys = list(targets), list(bodies)
    merits = np.zeros((len(labels), len(keys)))
    centroids = np.reshape([target.view.centroid for target in targets.values()], (-1, 3))
    for column, body in enumerate(bodies.values()):
        expected = body.expected_pose(clock)
        misses, travels = (
            np.linalg.norm(centroids - apply(each, body.centroid), axis=1) for each in (expected, body.pose)
        )
        for row in np.flatnonzero(np.minimum(misses, travels) <= max(LONGEST_MOVE_M, 2 * body.model.radius)):
            merits[row, column] = _merit(body, targets[labels[row]], expected, misses[row], posed)
    matches: dict[int, Match] = {}
    for _ in range(ROUNDS):
        for row, column in zip(*linear_sum_assignment(merits, maximize=True), strict=True):
            if merits[row, column] > 0:
                fit = checked_fit(bodies[keys[column]], targets[labels[row]], clock)
                merits[row, column] = 0
                if fit is not None:
                    matches[labels[row]] = keys[column], fit
                    merits[row], merits[:, column] = 0, 0
    return matches


def _merit(body: Body, target: Target, expected: np.ndarray, miss: float, posed: bool) -> float:
    """From 0 to 1. The view lies `miss` metres from where the body's last would be in the pose `expected`."""
    is_moving = expected is not body.pose
    merit = _merit_at(body, target, expected)
    if is_moving:
        merit = max(merit, STOPPED * _merit_at(body, target, body.pose))
    likeness = min(body.spread, target.spread) / max(body.spread, target.spread)
    if target.view.meets_border or body.last_view.meets_border:
        likeness = max(likeness, ALIKE)
    if (
        merit > JUMPED
        or likeness < ALIKE
        or miss > LONGEST_MOVE_M
        or not _may_have_left(body, target, posed, is_moving)
    ):
        return merit
    nearness = 1 - (miss / LONGEST_MOVE_M) ** 2
    if is_moving:
        return max(merit, likeness * max(SWERVED * nearness, np.exp(-((miss / EXPECTED_WITHIN_M) ** 2))))
    return max(merit, likeness * JUMPED * nearness)


def _merit_at(body: Body, target: Target, pose: np.ndarray) -> float:
    apart = math.dist(target.view.centroid, apply(pose, body.model.centre))
    if apart > body.model.radius + target.spread + 2 * POSE_ERROR_M:
        return 0.0
    fit = fit_at(body.model, target, pose, POSE_ERROR_M)
    if fit.shared > LEAST_OVERLAP:
        whole = min(target.view.area / body.model.area, 1)  # of two masks on one body, the larger is its own
        return (0.5 + 0.3 * fit.shared + 0.2 * whole) * max(1 - 3 * fit.contradicted, 0.05)
    return FROM_BEHIND if fit.explains and _shares_silhouettes(body, target, pose) else 0.0


def _shares_silhouettes(body: Body, target: Target, pose: np.ndarray) -> bool:
    """Two views from opposite sides have no surface in common, but each lies within the other's mask."""
    view, points = target.view, apply(inverted(pose), target.points)
    known_in_new = view.in_mask(view.look_up(apply(pose, body.model.probes))).mean()
    new_in_known = max(each.in_mask(each.look_up(points)).mean() for each in body.observation.views)
    return bool(min(known_in_new, new_in_known) > IN_SILHOUETTE)


def _may_have_left(body: Body, target: Target, posed: bool, is_moving: bool) -> bool:
    """A like object nearby must not take the id, and with it the obstacle, of one that is merely out of sight."""
    if is_moving:
        return True
    place = target.view.look_up(apply(body.pose, body.model.probes))
    if place.seen_through.mean() > 0.1:
        return True
    if not posed:
        return bool(place.on_surface.mean() < 0.5)
    # Carried towards the camera, it hides its own last place.
    has_appeared = body.last_view.look_up(target.points).seen_through.mean() > 0.5
    return bool(has_appeared and target.view.in_mask(place).mean() > 0.3)


def checked_fit(body: Body, target: Target, clock: float) -> Fit | None:
    """The body's pose in the view, or None if it is another object."""
    fit, places = best_fit(body, target, clock), _likely_poses(body, clock)
    if not fit.is_measured:
        return fit
    jump = min(body.motion.distance(fit.world_from_body, place) for place in places)
    as_expected = jump < max(EXPECTED_WITHIN_M, body.model.radius / 2)
    if not as_expected and target.view.area < SLIVER * body.model.area:  # it would fit anywhere
        return None
    was_glimpsed = body.model.area < GLIMPSE * target.view.area and fit.confirmed > LEAST_OVERLAP
    if fit.explains and (as_expected or was_glimpsed or fit.shared > MOVED_OVERLAP):
        return fit
    if fit.misfit < WORTH_TURNING and fit.overlap > (MOVED_OVERLAP if as_expected else SURE_OVERLAP):
        return fit
    in_place = min((fit_at(body.model, target, place) for place in places), key=_misfit)
    if in_place.shared < SAME_THING_OVERLAP:
        return None
    return in_place if fit.explains else fit


def best_fit(body: Body, target: Target, clock: float) -> Fit:
    """A glimpse of a body that is otherwise hidden cannot overrule what is known of it."""
    places = _likely_poses(body, clock)
    held = _held(body, target, places) if target.view.area < GLIMPSE * body.model.area else None
    if held is not None and target.view.area < SLIVER * body.model.area:
        return held
    fit = _registered(body, target, places)
    return fit if held is None or fit.explains else held


def _held(body: Body, target: Target, places: list[np.ndarray]) -> Fit | None:
    """The body where it was expected, if the view shows some of it there and sees through none of it."""
    slack = POSE_ERROR_M * len(places)  # a prediction adds as much error again
    fit = min((fit_at(body.model, target, place, slack) for place in places), key=_misfit)
    gone = target.view.look_up(apply(fit.world_from_body, body.model.probes), slack).seen_through
    return replace(fit, is_measured=False) if fit.shared > LEAST_OVERLAP and gone.mean() < MOST_MISFIT else None


def _registered(body: Body, target: Target, places: list[np.ndarray]) -> Fit:
    """The least change that explains the view: none, the expected one, a shift onto the view, and last a turn."""
    model = body.model
    first = min((fit_at(model, target, place) for place in places), key=_misfit)
    shifted = shift(*(target.view.centroid - apply(places[0], body.centroid))) @ places[0]
    is_near = first.shared > LEAST_OVERLAP or _shares_silhouettes(body, target, first.world_from_body)
    best = register(model, target, first.world_from_body if is_near else shifted)
    if is_near and best.contradicted > CLEAN_FIT:
        best = _or_shifted(best, model, target, shifted)
    # Any real move beyond the pose's error leaves the old pose contradicted.
    has_strayed = body.motion.distance(best.world_from_body, first.world_from_body) > 2 * POSE_ERROR_M
    if is_near and has_strayed and best.contradicted > CLEARLY_BETTER * first.contradicted - CLEAN_FIT:
        best = first
    if (best.misfit if best.overlap > SURE_OVERLAP else best.contradicted) < WORTH_TURNING:
        return best
    start = min((fit_at(model, target, _turned(body, shifted, angle), POSE_ERROR_M) for angle in TURNS), key=_misfit)
    turned = register(model, target, start.world_from_body)
    return turned if turned.contradicted < MOST_MISFIT and turned.overlap > MOVED_OVERLAP else best


def _likely_poses(body: Body, clock: float) -> list[np.ndarray]:
    return [body.expected_pose(clock), body.pose] if body.is_moving(clock) else [body.pose]


def _misfit(fit: Fit) -> float:
    return fit.contradicted - fit.shared / 2


def _or_shifted(fit: Fit, model: SurfaceModel, target: Target, shifted: np.ndarray) -> Fit:
    """A view's centre also shifts when a part is hidden, so the fit from there must be clearly better."""
    if fit.explains and contradicted(model, target, shifted) > CLEARLY_BETTER * fit.contradicted:
        return fit
    other = register(model, target, shifted)
    return other if other.contradicted < CLEARLY_BETTER * fit.contradicted and other.shared > LEAST_OVERLAP else fit


def _turned(body: Body, pose: np.ndarray, angle: float) -> np.ndarray:
    support = body.observation.support
    axis = support.normal if support else body.observation.views[0].world_from_optical[:3, 1]
    turn = rotation_of(angle * axis)
    return pose @ rigid(turn, body.centroid - turn @ body.centroid)
