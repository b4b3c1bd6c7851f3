"""What our nodes share: a lifecycle around their settings, inputs, outputs, `~/trigger` and threads."""

import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, ClassVar

import rclpy
import torch
from diagnostic_msgs.msg import DiagnosticStatus
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import SetParametersResult
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup, ReentrantCallbackGroup
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

from ff_ros.errors import InputError
from ff_ros.nodes.diagnostics import Diagnostics, Health
from ff_ros.nodes.listener import Listener
from ff_ros.nodes.output import Output
from ff_ros.nodes.parameters import declare_settings, parameter_values
from ff_ros.nodes.triggers import Call, Triggers
from ff_ros.settings import Group

Job = Callable[[], None]

REPORT_S = 1.0  # REP 107
TICK_S = 0.1  # how soon a new publisher is followed, and a trigger that is overdue fails
POLL_S = 0.02  # the worker also looks for work unprompted, since waiting alone can make a frame ready


class ServingNode(LifecycleNode):
    """The executor's callbacks only store messages, under `lock`, and never wait for work. The worker's thread asks
    `next_job` for something to do with them, and hands its result to the sender's, which builds and publishes messages.
    """

    settings_class: ClassVar[type[Group]]
    live_settings: ClassVar[tuple[str, ...]] = ()  # those that may change while configured

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.lock = threading.Condition()
        self.diagnostics = Diagnostics(self)
        self.triggers = Triggers()
        self.settings: Any = None  # None while unconfigured
        self.active = False
        self.served = 0
        self.prefix = (self.get_namespace() + "/").lstrip("/")  # keeps two nodes' frames and MoveIt ids apart
        self._listeners: list[Listener] = []
        self._outputs: list[Output] = []
        self._set_up_fault = ""
        self._is_set_up = False
        self._deactivations = 0
        self.ending = threading.Event()
        # Set-up runs on the worker too: each thread that calls torch gets its own team, and two teams halve the speed.
        self._worker, self._sender = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._sending: Future = self._sender.submit(lambda: None)

        declare_settings(self, self.settings_class, self.live_settings)
        self.add_on_set_parameters_callback(self._on_parameters)
        self.create_service(Trigger, "~/trigger", self._on_trigger, callback_group=ReentrantCallbackGroup())
        self._keep_spinning_while_configuring()
        self._tick_now = self.create_guard_condition(self._tick)
        # Wall time: diagnostics matter most when /clock is what is missing.
        self.steady_clock = rclpy.clock.Clock(clock_type=rclpy.clock.ClockType.STEADY_TIME)
        self.create_timer(REPORT_S, self._report, clock=self.steady_clock)
        self.create_timer(TICK_S, self._tick, clock=self.steady_clock)

    # What a node defines.

    def set_up(self) -> None:
        """Load models, and call `listen` and `advertise`."""
        raise NotImplementedError

    def next_job(self) -> Job | None:
        """Called by the worker, under `lock`."""
        raise NotImplementedError

    def health(self) -> tuple[Health, dict[str, object]]:
        """The level and message while active and free of faults, and figures to show beside them."""
        raise NotImplementedError

    def check(self, settings: Any) -> None:
        """Raise InputError for valid settings that this machine cannot serve."""

    def withdraw(self) -> None:
        """Tell subscribers that the last result no longer holds. Called on the executor, as the node deactivates."""

    def trigger_refusal(self) -> str:
        """Why a trigger should fail at once, if it should."""
        return ""

    def trigger_trouble(self) -> list[str]:
        """What may keep a trigger waiting, beyond the status."""
        return []

    def tick(self) -> None:
        """Called on the executor, ten times a second or more, while configured."""

    # What it may call.

    def listen(
        self, topic: str, kinds: Sequence[str], store: Callable[[Any], None], depth: int = 10, reliability: str = ""
    ) -> Listener:
        """`store` is called under `lock`. An empty `reliability` takes the setting's."""

        def callback(message: Any) -> None:
            with self.lock:
                self.guarded(lambda: store(message))
                self.lock.notify()

        self._listeners.append(Listener(self, topic, kinds, callback, reliability or self.settings.reliability, depth))
        return self._listeners[-1]

    def advertise(self, topic: str, kind: str, queue: int | None = None) -> Output:
        self._outputs.append(Output(self, topic, kind, queue))
        return self._outputs[-1]

    def hand_to_sender(self, job: Job) -> None:
        """Run `job` while the worker goes on. It waits for the one before, so results never queue up."""
        self._sending.result()
        self._sending = self._sender.submit(self.guarded, job)

    def answer(self, calls: Sequence[Call], success: bool, message: str) -> None:
        for call in calls:
            call.outcome = success, message
        if calls:
            self._tick_now.trigger()

    def namespaces(self) -> list[str]:
        """What to put before a topic's name for the node's own namespace, then for each around it, out to the root."""
        outer = PurePosixPath(self.get_namespace()).parents
        return ["", *(f"{space}/".replace("//", "/") for space in outer)]

    def seconds_now(self) -> float:
        return self.get_clock().now().nanoseconds * 1e-9

    # The lifecycle.

    def autostart(self) -> bool:
        """Configure and activate, unless that is left to a lifecycle manager. False if it failed."""
        if not self.get_parameter("autostart").value:
            return True
        transitions = (self.trigger_configure, self.trigger_activate)
        return all(transition() == TransitionCallbackReturn.SUCCESS for transition in transitions)

    def _keep_spinning_while_configuring(self) -> None:
        """rclpy runs each transition inside its service's callback, and a first configure compiles for a minute."""
        service: Any = next(service for service in self.services if service.srv_type is ChangeState)
        change_state, one_at_a_time = service.callback, MutuallyExclusiveCallbackGroup()

        def change(request: Any, response: Any) -> Any:
            with suppress(RuntimeError):  # a transition that this state does not have would end the node
                return change_state(request, response)
            return response

        async def on_request(request: Any, response: Any) -> Any:
            if self.settings is not None:
                return change(request, response)
            changed = rclpy.task.Future()
            threading.Thread(target=lambda: changed.set_result(change(request, response))).start()
            return await changed

        service.callback, service.callback_group = on_request, one_at_a_time
        one_at_a_time.add_entity(service)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._set_up_fault = ""
        try:
            self.settings = self._checked({})
            setting_up = self._worker.submit(self.set_up)
            while wait([setting_up], REPORT_S).not_done:
                if self.ending.is_set():
                    return TransitionCallbackReturn.FAILURE
                if self.executor is None:  # a node that starts itself is not spun yet, so that early calls wait
                    self._report()
            setting_up.result()
        except Exception as error:  # rclpy would swallow it without a word
            self._set_up_fault = str(error)
            self.get_logger().error(str(error) if isinstance(error, InputError | OSError) else traceback.format_exc())
            self.on_cleanup(state)
            return TransitionCallbackReturn.FAILURE
        self._is_set_up = True
        self._tick_now.trigger()
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, _state: LifecycleState) -> TransitionCallbackReturn:
        for output in self._outputs:
            output.is_muted = False
        self.active = True
        self._worker.submit(self._work, self._deactivations)
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, _state: LifecycleState) -> TransitionCallbackReturn:
        """A job that is under way ends in its own time, unheard."""
        if self.active:
            self.active = False
            self._deactivations += 1
            self.guarded(self.withdraw)
        for output in self._outputs:
            output.is_muted = True  # its publisher stays, or the withdrawal could be lost on its way
        with self.lock:
            self.triggers.fail_all("the node was deactivated")
            self.triggers.settle()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, _state: LifecycleState) -> TransitionCallbackReturn:
        self._is_set_up = False
        while self._listeners:
            self._listeners.pop().close()
        while self._outputs:
            self._outputs.pop().close()
        self.settings = None
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.on_deactivate(state)
        return self.on_cleanup(state)

    def destroy_node(self) -> None:
        self.on_shutdown(LifecycleState("", 0))
        super().destroy_node()
        # rclpy forgets this one. It holds the middleware's participant, and so that one's files in /dev/shm.
        self._state_machine.destroy_when_not_in_use()

    # On the executor.

    def _checked(self, changes: dict[str, Any]) -> Any:
        settings = self.settings_class.checked(parameter_values(self) | changes)
        self.check(settings)
        return settings

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            settings = self._checked({parameter.name: parameter.value for parameter in parameters})
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        if self.settings is not None:
            if fixed := settings.changed_from(self.settings) - set(self.live_settings):
                return SetParametersResult(successful=False, reason=f"{min(fixed)} can change only while unconfigured")
            self.settings = settings
        return SetParametersResult(successful=True)

    async def _on_trigger(self, _request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.message = self.trigger_refusal() if self.active else "the node is not active"
        if not response.message:
            call = Call(rclpy.task.Future(), self.seconds_now())
            with self.lock:
                self.triggers.add(call)
            response.success, response.message = await call.answer
        return response

    def _tick(self) -> None:
        if not self._is_set_up:
            return
        for listener in self._listeners:
            listener.follow()
        self.guarded(self.tick)
        for output in self._outputs:
            output.drop_outdated()
        with self.lock:
            (_, status), _ = self._status()
            self.triggers.fail_late(self.settings.trigger_timeout, "; ".join([status, *self.trigger_trouble()]))
            self.triggers.settle()

    def _status(self) -> tuple[Health, dict[str, object]]:
        if self._set_up_fault:
            return (DiagnosticStatus.ERROR, self._set_up_fault), {}
        if not self.active:
            return (DiagnosticStatus.WARN, "configuring" if self.settings and not self._is_set_up else "not active"), {}
        with self.lock:
            health, figures = self.health()
        faults = [self.diagnostics.recent_drop, *(listener.fault for listener in self._listeners)]
        fault = next(filter(None, faults), "")
        return (DiagnosticStatus.ERROR, fault) if fault else health, figures

    def _report(self) -> None:
        (level, text), figures = self._status()
        if self.active and level != DiagnosticStatus.OK and not self.diagnostics.recent_drop:
            self.diagnostics.warn(text, kind="health")
        self.diagnostics.publish((level, text), self.served, figures)

    # On the worker.

    def _work(self, deactivations: int) -> None:
        while deactivations == self._deactivations:
            self.guarded(self._work_once)

    def _work_once(self) -> None:
        with self.lock:
            if (job := self.next_job()) is None:
                self.lock.wait(POLL_S)
                return
        job()

    def guarded(self, job: Job) -> None:
        """Whatever goes wrong costs a frame, never the node."""
        try:
            job()
        except InputError as error:
            self.diagnostics.drop(str(error))
        except (torch.OutOfMemoryError, MemoryError):
            torch.cuda.empty_cache()
            self.diagnostics.drop("out of memory; lower max_objects or samples")
        except Exception as error:
            if self.active:  # else what the job needed may have been cleaned up
                self.diagnostics.drop(f"internal error: {error!r}")
                self.diagnostics.warn(traceback.format_exc(), kind="traceback")
