"""What our nodes share: settings as parameters, a lifecycle, one worker thread, and diagnostics."""

import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import rclpy
import torch
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.executors import ExternalShutdownException
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter

from ff_ros.drops import Drops
from ff_ros.errors import InputError
from ff_ros.nodes.listener import Listener
from ff_ros.settings import Group

Job = Callable[[], None]
Health = tuple[bytes, str]

TICK_S = 0.1
POLL_S = 0.02  # the worker also looks for work unprompted, since waiting alone can make a frame ready
REPEAT_LOG_S = 10.0
REMEMBER_FAULT_S = 3.0


class ServingNode(LifecycleNode):
    """Callbacks only store messages, under `lock`. The worker asks `next_job` for something to do with them."""

    settings_class: ClassVar[type[Group]]
    live_settings: ClassVar[tuple[str, ...]] = ()  # those that may change while configured

    def __init__(self, name: str) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self.lock = threading.Condition()
        self.drops, self.served = Drops(), 0
        self.settings: Any = None
        self.active = False
        self._listeners: list[Listener] = []
        self._outputs: list[Any] = []
        # Set-up runs there too. Each thread that calls torch gets its own team, and a second team slows both by half.
        self._worker = ThreadPoolExecutor(1)
        self._working: Future | None = None
        self._logged: dict[str, float] = {}
        self._fault, self._fault_time, self._set_up_fault = "", -REMEMBER_FAULT_S, ""
        self._declare_settings()
        self.add_on_set_parameters_callback(self._on_parameters)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        # Wall time: diagnostics matter most when /clock is what is missing.
        steady = rclpy.clock.Clock(clock_type=rclpy.clock.ClockType.STEADY_TIME)
        self.create_timer(1.0, self._report, clock=steady)
        self.create_timer(TICK_S, self._tick, clock=steady)

    def set_up(self) -> None:
        """Load models, and call `listen` and `advertise`."""
        raise NotImplementedError

    def next_job(self) -> Job | None:
        """Called by the worker, under `lock`."""
        raise NotImplementedError

    def health(self) -> tuple[Health, dict[str, object]]:
        """The level and message while active and free of faults, and figures to show beside them."""
        raise NotImplementedError

    def tick(self) -> None:
        """Called ten times a second while configured, under `lock`."""

    def listen(self, topic: str, kinds: Sequence[type], store: Callable[[Any], None], depth: int = 10) -> Listener:
        def callback(message: Any) -> None:
            with self.lock:
                self._guarded(lambda: store(message))
                self.lock.notify()

        listener = Listener(self, topic, kinds, callback, getattr(self.settings, "reliability", "auto"), depth)
        self._listeners.append(listener)
        return listener

    def advertise(self, topic: str, kind: type | None, depth: int = 2) -> "Output":
        """A `kind` of None, as for a message package that is not installed, sends nothing."""
        if kind is None:
            return Output(self, None)
        self._outputs.append(self.create_publisher(kind, topic, depth))
        return Output(self, self._outputs[-1])

    def drop(self, reason: str) -> None:
        self._fault, self._fault_time = reason, time.monotonic()
        self.warn(f"dropped a frame: {reason}", kind=self.drops.add(reason))

    def warn(self, text: str, kind: str = "") -> None:
        """Logs each kind at most once in REPEAT_LOG_S."""
        now = time.monotonic()
        self._logged = {each: then for each, then in list(self._logged.items()) if now - then < REPEAT_LOG_S}
        if (kind or text) not in self._logged:
            self._logged[kind or text] = now
            self.get_logger().warning(text)

    def on_configure(self, _state: LifecycleState) -> TransitionCallbackReturn:
        try:
            self.settings = self.settings_class.checked(self._parameter_values())
            self._worker.submit(self.set_up).result()
        except Exception as error:  # rclpy would swallow it without a word
            self._set_up_fault = str(error)
            self.get_logger().error(str(error) if isinstance(error, InputError | OSError) else traceback.format_exc())
            self.on_cleanup(_state)
            return TransitionCallbackReturn.FAILURE
        self._set_up_fault = ""
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, _state: LifecycleState) -> TransitionCallbackReturn:
        self.active = True
        self._working = self._worker.submit(self._work)
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, _state: LifecycleState) -> TransitionCallbackReturn:
        self.active = False
        if self._working:
            self._working.result()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, _state: LifecycleState) -> TransitionCallbackReturn:
        for listener in self._listeners:
            listener.close()
        for publisher in self._outputs:
            self.destroy_publisher(publisher)
        self._listeners, self._outputs, self.settings = [], [], None
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.on_deactivate(state)
        return self.on_cleanup(state)

    def _declare_settings(self) -> None:
        """Loosely typed, so that `2` serves for `2.0`; the settings class does the checking."""
        for name, field in self.settings_class.model_fields.items():
            value = list(field.default) if isinstance(field.default, tuple) else field.default
            if self.has_parameter(name):
                value = self.get_parameter(name).value
                self.undeclare_parameter(name)
            about = ParameterDescriptor(description=field.description or "", dynamic_typing=True)
            self.declare_parameter(name, value, about, ignore_override=True)

    def _parameter_values(self) -> dict[str, Any]:
        parameters: dict[str, Any] = self.get_parameters_by_prefix("")
        return {name: each.value for name, each in parameters.items() if each.value is not None}

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {each.name: each.value for each in parameters if each.name in self.settings_class.model_fields}
        try:
            settings = self.settings_class.checked(self._parameter_values() | changes)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        if self.settings is not None:
            if fixed := changes.keys() - self.live_settings:
                return SetParametersResult(successful=False, reason=f"{min(fixed)} can change only while unconfigured")
            self.settings = settings
        return SetParametersResult(successful=True)

    def _work(self) -> None:
        while self.active:
            self._guarded(self._work_once)

    def _work_once(self) -> None:
        with self.lock:
            if (job := self.next_job()) is None:
                self.lock.wait(POLL_S)
                return
        job()

    def _guarded(self, job: Job) -> None:
        """Whatever goes wrong costs a frame, never the node."""
        try:
            job()
        except InputError as error:
            self.drop(str(error))
        except (torch.OutOfMemoryError, MemoryError):
            torch.cuda.empty_cache()
            self.drop("out of memory; lower max_objects or samples")
        except Exception as error:
            if rclpy.ok():
                self.drop(f"internal error: {error!r}")
                self.warn(traceback.format_exc(), kind="traceback")

    def _tick(self) -> None:
        for listener in self._listeners:
            listener.follow()
        if self.settings is not None:
            with self.lock:
                self.tick()

    def _report(self) -> None:
        figures: dict[str, object] = {}
        if self._set_up_fault:
            level, text = DiagnosticStatus.ERROR, self._set_up_fault
        elif not self.active:
            level, text = DiagnosticStatus.WARN, "not active"
        else:
            with self.lock:
                (level, text), figures = self.health()
            if fault := next((each.fault for each in self._listeners if each.fault), ""):
                level, text = DiagnosticStatus.ERROR, fault
            if time.monotonic() - self._fault_time < REMEMBER_FAULT_S:
                level, text = DiagnosticStatus.ERROR, self._fault
            elif level != DiagnosticStatus.OK:
                self.warn(text, kind="health")
        figures = {"served": self.served, "dropped": self.drops.total} | figures
        figures |= {f"dropped: {reason}": count for reason, count in self.drops.counts.items()}
        values = [KeyValue(key=key, value=str(value)) for key, value in figures.items()]
        name = self.get_fully_qualified_name().lstrip("/")
        report = DiagnosticArray(
            status=[DiagnosticStatus(level=level, name=name, message=text, hardware_id="ff_ros", values=values)]
        )
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(report)


@dataclass(frozen=True)
class Output:
    node: ServingNode
    publisher: Any

    @property
    def listeners(self) -> int:
        return self.publisher.get_subscription_count() if self.publisher and self.node.active else 0

    def __call__(self, build: Callable[[], Any]) -> None:
        """Send what `build` returns, unless that is None. It is called only if someone listens."""
        if self.listeners and (message := build()) is not None:
            self.publisher.publish(message)


def run_node(kind: Callable[[], ServingNode]) -> None:
    """Spin until Ctrl-C. A node that should start itself and cannot ends with status 1."""
    status = 0
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        node = kind()
        if not node.has_parameter("autostart") or node.get_parameter("autostart").value:
            status = int(node.trigger_configure() != TransitionCallbackReturn.SUCCESS)
            if not status:
                node.trigger_activate()
        try:
            if not status:
                rclpy.spin(node)
        except Exception:
            if rclpy.ok():  # otherwise Ctrl-C closed the context under a callback
                raise
        finally:
            node.active = False
            node.destroy_node()
    rclpy.try_shutdown()
    sys.stdout.flush()
    os._exit(status)  # a normal exit would abort on a worker that is still inside torch
