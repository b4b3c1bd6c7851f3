"""Masks are opinions: where they disagree with the bodies that are known to be there, the bodies win."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.visibility import look_up
from ff_ros.geometry.points import at_most, share_of
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.world.tracking.body import Body
from ff_ros.world.tracking.registration import MOST_MISFIT, NOISE_M, POSE_ERROR_M

PRESENT_SHARE = 0.1  # of a body's surface, seen where it is expected
WELL_SEEN_SHARE = 0.4
MAIN_SHARE = 0.4  # of what is seen of a body, for a mask to be its own
FEWEST_PROBES = 5
PART_SHARE = 0.15  # of a body's area, for a smaller one to be perhaps its handle or cap
WITHIN_BODY = 0.7  # of that mask, lying on the body
VOTES = 4  # frames by which the masks must outvote what is known, to part a body or to give it a part
MOST_CREDIT = 1000  # frames: a small thing that was long seen alone stays its own for as long


@dataclass(frozen=True)
class _Presence:
    """A body that is seen where it was expected."""

    body: Body
    pose: np.ndarray
    centre: list[float]  # in the world
    seen_share: float  # of its surface
    label: int  # of the mask over most of it
    other_labels: np.ndarray  # of the other masks that touch its surface


def regrouped(labels: np.ndarray, frame: Frame, bodies: Mapping[int, Body], clock: float) -> np.ndarray:
    """The masks on one body are joined, and a mask over two known bodies is cut between them."""
    present = [each for body in bodies.values() if (each := _presence(body, labels, frame, clock))]
    present = [each for each in present if not any(_is_on(each, other) for other in present)]
    claims: dict[int, list[_Presence]] = {}
    for each in present:
        claims.setdefault(each.label, []).append(each)
    for each in present:
        body = each.body
        parts = [label for label in each.other_labels if label not in claims and _lies_on(each, frame, labels == label)]
        # Only a good look can part a body, since what is hidden of it is then forgotten.
        is_parted = bool(parts) and not body.is_whole and each.seen_share > WELL_SEEN_SHARE
        body.split_votes = body.split_votes + 1 if is_parted else max(body.split_votes - 1, 0)
        if parts and body.split_votes < VOTES:
            labels = np.where(np.isin(labels, parts), each.label, labels)
    for label, claimants in claims.items():
        if len(owners := _without_parts(claimants)) > 1:
            labels = _shared_out(labels, label, frame, owners)
    return labels


def _presence(body: Body, labels: np.ndarray, frame: Frame, clock: float) -> _Presence | None:
    pose = body.expected_pose(clock)
    verdict = look_up(apply(pose, body.model.probes), frame.depth, frame.camera, frame.world_from_optical, POSE_ERROR_M)
    if verdict.on_surface.mean() < PRESENT_SHARE or verdict.seen_through.mean() > MOST_MISFIT:
        return None
    counts = np.bincount(labels[verdict.pixels][verdict.on_surface])
    counts[0] = 0
    if counts.max() < MAIN_SHARE * np.count_nonzero(verdict.on_surface):
        return None
    label = int(counts.argmax())
    counts[label] = 0
    centre = apply(pose, body.model.centre).tolist()
    return _Presence(body, pose, centre, share_of(verdict.on_surface), label, np.flatnonzero(counts >= FEWEST_PROBES))


def _is_on(small: _Presence, large: _Presence) -> bool:
    """Whether all that was measured of one body has since been measured as part of another."""
    own, other = small.body.model, large.body.model
    if own.area >= other.area or math.dist(small.centre, large.centre) > other.radius:
        return False
    other_from_own = inverted(large.pose) @ small.pose
    return bool(other.covers(apply(other_from_own, at_most(own.probes, 100))).mean() > WITHIN_BODY)


def _without_parts(claimants: list[_Presence]) -> list[_Presence]:
    """A handle that one frame took for an object goes back to its mug, once most frames have shown the two as one."""
    largest = max(each.body.model.area for each in claimants)
    for each in claimants:
        each.body.part_votes += 1 if each.body.model.area < PART_SHARE * largest else -1
        each.body.part_votes = int(np.clip(each.body.part_votes, -MOST_CREDIT, VOTES))
    return [each for each in claimants if each.body.part_votes < VOTES]


def _points_under(frame: Frame, mask: np.ndarray, step: int = 1) -> np.ndarray:
    rows, columns = (each[::step] for each in np.nonzero(mask))
    return apply(frame.world_from_optical, frame.camera.points_at(rows, columns, frame.depth[rows, columns]))


def _lies_on(presence: _Presence, frame: Frame, mask: np.ndarray) -> bool:
    points = apply(inverted(presence.pose), _points_under(frame, mask & (frame.depth > 0), step=7))
    return len(points) > 0 and bool(presence.body.model.covers(points, NOISE_M).mean() > WITHIN_BODY)


def _shared_out(labels: np.ndarray, label: int, frame: Frame, claimants: list[_Presence]) -> np.ndarray:
    """Each of the mask's pixels goes to the nearest body."""
    mask = (labels == label) & (frame.depth > 0)
    points = _points_under(frame, mask)
    distances = [each.body.model.nearest(apply(inverted(each.pose), points), np.inf)[0] for each in claimants]
    names = np.append(label, labels.max() + np.arange(1, len(claimants)))
    labels = labels.copy()
    labels[mask] = names[np.argmin(distances, axis=0)]
    return labels
