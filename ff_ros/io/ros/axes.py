"""Which way a depth image's frame points.

REP 103 asks for an optical frame: z forward, y down. Simulators often name the camera's body frame instead: x forward,
z up. Every object would then land a quarter turn away, on a table that stands on edge.
"""

import numpy as np

from ff_ros.geometry.frame import Frame
from ff_ros.geometry.transforms import rigid

BODY_FROM_OPTICAL = rigid(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]))
SAMPLES_ACROSS = 32
LEVEL_COSINE = 0.985
LEAST_LEVEL = 0.15  # of the surface in one image
ODDS = 10  # by which body axes must show more level surface than optical ones, over all images


class AxesEvidence:
    """Tables and floors are level, and face up. Under the wrong axes, next to nothing does."""

    def __init__(self) -> None:
        self._level = np.zeros(2)  # images' worth of such surface under optical axes, and under body axes
        self._has_seen_enough = False

    @property
    def says_body(self) -> bool:
        return self._has_seen_enough and self._level[1] > ODDS * self._level[0]

    def add(self, frame: Frame, world_from_sensor: np.ndarray) -> None:
        up = world_from_sensor[2]
        level = (_normals(frame) @ np.stack([up, up @ BODY_FROM_OPTICAL], 1)[:3] > LEVEL_COSINE).astype(float)
        if len(level):
            self._level += level.mean(0)
            self._has_seen_enough |= bool(level[:, 1].mean() > LEAST_LEVEL)


def _normals(frame: Frame) -> np.ndarray:
    """(n, 3) in optical axes, towards the camera. The samples lie far apart, so that noise tilts them little."""
    step = max(frame.camera.width // SAMPLES_ACROSS, 1)
    points = frame.camera.decimated(step).unproject(np.ascontiguousarray(frame.depth[::step, ::step]))
    here, right, below = points[:-1, :-1], points[:-1, 1:], points[1:, :-1]
    normals = np.cross(below - here, right - here)[here[..., 2] * right[..., 2] * below[..., 2] > 0]
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)
