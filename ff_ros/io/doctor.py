"""What is wrong with a recording's topics, calibration, units, clocks and TF, and how to launch on it.

Frames go through the node's own pairing, decoding and checks, so the notes are those of its diagnostics.
"""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import numpy as np

from ff_ros.errors import InputError
from ff_ros.geometry.frame import Frame
from ff_ros.io.bags.bag import Recording
from ff_ros.io.bags.replay import Replay
from ff_ros.io.bags.topics import main_topics
from ff_ros.io.checks import result_notes
from ff_ros.io.pose_check import estimate_pose
from ff_ros.io.ros.bundle import Bundle, seconds_of
from ff_ros.io.ros.roles import MAIN_ROLES
from ff_ros.io.ros.stream import OTHER_CLOCK_S
from ff_ros.runtime.drops import Drops
from ff_ros.runtime.hardware import describe
from ff_ros.settings import StreamSettings
from ff_ros.warm_up import checked_pipeline

FRAMES_CHECKED = 30
FRAMES_SEARCHED = 900  # for the camera's motion
SLIGHT_OFFSET_S = 0.008
FEWEST_VALID = 0.1  # of a depth image's pixels


@dataclass
class Findings:
    facts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # results come, but may be wrong or poorer
    errors: list[str] = field(default_factory=list)  # no results come, or the robot is among them
    arguments: dict[str, object] = field(default_factory=dict)  # of the launch command
    topics: dict[str, str] = field(default_factory=dict)  # by role

    def launch_command(self) -> str:
        values = {name: list(value) if isinstance(value, tuple) else value for name, value in self.arguments.items()}
        words = [
            f"{name}:={str(value).lower() if isinstance(value, bool) else value}" for name, value in values.items()
        ]
        return shlex.join(["ros2", "launch", "ff_ros", "completion.launch.py", *words])


def examine(
    recording: Recording, settings: StreamSettings, given: Mapping[str, str], intrinsics: tuple[float, ...] = ()
) -> Findings:
    """`given` has the topics that the user named, by role."""
    findings = Findings()
    try:
        replay = Replay(recording, settings, _with_main_topic(recording, given, bool(intrinsics), findings), intrinsics)
    except InputError as error:
        findings.errors.append(str(error))
        return findings
    findings.topics = replay.topics
    findings.facts += [f"{role}: {topic}" for role, topic in replay.topics.items()]
    findings.arguments = {**replay.topics, **replay.settings.model_dump(exclude_defaults=True)}
    findings.errors += replay.robot_faults
    findings.warnings += [note for note in replay.notes if note not in replay.robot_faults]
    _check_transforms(replay, findings)
    if last := _check_frames(replay, findings):
        _check_clock(recording, last[0], findings)
        _check_objects(replay.settings, last[1], findings)
        if last[1].world_from_sensor is not None:
            _check_pose(Replay(recording, replay.settings, replay.topics, intrinsics), findings)
    return findings


def _with_main_topic(
    recording: Recording, given: Mapping[str, str], calibrated: bool, findings: Findings
) -> Mapping[str, str]:
    """Where there is a choice of depth images or clouds, the first by name is examined."""
    if any(given.get(role) for role in MAIN_ROLES):
        return given
    role, candidates = main_topics(recording, given, calibrated)
    first, *others = sorted(candidates)
    if others:
        findings.facts.append(f"also on offer, with --{role}: {', '.join(others)}")
    return {**given, role: first}


def _check_transforms(replay: Replay, findings: Findings) -> None:
    sensor, *above = replay.tf.frames_above(replay.sensor)
    if not above:
        findings.facts.append(f"TF does not place {sensor!r}: results stay in that frame, and MoveIt cannot use them")
        return
    findings.facts.append(f"TF: {' -> '.join(reversed([sensor, *above]))}")
    topic = next(name for name in replay.tf.topics if above[-1] in replay.bag.trees[name].parents.values())
    if topic.strip("/") != "tf":
        findings.arguments["tf_topic"] = topic
    # The root of a driver's own tree is still the camera, and says nothing of where up is.
    if any(word in above[-1] for word in ("world", "odom", "map", "base_link", "base_footprint", "link0")):
        findings.arguments.setdefault("target_frame", above[-1])


def _check_frames(replay: Replay, findings: Findings) -> tuple[Bundle, Frame] | None:
    """The last frame that could be served. A fault of a few frames, as at a recording's ends, is passed over."""
    notes, served, last = Drops(), 0, None
    for bundle, frame in islice(replay.frames(progress=False), FRAMES_CHECKED):
        for note in bundle.notes:
            notes.add(note)
        served += 1
        last = bundle, frame
    findings.warnings += [note for note, count in notes.counts.items() if 2 * count > served]
    for reason, count in replay.drops.counts.items():
        if not served:
            findings.errors.append(reason)
        elif 4 * count > served:
            findings.warnings.append(f"{count} of {served + replay.drops.total} frames are dropped: {reason}")
    return last


def _check_clock(recording: Recording, bundle: Bundle, findings: Findings) -> None:
    age = bundle.arrived - seconds_of(bundle.message)
    if "/clock" in recording.topics:
        findings.arguments["use_sim_time"] = True
        findings.facts.append("time comes from /clock")
    elif abs(age) > OTHER_CLOCK_S:
        findings.warnings.append(
            f"frames are stamped {abs(age):.1f} s {'before' if age > 0 else 'after'} they arrive, so the camera has a"
            " clock of its own, and ~/trigger and TF cannot match it. Stamp with the host's time, or play with --clock"
        )
    else:
        findings.facts.append(f"frames are {1000 * age:.0f} ms old on arrival")


def _check_pose(replay: Replay, findings: Findings) -> None:
    settings, frames = replay.settings, islice(replay.frames(progress=False), FRAMES_SEARCHED)
    pose_at = partial(replay.stream.transforms.lookup, settings.target_frame, replay.sensor)
    if (found := estimate_pose((frame for _, frame in frames), pose_at)) is None:
        return
    findings.facts.append(f"the camera's pose is good to about {1000 * found.pose_error:.0f} mm at one metre")
    if found.pose_error > settings.pose_error:
        findings.arguments["pose_error"] = round(min(found.pose_error, 0.1), 3)
    if found.stamp_offset is None:
        findings.facts.append("its motion does not show its latency: record it starting and stopping")
    elif abs(found.stamp_offset - settings.stamp_offset) > SLIGHT_OFFSET_S:
        side = "after" if found.stamp_offset < 0 else "before"
        findings.warnings.append(f"frames are stamped {1000 * abs(found.stamp_offset):.0f} ms {side} they are taken")
        findings.arguments["stamp_offset"] = round(found.stamp_offset, 3)
    else:
        findings.facts.append("its frames and its poses are in step")


def _check_objects(settings: StreamSettings, frame: Frame, findings: Findings) -> None:
    valid = frame.depth[frame.depth > 0]
    if len(valid):
        color = "without" if frame.color is None else "with"
        size = f"{frame.camera.width}x{frame.camera.height}"
        findings.facts.append(f"frames are {size}, {color} colour, at a median depth of {np.median(valid):.2f} m")
    if not frame.splatted and len(valid) < FEWEST_VALID * frame.depth.size:
        findings.warnings.append(f"only {len(valid) / frame.depth.size:.0%} of the pixels have depth")
    try:
        pipeline, device_note = checked_pipeline(settings)
        findings.warnings += filter(None, [device_note])
        result = pipeline.complete(frame)
    except InputError as error:
        findings.errors.append(str(error))
        return
    findings.facts.append(f"{len(result.objects)} objects are found, on {describe(pipeline.device)}")
    findings.facts += [f"{count} more are left out by {setting}" for setting, count in result.left_out.items()]
    if result.why_empty:
        findings.warnings.append(f"no objects: {result.why_empty}")
    findings.warnings += [note for note in result_notes(result) if note not in frame.notes]
