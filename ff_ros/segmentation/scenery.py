"""What is large, and has things lying in or on it, is a support: a table, a tray or the room."""

import numpy as np

SCENERY_M = 0.45  # anything shorter is an object, even if it fills the image


def is_long(points: np.ndarray) -> bool:
    """`points` are (n, 3)."""
    return bool(np.ptp(points, axis=0).max() > SCENERY_M)


def goes_around_another(mask: np.ndarray, labels: np.ndarray) -> bool:
    """Whether it lies on at least three sides of another mask's pixel."""
    sides = [np.maximum.accumulate(mask, axis) for axis in (0, 1)]
    sides += [np.flip(np.maximum.accumulate(np.flip(mask, axis), axis), axis) for axis in (0, 1)]
    return bool(labels[(np.sum(sides, 0) >= 3) & ~mask].any())
