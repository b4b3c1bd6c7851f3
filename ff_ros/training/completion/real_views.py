"""Self-supervision's data: real objects, each seen in several posed views."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import permutations

import numpy as np

from ff_ros.completion.agreement import seen_through_fraction
from ff_ros.completion.grid import Grid, place_grid
from ff_ros.completion.model.spec import ModelSpec
from ff_ros.errors import InputError
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.points import at_most, thin
from ff_ros.pipeline import Pipeline
from ff_ros.runtime.stopwatch import Stopwatch
from ff_ros.training.completion.depth_prior import DepthPrior
from ff_ros.world.observation import Observation, View

MORE_VOXELS = 1.3  # a second view must bring the first one's voxels to this
MOVED_FRACTION = 0.15
VIEW_POINTS = 8192
FEWEST_POINTS = 150
KEYFRAME_M = 0.03
MOST_KEYFRAMES = 600
MOST_VIEWS = 32  # of one object
HELD_OUT_EVERY = 3


@dataclass(frozen=True, eq=False)
class ObjectShot:
    """One view of one object."""

    observation: Observation
    prior: np.ndarray  # a smooth depth image
    held_out: bool = False
    views_dropped = 0

    @property
    def pose(self) -> np.ndarray:
        """Its view is in the world."""
        return np.eye(4)

    @property
    def view(self) -> View:
        return self.observation.views[0]


Pair = tuple[ObjectShot, ObjectShot]
PairDrawer = Callable[[np.random.Generator], Pair]


def collect_shots(
    recordings: Iterable[Iterable[Frame]], pipeline: Pipeline, prior_of: DepthPrior
) -> list[list[ObjectShot]]:
    """Each object's shots. Every third keyframe is held out: it is neither an input nor a target in training."""
    objects: dict[tuple[int, int], list[ObjectShot]] = defaultdict(list)
    keyframes = 0
    for number, frames in enumerate(recordings):
        pipeline.reset()
        last = np.full(3, np.inf)
        for frame in frames:
            if frame.world_from_sensor is None:
                raise InputError(
                    "tuning needs the camera's pose: /tf and --target-frame, or world_T_camera in camera.json"
                )
            if not frame.depth.any() or np.linalg.norm(frame.world_from_optical[:3, 3] - last) < KEYFRAME_M:
                continue
            last, keyframes = frame.world_from_optical[:3, 3], keyframes + 1
            sighting, ids = pipeline.place(frame, Stopwatch())
            prior = prior_of(sighting.frame)
            for label, single in sighting.observations.items():
                if label in ids and len(single.points) >= FEWEST_POINTS:
                    objects[number, ids[label]].append(ObjectShot(single, prior, keyframes % HELD_OUT_EVERY == 0))
            if keyframes % MOST_KEYFRAMES == 0:
                break
    return [
        [shots[index] for index in sorted(set(at_most(np.arange(len(shots)), MOST_VIEWS)))]
        for shots in objects.values()
    ]


def pairs_among(shots: list[ObjectShot], spec: ModelSpec) -> list[Pair]:
    """Ordered pairs in which the second view adds enough voxels, and the object has not moved."""
    grids = {shot: place_grid(shot.observation, spec) for shot in shots}
    return [
        (first, second)
        for first, second in permutations(shots, 2)
        if adds_enough(first.view, second.view, grids[first]) and not _has_moved(first.view, second.view)
    ]


def adds_enough(first: View, second: View, grid: Grid) -> bool:
    """RealDiff's test of a pair: whether the second view adds 30% to the voxels that the first occupies."""
    own, other = at_most(first.points, VIEW_POINTS), at_most(second.points, VIEW_POINTS)
    both = np.concatenate([own, other[~grid.excess(other).any(1)]])
    return len(thin(both, grid.voxel)) >= MORE_VOXELS * len(thin(own, grid.voxel))


def _has_moved(first: View, second: View) -> bool:
    return any(
        seen_through_fraction(at_most(seen.points, VIEW_POINTS), seeing) >= MOVED_FRACTION
        for seen, seeing in ((first, second), (second, first))
    )


def pair_drawer(pairs: list[Pair]) -> PairDrawer:
    """Every first view is as likely as any other, however many partners it has."""
    partners = defaultdict(list)
    for first, second in pairs:
        partners[first].append(second)
    return partial(_random_pair, list(partners.items()))


def _random_pair(choices: list[tuple[ObjectShot, list[ObjectShot]]], rng: np.random.Generator) -> Pair:
    first, partners = choices[rng.integers(len(choices))]
    return first, partners[rng.integers(len(partners))]
