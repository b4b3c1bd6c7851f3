"""Objects that ride on a TF frame."""

import numpy as np
import pytest

from ff_ros.geometry.box import Box
from ff_ros.geometry.transform_tree import TransformTree
from ff_ros.geometry.transforms import shift
from ff_ros.io.ros.holds import Holds
from ff_ros.io.ros.outputs.obstacles import Obstacle
from ff_ros.io.ros.outputs.planning_scene import SceneMirror
from ff_ros.simulation.scene import Scene, stand
from ff_ros.simulation.sequences import block
from ff_ros.simulation.tabletop import camera_of, film, orbit


def test_a_grasp_and_a_release_between_two_frames_keep_the_holder_s_poses():
    tree = TransformTree()
    holds = Holds(tree, "base")
    for stamp, wanted in (1, {3: "hand"}), (2, {3: "hand"}), (3, {}), (4, {}):
        tree.add("base", "hand", shift(stamp, 0, 0), stamp)
        holds.want(wanted)
    assert holds.up_to(0.5) == []
    assert [pose if pose is None else pose[0, 3] for _, _, pose in holds.up_to(4)] == [1, 3, None]
    holds.want({3: "nowhere"})
    assert "cannot ride on 'nowhere'" in holds.fault


def test_only_an_attached_object_of_this_run_is_held(frame):
    mirror, links = SceneMirror("ff_"), {"ff_object_1": "hand", "ff_object_2": "other_hand"}
    mirror.changes({"object_1": Obstacle(Box(np.eye(4), np.ones(3)))}, frame)
    mirror.hear_diff({}, removed=links, attached=links)
    assert mirror.holders(links) == {1: "hand"}
    mirror.hear_whole({}, attached=[])
    assert mirror.holders(links) == {}


def test_the_node_keeps_the_id_of_what_is_carried_far_while_it_does_not_look(ros):
    pytest.importorskip("tf2_msgs")
    from client import as_depth, as_transforms, instances, running

    brick, pose = stand(block(0.05, 0.08, 0.05), 0, 0.2, np.eye(3)), orbit(0)

    def move(stamp, hand):
        client.send({"/tf": as_transforms("base", {"camera": pose, "hand": hand}, stamp)}, qos=100)
        client.pause(0.3)

    def look(stamp, motion):
        frame = film(Scene([brick.moved(motion)]), pose, camera_of(320, 240), None)
        return instances(client.answer(as_depth(frame, stamp + 0.05)))

    with running(ros, target_frame="base", stamp_offset=-0.05) as client:
        move(9.9, np.eye(4))
        move(10.01, np.eye(4))
        (key,) = look(10, np.eye(4))
        assert not client.set("held", "hand").successful
        assert client.set("held", f"{key} hand").successful
        client.pause(0.5)
        move(11, carry := shift(0, -0.42, 0))
        assert client.set("held", "").successful
        client.pause(0.5)
        move(12, shift(0, 0, 1))
        move(20.01, shift(0, 0, 1))
        assert list(look(20, carry)) == [key]
