"""Looking for a track in a mask, when it is not where it was expected."""

from dataclasses import replace

import numpy as np

from ff_ros.geometry.points import fraction_of
from ff_ros.geometry.transforms import apply, shift
from ff_ros.world.likelihood import MISFIT, MOST, NEWCOMER, OVERLAP, THROUGH_COST
from ff_ros.world.registration import twisted
from ff_ros.world.snapshot import Segment
from ff_ros.world.tracking.fit import GATE_M, Fit

YAWS = np.radians([45, -45, 90, -90, 135, -135, 180])


def best_fit(expected: Fit, segment: Segment, is_named: bool = False) -> Fit | None:
    """The least change that lays the track on the mask: none, a small one, a shift onto it, and last a rotation.

    `is_named` says that the mask is known to be the track's.
    """
    track, image = expected.track, expected.snapshot.image
    fallback = expected if agreement(expected, segment) > 0 else None
    if fallback and fraction_of(expected.explain(segment.probes.points).appeared) <= NEWCOMER:
        return expected
    offset = segment.centroid - track.probes(expected.pose).middle(image)
    shifted = replace(expected, pose=shift(*offset) @ expected.pose)
    is_near = np.linalg.norm(offset) < track.model.radius
    if not (is_named or is_near or (shifted.is_possible() and segment.area > OVERLAP * track.model.area)):
        return fallback
    up, middle = expected.pose[:3, :3] @ track.model.up, apply(shifted.pose, track.model.centre)
    yaws = YAWS if expected.evidence.score < 0 or not is_near else YAWS[:0]  # else a symmetric thing would flip at rest
    turned = [replace(shifted, pose=twisted(np.append(np.zeros(3), yaw * up), middle) @ shifted.pose) for yaw in yaws]
    turned.sort(key=lambda fit: -fit.evidence.score)
    for start in [expected, shifted, *turned[:2]] if is_near else [shifted, *turned[:2]]:
        fit = start.refined(segment, max(GATE_M, track.model.radius / 2))
        if agreement(fit, segment) > MOST and (is_named or fit.is_possible()):
            return fit
    return fallback


def agreement(fit: Fit, segment: Segment) -> float:
    """From 0 to 1, both ways: how much of the one is the other. Views from opposite sides share only their shadows."""
    evidence, explanation = fit.evidence, fit.explain(segment.probes.points)
    contradiction = max(map(fraction_of, (evidence.seen_through, evidence.sunk, explanation.appeared)))
    if contradiction > (MISFIT if evidence.is_sound else MISFIT / 2):
        return 0.0
    in_mask = evidence.labels == segment.label
    was_glimpsed = fit.track.model.area < MOST * segment.area and not explanation.appeared.any()
    shared = max(fraction_of(explanation.matched), fraction_of(evidence.matched & in_mask) * was_glimpsed)
    shadowed = min(fraction_of(explanation.matched | explanation.behind), fraction_of(in_mask[evidence.in_view]))
    if shared < OVERLAP and shadowed < MOST:
        return 0.0
    return max(shared, MOST * shadowed) * (1 - THROUGH_COST * contradiction)
