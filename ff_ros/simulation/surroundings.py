"""Tables, floors, walls and bins around a scene: what a segmenter must learn to leave alone."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ff_ros.geometry.transforms import rigid, turn_about_z
from ff_ros.simulation.scene import Scene, Slab


def surrounded(rng: Generator, scene: Scene, eye: np.ndarray) -> Scene:
    """The scene on a table or in a bin, in a room whose walls do not block the camera at `eye`."""
    low, high = scene.bounds()
    centre, half = (low + high) / 2 * [1, 1, 0], (high - low) / 2
    facing = rigid(turn_about_z(rng.uniform(0, 2 * np.pi)), centre)
    radius = float(np.hypot(*half[:2]))
    x, y = radius + rng.exponential(0.25, 2)
    slabs = [Slab((x, y, 0.015), facing @ rigid(np.eye(3), (0, 0, -0.015)))] if rng.random() < 0.75 else scene.slabs[:]
    if rng.random() < 0.7:
        slabs.append(Slab((20, 20, 0.02), rigid(np.eye(3), (0, 0, -rng.uniform(0.1, 0.9)))))
    for quarter in range(4):
        pose = facing @ rigid(turn_about_z(quarter * np.pi / 2))
        away = (x, y)[quarter % 2] + rng.choice([0, rng.uniform(0, 1.5)])
        if rng.random() < 0.4 and (eye - centre) @ pose[:3, 0] < away - 0.1:
            width = rng.choice([10, rng.uniform(0.3, 1)])
            slabs.append(
                Slab((0.2, width, rng.choice([3, rng.uniform(0.4, 1)])), pose @ rigid(np.eye(3), (away + 0.2, 0, 0)))
            )
    if rng.random() < 0.12 and radius < 0.5:
        inner, height, wall = half[:2] + rng.uniform(0.005, 0.08, 2), rng.uniform(0.06, 0.2), rng.uniform(0.003, 0.01)
        for side in (-1, 1):
            for axis, size in enumerate([(wall, inner[1], height / 2), (inner[0], wall, height / 2)]):
                at = centre + side * inner[axis] * np.eye(3)[axis] + (0, 0, height / 2)
                slabs.append(Slab(size, rigid(np.eye(3), at)))
    return replace(scene, slabs=slabs)


def screened(rng: Generator, scene: Scene, eye: np.ndarray) -> Scene:
    """The scene with a box in front, whose top edge cuts across the objects as seen from `eye`."""
    low, high = scene.bounds()
    centre, radius = (low + high) / 2, float(np.hypot(*(high - low)[:2])) / 2
    away = centre[:2] - eye[:2]
    distance = float(np.linalg.norm(away))
    if distance < 1.3 * radius:
        return scene
    top = np.interp(radius / distance, (0, 1), (rng.uniform(0.2, 0.8) * high[2], eye[2]))
    facing = rigid(turn_about_z(np.arctan2(away[1], away[0])), centre * (1, 1, 0))
    pose = facing @ rigid(np.eye(3), (-1.08 * radius, rng.normal(0, 0.4 * radius), top / 2))
    return replace(scene, slabs=[*scene.slabs, Slab((0.08 * radius, rng.uniform(0.3, 1) * radius, top / 2), pose)])
