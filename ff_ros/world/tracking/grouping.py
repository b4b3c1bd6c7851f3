"""Masks are opinions. Pixels go to the tracks that explain them, and the masks decide only the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.geometry.points import at_most, fraction_of
from ff_ros.segmentation.masks import Masks
from ff_ros.world.likelihood import MOST, NEWCOMER, OVERLAP
from ff_ros.world.snapshot import BACKGROUND, Snapshot
from ff_ros.world.surfels import PROBES
from ff_ros.world.tracking.fit import Fit
from ff_ros.world.tracking.model import Explanation

NEW = 0  # in place of a track's id
SMALLEST_NEW = 3  # tolerances across


@dataclass(frozen=True)
class Grouping:
    masks: Masks  # one for each track that is found, and for each new thing
    labels: dict[int, int]  # by track


def grouped(masks: Masks, snapshot: Snapshot, fits: Mapping[int, Fit]) -> Grouping:
    """A mask over several tracks is cut between them, and masks on one track are joined."""
    spare = iter(range(int(masks.labels.max()) + 1, 2**31))
    labels: dict[int, int] = {}
    for key, fit in fits.items():
        labels[key] = fit.main_label if fit.main_label and fit.main_label not in labels.values() else next(spare)
    image = masks.labels.copy()
    for label in snapshot.segments:
        owners, guests = _claims(label, snapshot, fits)
        if owners == [NEW] and fits and _is_speck(snapshot, label, 1.0):
            image[masks.labels == label] = 0
            continue
        names = labels | {NEW: next(spare) if label in labels.values() else label}
        if len(owners) + len(guests) > 1:
            pixels = np.nonzero((masks.labels == label) & (snapshot.image.depth > 0))
            keys = _shared_out(snapshot.image.points_at(*pixels), owners, guests, fits)
            image[masks.labels == label] = 0
            image[pixels] = np.array([names[key] for key in owners + guests])[keys]
        elif names[owners[0]] != label:
            image[masks.labels == label] = names[owners[0]]
    if masks.patches is not None:
        for key, fit in fits.items():
            if fit.carried:
                image[fit.carried] = labels[key]
            elif fit.areas()[BACKGROUND] > OVERLAP * fit.areas().get(fit.main_label, 0):
                image[_unmasked_pixels(fit)] = labels[key]
    return Grouping(masks if np.array_equal(image, masks.labels) else replace(masks, labels=image), labels)


def _claims(label: int, snapshot: Snapshot, fits: Mapping[int, Fit]) -> tuple[list[int], list[int]]:
    """The tracks that share the mask out, and those that take only what they explain of it."""
    explanations = {key: fit.explanations[label] for key, fit in fits.items() if label in fit.explanations}
    shares = {key: fraction_of(explanation.weights > 0) for key, explanation in explanations.items()}
    owners = [key for key in shares if fits[key].main_label == label or (shares[key] > MOST and fits[key].is_rigid)]
    guests = [key for key in shares if key not in owners and shares[key] > NEWCOMER and fits[key].is_rigid]
    if not all(fits[key].is_rigid and not fits[key].carried for key in owners):
        return owners, guests
    appeared = fraction_of(_is_new([explanations[key] for key in owners], [explanations[key] for key in guests]))
    has_newcomer = appeared > NEWCOMER and not _is_speck(snapshot, label, appeared)
    return owners + [NEW] * (has_newcomer or not owners), guests


def _is_new(owners: list[Explanation], guests: list[Explanation]) -> np.ndarray:
    return np.all([*(owner.appeared for owner in owners), *(guest.weights == 0 for guest in guests)], axis=0)


def _is_speck(snapshot: Snapshot, label: int, fraction: float) -> bool:
    """Whether so much of the mask could be no more than the fringe of a known thing."""
    segment = snapshot.segments[label]
    return bool(fraction * segment.area < (SMALLEST_NEW * snapshot.image.tolerance_at(segment.centroid)) ** 2)


def _shared_out(points: np.ndarray, owners: list[int], guests: list[int], fits: Mapping[int, Fit]) -> np.ndarray:
    """For each point, an index into `owners + guests`. One that nothing explains goes with the nearest owner's."""
    keys = owners + guests
    explanations = {key: fits[key].explain(points) for key in keys if key != NEW}
    chosen = np.full(len(points), -1)
    if NEW in owners:
        appeared = [explanations[key].appeared for key in owners if key != NEW]
        chosen[np.all(appeared, axis=0) if appeared else slice(None)] = keys.index(NEW)
    for level in "inside", "matched":
        for key in reversed(explanations):
            chosen[getattr(explanations[key], level)] = keys.index(key)
    seeds = at_most(np.flatnonzero((chosen >= 0) & (chosen < len(owners))), 4 * PROBES)
    rest = chosen < 0
    chosen[rest] = chosen[seeds[cKDTree(points[seeds]).query(points[rest], eps=0.5)[1]]] if len(seeds) else 0
    return chosen


def _unmasked_pixels(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Those that show a known object which the segmenter has missed."""
    image = fit.snapshot.image
    rows, columns = image.look_up(fit.track.probes(fit.pose).points[fit.evidence.matched]).pixels
    top, left = rows.min(), columns.min()
    window = np.s_[top : rows.max() + 1, left : columns.max() + 1]
    rows, columns = np.nonzero((fit.snapshot.labels[window] == BACKGROUND) & (image.depth[window] > 0))
    matched = fit.explain(image.points_at(rows + top, columns + left)).matched
    return rows[matched] + top, columns[matched] + left
