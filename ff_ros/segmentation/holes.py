"""Holes in the depth of the support. Glass leaves them, so they are unknown space and never free."""

import numpy as np
from scipy import ndimage

from ff_ros.geometry.box import Box, upright_box
from ff_ros.geometry.camera import depth_tolerance
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.transforms import apply

NARROWEST_M = 0.02  # narrower holes are the sensor's shadows and speckle
ASSUMED_HEIGHT_M = 0.2
RIM_ON_SUPPORT = 0.25


def unknown_regions(frame: Frame, support: Plane, max_range: float) -> list[Box]:
    """A box on the support over each hole. Whatever stands in a hole has its foot there. `support` is in the world."""
    step = max(1, frame.camera.width // 320)
    depth, camera = frame.depth[::step, ::step], frame.camera.decimated(step)
    plane = support.transformed(np.linalg.inv(frame.world_from_optical))
    rays = camera.unproject(np.ones_like(depth))
    expected = plane.offset / np.minimum(rays @ plane.normal, -1e-6)
    on_support = (depth > 0) & (np.abs(plane.height(rays * depth[..., None])) < 2 * depth_tolerance(depth))
    holes = (depth == 0) & (expected < max_range)
    width_m = 2 * ndimage.distance_transform_edt(holes) * expected / camera.fx
    patches, _ = ndimage.label(holes)
    boxes = []
    for label, (rows, columns) in enumerate(ndimage.find_objects(patches), 1):
        around = np.s_[max(rows.start - 3, 0) : rows.stop + 3, max(columns.start - 3, 0) : columns.stop + 3]
        hole = patches[around] == label
        # A sensor's blind margin, or the void around a table, runs along a whole side of the image.
        spans_image = (
            rows.stop - rows.start > 0.85 * camera.height or columns.stop - columns.start > 0.85 * camera.width
        )
        if spans_image or width_m[around][hole].max() < NARROWEST_M:
            continue
        rim = ndimage.binary_dilation(hole, iterations=3) & ~hole
        if rim.any() and on_support[around][rim].mean() > RIM_ON_SUPPORT:
            foot = apply(frame.world_from_optical, rays[around][hole] * expected[around][hole, None])
            boxes.append(upright_box(np.concatenate([foot, foot + ASSUMED_HEIGHT_M * support.normal]), support.normal))
    return boxes
