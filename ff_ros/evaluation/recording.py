"""Evaluating completion on one recording."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ff_ros.errors import InputError
from ff_ros.evaluation.cases import Case, WorstCases
from ff_ros.evaluation.identity import IdentityScorer
from ff_ros.evaluation.later_views import LaterViewScorer
from ff_ros.evaluation.tally import Latencies
from ff_ros.evaluation.truth import TrueObject, TruthScorer
from ff_ros.geometry.transforms import apply
from ff_ros.grasping import Picks
from ff_ros.io.bags.bag import bag_messages
from ff_ros.io.bags.replay import Replay
from ff_ros.io.bags.writer import Write
from ff_ros.io.checks import result_notes
from ff_ros.io.ros.bundle import Bundle, frame_id_of
from ff_ros.io.ros.outputs.answer import Answer
from ff_ros.io.ros.outputs.topics import TOPICS
from ff_ros.result import Result
from ff_ros.runtime.drops import Drops
from ff_ros.runtime.hardware import describe
from ff_ros.settings import StreamSettings
from ff_ros.warm_up import checked_pipeline, warm_up


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Any]
    cases: list[Case]
    scene: Result | None = None  # the latest of those with the most objects
    timeline: dict[str, list[float | None]] = field(default_factory=dict)  # each figure, for each frame served
    first_stamp: float = 0.0  # from which the timeline counts


class _Scorers:
    def __init__(self) -> None:
        self.against_truth = TruthScorer()
        self.identity = IdentityScorer()
        self.against_later = LaterViewScorer()
        self.least_sure = WorstCases()
        self.latencies = Latencies()
        self.served = 0
        self.objects = 0
        self.left_out: Counter[str] = Counter()
        self.empty = Drops()  # frames with no objects, by their reason
        self.scene: Result | None = None
        self.timeline: dict[str, list[float | None]] = defaultdict(list)
        self.first_stamp = 0.0

    def add(self, result: Result) -> None:
        if self.scene is None:
            self.first_stamp = result.frame.stamp
        if self.scene is None or len(result.objects) >= len(self.scene.objects):
            self.scene = result
        self.timeline["seconds"].append(round(result.frame.stamp - self.first_stamp, 3))
        self.timeline["objects"].append(len(result.objects))
        self.timeline["latency_ms"].append(round(1000 * sum(result.seconds.values()), 1))
        self.served += 1
        self.objects += len(result.objects)
        self.left_out.update(result.left_out)
        if not result.objects:
            self.empty.add(result.why_empty)
        self.latencies.add(result.seconds)
        self.against_later.add(result)
        for found in result.objects:
            confidence = found.cloud.confidence.mean()
            self.least_sure.add(Case(found, result.frame.stamp, "mean confidence", confidence, np.zeros((0, 3))))

    def add_truth(self, result: Result, truths: Mapping[int, np.ndarray]) -> None:
        """With no `truths`, as where TF lacks their frame, the frame goes unscored."""
        self.timeline["f1_10mm"].append(self.against_truth.add(result, truths))
        if truths:
            self.identity.add(result, truths)

    @property
    def worst_cases(self) -> list[Case]:
        return self.against_truth.worst.cases or self.against_later.worst.cases or self.least_sure.cases


def evaluate(replay: Replay, truth: Mapping[int, TrueObject], write: Write | None = None) -> Evaluation:
    """Every frame in turn, through the call that the node makes. `write` gets the results as messages."""
    (pipeline, device_note), scorers = checked_pipeline(replay.settings), _Scorers()
    if device_note:
        replay.note(device_note)
    warm_up(pipeline)
    for bundle, frame in replay.frames():
        try:
            result = pipeline.update(frame)
        except InputError as error:
            replay.drops.add(str(error))
            continue
        scorers.add(result)
        for note in [*result_notes(result), *(replay.robot.notes if replay.robot else ())]:
            replay.note(note)
        if truth:
            scorers.add_truth(result, _placed(truth, replay, bundle, result))
        if write:
            _write_result(write, result, bundle, replay.settings.target_frame)

    empty = [f"no objects in {count} frames: {reason}" for reason, count in scorers.empty.counts.items()]
    left_out = [f"{reason} left objects out {count} times" for reason, count in scorers.left_out.items() if count]
    metrics = {
        "topics": replay.topics,
        "hardware": describe(pipeline.device),
        "frames": {"recorded": replay.count, "served": scorers.served, "dropped": replay.drops.total},
        "objects_per_frame": round(scorers.objects / max(scorers.served, 1), 2),
        "accuracy": scorers.against_truth.means.summary(),
        "tracking": {"completed": scorers.identity.summary()} if truth else {},
        "later_views": scorers.against_later.means.summary(),
        "latency_ms": scorers.latencies.summary(),
        "drops": replay.drops.counts,
        "notes": [*replay.bag.damage.values(), *replay.notes, *empty, *left_out],
        "settings": replay.settings.model_dump(include=set(StreamSettings.model_fields)),
    }
    return Evaluation(metrics, scorers.worst_cases, scorers.scene, dict(scorers.timeline), scorers.first_stamp)


def _placed(truth: Mapping[int, TrueObject], replay: Replay, bundle: Bundle, result: Result) -> dict[int, np.ndarray]:
    """Each true surface's points, in the result's frame."""
    frame, tree = result.frame, replay.stream.transforms
    target = frame_id_of(bundle.message) if frame.world_from_sensor is None else replay.settings.target_frame
    try:
        poses = {
            key: tree.lookup(target, each.frame, frame.stamp) @ each.frame_from_mesh for key, each in truth.items()
        }
    except InputError as error:
        replay.note(f"some frames could not be scored against the truth: {error}")
        return {}
    return {key: apply(poses[key], each.surface) for key, each in truth.items()}


def _write_result(write: Write, result: Result, bundle: Bundle, target_frame: str) -> None:
    """The node's own topics, and the camera's pose, which a viewer needs as well."""
    stamp, pose = result.frame.stamp, result.frame.world_from_sensor
    sensor = bag_messages.header(bag_messages.time(stamp), frame_id_of(bundle.message) or "sensor")
    header = sensor if pose is None else bag_messages.header(sensor.stamp, target_frame)
    if header.frame_id != sensor.frame_id and pose is not None:
        write("/tf", bag_messages.transforms(header, {sensor.frame_id: pose}), stamp)
    answer = Answer(Picks(result), header, sensor)
    for name, topic in TOPICS.items():
        if topic.recorded and (message := topic.build(bag_messages, answer)) is not None:
            write(name.replace("~", "/completion"), message, stamp)
