"""Noticing a frozen camera: one that sends its last image again and again, with new stamps.

An image that repeats is no fault by itself, since a simulator without noise gives the same one of a still scene. It is
a fault where the sensor has shown noise, or where the camera has moved.
"""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ff_ros.errors import InputError
from ff_ros.geometry.transform_tree import MissingTransform, TransformTree
from ff_ros.io.ros.clouds import decode_cloud
from ff_ros.io.ros.images import DEPTH_HEADER, decode_depth, is_compressed
from ff_ros.io.ros.transports import bytes_of

IMAGES_KEPT = 4  # enough for two reversals of direction, since a camera that turns back gives one
NOISY_FRACTION = 0.015  # of the pixels. A still camera has ten times that, and exact depth in motion a quarter
LARGEST_NOISE = 0.02  # of the depth
MOVED_M = 0.01  # at a metre from the camera


@dataclass
class Exposure:
    """One image, however often it is sent."""

    stamp: float
    fault: str = ""  # why it cannot be a new one

    def check_motion(self, transforms: TransformTree, target: str, sensor: str, stamp: float) -> None:
        """Compare the camera's pose at one of the image's later stamps with that at its first."""
        if self.fault or stamp <= self.stamp:
            return
        with suppress(MissingTransform):
            pose = transforms.lookup(target, sensor, stamp)
            first, self.stamp = self.stamp, stamp  # where TF does not reach back so far, compare from here on
            change = pose - transforms.lookup(target, sensor, first)
            self.stamp = first
            if np.linalg.norm(change, axis=0).max() > MOVED_M:
                self.fault = "its image stays the same while it moves"


class Exposures:
    """Follows the messages of one depth or cloud topic."""

    def __init__(self, role: str) -> None:
        self.latest = Exposure(0.0)
        self._role = role
        self._different: deque[Any] = deque(maxlen=IMAGES_KEPT)
        self._repeats = 0

    def add(self, message: Any, stamp: float) -> Exposure:
        if self._different and np.array_equal(_content(message), _content(self._different[-1])):
            self._repeats += 1
            if self._repeats == 1 and self._has_noise():
                self.latest.fault = "its image repeats exactly, noise and all"
        else:
            self._different.append(message)
            self.latest, self._repeats = Exposure(stamp), 0
        return self.latest

    def _has_noise(self) -> bool:
        """Noise takes a pixel's depth a little back and forth, where motion takes it one way."""
        try:
            images = [self._depths(message) for message in self._different]
        except InputError:
            return False
        count = min(map(len, images))  # a cloud may leave out the pixels without depth
        depths = np.stack([image[:count] for image in images])
        depths = depths[:, depths.all(0)]
        steps = np.diff(depths, axis=0)
        steps *= np.abs(steps) < LARGEST_NOISE * np.abs(depths[0])
        reversals = (steps[1:] * steps[:-1] < 0).sum(1)
        return len(images) == IMAGES_KEPT and bool(reversals.min() > NOISY_FRACTION * depths.shape[1])

    def _depths(self, message: Any) -> np.ndarray:
        values = decode_cloud(message)["z"] if self._role == "points" else decode_depth(message)
        return np.nan_to_num(values.ravel()[::7].astype(np.float32), posinf=0, neginf=0)


def _content(message: Any) -> np.ndarray:
    """compressedDepth leaves part of its header uninitialised."""
    return np.frombuffer(bytes_of(message), np.uint8)[DEPTH_HEADER if is_compressed(message) else 0 :]
