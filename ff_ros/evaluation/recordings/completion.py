"""Evaluating completion on one recording."""

from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ff_ros.errors import InputError
from ff_ros.evaluation.checks import Check
from ff_ros.evaluation.recordings.identity import IdentityScorer
from ff_ros.evaluation.recordings.later_views import LaterViewScorer
from ff_ros.evaluation.recordings.moment import Moment
from ff_ros.evaluation.recordings.no_depth import KnownWithoutDepth, lacks_depth
from ff_ros.evaluation.recordings.objects import ObjectRecords
from ff_ros.evaluation.recordings.steadiness import Steadiness
from ff_ros.evaluation.recordings.timeline import MOST_PICTURES, Timeline
from ff_ros.evaluation.tally import Latencies
from ff_ros.evaluation.truth import TrueObject, TruthScorer, pair_despite_calibration
from ff_ros.geometry.transforms import apply
from ff_ros.grasping import Picks, gripper_of
from ff_ros.io.bags.bag import bag_messages
from ff_ros.io.bags.holds import RecordedHolds
from ff_ros.io.bags.replay import Dropped, RecordedCamera, Replay, Served
from ff_ros.io.bags.writer import Write
from ff_ros.io.checks import result_notes
from ff_ros.io.ros.outputs.answer import Answer, answer_of
from ff_ros.io.ros.outputs.target import Targets
from ff_ros.io.ros.outputs.topics import TOPICS
from ff_ros.result import Result, SceneObject
from ff_ros.runtime.drops import Drops
from ff_ros.runtime.hardware import describe
from ff_ros.runtime.stopwatch import Stopwatch
from ff_ros.settings import NodeSettings
from ff_ros.warm_up import checked_pipeline, warm_up


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Any]
    timeline: dict[str, Any] | None = None


def evaluate(
    replay: Replay, truth: Mapping[int, TrueObject], write: Write | None = None, most_pictures: int = MOST_PICTURES
) -> Evaluation:
    """Every frame in turn, through the calls that the node makes. `write` gets the results as messages."""
    cell, scorers = _Cell(replay), _Scorers(replay, truth)
    totals, timeline = _Totals(replay), Timeline(replay.count, most_pictures)
    for event in replay.events(overhear=cell.holds.overhear):
        outcome: Moment | Dropped
        if isinstance(event, Dropped):
            outcome = event
        else:
            try:
                answer, seconds = cell.serve(event)
            except InputError as error:
                outcome = Dropped(event.camera.name, event.bundle.arrived, event.frame.stamp, str(error))
            else:
                outcome = scorers.moment_of(event, answer, seconds, cell.warnings)
                if write:
                    _write_answer(write, answer)
        totals.add(outcome)
        timeline.add(outcome)
    about = {"topics": replay.topics, "hardware": describe(cell.pipeline.device)}
    settings = {"settings": replay.settings.model_dump() | replay.settings.by_camera}
    return Evaluation(about | totals.summary() | scorers.summary() | settings, timeline.summary())


class _Cell:
    """What the node does with a decoded frame."""

    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self._settings: NodeSettings = replay.settings
        self.pipeline, device_note = checked_pipeline(self._settings)
        if device_note:
            replay.note(device_note)
        result = warm_up(self.pipeline)
        if self._settings.gripper:
            Picks(result, gripper_of(self._settings.gripper)).grasps()
        self.holds, self._targets = RecordedHolds(replay.transforms, self._settings), Targets()
        self.warnings: list[str] = []  # of the last frame, as the node's status would have them
        self._known: list[SceneObject] = []

    def serve(self, served: Served) -> tuple[Answer, dict[str, float]]:
        """Also the seconds that each stage took."""
        self.holds.move(self.pipeline, served.camera.stream.taken_at(served.bundle), self._known)
        result = self.pipeline.update(served.frame)
        self._known = result.objects + result.hidden
        answer, watch = answer_of(bag_messages, result, served.bundle, self._settings, self._targets), Stopwatch()
        if answer.gripper:
            with watch.timing("grasps"):
                _ = answer.grasps
        robot = self._replay.robot
        self.warnings = [*result_notes(result), *(robot.faults + robot.notes if robot else ()), *self.holds.faults]
        return answer, result.seconds | watch.seconds


class _Scorers:
    def __init__(self, replay: Replay, truth: Mapping[int, TrueObject]) -> None:
        self._replay, self._truth = replay, truth
        self._true_names = {key: true.name for key, true in truth.items()}
        self._against_truth, self._identity = TruthScorer(), IdentityScorer()
        self._against_later, self._steadiness = LaterViewScorer(), Steadiness()
        self._without_depth = KnownWithoutDepth()
        self._records = ObjectRecords(self._true_names)
        self._scored, self._unscored = 0, Drops()  # frames, against the truth

    def moment_of(self, served: Served, answer: Answer, seconds: dict[str, float], warnings: list[str]) -> Moment:
        result = answer.result
        checks = self._against_later.add(result)
        if self._truth:
            surfaces = self._true_surfaces(answer.header.frame_id, served.camera.stream.taken_at(served.bundle))
            checks = self._true_checks(result, surfaces)
            unseen = sorted(surfaces.keys() - {check.true_key for check in checks})
            without_depth = [self._true_names[key] for key in unseen if lacks_depth(surfaces[key], result.frame)]
        else:
            without_depth = self._without_depth.names_in(result)
        replaced, jitter = self._steadiness.add(result)
        place = served.camera.name, served.bundle.arrived
        moment = Moment(*place, answer, seconds, checks, self._true_names, without_depth, replaced, jitter, warnings)
        self._records.add(moment)
        return moment

    def _true_surfaces(self, target: str, stamp: float) -> dict[int, np.ndarray]:
        """In the target frame. There are none if TF cannot place them."""
        tree = self._replay.transforms
        try:
            return {
                key: apply(tree.lookup(target, true.frame, stamp) @ true.frame_from_mesh, true.surface)
                for key, true in self._truth.items()
            }
        except InputError as error:
            self._unscored.add(str(error))
            return {}

    def _true_checks(self, result: Result, surfaces: Mapping[int, np.ndarray]) -> list[Check]:
        if not surfaces:
            return []
        pairs = pair_despite_calibration(result, surfaces)
        checks = self._against_truth.add(result, surfaces, pairs)
        self._identity.add(result, surfaces, pairs)
        self._scored += bool(checks)
        if result.views and not checks:
            self._unscored.add("objects are in view, but the depth shows no true one where the truth puts it")
        return checks

    def summary(self) -> dict[str, Any]:
        return {
            "accuracy": self._against_truth.means.summary(),
            "tracking": {"completed": self._identity.summary()} if self._scored else {},
            "truth": {"frames_scored": self._scored, "unscored": self._unscored.counts} if self._truth else {},
            "later_views": self._against_later.means.summary(),
        } | self._records.summary()


class _Totals:
    """Counts of frames: served, dropped, empty, warned of and with a grasp."""

    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self._counts, self._left_out = Counter[str](), Counter[str]()
        self._empty, self._warnings, self._no_grasp = Drops(), Drops(), Drops()
        self._latencies = Latencies()
        self._periods = {camera.name: deque[float](maxlen=1000) for camera in replay.cameras}
        self._stamps: dict[str, float] = {}  # each camera's last

    def add(self, event: Moment | Dropped) -> None:
        if event.stamp is not None:
            if (period := event.stamp - self._stamps.get(event.camera, np.inf)) > 0:
                self._periods[event.camera].append(period)
            self._stamps[event.camera] = event.stamp
        if isinstance(event, Dropped):
            self._replay.drops.add(event.reason)
            self._counts["cut_off"] += event.is_cut_off
            return
        result, answer = event.result, event.answer
        self._counts.update(served=1, objects=len(result.objects))
        self._left_out.update(result.left_out)
        self._latencies.add(event.seconds)
        for warning in event.warnings:
            self._warnings.add(warning)
        if not result.objects:
            self._empty.add(result.why_empty)
        elif answer.gripper and answer.grasps:
            self._counts["with_grasp"] += 1
        elif answer.gripper:
            self._no_grasp.add(answer.picks.plan(answer.target or result.objects[0]).why_none or "no target")

    def summary(self) -> dict[str, Any]:
        replay, counts = self._replay, self._counts
        empty = [f"no objects in {count} frames: {reason}" for reason, count in self._empty.counts.items()]
        left_out = [f"{reason} left objects out {count} times" for reason, count in (+self._left_out).items()]
        notes = [*replay.bag.damage.values(), *replay.notes, *self._warnings.counts, *empty, *left_out]
        planned = counts["with_grasp"] + self._no_grasp.total
        grasps = {"frames": planned, "found": round(counts["with_grasp"] / max(planned, 1), 4)}
        return {
            "frames": {"recorded": replay.count, "served": counts["served"], "dropped": replay.drops.total},
            "drops": replay.drops.counts,
            "drops_at_ends": counts["cut_off"],
            "empty_frames": self._empty.counts,
            "left_out": dict(+self._left_out),
            "warnings": self._warnings.counts,
            "damage": list(replay.bag.damage.values()),
            "notes": list(dict.fromkeys(notes)),
            "objects_per_frame": round(counts["objects"] / max(counts["served"], 1), 2),
            "grasps": grasps | {"why_none": self._no_grasp.counts} if planned else {},
            "cameras": [self._pace_of(camera) for camera in replay.cameras],
            "latency_ms": self._latencies.summary(),
        }

    def _pace_of(self, camera: RecordedCamera) -> dict[str, Any]:
        """A camera that stops while another goes on has a gap too."""
        periods, recorded = self._periods[camera.name], camera.recorded
        end = max(other.recorded.last_time for other in self._replay.cameras)
        return {
            "name": camera.name,
            "rate_hz": float(f"{1 / np.median(periods):.3g}") if periods else None,
            "longest_gap_s": round(max(recorded.longest_gap, end - recorded.last_time), 2),
        }


def _write_answer(write: Write, answer: Answer) -> None:
    """The node's own topics, and the camera's pose, which a viewer needs as well."""
    stamp, pose = answer.result.frame.stamp, answer.result.frame.world_from_sensor
    sensor = answer.sensor_header.frame_id
    if pose is not None and answer.header.frame_id != sensor:
        write("/tf", bag_messages.transforms(answer.header, {sensor: pose}), stamp)
    for name, topic in TOPICS.items():
        if topic.recorded and (message := topic.build(bag_messages, answer)) is not None:
            write(name.replace("~", "/completion"), message, stamp)
