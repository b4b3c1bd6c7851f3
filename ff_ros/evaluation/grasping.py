"""One planner on our shapes and on the baselines', and whether its grasps would hold on the true shapes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.evaluation.baselines import hull
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.points import at_most
from ff_ros.grasping import GRIPPERS
from ff_ros.grasping.body import Body, body_of_mesh, doubting_the_unseen
from ff_ros.grasping.planner import plan_in_scene
from ff_ros.grasping.scene import Scene, scene_of
from ff_ros.grasping.trials import try_poses
from ff_ros.result import Result, SceneObject

METHODS = ("completed", "hull", "observed")
GRIPPER = GRIPPERS["franka_hand"]
GRASPS_SCORED = 5  # the best, of each object
NORMAL_NEIGHBOURS = 16
HULL_CONFIDENCE = 0.99  # a guess, so that its back gets the same room as ours
HAND_REACH_M = 0.4


def scene_by_method(result: Result, method: str) -> Scene:
    """What the planner is given: our shapes, the hull of each object's measured points, or those points alone."""
    scene = scene_of(result)
    if method == "completed":
        return scene
    view, bodies = scene.view, []
    assert view is not None
    for found in result.objects:
        seen = found.cloud.points[found.cloud.measured]
        if method == "hull":
            body = body_of_mesh(found.id, hull_of(found, result), HULL_CONFIDENCE)
            bodies.append(doubting_the_unseen(body, view))
        else:
            bodies.append(Body(found.id, seen, _estimated_normals(seen, view.sensor), np.ones(len(seen))))
    bodies += scene.bodies[len(bodies) :]  # those out of sight are only obstacles
    return replace(scene, bodies=bodies, objects=())


def hull_of(found: SceneObject, result: Result) -> Mesh:
    return hull(at_most(found.cloud.points[found.cloud.measured], 4000), result.support)


def grasp_scores(
    result: Result, meshes: Mapping[int, Mesh], pairs: Mapping[int, SceneObject | None]
) -> Iterator[tuple[str, dict[str, float]]]:
    """Each method's figures on each object that has a grasp on the truth. Finding none on such an object fails."""
    bodies = [body_of_mesh(key, mesh) for key, mesh in meshes.items()]
    truth = Scene(bodies, result.support)
    scenes = {method: scene_by_method(result, method) for method in METHODS}
    for body in bodies:
        found = pairs.get(body.id)
        if found is None or not plan_in_scene(truth, GRIPPER, {body.id}):
            continue
        obstacles = truth.obstacles_around(body, HAND_REACH_M)
        for method, scene in scenes.items():
            poses = np.array([grasp.pose for grasp in plan_in_scene(scene, GRIPPER, {found.id})[:GRASPS_SCORED]])
            if not len(poses):
                yield method, {"failed": 1.0, "no_grasp": 1.0}
                continue
            held = try_poses(poses, body, GRIPPER, obstacles, len(poses), planning=False)
            failed = 1 - len(held.index) / len(poses)
            yield method, {"failed": failed, "no_grasp": 0.0, "failed_of_planned": failed}


def _estimated_normals(points: np.ndarray, sensor: np.ndarray) -> np.ndarray:
    """What a planner does with a bare cloud: local planes, turned to the sensor."""
    nearest = cKDTree(points).query(points, min(NORMAL_NEIGHBOURS, len(points)))[1]
    near = points[nearest.reshape(len(points), -1)]
    near = near - near.mean(1, keepdims=True)
    normals = np.linalg.eigh(near.transpose(0, 2, 1) @ near)[1][..., 0]
    return normals * np.sign(((sensor - points) * normals).sum(1, keepdims=True))
