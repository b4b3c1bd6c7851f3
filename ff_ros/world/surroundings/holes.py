"""Holes in the depth of a support. Glass leaves them, so they are unknown space and never free."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ff_ros.geometry.camera import depth_tolerance
from ff_ros.geometry.imaging.visibility import DepthImage
from ff_ros.geometry.neighbours import nearest_among
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.transforms import apply
from ff_ros.geometry.vectors import compiled, moved
from ff_ros.world.snapshot import ROBOT, Snapshot
from ff_ros.world.surfels import Surfels
from ff_ros.world.surroundings.planes import CONTACT_M, LEVEL, NEARBY_M

WORKING_WIDTH = 320
NARROWEST_M = 0.02  # narrower holes are speckle
BASELINE_M = 0.075  # of a wide depth camera, for the shadows beside objects
RIM = 3  # pixels: so many are lost around any object, and so many around a hole say what it is a hole in
RIM_FRACTION = 0.25  # of a hole's rim on the support, and of the image's height that it may run along the border


def holes_in(
    snapshot: Snapshot, plane: Plane, background: Surfels, known: Callable[[], np.ndarray], max_range: float
) -> list[np.ndarray]:
    """For each hole, points (n, 3) where the support should have been. `known` gives points that stand on it.

    Known things explain a hole, as when a flash blanks the depth or they come too near to be measured.
    """
    step = max(1, snapshot.image.camera.width // WORKING_WIDTH)
    depth, camera = snapshot.image.depth[::step, ::step].copy(), snapshot.image.camera.decimated(step)
    image = DepthImage(depth, camera, snapshot.image.world_from_optical, snapshot.image.noise)
    robot = snapshot.labels[::step, ::step] == ROBOT
    if next(_holes(image, robot, plane, max_range), None) is None:
        return []
    image = replace(image, depth=_filled_in(depth, image.pixel_from_world, known()))
    # Beyond the support's edge nothing can stand, though a wall that crosses its plane may have holes.
    is_level = (np.abs(plane.height(background.points)) < CONTACT_M) & (background.normals @ plane.normal > LEVEL**3)
    feet = _holes(image, robot, plane, max_range)
    feet_on_support = (foot[nearest_among(background.points[is_level], foot)[0] < NEARBY_M] for foot in feet)
    return [foot for foot in feet_on_support if len(foot)]


def _holes(image: DepthImage, robot: np.ndarray, plane: Plane, max_range: float) -> Iterator[np.ndarray]:
    depth, camera = image.depth, image.camera
    a, b, c, eye_height = image.heights_over(plane)
    columns, rows = np.arange(camera.width, dtype=np.float32), np.arange(camera.height, dtype=np.float32)
    descent = a * columns + (b * rows + c)[:, None]  # height gained along each ray, for each metre of depth
    expected = eye_height / np.maximum(-descent, np.float32(1e-6))
    height = (descent * depth + eye_height) / depth_tolerance(depth, image.noise)
    on_support, raised = (depth > 0) & (np.abs(height) < 2), (depth > 0) & (height >= 2)
    holes = _unexplained(depth, expected, raised, camera.fx * BASELINE_M, max_range)

    patches, count = ndimage.label(holes)
    along_border = np.bincount(np.r_[patches[0], patches[-1], patches[:, 0], patches[:, -1]], minlength=count + 1)
    area = np.bincount(patches[holes], (expected[holes] / camera.fx) ** 2, count + 1)
    # A sensor's blind margin, or the void around a table, runs along the image's border.
    candidates = np.flatnonzero((along_border <= RIM_FRACTION * camera.height) & (area > NARROWEST_M**2 / 4))
    windows = ndimage.find_objects(patches) if len(candidates) else []
    for label in candidates:
        window = tuple(slice(max(side.start - RIM, 0), side.stop + RIM) for side in windows[label - 1])
        hole, behind = patches[window] == label, expected[window]
        if (2 * ndimage.distance_transform_edt(hole) * behind).max() < NARROWEST_M * camera.fx:
            continue
        around = ndimage.binary_dilation(hole, iterations=RIM)
        if not robot[window][around].any() and on_support[window][around].sum() > RIM_FRACTION * (around & ~hole).sum():
            down, right = np.nonzero(hole)
            foot = camera.points_at(down + window[0].start, right + window[1].start, behind[hole])
            yield apply(image.world_from_optical, foot)


@compiled
def _filled_in(depth: np.ndarray, pixel_from_world: np.ndarray, points: np.ndarray) -> np.ndarray:
    """With the points drawn where there is no depth."""
    filled = depth.copy()
    for x, y, z in points:
        u, v, distance = moved(pixel_from_world, x, y, z)
        if distance > 0 and 0 <= v < distance * depth.shape[0] and 0 <= u < distance * depth.shape[1]:
            row, column = round(v / distance), round(u / distance)
            for r in range(max(row - RIM, 0), min(row + RIM + 1, depth.shape[0])):
                for c in range(max(column - RIM, 0), min(column + RIM + 1, depth.shape[1])):
                    if depth[r, c] == 0 and not 0 < filled[r, c] < distance:
                        filled[r, c] = distance
    return filled


@compiled
def _unexplained(
    depth: np.ndarray, expected: np.ndarray, raised: np.ndarray, focal_baseline: float, max_range: float
) -> np.ndarray:
    """Pixels with no depth that are not at an object's edge, nor hidden from a second lens by a nearer thing."""
    holes = (depth == 0) & (expected < max_range)
    for row in range(depth.shape[0]):
        start = 0
        for stop in range(depth.shape[1] + 1):
            if stop < depth.shape[1] and depth[row, stop] == 0:
                continue
            left, right = depth[row, start - 1] if start else 0, depth[row, stop] if stop < depth.shape[1] else 0
            for column in range(start, stop):
                behind = 1 / max(left, right, expected[row, column])
                is_shaded = left > 0 and column - start + 1 < focal_baseline * (1 / left - behind)
                is_shaded |= right > 0 and stop - column < focal_baseline * (1 / right - behind)
                around = raised[max(row - RIM + 1, 0) : row + RIM, max(column - RIM + 1, 0) : column + RIM]
                holes[row, column] = holes[row, column] and not (is_shaded or around.any())
            start = stop + 1
    return holes
