"""Shapes that real cells hold: packed rows, lids, thin parts, leaning things and gappy depth."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from helpers import best_f1, depth_only, surface
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from ff_ros import GRIPPERS, Pipeline, plan_grasps, read_frame
from ff_ros.completion.surface import _crossings
from ff_ros.evaluation.metrics import recall
from ff_ros.geometry.imaging.flying_pixels import without_flying_pixels
from ff_ros.geometry.imaging.gaps import without_gaps
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.transforms import look_at, rotation_about_z, shift
from ff_ros.grasping import Picks
from ff_ros.simulation.objects.meshes import shape_of_mesh
from ff_ros.simulation.objects.parts import ALONG, Part, rod
from ff_ros.simulation.objects.shapes import shape_of_parts
from ff_ros.simulation.scene import SUPPORT, Placed, Scene, stand
from ff_ros.simulation.sensor import around
from ff_ros.simulation.sequences import block
from ff_ros.simulation.tabletop import camera_of, film, orbit
from ff_ros.world.views import views_of

LEVEL = np.eye(3)
BOWL = shape_of_parts([Part((1, 1, 0.36), profile=1 - 0.45 * (1 - ALONG) ** 2, wall=0.06)], 0.16)


@pytest.mark.parametrize("gap", [0.004, 0.008])
def test_packed_cartons_keep_their_width(pipeline, gap):
    carton = block(0.092, 0.176, 0.045)
    placed = [stand(carton, x * (0.092 + gap), y * (0.176 + gap), LEVEL) for x in (-0.5, 0.5) for y in (-0.5, 0.5)]
    result = pipeline.complete(film(Scene(placed), orbit(0, 0.8, np.pi / 4), camera_of(), None))
    assert np.allclose([each.box.size for each in result.objects], (0.176, 0.092, 0.045), atol=0.012)


def test_a_box_seen_from_straight_above_reaches_the_table(pipeline):
    box = Scene([stand(block(0.16, 0.2, 0.1), 0, 0, rotation_about_z(0.3))])
    (found,) = pipeline.complete(
        depth_only(frame := film(box, look_at((0, 0, 0.8), (0, 0, 0)), camera_of(), None))
    ).objects
    assert found.transformed(frame.world_from_sensor).mesh.vertices[:, 2].min() < 0.006


def test_a_leaning_box_gets_a_leaning_pose(pipeline):
    lean = Rotation.from_euler("y", 34, degrees=True).as_matrix()
    leaning = stand(block(0.15, 0.1, 0.039), 0, 0, rotation_about_z(2.6) @ lean)
    (found,) = pipeline.complete(film(Scene([leaning]), orbit(0), camera_of(), None)).objects
    assert np.allclose(found.box.size, (0.15, 0.1, 0.039), atol=0.015)
    assert found.box.pose[:3, 2] @ leaning.world_from_shape[:3, 2] > np.cos(np.radians(6))


def test_a_bowl_with_a_box_on_it_keeps_its_wall(pipeline):
    bowl = stand(BOWL, 0, 0, LEVEL)
    box = Placed(block(0.09, 0.2, 0.04), shift(0.02, 0, 0.078))
    found = pipeline.complete(film(Scene([bowl, box]), orbit(0), camera_of(), None)).objects[0]
    assert recall(surface(found.mesh), surface(bowl.mesh())) > 0.85


def test_a_bowl_with_depth_on_a_third_of_its_mask_is_a_bowl(pipeline):
    bowl = stand(BOWL, 0, 0, LEVEL)
    frame = film(Scene([bowl]), orbit(0), camera_of(), None)
    lost = (frame.labels > 0) & (np.arange(640) > 295)
    (found,) = pipeline.complete(replace(frame, depth=frame.depth * ~lost)).objects
    assert recall(surface(found.mesh), surface(bowl.mesh())) > 0.7


def test_thin_legs_are_kept_and_a_leak_is_not():
    legs = [rod((x, y, 0), (x, y, -1.4), 0.03) for x in (-0.8, 0.8) for y in (-0.8, 0.8)]
    table = stand(shape_of_parts([Part((1, 1, 0.05), corner=0.05), *legs], 0.25), 0, 0, rotation_about_z(0.5))
    frame = film(Scene([table]), orbit(0, 1.3, 0.35), camera_of(), None)
    (exact,) = views_of(frame, frame.labels, lambda _: None).values()
    assert len(exact.points) > 0.95 * np.count_nonzero(frame.labels)
    (leaky,) = views_of(frame, around(frame.labels, np.maximum), lambda _: SUPPORT).values()
    assert (table.distance(leaky.points) > 0.02).mean() < 0.02
    assert np.count_nonzero(leaky.points[:, 2] < 0.1) > 0.8 * np.count_nonzero(exact.points[:, 2] < 0.1)


@pytest.mark.parametrize("yaw", [0, 0.2, 0.5])
def test_a_box_that_shows_on_both_sides_of_a_post_is_completed_whole(pipeline, yaw):
    box = stand(block(0.08, 0.2, 0.08), 0, 0, rotation_about_z(yaw))
    scene = Scene([box, stand(block(0.04, 0.05, 0.25), -0.1, 0, LEVEL)])
    frame = film(scene, orbit(0), camera_of(), np.random.default_rng(0))
    found = pipeline.complete(replace(frame, labels=None)).objects
    assert len(found) == 2
    assert best_f1(found, box.mesh()) > 0.95


@pytest.mark.parametrize("zoom", [1.15, 1.57, 2])
def test_depth_with_a_grid_of_gaps_gives_the_dense_shapes_and_only_true_measurements(pipeline, frame, scene, zoom):
    kept = np.zeros(frame.depth.shape, bool)
    kept[np.ix_(*(np.arange(0, side - 1, zoom).round().astype(int) for side in kept.shape))] = True
    result = pipeline.complete(replace(frame, depth=frame.depth * kept, labels=None))
    assert len(result.objects) == 5
    assert np.mean([best_f1(result.objects, each.mesh()) for each in scene.objects]) > 0.9
    for view in result.views.values():
        assert kept[view.look_up(view.points).pixels].all()
    assert without_gaps(frame.depth) is frame.depth


@pytest.mark.parametrize(
    "mesh",
    [trimesh.creation.box((0.1,) * 3), trimesh.creation.box((0.2, 0.1, 0.05)), trimesh.creation.cylinder(0.04, 0.12)],
)
@pytest.mark.parametrize("underside", [True, False])
def test_a_closed_mesh_becomes_a_solid_shape(mesh, underside):
    faces = mesh.faces if underside else mesh.faces[mesh.face_normals[:, 2] > -0.9]
    solid = shape_of_mesh(Mesh(np.array(mesh.vertices), np.array(faces))).mesh()
    assert trimesh.Trimesh(solid.vertices, solid.faces).volume == pytest.approx(mesh.volume, rel=0.08)


def test_what_is_left_out_is_counted_and_an_empty_result_says_why(frame):
    pipeline = Pipeline(max_objects=2, device="cpu")
    assert pipeline.complete(frame).left_out == {"max_objects": 3}
    assert pipeline.complete(frame).why_empty == ""
    for change, reason in (
        ({"max_range": 0.3}, "5 farther than max_range"),
        ({"workspace": (5, 5, 5, 6, 6, 6)}, "5 outside"),
    ):
        pipeline.configure(pipeline.settings.model_copy(update={"max_range": 3} | change))
        assert pipeline.complete(frame).why_empty.startswith(reason)
    empty = depth_only(film(Scene([]), orbit(0), camera_of(), None))
    assert pipeline.complete(empty).why_empty == "nothing stands above the support"


def test_flying_pixels_are_not_published_and_do_not_enlarge_shapes(pipeline):
    box = stand(block(0.1, 0.05, 0.1), 0, 0, rotation_about_z(0.4))
    frame = film(Scene([box]), orbit(0), camera_of(), None)
    (found,) = pipeline.complete(replace(frame, depth=around(frame.depth, np.add) / 9, labels=None)).objects
    assert box.distance(found.cloud.points[found.cloud.measured]).max() < 0.006
    assert np.sort(found.box.size) == pytest.approx([0.05, 0.1, 0.1], abs=0.01)


def test_a_floor_at_a_grazing_angle_has_no_flying_pixels():
    floor = film(Scene([]), look_at(np.array([0, 0, 0.1]), np.array([2.0, 0, 0])), camera_of(), None)
    assert (without_flying_pixels(floor.depth, floor.camera) == floor.depth).all()


def test_a_few_specks_are_an_obstacle_of_what_was_measured_and_no_target(pipeline):
    frame = film(Scene([stand(block(0.15, 0.25, 0.25), 0, 0, LEVEL)]), orbit(0), camera_of(), None)
    specks = np.kron(np.random.default_rng(0).random((96, 128)) < 0.004, np.ones((5, 5), bool)) & (frame.labels > 0)
    result = pipeline.complete(replace(frame, depth=frame.depth * (specks | (frame.labels == 0)), labels=specks))
    (found,) = result.objects
    assert not found.is_completed
    assert cKDTree(result.views[found.id].points).query(found.mesh.vertices)[0].max() < 0.01
    assert Picks(result).next_target(found.id) is None
    assert plan_grasps(result, GRIPPERS["franka_hand"]) == []
    assert pipeline.complete(frame).objects[0].is_completed


def test_the_accurate_model_runs_on_a_cpu(frame, scene):
    objects = Pipeline(weights="accurate", device="cpu", max_objects=2).complete(frame).objects
    assert min(best_f1(objects, scene.objects[each.id - 1].mesh(), 0.005) for each in objects) > 0.8


def test_a_real_empty_tote_holds_nothing(pipeline, shared_data):
    assert pipeline.complete(read_frame(shared_data / "frames" / "cells" / "empty_tote")).objects == []


@pytest.mark.parametrize("side", [8, 23, 40])
def test_lines_through_a_field_stay_within_it(side):
    """Run uncompiled, where an index past the end raises. At these pitches the last line rounds onto the edge."""
    field = np.ones((side, 3, 3), np.float32)
    for lines in range(1, 3 * side):
        assert not len(_crossings.py_func(field, (side - 1) / (lines + 0.5), 0.5))
