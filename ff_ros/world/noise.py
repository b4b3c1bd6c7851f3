"""The noise model. The world's thresholds are so many sigmas of this, or so many seconds."""

import numpy as np

from ff_ros.geometry.camera import USUAL_NOISE_M, Camera
from ff_ros.world.surfels import NORMAL_BASELINE

SIGMAS = 3.0  # a larger difference is not noise
PATIENCE_S = 0.35  # for so long, a disagreement may be the masks' fault
LATENCY_S = 0.03  # the sigma of a stamp's error, beyond `stamp_offset`
DRIFT = 0.05  # the sigma of odometry's error, for each metre that it leads away
REACH_M = 0.25  # how far from where it was expected a thing, or a camera, is still recognised
ROUNDING_M = 0.0005  # depth comes in whole millimetres


def measured_noise(depth: np.ndarray, camera: Camera) -> float:
    """The depth's sigma at one metre, from how far inverse depth strays from the straight lines that planes give.

    Errors that neighbouring pixels share do not show in that, so it is never taken to be less than usual.
    """
    reach = max(1, round(NORMAL_BASELINE * camera.fx))
    sampled = depth[:: 2 * reach, ::reach]
    triples = np.stack([sampled[:, :-2], sampled[:, 1:-1], sampled[:, 2:]])
    left, middle, right = triples[:, triples.all(0)]
    if not len(middle):
        return USUAL_NOISE_M
    sigmas = np.abs(1 / left + 1 / right - 2 / middle) / np.sqrt(6) - ROUNDING_M / middle**2
    return max(float(np.quantile(sigmas, 0.68)), USUAL_NOISE_M)
