"""The faults that real depth shows beyond `sense`'s noise and shadows, and that decide how it is segmented.

A stereo or structured-light camera matches windows several pixels wide. So it rounds a crease, turns a small jump in
depth into a ramp, and gives up along a large one. Lengths in pixels are those of an image 320 wide.
"""

import numpy as np
from numpy.random import Generator

from ff_ros.geometry.camera import Camera
from ff_ros.geometry.vectors import compiled
from ff_ros.simulation.objects.families import log_uniform
from ff_ros.simulation.sensor import around, blackened, sense, smooth_noise

WINDOW_FRACTION = 0.7  # of the cameras; time-of-flight and industrial scanners keep their creases
WINDOW_SIGMA_PX = (0.8, 3.4)
BRIDGED_JUMP = (0.01, 0.06)  # of the depth: a window averages across smaller jumps
FOCAL_BASELINE = (32, 130)  # pixels times metres, of stereo that finds whole pixels only


def sense_harshly(rng: Generator, clean: np.ndarray, labels: np.ndarray, camera: Camera) -> np.ndarray:
    """Depth in metres, 0 where lost, of a camera drawn from those that robots use."""
    pixel = camera.width / 320
    if rng.random() < 0.2:
        clean = _on_cloth(rng, clean, labels, pixel)
    if rng.random() < 0.3:
        clean = _dented(rng, clean, labels, pixel)
    bridged = log_uniform(rng, *BRIDGED_JUMP)
    has_window = rng.random() < WINDOW_FRACTION
    if has_window:
        clean = _averaged_in_windows(clean, pixel * log_uniform(rng, *WINDOW_SIGMA_PX), bridged)
    depth = sense(rng, clean, camera, log_uniform(rng, 0.4, 1.7))
    if has_window and rng.random() < 0.5:  # the window smooths the noise too
        depth = _averaged_in_windows(depth, pixel * rng.uniform(0.5, 1.2), bridged).round(3)
    if rng.random() < 0.5:
        depth = depth * ~_lost_at_jumps(rng, clean, bridged, pixel)
    if rng.random() < 0.35:
        depth = _failing_with_range(rng, depth, clean, labels, pixel)
    if rng.random() < 0.25:
        depth = depth * ~_dark_patches(rng, labels, pixel)
    if rng.random() < 0.25:  # structured light has columns that stand out by a step of disparity
        depth = depth * (1 + np.cumsum(rng.normal(0, 0.001, camera.width) * (rng.random(camera.width) < 0.03)))
    if rng.random() < 0.07:
        depth = _in_whole_pixels(depth, log_uniform(rng, *FOCAL_BASELINE) * np.median(clean[clean > 0]).clip(0.8))
    elif rng.random() < 0.06:  # a wrist camera comes nearer than it can measure
        depth = depth * (clean > min(rng.uniform(0.15, 0.45), np.quantile(clean[clean > 0], 0.15)))
    return blackened(rng, depth.astype(np.float32), labels)


def _on_cloth(rng: Generator, clean: np.ndarray, labels: np.ndarray, pixel: float) -> np.ndarray:
    folds = np.abs(smooth_noise(rng, clean.shape, rng.uniform(15, 50) * pixel)) - 0.7
    return clean * (1 - (labels == 0) * np.float32(log_uniform(rng, 0.001, 0.005)) * folds)


def _dented(rng: Generator, clean: np.ndarray, labels: np.ndarray, pixel: float) -> np.ndarray:
    """Print, gloss and translucence bend the measured surface of some objects by a few millimetres."""
    count = labels.max() + 1
    depths_m = np.where(rng.random(count) < 0.4, rng.uniform(0.001, 0.004, count), 0).astype(np.float32)
    return clean + (labels > 0) * depths_m[labels] * smooth_noise(rng, clean.shape, rng.uniform(5, 16) * pixel)


def _in_whole_pixels(depth: np.ndarray, focal_baseline: float) -> np.ndarray:
    """Disparity without subpixel steps, which makes a staircase of a table."""
    return (depth > 0) * focal_baseline / np.rint(focal_baseline / depth.clip(0.01)).clip(1)


def _averaged_in_windows(depth: np.ndarray, sigma_px: float, bridged: float) -> np.ndarray:
    """A Gaussian blur of disparity, over the neighbours that are within `bridged` of a pixel's own."""
    weights = np.exp(-0.5 * (np.arange(int(2 * sigma_px) + 2) / sigma_px) ** 2).astype(np.float32)
    disparity = np.divide(1, depth, out=np.zeros(depth.shape, np.float32), where=depth > 0)
    for _ in range(2):
        disparity = np.ascontiguousarray(_blurred_down(disparity, weights, bridged).T)
    return np.divide(1, disparity, out=np.zeros_like(disparity), where=disparity > 0)


@compiled
def _blurred_down(image: np.ndarray, weights: np.ndarray, bridged: float) -> np.ndarray:
    total, weight = np.zeros_like(image), np.zeros_like(image)
    for row in range(len(image)):
        for other in range(max(row - len(weights) + 1, 0), min(row + len(weights), len(image))):
            for column in range(image.shape[1]):
                near = abs(image[other, column] - image[row, column]) <= bridged * image[row, column]
                total[row, column] += near * weights[abs(other - row)] * image[other, column]
                weight[row, column] += near * weights[abs(other - row)]
    return total / weight


def _lost_at_jumps(rng: Generator, clean: np.ndarray, bridged: float, pixel: float) -> np.ndarray:
    """A ragged band along each jump that was not bridged, and over surfaces seen at a grazing angle."""
    jump = around(clean, np.maximum) - around(clean, np.minimum) > max(bridged, 0.015) * clean
    raggedness = smooth_noise(rng, clean.shape, rng.uniform(3, 8) * pixel)
    lost = jump & (raggedness > rng.uniform(-2, 0))
    for ring in range(rng.integers(0, 3)):
        lost |= around(lost, np.maximum) & (raggedness > 0.5 * ring)
    return lost


def _failing_with_range(
    rng: Generator, depth: np.ndarray, clean: np.ndarray, labels: np.ndarray, pixel: float
) -> np.ndarray:
    """What lies well behind the objects swims, and then is lost."""
    subject = clean[labels > 0] if labels.any() else clean
    beyond = np.clip(clean / max(float(np.median(subject)), 0.1) - 1.3, 0, 3)
    swimming = log_uniform(rng, 0.002, 0.015) * smooth_noise(rng, clean.shape, rng.uniform(3, 9) * pixel)
    kept = smooth_noise(rng, clean.shape, rng.uniform(3, 14) * pixel) > beyond * log_uniform(rng, 0.2, 10) - 2.6
    return depth * (1 + beyond * swimming) * kept


def _dark_patches(rng: Generator, labels: np.ndarray, pixel: float) -> np.ndarray:
    """Holes in dark and shiny things, the surroundings among them."""
    count = labels.max() + 1
    dullness = np.where(rng.random(count) < 0.3, rng.uniform(-1.2, 0.4, count), -np.inf)
    return smooth_noise(rng, labels.shape, log_uniform(rng, 3, 25) * pixel) < dullness[labels]
