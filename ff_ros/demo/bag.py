"""A bag to try evaluation on: a camera that circles a simulated table, with the truth beside it."""

import json
from pathlib import Path

import numpy as np

from ff_ros.io.bags.bag import bag_messages
from ff_ros.io.bags.writer import writing_bag
from ff_ros.io.files.results import write_mesh
from ff_ros.io.ros.camera_messages import camera_messages
from ff_ros.runtime.atomic import write_text
from ff_ros.simulation.tabletop import camera_of, film, orbit, tabletop

START_S = 1000.0
RATE_HZ = 5
DEGREES_A_FRAME = 7.5
TOPICS = {
    "depth": "/camera/depth/image_rect",
    "camera_info": "/camera/depth/camera_info",
    "color": "/camera/color/image_rect",
}


def record_demo(path: Path, frames: int) -> None:
    scene = tabletop()
    with writing_bag(path) as write:
        for index in range(frames):
            stamp = START_S + index / RATE_HZ
            time = bag_messages.time(stamp)
            pose = orbit(np.radians(index * DEGREES_A_FRAME))
            frame = film(scene, pose, camera_of(), np.random.default_rng(2))
            write("/tf", bag_messages.transforms(bag_messages.header(time, "world"), {"camera": pose}), stamp)
            for role, message in camera_messages(bag_messages, frame, bag_messages.header(time, "camera")).items():
                write(TOPICS[role], message, stamp)
    truth = []
    for key, placed in enumerate(scene.objects, 1):
        write_mesh(path / f"object_{key}.ply", placed.shape.mesh())
        truth.append({"mesh": f"object_{key}.ply", "frame": "world", "pose": placed.world_from_shape.tolist()})
    write_text(path / "truth.json", json.dumps(truth, indent=1))
