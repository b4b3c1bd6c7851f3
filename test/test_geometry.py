import numpy as np
import pytest
import trimesh
from helpers import random_pose
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import cKDTree

from ff_ros.geometry.box import upright_box
from ff_ros.geometry.camera import Camera
from ff_ros.geometry.envelope import envelope
from ff_ros.geometry.imaging.cloud_frame import frame_from_cloud
from ff_ros.geometry.imaging.visibility import look_up
from ff_ros.geometry.mesh import mesh_of_field
from ff_ros.geometry.neighbours import nearest_among, roughly_nearest
from ff_ros.geometry.plane import dominant_plane, fractions_between
from ff_ros.geometry.points import thin
from ff_ros.geometry.transform_tree import MissingTransform, TransformTree
from ff_ros.geometry.transforms import apply, axes_about, from_xyzw, rigid, rotation_about_z, to_xyzw
from ff_ros.geometry.union_find import count_parts
from ff_ros.simulation.objects.meshes import shape_of_mesh

rngs = st.integers(0, 2**32).map(np.random.default_rng)


@given(rngs)
def test_quaternions_round_trip(rng):
    pose = random_pose(rng)
    assert np.allclose(from_xyzw(to_xyzw(pose), pose[:3, 3]), pose)


@given(rngs, st.sampled_from([0, 1e-9, 1]))
def test_axes_are_a_rotation_even_when_the_hint_is_parallel(rng, offset):
    z = rng.normal(size=3)
    axes = axes_about(z, z + offset * rng.normal(size=3))
    assert np.allclose(axes @ axes.T, np.eye(3))
    assert np.isclose(np.linalg.det(axes), 1)
    assert np.allclose(axes[:, 2] * np.linalg.norm(z), z)


@given(rngs, st.integers(1, 4))
def test_points_project_to_their_own_pixels(rng, step):
    camera = Camera(31, 23, *rng.uniform(20, 90, 2), *rng.uniform(5, 20, 2))
    depth = rng.uniform(0.2, 3, (23, 31)).astype(np.float32)
    rows, columns, in_view = camera.pixels_of(camera.decimated(step).unproject(depth[::step, ::step]))
    assert in_view.all()
    assert np.array_equal(depth[rows, columns], depth[::step, ::step])


@given(rngs)
def test_a_plane_is_found_among_outliers_and_moves_rigidly(rng):
    flat = np.column_stack([rng.uniform(-1, 1, (300, 2)), np.full(300, 2.0)])
    plane, share = dominant_plane(np.concatenate([flat, rng.uniform(-1, 1, (150, 3))]), 0.01)
    pose = random_pose(rng)
    assert share > 0.6
    assert np.allclose(plane.normal, (0, 0, -1), atol=1e-6)
    assert np.allclose(plane.transformed(pose).height(apply(pose, flat)), 0, atol=1e-6)


@given(rngs)
def test_thinning_keeps_one_point_a_cell(rng):
    points = rng.normal(size=(500, 3))
    cells = np.floor(points / 0.5)
    assert len(np.unique(cells[thin(points, 0.5)], axis=0)) == len(thin(points, 0.5)) == len(np.unique(cells, axis=0))


@given(rngs)
def test_any_smooth_field_gives_a_closed_outward_mesh(rng):
    field = ndimage.gaussian_filter(rng.normal(size=(10, 9, 8)), 1).astype(np.float32) * 3
    field[4, 4, 4] = 1
    mesh = mesh_of_field(field)
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).is_volume


@given(rngs)
def test_a_box_is_tight_and_does_not_flip(rng):
    corners = (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5) * (0.2, 0.1, 0.05)
    pose = rigid(rotation_about_z(rng.uniform(-3, 3)), rng.normal(size=3))
    box = upright_box(apply(pose, corners), np.array([0, 0, 1.0]))
    assert np.allclose(box.size, (0.2, 0.1, 0.05), atol=0.003)
    assert np.allclose(box.pose[:3, 3], pose[:3, 3])
    for _ in range(6):
        pose, before = pose @ rigid(rotation_about_z(0.5)), box
        box = upright_box(apply(pose, corners), np.array([0, 0, 1.0]), before)
        assert box.pose[:3, 0] @ before.pose[:3, 0] > 0.8


@given(rngs)
def test_an_organised_cloud_in_any_axes_gives_back_its_camera(rng):
    camera, axes = Camera(64, 48, 70.0, 72.0, 30.0, 25.0), random_pose(rng)[:3, :3]
    depth = rng.uniform(0.5, 2, (48, 64)).astype(np.float32)
    depth[rng.random(depth.shape) < 0.3] = np.nan
    frame = frame_from_cloud(camera.unproject(depth) @ axes.T)
    assert not frame.splatted
    assert np.allclose(frame.camera.matrix, camera.matrix, atol=0.01)
    assert np.allclose(frame.sensor_from_optical[:3, :3], axes, atol=1e-3)
    assert np.allclose(frame.depth, np.nan_to_num(depth), atol=1e-3)


@pytest.mark.parametrize("gap", [0.002, 0.005, 0.01])
def test_a_dense_background_does_not_show_through_a_sparse_surface(gap):
    def wall(half, step, z):
        x, y = np.meshgrid(*[np.arange(-half, half, step)] * 2)
        return np.column_stack([x.ravel(), y.ravel(), np.full(x.size, z)])

    pose = rigid(random_pose(np.random.default_rng(0))[:3, :3])
    frame = frame_from_cloud(apply(pose, np.concatenate([wall(0.06, gap, 0.7), wall(0.3, 0.002, 1.0)])))
    verdict = look_up(apply(pose, wall(0.04, 0.001, 0.7)), frame.depth, frame.camera, frame.world_from_optical)
    assert verdict.on_surface.mean() > 0.99
    assert not verdict.seen_through.any()


@given(rngs)
def test_transforms_compose_and_interpolate(rng):
    tree, mount, start = TransformTree(), random_pose(rng), random_pose(rng)
    tree.add("/hand", "camera", mount, None)
    tree.add("base", "hand", start @ rigid(rotation_about_z(1), (2, 0, 0)), 10.2)
    tree.add("base", "hand", start, 10.0)
    expected = start @ rigid(rotation_about_z(0.25), (0.5, 0, 0)) @ mount
    assert np.allclose(tree.lookup("base", "camera", 10.05), expected)
    assert np.allclose(tree.lookup("camera", "base", 10.05), np.linalg.inv(expected))


def test_a_missing_transform_is_named_and_a_looping_bag_starts_afresh():
    tree = TransformTree()
    tree.add("base", "camera", np.eye(4), 100.0)
    with pytest.raises(MissingTransform, match="camera to odom"):
        tree.lookup("odom", "camera", 100.0)
    with pytest.raises(MissingTransform, match=r"not at 101\.00"):
        tree.lookup("base", "camera", 101.0)
    tree.add("base", "camera", rigid(np.eye(3), (1, 0, 0)), 5.0)
    assert tree.lookup("base", "camera", 5.0)[0, 3] == 1
    with pytest.raises(MissingTransform):
        tree.lookup("base", "camera", 50.0)


@pytest.mark.parametrize("index", range(5))
def test_a_collision_envelope_is_light_closed_and_around_the_object(scene, index):
    mesh = scene.objects[index].mesh()
    light = envelope(mesh, 0.005)
    assert len(light.faces) < 3000
    assert trimesh.Trimesh(light.vertices, light.faces).is_volume
    clearance = scene.objects[index].distance(light.sample(3000)[0])
    assert clearance.min() > 0.002
    assert np.median(clearance) < 0.006
    assert (light.vertices.min(0) < mesh.vertices.min(0)).all()
    assert (light.vertices.max(0) > mesh.vertices.max(0)).all()


def test_a_mesh_becomes_the_same_shape(scene):
    original = scene.objects[3].shape
    converted = shape_of_mesh(original.mesh())
    points = original.mesh().sample(3000)[0]
    assert np.abs(converted.distance(points - (points.min(0) + points.max(0)) / 2)).mean() < 0.001


@given(rngs, st.integers(1, 1200), st.integers(0, 1200), st.sampled_from([0, 5e6]))
def test_nearest_points_are_those_of_a_tree_wherever_the_origin_is(rng, count, asked, far):
    points, queries = far + rng.random((count, 3)), far + rng.random((asked, 3))
    true, _ = cKDTree(points).query(queries)
    distances, nearest = nearest_among(points, queries)
    assert np.allclose(distances, true, atol=1e-5)
    assert np.allclose(np.linalg.norm(points[nearest] - queries, axis=1), true, atol=1e-5)
    distances, nearest = roughly_nearest(points, queries, 0.05)
    assert np.allclose(distances[true < 0.05], true[true < 0.05], atol=1e-5)
    assert np.allclose(np.linalg.norm(points[nearest] - queries, axis=1), distances, atol=1e-5)


@given(rngs, st.floats(0, 1))
def test_parts_are_counted_as_scipy_labels_them(rng, fill):
    inside = rng.random(rng.integers(1, 9, 3)) < fill
    assert count_parts(inside) == ndimage.label(inside)[1]


@given(rngs)
def test_the_share_of_points_near_each_plane(rng):
    points, normals, offsets = rng.normal(size=(200, 3)), random_pose(rng)[:3, :3], rng.normal(size=3)
    heights = points @ normals.T - offsets
    expected = ((heights > -0.2) & (heights < 0.5)).mean(0)
    assert np.allclose(fractions_between(normals, offsets, points, -0.2, 0.5), expected, atol=1 / 199)
