"""RealDiff's tables 1 and 3: completions of one view of each ScanNet object, against its Scan2CAD model."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from ff_ros.completion.agreement import harmonic_mean
from ff_ros.completion.completer import steps_and_seeds
from ff_ros.completion.occupancy import Occupancy
from ff_ros.completion.predictor import Predictor
from ff_ros.completion.solid import solid_of
from ff_ros.evaluation import metrics
from ff_ros.evaluation.tally import Means
from ff_ros.geometry.mesh import mesh_of_field
from ff_ros.geometry.points import at_most
from ff_ros.io.datasets.scan2cad import Alignment
from ff_ros.io.datasets.scannet import ScannedObject
from ff_ros.settings import PipelineSettings
from ff_ros.world.observation import Observation

INPUT_POINTS = 8192
SURFACE_POINTS = 16_384
EMD_POINTS = 2048  # the paper matches all, approximately; exact matching is cubic


def measure_scannet(
    objects: Iterable[tuple[ScannedObject, Alignment]], predictor: Predictor, settings: PipelineSettings
) -> dict[str, dict[str, dict[str, float]]]:
    """A row for each category, in three tables: our finished shape, the network's own voxels, and the bare input."""
    tables = {name: Means() for name in ("shape", "voxels", "input")}
    for number, (scanned, alignment) in enumerate(objects):
        for _, observation in islice(scanned.observations(np.random.default_rng((settings.seed, number))), 1):
            measured, truth = at_most(observation.points, INPUT_POINTS), alignment.mesh().sample(SURFACE_POINTS)[0]
            draws = [predictor.predict([observation], *draw)[0] for draw in steps_and_seeds(predictor, settings)]
            tables["input"].add(scanned.category, single_scores(measured, truth))
            for name, surface_of in ("shape", _finished_surface), ("voxels", _voxel_surface):
                guess, *samples = (surface_of(occupancy, observation) for occupancy in draws)
                tables[name].add(
                    scanned.category, single_scores(guess, truth) | sample_scores(samples, measured, truth)
                )
    return {name: dict(sorted(means.summary().items())) for name, means in tables.items()}


def _finished_surface(occupancy: Occupancy, observation: Observation) -> np.ndarray:
    solid = solid_of(occupancy, observation)
    return _surface(solid.field, solid.world_from_index, observation)


def _voxel_surface(occupancy: Occupancy, observation: Observation) -> np.ndarray:
    return _surface(occupancy.probability - 0.5, occupancy.grid.world_from_index, observation)


def _surface(field: np.ndarray, world_from_index: np.ndarray, observation: Observation) -> np.ndarray:
    """By marching cubes. A model that gives nothing is scored on what was measured."""
    if not (field > 0).any():
        return at_most(observation.points, INPUT_POINTS)
    return mesh_of_field(field).transformed(world_from_index).sample(SURFACE_POINTS)[0]


def single_scores(guess: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    recall, precision = metrics.recall(guess, truth), metrics.precision(guess, truth)
    emd = metrics.emd(guess, truth, EMD_POINTS)
    return {"recall": recall, "precision": precision, "f1": harmonic_mean(precision, recall), "emd_mm": 1000 * emd}


def sample_scores(samples: Sequence[np.ndarray], measured: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    if not samples:
        return {}
    return {
        "mmd": metrics.mmd(samples, [truth]),
        "tmd": metrics.tmd(samples, metrics.squared_chamfer),
        "uhd": metrics.uhd(measured, samples),
    }
