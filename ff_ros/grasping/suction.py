"""Where a suction cup seals on a body, and can bear its weight."""

import numpy as np

from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import axes_about, rigid, shift, unit
from ff_ros.grasping.body import Body
from ff_ros.grasping.candidates import STEEPEST_CLIMB
from ff_ros.grasping.clearance import hand_of, swept_boxes
from ff_ros.grasping.collision import SAME_PLACE_M, touches_boxes, touches_objects
from ff_ros.grasping.grasp import Grasp, Plan, between, distinct, in_turn
from ff_ros.grasping.gripper import SuctionCup
from ff_ros.grasping.scene import Scene
from ff_ros.grasping.trials import has_room

SEEDS = 300
ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
CIRCLE = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
RIM_MARGIN_M = 0.002  # the surface must go on this far beyond the lip, since the cup never lands exactly
NEIGHBOURS = 5  # whose mean height is the surface's under a point of the lip, which evens out the sensor's noise
WIDEST_GAP_M = 0.0035  # sideways from the lip to the nearest point. Beyond it, there is a hole or an edge
GIVE = 0.1  # diameters by which the lip follows a surface out of its plane
LEAST_CONFIDENCE = 0.9  # an inferred surface may have a hole that nobody saw
LEVER = 1.5  # diameters. The weight peels a cup off by its level distance, and at this one the score is half
BELLOWS_M = 0.015  # the end of the cup, which may touch its own object


def plan_suction(body: Body, scene: Scene, cup: SuctionCup) -> Plan:
    poses, leaks = _seals(body, cup, scene.up)
    if not len(poses):
        return Plan([], "none of its measured surface is wide and smooth enough for the cup")
    offsets = poses[:, :3, 3] - body.centre
    levers = np.linalg.norm(np.cross(offsets, scene.up), axis=1) / (LEVER * cup.diameter)
    scores = between(0.2, 1 - leaks**2) * between(0.2, -poses[:, :3, 2] @ scene.up) / (1 + levers**2)
    scores = in_turn(scores, scene.is_covered(body))

    obstacles = scene.obstacles_around(body, float(np.linalg.norm(swept_boxes(cup), axis=2).max()))
    solids, lifted = hand_of(cup, obstacles.clearance).solids[:-1], poses @ shift(0, 0, -BELLOWS_M - scene.padding)
    own, others = ([found for found in scene.objects if (found.id == body.id) == is_own] for is_own in (True, False))
    # A thin part's top is nearer its support than the clearance, so the lip needs none ahead of it.
    fits = has_room(poses @ shift(0, 0, -obstacles.clearance), cup, obstacles)
    fits &= has_room(lifted, cup, obstacles.only(np.concatenate([body.as_obstacle, obstacles.fringe])))
    fits &= ~touches_boxes(poses, solids, scene.slabs, SAME_PLACE_M)
    fits[fits] = ~touches_objects(poses[fits], solids, others, scene.padding)
    fits[fits] = ~touches_objects(lifted[fits], solids, own, scene.padding)
    best = distinct(poses, [n for n in np.argsort(-scores, kind="stable") if fits[n]])
    grasps = [Grasp(body.id, poses[n], 0.0, float(scores[n]), cup) for n in best]
    return Plan(grasps, "" if grasps else "the cup has no room at any place where it would seal")


def _seals(body: Body, cup: SuctionCup, up: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Poses (n, 4, 4) at which the lip meets the surface all round, and the fraction of its give that each takes."""
    seeds = at_most(
        np.flatnonzero((body.confidence >= LEAST_CONFIDENCE) & (body.normals @ up > -STEEPEST_CLIMB)), SEEDS
    )
    centres, normals = body.points[seeds].astype(float), body.normals[seeds].astype(float)
    radius = cup.diameter / 2 + RIM_MARGIN_M
    for _ in range(2):  # the second time in the plane that the first found, since one point's normal is noisy
        across = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)]))
        tangents = np.stack([across, np.cross(normals, across)], 1)
        lips = centres[:, None] + radius * CIRCLE @ tangents
        nearest = body.tree.query(lips, NEIGHBOURS)[1]
        offsets = body.points[nearest] - lips[:, :, None]
        heights = np.einsum("ijkl,il->ijk", offsets, normals)
        gaps = np.linalg.norm(offsets - heights[..., None] * normals[:, None, None], axis=3).min(2).max(1)
        level, slopes = heights.mean((1, 2)), 2 * heights.mean(2) @ CIRCLE / len(CIRCLE)
        leaks = np.abs(heights.mean(2) - level[:, None] - slopes @ CIRCLE.T).max(1) / (GIVE * cup.diameter)
        centres = centres + level[:, None] * normals
        normals = unit(normals - np.einsum("ij,ijk->ik", slopes / radius, tangents))
    seals = (leaks < 1) & (gaps < WIDEST_GAP_M) & (normals @ up > -STEEPEST_CLIMB)
    seals &= body.confidence[nearest].mean((1, 2)) >= LEAST_CONFIDENCE
    poses = [
        rigid(axes_about(-normal, (0, 1, 0)), at) for normal, at in zip(normals[seals], centres[seals], strict=True)
    ]
    return np.reshape(poses, (-1, 4, 4)), leaks[seals]
