"""A node as a process. Everything heavy is imported late, so that a signal ends it quietly from the first moment."""

import json
import os
import signal
import sys
import threading
import traceback
from pkgutil import resolve_name
from typing import Any

from ff_ros.nodes.transport import make_room_for_large_messages


def run_node(node_class: str, settings_class: str) -> None:
    """Spin until SIGINT or SIGTERM. The classes are named as `module:Class`.

    A node that should start itself and cannot ends with status 1. `--describe` prints the settings as JSON instead.
    """
    _on_signals(lambda *_: os._exit(0))
    if "--describe" in sys.argv:
        print(json.dumps(resolve_name(settings_class).model_json_schema()["properties"]))
        return

    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    make_node = resolve_name(node_class)
    make_room_for_large_messages()
    # From here on there is shared memory to give back, and an exception at just any line could leave it in use.
    stop = threading.Event()
    _on_signals(lambda *_: stop.set())
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = make_node()
    node.ending = stop
    executor = SingleThreadedExecutor()
    try:
        if node.autostart():
            executor.add_node(node)
            while not stop.is_set():
                executor.spin_once()  # the node's timers wake it
    except Exception:
        traceback.print_exc()
    status = 0 if stop.is_set() else 1
    executor.shutdown()
    node.destroy_node()
    rclpy.try_shutdown()
    sys.stdout.flush()
    os._exit(status)  # a normal exit would wait for a worker that is still compiling, or abort on one inside torch


def _on_signals(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)
