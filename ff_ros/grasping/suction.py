"""Where a suction cup seals on a body, and can bear its weight."""

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import axes_about, rigid, shift, unit
from ff_ros.grasping.body import Body
from ff_ros.grasping.candidates import STEEPEST_CLIMB
from ff_ros.grasping.clearance import reach_of
from ff_ros.grasping.grasp import COVERED_SCORE, LEAST_PROBABILITY, Plan, ScoreModel, best_distinct
from ff_ros.grasping.gripper import SuctionCup
from ff_ros.grasping.scene import Scene
from ff_ros.grasping.trials import has_room
from ff_ros.grasping.view import View

SEEDS = 300
LIP_POINTS, LIP_PIXELS = 12, 64  # at which the cloud, and the depth image, are read around the lip
RIM_MARGIN_M = 0.002  # the surface must go on this far beyond the lip, since the cup never lands exactly
NEIGHBOURS = 5  # whose mean height is the surface's under a point of the lip, which evens out the sensor's noise
WIDEST_GAP_M = 0.0035  # sideways from the lip to the nearest point. Beyond it, there is a hole or an edge
GIVE = 0.1  # diameters by which the lip follows a surface out of its plane
LEAST_CONFIDENCE = 0.9  # an inferred surface may have a hole that nobody saw
BELLOWS_M = 0.015  # the end of the cup, which may touch its own object
GROOVE_M = 0.003
CUP_SCORES = ScoreModel(3.19, {"uneven": 3.1, "off_centre": 0.4, "sideways": 1.11, "groove": 0.83, "no_depth": 1.38})


def plan_suction(body: Body, scene: Scene, cup: SuctionCup) -> Plan:
    is_seed = (body.confidence >= LEAST_CONFIDENCE) & (body.normals @ scene.up > -STEEPEST_CLIMB)
    seeds = at_most(np.flatnonzero(is_seed), SEEDS)
    return suction_grasps_at(body.points[seeds], body.normals[seeds], body, scene, cup)


def suction_grasps_at(points: np.ndarray, normals: np.ndarray, body: Body, scene: Scene, cup: SuctionCup) -> Plan:
    poses, unevenness = _seals(points.astype(float), normals.astype(float), body, cup, scene.up)
    levers = np.linalg.norm(np.cross(poses[:, :3, 3] - body.centre, scene.up), axis=1)  # the weight peels the cup off
    risks = {
        "uneven": unevenness**2,
        "off_centre": np.log1p((levers / cup.diameter) ** 2),
        "sideways": 1 + poses[:, :3, 2] @ scene.up,
    }
    if scene.view:
        risks |= _risks_in_depth_image(poses, cup, scene.view)
    scores = CUP_SCORES.probability(risks)
    is_offered = scores >= LEAST_PROBABILITY
    if not is_offered.any():
        return Plan([], "none of its measured surface is wide and smooth enough for the cup")
    is_offered[is_offered] = _has_room(poses[is_offered], body, scene, cup)
    if scene.is_covered(body):
        scores *= COVERED_SCORE
    grasps = best_distinct(body.id, cup, poses, np.zeros(len(poses)), scores * is_offered, risks)
    return Plan(grasps, "" if grasps else "the cup has no room at any place where it would seal")


def _has_room(poses: np.ndarray, body: Body, scene: Scene, cup: SuctionCup) -> np.ndarray:
    obstacles = scene.obstacles_around(body, reach_of(cup))
    # A thin part's top is nearer its support than the clearance, so the lip needs none ahead of it.
    fits = has_room(poses @ shift(0, 0, -obstacles.clearance), cup, obstacles)
    behind_bellows = poses @ shift(0, 0, -BELLOWS_M - scene.padding)
    fits &= has_room(behind_bellows, cup, obstacles.only(np.concatenate([body.as_obstacle, obstacles.fringe])))
    fits[fits] = ~scene.touches_collision_objects(poses[fits], cup, except_id=body.id)
    fits[fits] = ~scene.touches_collision_objects(behind_bellows[fits], cup)
    return fits


def _circle(count: int) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _seals(
    centres: np.ndarray, normals: np.ndarray, body: Body, cup: SuctionCup, up: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Poses (n, 4, 4) at which the lip meets the surface all round, and the fraction of its give that each takes."""
    measured = body.points[body.confidence >= LEAST_CONFIDENCE]
    if len(measured) < LIP_POINTS:
        return np.zeros((0, 4, 4)), np.zeros(0)
    tree = cKDTree(measured, balanced_tree=False, compact_nodes=False)
    radius, circle = cup.diameter / 2 + RIM_MARGIN_M, _circle(LIP_POINTS)
    for _ in range(2):  # the second time in the plane that the first found, since one point's normal is noisy
        across = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)]))
        tangents = np.stack([across, np.cross(normals, across)], 1)
        lips = centres[:, None] + radius * circle @ tangents
        offsets = measured[tree.query(lips, NEIGHBOURS)[1]] - lips[:, :, None]
        heights = np.einsum("ijkl,il->ijk", offsets, normals)
        gaps = np.linalg.norm(offsets - heights[..., None] * normals[:, None, None], axis=3).min(2).max(1)
        level, slopes = heights.mean((1, 2)), 2 * heights.mean(2) @ circle / LIP_POINTS
        unevenness = np.abs(heights.mean(2) - level[:, None] - slopes @ circle.T).max(1) / (GIVE * cup.diameter)
        centres = centres + level[:, None] * normals
        normals = unit(normals - np.einsum("ij,ijk->ik", slopes / radius, tangents))
    seals = (unevenness < 1) & (gaps < WIDEST_GAP_M) & (normals @ up > -STEEPEST_CLIMB)
    poses = [rigid(axes_about(-normals[index], (0, 1, 0)), centres[index]) for index in np.flatnonzero(seals)]
    return np.reshape(poses, (-1, 4, 4)), unevenness[seals]


def _risks_in_depth_image(poses: np.ndarray, cup: SuctionCup, view: View) -> dict[str, np.ndarray]:
    """The seam between two packed cartons is a pixel wide, and is lost in a cloud. Air gets in there."""
    radii = cup.diameter / 2 + RIM_MARGIN_M * np.array([0, 1])
    lip = np.concatenate([radius * _circle(LIP_PIXELS) for radius in radii])
    behind = view.measured_behind(poses[:, None, :3, 3] + lip @ poses[:, :3, :2].transpose(0, 2, 1))
    deepest = np.nan_to_num(behind).max(1, initial=0)
    return {"groove": np.log1p((deepest / GROOVE_M) ** 2).clip(max=3), "no_depth": np.isnan(behind).mean(1) ** 0.25}
