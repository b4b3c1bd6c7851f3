"""Filming a layout from a random camera, in random surroundings."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ff_ros.geometry.camera import Camera
from ff_ros.geometry.transforms import look_at, rigid, turn_about_z
from ff_ros.simulation.fixtures import furnished, shelved, toted
from ff_ros.simulation.layouts import Meshes, is_room
from ff_ros.simulation.objects.families import log_uniform
from ff_ros.simulation.render import render
from ff_ros.simulation.scene import Scene
from ff_ros.simulation.surroundings import screened, surrounded

# Elevations in radians, and their shares: over the shoulder, anywhere, and straight down.
ELEVATIONS = ((0.3, 1.05), (0.02, 1.5), (1.35, 1.565))
ELEVATION_SHARES = (0.5, 0.3, 0.2)
EMPTY_SHARE = 0.05  # of the shots, so that a segmenter learns to find nothing


@dataclass(frozen=True)
class Shot:
    """What a perfect camera saw."""

    depth: np.ndarray
    labels: np.ndarray
    camera: Camera
    world_from_optical: np.ndarray


def camera_on(rng: Generator, scene: Scene, width: int) -> tuple[Camera, np.ndarray]:
    """An upright camera that has most of the scene in view, and its world_from_optical."""
    focal = width * log_uniform(rng, 0.7, 1.7)
    low, high = scene.bounds()
    size = float(np.linalg.norm(high - low))
    distance = max(size * focal / width * rng.uniform(0.85, 1.5), 0.8 * size, 0.35)
    elevation = rng.uniform(0.3, 1.05) if rng.random() < 0.75 else rng.uniform(0.1, np.pi / 2)
    outward = _outward(rng, elevation)
    target = (low + high) / 2 * [1, 1, 0.8] + rng.normal(0, 0.05 * size, 3)
    pose = look_at(target + distance * outward, target) @ rigid(turn_about_z(rng.normal(0, 0.1)))
    return _centred(width, focal), pose


def any_camera(rng: Generator, scene: Scene, width: int) -> tuple[Camera, np.ndarray]:
    """As `camera_on`, but it may be close up or far off, level or overhead, and rolled to any angle."""
    focal = width * log_uniform(rng, 0.6, 1.8)
    low, high = scene.bounds()
    size = float(np.linalg.norm(high - low))
    distance = max(size * focal / width * log_uniform(rng, 0.5, 1.8), 0.65 * size, 0.25)
    elevation = rng.uniform(*ELEVATIONS[rng.choice(len(ELEVATIONS), p=ELEVATION_SHARES)])
    target = (low + high) / 2 * [1, 1, 0.8] + rng.normal(0, 0.07 * size, 3) * [1, 1, 0.4]
    eye = target + distance * _outward(rng, elevation)
    eye[2] = max(eye[2], 0.04)
    roll = rng.choice([0, np.pi, rng.uniform(0, 2 * np.pi)], p=[0.65, 0.2, 0.15]) + rng.normal(0, 0.1)
    return _centred(width, focal), look_at(eye, target) @ rigid(turn_about_z(roll))


def _outward(rng: Generator, elevation: float) -> np.ndarray:
    return turn_about_z(rng.uniform(0, 2 * np.pi)) @ [np.cos(elevation), 0, np.sin(elevation)]


def _centred(width: int, focal: float) -> Camera:
    height = width * 3 // 4
    return Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)


def random_shot(rng: Generator, layout: Scene, meshes: Meshes, width: int, screen_share: float = 0.0) -> Shot:
    """`screen_share` of the shots at a table have a box in front, which hides the objects' feet and has no label."""
    camera, pose = any_camera(rng, layout, width)
    scene = _in_surroundings(rng, layout, pose[:3, 3], meshes, screen_share)
    if rng.random() < EMPTY_SHARE:
        scene = replace(scene, objects=[])
    return Shot(*render(scene, camera, pose), camera, pose)


def _in_surroundings(rng: Generator, layout: Scene, eye: np.ndarray, meshes: Meshes, screen_share: float) -> Scene:
    if is_room(layout):
        return surrounded(rng, layout, eye)
    rise = eye[2] / np.linalg.norm(eye[:2] - layout.footprint()[0][:2])
    if rise < 0.55 and rng.random() < 0.4:
        return shelved(rng, layout, eye)
    if rise > 1.1 and rng.random() < 0.4:
        return toted(rng, layout, eye)
    scene = furnished(rng, surrounded(rng, layout, eye), eye, meshes.furnishings)
    return screened(rng, scene, eye) if rng.random() < screen_share else scene
