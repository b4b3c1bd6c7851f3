"""From masks to views: each object's measured points, without what leaked into its mask."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.visibility import RAGGED_EDGE, DepthImage
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply
from ff_ros.segmentation.leaks import FEWEST_PIXELS, without_leaks
from ff_ros.world.observation import View

SUPPORT_BAND_M = 0.003  # a mask's pixels this close to the support are usually the support
RAISED_FRACTION = 0.4  # of a mask; with less above that band, the object is itself that flat
UNMEASURED_FRACTION = 0.15  # of a mask; less without depth is only its ragged edge
MOST_UNMEASURED = 300


def views_of(
    frame: Frame, labels: np.ndarray, support_of: Callable[[int], Plane | None], measured: np.ndarray | None = None
) -> dict[int, View]:
    """A view of each labelled object that has enough depth, by label.

    `support_of` gives a label's support, in the world. `measured` is False for a pixel whose depth was interpolated.
    """
    views = {}
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        if box is not None:
            rows, columns = (slice(max(side.start - 1, 0), side.stop + 1) for side in box)
            if view := _view(frame, labels, label, (rows, columns), support_of(label), measured):
                views[label] = view
    return views


def _view(
    frame: Frame,
    labels: np.ndarray,
    label: int,
    window: tuple[slice, slice],
    support: Plane | None,
    measured: np.ndarray | None,
) -> View | None:
    camera, world_from_optical = frame.camera, frame.world_from_optical
    mask, depth = labels[window] == label, np.ascontiguousarray(frame.depth[window])
    rows = window[0].start + np.arange(mask.shape[0])
    columns = window[1].start + np.arange(mask.shape[1])
    image = DepthImage(frame.depth, camera, world_from_optical)

    valid = mask & (depth > 0)
    on_support = np.zeros_like(mask)
    if support is not None:
        across, down, ahead, eye = image.heights_over(support)
        low = (across * columns + (down * rows + ahead)[:, None]) * depth + eye < SUPPORT_BAND_M
        if np.count_nonzero(valid & ~low) > RAISED_FRACTION * np.count_nonzero(valid):
            on_support = low & (depth > 0)
    kept = without_leaks(mask, depth, on_support, camera.fx)
    if measured is not None:
        kept &= measured[window]
    if frame.exclusion is not None and (robot := frame.exclusion[window] > 0).any():
        kept &= ~ndimage.maximum_filter(robot, 3 + 2 * round(RAGGED_EDGE * camera.fx))  # its edge is ragged too
    if np.count_nonzero(kept) < FEWEST_PIXELS:
        return None

    unmeasured = np.zeros((0, 3))
    if np.count_nonzero(valid) < (1 - UNMEASURED_FRACTION) * np.count_nonzero(mask):
        blind_rows, blind_columns = np.nonzero(mask & ~valid)
        usual_depth = np.full(len(blind_rows), np.median(depth[kept]))
        unmeasured = at_most(camera.points_at(rows[blind_rows], columns[blind_columns], usual_depth), MOST_UNMEASURED)
    kept_rows, kept_columns = np.nonzero(kept)
    return View(
        depth=frame.depth,
        labels=labels,
        label=label,
        camera=camera,
        world_from_optical=world_from_optical,
        points=image.points_at(rows[kept_rows], columns[kept_columns]),
        colors=frame.colors_at(window, kept),
        unmeasured=apply(world_from_optical, unmeasured),
    )
