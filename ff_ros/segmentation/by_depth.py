"""Instance masks from depth alone."""

import math
from pathlib import Path

import numpy as np
import torch

from ff_ros.geometry.frame import Frame
from ff_ros.model_file import SHIPPED
from ff_ros.segmentation.grouping import group
from ff_ros.segmentation.masks import Masks, enlarged
from ff_ros.segmentation.network import OFFSETS, SegmentationNetwork, features_of

NETWORK_PIXELS = 320 * 240
TOGETHER = 0.5
FEWEST_PIXELS = 30
SMALLEST_AREA = 0.015**2  # m²
LEAST_SCORE = 0.75


class DepthSegmenter:
    def __init__(self, weights: Path | None, device: torch.device) -> None:
        self._device = device
        self._network = SegmentationNetwork.read(weights or SHIPPED / "segmentation.safetensors").to(device)

    def segment(self, frame: Frame, allowed: np.ndarray) -> Masks:
        step = max(1, int(math.sqrt(frame.depth.size / NETWORK_PIXELS) + 0.3))
        depth, camera = np.ascontiguousarray(frame.depth[::step, ::step]), frame.camera.decimated(step)
        with torch.inference_mode():
            logits, pair_logits = self._network(features_of(depth, camera, self._device)[None])
            chance = logits[0].sigmoid().cpu().numpy()
            together = pair_logits[0].sigmoid().permute(1, 2, 0).contiguous().cpu().numpy()
        foreground = (chance > 0.5) & (depth > 0) & allowed[::step, ::step]
        coarse = group(np.ascontiguousarray(foreground[::2, ::2]), together, OFFSETS, TOGETHER)
        labels = enlarged(_widened(coarse, depth[::2, ::2]), depth, 2) * foreground

        pixels = np.bincount(labels.ravel())
        score = np.bincount(labels.ravel(), chance.ravel()) / pixels.clip(1)
        area = np.bincount(labels.ravel(), depth.ravel() ** 2) / (camera.fx * camera.fy)
        kept = 1 + np.flatnonzero(((pixels >= FEWEST_PIXELS) & (area >= SMALLEST_AREA) & (score >= LEAST_SCORE))[1:])
        renumbered = np.zeros(len(pixels), np.int32)
        renumbered[kept] = np.arange(1, len(kept) + 1)
        scores = dict(enumerate(score[kept].tolist(), 1))
        return Masks(enlarged(renumbered[labels], frame.depth, step) * allowed, frame.stamp, scores=scores)


def _widened(labels: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Unlabelled pixels join a labelled neighbour at their depth, so that rims and unsure pixels are not lost."""
    wider, closest = labels.copy(), np.where(labels > 0, 0, 0.03 * depth)
    for axis, shift in (0, 1), (0, -1), (1, 1), (1, -1):
        beside, gap = np.roll(labels, shift, axis), np.abs(np.roll(depth, shift, axis) - depth)
        better = (beside > 0) & (gap < closest)
        wider[better], closest[better] = beside[better], gap[better]
    return wider
