"""What is large, and has things lying in or on it, is a support: a table, a tray or the room."""

import numpy as np
from scipy import ndimage

SCENERY_M = 0.45  # anything shorter is an object, even if it fills the image


def is_long(points: np.ndarray) -> bool:
    """`points` are (n, 3)."""
    return bool(np.ptp(points, axis=0).max() > SCENERY_M)


def goes_around_another(mask: np.ndarray, labels: np.ndarray) -> bool:
    return bool(labels[ndimage.binary_fill_holes(mask) & ~mask].any())
