"""The six laws of the world, checked after every frame of a script against what really happened in it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.bench.timing import Timing
from ff_ros.geometry.box import Box
from ff_ros.geometry.imaging.visibility import DepthImage
from ff_ros.geometry.points import at_most, fraction_of
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.pipeline import Pipeline
from ff_ros.result import Result, SceneObject
from ff_ros.simulation.scripts import FIRST_CAMERA, VISITOR, Beat, Script

LAWS = (
    "nothing measured is lost",
    "no ghost",
    "still things keep their ids",
    "faults heal",
    "shapes change only on evidence",
    "cameras commute",
)
RATES_HZ = (5, 5, 5, 5, 30)  # of the scripts in turn, so that each rate has about half of the frames
NEAR_M = 0.015  # the sensor's noise, and a degree of error at the working distance
GRACE_S = 1.0
GHOSTLY = 0.3  # of an obstacle
WELL_MASKED = 0.6  # intersection over union
FEWEST_PIXELS = 100
LATTICE = np.stack(np.meshgrid(*[np.linspace(-0.45, 0.45, 8)] * 2), -1).reshape(-1, 2)


@dataclass(frozen=True)
class Breach:
    law: str
    event: str
    stamp: float
    what: str


def play(script: Script, pipeline: Pipeline, fresh: Pipeline) -> Iterator[tuple[Beat, Result, list[Breach]]]:
    """`fresh` is another pipeline, which gives what a fresh start would."""
    pipeline.reset()
    judge, held = _Judge(fresh), None
    for beat in script:
        if held and not beat.holder:
            pipeline.release(held)
        held = beat.holder and (held or judge.ids.get(beat.holder[0]))
        if held and beat.holder:
            pipeline.hold(held, beat.holder[1])
        result = pipeline.update(beat.frame)
        found = (Breach(LAWS[law], beat.event, beat.frame.stamp, what) for law, what in judge.breaches(beat, result))
        yield beat, result, list(found)


class _Judge:
    def __init__(self, fresh: Pipeline) -> None:
        self.ids: dict[int, int] = {}  # by thing, as it was last well masked
        self._fresh = fresh
        self._moved: set[int] = set()  # since then
        self._size_errors: dict[int, float] = {}  # the least so far, by id
        self._empty_since: dict[tuple[str, str], float] = {}  # by camera and obstacle
        self._last: Result | None = None
        self._has_healed = False

    def breaches(self, beat: Beat, result: Result) -> Iterator[tuple[int, str]]:
        self._moved |= beat.moved
        found = _well_masked(beat, result)
        checks = (
            _lost(beat, result),
            self._ghosts(beat, result),
            self._changed_ids(beat, result, found),
            self._unhealed(beat, result),
            self._worse_shapes(beat, found),
            self._differences(beat, result),
        )
        for law, faults in enumerate(checks):
            yield from ((law, fault) for fault in faults)
        self._last = result

    def _ghosts(self, beat: Beat, result: Result) -> Iterator[str]:
        frame = beat.frame
        image = DepthImage(frame.depth, frame.camera, frame.world_from_optical)
        obstacles = {f"object {found.id}": _measured(found) for found in result.objects + result.hidden}
        obstacles |= {f"support {support.id}": _face(support.slab, 0.5) for support in result.supports}
        obstacles |= {f"unknown {region.id}": _face(region, -0.3) for region in result.unknown}
        for name, points in obstacles.items():
            if name.startswith("unknown"):  # its box is around a hole, so only its whole foot can be refuted
                is_empty = fraction_of(image.look_up(points - (0, 0, 0.04), NEAR_M).on_surface) == 1
            else:
                is_empty = fraction_of(image.look_up(points, NEAR_M).seen_through) > GHOSTLY
                is_empty |= any(fraction_of(link.distance(points) < NEAR_M / 3) > 0.5 for link in beat.robot)
            key = frame.sensor_name, name
            if not is_empty or (name.startswith("unknown") and self._last and name not in _unknown_names(self._last)):
                self._empty_since.pop(key, None)
            elif GRACE_S < frame.stamp - self._empty_since.setdefault(key, frame.stamp) < 2 * GRACE_S:
                yield name

    def _changed_ids(self, beat: Beat, result: Result, found: dict[int, SceneObject]) -> Iterator[str]:
        known = {obstacle.id for obstacle in result.objects + result.hidden}
        for number in (beat.things.keys() & self.ids.keys()) - self._moved:
            if self.ids[number] not in known or (number in found and found[number].id != self.ids[number]):
                yield f"thing {number} lost id {self.ids.pop(number)}"
        self.ids |= {number: seen.id for number, seen in found.items() if number != VISITOR}
        self._moved -= found.keys()

    def _unhealed(self, beat: Beat, result: Result) -> Iterator[str]:
        """Checked once in each calm."""
        is_due, self._has_healed = beat.calm_s >= GRACE_S and not self._has_healed, beat.calm_s >= GRACE_S
        if not is_due:
            return
        # The world is where the first camera puts it, and a second one's calibration error is no fault of the world's.
        frame = beat.frame if beat.frame.sensor_name == FIRST_CAMERA else result.frame
        fresh, known = self._fresh.complete(frame), result.objects + result.hidden
        for number, wanted in _well_masked(beat, fresh).items():
            if fraction_of(_held_by(known, _measured(wanted))) < 1 - GHOSTLY:
                yield f"thing {number} is in no obstacle"
        for found in known:
            points = _measured(found)
            is_real = np.any([thing.distance(points) < 2 * NEAR_M for thing in beat.things.values()], axis=0)
            in_view = beat.frame.camera.pixels_of(apply(inverted(beat.frame.world_from_optical), points))[2]
            if fraction_of(~is_real & in_view & ~_held_by(fresh.objects, points)) > 1 - GHOSTLY:
                yield f"object {found.id} is nothing"
        for region in result.unknown:
            covered = [
                number for number, thing in beat.things.items() if region.contains(thing.world_from_shape[:3, 3])
            ]
            if covered and not any(other.contains(region.pose[:3, 3]) for other in fresh.unknown):
                yield f"unknown {region.id} stays on thing {covered[0]}"

    def _worse_shapes(self, beat: Beat, found: dict[int, SceneObject]) -> Iterator[str]:
        for number, seen in found.items():
            shell = beat.things[number].shape.shell
            error = float(np.abs(np.sort(seen.box.size) - np.sort(np.ptp(shell, axis=0))).max())
            least = self._size_errors[seen.id] = min(error, self._size_errors.get(seen.id, np.inf))
            if number != VISITOR and error > least + NEAR_M:
                self._size_errors[seen.id] = error
                yield f"thing {number} is {1000 * error:.0f} mm off, and was {1000 * least:.0f}"

    def _differences(self, beat: Beat, result: Result) -> Iterator[str]:
        last = self._last
        if last is None or last.frame.sensor_name == beat.frame.sensor_name or beat.calm_s < GRACE_S / 2:
            return
        for one, other in (last, result), (result, last):
            for found in one.objects:
                points = _measured(found)
                if fraction_of(_held_by(other.objects + other.hidden, points)) < 1 - GHOSTLY and any(
                    fraction_of(thing.distance(points) < NEAR_M) > 0.5 for thing in beat.things.values()
                ):
                    yield f"object {found.id} depends on the camera"
        if len(last.supports) != len(result.supports):
            yield "the supports depend on the camera"


def _unknown_names(result: Result) -> set[str]:
    return {f"unknown {region.id}" for region in result.unknown}


def _lost(beat: Beat, result: Result) -> Iterator[str]:
    frame = result.frame
    left = frame.depth > 0 if frame.exclusion is None else (frame.depth > 0) & (frame.exclusion == 0)
    rows, columns, _ = frame.camera.pixels_of(apply(inverted(frame.world_from_optical), result.background()[0]))
    left[rows, columns] = False
    points = at_most(apply(frame.world_from_optical, frame.points[left]), 1000)
    points = points[~_held_by(result.objects + result.hidden, points)]
    meshes = [found.mesh.vertices for found in result.objects] if len(points) else []  # finer, and far slower
    if meshes:
        points = points[cKDTree(np.concatenate(meshes)).query(points)[0] > NEAR_M]
    if len(points):
        yield f"{len(points)} points"


def _well_masked(beat: Beat, result: Result) -> dict[int, SceneObject]:
    by_id, found = {seen.id: seen for seen in result.objects}, {}
    for number in beat.things:
        own = (beat.numbers == number) & (beat.frame.depth > 0)
        key = int(np.bincount(result.labels[own], minlength=1).argmax())
        if key and own.sum() > FEWEST_PIXELS:
            mask = result.labels == key
            if np.count_nonzero(own & mask) > WELL_MASKED * np.count_nonzero(own | mask):
                found[number] = by_id[key]
    return found


def _measured(found: SceneObject) -> np.ndarray:
    return at_most(found.cloud.points[found.cloud.measured], 200)


def _face(box: Box, height: float) -> np.ndarray:
    return apply(box.pose, np.column_stack([LATTICE, np.full(len(LATTICE), height)]) * box.size)


def _held_by(objects: list[SceneObject], points: np.ndarray) -> np.ndarray:
    """Whether each point is inside one of the shapes, or near it."""
    held = np.zeros(len(points), bool)
    for found in objects:
        local, completion = apply(inverted(found.shape.pose), points), found.shape.completion
        held |= completion.solids[0].at(local) > 0
        near = np.flatnonzero(~held & Box(found.box.pose, found.box.size + 2 * NEAR_M).contains(points))
        if len(near):
            tree = cKDTree(completion.surface.points, balanced_tree=False, compact_nodes=False)
            held[near] = tree.query(local[near])[0] < NEAR_M
    return held


def law_timings(pipeline: Pipeline, seed: int, scripts: int) -> Iterator[Timing]:
    """For each rate, the mean time a frame, and how many scripts broke each law."""
    fresh = Pipeline(pipeline.settings)
    for rate in sorted(set(RATES_HZ[:scripts])):
        seconds: list[float] = []
        broken: Counter[str] = Counter()
        numbers = [number for number in range(scripts) if RATES_HZ[number % len(RATES_HZ)] == rate]
        for number in numbers:
            laws = set()
            for _, result, breaches in play(Script(seed * 10_000 + number, rate), pipeline, fresh):
                seconds.append(sum(result.seconds.values()))
                laws |= {breach.law for breach in breaches}
            broken.update([*laws, *["any law"] * bool(laws)])
        figures = {f"broke {law!r}": float(broken[law]) for law in ("any law", *LAWS)}
        yield Timing(f"{len(numbers)} random scripts at {rate} Hz", 1000 * float(np.mean(seconds)), figures)
