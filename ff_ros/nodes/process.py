"""A node as a process. Everything heavy is imported late, so that a signal ends it quietly from the first moment."""

import json
import os
import signal
import sys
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
    from rclpy.signals import SignalHandlerOptions

    make_node = resolve_name(node_class)
    make_room_for_large_messages()
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node, status = make_node(), 0
    try:
        _on_signals(_interrupt_once)
        if node.autostart():
            rclpy.spin(node)
        status = 1
    except (KeyboardInterrupt, Exception):
        # An interrupt that lands inside rclpy's compiled code comes out as a RuntimeError.
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            traceback.print_exc()
            status = 1
    node.destroy_node()
    rclpy.try_shutdown()
    sys.stdout.flush()
    os._exit(status)  # a normal exit would wait for a worker that is still compiling, or abort on one inside torch


def _on_signals(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


def _interrupt_once(*_: object) -> None:
    _on_signals(signal.SIG_IGN)  # Ctrl-C reaches us from the terminal, and again from launch
    raise KeyboardInterrupt
