"""The assembly node: it solves whenever the fragments or the hints change, and publishes the answer."""

import json
from functools import partial

from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import PointCloud2

from ff_ros.assembly import Assembler, Fragment, Pin, plan_placement
from ff_ros.assembly.change import have_changed
from ff_ros.assembly.settings import AssemblyNodeSettings
from ff_ros.errors import InputError
from ff_ros.io.fragments import fragments_of_cloud
from ff_ros.io.ros.clouds import decode_cloud
from ff_ros.io.ros.roles import CLOUD
from ff_ros.nodes.assembly.outputs import AssemblyOutputs
from ff_ros.nodes.diagnostics import Health
from ff_ros.nodes.serving import Job, ServingNode
from ff_ros.nodes.triggers import Call


class AssemblyNode(ServingNode):
    settings_class = AssemblyNodeSettings
    live_settings = ("pin", "forbid", "min_change", "trigger_timeout")

    def __init__(self) -> None:
        super().__init__("assembly")

    def set_up(self) -> None:
        self._results = AssemblyOutputs(self)
        self._assembler = Assembler(self.settings)
        self._hints = self.settings.pin, self.settings.forbid
        self._latest: PointCloud2 | None = None
        self._unread = False
        self._is_withdrawn = False
        self._solving = False
        self._solved: list[Fragment] = []
        self._solved_in = ""  # the frame of those fragments
        self._spacing = 0.0  # of their points, m
        self._note = ""
        self._figures: dict[str, object] = {}
        self._input = self.listen("fragments", CLOUD, self._store)
        self.get_logger().info(f"ready on {self._assembler.device}")

    def withdraw(self) -> None:
        if self._latest is not None:
            self._results.withdraw(self._latest.header)
            self._is_withdrawn = True

    def _store(self, message: PointCloud2) -> None:
        self._latest = message
        self._unread = True

    def next_job(self) -> Job | None:
        if self._latest is None:
            return None
        hints = self.settings.pin, self.settings.forbid
        calls = self.triggers.take()  # fragments at rest do not go stale, so no later cloud is needed
        forced = bool(calls) or hints != self._hints or self._is_withdrawn
        if not (self._unread or forced):
            return None
        self._unread = self._is_withdrawn = False
        self._hints = hints
        return partial(self._serve, self._latest, forced, calls)

    def _serve(self, message: PointCloud2, forced: bool, calls: list[Call]) -> None:
        outcome = False, "the solver failed; see /diagnostics"
        try:
            fragments = fragments_of_cloud(decode_cloud(message), self.settings)
            if forced or self._has_changed(message, fragments):
                outcome = True, self._solve(message, fragments)
            self._results.send_frames(message.header)
        except InputError as error:
            outcome = False, str(error)
            self._note = str(error)
            self._solved = []
            self._results.withdraw(message.header)
            raise
        finally:
            self._solving = False
            self.answer(calls, *outcome)

    def _has_changed(self, message: PointCloud2, fragments: list[Fragment]) -> bool:
        if message.header.frame_id != self._solved_in:
            return True
        return have_changed(self._solved, fragments, self.settings.min_change, self._spacing)

    def _solve(self, message: PointCloud2, fragments: list[Fragment]) -> str:
        self._solving = True
        pins, forbidden = ([[str(int(word)) for word in pair.split()] for pair in pairs] for pairs in self._hints)
        assembly = self._assembler(fragments, [Pin(a, b) for a, b in pins], [(a, b) for a, b in forbidden])
        self._results.publish(message.header, fragments, assembly, plan_placement(assembly))
        self._solved = fragments
        self._solved_in = message.header.frame_id
        self._spacing = assembly.spacing
        notes = [f"left out fragment {name}: {reason}" for name, reason in assembly.skipped.items()]
        self._note = "; ".join(notes + [f"fragment {name}: {note}" for name, note in assembly.notes.items()])
        self._figures = {
            "fragments": len(fragments),
            "groups": len(assembly.groups),
            "solve s": round(assembly.seconds, 2),
        }
        self.served += 1
        return json.dumps({"groups": [[int(name) for name in names] for names in assembly.groups]})

    def health(self) -> tuple[Health, dict[str, object]]:
        if refusal := self.trigger_refusal():
            return (DiagnosticStatus.WARN, refusal), {}
        if self._note:
            return (DiagnosticStatus.WARN, self._note), self._figures
        return (DiagnosticStatus.OK, "solving" if self._solving else "waiting for a change"), self._figures

    def trigger_refusal(self) -> str:
        return f"no input yet on {self._input.topic}" if self._latest is None else ""
