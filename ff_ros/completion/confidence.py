"""How likely a guessed point is to be right: a logistic function of the model's own doubts, there and overall."""

import numpy as np
from scipy.special import expit

from ff_ros.completion.solid import Solid

SURE_WITHIN_M = 0.005
FLATTEST = 0.02  # the least steepness, which keeps the blur finite


def doubts(
    solid: Solid, steepness: np.ndarray, to_measured: np.ndarray, height: np.ndarray | None, guessed_share: float
) -> np.ndarray:
    """(n, 9) for one object's guessed points. `height` is over the support, and lengths are metres."""
    blur = np.log(solid.ramp / (steepness + FLATTEST) / SURE_WITHIN_M)
    remoteness = np.log1p(to_measured / SURE_WITHIN_M)
    on_support = np.zeros(len(blur)) if height is None else height < SURE_WITHIN_M
    columns = [
        1.0,
        blur,
        remoteness,
        np.log(solid.ramp / 2 / SURE_WITHIN_M),  # the voxel's size
        np.log(solid.spread / SURE_WITHIN_M),
        blur * remoteness,
        on_support,
        on_support * blur,
        guessed_share,
    ]
    return np.stack(np.broadcast_arrays(*columns)).T


def confidence_of(features: np.ndarray, calibration: tuple[float, ...]) -> np.ndarray:
    """A model's calibration weighs the first so many doubts."""
    return expit(features[:, : len(calibration)] @ calibration)
