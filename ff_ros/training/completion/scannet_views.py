"""RealDiff's pairs of views, drawn from ScanNet as training needs them."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from ff_ros.completion.grid import place_grid
from ff_ros.completion.model.spec import ModelSpec
from ff_ros.errors import InputError
from ff_ros.io.datasets.scannet import FEWEST_VIEWS, ScannedObject
from ff_ros.training.completion.depth_prior import DepthPrior, MonocularDepth
from ff_ros.training.completion.real_views import ObjectShot, Pair, adds_enough

MOST_TRIES = 200  # first views, before the data is taken to have no pair


def scannet_pair(
    objects: Sequence[ScannedObject], spec: ModelSpec, prior_of: DepthPrior, rng: np.random.Generator
) -> Pair:
    """A random view of a random object, and a random one of its other views that adds enough voxels."""
    with_color = isinstance(prior_of, MonocularDepth)
    for index in rng.integers(len(objects), size=MOST_TRIES):
        scanned = objects[index]
        views = islice(scanned.observations(rng), FEWEST_VIEWS)
        for first_number, first in islice(views, 1):
            grid = place_grid(first, spec)
            for second_number, second in views:
                if adds_enough(first.views[0], second.views[0], grid):
                    priors = [prior_of(scanned.frame(number, with_color)) for number in (first_number, second_number)]
                    return ObjectShot(first, priors[0]), ObjectShot(second, priors[1])
    raise InputError("no object was seen from two places that differ enough")
