"""Choosing among the depth segmenter's masks by how each looks. An object is embedded once, and then recognised."""

from concurrent.futures import Executor, Future
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.visibility import look_up
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply
from ff_ros.segmentation.masks import Masks
from ff_ros.segmentation.prompts.crop_model import CropModel

FEWEST_PIXELS = 30
# A mask is the object that was embedded if it has moved less than this since the last frame, and still looks alike.
FARTHEST_STEP_M = 0.06
ALIKE_SIZE, ALIKE_COLORS = 0.75, 0.75  # the ratio of their radii, and the overlap of their colour histograms
COLOR_LEVELS = 4  # of each channel in that histogram
MOST_REMEMBERED = 256


@dataclass(eq=False)
class _Look:
    centre: np.ndarray  # in the world, as last seen
    radius: float
    histogram: np.ndarray
    embedding: np.ndarray | None = None
    missed: int = 0  # frames in a row that saw through its place, and did not show it

    def resembles(self, other: "_Look") -> bool:
        is_near = np.linalg.norm(self.centre - other.centre) < FARTHEST_STEP_M
        is_as_large = min(self.radius, other.radius) > ALIKE_SIZE * max(self.radius, other.radius)
        return bool(is_near and is_as_large and np.minimum(self.histogram, other.histogram).sum() > ALIKE_COLORS)


class Namer:
    """With a `background`, new objects are embedded there, and are left out until that is done."""

    def __init__(self, model: CropModel, background: Executor | None) -> None:
        self._model, self._background = model, background
        self._known: list[_Look] = []
        self._running: Future[float] | None = None
        self._answered = -np.inf  # the stamp of the last frame whose objects have all been embedded

    def forget(self) -> None:
        """A live stream keeps its objects' looks, so that a new prompt is answered at once."""
        self._answered = -np.inf
        if self._background is None:
            self._known = []

    def choose(self, masks: Masks, frame: Frame, phrases: list[str], min_score: float) -> Masks:
        """Those of the masks that match a phrase, named by it."""
        if self._running and self._running.done():
            finished, self._running = self._running, None
            self._answered = min(finished.result(), frame.stamp)
        pixels = _color_pixels_by_label(masks.labels, frame)
        self._forget_what_has_left(frame)
        looks = self._recognised({label: _look_of(frame, *indices) for label, indices in pixels.items()})
        new = [(look, pixels[label][1]) for label, look in looks.items() if look.embedding is None]
        if not new or self._background is None:
            self._answered = self._embed(new, frame)
        elif self._running is None:
            self._running = self._background.submit(self._embed, new, frame)

        embeddings = {label: look.embedding for label, look in looks.items() if look.embedding is not None}
        names, scores = {}, {}
        if embeddings and phrases:
            table = self._model.scores(np.stack(list(embeddings.values())), phrases)
            for label, row in zip(embeddings, table, strict=True):
                if row.max() >= min_score and row.max() > 0:
                    names[label], scores[label] = phrases[row.argmax()], float(row.max())
        return Masks(masks.labels * np.isin(masks.labels, list(names)), self._answered, names, scores)

    def _forget_what_has_left(self, frame: Frame) -> None:
        """Another thing of like size and colour may be put in its place."""
        centres = np.reshape([look.centre for look in self._known], (-1, 3))
        has_left = look_up(centres, frame.depth, frame.camera, frame.world_from_optical).seen_through
        for look, is_gone in zip(self._known, has_left, strict=True):
            look.missed = look.missed + 1 if is_gone else 0
        self._known = [look for look in self._known if look.missed < 2]  # one that moves is found again at once

    def _recognised(self, looks: dict[int, _Look]) -> dict[int, _Look]:
        """Each look, or the known one that it resembles. Sizes and colours stay as embedded, so drift adds up."""
        unmatched, found = list(self._known), {}
        for label, look in looks.items():
            alike = [known for known in unmatched if known.resembles(look)]
            found[label] = min(alike, key=lambda known: float(np.linalg.norm(known.centre - look.centre)), default=look)
            if alike:
                unmatched.remove(found[label])
                found[label].centre, found[label].missed = look.centre, 0
        self._known = [*found.values(), *unmatched][:MOST_REMEMBERED]
        return found

    def _embed(self, new: list[tuple[_Look, np.ndarray]], frame: Frame) -> float:
        assert frame.color is not None
        for look, pixels in new:
            look.embedding = self._model.embed(frame.color, pixels)
        return frame.stamp


def _color_pixels_by_label(labels: np.ndarray, frame: Frame) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Each mask's flat indices in the depth image and in the colour image, if the colour camera sees enough of it."""
    found = {}
    for label, window in enumerate(ndimage.find_objects(labels), 1):
        if window is None:
            continue
        rows, columns = np.nonzero(labels[window] == label)
        in_depth = (rows + window[0].start) * labels.shape[1] + columns + window[1].start
        in_color = in_depth if frame.color_pixels is None else frame.color_pixels.take(in_depth)
        if (in_color >= 0).sum() >= FEWEST_PIXELS:
            found[label] = in_depth, in_color[in_color >= 0]
    return found


def _look_of(frame: Frame, in_depth: np.ndarray, in_color: np.ndarray) -> _Look:
    assert frame.color is not None
    points = frame.points.reshape(-1, 3)[at_most(in_depth, 500)]
    levels = frame.color.reshape(-1, 3)[at_most(in_color, 500)] // (256 // COLOR_LEVELS)
    counts = np.bincount(levels @ COLOR_LEVELS ** np.arange(3), minlength=COLOR_LEVELS**3)
    centre = np.median(points, axis=0)
    radius = float(np.median(np.linalg.norm(points - centre, axis=1)))
    return _Look(apply(frame.world_from_optical, centre), radius, counts / counts.sum())
