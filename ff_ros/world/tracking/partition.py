"""One object or two? Every view that is kept has its say, so a worse view does not overrule a better one."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from ff_ros.geometry.imaging.visibility import DepthImage
from ff_ros.geometry.points import fraction_of
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.segmentation.masks import Masks
from ff_ros.world.likelihood import MISFIT, MOST, OVERLAP
from ff_ros.world.tracking.fit import Fit

# Log-odds of a mask that brings none of its own. To see a boundary says more than to see none.
TOGETHER, APART = 2.0, -4.0


def to_join(fits: Mapping[int, Fit], masks: Masks) -> Iterator[tuple[int, int]]:
    """Pairs of tracks that this frame has in one mask, and that all their views together take for one object."""
    for first, second in combinations(sorted(fits), 2):
        pair = fits[first], fits[second]
        if pair[0].main_label and pair[0].main_label == pair[1].main_label:
            points = [fit.track.probes(fit.pose).points for fit in pair]
            if _log_odds(points[0], points[1], pair, masks) > TOGETHER:
                yield first, second


def is_parted(fit: Fit, masks: Masks) -> bool:
    """Whether the track shows in two masks, and its views agree that they are two objects.

    What is not seen of it would be forgotten, so it must be in full view.
    """
    evidence = fit.evidence
    parts = [label for label, explanation in fit.explanations.items() if fraction_of(explanation.matched) > MOST]
    others = evidence.matched & np.isin(evidence.labels, parts) & (evidence.labels != fit.main_label)
    if fraction_of(others) < OVERLAP / 2 or fraction_of(evidence.in_view) < 1 - MISFIT or evidence.presence < MOST:
        return False
    points = fit.track.probes(fit.pose).points
    return _log_odds(points[evidence.matched & (evidence.labels == fit.main_label)], points[others], (fit,), masks) < 0


def _log_odds(first: np.ndarray, second: np.ndarray, fits: tuple[Fit, ...], masks: Masks) -> float:
    """That two sets of points in the world are one object, from this frame and from each earlier one once."""
    leeway = fits[0].track.model.leeway
    opinions = {id(masks): _opinion(first, second, fits[0].snapshot.image, masks, leeway)}
    for fit in fits:
        track_from_world = inverted(fit.pose)
        for view in fit.track.model.views:
            if view.masks is not None:
                opinion = _opinion(
                    apply(track_from_world, first), apply(track_from_world, second), view.image, view.masks, leeway
                )
                opinions[id(view.masks)] = min(opinion, opinions.get(id(view.masks), np.inf))
    return sum(opinions.values())


def _opinion(first: np.ndarray, second: np.ndarray, image: DepthImage, masks: Masks, leeway: float) -> float:
    lookups = image.look_up(first), image.look_up(second)
    if any(fraction_of(image.look_up(points, leeway).seen_through) > MOST / 2 for points in (first, second)):
        return -np.inf  # one was there without the other
    names = masks.labels if masks.patches is None else masks.patches.image
    count = int(names.max()) + 1 if masks.patches is None else masks.patches.count
    one, other = (np.bincount(names[lookup.pixels][lookup.on_surface], minlength=count) for lookup in lookups)
    one[0] = other[0] = 0
    if not (one.any() and other.any()):
        return 0.0
    if masks.patches is None:
        return TOGETHER if one.argmax() == other.argmax() else APART
    between = np.ix_(one > other, other > one)
    weight = masks.patches.weight[between]
    return float(np.vdot(weight, masks.patches.log_odds[between]) / weight.sum()) if weight.any() else APART
