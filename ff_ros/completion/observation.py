"""What has been seen of one object."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ff_ros.geometry.camera import Camera
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.transforms import apply

FEWEST_PIXELS = 12
SUPPORT_BAND = 0.003  # a mask's pixels this close to the support are usually the support


@dataclass(frozen=True)
class View:
    """One depth image, and the object's part in it."""

    depth: np.ndarray
    labels: np.ndarray
    label: int
    camera: Camera
    world_from_optical: np.ndarray
    pixels: tuple[np.ndarray, np.ndarray]  # rows and columns of the mask, less its leaks
    points: np.ndarray  # those pixels in the world


@dataclass(frozen=True)
class Observation:
    views: tuple[View, ...]  # newest first
    support: Plane | None

    @property
    def points(self) -> np.ndarray:
        return np.concatenate([view.points for view in self.views])

    def with_views(self, *views: View) -> "Observation":
        return replace(self, views=views)


def views_of(
    depth: np.ndarray, labels: np.ndarray, camera: Camera, world_from_optical: np.ndarray, support: Plane | None
) -> dict[int, View]:
    """A view of each labelled object that has enough depth."""
    ground = support.transformed(np.linalg.inv(world_from_optical)) if support else None
    views = {}
    for label, window in enumerate(ndimage.find_objects(labels), 1):
        if window is None:
            continue
        rows, columns = np.ogrid[window]
        points = camera.points_at(rows, columns, depth[window])
        kept = _without_leaks(labels[window] == label, points, camera, ground)
        if kept.sum() >= FEWEST_PIXELS:
            rows, columns = np.nonzero(kept)
            pixels = rows + window[0].start, columns + window[1].start
            in_world = apply(world_from_optical, points[kept])
            views[label] = View(depth, labels, label, camera, world_from_optical, pixels, in_world)
    return views


def _without_leaks(mask: np.ndarray, points: np.ndarray, camera: Camera, ground: Plane | None) -> np.ndarray:
    """Leaks are strips along a mask's rim that lie on the support, or beyond a jump in depth."""
    depth = points[..., 2]
    valid = mask & (depth > 0)
    if ground is not None:
        raised = valid & (ground.height(points) > SUPPORT_BAND)
        valid = raised if raised.sum() > 0.4 * valid.sum() else valid
    limit = 5 * depth / camera.fx + 0.003 * depth**2 + 0.001
    smooth = valid.copy()
    for first, second in (np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1]):
        jump = valid[first] & valid[second] & (np.abs(depth[first] - depth[second]) > limit[first])
        smooth[first] &= ~jump
        smooth[second] &= ~jump
    if smooth.sum() < max(FEWEST_PIXELS, 0.2 * valid.sum()):
        return valid
    patches, count = ndimage.label(smooth, np.ones((3, 3)))
    inland = ndimage.distance_transform_cdt(np.pad(mask, 1))[1:-1, 1:-1]
    rim = max(1, min(0.25 * inland.max(), camera.fx / 130))
    sizes = np.bincount(patches[smooth], minlength=count + 1)
    cores = np.bincount(patches[smooth & (inland > rim)], minlength=count + 1)
    trusted = ((cores > 0.2 * sizes) & (sizes > 0.004 * sizes.sum())) | (sizes == sizes.max())
    # A thin part that has no core, such as a handle, is no farther off than the body.
    body = depth[trusted[patches]]
    middle = np.bincount(patches[smooth], depth[smooth], count + 1) / sizes.clip(1)
    level = (middle > body.min()) & (middle < body.max()) & (sizes > 0.01 * sizes.sum())
    return (trusted | level)[patches]
