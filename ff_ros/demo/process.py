"""Running one of our nodes in a process of its own, and waiting on it."""

import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import rclpy
import yaml
from rclpy.node import Node

from ff_ros.errors import InputError


@contextmanager
def node_process(
    module: str,
    namespace: str,
    parameters: Mapping[str, Any],
    options: tuple[str, ...] = (),
    log: IO | int | None = None,
) -> Iterator[subprocess.Popen]:
    """`module` is "completion" or "assembly", and `options` are further ROS arguments."""
    words = ["-r", f"__ns:={namespace}", *options]
    for name, value in parameters.items():
        words += ["-p", f"{name}:={yaml.safe_dump([value], default_flow_style=True, width=10**6).strip()[1:-1]}"]
    command = [sys.executable, "-m", f"ff_ros.nodes.{module}", "--ros-args", *words]
    process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def peak_memory_mb(process: subprocess.Popen) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def spin_until(node: Node, done: Callable[[], object], process: subprocess.Popen, timeout_s: float = 600.0) -> None:
    """Spin `node` while `process` works. The first start on a machine compiles, for minutes if it is slow."""
    deadline = time.monotonic() + timeout_s
    while not done():
        if process.poll() is not None:
            raise InputError(f"the node ended with status {process.returncode}")
        if time.monotonic() > deadline:
            raise InputError(f"the node did not answer within {timeout_s:g} s")
        rclpy.spin_once(node, timeout_sec=0.02)
