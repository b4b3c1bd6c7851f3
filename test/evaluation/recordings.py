"""Small bags of the demo's table, right or with a fault, and running `ff_ros eval` on them."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
from helpers import header

from ff_ros.cli.main import main
from ff_ros.io.bags.bag import bag_messages
from ff_ros.io.bags.writer import writing_bag
from ff_ros.io.files.results import write_mesh
from ff_ros.io.ros.camera_messages import camera_messages
from ff_ros.simulation.tabletop import camera_of, film, orbit, tabletop

START_S, PERIOD_S = 1000.0, 0.5
CAMERA = camera_of(320, 240)
TABLE = tabletop()


@cache
def circling(degrees=(0, 5, 22, 42, 50), camera="camera"):
    """It starts and stops, so that a late stamp shows."""
    rng = np.random.default_rng(0)
    frames = [film(TABLE, orbit(np.radians(angle)), CAMERA, rng) for angle in degrees]
    return [replace(frame, stamp=START_S + PERIOD_S * n, sensor_name=camera) for n, frame in enumerate(frames)]


@cache
def _meshes():
    return [placed.shape.mesh() for placed in TABLE.objects]


def write_truth(path, frame="world", error=None, names="object_{}.ply"):
    entries = []
    for number, (placed, mesh) in enumerate(zip(TABLE.objects, _meshes(), strict=True), 1):
        write_mesh(path.parent / names.format(number), mesh)
        pose = placed.world_from_shape if error is None else error @ placed.world_from_shape
        entries.append({"mesh": names.format(number), "frame": frame, "pose": pose.tolist()})
    path.write_text(json.dumps(entries))
    return path


def record(path, frames, others=(), with_labels=False):
    """A frame with no pose gets none on /tf. `others` are further messages, each as (topic, message, time)."""
    sent = list(others)
    for frame in frames:
        name, stamp = frame.sensor_name, frame.stamp
        if frame.world_from_sensor is not None:
            sent.append(
                ("/tf", bag_messages.transforms(header(stamp, "world"), {name: frame.world_from_sensor}), stamp)
            )
        messages = camera_messages(bag_messages, frame, header(stamp, name))
        if with_labels:
            messages["labels"] = bag_messages.image(header(stamp, name), frame.labels.astype(np.uint16))
        sent += [(f"/{name}/{role}", message, stamp) for role, message in messages.items()]
    with writing_bag(path) as write:
        for topic, message, time in sorted(sent, key=lambda entry: entry[2]):
            write(topic, message, time)
    return path


def evaluated(out, *words, status=0):
    """The first bag's metrics."""
    assert main(["eval", *map(str, words), "--out", str(out)]) == status
    return next(iter(json.loads((out / "metrics.json").read_text())["bags"].values()))
