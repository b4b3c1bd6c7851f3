"""The assembly node: it solves when there is something new to join, and publishes goals for every cloud."""

import json
from functools import partial

from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import PointCloud2

from ff_ros.assembly import Assembler
from ff_ros.assembly.robot.workbench import Status, Workbench
from ff_ros.assembly.settings import AssemblyNodeSettings
from ff_ros.errors import InputError
from ff_ros.grasping import fingers_of
from ff_ros.io.fragments import fragments_of_cloud
from ff_ros.io.ros.clouds import decode_cloud
from ff_ros.io.ros.roles import CLOUD
from ff_ros.nodes.assembly.grasps import StepGrasps
from ff_ros.nodes.assembly.outputs import AssemblyOutputs
from ff_ros.nodes.diagnostics import Health
from ff_ros.nodes.serving import Job, ServingNode
from ff_ros.nodes.triggers import Call


class AssemblyNode(ServingNode):
    settings_class = AssemblyNodeSettings
    live_settings = ("pin", "forbid", "table", "build_at", "build_up", "gripper", "min_change", "trigger_timeout")

    def __init__(self) -> None:
        super().__init__("assembly")

    def check(self, settings: AssemblyNodeSettings) -> None:
        if settings.gripper:
            fingers_of(settings.gripper)

    def set_up(self) -> None:
        self._results = AssemblyOutputs(self)
        self._assembler = Assembler(self.settings)
        self._workbench, self._frame_id = Workbench(self._assembler), ""
        self._grasps = StepGrasps()
        self._served_with = self.settings
        self._latest: PointCloud2 | None = None
        self._unread = False
        self._is_busy = False
        self._note = ""
        self._figures: dict[str, object] = {}
        self._input = self.listen("fragments", CLOUD, self._store)
        self.get_logger().info(f"ready on {self._assembler.device}")

    def withdraw(self) -> None:
        if self._latest is not None:
            with self.lock:
                self._results.withdraw(self._latest.header)
            self._unread = True

    def _store(self, message: PointCloud2) -> None:
        self._latest = message
        self._unread = True

    def next_job(self) -> Job | None:
        if self._latest is None:
            return None
        calls = self.triggers.take()  # fragments at rest do not go stale, so no later cloud is needed
        if not (self._unread or calls or self.settings is not self._served_with):
            return None
        self._unread, self._served_with = False, self.settings
        return partial(self._serve, self._latest, self.settings, calls)

    def _serve(self, message: PointCloud2, settings: AssemblyNodeSettings, calls: list[Call]) -> None:
        outcome = False, "the solver failed; see /diagnostics"
        self._is_busy = True
        try:
            fragments = fragments_of_cloud(decode_cloud(message), settings)
            if message.header.frame_id != self._frame_id:
                self._workbench, self._frame_id = Workbench(self._assembler), message.header.frame_id
            status = self._workbench.update(fragments, settings, afresh=bool(calls))
            holds = (
                self._grasps.update(status, fingers_of(settings.gripper), settings.min_change)
                if settings.gripper
                else {}
            )
            with self.lock:  # so that no goal follows the withdrawal
                if self.active:
                    self._results.publish(message.header, status, holds)
            self._note_down(status)
            outcome = True, json.dumps({"groups": [[int(name) for name in names] for names in status.assembly.groups]})
        except Exception as error:
            if isinstance(error, InputError):
                outcome, self._note = (False, str(error)), str(error)
            self._results.withdraw(message.header)
            raise
        finally:
            self._is_busy = False
            self.answer(calls, *outcome)

    def _note_down(self, status: Status) -> None:
        assembly = status.assembly
        notes = [f"left out fragment {name}: {reason}" for name, reason in assembly.skipped.items()]
        self._note = "; ".join(notes + [f"fragment {name}: {note}" for name, note in assembly.notes.items()])
        self._figures = {
            "fragments": len(status.pieces),
            "groups": len(assembly.groups),
            "solve s": round(assembly.seconds, 2),
        }
        self.served += status.is_solved_anew

    def health(self) -> tuple[Health, dict[str, object]]:
        if refusal := self.trigger_refusal():
            return (DiagnosticStatus.WARN, refusal), {}
        if self._note:
            return (DiagnosticStatus.WARN, self._note), self._figures
        return (DiagnosticStatus.OK, "working" if self._is_busy else "waiting for a cloud"), self._figures

    def trigger_refusal(self) -> str:
        return f"no input yet on {self._input.topic}" if self._latest is None else ""
