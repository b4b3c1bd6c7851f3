"""Instance masks of the things that a prompt names."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch

from ff_ros.errors import InputError
from ff_ros.geometry.frame import Frame
from ff_ros.segmentation.masks import Masks, carried
from ff_ros.segmentation.text_models import Detection, TextModel, load_text_model
from ff_ros.settings import PipelineSettings

DUPLICATE_SHARE = 0.6
LARGEST_M = 2.5  # a mask that spans more is the room, which detectors offer for absent things
FEWEST_PIXELS = 30


class TextSegmenter:
    """When `live`, the model works in the background, and its last masks are carried onto each new frame."""

    def __init__(self, settings: PipelineSettings, device: torch.device, live: bool) -> None:
        self._settings, self._device, self._live = settings, device, live
        self._model: TextModel | None = None
        self._background = ThreadPoolExecutor(1)  # exit waits for it; a daemon thread inside torch would abort Python
        self._running: Future[tuple[str, Frame, Masks]] | None = None
        self._latest: tuple[str, Frame, Masks] | None = None
        self._outdated = False

    def forget(self) -> None:
        self._latest, self._outdated = None, self._running is not None

    def segment(self, frame: Frame, allowed: np.ndarray, prompt: str) -> Masks:
        if frame.color is None:
            raise InputError("a prompt needs a colour image that is aligned or registered with the depth")
        masks = self._carried(frame, prompt) if self._live else self._detect(frame, prompt)
        return replace(masks, labels=masks.labels * allowed)

    def _detect(self, frame: Frame, prompt: str) -> Masks:
        assert frame.color is not None
        self._model = self._model or load_text_model(self._settings.detector, self._settings.mask_model, self._device)
        return masks_of(self._model.detect(frame.color, prompt, self._settings.min_score), frame)

    def _carried(self, frame: Frame, prompt: str) -> Masks:
        if self._running and self._running.done():
            finished, outdated, self._running, self._outdated = self._running, self._outdated, None, False
            self._latest = None if outdated else finished.result()
        if self._running is None:
            self._running = self._background.submit(lambda: (prompt, frame, self._detect(frame, prompt)))
        if self._latest is None or self._latest[0] != prompt:
            return Masks(np.zeros(frame.depth.shape, np.int32), -np.inf)
        _, then, masks = self._latest
        return replace(masks, labels=carried(masks.labels, then, frame))


def masks_of(detections: list[Detection], frame: Frame) -> Masks:
    """Detections as one label image. The surer of two keeps the pixels that they share."""
    masks = Masks(np.zeros(frame.depth.shape, np.int32), frame.stamp)
    for detection in sorted(detections, key=lambda each: -each.score):
        mask = frame.registered(detection.mask)
        points = frame.points[mask & (frame.depth > 0)]
        if len(points) < FEWEST_PIXELS or (masks.labels[mask] > 0).mean() > DUPLICATE_SHARE:
            continue
        if np.ptp(np.percentile(points, [5, 95], axis=0), axis=0).max() <= LARGEST_M:
            label = len(masks.names) + 1
            masks.labels[mask & (masks.labels == 0)] = label
            masks.names[label], masks.scores[label] = detection.name, detection.score
    return masks
