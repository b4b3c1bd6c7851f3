"""A camera on the hand, with the errors of a real one: a wrong hand-eye calibration, and late stamps."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from ff_ros.geometry.camera import Camera
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.transforms import inverted, look_at, rigid, unit
from ff_ros.simulation.picking.cell import Cell

CAMERA = Camera(640, 360, 325.0, 325.0, 319.5, 179.5)  # like a RealSense D405
NEAREST_M = 0.07  # that it can measure
TILT = Rotation.from_euler("zy", (90, -18), degrees=True).as_matrix()  # towards the fingertips
HAND_FROM_OPTICAL = rigid(TILT, (0.065, 0, -0.1))
ROTATION_ERROR, TRANSLATION_ERROR_M, LATENCY_S = np.radians(1), 0.003, 0.03
PERIOD_S, SHORTEST_MOVE_S = 0.2, 0.8
TURNING_RAD_S = np.radians(100)  # on average. The peak is then 150 degrees a second, as for a Panda's wrist
UNSEEN_S = 2.0  # between two moves, while the hand grasps or lets go


class WristCamera:
    def __init__(self, cell: Cell, rng: Generator) -> None:
        self._cell, self._rng, self._stamp = cell, rng, 0.0
        axis, direction = unit(rng.normal(size=(2, 3)))
        error = rigid(Rotation.from_rotvec(ROTATION_ERROR * axis).as_matrix(), TRANSLATION_ERROR_M * direction)
        self._calibration = HAND_FROM_OPTICAL @ error

    def move(self, start: np.ndarray, stop: np.ndarray) -> Iterator[tuple[Frame, np.ndarray]]:
        """Moves the hand, and rests it for a frame. Gives each frame, and the hand's pose at its stamp."""
        angle = Rotation.from_matrix(stop[:3, :3] @ start[:3, :3].T).magnitude()
        frames = round(max(SHORTEST_MOVE_S, angle / TURNING_RAD_S) / PERIOD_S)
        for step in range(1, frames + 2):
            progress = (np.array([step, step + LATENCY_S / PERIOD_S]) / frames).clip(max=1)
            hand, at_stamp = (_between(start, stop, eased) for eased in progress**2 * (3 - 2 * progress))
            self._cell.move_hand(hand)
            self._stamp += PERIOD_S
            frame = self._cell.film(CAMERA, hand @ HAND_FROM_OPTICAL, self._rng)
            depth, told = frame.depth * (frame.depth > NEAREST_M), at_stamp @ self._calibration
            yield replace(frame, depth=depth, world_from_sensor=told, stamp=self._stamp), at_stamp

    def pause(self) -> None:
        self._stamp += UNSEEN_S


def looking_at(point: np.ndarray, distance: float, elevation_deg: float) -> np.ndarray:
    """The hand's pose for that view."""
    elevation = np.radians(min(elevation_deg, 89.0))
    eye = point + distance * np.array([-np.cos(elevation), 0, np.sin(elevation)])
    return look_at(eye, point) @ inverted(HAND_FROM_OPTICAL)


def _between(start: np.ndarray, stop: np.ndarray, progress: float) -> np.ndarray:
    rotation_vector = Rotation.from_matrix(stop[:3, :3] @ start[:3, :3].T).as_rotvec()
    rotation = Rotation.from_rotvec(progress * rotation_vector).as_matrix() @ start[:3, :3]
    return rigid(rotation, start[:3, 3] + progress * (stop[:3, 3] - start[:3, 3]))
