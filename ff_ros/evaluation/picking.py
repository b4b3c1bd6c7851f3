"""Clearing a simulated cell in a closed loop: look, plan, pick, and look again."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ff_ros.evaluation.grasping import scene_by_method
from ff_ros.geometry.plane import Plane
from ff_ros.grasping import Grasp, Picks, Placement, Tool
from ff_ros.grasping.body import body_of_mesh
from ff_ros.grasping.placing.planner import placements_in
from ff_ros.grasping.planner import plan_in_scene
from ff_ros.grasping.scene import Scene
from ff_ros.pipeline import Pipeline
from ff_ros.result import Result
from ff_ros.simulation.picking.cell import Cell, Outcome
from ff_ros.simulation.tabletop import camera_of, orbit

CAMERA_DISTANCE_M = 0.85
ATTEMPTS_AN_OBJECT = 2
IDLE_LOOKS = 3  # in a row without a grasp, after which the cell is given up
RETRY_BEYOND_M = 0.015  # from a grasp that has failed
TABLE = Plane(np.array([0.0, 0, 1]), 0.0)


@dataclass(frozen=True)
class Attempt:
    grasp: Grasp
    outcome: Outcome


def clear(
    cell: Cell,
    pipeline: Pipeline,
    gripper: Tool,
    method: str,
    elevation_deg: float,
    rng: Generator,
    on_plan: Callable[[Cell, Result, Grasp], None] | None = None,
    place: bool = False,
) -> Iterator[Attempt]:
    """`method` is "truth", or one of `scene_by_method`. Each look is one frame, segmented from its depth alone.

    With `place`, only grasps that have a placement are tried, and each object is put there before it leaves.
    """
    eye = orbit(0, CAMERA_DISTANCE_M, np.radians(min(elevation_deg, 89.0)))
    failed: list[np.ndarray] = []
    attempts = idle_looks = 0
    while cell.present and idle_looks < IDLE_LOOKS and attempts < ATTEMPTS_AN_OBJECT * len(cell.layout.items):
        result = None if method == "truth" else pipeline.complete(cell.film(camera_of(), eye, rng))
        scene = _true_scene(cell) if result is None else scene_by_method(result, method)
        ids = {body.id for body in scene.bodies}
        if result:
            picks = Picks(result)
            ids = {found.id for found in result.objects if not picks.why_no_target(found)}
        grasps = plan_in_scene(scene, gripper, ids)
        untried = (
            each for each in grasps if all(np.linalg.norm(each.pose[:3, 3] - at) > RETRY_BEYOND_M for at in failed)
        )
        moves = _with_placements(untried, scene, result) if place and result else ((grasp, None) for grasp in untried)
        grasp, placement = next(moves, (None, None))
        if grasp is None:
            idle_looks += 1
            continue
        if on_plan and result:
            on_plan(cell, result, grasp)
        outcome = cell.pick(grasp.pose, placement)
        if outcome in ("crashed", "dropped"):
            failed.append(grasp.pose[:3, 3])
        attempts += 1
        idle_looks = 0
        yield Attempt(grasp, outcome)


def _with_placements(grasps: Iterable[Grasp], scene: Scene, result: Result) -> Iterator[tuple[Grasp, Placement]]:
    for grasp in grasps:
        for placement in placements_in(scene, result, grasp.object_id, None, grasp)[:1]:
            yield grasp, placement


def _true_scene(cell: Cell) -> Scene:
    bodies = [body_of_mesh(key, mesh) for key, mesh in cell.meshes().items()]
    return Scene(bodies, TABLE, cell.layout.walls)
