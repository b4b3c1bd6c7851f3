"""Masks from the user's label image. Simulators also label the table, or give all things of a class one value.

A label is doubted only for its outline, and overruled only where the depth segmenter agrees.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from scipy import ndimage

from ff_ros.errors import InputError
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.visibility import look_up
from ff_ros.limits import MOST_OBJECTS
from ff_ros.segmentation.masks import Masks
from ff_ros.segmentation.scenery import goes_around_another, is_long

STEP = 4  # every so many rows and columns are looked at
PIECE_FRACTION = 0.1  # of a label, for a piece of it to count
SURE_SCORE = 0.8


def given_masks(frame: Frame, allowed: np.ndarray, by_depth: Callable[[], Masks]) -> Masks:
    assert frame.labels is not None
    labels = frame.labels.astype(np.int32).clip(0) * allowed
    count = np.count_nonzero(np.bincount(labels.ravel())[1:])
    if count > MOST_OBJECTS:
        raise InputError(f"the label image has {count} objects; the limit is {MOST_OBJECTS}")

    coarse, depth = labels[::STEP, ::STEP], frame.depth[::STEP, ::STEP]
    points, notes = frame.camera.decimated(STEP).unproject(depth), []
    for label in np.unique(coarse[(coarse > 0) & (depth > 0)]):
        mask = coarse == label
        measured = mask & (depth > 0)
        is_doubted = is_long(points[measured]) and _surrounds(mask, coarse)
        if is_doubted and (by_depth().labels[::STEP, ::STEP][measured] > 0).mean() < 0.5:
            labels = labels * (labels != label)
            notes.append(f"label {label} is a support or the room, so it is no object")
        elif _is_in_pieces(mask) and _holds_several(measured, points, by_depth(), frame):
            notes.append(f"label {label} covers several objects, which are completed as one: give each its own value")
    return Masks(labels, frame.stamp, notes=tuple(notes))


def _surrounds(mask: np.ndarray, labels: np.ndarray) -> bool:
    """Whether it reaches three borders of the image, or goes around another label."""
    borders = sum(edge.any() for edge in (mask[0], mask[-1], mask[:, 0], mask[:, -1]))
    return bool(borders >= 3 or goes_around_another(mask, labels))


def _is_in_pieces(mask: np.ndarray) -> bool:
    sizes = np.bincount(ndimage.label(mask)[0][mask])
    return bool(sizes.max() < (1 - PIECE_FRACTION) * sizes.sum())


def _holds_several(mask: np.ndarray, points: np.ndarray, own: Masks, frame: Frame) -> bool:
    """Whether two of our sure masks lie within it, with empty space seen between them."""
    labels = own.labels[::STEP, ::STEP]
    masks = [labels == label for label, score in own.scores.items() if score > SURE_SCORE]
    centres = [points[ours & mask].mean(0) for ours in masks if (ours & mask).sum() > ours.sum() / 2]
    between = np.reshape([(first + second) / 2 for first, second in combinations(centres, 2)], (-1, 3))
    return bool(look_up(between, frame.depth, frame.camera, np.eye(4)).seen_through.any())
