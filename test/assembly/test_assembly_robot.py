"""Pieces on a table, as a camera's completed shapes: moved, hidden, turned over and put in place."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import cKDTree

from ff_ros.assembly import Fragment
from ff_ros.assembly.robot.site import UP, set_down, steadiest_up
from ff_ros.assembly.robot.workbench import Workbench
from ff_ros.assembly.settings import AssemblyNodeSettings
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.transforms import apply, rigid, rotation_about_z, rotation_of, shift
from ff_ros.grasping import GRIPPERS
from ff_ros.nodes.assembly.grasps import Hold, StepGrasps
from ff_ros.simulation.fractures.scans import broken_object

TABLE = Plane(UP, 0.7)
LENGTH_M = 0.15


class Cell:
    """The true poses of some pieces, and a workbench that is shown fresh, noisy samples of them."""

    def __init__(self, assembler, **settings):
        puzzle = broken_object(3, 24_000, seed=0)
        self.clouds = {str(k): (LENGTH_M * points, normals) for k, (points, normals) in enumerate(puzzle.clouds)}
        self.whole = {str(k): rigid(pose[:3, :3], LENGTH_M * pose[:3, 3]) for k, pose in enumerate(puzzle.poses)}
        self.poses = {
            name: set_down(points, steadiest_up(points), np.array([0.3 * int(name), 0, 0]), TABLE)
            for name, (points, _) in self.clouds.items()
        }
        self.settings, self.workbench = AssemblyNodeSettings(**settings), Workbench(assembler)
        self.rng, self.solves, self.lowest_seen = np.random.default_rng(0), 0, -0.95

    def view(self, names, instance):
        points = np.concatenate([apply(self.poses[name], self.clouds[name][0]) for name in names])
        normals = np.concatenate([self.clouds[name][1] @ self.poses[name][:3, :3].T for name in names])
        is_kept = self.rng.random(len(points)) < 0.4
        if len(names) > 1:  # their breaks are hidden
            gaps = cKDTree(np.hstack([points, 0.003 * normals])).query(np.hstack([points, -0.003 * normals]))[0]
            is_kept &= gaps > 0.003
        points, normals = points[is_kept] + self.rng.normal(0, 1e-4, (is_kept.sum(), 3)), normals[is_kept]
        return Fragment(instance, points, normals, measured=normals[:, 2] > self.lowest_seen)

    def look(self, instances=None, **options):
        """`instances` gives the pieces under each id."""
        views = [self.view(names, key) for key, names in (instances or {name: name for name in self.poses}).items()]
        self.status = self.workbench.update(views, self.settings, **options)
        self.solves += self.status.is_solved_anew
        return self.status

    def at_goal(self, name):
        """Its true pose, if a robot moved it as the plan says."""
        piece = self.status.pieces[name]
        return piece.goal @ np.linalg.inv(piece.pose) @ self.poses[name]

    def error(self):
        """The farthest that a point would then be from its place against the first piece."""
        first = self.at_goal("0") @ np.linalg.inv(self.whole["0"])
        return max(
            np.linalg.norm(apply(self.at_goal(name), points) - apply(first @ self.whole[name], points), axis=1).max()
            for name, (points, _) in self.clouds.items()
        )

    def move(self, name, rotation, translation):
        self.poses[name] = rigid(rotation @ self.poses[name][:3, :3], self.poses[name][:3, 3] + translation)

    def place(self, count):
        for step in self.status.steps[:count]:
            self.poses[step.name] = self.at_goal(step.name)


@pytest.fixture
def cell(assembler):
    cell = Cell(assembler)
    cell.look()
    return cell


def test_no_goal_or_approach_is_inside_the_table(cell):
    assert cell.status.table.offset == pytest.approx(TABLE.offset, abs=0.002) and cell.error() < 0.002
    heights = [
        TABLE.height(apply(cell.at_goal(step.name), cell.clouds[step.name][0])).min() for step in cell.status.steps
    ]
    assert min(heights) > -0.004 and heights[0] < 0.005
    assert all(step.approach is None or step.approach[2] <= 1e-9 for step in cell.status.steps)


def test_goals_follow_pieces_that_are_nudged_carried_turned_over_or_renumbered(cell):
    cell.place(1)
    base, second, _ = (step.name for step in cell.look().steps)
    for name, rotation, translation in [
        (base, rotation_about_z(0.1), (0.0045, 0, 0)),
        (base, rotation_about_z(0.5), (0, 0.1, 0)),
        (second, rotation_about_z(0.3), (0, 0.03, 0.1)),
        (second, rotation_of(np.array([3.0, 0, 0])), (0, 0, 0)),
    ]:
        cell.move(name, rotation, translation)
        assert cell.look().done == {base} and cell.error() < 0.002
        np.testing.assert_allclose(cell.at_goal(base), cell.poses[base], atol=1e-9)
    cell.move("0", rotation_about_z(2), (0, 0, 0))
    status = cell.look({"7": "0", "2": "1", "1": "2"})
    assert [piece.seen_as for piece in status.pieces.values()] == ["7", "2", "1"]
    assert cell.error() < 0.002 and cell.solves == 1


def test_a_hidden_piece_keeps_its_goal_and_its_pin_until_a_fresh_solve(assembler):
    cell = Cell(assembler, pin=("0 1",))
    goals = [piece.goal for piece in cell.look().pieces.values()]
    status = cell.look({"1": "1", "2": "2"})
    np.testing.assert_allclose([piece.goal for piece in status.pieces.values()], goals, atol=0.005)
    assert status.pieces["0"].seen_as is None and cell.solves == 1
    cell.settings = AssemblyNodeSettings()
    assert list(cell.look({"1": "1", "2": "2"}, afresh=True).pieces) == ["1", "2"]


@pytest.mark.parametrize("takes_id_of", [0, 1])
def test_a_placed_piece_is_done_and_keeps_its_name_within_its_neighbours_cloud(cell, takes_id_of):
    first, second, third = order = [step.name for step in cell.status.steps]
    cell.place(1)
    cell.look()
    cell.place(2)
    assert cell.look({order[takes_id_of]: first + second, third: third}).done == {first, second}
    cell.place(3)
    status = cell.look({"9": "012"})
    assert status.done == set(status.pieces) == set("012") and cell.solves == 1 and cell.error() < 0.002


def test_a_new_solve_does_not_move_what_has_been_built(assembler):
    cell = Cell(assembler, build_at=(0, 0.5, 0.7))
    base = cell.look().steps[0].name
    cell.place(1)
    assert cell.look().done == {base}
    cell.move(base, np.eye(3), (0.02, 0, 0))
    assert cell.look(afresh=True).done == {base} and cell.solves == 2 and cell.error() < 0.002


def test_a_piece_that_arrives_with_an_unknown_side_up_is_no_new_piece(cell):
    first, second, third = (step.name for step in cell.status.steps)
    cell.place(1)
    cell.look()
    cell.place(2)
    arrived = cell.view(second, "8")
    unknown = replace(arrived, points=0.7 * arrived.points + 0.3 * arrived.points.mean(0))
    status = cell.workbench.update([cell.view(first, first), cell.view(third, third), unknown], cell.settings)
    assert list(status.pieces) == ["0", "1", "2"] and second not in status.done and not status.is_solved_anew


def test_the_user_says_where_and_which_way_up(cell):
    largest = cell.status.assembly.groups[0][0]
    axis = cell.poses[largest][:3, :3] @ cell.whole[largest][2, :3]  # the vase's, in the frame that the piece was given
    cell.settings = AssemblyNodeSettings(build_at=(0, 0.5, 0.7), build_up=tuple(axis))
    status = cell.look()
    points = np.concatenate([apply(cell.at_goal(name), points) for name, (points, _) in cell.clouds.items()])
    assert points.mean(0)[:2] == pytest.approx((0, 0.5), abs=0.005) and not status.done and cell.solves == 1
    assert (points[:, 2].min(), points[:, 2].max()) == pytest.approx((0.7, 0.7 + LENGTH_M), abs=0.003)
    assert status.steps[0].approach == pytest.approx(-UP)


def test_a_piece_whose_break_is_unseen_is_named_and_joins_once_it_is_turned_over(assembler):
    cell = Cell(assembler)
    cell.lowest_seen, towards = -0.3, {"0": "1", "1": "0"}
    for name, other in towards.items():
        break_side = (np.linalg.inv(cell.whole[name]) @ cell.whole[other])[:3, 3] * (1 if name == "0" else -1)
        cell.poses[name] = set_down(cell.clouds[name][0], break_side, np.array([0.3 * int(name), 0, 0]), TABLE)
    both = {"0": "0", "1": "1"}
    assert "1" in cell.look(both).unseen
    before = cell.status.pieces["1"].shape.measured_area
    cell.look({"0": "0"})
    cell.move("1", rotation_of(np.array([np.pi, 0, 0])), (0, 0, 0))
    status = cell.look(both)
    assert len(status.assembly.groups) == 1 and not status.unseen
    assert status.pieces["1"].shape.measured_area > 1.2 * before  # it has kept its first side


def test_each_grasp_holds_its_piece_and_clears_the_table_and_what_is_placed(cell):
    gripper, grasps = replace(GRIPPERS["robotiq_2f_85"], opening=0.14), StepGrasps()
    holds = grasps.update(cell.status, gripper, 0.005)
    assert any(isinstance(hold, Hold) for hold in holds.values())
    placed = np.zeros((0, 3))
    for step in cell.status.steps:
        piece, hold = cell.status.pieces[step.name], holds.get(step.name)
        if isinstance(hold, Hold):
            for pose, others in [
                (piece.pose, placed),
                *((shift(*-back * step.approach) @ piece.goal, placed) for back in (0, 0.02, 0.05)),
            ]:
                for box in gripper.boxes():
                    corners = apply(
                        pose @ hold.pose @ box.pose, (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5) * box.size
                    )
                    inside = np.abs(apply(np.linalg.inv(pose @ hold.pose @ box.pose), others)) < box.size / 2
                    assert TABLE.height(corners).min() > -0.002 and not inside.all(1).any()
        placed = np.vstack([placed, apply(cell.at_goal(step.name), cell.clouds[step.name][0])])

    narrow = grasps.update(cell.status, replace(gripper, opening=0.002), 0.005)
    assert set(narrow.values()) == {"the hand cannot grasp it where it lies"}
