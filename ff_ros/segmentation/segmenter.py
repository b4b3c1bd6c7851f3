"""Masks for a frame, by the route that applies: its label image, else a prompt, else depth alone."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from ff_ros.geometry.frame import Frame
from ff_ros.runtime.stopwatch import Stopwatch
from ff_ros.segmentation.by_depth import DepthSegmenter
from ff_ros.segmentation.by_labels import given_masks
from ff_ros.segmentation.masks import Masks
from ff_ros.segmentation.prompts.by_text import TextSegmenter
from ff_ros.settings import PipelineSettings


class Segmenter:
    """`live` runs text models in the background."""

    def __init__(self, settings: PipelineSettings, device: torch.device, live: bool) -> None:
        weights = Path(settings.segmentation_weights).expanduser() if settings.segmentation_weights else None
        self._by_depth = DepthSegmenter(weights, device)
        self._by_text = TextSegmenter(settings, device, live)

    def forget(self) -> None:
        self._by_text.forget()

    def segment(self, frame: Frame, allowed: np.ndarray, settings: PipelineSettings, watch: Stopwatch) -> Masks:
        """`allowed` (height, width) is False where no object may be."""
        by_depth = cache(partial(self._by_depth.segment, frame, allowed, watch))
        if frame.labels is not None:
            return given_masks(frame, allowed, by_depth)
        if settings.prompt.strip():
            return self._by_text.segment(frame, allowed, settings.prompt, by_depth)
        return by_depth()
