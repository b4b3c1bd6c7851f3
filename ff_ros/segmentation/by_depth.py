"""Instance masks from depth alone."""

import math
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from ff_ros.geometry.camera import Camera, depth_tolerance
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.plane import fit_plane
from ff_ros.geometry.vectors import compiled
from ff_ros.runtime.hardware import inference_precision
from ff_ros.runtime.stopwatch import Stopwatch
from ff_ros.segmentation.bridging import bridged
from ff_ros.segmentation.grouping import HABIT, group
from ff_ros.segmentation.masks import Masks, carried, enlarged
from ff_ros.segmentation.network import OFFSETS, SHIPPED_SEGMENTER, SegmentationNetwork, features_of

NETWORK_PIXELS = 320 * 240
LONGEST_FOCAL_PX = 600
FEWEST_PIXELS = 30
SMALLEST = 4  # times the depth's tolerance, across: smaller bumps come and go with the noise
OBJECT_CHANCE = 0.3  # to miss an object costs more than to complete a bump
ISLAND_CHANCE = 0.55  # on average, over connected pixels
LEAST_SCORE = 0.6
SURE_SCORE = 0.8  # a less sure mask must also be mostly in one piece, and stand out from its surroundings
FLUSH = 0.5  # of the depth's tolerance
FLAT_SHARE = 0.85
# Once a stream runs, a new object must clear those bars by a margin, and a known one may fall a little short.
NEW_EASE = 0.85
KNOWN_EASE = 1.3
SAME_SURFACE = 0.03  # of the depth
MOST_CAMERAS = 16
DIAGONALLY_TOO = np.ones((3, 3))


class DepthSegmenter:
    def __init__(self, weights: Path | None, device: torch.device) -> None:
        self._device = device
        self._precision = inference_precision(device)
        self._network = SegmentationNetwork.read(weights or SHIPPED_SEGMENTER).fused().to(device, self._precision)
        self._last: dict[str, tuple[np.ndarray, Frame]] = {}  # each camera's last labels, at half the network's size

    def forget(self) -> None:
        self._last = {}

    def segment(self, frame: Frame, allowed: np.ndarray, watch: Stopwatch) -> Masks:
        step = _network_step(frame.camera)
        depth, camera = np.ascontiguousarray(frame.depth[::step, ::step]), frame.camera.decimated(step)
        with watch.timing("segmentation network"):
            chance, together = self._judge(depth, camera)

        half = Frame(depth[::2, ::2], camera.decimated(2), world_from_sensor=frame.world_from_optical)
        last = self._last.pop(frame.sensor_name, None)
        before = carried(*last, half) if last else np.zeros(half.depth.shape, np.int32)
        was_object = (before > 0).repeat(2, 0).repeat(2, 1)[: camera.height, : camera.width]
        belief = chance + np.float32(HABIT) * was_object
        foreground = (belief > OBJECT_CHANCE) & (depth > 0) & allowed[::step, ::step]
        coarse = group(_without_doubtful_islands(foreground[::2, ::2], belief[::2, ::2]), together, OFFSETS, before)
        coarse = bridged(_widened(coarse, half.depth), half.depth)
        labels = enlarged(coarse, depth, 2) * foreground
        labels, scores = _plausible(labels, chance, depth, camera, was_object if last else None)

        if len(self._last) < MOST_CAMERAS:
            self._last[frame.sensor_name] = labels[::2, ::2], half
        return Masks(enlarged(labels, frame.depth, step) * allowed, frame.stamp, scores=scores, by_depth=True)

    @torch.inference_mode()
    def _judge(self, depth: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """The chance that each pixel is an object's, and at half size, that each pair (..., offset) is one object."""
        logits, pair_logits = self._network(features_of(depth, camera, self._device)[None].to(self._precision))
        together = pair_logits[0].permute(1, 2, 0).float().sigmoid().contiguous()
        return logits[0].float().sigmoid().cpu().numpy(), together.cpu().numpy()


def _network_step(camera: Camera) -> int:
    """Every so many rows and columns are used. Detail is kept where it can be, but not beyond what training showed."""
    ratio = math.sqrt(camera.width * camera.height / NETWORK_PIXELS)
    step = max(1, int(ratio + 0.3))
    return step + 1 if camera.fx / step > LONGEST_FOCAL_PX and ratio > 1.2 * step else step


def _without_doubtful_islands(foreground: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """Bumps on a tote's wall must not pass as the far parts of a sure object."""
    islands, _ = ndimage.label(foreground, DIAGONALLY_TOO)
    names = islands[foreground]
    is_likely = np.bincount(names, chance[foreground] - ISLAND_CHANCE, 1) > 0
    return is_likely[islands]


def _plausible(
    labels: np.ndarray, chance: np.ndarray, depth: np.ndarray, camera: Camera, was_object: np.ndarray | None
) -> tuple[np.ndarray, dict[int, float]]:
    """The masks that are large and sure enough, numbered from 1, and their scores."""
    masked = labels > 0
    names, z = labels[masked], depth[masked]
    pixels = np.bincount(names, minlength=1)
    score = np.bincount(names, chance[masked], 1) / pixels.clip(1)
    area = np.bincount(names, (z / depth_tolerance(z)) ** 2, 1) / (camera.fx * camera.fy)
    ease = np.ones(len(pixels))
    if was_object is not None:
        ease = np.where(np.bincount(names, was_object[masked], 1) > pixels / 2, KNOWN_EASE, NEW_EASE)
    large = (pixels * ease**2 >= FEWEST_PIXELS) & (area * ease**2 >= SMALLEST**2)
    candidates = np.flatnonzero(large & (score * ease >= LEAST_SCORE))
    kept = [
        each
        for each in candidates
        if score[each] > SURE_SCORE
        or not (_is_scattered(labels == each) or _is_flush(int(each), labels, depth, camera))
    ]
    renumbered = np.zeros(len(pixels), np.int32)
    renumbered[kept] = np.arange(1, len(kept) + 1)
    return renumbered.take(labels), dict(enumerate(score[kept].tolist(), 1))


def _is_scattered(mask: np.ndarray) -> bool:
    sizes = np.bincount(ndimage.label(mask, DIAGONALLY_TOO)[0][mask])
    return bool(sizes.max() < sizes.sum() / 2)


def _is_flush(label: int, labels: np.ndarray, depth: np.ndarray, camera: Camera) -> bool:
    """Whether the mask is a flat piece of a wall or floor that goes on around it."""
    points, labels = camera.unproject(depth)[depth > 0], labels[depth > 0]
    own = points[labels == label]
    plane, centre = fit_plane(own), own.mean(0)
    on_plane = np.abs(plane.height(points)) < FLUSH * depth_tolerance(points[:, 2])
    near = np.linalg.norm(points - centre, axis=1) < np.linalg.norm(np.ptp(own, axis=0))
    is_flat = on_plane[labels == label].mean() > FLAT_SHARE
    return bool(is_flat and np.count_nonzero(on_plane & near & (labels == 0)) > len(own) / 2)


@compiled
def _widened(labels: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Unlabelled pixels join a labelled neighbour at their depth, so that rims and unsure pixels are not lost."""
    wider = labels.copy()
    height, width = labels.shape
    for row in range(height):
        for column in range(width):
            if labels[row, column] > 0:
                continue
            closest = SAME_SURFACE * depth[row, column]
            for r, c in (row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1):
                if 0 <= r < height and 0 <= c < width and labels[r, c] > 0:
                    gap = abs(depth[r, c] - depth[row, column])
                    if gap < closest:
                        closest, wider[row, column] = gap, labels[r, c]
    return wider
