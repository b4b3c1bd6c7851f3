"""A node as a process."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.lifecycle import TransitionCallbackReturn

from ff_ros.nodes.serving import ServingNode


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
