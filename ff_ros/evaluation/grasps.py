"""Antipodal grasps for a parallel gripper, and whether they would hold on the true shape."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import unit

OPENING_M = 0.085
CLEARANCE_M = 0.008  # that each finger opens beyond the planned contact
FINGER_M = 0.006  # a fingertip's radius
FRICTION_CONE = np.cos(np.arctan(0.5))
PLANNING_CONE = np.cos(np.radians(15))


@dataclass(frozen=True)
class Grasp:
    centre: np.ndarray
    axis: np.ndarray  # along which the fingers close
    width: float


def estimated_normals(points: np.ndarray, sensor: np.ndarray) -> np.ndarray:
    """What a planner does with a bare cloud: local planes, turned to the sensor."""
    near = points[cKDTree(points).query(points, min(16, len(points)))[1].reshape(len(points), -1)]
    near = near - near.mean(1, keepdims=True)
    normals = np.linalg.eigh(near.transpose(0, 2, 1) @ near)[1][..., 0]
    return normals * np.sign(((sensor - points) * normals).sum(1, keepdims=True))


def plan_grasps(
    points: np.ndarray, normals: np.ndarray, support: Plane | None, count: int, trust: np.ndarray | None = None
) -> list[Grasp]:
    """The best opposed pairs of points whose fingers are clear of the cloud and the support."""
    chosen = at_most(np.arange(len(points)), 1200)
    p, n, sure = points[chosen], normals[chosen], np.ones(len(chosen)) if trust is None else trust[chosen]
    between = p[:, None] - p
    width, axis = np.linalg.norm(between, axis=2), unit(between)
    facing = np.einsum("ijc,ic->ij", axis, n)
    opposed = np.minimum(facing, facing.T)
    merit = np.triu((opposed - PLANNING_CONE + 0.02) * sure[:, None] * sure) * (width > 0.003)
    merit *= width < OPENING_M - 2 * CLEARANCE_M
    grasps: list[Grasp] = []
    tree = cKDTree(points)
    for flat in np.argsort(-merit, axis=None)[: min(2000, np.count_nonzero(merit > 0))]:
        i, j = np.unravel_index(flat, merit.shape)
        grasp = Grasp((p[i] + p[j]) / 2, axis[i, j], float(width[i, j]))
        distinct = all(np.linalg.norm(grasp.centre - other.centre) > 0.008 for other in grasps)
        if distinct and _fingers_clear(grasp, tree, support):
            grasps.append(grasp)
            if len(grasps) == count:
                break
    return grasps


def holds(grasp: Grasp, points: np.ndarray, normals: np.ndarray, support: Plane | None) -> bool:
    """On a densely sampled true surface: open fingers touch nothing, and closed ones press within the friction cone."""
    if not _fingers_clear(grasp, cKDTree(points, balanced_tree=False), support):
        return False
    along = (points - grasp.centre) @ grasp.axis
    between = np.abs(along) < grasp.width / 2 + CLEARANCE_M + FINGER_M
    between &= np.linalg.norm(points - grasp.centre - along[:, None] * grasp.axis, axis=1) < FINGER_M / 2
    if between.sum() < 2:
        return False
    for side in (1, -1):
        first = side * along[between] > (side * along[between]).max() - 0.001
        if unit(normals[between][first].mean(0)) @ grasp.axis * side < FRICTION_CONE:
            return False
    return True


def _fingers_clear(grasp: Grasp, surface: cKDTree, support: Plane | None) -> bool:
    tips = grasp.centre + np.outer((1, -1), grasp.axis) * (grasp.width / 2 + CLEARANCE_M + FINGER_M)
    return bool(surface.query(tips)[0].min() > FINGER_M and (support is None or support.height(tips).min() > FINGER_M))
