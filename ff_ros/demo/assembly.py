"""The demo's simulated scanner and subscriber, around the real assembly node."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import String

from ff_ros.demo.pieces import LENGTH_M, broken_vase
from ff_ros.demo.process import node_process, spin_until
from ff_ros.io.files.owned import check_replaceable, writing_file
from ff_ros.io.files.picture import Dots, color_of, save_picture
from ff_ros.io.ros.clouds import columns_of, decode_cloud, table_of
from ff_ros.nodes.messages import messages
from ff_ros.simulation.fractures.scans import Puzzle

FRAME_ID = "demo_table"


def fragments_table(puzzle: Puzzle) -> np.ndarray:
    """The pieces laid out in rows, as the node's input. Ids start at 1."""
    pitch = 1.7 * max(np.linalg.norm(points, axis=1).max() for points, _ in puzzle.clouds)
    parts = []
    for index, (points, normals) in enumerate(puzzle.clouds):
        columns = {"x y z": (points + pitch * np.array([index % 3, index // 3, 0])) * LENGTH_M}
        columns |= {} if normals is None else {"normal_x normal_y normal_z": normals}
        parts.append(table_of(columns | {"instance": np.full(len(points), index + 1, np.uint32)}))
    return np.concatenate(parts)


def run_demo(node: Node, picture: Path, pieces: int, keep_running: bool) -> None:
    check_replaceable(picture)
    scattered = fragments_table(broken_vase(pieces))
    publisher = node.create_publisher(PointCloud2, "fragments", 1)

    def send() -> None:
        publisher.publish(messages.cloud(messages.header(node.get_clock().now().to_msg(), FRAME_ID), scattered))

    received: dict[str, Any] = {}
    for topic, kind in (("assembled", PointCloud2), ("plan", String)):
        node.create_subscription(kind, f"assembly/{topic}", partial(received.__setitem__, topic), 1)
    node.create_timer(1.0, send)
    with node_process("assembly", node.get_namespace(), {}) as process:
        spin_until(node, lambda: len(received) == 2, process)
        for order, step in enumerate(json.loads(received["plan"].data)["plan"], 1):
            approach = step["approach"]
            move = "stays where it is" if approach is None else f"approaches along {np.round(approach, 2)}"
            print(f"{order}. fragment {step['instance']} (confidence {step['confidence']:.3f}) {move}")
        with writing_file(picture) as draft:
            _save_before_and_after(draft, scattered, decode_cloud(received["assembled"])[0])
        print(f"saved {picture}")
        if keep_running:
            print(f"running until Ctrl-C; the topics are under {node.get_namespace()}, in frame {FRAME_ID}", flush=True)
            spin_until(node, lambda: False, process, np.inf)


def _save_before_and_after(picture: Path, scattered: np.ndarray, assembled: np.ndarray) -> None:
    panels = {}
    for caption, table, zoom in (("Fragments", scattered, 1), ("Assembled (enlarged)", assembled, 2)):
        points = columns_of(table, "xyz")
        palette = np.array([color_of(key) for key in range(table["instance"].max() + 1)])
        panels[caption] = Dots(zoom * (points - points.mean(0)), palette[table["instance"]].astype(np.uint8))
    everything = np.concatenate([dots.points for dots in panels.values()])
    save_picture(picture, panels, everything, np.array([0, 0.5, -1]), np.array([0, 1, 0]), 0.005)
