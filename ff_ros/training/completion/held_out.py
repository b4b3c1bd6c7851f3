"""Whether a model predicts, from one held-out view, what another held-out view measured."""

from collections import defaultdict

import numpy as np
import torch

from ff_ros.completion.agreement import agreement, newly_measured
from ff_ros.completion.completer import Completer
from ff_ros.completion.model.file import Model
from ff_ros.completion.predictor import Predictor
from ff_ros.runtime.stopwatch import Stopwatch
from ff_ros.settings import PipelineSettings
from ff_ros.training.completion.real_views import Pair

MOST_INPUTS = 150


def held_out_scores(model: Model, pairs: list[Pair], settings: PipelineSettings, device: torch.device) -> np.ndarray:
    """Precision, recall and F1 for each input view, as means over its partners."""
    completer, partners, scores = Completer(Predictor(model, device)), defaultdict(list), []
    for first, second in pairs:
        if (new := newly_measured(first.view.points, second.view)) is not None:
            partners[first].append((second.view, new))
    for first, checks in list(partners.items())[:MOST_INPUTS]:
        shape = completer.complete({1: first}, {1}, settings, Stopwatch()).get(1)
        found = [agreement(shape.cloud.points if shape else first.view.points, *check) for check in checks]
        scores.append(np.mean([(score.precision, score.recall, score.f1) for score in found], 0))
    return np.reshape(scores, (-1, 3))


def verdict(before: np.ndarray, after: np.ndarray) -> str:
    if len(before) < 2:
        return "Too few held-out views overlap to tell whether tuning helped; record more of each object."
    gains = (after - before)[:, 2]
    gain, error = gains.mean(), gains.std(ddof=1) / np.sqrt(len(gains))
    rows = [
        f"  {name:<7}precision {precision:.3f}  recall {recall:.3f}  F1 {f1:.3f}"
        for name, (precision, recall, f1) in (("before", before.mean(0)), ("after", after.mean(0)))
    ]
    if abs(gain) <= 2 * error:
        outcome = "Tuning made no clear difference"
    else:
        outcome = "Tuning helped" if gain > 0 else "Tuning did harm, so keep the weights that you had"
    return "\n".join(
        [f"On {len(gains)} held-out views:", *rows, f"{outcome}: F1 {gain:+.3f}, standard error {error:.3f}."]
    )
