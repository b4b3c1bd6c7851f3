"""How well a shape fixes its own pose."""

import numpy as np

from ff_ros.geometry.points import at_most

POSITION_ERROR_M = 0.003  # of a surface, as the sensor and the completion place it
ROUGHNESS = 0.025  # the stiffness that even a round shape shows, from the errors of its normals
ANY_ANGLE = np.pi**2 / 3  # the variance of an angle that is uniform over a full turn


def pose_covariance(points: np.ndarray, normals: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """(6, 6) for x, y, z and the turns about them through `centre`, from a closed surface's points and normals.

    A turn that moves the surface only along itself cannot be seen, and gets the variance of any angle.
    """
    offsets, normals = at_most(points, 2000) - centre, at_most(normals, 2000)
    radius_squared = float(np.mean(np.sum(offsets**2, 1)))
    levers = np.cross(offsets, normals)
    levers -= normals @ np.linalg.lstsq(normals, levers, rcond=None)[0]  # the axis need not pass through `centre`
    stiffness, axes = np.linalg.eigh(levers.T @ levers / (len(levers) * radius_squared))
    seen = np.maximum(stiffness - ROUGHNESS, 0) * radius_squared / POSITION_ERROR_M**2
    covariance = np.zeros((6, 6))
    covariance[:3, :3] = POSITION_ERROR_M**2 * np.eye(3)
    covariance[3:, 3:] = axes / (seen + 1 / ANY_ANGLE) @ axes.T
    return covariance


def observable(velocity: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The velocity (6,) less its spin about axes of symmetry, which registration only makes up."""
    return np.append(velocity[:3], velocity[3:] - covariance[3:, 3:] @ velocity[3:] / ANY_ANGLE)
