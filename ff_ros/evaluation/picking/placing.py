"""Pick and place with a camera on the wrist: survey, look closely, grasp, carry, and put down."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ff_ros.evaluation.grasping import hull_of, scene_by_method
from ff_ros.evaluation.picking.clearing import Attempt, Progress, pickable
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.points import bounds
from ff_ros.geometry.transforms import apply, rigid, rotation_about_z, shift
from ff_ros.grasping import Grasp, Placement, Tool
from ff_ros.grasping.placing.planner import placements_in
from ff_ros.grasping.planner import plan_in_scene
from ff_ros.pipeline import Pipeline
from ff_ros.result import Result, SceneObject
from ff_ros.simulation.picking.cell import Cell, Outcome
from ff_ros.simulation.picking.wrist import WristCamera, looking_at

SURVEY_M, CLOSE_LOOK_M = 0.6, 0.25  # from the camera to the table, and to the top of the chosen object
SURVEY_AIM = np.array([-0.1, 0, 0])  # short of the table's middle, since the fingers hide the image's near edge
SURVEY_SWAY = 0.5  # radians about the table. From one place, the fingers would always hide the same things
CARRY_HEIGHT_M = 0.15
PLACED_WITHIN_M = 0.005


class _Move(NamedTuple):
    grasp: Grasp
    placement: Placement
    mesh: Mesh  # the object, as the planner believed it


class _Robot:
    """Feeds the pipeline while the hand moves."""

    def __init__(self, cell: Cell, pipeline: Pipeline, hand: np.ndarray, rng: Generator) -> None:
        self._cell, self._pipeline, self._camera, self._hand = cell, pipeline, WristCamera(cell, rng), hand

    def go(self, goal: np.ndarray, held: int = 0) -> Result:
        for frame, hand in self._camera.move(self._hand, goal):
            if held:
                self._pipeline.hold(held, hand)
            result = self._pipeline.update(frame)
        self._hand = goal
        return result

    def look_closely(self, found: SceneObject, elevation_deg: float, both_sides: bool) -> tuple[Result, np.ndarray]:
        """Also gives the motion that takes the calibration's error out of that result, as far as it is known.

        Half a turn of the wrist reverses that error, so the object is truly halfway between where the two looks put it.
        """
        top = np.append(found.box.pose[:2, 3], found.mesh.vertices[:, 2].max())
        view = looking_at(top, CLOSE_LOOK_M, elevation_deg)
        first = self.go(view)
        if not both_sides:
            return first, np.eye(4)
        second = self.go(shift(*top) @ rigid(rotation_about_z(np.pi)) @ shift(*-top) @ view)
        before, after = (_object_in(result, found.id) for result in (first, second))
        if before is None or after is None:
            return second, np.eye(4)
        middle = before.shape.completion.box.pose[:3, 3]  # the box itself moves when the shape grows
        x, y, _ = (apply(before.shape.pose, middle) - apply(after.shape.pose, middle)) / 2
        return second, shift(x, y, 0)

    def carry_out(self, move: _Move, correction: np.ndarray) -> Outcome:
        cell, pipeline, object_id = self._cell, self._pipeline, move.grasp.object_id
        grasp, release = correction @ move.grasp.pose, move.placement.release
        assert release is not None
        outcome = cell.lift(grasp)
        self._leave(grasp)
        if outcome != "lifted":
            cell.take_away([])
            return outcome
        key = cell.held[0]
        pipeline.hold(object_id, move.grasp.pose)
        self.go(shift(0, 0, CARRY_HEIGHT_M) @ release, object_id)
        cell.put_down(release)
        pipeline.hold(object_id, release)
        pipeline.release(object_id)
        self._leave(release)
        error = _middle_of(cell.meshes()[key]) - _middle_of(move.mesh.transformed(move.placement.motion))
        cell.take_away([key])
        return "lifted" if np.linalg.norm(error) < PLACED_WITHIN_M else "misplaced"

    def _leave(self, pose: np.ndarray) -> None:
        self._hand = shift(0, 0, CARRY_HEIGHT_M) @ pose
        self._camera.pause()


def pick_and_place(
    cell: Cell,
    pipeline: Pipeline,
    gripper: Tool,
    method: str,
    elevation_deg: float,
    rng: Generator,
    both_sides: bool = True,
) -> Iterator[Attempt]:
    """One world lasts for the whole cell. Each object is taken away once it has been placed."""
    pipeline.reset()
    survey = looking_at(SURVEY_AIM, SURVEY_M, elevation_deg)
    robot, progress = _Robot(cell, pipeline, survey, rng), Progress(cell)
    looked_at: list[int] = []  # so that one object without a move does not hold up the others
    while progress.next_look():
        result = robot.go(rigid(rotation_about_z(rng.uniform(-SURVEY_SWAY, SURVEY_SWAY))) @ survey)
        grasps = progress.untried(plan_in_scene(scene_by_method(result, method), gripper, pickable(result)))
        ids = [grasp.object_id for grasp in grasps] + sorted(pickable(result))  # a close look may find a grasp
        if (chosen := _object_in(result, min(ids, key=looked_at.count, default=0))) is None:
            continue
        looked_at.append(chosen.id)
        result, correction = robot.look_closely(chosen, elevation_deg, both_sides)
        if move := _best_move(result, chosen.id, gripper, method, progress):
            yield progress.record(move.grasp, robot.carry_out(move, correction))


def _best_move(result: Result, object_id: int, gripper: Tool, method: str, progress: Progress) -> _Move | None:
    if (found := _object_in(result, object_id)) is None:
        return None
    scene, mesh = scene_by_method(result, method), found.mesh if method == "completed" else hull_of(found, result)
    for grasp in progress.untried(plan_in_scene(scene, gripper, pickable(result) & {object_id})):
        if placements := placements_in(scene, result, object_id, None, grasp, mesh):
            return _Move(grasp, placements[0], mesh)
    return None


def _object_in(result: Result, object_id: int) -> SceneObject | None:
    return next((found for found in result.objects if found.id == object_id), None)


def _middle_of(mesh: Mesh) -> np.ndarray:
    """Of its bounds. The height is over its own lowest point, since both plan and truth stand on the table."""
    low, high = bounds(mesh.vertices)
    return (low + high) / 2 - (0, 0, low[2])
