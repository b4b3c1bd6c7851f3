"""Observations in, finished shapes out."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ff_ros.completion.cloud import surface_of
from ff_ros.completion.predictor import Predictor
from ff_ros.completion.shape import Completion, PosedShape
from ff_ros.completion.solid import Solid, solid_of
from ff_ros.completion.uncompleted import is_a_wild_guess, measured_solid
from ff_ros.geometry.box import Box, fitted_box
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.runtime.stopwatch import Stopwatch
from ff_ros.runtime.threads import in_parallel
from ff_ros.settings import PipelineSettings
from ff_ros.world.observation import Observation

SAMPLE_STEPS = 8
SEEDS_APART = 64  # more than the most samples, so that no two seeds share one


class Subject(Protocol):
    """What is completed: views in an object's own frame, and that frame's pose in the world."""

    @property
    def views_dropped(self) -> int:
        """Each time, it got a new frame."""

    @property
    def observation(self) -> Observation: ...

    @property
    def pose(self) -> np.ndarray: ...


@dataclass(eq=False)
class _Work:
    observation: Observation
    views_dropped: int
    solids: list[Solid]  # the best guess, then the samples, before any space is yielded
    pose: np.ndarray
    last_box: Box | None  # in the object's frame
    rivals: dict[int, float] | None = None  # how far off each was, by id. None until the shape has been finished
    completion: Completion | None = None
    posed: PosedShape | None = None
    centre: tuple[float, ...] = ()  # of its field, in the world

    def move_to(self, pose: np.ndarray) -> None:
        self.pose = pose
        self.centre = tuple(apply(pose, self.solids[0].ball[0]).tolist())


class Completer:
    """Remembers its last answers, and does again only what has changed. A change of pose costs nothing."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._work: dict[int, _Work] = {}

    def forget(self) -> None:
        self._work = {}

    def complete(
        self,
        subjects: Mapping[int, Subject],
        in_sight: Container[int],
        settings: PipelineSettings,
        watch: Stopwatch,
        is_hurried: bool = False,
    ) -> dict[int, PosedShape]:
        """Shapes that do not overlap, by id. An object that measurements leave no room for is absent.

        One that is out of sight may have gone since it was seen, so it takes no space from the others.
        With `is_hurried`, only one of the shapes that could be improved is, the one that has waited longest.
        """
        works = {key: work for key, work in self._work.items() if key in subjects}
        new = [
            key
            for key, subject in subjects.items()
            if key not in works or works[key].views_dropped != subject.views_dropped
        ]
        improved = [
            key for key, work in works.items() if key not in new and work.observation is not subjects[key].observation
        ]
        changed = new + (improved[:1] if is_hurried else improved)
        solids = self._solids([subjects[key].observation for key in changed], settings, watch)
        for key, drawn in zip(changed, solids, strict=True):
            subject = subjects[key]
            works[key] = _Work(
                subject.observation,
                subject.views_dropped,
                drawn,
                subject.pose,
                _last_box(works.pop(key, None), subject),
            )

        with watch.timing("surfaces"):
            for key, work in works.items():
                work.move_to(subjects[key].pose)
            stale = {key: rivals for key in works if (rivals := _new_rivals(key, works, in_sight)) is not None}
            in_parallel(lambda key: self._finish(works[key], stale[key], settings.spacing), list(stale))
        self._work = works
        return {key: _posed(work, work.completion) for key, work in works.items() if work.completion}

    def _solids(
        self, observations: list[Observation], settings: PipelineSettings, watch: Stopwatch
    ) -> list[list[Solid]]:
        """For each observation, the best guess and then the samples."""
        draws = []
        for steps, seed in steps_and_seeds(self._predictor, settings):
            occupancies = self._predictor.predict(observations, steps, seed, watch)
            with watch.timing("solids"):
                draws.append(
                    in_parallel(lambda pair: solid_of(*pair), list(zip(occupancies, observations, strict=True)))
                )
        with watch.timing("solids"):
            return [
                [measured_solid(observation)] * len(drawn) if is_a_wild_guess(drawn[0], observation) else drawn
                for observation, *drawn in zip(observations, *draws, strict=True)
            ]

    def _finish(self, work: _Work, rivals: dict[int, _Work], spacing: float) -> None:
        others = [_in_frame_of(work, rival) for rival in rivals.values()]
        solids = [solid.yielding_to(others) for solid in work.solids]
        surface = surface_of(solids[0], work.observation, spacing)
        work.rivals = {key: math.dist(work.centre, rival.centre) for key, rival in rivals.items()}
        work.completion = None
        if surface is not None:
            support = work.observation.support
            up = support.normal if support else solids[0].world_from_index[:3, 2] / solids[0].cell
            box = work.last_box = fitted_box(surface.points, surface.normals, up, work.last_box)
            work.completion = Completion(solids, surface, surface.cloud(self._predictor.spec.calibration), box)


def steps_and_seeds(predictor: Predictor, settings: PipelineSettings) -> list[tuple[int, int]]:
    """Of the best guess, and then of each sample."""
    steps, seed = settings.steps or predictor.spec.steps, settings.seed * SEEDS_APART
    return [(SAMPLE_STEPS if draw and steps == 1 else steps, seed + draw) for draw in range(1 + settings.samples)]


def _last_box(before: _Work | None, subject: Subject) -> Box | None:
    """So that a new shape's axes stay near the old one's. An object that has dropped its views has a new frame."""
    if before is None or before.last_box is None:
        return None
    if before.views_dropped == subject.views_dropped:
        return before.last_box
    return before.last_box.transformed(inverted(subject.pose) @ before.pose)


def _in_frame_of(work: _Work, other: _Work) -> Solid:
    return other.solids[0].transformed(inverted(work.pose) @ other.pose)


def _overlap(work: _Work, other: _Work) -> bool:
    is_near = math.dist(work.centre, other.centre) < work.solids[0].ball[1] + other.solids[0].ball[1]
    return is_near and work.solids[0].overlaps(_in_frame_of(work, other))


def _new_rivals(key: int, works: Mapping[int, _Work], in_sight: Container[int]) -> dict[int, _Work] | None:
    """The neighbours to share space with, or None if the finished shape stands.

    A rigid body is not dented by what is moved against it. It is finished again only for a neighbour's new shape, or
    when one that it has yielded to has left.
    """
    work = works[key]
    if work.rivals is not None and key not in in_sight:
        return None
    before, rivals, is_stale = work.rivals or {}, {}, work.rivals is None
    for other_key, other in works.items():
        is_new = other_key != key and other_key in in_sight and (work.rivals is None or other.rivals is None)
        has_stayed = abs(math.dist(work.centre, other.centre) - before.get(other_key, np.inf)) < work.solids[0].cell
        if (has_stayed and not is_new) or ((is_new or other_key in before) and _overlap(work, other)):
            rivals[other_key], is_stale = other, is_stale or is_new
    if is_stale or before.keys() - rivals.keys():
        return {other_key: other for other_key, other in rivals.items() if other_key in in_sight}
    return None


def _posed(work: _Work, completion: Completion) -> PosedShape:
    if work.posed is None or work.posed.completion is not completion or work.posed.pose is not work.pose:
        work.posed = PosedShape(completion, work.pose)
    return work.posed
