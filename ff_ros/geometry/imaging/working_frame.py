"""A frame as the pipeline works on it: dense, with sharp edges, and no finer than is of use."""

import math

import numpy as np

from ff_ros.errors import InputError
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.flying_pixels import without_flying_pixels
from ff_ros.geometry.imaging.gaps import without_gaps

WORKING_PIXELS = 500_000  # finer images add time and no accuracy


def working_step(frame: Frame) -> int:
    """Every so many rows and columns are used."""
    return math.ceil(math.sqrt(frame.depth.size / WORKING_PIXELS))


def working_frame(frame: Frame) -> tuple[Frame, np.ndarray]:
    """Also which of its pixels are as the sensor gave them."""
    if not frame.depth.max():
        raise InputError("the depth image has no valid pixels: all are 0, NaN or infinite")
    step, dense = working_step(frame), without_gaps(frame.depth)
    working = frame.decimated(step)
    depth = without_flying_pixels(dense[::step, ::step], working.camera)
    return working.with_depth(depth), depth == working.depth
