"""For each step of a plan, a grasp that holds the piece both where it lies and on its way into place."""

from typing import NamedTuple

import numpy as np

from ff_ros.assembly.robot.site import UP, lowest
from ff_ros.assembly.robot.tracking import Piece
from ff_ros.assembly.robot.workbench import Status
from ff_ros.grasping import Gripper
from ff_ros.grasping.body import Body
from ff_ros.grasping.candidates import square_candidates
from ff_ros.grasping.clearance import LEAST_CLEARANCE_M, above_planes
from ff_ros.grasping.scene import Obstacles
from ff_ros.grasping.trials import Trials, try_poses

APPROACH_M = 0.06  # the length of the straight move into place
_SWEEP = np.linspace(0, APPROACH_M, 13)
_INFERRED_CONFIDENCE = 0.7
_TRIED = 200  # grasps that hold
_LIFTED_M = 0.02
_NO_POINTS = np.zeros((0, 3))


class Hold(NamedTuple):
    pose: np.ndarray  # the piece's frame from the grasp's
    width: float


class StepGrasps:
    """Grasps are kept in the pieces' frames, and planned again once something has been moved and put down."""

    def __init__(self) -> None:
        self._holds: dict[str, Hold | str] = {}
        self._planned_for: tuple = ()
        self._poses: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def update(self, status: Status, gripper: Gripper, min_change: float) -> dict[str, Hold | str]:
        """For each piece that has yet to move: its grasp, or why it has none."""
        pieces = status.pieces
        wanted = [step.name for step in status.steps if step.approach is not None and step.name not in status.done]
        poses = {name: (piece.pose, piece.goal) for name, piece in pieces.items()}
        situation = status.assembly, gripper, [step.name for step in status.steps]
        is_stale = situation != self._planned_for or not set(wanted) <= self._holds.keys()
        if is_stale or (self._have_moved(pieces, poses, min_change) and not _is_carrying(status, wanted)):
            self._holds = {name: _hold(status, name, gripper) for name in wanted}
            self._planned_for, self._poses = situation, poses
        return {name: self._holds[name] for name in wanted}

    def _have_moved(self, pieces: dict[str, Piece], poses: dict[str, tuple], distance: float) -> bool:
        return any(
            pieces[name].shape.misfit(now, before) > distance
            for name, both in poses.items()
            for now, before in zip(both, self._poses[name], strict=True)
        )


def _is_carrying(status: Status, names: list[str]) -> bool:
    table, pieces = status.table, [status.pieces[name] for name in names]
    return table is not None and any(
        lowest(piece.shape.points, table.transformed(np.linalg.inv(piece.pose))) > _LIFTED_M for piece in pieces
    )


def _hold(status: Status, name: str, gripper: Gripper) -> Hold | str:
    """A finger on the break would strike the neighbour there, so a grasp that clears the neighbours leaves it free."""
    piece, table, order = status.pieces[name], status.table, [step.name for step in status.steps]
    planes, up = ([table], table.normal) if table else ([], UP)
    before = set(order[: order.index(name)]) | status.done
    around = {
        other: _body(found, found.goal if other in before else found.pose).as_obstacle
        for other, found in status.pieces.items()
        if other != name and found.shape.is_usable
    }
    group = status.assembly.groups[status.assembly.placements[name].group]
    placed = np.concatenate([_NO_POINTS, *(around[other] for other in group if other in before)])
    approach = status.steps[order.index(name)].approach
    assert approach is not None
    # The hand comes along the approach, which is the same as its obstacles coming the other way.
    swept = np.concatenate([placed + distance * approach for distance in _SWEEP])

    lying, in_place = _body(piece, piece.pose), _body(piece, piece.goal)
    candidates = square_candidates(lying, gripper, up)
    poses = candidates.poses[np.argsort(np.linalg.norm(candidates.contacts - lying.centre, axis=1), kind="stable")]
    motion = piece.goal @ np.linalg.inv(piece.pose)

    def tried(poses: np.ndarray, body: Body, points: np.ndarray, most: int, planning: bool) -> Trials:
        return try_poses(poses, body, gripper, Obstacles(points, _NO_POINTS, planes, []), most, planning)

    others = np.concatenate([_NO_POINTS, *around.values()])
    poses = poses[above_planes(poses, gripper, planes) >= LEAST_CLEARANCE_M]
    is_above = above_planes(motion @ poses, gripper, planes) >= LEAST_CLEARANCE_M
    picks = tried(poses[is_above], lying, others, _TRIED, True)
    places = tried(motion @ picks.poses, in_place, swept, _TRIED // 10, False)
    if len(places.index):
        best = places.index[np.minimum(places.clearance, picks.clearance[places.index]).argmax()]
        return Hold(np.linalg.inv(piece.pose) @ picks.poses[best], float(picks.width[best]))
    if len(picks.index) or len(tried(poses, lying, others, 1, True).index):
        return "it needs another grip: no grasp on it as it lies clears the table and the placed pieces at its goal"
    return "the hand cannot grasp it where it lies"


def _body(piece: Piece, pose: np.ndarray) -> Body:
    shape = piece.shape
    points, normals = shape.points @ pose[:3, :3].T + pose[:3, 3], shape.normals @ pose[:3, :3].T
    return Body(0, points, normals, np.where(shape.measured, 1.0, _INFERRED_CONFIDENCE))
