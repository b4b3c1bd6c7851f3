"""A fixed table of everyday objects, and a camera that circles it: for the demo, benchmarks and tests."""

import numpy as np
from numpy.random import Generator

from ff_ros.geometry.camera import Camera
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.transforms import look_at, rotation_about_z
from ff_ros.simulation.objects.parts import ALONG, Part, rod
from ff_ros.simulation.objects.shapes import shape_of_parts
from ff_ros.simulation.render import render
from ff_ros.simulation.scene import Scene, stand
from ff_ros.simulation.sensor import sense

PAINTS = np.array([(205, 195, 180), (200, 60, 50), (60, 110, 200), (230, 190, 40), (70, 160, 90), (150, 90, 180)])


def tabletop() -> Scene:
    """A carton, a can, a bottle, a mug and a ball."""
    handle = [(1, 0, 0.65), (1.65, 0, 0.45), (1.65, 0, -0.35), (1, 0, -0.6)]
    mug = [Part((1, 1, 1.1), wall=0.13), *(rod(handle[n], handle[n + 1], 0.13) for n in range(3))]
    bottle = [Part((1, 1, 2.9), edge=0.3, profile=1 - 0.6 * np.clip((ALONG - 0.62) / 0.2, 0, 1))]
    things = [
        ([Part((0.65, 0.27, 1), corner=0.08, edge=0.08)], 0.18, (0.12, 0.11), 1.0),
        ([Part((1, 1, 1.5))], 0.11, (-0.07, 0.16), 0.0),
        (bottle, 0.2, (0.11, -0.11), 0.0),
        (mug, 0.12, (-0.09, -0.13), -1.3),
        ([Part((1, 1, 1), edge=1.0)], 0.07, (-0.1, 0.02), 0.0),
    ]
    return Scene([stand(shape_of_parts(parts, size), *at, rotation_about_z(yaw)) for parts, size, at, yaw in things])


def orbit(azimuth: float, distance: float = 0.75, elevation: float = 0.65) -> np.ndarray:
    """world_from_optical of a camera that looks at the table's middle."""
    eye = distance * rotation_about_z(azimuth) @ [-np.cos(elevation), 0, np.sin(elevation)]
    return look_at(eye + np.array([0, 0, 0.05]), (0, 0, 0.05))


def camera_of(width: int = 640, height: int = 480) -> Camera:
    return Camera(width, height, 1.25 * height, 1.25 * height, (width - 1) / 2, (height - 1) / 2)


def film(scene: Scene, pose: np.ndarray, camera: Camera, rng: Generator | None, severity: float = 0.5) -> Frame:
    """A frame with its pose and true labels. Without `rng`, the depth is exact."""
    depth, labels = render(scene, camera, pose)
    color = PAINTS[np.where(labels > 0, (labels - 1) % 5 + 1, 0)].astype(np.uint8)
    depth = depth if rng is None else sense(rng, depth, camera, severity)
    return Frame(depth, camera, color, labels, world_from_sensor=pose)
