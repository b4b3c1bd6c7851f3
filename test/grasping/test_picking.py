import json

import numpy as np
import pytest
import trimesh

from ff_ros import GRIPPERS, Grasp, SuctionCup
from ff_ros.cli.main import main
from ff_ros.evaluation.grasping import grasp_scores
from ff_ros.evaluation.picking.clearing import Attempt
from ff_ros.evaluation.picking.scoring import fitted
from ff_ros.geometry.box import Box
from ff_ros.geometry.camera import Camera
from ff_ros.geometry.imaging.drawing import mesh_of_box
from ff_ros.geometry.imaging.raster import rasterise
from ff_ros.geometry.transforms import apply, rigid
from ff_ros.grasping.grasp import ScoreModel
from ff_ros.io.files.frames import write_frame
from ff_ros.simulation.picking.cell import Cell
from ff_ros.simulation.picking.layouts import Item, Layout

DOWN = np.diag([1.0, -1, -1])


@pytest.mark.parametrize(
    ("tips", "outcome"),
    [((0, 0, 0.02), "lifted"), ((0, 0, 0.06), "dropped"), ((0, 0.03, 0.02), "crashed"), ((0.2, 0, -0.005), "crashed")],
)
def test_the_physics_tells_a_good_grasp_from_bad_ones(tips, outcome):
    pytest.importorskip("mujoco", reason="needs mujoco")
    cube = Item(mesh_of_box(Box(np.eye(4), np.full(3, 0.05))))
    cell = Cell(Layout([cube], [rigid(np.eye(3), (0, 0, 0.025))], [], ()), GRIPPERS["franka_hand"])
    assert cell.pick(rigid(DOWN, tips)) == outcome
    assert cell.present == ([] if outcome == "lifted" else [0])


def benchmarked(tmp_path, *flags):
    pytest.importorskip("mujoco", reason="needs mujoco")
    trimesh.creation.box((0.05, 0.12, 0.08)).export(tmp_path / "box.stl")
    trimesh.creation.cylinder(0.03, 0.1).export(tmp_path / "can.ply")
    flags = ["--scenes", "1", "--layouts", "table", "--shapes", "completed", *flags]
    assert main(["bench", "pick", "--meshes", str(tmp_path), *flags, "--json", str(tmp_path / "figures.json")]) == 0
    return json.loads((tmp_path / "figures.json").read_text())


def test_a_table_is_cleared_from_depth_alone(tmp_path):
    (row,) = benchmarked(tmp_path, "--elevations", "30")
    assert (row["cleared"], row["crashed"]) == (6, 0)


def test_a_miscalibrated_wrist_camera_puts_things_where_it_planned(tmp_path, monkeypatch):
    monkeypatch.setattr("ff_ros.simulation.picking.layouts.OBJECTS", 2)
    (row,) = benchmarked(tmp_path, "--elevations", "70", "--place")
    assert (row["cleared"], row["crashed"], row["misplaced"]) == (2, 0, 0)


def test_grasps_succeed_about_as_often_as_their_scores_say(tmp_path):
    rows = benchmarked(tmp_path, "--elevations", "45", "--scores")
    assert sum(row["trials"] for row in rows) >= 10
    assert abs(sum(row["trials"] * (row["score"] - row["succeeded"]) for row in rows)) < 2


def test_the_fit_finds_the_weights_that_the_outcomes_follow():
    rng, truth = np.random.default_rng(0), ScoreModel(3.0, {"a": 4.0, "b": 0.5})
    attempts = []
    for a, b in rng.random((3000, 2)):
        outcome = "lifted" if rng.random() < truth.probability({"a": a, "b": b}) else "dropped"
        attempts.append(Attempt(Grasp(1, np.eye(4), 0, 0, risks={"a": a, "b": b}), outcome))
    model = fitted(attempts)
    assert (model.intercept, *model.weights.values()) == pytest.approx((3, 4, 0.5), abs=0.4)


def test_grasps_hold_on_the_truth_more_often_with_completion(pipeline, frame, scene):
    result = pipeline.complete(frame)
    meshes = {key: placed.mesh() for key, placed in enumerate(scene.objects, 1)}
    scores = list(grasp_scores(result, meshes, {found.id: found for found in result.objects}))
    ours, observed = ([row for name, row in scores if name == method] for method in ("completed", "observed"))
    assert np.mean([row["failed"] for row in ours]) < np.mean([row["failed"] for row in observed])
    assert np.mean([row["failed_of_planned"] for row in ours if not row["no_grasp"]]) < 0.2


def test_complete_lists_grasps_in_the_sensor_frame_and_says_what_it_left_out(frame, scene, tmp_path, capsys):
    write_frame(tmp_path / "a", frame)
    command = ["complete", str(tmp_path / "a"), "--out", str(tmp_path / "out"), "--sequence"]
    assert main([*command, "--gripper", "robotiq_2f_85", "--max-objects", "3"]) == 0
    listing = json.loads((tmp_path / "out/a/objects.json").read_text())
    pose = frame.world_from_sensor @ listing["grasps"][0]["pose"]
    assert min(placed.distance(pose[None, :3, 3])[0] for placed in scene.objects) < 0.01
    assert listing["left_out"] == {"max_objects": 2}
    assert main([*command, "--max-range", "0.2"]) == 0
    assert "0 objects" in (printed := capsys.readouterr().out)
    assert "2 left out by max_objects" in printed
    assert "5 farther than max_range" in printed


def test_a_slanted_triangle_is_drawn_at_its_true_depth_and_values():
    corners, camera = np.array([(-1, -1, 1.0), (2, -1, 3), (0, 2, 2)]), Camera(40, 30, 40.0, 40.0, 20.0, 15.0)
    depth, values = rasterise(corners, np.array([[0, 1, 2]]), camera, corners)
    assert (depth > 0).mean() > 0.8
    assert np.allclose(values, camera.unproject(depth), atol=1e-5)


def test_a_box_is_wound_outward():
    pose = rigid(DOWN, (1, 2, 3))
    mesh = mesh_of_box(Box(pose, np.array([1.0, 2, 3])))
    assert trimesh.Trimesh(apply(np.linalg.inv(pose), mesh.vertices), mesh.faces).volume == pytest.approx(6)


@pytest.mark.parametrize(("x", "outcome"), [(0, "lifted"), (0.02, "dropped")])
def test_a_cup_holds_on_a_face_and_not_over_its_edge(x, outcome):
    pytest.importorskip("mujoco", reason="needs mujoco")
    cube = Item(mesh_of_box(Box(np.eye(4), np.full(3, 0.05))))
    cell = Cell(Layout([cube], [rigid(np.eye(3), (0, 0, 0.025))], [], ()), SuctionCup(0.02))
    assert cell.pick(rigid(DOWN, (x, 0, 0.05))) == outcome
