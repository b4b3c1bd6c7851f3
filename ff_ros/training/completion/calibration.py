"""Fitting confidence, so that it is the probability that a guessed point is right."""

from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit

from ff_ros.completion.cloud import surface_of
from ff_ros.completion.confidence import SURE_WITHIN_M
from ff_ros.completion.model.file import Model
from ff_ros.completion.predictor import Predictor
from ff_ros.completion.solid import solid_of
from ff_ros.geometry.points import at_most
from ff_ros.simulation.layouts import Meshes
from ff_ros.training.completion.simulated_views import observations

SEED = 271828
WIDTH = 480
EVERY = 5  # of the stream's objects, since like ones follow each other
SPACING_M = 0.003
POINTS_AN_OBJECT = 400
MOST_STEPS = 8
RANGE_BIAS = 0.004  # a real camera misjudges a whole object's range by about this fraction; no model can tell


def calibrated(model: Model, meshes: Meshes, device: torch.device, objects: int) -> Model:
    """By logistic regression on simulated objects that training did not see."""
    predictor, features, right = Predictor(model, device), [], []
    rng = np.random.default_rng(SEED)
    stream = observations(rng, meshes, WIDTH)
    for observation, placed in islice(stream, 0, EVERY * objects, EVERY):
        (occupancy,) = predictor.predict([observation], min(model.spec.steps, MOST_STEPS))
        if surface := surface_of(solid_of(occupancy, observation), observation, SPACING_M):
            guesses = at_most(surface.points[surface.is_guess], POINTS_AN_OBJECT)
            view = observation.views[0]
            guesses = guesses + rng.normal(0, RANGE_BIAS, (len(guesses), 1)) * (view.centroid - view.eye)
            features.append(at_most(surface.doubts, POINTS_AN_OBJECT))
            right.append(np.abs(placed.distance(guesses)) < SURE_WITHIN_M)
    if not sum(map(len, right)):
        return model
    x, y = np.concatenate(features), np.concatenate(right)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = x @ weights
        gradient = x.T @ (expit(logits) - y) / len(y) + 2e-4 * weights
        return np.mean(np.logaddexp(0, logits) - y * logits) + 1e-4 * weights @ weights, gradient

    weights = minimize(loss, np.zeros(x.shape[1]), jac=True).x
    return replace(model, spec=model.spec.model_copy(update={"calibration": tuple(weights.round(4).tolist())}))
