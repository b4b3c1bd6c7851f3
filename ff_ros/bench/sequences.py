"""How true the world stays over time, on simulated sequences. Masks are the depth segmenter's own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ff_ros.bench.timing import Timing
from ff_ros.evaluation.metrics import f1
from ff_ros.geometry.box import upright_box
from ff_ros.geometry.camera import Camera
from ff_ros.geometry.transforms import inverted
from ff_ros.pipeline import Pipeline
from ff_ros.result import Result, SceneObject
from ff_ros.simulation import sequences
from ff_ros.simulation.sequences import Moment, Take, filmed
from ff_ros.simulation.tabletop import camera_of
from ff_ros.warm_up import warm_up

Figures = dict[str, float]

SEEN_FRACTION = 0.002  # of the image: an object with less is not expected to be found
GHOST_M = 0.03  # a shape whose middle point is farther from every true object
SURFACE_POINTS = 20_000
CARTON, CAN = 1, 2
HOUR_FRAMES = 1800


@dataclass(frozen=True)
class Step:
    take: Take
    result: Result
    found: dict[int, SceneObject]  # by the true object's number

    @property
    def known(self) -> list[SceneObject]:
        return self.result.objects + self.result.hidden

    @property
    def ghosts(self) -> int:
        shapes = (found.cloud.points[::20] for found in self.known)
        apart = ([np.median(placed.distance(shape)) for placed in self.take.objects.values()] for shape in shapes)
        return sum(min(distances, default=np.inf) > GHOST_M for distances in apart)


def play(pipeline: Pipeline, moments: Iterator[Moment], camera: Camera, seed: int) -> Iterator[Step]:
    pipeline.reset()
    for take in filmed(moments, camera, np.random.default_rng(seed)):
        result = pipeline.update(take.frame)
        by_id, found = {seen.id: seen for seen in result.objects}, {}
        for number in take.objects:
            under = result.labels[take.numbers == number]
            if len(under) > SEEN_FRACTION * take.numbers.size and under.any():
                found[number] = by_id[int(np.bincount(under[under > 0]).argmax())]
        yield Step(take, result, found)


def id_switches(steps: list[Step]) -> int:
    numbers = {number for step in steps for number in step.found}
    histories = ([step.found[number].id for step in steps if number in step.found] for number in numbers)
    return sum(before != after for history in histories for before, after in pairwise(history))


def absence_figures(steps: list[Step]) -> Figures:
    before, away, back = steps[2], steps[3:-3], steps[-3:]
    ids = {found.id for found in before.known}
    taken = before.found[CAN].id
    return {
        "obstacles lost": len(ids - set.intersection(*({found.id for found in step.known} for step in away))),
        "id switches": id_switches(steps),
        "frames with the taken one": sum(taken in {found.id for found in step.known} for step in back),
    }


def orbit_figures(steps: list[Step]) -> Figures:
    last = steps[-1]
    scores = [
        f1(found.mesh.sample(SURFACE_POINTS)[0], last.take.objects[number].mesh().sample(SURFACE_POINTS)[0], 0.005)
        for number, found in last.found.items()
    ]
    return {
        "views dropped": sum(found.views_dropped for found in last.known),
        "id switches": id_switches(steps),
        "objects": len(last.known),
        "F1 at 5 mm": sum(scores) / len(last.take.objects),
    }


def carry_figures(steps: list[Step], number: int) -> Figures:
    found, truth = steps[-1].found[number], steps[-1].take.objects[number]
    true_box = upright_box(truth.mesh().vertices, truth.world_from_shape[:3, 2])
    return {
        "ids": len({step.found[number].id for step in steps if number in step.found}),
        "most ghosts": max(step.ghosts for step in steps),
        "size error, mm": 1000 * np.abs(np.sort(found.box.size) - np.sort(true_box.size)).max(),
        "position error, mm": 1000 * float(np.linalg.norm(found.box.pose[:3, 3] - true_box.pose[:3, 3])),
        "angle error, degrees": _turn_error(steps[1], steps[-1], number),
    }


def _turn_error(first: Step, last: Step, number: int) -> float:
    """Between the box's turn and the object's. A can's turn about its own axis does not count."""
    start, end = (
        inverted(step.take.objects[number].world_from_shape) @ step.found[number].box.pose for step in (first, last)
    )
    if number == CAN:
        return float(np.degrees(np.arccos(min(start[:3, 2] @ end[:3, 2], 1))))
    return float(np.degrees(Rotation.from_matrix(start[:3, :3].T @ end[:3, :3]).magnitude()))


def conveyor_figures(steps: list[Step]) -> Figures:
    repeated = 0
    for before, after in pairwise(steps):
        for number in before.found.keys() & after.found.keys():
            old, new = before.found[number], after.found[number]
            repeated += old.shape_version != new.shape_version and not _has_new_surface(old, new)
    return {
        "cans": len({number for step in steps for number in step.found}),
        "id switches": id_switches(steps),
        "completions with no new surface": repeated,
    }


def _has_new_surface(old: SceneObject, new: SceneObject) -> bool:
    return bool(new.cloud.measured.sum() > 1.03 * old.cloud.measured.sum())


def endurance_figures(steps: Iterator[Step]) -> Figures:
    """The second quarter against the last, since the first holds the warming up."""
    rows = [(sum(step.result.seconds.values()), _resident_mb(), step.ghosts) for step in steps]
    _, early, _, late = np.array_split(np.array(rows), 4)
    return {
        "early ms": 1000 * early[:, 0].mean(),
        "late ms": 1000 * late[:, 0].mean(),
        "early MB": early[:, 1].mean(),
        "late MB": late[:, 1].mean(),
        "ghosts a frame": float(np.mean([row[2] for row in rows])),
    }


def _resident_mb() -> float:
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def sequence_timings(pipeline: Pipeline, seed: int, full: bool) -> Iterator[Timing]:
    """Each case's mean time a frame, with its figures."""
    camera = camera_of()
    warm_up(pipeline)
    cases: dict[str, tuple[Iterator[Moment], Callable[[list[Step]], Figures]]] = {
        "two minutes looking away": (sequences.absence(behind_arm=False), absence_figures),
        "two minutes behind the arm": (sequences.absence(behind_arm=True), absence_figures),
        "an orbit": (sequences.circling(), orbit_figures),
        "a carton carried and turned": (sequences.pick_and_place(CARTON), lambda steps: carry_figures(steps, CARTON)),
        "a can carried and turned": (sequences.pick_and_place(CAN), lambda steps: carry_figures(steps, CAN)),
        "a conveyor": (sequences.conveyor(), conveyor_figures),
    }
    for name, (moments, judge) in cases.items():
        steps = list(play(pipeline, moments, camera, seed))
        yield Timing(name, 1000 * float(np.mean([sum(step.result.seconds.values()) for step in steps])), judge(steps))
    if full:
        moments = sequences.coming_and_going(np.random.default_rng(seed), HOUR_FRAMES)
        figures = endurance_figures(play(pipeline, moments, camera, seed))
        yield Timing("an hour of objects coming and going", figures["late ms"], figures)
