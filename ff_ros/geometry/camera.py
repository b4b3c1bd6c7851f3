"""The pinhole camera. Optical axes: z forward, x right, y down."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ff_ros.errors import InputError

USUAL_NOISE_M = 0.001


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    def __post_init__(self) -> None:
        if not (self.fx > 0 and self.fy > 0 and math.isfinite(self.fx + self.fy + self.cx + self.cy)):
            raise InputError(
                f"the camera is not calibrated: fx={self.fx:g}, fy={self.fy:g}, cx={self.cx:g}, cy={self.cy:g}"
            )

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def points_at(self, rows: np.ndarray, columns: np.ndarray, depth: np.ndarray) -> np.ndarray:
        x = ((columns - self.cx) / self.fx).astype(np.float32)
        y = ((rows - self.cy) / self.fy).astype(np.float32)
        return np.stack([x * depth, y * depth, depth], axis=-1)

    def unproject(self, depth: np.ndarray) -> np.ndarray:
        """(height, width, 3) points of a depth image."""
        return self.points_at(np.arange(self.height)[:, None], np.arange(self.width), depth)

    def pixels_of(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Nearest row and column of each point, clamped to the image, and whether it is in view."""
        z = np.maximum(points[..., 2], 1e-6)
        rows, columns = np.rint(points[..., 1] * self.fy / z + self.cy), np.rint(points[..., 0] * self.fx / z + self.cx)
        in_view = (points[..., 2] > 0) & (rows >= 0) & (rows < self.height) & (columns >= 0) & (columns < self.width)
        return rows.clip(0, self.height - 1).astype(int), columns.clip(0, self.width - 1).astype(int), in_view

    def decimated(self, step: int) -> "Camera":
        """The camera of `image[::step, ::step]`."""
        width, height = math.ceil(self.width / step), math.ceil(self.height / step)
        return Camera(width, height, self.fx / step, self.fy / step, self.cx / step, self.cy / step)


def depth_tolerance(depth: Any, noise: float = USUAL_NOISE_M) -> Any:
    """How far two readings of one surface may differ, in metres. `noise` is the depth's sigma at one metre.

    It is three sigmas, which grow with the square of range, over what calibration and rounding leave at any range.
    """
    return 0.003 + 3 * noise * depth**2
