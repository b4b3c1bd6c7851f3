"""Filming a layout from a random camera, in random surroundings."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from ff_ros.geometry.camera import Camera
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply, look_at, rigid, rotation_about_z, shift
from ff_ros.simulation.fixtures import furnished, shelved, toted
from ff_ros.simulation.layouts import Meshes, is_room
from ff_ros.simulation.objects.families import log_uniform
from ff_ros.simulation.objects.shapes import ARMS
from ff_ros.simulation.render import render
from ff_ros.simulation.scene import Placed, Scene
from ff_ros.simulation.sensor import smooth_noise
from ff_ros.simulation.surroundings import TABLE_HALF_THICKNESS_M, screened, surrounded

# Elevations in radians, and the fraction of shots at each: over the shoulder, anywhere, and straight down.
ELEVATIONS = ((0.3, 1.05), (0.02, 1.5), (1.35, 1.565))
ELEVATION_FRACTIONS = (0.5, 0.3, 0.2)
# Fractions of the shots:
EMPTY_FRACTION = 0.05  # so that a segmenter learns to find nothing
ASIDE_FRACTION = 0.3  # of those at a table: they look at its corner
ARM_FRACTION = 0.08
POLISHED_FRACTION = 0.06


@dataclass(frozen=True)
class Shot:
    """What a camera without noise saw."""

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
    pose = look_at(target + distance * outward, target) @ rigid(rotation_about_z(rng.normal(0, 0.1)))
    return _centred(width, focal), pose


def any_camera(rng: Generator, scene: Scene, width: int) -> tuple[Camera, np.ndarray]:
    """As `camera_on`, but it may be close up or far off, level or overhead, and rolled to any angle."""
    focal = width * log_uniform(rng, 0.48, 1.85)
    low, high = scene.bounds()
    size = float(np.linalg.norm(high - low))
    distance = max(size * focal / width * log_uniform(rng, 0.5, 2.3), 0.65 * size, 0.17)
    elevation = rng.uniform(*ELEVATIONS[rng.choice(len(ELEVATIONS), p=ELEVATION_FRACTIONS)])
    target = (low + high) / 2 * [1, 1, 0.8] + rng.normal(0, 0.07 * size, 3) * [1, 1, 0.4]
    eye = target + distance * _outward(rng, elevation)
    eye[2] = max(eye[2], 0.04)
    roll = rng.choice([0, np.pi, rng.uniform(0, 2 * np.pi)], p=[0.65, 0.2, 0.15]) + rng.normal(0, 0.1)
    return _centred(width, focal), look_at(eye, target) @ rigid(rotation_about_z(roll))


def _outward(rng: Generator, elevation: float) -> np.ndarray:
    return rotation_about_z(rng.uniform(0, 2 * np.pi)) @ [np.cos(elevation), 0, np.sin(elevation)]


def _centred(width: int, focal: float) -> Camera:
    height = width * 3 // 4
    return Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)


def random_shot(rng: Generator, layout: Scene, meshes: Meshes, width: int, screen_fraction: float = 0.0) -> Shot:
    """`screen_fraction` of the shots at a table have a box in front, which hides the objects' feet and has no label."""
    camera, pose = any_camera(rng, layout, width)
    scene = _in_surroundings(rng, layout, pose[:3, 3], meshes, screen_fraction)
    table = next((slab for slab in scene.slabs if slab.half[2] == TABLE_HALF_THICKNESS_M), None)
    looks_aside = not is_room(layout) and table is not None and rng.random() < ASIDE_FRACTION
    if table and looks_aside:
        corner = np.multiply(table.half, rng.choice([-1, 1], 3)) * rng.uniform(0.7, 1.8, 3)
        pose = look_at(pose[:3, 3], apply(table.world_from_slab, corner[None])[0])
    if rng.random() < (0.5 if looks_aside else EMPTY_FRACTION):
        scene = replace(scene, objects=[])
    elif not is_room(layout) and rng.random() < ARM_FRACTION:
        scene = _reached_into(rng, scene)
    shot = Shot(*render(scene, camera, pose), camera, pose)
    return _with_reflections(rng, shot, scene) if rng.random() < POLISHED_FRACTION else shot


def _reached_into(rng: Generator, scene: Scene) -> Scene:
    """With one more object: an arm that comes from the side or from above, and ends near one of the others."""
    arm, aim = ARMS(rng), scene.objects[rng.integers(len(scene.objects))]
    angles = rng.normal(0, 0.7), rng.uniform(0, 1.3), rng.uniform(0, 2 * np.pi)
    rotation = Rotation.from_euler("xyz", angles).as_matrix()
    tip = arm.shell[arm.shell[:, 0].argmax()]
    pose = rigid(rotation, aim.world_from_shape[:3, 3] - rotation @ tip)
    probes = apply(pose, at_most(arm.shell, 300))
    back = rng.exponential(0.03) + np.arange(0, 0.4, 0.02)
    for offset in back[:, None] * ((0, 0, 0.5) - rotation[:, 0]):
        points = probes + offset
        if points[:, 2].min() > 0 and scene.is_clear_at(points):
            return replace(scene, objects=[*scene.objects, Placed(arm, shift(*offset) @ pose)])
    return scene


def _with_reflections(rng: Generator, shot: Shot, scene: Scene) -> Shot:
    """On a polished support, a camera measures the mirror image of the objects' feet, which lies under it."""
    mirrored, _ = render(Scene(scene.objects, []), shot.camera, np.diag([1, 1, -1, 1.0]) @ shot.world_from_optical)
    heights = shot.camera.unproject(shot.depth) @ shot.world_from_optical[2, :3] + shot.world_from_optical[2, 3]
    reach = log_uniform(rng, 0.02, 0.15) * (1 + 0.5 * smooth_noise(rng, mirrored.shape, shot.camera.width / 30))
    shows = (shot.labels == 0) & (np.abs(heights) < 0.003) & (shot.depth < mirrored) & (mirrored < shot.depth + reach)
    return replace(shot, depth=np.where(shows, mirrored, shot.depth))


def _in_surroundings(rng: Generator, layout: Scene, eye: np.ndarray, meshes: Meshes, screen_fraction: float) -> Scene:
    if is_room(layout):
        return surrounded(rng, layout, eye)
    rise = eye[2] / np.linalg.norm(eye[:2] - layout.footprint()[0][:2])
    if rise < 0.55 and rng.random() < 0.5:
        return shelved(rng, layout, eye)
    if rise > 0.55 and rng.random() < (0.55 if rise > 1.1 else 0.15):
        return toted(rng, layout, min(0.6 * eye[2], 0.2 * rise))
    scene = furnished(rng, surrounded(rng, layout, eye), eye, meshes.furnishings)
    return screened(rng, scene, eye) if rng.random() < screen_fraction else scene
