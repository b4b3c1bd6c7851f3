"""What real depth cameras and segmenters do to a clean image."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator

from ff_ros.geometry.camera import Camera
from ff_ros.simulation.objects.families import log_uniform
from ff_ros.simulation.render import FARTHEST


def smooth_noise(rng: Generator, shape: tuple[int, ...], period: float) -> np.ndarray:
    """Noise of about unit size that varies over `period` pixels."""
    cells = rng.standard_normal((1, 1, *(int(side / period) + 2 for side in shape)), np.float32)
    return 1.4 * F.interpolate(torch.from_numpy(cells), shape, mode="bilinear")[0, 0].numpy()


def around(image: np.ndarray, combine: np.ufunc) -> np.ndarray:
    """`combine` over each pixel's 3x3 neighbourhood."""
    padded = np.pad(image, 1, "edge")
    rows = combine(combine(padded[:-2], padded[1:-1]), padded[2:])
    return combine(combine(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])


def _displaced(image: np.ndarray, down: np.ndarray | float, right: np.ndarray | float) -> np.ndarray:
    height, width = image.shape
    rows = (np.arange(height, dtype=np.float32)[:, None] + down + 0.5).clip(0, height - 1).astype(np.int32)
    columns = (np.arange(width, dtype=np.float32) + right + 0.5).clip(0, width - 1).astype(np.int32)
    return image.take(rows * width + columns)


def sense(rng: Generator, clean: np.ndarray, camera: Camera, severity: float = 1.0) -> np.ndarray:
    """Depth with ragged and smeared edges, range noise, disparity steps, shadows and holes."""
    pixel = camera.width / 320  # lengths in pixels are those of an image 320 wide
    depth = _with_rough_edges(rng, np.where(clean > 0, clean, np.float32(FARTHEST)), pixel, severity)
    lost = _lost_pixels(rng, depth, camera, pixel, severity)
    if rng.random() < 0.3:  # flying pixels
        depth = depth + rng.random() * (around(depth, np.add) / 9 - depth)
    return np.where(lost, 0, _with_range_noise(rng, depth, pixel, severity).round(3)).astype(np.float32)


def _with_rough_edges(rng: Generator, depth: np.ndarray, pixel: float, severity: float) -> np.ndarray:
    wobble = log_uniform(rng, 0.1, 0.8) * pixel * severity
    depth = _displaced(depth, *(wobble * smooth_noise(rng, depth.shape, 3 * pixel) for _ in range(2)))
    if rng.random() < 0.25:  # block matching: the nearer surface wins its window, and curves flatten
        depth = around(depth, np.minimum)
    for _ in range(rng.choice([0, 2, 4], p=[0.6, 0.25, 0.15])):
        blurred = around(depth, np.add) / 9
        depth = np.where(np.abs(blurred - depth) < 0.004 * depth, blurred, depth)
    return depth


def _lost_pixels(rng: Generator, depth: np.ndarray, camera: Camera, pixel: float, severity: float) -> np.ndarray:
    lost = depth >= FARTHEST
    if rng.random() < 0.5:
        steepness = (around(depth, np.maximum) - around(depth, np.minimum)) * (camera.fx / 2) / depth
        too_steep = steepness > log_uniform(rng, 2.5, 12)
        lost |= too_steep & (smooth_noise(rng, depth.shape, 6 * pixel) > rng.uniform(-1.5, 0.7))
    if rng.random() < 0.3:
        lost |= smooth_noise(rng, depth.shape, log_uniform(rng, 3, 14) * pixel) > rng.uniform(0.9, 2.2) / severity
    if rng.random() < 0.55:
        lost |= _projector_shadow(depth, camera.fx * rng.uniform(0.015, 0.075), rng.choice([-1, 1]))
    return lost


def _with_range_noise(rng: Generator, depth: np.ndarray, pixel: float, severity: float) -> np.ndarray:
    """Stereo error grows with the square of range. Sensors that are used from afar are quieter."""
    typical = float(np.median(depth[::8, ::8]))
    growth = severity * np.minimum(depth / typical, 3) ** 2 * min(typical, 2.5)
    noise = log_uniform(rng, 1e-4, 1.2e-3) * rng.standard_normal(depth.shape, np.float32)
    noise += log_uniform(rng, 2e-4, 1.8e-3) * smooth_noise(rng, depth.shape, log_uniform(rng, 2, 6) * pixel)
    noise += log_uniform(rng, 2e-4, 1.5e-3) * smooth_noise(rng, depth.shape, log_uniform(rng, 10, 50) * pixel)
    disparity_step = severity * log_uniform(rng, 3e-4, 4e-3) / max(typical, 1.0)
    disparity = np.rint(1 / (np.maximum(depth + growth * noise, 0.01) * disparity_step))
    return 1 / (np.maximum(disparity, 1) * disparity_step)


def blackened(rng: Generator, depth: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Depth without one end of some objects, as black caps and clear necks leave it."""
    depth = depth.copy()
    for label in range(1, labels.max() + 1):
        if rng.random() < 0.1 and len(pixels := np.argwhere(labels == label)):
            along = pixels @ (rng.normal(0, 0.7, 2) - (1, 0))
            depth[tuple(pixels[along > np.quantile(along, rng.uniform(0.6, 0.95))].T)] = 0
    return depth


def warped(rng: Generator, depth: np.ndarray) -> np.ndarray:
    """Depth with the slow swell of a calibration that is a little off, or of light that bounces within a tote."""
    swell = log_uniform(rng, 2e-4, 6e-3) * smooth_noise(rng, depth.shape, depth.shape[1] * rng.uniform(0.2, 0.6))
    return depth * (1 + swell)


def _projector_shadow(depth: np.ndarray, focal_baseline: float, side: int) -> np.ndarray:
    """The pixels that a second lens, to one side, cannot see."""
    column = np.arange(depth.shape[1], dtype=np.float32) + focal_baseline / depth[:, ::side]
    return (column < np.maximum.accumulate(column, axis=1) - 0.7)[:, ::side]


def mislabel(rng: Generator, labels: np.ndarray) -> np.ndarray:
    """Masks that slip against the depth, and are a little too tight or too wide."""
    if rng.random() < 0.5:
        labels = _displaced(labels, *rng.normal(0, rng.choice([0.7, 1.5]), 2))
    draw = rng.random()
    if draw < 0.12:
        return np.where(around(labels, np.minimum) == labels, labels, 0)
    if draw < 0.24:
        return np.where(labels > 0, labels, around(labels, np.maximum))
    return labels
