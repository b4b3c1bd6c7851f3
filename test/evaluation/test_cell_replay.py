"""A bag of a whole cell: several cameras, grasps and held objects."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import header
from recordings import CAMERA, circling, evaluated, record, write_truth

from ff_ros.cli.main import main
from ff_ros.geometry.transforms import shift
from ff_ros.io.bags.bag import Bag, bag_messages, typestore
from ff_ros.io.bags.moveit_types import PLANNING_SCENE
from ff_ros.simulation.scene import Scene, stand
from ff_ros.simulation.sequences import block
from ff_ros.simulation.tabletop import film, orbit

RECORDED_ID = 41  # the live node's, which is not the replay's


@pytest.fixture(scope="module")
def two_cameras(tmp_path_factory):
    """The second has depth in half millimetres, and sees only half of the table."""
    half = np.arange(CAMERA.width) < 160
    others = [
        replace(frame, depth=2 * frame.depth * half, stamp=frame.stamp + 0.2) for frame in circling((120, 120), "zed")
    ]
    bag = record(tmp_path_factory.mktemp("cell") / "bag", circling((0, 0), "wrist_camera") + others)
    write_truth(bag / "truth.json")
    (bag / "cell.yaml").write_text("{cameras: [wrist, overhead], target_frame: world, overhead.depth_scale: 0.0005}")
    return bag


def test_all_cameras_share_one_world_and_the_target_gets_grasps(two_cameras, tmp_path):
    flags = ["--remap", "overhead/depth:=/zed/depth", "--gripper", "franka_hand", "--write-bag"]
    metrics = evaluated(tmp_path, two_cameras, "--config", two_cameras / "cell.yaml", *flags)
    assert metrics["topics"]["overhead/camera_info"] == "/zed/camera_info"
    assert (metrics["frames"]["served"], [camera["rate_hz"] for camera in metrics["cameras"]]) == (4, [2, 2])
    assert metrics["accuracy"]["completed"]["f1_10mm"] > 0.95
    assert metrics["tracking"]["completed"] | {"ids": 5, "spurious": 0} == metrics["tracking"]["completed"]
    assert metrics["grasps"]["found"] == 1
    assert Bag(tmp_path / "bag_results").topics["/completion/grasps"].count == 4


@pytest.mark.parametrize(
    ("flags", "words"), [([], "--remap overhead/depth:=TOPIC"), (["--remap", "top/depth:=/zed/depth"], "no input 'top")]
)
def test_a_camera_that_cannot_be_found_is_named(two_cameras, tmp_path, capsys, flags, words):
    config = ["--config", str(two_cameras / "cell.yaml")]
    assert main(["eval", str(two_cameras), "--out", str(tmp_path), *config, *flags]) == 1
    assert words in capsys.readouterr().err


def parameter_event(is_held):
    make, none = bag_messages.make, {f"{kind}_array_value": np.zeros(0, "u1") for kind in ("byte", "bool")}
    none |= {"integer_array_value": np.zeros(0, int), "double_array_value": np.zeros(0), "string_array_value": []}
    text = f"{RECORDED_ID} hand" if is_held else ""
    value = make(
        "rcl_interfaces/ParameterValue",
        type=4,
        bool_value=False,
        integer_value=0,
        double_value=0,
        string_value=text,
        **none,
    )
    lists = {"new_parameters": [], "deleted_parameters": []}
    lists["changed_parameters"] = [make("rcl_interfaces/Parameter", name="held", value=value)]
    return "/parameter_events", make(
        "rcl_interfaces/ParameterEvent", stamp=bag_messages.time(0), node="/completion", **lists
    )


def scene_diff(is_held):
    """As moveit_msgs itself serialises it."""
    types = pytest.importorskip("moveit_msgs.msg")
    from rclpy.serialization import serialize_message

    scene, found = types.PlanningScene(is_diff=True), types.CollisionObject(id=f"ff_ros_object_{RECORDED_ID}")
    if is_held:
        scene.robot_state.attached_collision_objects = [types.AttachedCollisionObject(link_name="hand", object=found)]
    else:
        scene.world.collision_objects = [found]
    # rclpy leaves spare bytes after the message, which the wire does not, so it is read with no check of its length.
    layout = typestore("cdr").get_msgdef(PLANNING_SCENE)
    read, _ = layout.deserialize_cdr_le(serialize_message(scene)[4:], 0, layout.cls, typestore("cdr"))
    assert read.is_diff  # the last field
    return "/monitored_planning_scene", read


@pytest.mark.parametrize(("telling", "has_frame"), [(parameter_event, True), (scene_diff, False)])
def test_what_is_carried_while_no_camera_looks_keeps_its_id(telling, has_frame, tmp_path):
    """Of two like bricks, the hand's frame is nearer to the wrong one if the live node's frame is there to tell."""
    carried, other = (stand(block(0.05, 0.08, 0.05), x, 0.2, np.eye(3)) for x in (0, 0.13))
    carry, hand = shift(0, -0.42, 0), shift(0.1 if has_frame else 0, 0.2, 0.12)
    scenes = {10: Scene([carried, other]), 12: Scene([carried.moved(carry), other])}
    frames = [replace(film(scenes[at], orbit(0), CAMERA, None), stamp=at, sensor_name="camera") for at in scenes]
    frames_of_objects = {f"object_{RECORDED_ID}": carried.world_from_shape} if has_frame else {}
    moves = {10.1: {"hand": hand} | frames_of_objects, 11: {"hand": carry @ hand}, 12.1: {"hand": shift(0, 0, 1)}}
    others = [("/tf", bag_messages.transforms(header(at, "world"), poses), at) for at, poses in moves.items()]
    others += [(*telling(True), 10.2), (*telling(False), 11.1)]
    metrics = evaluated(tmp_path, record(tmp_path / "bag", frames, others))
    assert ([row["frames"] for row in metrics["objects"]], metrics["warnings"]) == ([2, 2], {})
