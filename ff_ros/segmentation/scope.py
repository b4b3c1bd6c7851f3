"""Which pixels and which objects the user wants looked at."""

import numpy as np

from ff_ros.completion.observation import View
from ff_ros.errors import InputError
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.points import at_most
from ff_ros.limits import MOST_OBJECTS
from ff_ros.segmentation.masks import Masks
from ff_ros.settings import PipelineSettings


def allowed_pixels(frame: Frame) -> np.ndarray:
    """Those outside the exclusion mask and boxes. Excluded things still hide what is behind them."""
    allowed = np.ones(frame.depth.shape, bool) if frame.exclusion is None else frame.exclusion == 0
    for box in frame.excluded_boxes:
        allowed &= ~box.transformed(np.linalg.inv(frame.sensor_from_optical)).contains(frame.points)
    return allowed


def given_masks(labels: np.ndarray, allowed: np.ndarray, stamp: float) -> Masks:
    labels = labels.astype(np.int32).clip(0) * allowed
    count = np.count_nonzero(np.bincount(labels.ravel())[1:])
    if count > MOST_OBJECTS:
        raise InputError(f"the label image has {count} objects; the limit is {MOST_OBJECTS}")
    return Masks(labels, stamp)


def wanted_views(views: dict[int, View], settings: PipelineSettings) -> dict[int, View]:
    """The objects within range and mostly inside the workspace, nearest first."""
    ranges = {}
    for label, view in views.items():
        points = at_most(view.points, 200)
        distance = np.median(np.linalg.norm(points - view.world_from_optical[:3, 3], axis=1))
        box = settings.workspace
        if distance <= settings.max_range and (
            not box or ((points >= box[:3]) & (points <= box[3:])).all(1).mean() > 0.5
        ):
            ranges[label] = distance
    return {label: views[label] for label in sorted(ranges, key=ranges.__getitem__)[: settings.max_objects]}
