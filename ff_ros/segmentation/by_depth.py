"""Instance masks from depth alone. Each frame is judged by itself: what is known from earlier ones is the world's."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ff_ros.geometry.camera import Camera, depth_tolerance
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.vectors import compiled
from ff_ros.runtime.hardware import inference_precision
from ff_ros.runtime.stopwatch import Stopwatch
from ff_ros.segmentation.bridging import bridges
from ff_ros.segmentation.masks import Masks, enlarged
from ff_ros.segmentation.network import SHIPPED_SEGMENTER, SegmentationNetwork, features_of
from ff_ros.segmentation.pairs import pair_evidence, patch_image
from ff_ros.segmentation.patches import Patches
from ff_ros.segmentation.scenery import goes_around_another, is_long

NETWORK_PIXELS = 320 * 240
LONGEST_FOCAL_PX = 600
OBJECT_PROBABILITY = 0.3  # to miss an object costs more than to complete a bump
SAME_SURFACE = 0.03  # of the depth
BRIDGE_LOG_ODDS, BRIDGE_WEIGHT = 2.0, 20.0  # of two masks whose surfaces run straight on behind something


class DepthSegmenter:
    def __init__(self, weights: Path | None, device: torch.device) -> None:
        self._device = device
        self._precision = inference_precision(device)
        self._network = SegmentationNetwork.read(weights or SHIPPED_SEGMENTER).fused().to(device, self._precision)

    def segment(self, frame: Frame, allowed: np.ndarray, watch: Stopwatch) -> Masks:
        step = _network_step(frame.camera)
        depth, camera = np.ascontiguousarray(frame.depth[::step, ::step]), frame.camera.decimated(step)
        with watch.timing("segmentation network"):
            probability, pair_logits = self._judge(depth, camera)
        patches = patches_of(probability * allowed[::step, ::step], pair_logits, depth, camera)
        patches = replace(patches, image=enlarged(patches.image, frame.depth, step) * allowed)
        return Masks.of_patches(patches, frame.stamp)

    @torch.inference_mode()
    def _judge(self, depth: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """The probability that each pixel is an object's, and at half size, the logits (..., offset) of its pairs."""
        logits, pair_logits = self._network(features_of(depth, camera, self._device)[None].to(self._precision))
        pair_logits = pair_logits[0].permute(1, 2, 0).float().contiguous()
        return logits[0].float().sigmoid().cpu().numpy(), pair_logits.cpu().numpy()


def patches_of(probability: np.ndarray, pair_logits: np.ndarray, depth: np.ndarray, camera: Camera) -> Patches:
    """From the network's answer, at its resolution."""
    foreground, coarse_depth = (probability > OBJECT_PROBABILITY) & (depth > 0), np.ascontiguousarray(depth[::2, ::2])
    coarse = patch_image(np.ascontiguousarray(foreground[::2, ::2]), pair_logits)
    log_odds, weight = pair_evidence(coarse, pair_logits)
    coarse = _widened(coarse, coarse_depth)
    image = enlarged(coarse, depth, 2) * foreground
    names, z = image[image > 0], depth[image > 0]
    pixels = np.bincount(names, minlength=len(weight))
    area = np.bincount(names, (z / depth_tolerance(z)) ** 2, len(weight)) / (camera.fx * camera.fy)
    mean_probability = np.bincount(names, probability[image > 0], len(weight)) / pixels.clip(1)
    patches = Patches(image, log_odds, weight, pixels, area, mean_probability)
    labels, _ = patches.grouped()
    patches = _with_bridges(patches, labels, coarse, coarse_depth)
    return _without_tray(patches, labels, coarse, coarse_depth, camera.decimated(2))


def _without_tray(
    patches: Patches, labels: np.ndarray, image: np.ndarray, depth: np.ndarray, camera: Camera
) -> Patches:
    """The network goes by shape more than by size, and may take a tray that fills the view for a bowl."""
    largest = np.bincount(labels, patches.pixels * (labels > 0)).argmax()
    mask = (labels[image] == largest) & (depth > 0)
    fills_view = largest > 0 and np.count_nonzero(mask) > np.count_nonzero(depth) / 2
    if fills_view and is_long(camera.unproject(depth)[mask]) and goes_around_another(mask, labels[image]):
        return replace(patches, foreground=patches.foreground * (labels != largest))
    return patches


def _with_bridges(patches: Patches, labels: np.ndarray, image: np.ndarray, depth: np.ndarray) -> Patches:
    """The network's pairs do not reach across a wide thing in front. `labels` are the patches' masks."""
    for first, second in bridges(labels[image], depth):
        across = np.outer(labels == first, labels == second)
        patches = patches.joined(across | across.T, BRIDGE_LOG_ODDS, BRIDGE_WEIGHT)
    return patches


def _network_step(camera: Camera) -> int:
    """Every so many rows and columns are used. Detail is kept where it can be, but not beyond what training showed."""
    ratio = math.sqrt(camera.width * camera.height / NETWORK_PIXELS)
    step = max(1, int(ratio + 0.3))
    return step + 1 if camera.fx / step > LONGEST_FOCAL_PX and ratio > 1.2 * step else step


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
