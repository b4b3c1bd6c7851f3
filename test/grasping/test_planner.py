from dataclasses import replace

import numpy as np
import pytest
import trimesh
from helpers import random_pose
from scipy import ndimage

from ff_ros import GRIPPERS, Frame, Grasp, Gripper, InputError, plan_grasps
from ff_ros.geometry.box import Box
from ff_ros.geometry.imaging.drawing import grid_mesh, joined, mesh_of_box
from ff_ros.geometry.imaging.raster import rasterise
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.transforms import apply, is_rigid, rigid, rotation_about_z
from ff_ros.geometry.vectors import read_rigid
from ff_ros.grasping import gripper_of
from ff_ros.grasping.body import body_of_mesh, doubting_the_unseen
from ff_ros.grasping.clearance import box_rows, enters_box, hand_of
from ff_ros.grasping.planner import NOTHING, plan_in_scene
from ff_ros.grasping.scene import Scene
from ff_ros.grasping.trials import try_poses
from ff_ros.grasping.view import view_of
from ff_ros.simulation.tabletop import camera_of, orbit

HAND = Gripper(opening=0.085, finger=(0.02, 0.01, 0.06), palm=(0.06, 0.11, 0.04))
TABLE = Plane(np.array([0.0, 0, 1]), 0.0)


def block(key, size, at=(0, 0, 0)):
    """A body whose underside is centred on `at`."""
    box = trimesh.creation.box(size)
    return body_of_mesh(key, Mesh(box.vertices + np.add(at, (0, 0, size[2] / 2)), box.faces))


def plan(bodies, boxes=(), gripper=HAND):
    return plan_in_scene(Scene(bodies, TABLE, boxes), gripper, {body.id for body in bodies})


def standing(size, x=0.0, y=0.0):
    return Box(rigid(np.eye(3), (x, y, size[2] / 2)), np.array(size))


def filmed(target, others, elevation_deg):
    """Boxes on a table, seen from -x. Only the target is labelled. Also gives each pixel's box, counted from 1."""
    meshes = [grid_mesh(1.0, 20), *map(mesh_of_box, [target, *others])]
    whole, pose = joined(meshes), orbit(0, 0.7, np.radians(elevation_deg))
    numbers = np.repeat(np.arange(len(meshes)), [len(mesh.vertices) for mesh in meshes])
    depth, shown = rasterise(apply(np.linalg.inv(pose), whole.vertices), whole.faces, camera_of(), numbers[:, None])
    shown = np.rint(shown[..., 0])
    return Frame(depth, camera_of(), labels=(shown == 1).astype(np.uint8), world_from_sensor=pose), shown


def touches(grasps, box, gripper=HAND):
    return any(box.contains(hand_points(grasp, gripper)).any() for grasp in grasps)


def hand_points(grasp, gripper):
    """Throughout the open hand, all along its approach."""
    rng = np.random.default_rng(0)
    points = np.concatenate([apply(box.pose, rng.uniform(-0.5, 0.5, (600, 3)) * box.size) for box in gripper.boxes()])
    backed = points - rng.uniform(0, 0.1, (len(points), 1)) * (0, 0, 1)
    return apply(grasp.pose, np.concatenate([points, backed]))


@pytest.mark.parametrize("gripper", [HAND, *GRIPPERS.values()])
def test_grasps_on_completed_shapes_keep_clear_of_the_true_scene(pipeline, frame, scene, gripper):
    result = pipeline.complete(frame)
    grasps = plan_grasps(result, gripper)
    assert len({grasp.object_id for grasp in grasps}) >= 3
    assert [grasp.score for grasp in grasps] == sorted((grasp.score for grasp in grasps), reverse=True)
    for grasp in grasps[:10]:
        points = hand_points(grasp, gripper)
        assert is_rigid(grasp.pose)
        assert points[:, 2].min() > 0
        assert min(placed.distance(points).min() for placed in scene.objects) > -0.001
        assert not any(box.contains(points).any() for box in result.unknown)
    assert {grasp.object_id for grasp in plan_grasps(result, gripper, grasps[-1].object_id)} == {grasps[-1].object_id}


def test_a_bar_is_taken_from_above_across_its_middle():
    best = plan([block(1, (0.2, 0.04, 0.04))])[0]
    assert best.width == pytest.approx(0.04, abs=0.001)
    assert np.allclose(np.abs(best.pose[:3, :3]), np.eye(3), atol=0.05)
    assert best.pose[2, 2] < 0
    assert np.abs(best.pose[:2, 3]).max() < 0.01


def test_what_is_too_wide_has_no_grasp():
    assert plan([block(1, (0.1, 0.1, 0.1))]) == []


def test_neighbours_background_and_unknown_regions_each_turn_the_hand(pipeline):
    cube, wall = block(1, (0.05, 0.05, 0.05)), ((0.2, 0.02, 0.05), (0, 0.042, 0))
    region = Box(rigid(np.eye(3), (0, 0.042, 0.025)), np.array(wall[0]))
    measured = plan_grasps(pipeline.complete(filmed(standing((0.05, 0.05, 0.05)), [region], 60)[0]), HAND)
    for grasps in plan([cube, block(2, *wall)]), measured, plan([cube], boxes=[region]):
        on_cube = [grasp for grasp in grasps if grasp.object_id == 1]
        assert abs(on_cube[0].pose[0, 1]) > 0.95
        assert not any(region.contains(hand_points(grasp, HAND)).any() for grasp in on_cube)


def test_the_hand_keeps_out_of_the_space_that_the_background_hides(pipeline):
    screen, hidden = standing((0.01, 0.4, 0.08), -0.08), standing((0.06, 0.02, 0.03), 0, 0.045)
    frame, shown = filmed(standing((0.09, 0.04, 0.075)), [screen, hidden], 20)
    assert not (shown == 3).any()
    grasps = plan_grasps(pipeline.complete(frame), HAND)
    assert grasps and not touches(grasps, hidden)


def test_a_wall_that_gives_depth_only_at_its_rim_is_avoided_below_it(pipeline):
    wall = standing((0.5, 0.01, 0.2), 0, 0.1)
    frame, _ = filmed(standing((0.12, 0.04, 0.04)), [wall], 89)
    heights = apply(frame.world_from_optical, frame.points)[..., 2]
    on_its_side = (frame.labels == 0) & (heights > 0.001) & (heights < 0.199)
    result = pipeline.complete(replace(frame, depth=frame.depth * ~on_its_side))
    assert not touches(plan_grasps(replace(result, unknown=[]), GRIPPERS["franka_hand"]), wall, GRIPPERS["franka_hand"])


def test_a_grasp_scores_less_if_the_body_may_reach_into_missing_depth_at_its_edge(pipeline):
    frame, _ = filmed(standing((0.12, 0.078, 0.06)), [], 89)
    is_lost = ndimage.binary_dilation(frame.labels, iterations=5) & (frame.labels == 0)
    views = (view_of(pipeline.complete(replace(frame, depth=frame.depth * kept))) for kept in (True, ~is_lost))
    whole, holed = (plan([doubting_the_unseen(block(1, (0.12, 0.078, 0.06)), view)])[0] for view in views)
    assert holed.risks["no_margin"] > whole.risks["no_margin"] + 0.3
    assert holed.score < whole.score


@pytest.mark.parametrize(
    ("radius", "tips_z", "holds"), [(0.005, -0.01, True), (0.03, -0.01, True), (0.03, 0.02, False)]
)
def test_fingers_hold_a_rod_of_any_thickness_across_its_middle_and_not_above_it(radius, tips_z, holds):
    rod = trimesh.creation.cylinder(radius, segment=[(-0.05, 0, 0), (0.05, 0, 0)], sections=64)
    body, pose = body_of_mesh(1, Mesh(rod.vertices, rod.faces)), rigid(np.diag([1.0, -1, -1]), (0, 0, tips_z))
    assert len(try_poses(pose[None], body, HAND, NOTHING, 1, planning=False).index) == holds


def test_between_two_walls_the_hand_turns_within_the_friction_cone():
    hand, walls = GRIPPERS["franka_hand"], [standing((0.5, 0.01, 0.1), 0, y) for y in (-0.055, 0.055)]
    cube = mesh_of_box(Box(rigid(rotation_about_z(np.radians(15)), (0, 0, 0.015)), np.full(3, 0.03)))
    grasps = plan([body_of_mesh(1, cube)], walls, hand)
    assert grasps and not any(touches(grasps, wall, hand) for wall in walls)
    assert abs(grasps[0].pose[1, 1]) < np.sin(np.radians(10))


def test_on_a_shelf_the_hand_comes_from_the_side_between_the_boards():
    boards = [Box(rigid(np.eye(3), (0, 0, top - 0.01)), np.array([0.3, 1, 0.02])) for top in (0.5, 0.7)]
    scene = Scene([block(1, (0.05, 0.05, 0.14), (0, 0, 0.5))], TABLE, slabs=boards)
    grasps = plan_in_scene(scene, HAND, {1})
    assert grasps
    assert not any(board.contains(hand_points(grasp, HAND)).any() for grasp in grasps for board in boards)


def test_a_body_with_another_on_top_comes_later():
    grasps = plan([block(1, (0.25, 0.04, 0.04)), block(2, (0.03, 0.03, 0.02), (0.09, 0, 0.04))])
    order = [grasp.object_id for grasp in grasps]
    assert set(order) == {1, 2}
    assert order == sorted(order, reverse=True)


def test_a_grasp_that_holds_on_every_plausible_shape_is_preferred():
    cube = block(1, (0.05, 0.05, 0.05))
    for axis, size in (0, (0.05, 0.12, 0.05)), (1, (0.12, 0.05, 0.05)):
        assert abs(plan([replace(cube, samples=(block(1, size),))])[0].pose[axis, 1]) > 0.95


def test_no_hand_that_enters_a_box_is_called_clear_of_it():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(100):
        grasp = Grasp(1, random_pose(rng), 0.05, 1.0)
        box = Box(grasp.pose @ rigid(random_pose(rng)[:3, :3], rng.normal(0, 0.08, 3)), rng.uniform(0.01, 0.2, 3))
        grasp_from_world = read_rigid(np.linalg.inv(grasp.pose)[None], 0)
        verdicts.append(not enters_box(grasp_from_world, hand_of(HAND, 0.003).solids, box_rows([box]), 0.003))
        assert not (verdicts[-1] and box.contains(hand_points(grasp, HAND)).any())
    assert 10 < sum(verdicts) < 90


def test_the_gripper_setting_takes_a_preset_or_sizes():
    assert gripper_of("0.085, 0.02 0.01 0.06, 0.06 0.11 0.04") == HAND
    with pytest.raises(InputError, match="franka_hand or robotiq_2f_85"):
        gripper_of("panda")
    with pytest.raises(InputError, match="in metres"):
        gripper_of("85 20 10 60 60 110 40")
