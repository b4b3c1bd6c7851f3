"""Which pixels the user wants looked at."""

import numpy as np

from ff_ros.geometry.frame import Frame
from ff_ros.geometry.transforms import inverted


def allowed_pixels(frame: Frame) -> np.ndarray:
    """Those outside the exclusion mask and boxes. Excluded things still hide what is behind them."""
    allowed = np.ones(frame.depth.shape, bool) if frame.exclusion is None else frame.exclusion == 0
    for box in frame.excluded_boxes:
        allowed &= ~box.transformed(inverted(frame.sensor_from_optical)).contains(frame.points)
    return allowed
