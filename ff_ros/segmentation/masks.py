"""What every segmenter returns."""

from dataclasses import dataclass, field

import numpy as np

from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.visibility import look_up
from ff_ros.geometry.transforms import inverted
from ff_ros.geometry.vectors import compiled, inlined, moved, read, write
from ff_ros.segmentation.patches import Patches

DEPTH_A_PIXEL = 0.002  # the share of the depth that counts as much as one pixel's distance


@dataclass(frozen=True)
class Masks:
    labels: np.ndarray  # (height, width) int32, 0 for no object
    stamp: float  # of the frame that was segmented, which a slow segmenter leaves behind
    names: dict[int, str] = field(default_factory=dict)
    scores: dict[int, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # what is doubtful about a given label image
    patches: Patches | None = None  # only from the depth segmenter, whose masks other evidence may overrule

    @classmethod
    def of_patches(cls, patches: Patches, stamp: float) -> "Masks":
        labels, scores = patches.grouped()
        return cls(labels.take(patches.image), stamp, scores=scores, patches=patches)


def carried(labels: np.ndarray, then: Frame, now: Frame) -> np.ndarray:
    """An earlier frame's labels on a later one. Only a surface that is still where it was keeps its label."""
    then_from_now = inverted(then.world_from_optical) @ now.world_from_optical
    found, points = _labels_behind(
        np.ascontiguousarray(labels, np.int32), now.points, then.camera.matrix @ then_from_now[:3]
    )
    found[found > 0] *= look_up(points, then.depth, then.camera, inverted(then_from_now)).on_surface
    return found


@compiled
def _labels_behind(
    labels: np.ndarray, points: np.ndarray, pixel_from_points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The label that each of an image's points (height, width, 3) falls on, and the points (n, 3) that have one."""
    found, labelled, count = np.zeros(points.shape[:2], np.int32), np.empty((points.size // 3, 3)), 0
    for row in range(points.shape[0]):
        for column in range(points.shape[1]):
            point = read(points[row], column, 0)
            u, v, z = moved(pixel_from_points, point[0], point[1], point[2])
            if point[2] > 0 and z > 0 and 0 <= v / z + 0.5 < labels.shape[0] and 0 <= u / z + 0.5 < labels.shape[1]:
                found[row, column] = labels[int(v / z + 0.5), int(u / z + 0.5)]
                if found[row, column] > 0:
                    write(labelled, count, 0, point)
                    count += 1
    return found, labelled[:count]


def enlarged(labels: np.ndarray, depth: np.ndarray, step: int) -> np.ndarray:
    """Labels of `depth[::step, ::step]` at full size. Each pixel follows the neighbour that is closest in depth."""
    return labels if step == 1 else _enlarged(np.ascontiguousarray(labels, np.int32), np.ascontiguousarray(depth), step)


@compiled
def _enlarged(labels: np.ndarray, depth: np.ndarray, step: int) -> np.ndarray:
    large = np.zeros(depth.shape, np.int32)
    for top in range(labels.shape[0]):
        bottom = min(top + 1, labels.shape[0] - 1)
        for left in range(labels.shape[1]):
            right = min(left + 1, labels.shape[1] - 1)
            a, b, c, d = labels[top, left], labels[top, right], labels[bottom, left], labels[bottom, right]
            if a | b | c | d == 0:
                continue
            for row in range(top * step, min((top + 1) * step, depth.shape[0])):
                for column in range(left * step, min((left + 1) * step, depth.shape[1])):
                    if depth[row, column] == 0:
                        continue
                    large[row, column] = a
                    if not a == b == c == d:
                        r, k = _closest(depth, row, column, (top * step, bottom * step), (left * step, right * step))
                        large[row, column] = labels[r // step, k // step]
    return large


@inlined
def _closest(
    depth: np.ndarray, row: int, column: int, rows: tuple[int, int], columns: tuple[int, int]
) -> tuple[int, int]:
    """Of four pixels, the one most like (row, column) in depth and place."""
    z, least, closest = depth[row, column], 1e30, (rows[0], columns[0])
    for r in rows:
        for c in columns:
            cost = abs(depth[r, c] - z) + DEPTH_A_PIXEL * z * (abs(r - row) + abs(c - column))
            if cost < least:
                least, closest = cost, (r, c)
    return closest
