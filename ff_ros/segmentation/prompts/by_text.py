"""Instance masks of the things that a prompt names."""

from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch

from ff_ros.errors import InputError
from ff_ros.geometry.frame import Frame
from ff_ros.runtime.pretrained import pretrained
from ff_ros.segmentation.masks import Masks, carried
from ff_ros.segmentation.prompts.crop_model import CROP_MODEL_TYPES, CropModel
from ff_ros.segmentation.prompts.naming import FEWEST_PIXELS, Namer
from ff_ros.segmentation.prompts.text_models import Detection, TextModel, load_text_model, phrases_of
from ff_ros.settings import PipelineSettings

DUPLICATE_FRACTION = 0.6  # of a detection that surer ones cover
LARGEST_M = 2.5  # a mask that spans more is the room, which detectors offer for absent things


class TextSegmenter:
    """When `live`, the models load and work in the background, and the masks are empty until they have answered."""

    def __init__(self, settings: PipelineSettings, device: torch.device, live: bool) -> None:
        self._settings, self._device = settings, device
        # Exit waits for this thread; a daemon thread inside torch would abort Python.
        self._background = ThreadPoolExecutor(1) if live else None
        self._route: Namer | _Detecting | None = None
        self._loading: Future[Namer | _Detecting] | None = None

    def forget(self) -> None:
        if self._route:
            self._route.forget()

    def segment(self, frame: Frame, allowed: np.ndarray, prompt: str, by_depth: Callable[[], Masks]) -> Masks:
        """`by_depth` gives all of the frame's objects, for a model that chooses among them."""
        if frame.color is None:
            raise InputError("a prompt needs a colour image that is aligned or registered with the depth")
        route = self._loaded()
        if route is None:
            return _pending(frame)
        if isinstance(route, Namer):
            return route.choose(by_depth(), frame, phrases_of(prompt), self._settings.min_score)
        masks = route.segment(frame, prompt)
        return replace(masks, labels=masks.labels * allowed)

    def _loaded(self) -> "Namer | _Detecting | None":
        if self._route is None and self._background is None:
            self._route = self._load()
        elif self._route is None and self._background is not None:
            self._loading = self._loading or self._background.submit(self._load)
            if self._loading.done():
                finished, self._loading = self._loading, None
                self._route = finished.result()
        return self._route

    def _load(self) -> "Namer | _Detecting":
        name = self._settings.detector
        if name != "lang_sam" and pretrained("AutoConfig", name).model_type in CROP_MODEL_TYPES:
            return Namer(CropModel(name, self._device), self._background)
        model = load_text_model(name, self._settings.mask_model, self._device)
        return _Detecting(model, self._settings.min_score, self._background)


class _Detecting:
    """Runs a detector on the whole image. With a `background`, its last masks are carried onto each new frame."""

    def __init__(self, model: TextModel, min_score: float, background: Executor | None) -> None:
        self._model, self._min_score, self._background = model, min_score, background
        self._running: Future[tuple[str, Frame, Masks]] | None = None
        self._latest: tuple[str, Frame, Masks] | None = None
        self._outdated = False  # whether the running detection was started before `forget`

    def forget(self) -> None:
        self._latest = None
        self._outdated = self._running is not None

    def segment(self, frame: Frame, prompt: str) -> Masks:
        if self._background is None:
            return self._detect(frame, prompt)
        if self._running and self._running.done():
            finished, self._running = self._running, None
            self._latest = None if self._outdated else finished.result()
        if self._running is None:
            self._outdated = False
            self._running = self._background.submit(lambda: (prompt, frame, self._detect(frame, prompt)))
        if self._latest is None or self._latest[0] != prompt:
            return _pending(frame)
        _, then, masks = self._latest
        return replace(masks, labels=carried(masks.labels, then, frame))

    def _detect(self, frame: Frame, prompt: str) -> Masks:
        assert frame.color is not None
        return masks_of(self._model.detect(frame.color, prompt, self._min_score), frame)


def _pending(frame: Frame) -> Masks:
    return Masks(np.zeros(frame.depth.shape, np.int32), -np.inf)


def masks_of(detections: list[Detection], frame: Frame) -> Masks:
    """Detections as one label image. The surer of two keeps the pixels that they share."""
    masks = Masks(np.zeros(frame.depth.shape, np.int32), frame.stamp)
    for detection in sorted(detections, key=lambda detection: -detection.score):
        mask = frame.registered(detection.mask)
        points = frame.points[mask & (frame.depth > 0)]
        if len(points) < FEWEST_PIXELS or (masks.labels[mask] > 0).mean() > DUPLICATE_FRACTION:
            continue
        if np.ptp(np.percentile(points, [5, 95], axis=0), axis=0).max() <= LARGEST_M:
            label = len(masks.names) + 1
            masks.labels[mask & (masks.labels == 0)] = label
            masks.names[label], masks.scores[label] = detection.name, detection.score
    return masks
