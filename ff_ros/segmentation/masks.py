"""What every segmenter returns."""

from dataclasses import dataclass, field

import numpy as np

from ff_ros.geometry.camera import USUAL_NOISE_M
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.visibility import DepthImage, compiled_tolerance
from ff_ros.geometry.vectors import compiled, inlined, moved
from ff_ros.segmentation.patches import Patches

FINEST_CARRIED = 320 * 240  # pixels: the segmenter has no more
DEPTH_A_PIXEL = 0.002  # the fraction of the depth that counts as much as one pixel's distance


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
    before = DepthImage(then.depth, then.camera, then.world_from_optical)
    after = DepthImage(now.depth, now.camera, now.world_from_optical)
    then_from_now = before.pixel_from_world @ np.vstack([after.world_from_pixel, (0, 0, 0, 1)])
    step = 2 if now.depth.size > FINEST_CARRIED else 1
    coarse = _labels_behind(np.ascontiguousarray(labels, np.int32), then.depth, now.depth, then_from_now, step)
    return enlarged(coarse, now.depth, step)


@compiled
def _labels_behind(
    labels: np.ndarray, then: np.ndarray, now: np.ndarray, then_from_now: np.ndarray, step: int
) -> np.ndarray:
    """For each pixel of `now[::step, ::step]`, the label at its depth where it falls on `then`, or right beside."""
    found = np.zeros(now[::step, ::step].shape, np.int32)
    for row in range(0, now.shape[0], step):
        for column in range(0, now.shape[1], step):
            depth = np.float64(now[row, column])
            u, v, z = moved(then_from_now, column * depth, row * depth, depth)
            r, c = int(v / max(z, 1e-6) + 0.5), int(u / max(z, 1e-6) + 0.5)
            if depth > 0 and z > 0 and 0 <= r < then.shape[0] and 0 <= c < then.shape[1]:
                for down, right in (0, 0), (-1, 0), (1, 0), (0, -1), (0, 1):
                    beside = min(max(r + down, 0), then.shape[0] - 1), min(max(c + right, 0), then.shape[1] - 1)
                    if abs(then[beside] - z) < compiled_tolerance(z, USUAL_NOISE_M):
                        found[row // step, column // step] = labels[beside]
                        break
    return found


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
