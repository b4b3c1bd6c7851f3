"""The completion node: it takes a frame, calls the pipeline, and publishes the answer."""

import json
import time
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.lifecycle import LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from std_srvs.srv import SetBool, Trigger

from ff_ros.errors import InputError
from ff_ros.geometry.frame import Frame
from ff_ros.grasping import Picks, gripper_of
from ff_ros.io.checks import result_notes
from ff_ros.io.ros.bundle import Bundle
from ff_ros.io.ros.holds import Holds, apply_holds
from ff_ros.io.ros.outputs.answer import Answer, answer_of
from ff_ros.io.ros.outputs.obstacles import Obstacles
from ff_ros.io.ros.outputs.planning_scene import SceneMirror
from ff_ros.io.ros.outputs.target import Targets
from ff_ros.io.ros.roles import TRANSFORMS
from ff_ros.nodes.completion.cameras import CameraInput, Cameras, needs_transforms
from ff_ros.nodes.completion.grasp_planning import offer_grasp_planning
from ff_ros.nodes.completion.moveit import MoveGroup
from ff_ros.nodes.completion.prefetch import Prefetcher
from ff_ros.nodes.completion.results import ResultTopics
from ff_ros.nodes.completion.robot import RobotDescription
from ff_ros.nodes.diagnostics import Health
from ff_ros.nodes.messages import message_class, messages
from ff_ros.nodes.serving import Job, ServingNode
from ff_ros.nodes.triggers import Call
from ff_ros.pipeline import LIVE_SETTINGS
from ff_ros.result import Result
from ff_ros.runtime.pretrained import require
from ff_ros.settings import NodeSettings
from ff_ros.warm_up import checked_pipeline, warm_up

LIVE_INPUT_SETTINGS = ("depth_scale", "viewpoint", "lens", "depth_axes", "stamp_offset", "exclude")
# What was measured under other values of these lies where nothing is.
MEASURING_SETTINGS = {"depth_scale", "viewpoint", "lens", "depth_axes"}


class _Decoded(NamedTuple):
    camera: CameraInput
    bundle: Bundle
    frame: Frame
    epoch: int  # of the results, when the frame was taken


class CompletionNode(ServingNode):
    settings_class = NodeSettings
    live_settings = (
        *LIVE_SETTINGS,
        *LIVE_INPUT_SETTINGS,
        "streaming",
        "target_id",
        "held",
        "camera_timeout",
        "trigger_timeout",
        "padding",
        "pick_region",
        "gripper",
        "gripper_joint",
    )

    def __init__(self) -> None:
        super().__init__("completion")
        self._must_reset = False
        self._prefetcher = Prefetcher(self._take_and_decode)
        self._move_groups: list[MoveGroup] = []
        self._mirrors: dict[str, SceneMirror] = {}  # by namespace. They outlive a cleanup, as MoveIt's scene does
        self.create_service(SetBool, "~/enable", self._on_enable)
        self.create_service(Trigger, "~/reset", self._on_reset)
        offer_grasp_planning(self, lambda: self._results.standing if self.active else None)

    def check(self, settings: NodeSettings) -> None:
        if settings.prompt.strip():
            require("lang_sam" if settings.detector == "lang_sam" else "transformers")
        if settings.gripper:
            gripper_of(settings.gripper)
        if needs_transforms(settings) and not message_class(TRANSFORMS):
            raise InputError("target_frame, sensor_frame and exclude need tf2_msgs, which is not installed")

    def set_up(self) -> None:
        self._pipeline_settings = self.settings
        self._pipeline, self._device_note = checked_pipeline(self._pipeline_settings, live=True)
        self._warm_up()
        self._targets = Targets()
        self._figures: dict[str, object] = {}
        self._obstacles = Obstacles()

        self._cameras = Cameras(self)
        self._holds = Holds(self._cameras.transforms, self.settings.target_frame)
        self._hold_note = ""
        self._robot = RobotDescription(self, self._cameras)
        self._results = ResultTopics(self, self._cameras.tf_topic)
        for namespace in self._moveit_namespaces():
            mirror = self._mirrors.setdefault(namespace, SceneMirror(f"{self.prefix}ff_ros_"))
            mirror.inherit_all()
            self._move_groups.append(MoveGroup(self, namespace, mirror, self._cameras.transforms))
        self.get_logger().info(f"ready on {self._pipeline.device}")

    def _warm_up(self) -> None:
        """Compile what the sender will call too, or the first real answers would wait for that."""
        result = warm_up(self._pipeline)
        if self.settings.gripper:
            picks = Picks(result, gripper_of(self.settings.gripper))
            for found in result.objects:
                picks.placements(found)
        if self.settings.moveit != "none":
            Obstacles().of(result, self.settings.padding)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._prefetcher.take()  # frames from before a pause are old
        with self.lock:
            self._cameras.clear()
        return super().on_activate(state)

    def withdraw(self) -> None:
        self._results.withdraw("the node was deactivated")

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        while self._move_groups:
            self._move_groups.pop().close()
        return super().on_cleanup(state)

    def _moveit_namespaces(self) -> list[str]:
        if self.settings.moveit == "none":
            return []
        chosen = self.settings.moveit_namespace
        return [chosen.rstrip("/") + "/"] if chosen else self.namespaces()

    # On the worker.

    def next_job(self) -> Job | None:
        self._note_holds()
        ahead = self._prefetcher.take()
        if self._robot.has_changed:
            return self._load_robot
        if not (self.settings.streaming or self.triggers):
            self._cameras.clear()
            return None
        if ahead:
            return lambda: self._complete(ahead.result())
        taken = self._take()
        return (lambda: self._complete(self._decode(*taken))) if taken else None

    def _note_holds(self) -> None:
        links = {key: link for move_group in self._move_groups for key, link in move_group.holders.items()}
        self._holds.want(
            {key: self.settings.frame_prefix + link for key, link in links.items()} | self.settings.holders
        )

    def _move_what_is_held(self, stamp: float) -> None:
        with self.lock:
            self._note_holds()
            holds = self._holds.up_to(stamp)
        self._hold_note = apply_holds(self._pipeline, holds)

    def _take(self) -> tuple[CameraInput, Bundle, int] | None:
        with self.lock:
            if not self.active or self._robot.is_expected:
                return None
            self._cameras.configure(self.settings)
            taken = self._cameras.take(self._needs_color)
            return taken and (*taken, self._results.epoch)

    def _decode(self, camera: CameraInput, bundle: Bundle, epoch: int) -> _Decoded:
        return _Decoded(camera, bundle, bundle.decode(self._needs_color), epoch)

    def _take_and_decode(self) -> _Decoded | None:
        taken = self._take()
        return self._decode(*taken) if taken else None

    @property
    def _needs_color(self) -> bool:
        return bool(self.settings.prompt.strip())

    def _load_robot(self) -> None:
        was_masked = self._robot.is_loaded
        self._robot.load()
        if self._robot.is_loaded and not was_masked:
            self._pipeline.reset()  # the frames so far took the arm for an object

    def _complete(self, decoded: _Decoded | None) -> None:
        if decoded is None or decoded.epoch != self._results.epoch:
            return
        camera, bundle, frame, epoch = decoded
        settings = self._bring_pipeline_up_to_date()
        self._move_what_is_held(camera.stream.taken_at(bundle))
        with self._prefetcher.meanwhile():
            result = self._pipeline.update(frame)
        if result.masks_pending:  # an empty result would say that the thing is not there
            camera.notes = ["waiting for the text model's first answer"]
            return
        camera.notes = result_notes(result)
        camera.served_at = time.monotonic()
        answer = self._answer_of(result, bundle, settings)
        with self.lock:
            if epoch != self._results.epoch:
                return
            self.triggers.note_frame(camera.name, bundle.arrived, result.frame.stamp, result.masks_stamp)
            calls = self.triggers.take({camera.name, *(other.name for other in self._cameras.all if other.is_live)})
        if self.settings.streaming or calls:
            self.hand_to_sender(partial(self._send, answer, calls, bundle.arrived, epoch))

    def _bring_pipeline_up_to_date(self) -> NodeSettings:
        settings = self.settings
        if settings is not self._pipeline_settings:
            changes = {name: getattr(settings, name) for name in LIVE_SETTINGS}
            self._pipeline.configure(self._pipeline.settings.model_copy(update=changes))
            if settings.prompt != self._pipeline_settings.prompt:  # the world starts afresh, but nothing has left
                self._tell_move_groups(SceneMirror.inherit_all)
            changed = {name.rpartition(".")[2] for name in settings.changed_from(self._pipeline_settings)}
            self._must_reset |= bool(changed & MEASURING_SETTINGS)
            self._pipeline_settings = settings
        if self._must_reset:
            self._must_reset = False
            self._pipeline.reset()
            self._tell_move_groups(SceneMirror.drop_inherited)
        return settings

    def _tell_move_groups(self, news: Callable[[SceneMirror], None]) -> None:
        """Through the sender, so that it comes between the right two results."""
        for move_group in self._move_groups:
            self.hand_to_sender(partial(move_group.tell, news))

    def _answer_of(self, result: Result, bundle: Bundle, settings: NodeSettings) -> Answer:
        held = {*settings.holders, *(key for move_group in self._move_groups for key in move_group.holders)}
        return answer_of(messages, result, bundle, settings, self._targets, held, self.prefix)

    # On the sender.

    def _send(self, answer: Answer, calls: list[Call], arrived: float, epoch: int) -> None:
        outcome = False, "publishing failed; see /diagnostics"
        try:
            try:  # a robot that acts on a topic must find the obstacles in place
                if epoch == self._results.epoch and answer.result.frame.world_from_sensor is not None:
                    world = cache(partial(self._obstacles.of, answer.result, answer.picks.padding))
                    for move_group in self._move_groups:
                        move_group.update(world, answer.result.frame, answer.header)
            finally:
                is_current = self._results.send(answer, epoch, keep=bool(calls))
            if not is_current:
                calls = []  # they wait for a later frame
                return
            self.served += 1
            self._figures = _figures_of(answer, time.monotonic() - arrived)
            if calls:
                faults = [text for _, text in self._faults()]
                notes = dict.fromkeys([*faults, *self._notes(), *self.trigger_trouble(), answer.result.why_empty])
                outcome = True, json.dumps(answer.summary([note for note in notes if note]))
        finally:
            self.answer(calls, *outcome)

    # On the executor.

    def health(self) -> tuple[Health, dict[str, object]]:
        figures = {
            "skipped": sum(camera.stream.skipped for camera in self._cameras.all),
            "device": self._pipeline.device,
            "robot links masked": self._robot.masked_links,
        }
        if self._move_groups:
            figures["inherited obstacles"] = sum(group.mirror.inherited for group in self._move_groups)
        return self._state(), figures | ({} if self._results.why_withdrawn else self._figures)

    def _state(self) -> Health:
        notes = filter(None, [self._results.why_withdrawn, *self._notes()])
        if problems := self._faults() + [(DiagnosticStatus.WARN, note) for note in notes]:
            levels, texts = zip(*problems, strict=True)
            # STALE has the highest number, but an error is what must be mended first.
            return DiagnosticStatus.ERROR if DiagnosticStatus.ERROR in levels else max(levels), "; ".join(texts)
        if self.triggers:
            return DiagnosticStatus.OK, "waiting for a frame taken after ~/trigger"
        activity = "streaming" if self.settings.streaming else "waiting for ~/trigger"
        if why_empty := self._figures.get("why no objects"):
            return DiagnosticStatus.OK, f"{activity}; no objects: {why_empty}"
        return DiagnosticStatus.OK, activity

    def _faults(self) -> list[Health]:
        """What keeps an input from being used."""
        troubles = [trouble for camera in self._cameras.all if (trouble := camera.trouble())]
        return troubles + [(DiagnosticStatus.ERROR, fault) for fault in self._robot.faults]

    def _notes(self) -> list[str]:
        """What is wrong, though frames are served."""
        notes = [note for camera in self._cameras.all for note in camera.notes] + self._robot.notes
        notes += [group.fault for group in self._move_groups if group.fault]
        if self._move_groups and not any(group.is_listening for group in self._move_groups):
            notes.append("no move_group listens; start it, or set moveit_namespace")
        notes += filter(None, [self._holds.fault, self._hold_note])
        if self._device_note:
            notes.append(self._device_note)
        return notes

    def trigger_trouble(self) -> list[str]:
        return [camera.clock_note for camera in self._cameras.all if camera.clock_note]

    def tick(self) -> None:
        self._results.withdraw_if(self._is_stale, "no frame was served within camera_timeout")
        self._robot.tick()
        self._cameras.tick()
        for move_group in self._move_groups:
            move_group.tick()

    def _is_stale(self, sent_at: float) -> bool:
        """A triggered result is meant to be read later, so it stands for as long as the cameras work."""
        has_failed = any(camera.has_failed_since(sent_at) for camera in self._cameras.all)
        return time.monotonic() - sent_at > self.settings.camera_timeout and (self.settings.streaming or has_failed)

    def _on_enable(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        """Through the parameter, so that the choice outlasts a cleanup."""
        outcome = self.set_parameters([Parameter("streaming", value=request.data)])[0]
        response.success, response.message = outcome.successful, outcome.reason
        return response

    def _on_reset(self, _request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._must_reset = True
        if self.active:
            self._results.withdraw("~/reset was called")
            with self.lock:
                self.triggers.look_again()
        response.success = True
        return response


def _figures_of(answer: Answer, latency_s: float) -> dict[str, object]:
    result = answer.result
    figures: dict[str, object] = {"objects": len(answer.objects), "known objects": len(result.objects + result.hidden)}
    figures |= {f"left out by {reason}": count for reason, count in result.left_out.items() if count}
    if answer.result.why_empty:
        figures["why no objects"] = answer.result.why_empty
    figures["latency ms"] = round(1000 * latency_s)
    return figures | {f"{stage} ms": round(1000 * seconds, 1) for stage, seconds in result.seconds.items()}
