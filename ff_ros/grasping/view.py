"""What the camera saw around the objects, and which space it could not see."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ff_ros.geometry.camera import Camera, depth_tolerance
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.working_frame import working_step
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.geometry.vectors import Rigid, Vector, compiled, inlined, move
from ff_ros.result import Result
from ff_ros.segmentation.scope import allowed_pixels

COARSEST_PIXEL_M = 0.004
ABOVE_NOISE = 1.5  # in the sensor's tolerances: a point that is nearer a support is part of it
FRINGE_M = 0.007  # unlabelled points this near a body are its own, which its mask missed
HOLE_REACH_M = 0.03  # a surface may go on so far where there is no depth, as a bin's wall does when seen edge-on
RISK_BEHIND_BODY = 0.25  # its own back is completed, but it may hide another
EDGE_PIXELS = 2
FAR_M = 1e6  # stands for infinity, which compiled loops do not allow for


class Shadows(NamedTuple):
    """The space that is hidden from the camera, where anything may be."""

    projection: np.ndarray  # as `View.projection`
    seen_free_to: np.ndarray  # an image of the depth at which that space begins, or FAR_M


NO_SHADOWS = Shadows(np.zeros((1, 3, 4)), np.zeros((0, 0), np.float32))


@dataclass(frozen=True, eq=False)
class View:
    """A depth image, as coarse as an obstacle allows."""

    depth: np.ndarray
    ids: np.ndarray  # above 0 on the bodies, 0 on the background, and below 0 on the robot
    camera: Camera
    world_from_optical: np.ndarray
    pixel_m: float  # the width of a pixel at the farthest object
    frame: Frame  # at its full resolution

    @property
    def sensor(self) -> np.ndarray:
        return self.world_from_optical[:3, 3]

    @cached_property
    def projection(self) -> np.ndarray:
        """(1, 3, 4): from the world to column and row, both times depth, and depth. `read_rigid` takes it so."""
        return (self.camera.matrix @ inverted(self.world_from_optical)[:3])[None]

    @cached_property
    def ids_at_edge(self) -> set[int]:
        """Of the bodies that the image cuts off. An edge with little depth is only the bound of a cropped cloud."""
        edges = np.s_[:EDGE_PIXELS], np.s_[-EDGE_PIXELS:], np.s_[:, :EDGE_PIXELS], np.s_[:, -EDGE_PIXELS:]
        cutting = (edge for edge in edges if (self.depth[edge] > 0).mean() > 0.5)
        return {key for edge in cutting for key in np.unique(self.ids[edge]).tolist()}

    def background_above(self, planes: Sequence[Plane]) -> tuple[np.ndarray, Shadows]:
        """The points (n, 3) of neither a body nor the robot, and what they hide. A plane stands for its own points."""
        is_obstacle = (self.ids == 0) & (self.depth > 0)
        noise = ABOVE_NOISE * depth_tolerance(self.depth)
        for plane in planes:
            is_obstacle &= self._heights(plane) > noise
        rows, columns = np.divmod(np.flatnonzero(is_obstacle), self.camera.width)
        points = apply(self.world_from_optical, self.camera.points_at(rows, columns, self.depth[rows, columns]))
        fringe, reach = round(FRINGE_M / self.pixel_m), round(HOLE_REACH_M / self.pixel_m)
        return points, Shadows(self.projection, _seen_free_to(self.depth, self.ids, rows, columns, fringe, reach))

    def with_others_than(self, body_id: int, shadows: Shadows) -> Shadows:
        """With what the other bodies hide, but for a margin along their outlines in which nothing could stand unseen.

        What the body itself hides stays open, or no finger could pass behind it.
        """
        is_other = (self.ids > 0) & (self.ids != body_id) & (self.depth > 0)
        could_hide = ndimage.minimum_filter(is_other, 2 * round(FRINGE_M / self.pixel_m) + 1)
        return Shadows(self.projection, np.where(could_hide, self.depth, shadows.seen_free_to).astype(np.float32))

    def risk(self, points: np.ndarray) -> np.ndarray:
        """From 0 to 1 for points (..., 3): anything may lie behind the robot, and something behind a body."""
        optical = apply(inverted(self.world_from_optical), points)
        rows, columns, in_view = self.camera.pixels_of(optical)
        depth = self.depth[rows, columns]
        is_unseen = in_view & (depth > 0) & (optical[..., 2] > depth)
        return is_unseen * np.where(self.ids[rows, columns] > 0, RISK_BEHIND_BODY, 1)

    def measured_behind(self, points: np.ndarray) -> np.ndarray:
        """How far behind each point (..., 3) its pixel of the full image was measured. NaN if that has no depth."""
        optical = apply(inverted(self.world_from_optical), points)
        rows, columns, in_view = self.frame.camera.pixels_of(optical)
        depth = self.frame.depth[rows, columns]
        return np.where(in_view & (depth > 0), depth - optical[..., 2], np.nan)

    def _heights(self, plane: Plane) -> np.ndarray:
        """Of each pixel's point over a plane of the world."""
        optical, camera = plane.transformed(inverted(self.world_from_optical)), self.camera
        across = optical.normal[0] * (np.arange(camera.width) - camera.cx) / camera.fx
        down = optical.normal[1] * (np.arange(camera.height) - camera.cy) / camera.fy + optical.normal[2]
        return (across.astype(np.float32) + down.astype(np.float32)[:, None]) * self.depth - np.float32(optical.offset)


def up_of(support: Plane | None, view: View | None) -> np.ndarray:
    """With no support, that is along the line of sight."""
    if support:
        return support.normal
    return np.array([0.0, 0, 1]) if view is None else -view.world_from_optical[:3, 2]


def view_of(result: Result) -> View:
    frame = result.frame
    sensor = frame.world_from_optical[:3, 3]
    farthest = max((float(np.linalg.norm(found.box.pose[:3, 3] - sensor)) for found in result.objects), default=1)
    working_pixel_m = farthest * working_step(frame) / frame.camera.fx
    step = max(1, int(COARSEST_PIXEL_M / working_pixel_m))
    coarse = replace(frame, color=None, color_pixels=None).decimated(step * working_step(frame))
    ids = np.where(allowed_pixels(coarse), result.id_image[::step, ::step].astype(np.int32), -1)
    return View(coarse.depth, ids, coarse.camera, frame.world_from_optical, step * working_pixel_m, frame)


@compiled
def _seen_free_to(
    depth: np.ndarray, ids: np.ndarray, rows: np.ndarray, columns: np.ndarray, fringe: int, reach: int
) -> np.ndarray:
    """The depth of the given pixels, carried `reach` pixels into holes. Those within `fringe` of a body are its own."""
    height, width = depth.shape
    limit = np.full((height, width), FAR_M, np.float32)
    for n in range(len(rows)):
        row, column = rows[n], columns[n]
        if _is_beside_body(ids, row, column, fringe):
            continue
        limit[row, column] = depth[row, column]
        for down, right in (0, 1), (0, -1), (1, 0), (-1, 0):
            for step in range(1, reach + 1):
                r, c = row + step * down, column + step * right
                if not (0 <= r < height and 0 <= c < width and depth[r, c] == 0 and ids[r, c] == 0):
                    break
                limit[r, c] = min(limit[r, c], depth[row, column])
    return limit


@inlined
def _is_beside_body(ids: np.ndarray, row: int, column: int, reach: int) -> bool:
    largest = 0
    for r in range(max(row - reach, 0), min(row + reach + 1, ids.shape[0])):
        for c in range(max(column - reach, 0), min(column + reach + 1, ids.shape[1])):
            largest = max(largest, ids[r, c])
    return largest > 0


@compiled
def projected(projection: Rigid, point: Vector) -> Vector:
    """A point's row, column and depth. The first two are offset by half a pixel, so that they round down."""
    column, row, depth = move(projection, point)
    per_depth = 1 / max(depth, 1e-6)
    return row * per_depth + 0.5, column * per_depth + 0.5, depth


@inlined
def value_at(image: np.ndarray, pixel: Vector) -> float:
    """At a `projected` point; FAR_M outside the image."""
    row, column, depth = pixel
    if depth > 0 and 0 <= row < image.shape[0] and 0 <= column < image.shape[1]:
        return image[int(row), int(column)]
    return FAR_M
