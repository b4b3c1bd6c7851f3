"""Clearing a simulated cell under a fixed camera: look, plan, pick, and look again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ff_ros.evaluation.grasping import scene_by_method
from ff_ros.geometry.plane import Plane
from ff_ros.grasping import Grasp, Picks, Tool
from ff_ros.grasping.body import body_of_mesh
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


class Progress:
    """Remembers what has failed in a cell, and says when to give it up."""

    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._failed: list[np.ndarray] = []
        self._attempts = self._idle_looks = 0

    def next_look(self) -> bool:
        self._idle_looks += 1
        may_attempt = self._attempts < ATTEMPTS_AN_OBJECT * len(self._cell.layout.items)
        return bool(self._cell.present) and self._idle_looks <= IDLE_LOOKS and may_attempt

    def untried(self, grasps: list[Grasp]) -> list[Grasp]:
        failed = np.reshape(self._failed, (-1, 3))
        return [grasp for grasp in grasps if all(np.linalg.norm(failed - grasp.pose[:3, 3], axis=1) > RETRY_BEYOND_M)]

    def record(self, grasp: Grasp, outcome: Outcome) -> Attempt:
        if outcome in ("crashed", "dropped"):
            self._failed.append(grasp.pose[:3, 3])
        self._attempts += 1
        self._idle_looks = 0
        return Attempt(grasp, outcome)


def clear(
    cell: Cell,
    pipeline: Pipeline,
    gripper: Tool,
    method: str,
    elevation_deg: float,
    rng: Generator,
    on_plan: Callable[[Cell, Result, Grasp], None] | None = None,
) -> Iterator[Attempt]:
    """`method` is "truth", or one of `scene_by_method`."""
    progress = Progress(cell)
    while progress.next_look():
        if method == "truth":
            result, grasps = None, _true_grasps(cell, gripper)
        else:
            result = look(cell, pipeline, elevation_deg, rng)
            grasps = plan_in_scene(scene_by_method(result, method), gripper, pickable(result))
        for grasp in progress.untried(grasps)[:1]:
            if on_plan and result:
                on_plan(cell, result, grasp)
            yield progress.record(grasp, cell.pick(grasp.pose))


def look(cell: Cell, pipeline: Pipeline, elevation_deg: float, rng: Generator) -> Result:
    """One frame that stands alone, segmented from its depth."""
    eye = orbit(0, CAMERA_DISTANCE_M, np.radians(min(elevation_deg, 89.0)))
    return pipeline.complete(cell.film(camera_of(), eye, rng))


def pickable(result: Result) -> set[int]:
    picks = Picks(result)
    return {found.id for found in result.objects if not picks.why_no_target(found)}


def _true_grasps(cell: Cell, gripper: Tool) -> list[Grasp]:
    bodies = [body_of_mesh(key, mesh) for key, mesh in cell.meshes().items()]
    return plan_in_scene(Scene(bodies, TABLE, cell.layout.walls), gripper, set(cell.present))
