"""Whether a suction cup would hold a true shape. This is statics, and no simulation of the lift."""

import numpy as np

from ff_ros.geometry.camera import Camera
from ff_ros.geometry.imaging.raster import rasterise
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.transforms import apply, inverted, shift

VACUUM_PA, GRAVITY_M_S2, FRICTION = 50_000.0, 9.81, 0.5
SAFETY_FACTOR = 1.5  # on the weight, for the lift's acceleration
STROKE_M = 0.008  # of the bellows, either way
MOST_TILT = np.radians(15)
GIVE = 0.075  # diameters by which the lip follows a surface out of its plane
# The surface under the lip is read from a depth image, taken from so far back that its rays are parallel.
DISTANCE_M, PIXELS, ANGLES = 2.0, 41, np.linspace(0, 2 * np.pi, 32, endpoint=False)


def holds(pose: np.ndarray, diameter: float, mesh: Mesh, centre_of_mass: np.ndarray, mass: float) -> bool:
    """All are in a world with z up."""
    radius, middle = diameter / 2, PIXELS // 2
    camera = Camera(PIXELS, PIXELS, middle * DISTANCE_M / radius, middle * DISTANCE_M / radius, middle, middle)
    depth, _ = rasterise(apply(shift(0, 0, DISTANCE_M) @ inverted(pose), mesh.vertices), mesh.faces, camera)
    circle = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
    lip = depth[tuple(np.rint(middle + middle * circle).astype(int).T)] - DISTANCE_M
    slope = 2 * lip @ circle / len(lip)
    seals = np.abs(lip - lip.mean() - circle @ slope).max() < GIVE * diameter
    seals &= abs(lip.mean()) < STROKE_M and np.linalg.norm(slope) < radius * np.tan(MOST_TILT)

    weight = np.array([0, 0, -SAFETY_FACTOR * GRAVITY_M_S2 * mass]) @ pose[:3, :3]
    torque = np.cross(apply(inverted(pose), centre_of_mass), weight)
    pressing = VACUUM_PA * np.pi * radius**2 - weight[2]
    shear = np.linalg.norm(weight[:2]) + abs(torque[2]) / radius
    return bool(seals and np.linalg.norm(torque[:2]) < pressing * radius and shear < FRICTION * pressing)
