"""What MoveIt is told. The logic has no ROS in it, so all of this runs everywhere."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from helpers import surface
from hypothesis import given
from hypothesis import strategies as st

from ff_ros.evaluation.metrics import f1
from ff_ros.geometry.box import Box
from ff_ros.geometry.transforms import look_at, rigid
from ff_ros.io.ros.outputs.obstacles import Obstacle, Obstacles
from ff_ros.io.ros.outputs.planning_scene import SceneMirror
from ff_ros.io.ros.outputs.target import light_mesh
from ff_ros.simulation.scene import Scene
from ff_ros.simulation.tabletop import camera_of, film, orbit


def cube(x, y=0.0, size=0.1, **fields):
    return Obstacle(Box(rigid(np.eye(3), (x, y, size / 2)), np.full(3, size)), **fields)


def told(mirror, world, frame):
    return [(change.operation, change.name) for change in mirror.changes(world, frame)]


@pytest.fixture(scope="module")
def table():
    return film(Scene([]), orbit(0), camera_of(160, 120), np.random.default_rng(0))


@pytest.fixture(scope="module")
def away():
    return film(Scene([]), look_at((-0.6, 0, 0.5), (-1.2, 0, 0)), camera_of(160, 120), None)


@pytest.fixture
def mirror(away):
    """It has sent two cubes."""
    mirror = SceneMirror("ours_")
    assert told(mirror, TWO, away) == [("ADD", "ours_a"), ("ADD", "ours_b")]
    return mirror


TWO = {"a": cube(0), "b": cube(0.2)}


def test_only_changes_are_sent_and_a_move_carries_no_shape(mirror, away):
    assert told(mirror, TWO | {"a": cube(0.0003)}, away) == []
    assert told(mirror, TWO | {"a": cube(0.0006)}, away) == [("MOVE", "ours_a")]  # small steps add up
    assert told(mirror, {"b": cube(0.2, size=0.15), "c": cube(1)}, away) == [
        ("ADD", "ours_b"),
        ("ADD", "ours_c"),
        ("REMOVE", "ours_a"),
    ]


def test_what_moveit_has_lost_is_sent_again_and_other_ids_are_never_touched(mirror, away):
    mirror.hear_whole({"ours_a": None, "wall": None}, attached=[])
    assert told(mirror, TWO, away) == [("ADD", "ours_b")]
    mirror.hear_diff({"shelf": cube(0)}, removed=["ours_a", "wall"])
    assert told(mirror, TWO, away) == [("ADD", "ours_a")]
    mirror.send_again()
    assert told(mirror, {"a": cube(0)}, away) == [("ADD", "ours_a"), ("REMOVE", "ours_b")]


def test_a_scene_from_before_our_last_changes_does_not_undo_them(mirror, away):
    assert told(mirror, {"a": TWO["a"]}, away) == [("REMOVE", "ours_b")]
    mirror.hear_whole({"ours_b": TWO["b"]}, attached=[], on_their_way={"ours_a", "ours_b"})
    assert (told(mirror, {"a": TWO["a"]}, away), mirror.inherited) == ([], 0)


def test_an_obstacle_that_never_arrives_is_named(mirror, away):
    for _ in range(3):
        assert mirror.refused == []
        mirror.hear_whole({"ours_a": None}, attached=[])
        mirror.changes(TWO, away)
    assert mirror.refused == ["ours_b"]


def test_only_the_held_object_is_left_alone(mirror, away):
    mirror.hear_diff({}, attached=["ours_a"])
    assert told(mirror, {"a": cube(0.1), "b": cube(0.3)}, away) == [("MOVE", "ours_b")]
    assert told(mirror, {}, away) == [("REMOVE", "ours_b")]


def test_a_twin_of_the_held_object_is_neither_taken_for_a_detach_nor_removed(mirror, away):
    mirror.hear_diff({}, attached=["ours_a"])
    mirror.hear_diff({"ours_a": cube(0)})
    assert mirror.is_twin("ours_a")
    assert told(mirror, TWO, away) == []  # a REMOVE would erase its allowed collisions


def test_a_pose_or_a_shape_that_moveit_has_wrong_is_mended(mirror, away):
    mirror.hear_whole({"ours_a": cube(0), "ours_b": cube(0.2)}, attached=[])
    assert told(mirror, TWO, away) == []
    mirror.hear_whole({"ours_a": cube(0.05), "ours_b": cube(0.2, size=0.08)}, attached=[])
    assert told(mirror, TWO, away) == [("MOVE", "ours_a"), ("ADD", "ours_b")]


@pytest.mark.parametrize("believed", [{}, {"a": cube(0, in_sight=False)}])
def test_an_object_put_down_out_of_sight_stays_where_the_robot_left_it(mirror, away, believed):
    mirror.hear_diff({}, attached=["ours_a"])
    mirror.hear_whole({"ours_a": cube(2), "ours_b": None}, attached=[])
    assert told(mirror, {"b": TWO["b"]} | believed, away) == []
    assert told(mirror, TWO | {"a": cube(2.01)}, away) == [("ADD", "ours_a")]


@pytest.mark.parametrize("start", ["restart", "cleanup"])
def test_an_earlier_runs_obstacles_stay_until_their_place_is_seen(mirror, away, table, start):
    if start == "cleanup":
        mirror.inherit_all()
    else:
        mirror = SceneMirror("ours_")
        mirror.hear_whole({f"ours_{name}": each for name, each in TWO.items()}, attached=[])
    assert told(mirror, {}, away) == []
    assert told(mirror, {}, replace(table, depth=np.full_like(table.depth, 0.2))) == []  # behind the arm
    assert told(mirror, {}, replace(table, depth=np.zeros_like(table.depth))) == []
    assert told(mirror, {"a": cube(-1.2)}, away) == [("ADD", "ours_earlier_1"), ("ADD", "ours_a")]
    assert told(mirror, {"a": cube(-1.2)}, table) == [("REMOVE", "ours_b"), ("REMOVE", "ours_earlier_1")]


NAMES = st.sampled_from("abc")
EVENTS = st.tuples(st.sampled_from(["appear", "move", "vanish", "lose", "attach", "detach"]), NAMES)


@given(st.lists(EVENTS, max_size=25))
def test_whatever_happens_moveit_ends_with_our_world_less_what_is_held(table, events):
    mirror, ours, theirs, held = SceneMirror(""), {}, {}, {}
    for step, (event, name) in enumerate(events):
        if event == "appear" or (event == "move" and name in ours):
            ours[name] = cube(step / 200, "abc".index(name) / 10 - 0.1)
        elif event == "vanish":
            ours.pop(name, None)
        elif event == "lose":
            theirs.pop(name, None)
        elif event == "attach" and name in theirs:
            held[name] = theirs.pop(name)
        elif event == "detach" and name in held:
            theirs[name] = held.pop(name)
        mirror.hear_whole(theirs, held)
        for change in mirror.changes(ours, table):
            assert change.operation == "ADD" or change.name in theirs
            theirs[change.name] = change.obstacle
        theirs = {name: each for name, each in theirs.items() if each}
        assert theirs.keys() == ours.keys() - held.keys()
        assert all(np.allclose(each.corners, ours[name].corners) for name, each in theirs.items())


def test_a_result_becomes_padded_meshes_and_a_slab_that_last_while_nothing_changes(pipeline, scene):
    exact, rng = film(scene, orbit(0), camera_of(320, 240), None), np.random.default_rng(0)

    def result(stamp):
        return pipeline.update(replace(exact, depth=exact.depth * rng.normal(1, 0.001, exact.depth.shape), stamp=stamp))

    pipeline.reset()
    obstacles, mirror, first = Obstacles(), SceneMirror(""), result(1)
    world = obstacles.of(first, 0.005)
    assert world.keys() == {"support", *(f"object_{each.id}" for each in first.objects)}
    slab = world["support"].box
    assert abs(slab.pose[2, 3] + slab.size[2] / 2) < 0.004
    mirror.changes(world, first.frame)
    second = result(2)
    assert told(mirror, obstacles.of(second, 0.005), second.frame) == []


def test_the_targets_mesh_is_closed_keeps_every_part_and_is_mostly_light(pipeline, frame):
    shares = []
    for found in pipeline.complete(frame).objects:
        light = light_mesh(found)
        assert trimesh.Trimesh(light.vertices, light.faces).is_volume
        assert f1(surface(light), surface(found.mesh), 0.005) > 0.99
        shares.append(len(light.faces) / len(found.mesh.faces))
    assert np.median(shares) < 0.3
