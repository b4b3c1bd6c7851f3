"""Tables, floors and walls around a scene: what a segmenter must learn to leave alone."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ff_ros.geometry.transforms import rigid, rotation_about_z, shift
from ff_ros.simulation.scene import Scene, Slab, floor_at

TABLE_HALF_THICKNESS_M = 0.015


def surrounded(rng: Generator, scene: Scene, eye: np.ndarray) -> Scene:
    """The scene on a table or the floor, in a room whose walls do not block the camera at `eye`."""
    centre, radius = scene.footprint()
    facing = rigid(rotation_about_z(rng.uniform(0, 2 * np.pi)), centre)
    reach = radius + rng.exponential(0.25, 2)
    table = Slab((reach[0], reach[1], TABLE_HALF_THICKNESS_M), facing @ shift(0, 0, -TABLE_HALF_THICKNESS_M))
    slabs = [table if rng.random() < 0.75 else floor_at(0)]
    if rng.random() < 0.7:
        slabs.append(floor_at(-rng.uniform(0.1, 0.9)))
    for quarter in range(4):
        pose = facing @ rigid(rotation_about_z(quarter * np.pi / 2))
        away = reach[quarter % 2] + rng.choice([0, rng.uniform(0, 1.5)])
        if rng.random() < 0.4 and (eye - centre) @ pose[:3, 0] < away - 0.1:
            width = rng.choice([10, rng.uniform(0.3, 1)])
            height = rng.choice([3, rng.uniform(0.4, 1)])
            slabs.append(Slab((0.2, width, height), pose @ shift(away + 0.2, 0, 0)))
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
    facing = rigid(rotation_about_z(np.arctan2(away[1], away[0])), centre * (1, 1, 0))
    pose = facing @ shift(-1.08 * radius, rng.normal(0, 0.4 * radius), top / 2)
    return replace(scene, slabs=[*scene.slabs, Slab((0.08 * radius, rng.uniform(0.3, 1) * radius, top / 2), pose)])
