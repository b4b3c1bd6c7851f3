"""What our nodes share: a lifecycle around their settings, inputs, outputs and one worker thread."""

import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, ClassVar

import rclpy
import torch
from diagnostic_msgs.msg import DiagnosticStatus
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter

from ff_ros.errors import InputError
from ff_ros.nodes.diagnostics import Diagnostics, Health
from ff_ros.nodes.listener import Listener
from ff_ros.settings import Group

Job = Callable[[], None]

TICK_S = 0.1
POLL_S = 0.02  # the worker also looks for work unprompted, since waiting alone can make a frame ready


class ServingNode(LifecycleNode):
    """Callbacks only store messages, under `lock`. The worker asks `next_job` for something to do with them."""

    settings_class: ClassVar[type[Group]]
    live_settings: ClassVar[tuple[str, ...]] = ()  # those that may change while configured

    def __init__(self, name: str) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self.lock = threading.Condition()
        self.diagnostics, self.served = Diagnostics(self), 0
        self.settings: Any = None
        self.active = False
        self._listeners: list[Listener] = []
        self._outputs: list[Any] = []
        # Set-up runs there too. Each thread that calls torch gets its own team, and a second team slows both by half.
        self._worker = ThreadPoolExecutor(1)
        self._working: Future | None = None
        self._set_up_fault = ""
        self._declare_settings()
        self.add_on_set_parameters_callback(self._on_parameters)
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
            self.diagnostics.drop(str(error))
        except (torch.OutOfMemoryError, MemoryError):
            torch.cuda.empty_cache()
            self.diagnostics.drop("out of memory; lower max_objects or samples")
        except Exception as error:
            if rclpy.ok():
                self.diagnostics.drop(f"internal error: {error!r}")
                self.diagnostics.warn(traceback.format_exc(), kind="traceback")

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
            if fault := self.diagnostics.recent_drop:
                level, text = DiagnosticStatus.ERROR, fault
            elif level != DiagnosticStatus.OK:
                self.diagnostics.warn(text, kind="health")
        self.diagnostics.publish((level, text), self.served, figures)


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
