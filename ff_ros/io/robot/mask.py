"""Which pixels of a frame show the robot.

A pixel is the robot's if its measured point lies on a link, so an object in front of the arm stays whole, and so does
one behind it. A pixel with no depth is the robot's if its ray meets a link.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from ff_ros.errors import InputError
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.transform_tree import MissingTransform, TransformTree
from ff_ros.geometry.transforms import apply, rigid
from ff_ros.io.robot.cell import cell_links
from ff_ros.runtime.jit import njit

if TYPE_CHECKING:
    from ff_ros.io.robot.urdf import Link

FINEST_CELL_M = 0.003
MOST_CELLS = 400_000  # of one link's grid
SAMPLES_A_CELL = 8  # on its surface, so that no cell is missed
TRANSFORM_WAIT_S = 1.0  # joint states this near a frame's stamp are about to reach it
EDGE_PIXELS = 2  # a sensor smears an edge over so many, at depths between the arm and what lies behind


@dataclass(frozen=True)
class _DistanceGrid:
    distance: np.ndarray  # (x, y, z) float32, to the link, in cells; 0 inside it
    link_from_index: np.ndarray
    cell: float  # m


class RobotMask:
    def __init__(self, links: Sequence["Link"], padding: float, faults: Sequence[str] = ()) -> None:
        self.faults = list(faults)  # of the description
        self.notes: list[str] = []  # about the last frame
        self.masked_links = 0  # in the last frame
        self.patient_until = -math.inf  # monotonic time; until then, frames wait for links that TF has yet to name
        self._padding = padding
        self._grids = {link.name: _distance_grid(link, padding) for link in links}
        self._cell = cell_links(links)

    def posed(self, transforms: TransformTree, sensor: str, stamp: float, prefix: str = "") -> Callable[[Frame], Frame]:
        """A function that adds the robot to the `exclusion` of this stamp's frame. Raises while TF is about to come.

        A link's TF frame is its name after `prefix`.
        """
        poses, absent, offset_s = {}, [], 0.0
        prefix = prefix.lstrip("/") or self._prefix_in(transforms, sensor)
        for name in self._grids:
            frame = prefix + name
            if name in self._cell and not _is_driven(transforms, frame):
                continue
            try:
                latest = transforms.latest(sensor, frame)
            except MissingTransform:
                if time.monotonic() < self.patient_until:
                    raise
                absent.append(frame)
                continue
            try:
                poses[name] = transforms.lookup(sensor, frame, stamp)
            except MissingTransform:
                if abs(stamp - latest) < TRANSFORM_WAIT_S:
                    raise
                poses[name], offset_s = transforms.lookup(sensor, frame, 0.0), stamp - latest

        self.masked_links, self.notes = len(poses), []
        if absent:
            advice = "" if poses else "; if their frames have a prefix, set frame_prefix"
            self.notes.append(
                f"these links are not masked, as TF does not join them to {sensor}: {', '.join(absent)}{advice}"
            )
        if offset_s:
            self.notes.append(f"the robot is masked where TF last had it, {abs(offset_s):.0f} s from the frame's stamp")
        return partial(self._masked, poses)

    def _prefix_in(self, transforms: TransformTree, sensor: str) -> str:
        """The namespace in which TF has most of the links, or the camera's own among equals. Empty if in doubt."""
        counts = Counter(
            frame[:start]
            for frame in transforms.frames
            for start in [0, *(index + 1 for index, letter in enumerate(frame) if letter == "/")]
            if frame[start:] in self._grids
        )
        best = [prefix for prefix, count in counts.items() if count == max(counts.values())]
        return best[0] if len(best) == 1 else max(filter(sensor.startswith, best), key=len, default="")

    def _masked(self, sensor_from_links: dict[str, np.ndarray], frame: Frame) -> Frame:
        camera, mask = frame.camera, np.zeros(frame.depth.shape, bool)
        intrinsics = np.array([camera.fx, camera.fy, camera.cx, camera.cy], float)
        optical_from_sensor = np.linalg.inv(frame.sensor_from_optical)
        for name, sensor_from_link in sensor_from_links.items():
            grid = self._grids[name]
            optical_from_index = optical_from_sensor @ sensor_from_link @ grid.link_from_index
            corners = apply(optical_from_index, np.array(list(product((0, 1), repeat=3))) * grid.distance.shape)
            if corners[:, 2].max() > 0:
                index_from_optical = np.linalg.inv(optical_from_index)
                window, reach = _window(frame, corners), self._padding / grid.cell
                _mark_link(mask, frame.depth, intrinsics, window, grid.distance, index_from_optical, reach)
        if not mask.any():
            return frame
        mask = _widened(mask)
        return replace(frame, exclusion=mask if frame.exclusion is None else mask | (frame.exclusion != 0))


def robot_of_text(urdf: str, padding: float) -> RobotMask:
    return _robot_of(urdf.strip().encode(), None, padding)


def robot_of_file(name: str, padding: float) -> RobotMask:
    path = Path(name).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"robot_mask must be auto, none or a URDF file, and there is no file {path}")
    return _robot_of(path.read_bytes(), path.parent, padding)


def _robot_of(urdf: bytes, folder: Path | None, padding: float) -> RobotMask:
    from ff_ros.io.robot.urdf import read_links  # half a second of imports, which most runs do not need

    links, faults = read_links(urdf, folder)
    return RobotMask(links, padding, faults)


def _is_driven(transforms: TransformTree, frame: str) -> bool:
    """Whether it hangs from `odom`, as REP 105 has a mobile robot do. Then its deck is no table."""
    return any(name.split("/")[-1] == "odom" for name in transforms.ancestry(frame))


def _distance_grid(link: "Link", padding: float) -> _DistanceGrid:
    low, high = link.mesh.vertices.min(0) - padding, link.mesh.vertices.max(0) + padding
    cell = max(FINEST_CELL_M, float(np.prod(high - low) / MOST_CELLS) ** (1 / 3))
    link_from_index = rigid(np.eye(3) * cell, low - 2 * cell)
    solid = np.zeros(np.ceil((high - low) / cell).astype(int) + 5, bool)
    count = min(math.ceil(SAMPLES_A_CELL * link.mesh.area() / cell**2), SAMPLES_A_CELL * MOST_CELLS)
    surface = np.concatenate([link.mesh.sample(count)[0], link.mesh.vertices])
    solid[tuple(np.rint(apply(np.linalg.inv(link_from_index), surface)).astype(int).T)] = True
    distance = ndimage.distance_transform_edt(~solid)
    skin = distance <= 1  # the samples alone leave pinholes, through which the inside would drain
    distance[ndimage.binary_fill_holes(skin) & ~skin] = 0
    return _DistanceGrid(distance.astype(np.float32), link_from_index, cell)


def _window(frame: Frame, corners: np.ndarray) -> np.ndarray:
    """First and last row, then first and last column, that a box can cover. `corners` are (8, 3), in optical axes."""
    if corners[:, 2].min() <= 0:
        return np.array([0, frame.camera.height - 1, 0, frame.camera.width - 1])
    rows, columns, _ = frame.camera.pixels_of(corners)
    return np.array([rows.min(), rows.max(), columns.min(), columns.max()])


def _widened(mask: np.ndarray) -> np.ndarray:
    for _ in range(EDGE_PIXELS):
        for view in (mask, mask.T):
            view[1:] |= view[:-1]
            view[:-1] |= view[1:]
    return mask


@njit(nogil=True, inline="always")
def _distance_along(distance: np.ndarray, start: np.ndarray, ray: np.ndarray, depth: float) -> float:
    """The grid's value at `start + depth * ray`, and infinity outside it."""
    x, y, z = start[0] + depth * ray[0] + 0.5, start[1] + depth * ray[1] + 0.5, start[2] + depth * ray[2] + 0.5
    if 0 <= x < distance.shape[0] and 0 <= y < distance.shape[1] and 0 <= z < distance.shape[2]:
        return distance[int(x), int(y), int(z)]
    return math.inf


@njit(nogil=True)
def _meets_link(distance: np.ndarray, start: np.ndarray, ray: np.ndarray) -> bool:
    """Sphere tracing, over the stretch of the ray that lies inside the grid."""
    near, far = 0.0, math.inf
    for axis in range(3):
        slope = ray[axis] if ray[axis] != 0 else 1e-9
        first, last = -start[axis] / slope, (distance.shape[axis] - 1 - start[axis]) / slope
        near, far = max(near, min(first, last)), min(far, max(first, last))
    cells_a_metre = math.sqrt(ray[0] ** 2 + ray[1] ** 2 + ray[2] ** 2)
    while near < far:
        clearance = _distance_along(distance, start, ray, near)
        if clearance <= 1:
            return True
        near += clearance / cells_a_metre
    return False


@njit(nogil=True)
def _mark_link(
    mask: np.ndarray,
    depth: np.ndarray,
    intrinsics: np.ndarray,
    window: np.ndarray,
    distance: np.ndarray,
    index_from_optical: np.ndarray,
    reach: float,
) -> None:
    """Set the pixels of `mask` that show one link. `reach` is the padding, in cells."""
    fx, fy, cx, cy = intrinsics
    start, ray = index_from_optical[:3, 3].copy(), np.zeros(3)
    houses_camera = _distance_along(distance, start, ray, 0.0) <= 2  # then every ray would meet it
    for row in range(window[0], window[1] + 1):
        for column in range(window[2], window[3] + 1):
            if mask[row, column]:
                continue
            x, y = (column - cx) / fx, (row - cy) / fy
            for axis in range(3):
                ray[axis] = index_from_optical[axis, 0] * x + index_from_optical[axis, 1] * y
                ray[axis] += index_from_optical[axis, 2]
            if depth[row, column] > 0:
                mask[row, column] = _distance_along(distance, start, ray, depth[row, column]) <= reach
            elif not houses_camera:
                mask[row, column] = _meets_link(distance, start, ray)
