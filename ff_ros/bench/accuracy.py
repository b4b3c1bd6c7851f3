"""Accuracy on frames with true labels and meshes: masks, shapes, samples, confidence and grasps."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.completion.confidence import SURE_WITHIN_M
from ff_ros.evaluation import metrics
from ff_ros.evaluation.baselines import SURFACE_POINTS
from ff_ros.evaluation.grasping import grasp_scores
from ff_ros.evaluation.masks import score_masks
from ff_ros.evaluation.tally import Means
from ff_ros.evaluation.truth import MISSING, TruthScorer, pair_with_truth
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.points import at_most
from ff_ros.pipeline import Pipeline
from ff_ros.result import Result, SceneObject

CONFIDENCE_BINS = 10
SURE_SCORE = 0.8
TABLES = ("own_masks", "masks", "scores", "true_masks", "shapes", "samples", "confidence", "grasps")
ALL = "(all)"  # the row of all sources together


def source_of(folder: Path) -> str:
    """The letters that a frame folder's name starts with, so that kinect_1 and kinect_2 are scored together."""
    letters = re.match(r"[^\W\d_]+", folder.name)
    return letters[0] if letters else folder.resolve().parent.name


def measure_accuracy(
    scenes: Iterable[tuple[str, Frame, dict[int, Mesh]]], pipeline: Pipeline, grasps: bool
) -> dict[str, dict]:
    """Tables of figures, from frames with their source, true labels and any true meshes. Our own masks come first."""
    tables = {name: Means() for name in TABLES}
    shapes = TruthScorer()
    for source, frame, meshes in scenes:
        surfaces = {key: mesh.sample(2 * SURFACE_POINTS)[0] for key, mesh in meshes.items()}
        own = pipeline.complete(replace(frame, labels=None))
        _add_shapes(tables["own_masks"], source, own, surfaces)
        _add_masks(tables["masks"], tables["scores"], source, own, frame)
        if not meshes:
            continue
        result = pipeline.complete(frame)
        shapes.add(result, surfaces)
        pairs = _add_shapes(tables["true_masks"], source, result, surfaces)
        for key, found in pairs.items():
            if found is not None:
                _add_confidence(tables["confidence"], found, surfaces[key])
                if found.samples:
                    tables["samples"].add("samples", _sample_scores(found, surfaces[key]))
        if grasps:
            for method, figures in grasp_scores(result, meshes, pairs):
                tables["grasps"].add(method, figures)
    return {name: dict(sorted(means.summary().items())) for name, means in (tables | {"shapes": shapes.means}).items()}


def _add_shapes(
    means: Means, source: str, result: Result, surfaces: dict[int, np.ndarray]
) -> dict[int, SceneObject | None]:
    """Returns each true object's match."""
    pairs = pair_with_truth(result, surfaces)
    for key, found in pairs.items():
        figures = MISSING
        if found is not None:
            figures = metrics.surface_scores(found.mesh.sample(SURFACE_POINTS)[0], surfaces[key]) | {"missing": 0.0}
        for row in source, ALL:
            means.add(row, figures)
    return pairs


def _add_masks(masks: Means, scores: Means, source: str, result: Result, frame: Frame) -> None:
    assert frame.labels is not None
    judged = score_masks(result.labels, frame.labels, frame.depth)
    for row in source, ALL:
        masks.add(row, {"overlap": judged.overlap, "found": judged.found, "spurious": judged.spurious})
    for found in result.objects:
        row = f"over {SURE_SCORE}" if found.score > SURE_SCORE else f"up to {SURE_SCORE}"
        scores.add(row, {"claimed": found.score, "right": found.id in judged.right})


def _add_confidence(means: Means, found: SceneObject, truth: np.ndarray) -> None:
    guessed = at_most(np.flatnonzero(~found.cloud.measured), 300)
    right = cKDTree(truth).query(found.cloud.points[guessed])[0] < SURE_WITHIN_M
    for claimed, is_right in zip(found.cloud.confidence[guessed], right, strict=True):
        low = min(int(claimed * CONFIDENCE_BINS), CONFIDENCE_BINS - 1) / CONFIDENCE_BINS
        means.add(f"from {low:.1f}", {"claimed": claimed, "right": is_right})


def _sample_scores(found: SceneObject, truth: np.ndarray) -> dict[str, float]:
    clouds = [mesh.sample(SURFACE_POINTS // 2)[0] for mesh in found.samples]
    return {
        "f1_of_one": metrics.f1(clouds[0], truth),
        "mmd": metrics.mmd(clouds, [truth]),
        "tmd_mm": 1000 * metrics.tmd([at_most(cloud, 1500) for cloud in clouds]),
        "uhd_mm": 1000 * metrics.uhd(found.cloud.points[found.cloud.measured], clouds),
        "emd_mm": 1000 * metrics.emd(clouds[0], truth),
    }
