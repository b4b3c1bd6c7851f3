"""Whether a grasp's score is its probability of success, and the weights that make it so."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize

from ff_ros.evaluation.picking.clearing import Attempt, look
from ff_ros.geometry.transforms import shift
from ff_ros.grasping import Picks, Tool
from ff_ros.grasping.grasp import COVERED_SCORE, ScoreModel
from ff_ros.pipeline import Pipeline
from ff_ros.simulation.picking.cell import Cell

GRASPS_TRIED = 2  # on each object, drawn from all of its grasps
HAND_ERROR_M = 0.0015  # the sigma along each axis: no arm lands exactly
FRICTION = (0.3, 0.8)  # the range that it is drawn from
BANDS = (0.0, 0.7, 0.8, 0.9, 0.95, 0.98)  # where each begins
RIDGE = 0.2  # draws each weight towards 1, since failures are few
LEAST_WEIGHT = 0.4  # so that a risk which these objects are too light or too few to show still ranks grasps


def trials(cell: Cell, pipeline: Pipeline, gripper: Tool, elevation_deg: float, rng: Generator) -> Iterator[Attempt]:
    """Of grasps from one look, each in the untouched cell."""
    picks = Picks(look(cell, pipeline, elevation_deg, rng), gripper)
    for found in picks.result.objects:
        grasps = [grasp for grasp in picks.plan(found).grasps if grasp.score > COVERED_SCORE]
        for index in rng.permutation(len(grasps))[:GRASPS_TRIED]:
            error = shift(*rng.normal(0, HAND_ERROR_M, 3))
            yield Attempt(grasps[index], cell.trial(error @ grasps[index].pose, rng.uniform(*FRICTION)))


def reliability(attempts: Sequence[Attempt]) -> list[dict[str, float]]:
    """For each band of scores: how many trials it has, their mean score, and the fraction that succeeded."""
    scores, successes = np.array([attempt.grasp.score for attempt in attempts]), _successes(attempts)
    bands, rows = np.digitize(scores, BANDS) - 1, []
    for band in np.unique(bands):
        inside = bands == band
        means = {"score": round(scores[inside].mean(), 3), "succeeded": round(successes[inside].mean(), 3)}
        rows.append({"from": BANDS[band], "trials": int(inside.sum()), **means})
    return rows


def fitted(attempts: Sequence[Attempt]) -> ScoreModel:
    """By maximum likelihood."""
    names = list(attempts[0].grasp.risks)
    risks = np.array([[attempt.grasp.risks[name] for name in names] for attempt in attempts])
    signs = np.where(_successes(attempts), 1, -1)

    def loss(numbers: np.ndarray) -> float:
        intercept, weights = numbers[0], numbers[1:]
        return np.logaddexp(0, -signs * (intercept - risks @ weights)).sum() + RIDGE * np.sum((weights - 1) ** 2)

    numbers = minimize(loss, np.ones(len(names) + 1), bounds=[(None, None)] + [(LEAST_WEIGHT, None)] * len(names)).x
    intercept, *weights = numbers.round(2).tolist()
    return ScoreModel(intercept, dict(zip(names, weights, strict=True)))


def _successes(attempts: Sequence[Attempt]) -> np.ndarray:
    return np.array([attempt.outcome == "lifted" for attempt in attempts])
