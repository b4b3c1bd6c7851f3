"""The real node, in another process, over DDS."""

import itertools
import json
import re
import runpy
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import depth_only, surface

pytest.importorskip("rclpy")
from client import LATCHED, NAMESPACES, STAMPS, as_cloud, as_depth, as_transforms, instances, running
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseArray, PoseStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image, MultiDOFJointState, PointCloud2
from shape_msgs.msg import Mesh
from std_msgs.msg import String
from std_srvs.srv import SetBool, Trigger
from visualization_msgs.msg import MarkerArray

from ff_ros import read_frame
from ff_ros.cli.main import main
from ff_ros.demo.process import node_process
from ff_ros.evaluation.metrics import chamfer, f1
from ff_ros.geometry.box import Box
from ff_ros.geometry.transforms import apply, from_xyzw, rigid
from ff_ros.io.bags.bag import Bag, bag_messages, message_of
from ff_ros.io.bags.writer import writing_bag
from ff_ros.io.files.frames import read_truth
from ff_ros.io.ros.camera_messages import camera_messages
from ff_ros.io.ros.clouds import columns_of, decode_cloud
from ff_ros.nodes import transport
from ff_ros.nodes.messages import message_class, messages
from ff_ros.nodes.serving import ServingNode
from ff_ros.settings import NodeSettings
from ff_ros.simulation.tabletop import camera_of, film, orbit

ROOT = Path(__file__).parents[2]
PATIENT_S = 600.0  # most tests send single frames, and must find their results however slow the machine is


@pytest.fixture(scope="module")
def client(ros):
    with running(ros, max_range=3, camera_timeout=PATIENT_S) as client:
        assert "/depth or " in client.status("no input yet").message
        yield client


@pytest.mark.parametrize("form", ["depth", "organised", "unorganised"])
def test_a_real_frame_comes_back_as_its_true_shapes(client, shared_data, form):
    folder = shared_data / "frames" / "real" / "ycbv_0001"
    frame = read_frame(folder)
    sent = (
        as_depth(frame)
        if form == "depth"
        else as_cloud(frame.points if form == "organised" else frame.points[frame.depth > 0])
    )
    answer = client.answer(sent)
    assert answer.header.frame_id == "camera"
    scores = [
        max(f1(points, surface(mesh)) for points in instances(answer).values()) for mesh in read_truth(folder).values()
    ]
    assert np.mean(scores) > 0.85
    assert min(scores) > 0.6


def test_every_output_agrees_with_the_others(client, frame):
    kinds = {"poses": PoseArray, "labels": Image, "markers": MarkerArray, "unknown": MarkerArray, "scene": PointCloud2}
    kinds |= {"target/cloud": PointCloud2, "target/pose": PoseStamped, "target/mesh": Mesh}
    kinds |= {"background": PointCloud2, "motion": MultiDOFJointState}
    for topic, kind in kinds.items():
        client.listen(f"completion/{topic}", kind)
    client.pause(0.5)
    chosen = list(instances(client.answer(as_depth(frame, 10.0))))[1]
    client.until(lambda: all(client.heard[f"completion/{topic}"] for topic in kinds))
    assert client.set("target_id", chosen).successful
    answer = client.answer(as_depth(frame, 10.1))
    client.until(lambda: all(len(client.heard[f"completion/{topic}"]) == 2 for topic in kinds))
    assert client.set("target_id", 0).successful
    got, objects = {topic: client.heard[f"completion/{topic}"][-1] for topic in kinds}, instances(answer)

    names = ["x", "y", "z", "normal_x", "normal_y", "normal_z", "rgb", "instance", "confidence", "measured"]
    assert [field.name for field in answer.fields] == names
    assert len(answer.data) == answer.width * answer.point_step
    for pose, points in zip(got["poses"].poses, objects.values(), strict=True):
        assert np.allclose((pose.position.x, pose.position.y, pose.position.z), points.mean(0), atol=0.03)
    assert set(np.frombuffer(got["labels"].data, np.uint16)) == {0, *objects}
    assert len({(each.ns, each.id) for each in got["markers"].markers}) == 1 + 2 * len(objects)
    assert [field.name for field in got["target/cloud"].fields] == names[:6]
    assert np.array_equal(columns_of(decode_cloud(got["target/cloud"])[0], "xyz"), objects[chosen])
    assert np.array_equal(instances(got["scene"])[chosen], objects[chosen])
    assert got["background"].width == len(instances(got["scene"])[0])
    assert [name.split("_")[-1] for name in got["motion"].joint_names] == list(map(str, objects))
    assert max(abs(each.linear.x) for each in got["motion"].twist) < 0.02
    assert got["target/pose"].pose == got["poses"].poses[1]
    assert (
        chamfer(np.array([(each.x, each.y, each.z) for each in got["target/mesh"].vertices]), objects[chosen]) < 0.003
    )


def test_bad_messages_are_named_and_counted_and_the_next_frame_is_served(client, frame):
    def spoilt(topic, **fields):
        sent = as_depth(depth_only(frame)) if topic != "points" else as_cloud(np.ones((9, 3)))
        for name, value in fields.items():
            setattr(sent[topic], name, value)
        return sent

    faults = {
        "unknown depth encoding": spoilt("depth", encoding="bayer_rggb8"),
        "truncated": spoilt("depth", data=bytes(10)),
        "not calibrated": spoilt("camera_info", k=np.zeros(9), p=np.zeros(12)),
        "CameraInfo is for 320x480": spoilt("camera_info", width=320),
        "no valid pixels": as_depth(replace(frame, depth=0 * frame.depth)),
        "needs x, y and z": spoilt("points", fields=[]),
        "no valid points": as_cloud(np.full((9, 3), np.nan)),
        "empty": as_cloud(np.zeros((0, 3))),
    }
    for count, (cause, sent) in enumerate(faults.items(), 1):
        client.send(sent)
        status = client.status(cause)
        assert status.level == DiagnosticStatus.ERROR
        assert {each.key: each.value for each in status.values}["dropped"] == str(count)
    assert len(instances(client.answer(as_depth(frame)))) >= 5


def test_a_scene_with_no_objects_gives_an_empty_cloud(client, frame):
    assert client.answer(as_depth(replace(frame, depth=np.ones_like(frame.depth)))).width == 0


def test_a_best_effort_publisher_is_heard_after_a_restart(client, frame):
    small = depth_only(frame).decimated(4)
    client.answer(as_depth(small))
    client.hang_up("depth")
    assert client.answer(as_depth(small), qos=qos_profile_sensor_data).width > 0
    client.hang_up("depth")


def test_a_best_effort_subscriber_gets_every_large_cloud(client, frame):
    if shutil.disk_usage(transport.SHARED_MEMORY).free < 2 * transport.LEAST_FREE_BYTES:
        pytest.skip("too little shared memory")
    client.listen("completion/scene", PointCloud2, qos_profile_sensor_data)
    client.pause(0.5)
    for _ in range(5):
        assert len(client.answer(as_depth(depth_only(frame)), "completion/scene").data) > 2**22
    client.node.destroy_subscription(client.subscriptions.pop("completion/scene"))


def test_a_label_image_is_matched_by_stamp(client, frame):
    sent = as_depth(frame)
    only_two = (frame.labels * np.isin(frame.labels, (2, 4)) * 100).astype(np.uint16)
    client.send({"labels": messages.image(messages.header(messages.time(1), "camera"), frame.labels.astype(np.uint8))})
    assert list(instances(client.answer(sent | {"labels": messages.image(sent["depth"].header, only_two)}))) == [
        200,
        400,
    ]
    client.hang_up("labels")


@pytest.fixture
def on_demand(client):
    assert client.call("enable", SetBool, data=False).success
    assert client.call("reset", Trigger).success
    client.pause(0.3)
    client.heard["completion/objects"].clear()
    yield client
    assert client.call("enable", SetBool, data=True).success


def triggered(client, sent):
    future = client.ask("trigger", Trigger)
    client.pause(0.5)
    assert not future.done()
    client.send(sent)
    client.until(future.done)
    return future.result()


def test_a_trigger_answers_once_from_a_later_frame_with_each_objects_geometry(on_demand, frame):
    on_demand.send(as_depth(frame))
    on_demand.pause(0.5)
    later = as_depth(frame)
    answer = json.loads(triggered(on_demand, later).message)
    on_demand.send(as_depth(frame))
    on_demand.pause(1)
    (published,) = on_demand.heard["completion/objects"]
    assert (answer["stamp"][0], answer["frame_id"]) == (later["depth"].header.stamp.sec, "camera")
    assert "behind the node's clock" in answer["notes"][-1]
    assert answer["objects"] == [each["id"] for each in answer["detections"]] == list(instances(published))
    for described, points in zip(answer["detections"], instances(published).values(), strict=True):
        box = Box(
            from_xyzw(described["pose"]["orientation"], described["pose"]["position"]), np.array(described["size"])
        )
        assert Box(box.pose, box.size + 0.02).contains(points).mean() > 0.99
        assert Box(box.pose, box.size - 0.03).contains(points).mean() < 0.5


def test_an_answer_can_be_read_afterwards_but_never_an_older_one(on_demand, frame):
    def read_late():
        return [each.header.stamp.sec for each in on_demand.read_late("completion/target/pose", PoseStamped)]

    stamp = json.loads(triggered(on_demand, as_depth(frame)).message)["stamp"]
    assert read_late() == read_late() == stamp[:1]
    empty = json.loads(triggered(on_demand, as_depth(replace(frame, depth=np.ones_like(frame.depth)))).message)
    assert (empty["target"], read_late()) == (None, [])


@pytest.mark.parametrize("age_s", [2, 6, 60])
def test_a_trigger_refuses_frames_from_before_it_and_names_their_age(on_demand, frame, age_s):
    assert on_demand.set("trigger_timeout", 1.5).successful
    answer = triggered(on_demand, as_depth(frame, time.time() - age_s))
    assert on_demand.set("trigger_timeout", 30).successful
    assert not answer.success
    assert abs(float(re.search(r"([\d.]+) s behind the node's clock", answer.message)[1]) - age_s) < 2


def test_each_of_two_pending_triggers_refuses_an_old_frame(on_demand, frame):
    assert on_demand.set("trigger_timeout", 3.0).successful
    calls = [on_demand.ask("trigger", Trigger) for _ in range(2)]
    on_demand.pause(0.3)
    on_demand.send(as_depth(frame.decimated(4), time.time() - 60))
    on_demand.until(lambda: all(call.done() for call in calls))
    assert on_demand.set("trigger_timeout", 30).successful
    assert [call.result().success for call in calls] == [False, False]


@pytest.mark.parametrize(
    ("cause", "words", "level"),
    [
        ("death", "no input for", DiagnosticStatus.STALE),
        ("freezing", "frozen", DiagnosticStatus.ERROR),
        ("reset", "~/reset", DiagnosticStatus.WARN),
        ("deactivation", "not active", DiagnosticStatus.WARN),
    ],
)
def test_results_are_withdrawn_and_the_status_says_why(client, scene, cause, words, level):
    rng = np.random.default_rng(0)
    shots = [depth_only(film(scene, orbit(0), camera_of(160, 120), rng)) for _ in range(4)]
    client.listen("completion/target/pose", PoseStamped)
    stamps = itertools.count(next(STAMPS))
    for shot in shots:
        assert client.answer(as_depth(shot, next(stamps))).width > 0
    if cause in ("death", "freezing"):
        assert client.set("camera_timeout", 1.0).successful
    if cause == "reset":
        assert client.call("reset", Trigger).success
    if cause == "deactivation":
        client.transition("deactivate")
    camera = client.node.create_timer(
        0.2, lambda: cause == "freezing" and client.send(as_depth(shots[-1], next(stamps)))
    )
    client.until(lambda: client.heard["completion/objects"][-1].width == 0)
    assert client.status(words).level == level
    client.node.destroy_timer(camera)
    client.node.destroy_subscription(client.subscriptions.pop("completion/target/pose"))
    assert client.read_late("completion/target/pose", PoseStamped) == []
    if cause == "deactivation":
        client.transition("activate")
    assert client.set("camera_timeout", PATIENT_S).successful


def test_a_triggered_result_stands_until_a_streaming_camera_stops(on_demand, frame):
    small = depth_only(frame).decimated(4)
    assert on_demand.set("camera_timeout", 1.0).successful
    on_demand.pause(1)
    assert triggered(on_demand, as_depth(small)).success
    on_demand.pause(1.5)
    assert [message.width > 0 for message in on_demand.heard["completion/objects"]] == [True]
    for _ in range(3):
        on_demand.send(as_depth(small))
    on_demand.until(lambda: on_demand.heard["completion/objects"][-1].width == 0)
    assert on_demand.set("camera_timeout", PATIENT_S).successful


def test_the_lifecycle_goes_round_and_keeps_what_was_chosen(on_demand, frame):
    assert "only while unconfigured" in on_demand.set("device", "cuda:0" if torch.cuda.is_available() else "cpu").reason
    pending = on_demand.ask("trigger", Trigger)
    on_demand.pause(0.3)
    on_demand.transition("deactivate", "cleanup")
    on_demand.until(pending.done)
    assert (pending.result().success, pending.result().message) == (False, "the node was deactivated")
    assert on_demand.set("device", "cpu").successful
    assert not on_demand.call("change_state", ChangeState, transition=Transition(id=4)).success  # it is not active
    configuring = on_demand.ask("change_state", ChangeState, transition=Transition(label="configure"))
    states = set()
    while not configuring.done():
        states.add(on_demand.call("get_state", GetState).current_state.label)
    assert "configuring" in states
    on_demand.transition("activate")
    on_demand.pause(1)
    on_demand.send(as_depth(frame))
    on_demand.pause(2)
    assert on_demand.heard["completion/objects"] == []
    assert triggered(on_demand, as_depth(frame)).success


def test_settings_change_while_running_and_what_they_leave_out_is_told(client, frame):
    def figures():
        client.status("")  # it may have been made before the frame
        return {each.key: each.value for each in client.status("").values}

    assert not client.set("target_id", -1).successful
    assert client.set("max_objects", 2).successful
    assert len(instances(client.answer(as_depth(frame)))) == 2
    assert int(figures()["left out by max_objects"]) >= 3
    assert client.set("workspace", [5, 5, 5, 6, 6, 6]).successful
    assert client.answer(as_depth(frame)).width == 0
    assert "workspace" in figures()["why no objects"]
    assert client.set("workspace", []).successful
    assert client.set("max_objects", 64).successful


def test_grasps_are_planned_on_the_target_once_a_gripper_is_named(client, frame):
    assert "gripper must be" in client.set("gripper", "claw").reason
    assert client.set("gripper", "robotiq_2f_85").successful
    for topic, kind in {"grasps": PoseArray, "grasp_markers": MarkerArray, "target/cloud": PointCloud2}.items():
        client.listen(f"completion/{topic}", kind)
    client.pause(0.5)
    grasps = client.answer(as_depth(frame), "completion/grasps").poses
    client.until(lambda: client.heard["completion/grasp_markers"])
    assert client.set("gripper", "").successful
    target = columns_of(decode_cloud(client.heard["completion/target/cloud"][-1])[0], "xyz")
    tips = np.array([(each.position.x, each.position.y, each.position.z) for each in grasps])
    assert np.linalg.norm(tips[:, None] - target, axis=2).min(1).max() < 0.045
    assert "grasp_1" in {each.ns for each in client.heard["completion/grasp_markers"][-1].markers}


def test_the_example_reads_grasps_and_objects(client, frame):
    pytest.importorskip("sensor_msgs_py", reason="needs sensor_msgs_py")
    assert client.set("gripper", "robotiq_2f_85").successful
    client.listen("completion/grasps", PoseArray)
    client.pause(0.5)
    grasps = client.answer(as_depth(frame), "completion/grasps")
    objects = client.answer(as_depth(frame))
    assert client.set("gripper", "").successful
    said = runpy.run_path(str(ROOT / "examples" / "pick_grasp.py"))["describe"](grasps, objects)
    assert re.fullmatch(r"grasp at .*; [1-9]\d% measured there", said)


def test_parameters_carry_their_types_ranges_and_choices(client):
    names = ["max_range", "max_objects", "moveit", "workspace"]
    reach, count, moveit, box = client.call("describe_parameters", DescribeParameters, names=names).descriptors
    assert [Parameter.Type(each.type).name for each in (reach, count, box)] == ["DOUBLE", "INTEGER", "DOUBLE_ARRAY"]
    assert (count.integer_range[0].from_value, count.integer_range[0].to_value) == (1, 256)
    assert "none, objects, scene" in moveit.additional_constraints


def test_a_prompt_is_refused_with_the_install_line_where_its_package_is_missing(ros):
    if find_spec("lang_sam"):
        pytest.skip("lang_sam is installed")
    with node_process(
        "completion", next(NAMESPACES), {"detector": "lang_sam", "prompt": "mug"}, log=subprocess.PIPE
    ) as process:
        assert b"pip install git+" in process.communicate(timeout=120)[1]
    assert process.returncode == 1


def test_a_dump_of_the_parameters_starts_a_node(ros, tmp_path):
    dump = NodeSettings(max_objects=3).model_dump(mode="json") | {"use_sim_time": False}
    assert dump["workspace"] == []
    (tmp_path / "dump.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": dump}}))
    with running(ros, options=("--params-file", str(tmp_path / "dump.yaml"))) as client:
        client.status("no input yet")


def test_two_cameras_share_one_world_and_the_robot_masks_itself(ros, scene):
    """The bottle stands for the arm: the description has a link of its shape, in its place."""
    poses = {"wrist": orbit(0), "overhead": orbit(2.0, elevation=1.0)}
    urdf = """<robot name="arm"><link name="table"/><link name="hand"><collision><geometry>
        <cylinder radius="0.035" length="0.2"/></geometry></collision></link>
        <joint name="lift" type="floating"><parent link="table"/><child link="hand"/></joint></robot>"""
    settings = {
        "target_frame": "table",
        "cameras": list(poses),
        "overhead.depth_scale": 0.0005,
        "camera_timeout": PATIENT_S,
    }
    with running(ros, **settings) as client:
        client.send({"robot_description": String(data=urdf)}, LATCHED)
        client.send({"/tf_static": as_transforms("table", poses)}, LATCHED)
        for seconds in (9.9, 11.0):
            client.send({"/tf": as_transforms("table", {"hand": rigid(np.eye(3), (0.11, -0.11, 0.1))}, seconds)})
        client.listen("completion/background", PointCloud2)
        answers = []
        for step, name in enumerate(["wrist", "overhead"] * 2):
            shown = film(scene, poses[name], camera_of(), np.random.default_rng(step))
            shown = replace(shown, depth=shown.depth * (2 if name == "overhead" else 1))
            sent = {f"{name}/{role}": each for role, each in as_depth(shown, 10 + step / 10, name).items()}
            answers.append(instances(client.answer(sent)))
        assert answers[1].keys() == answers[2].keys() == answers[3].keys()
        scores = [max(f1(points, surface(each.mesh())) for points in answers[3].values()) for each in scene.objects]
        assert [score > 0.8 for score in scores] == [True, True, False, True, True]

        client.until(lambda: len(client.heard["completion/background"]) == 4)
        background = client.heard["completion/background"][-1]
        points = apply(poses[background.header.frame_id], columns_of(decode_cloud(background)[0], "xyz"))
        assert len(points) > 10_000
        assert np.mean(points[:, 2] > 0.03) < 0.002  # only the table is left

        assert client.set("camera_timeout", 0.5).successful
        client.pause(0.5)
        sent = {
            f"wrist/{role}": each
            for role, each in as_depth(film(scene, poses["wrist"], camera_of(), None), 10.5, "wrist").items()
        }
        assert "overhead/depth" in " ".join(json.loads(triggered(client, sent).message)["notes"])
        client.send({"robot_description": String(data=urdf[:-20])}, LATCHED)
        assert client.status("the robot is not masked").level == DiagnosticStatus.ERROR


def test_the_node_and_bag_replay_agree(client, frame, tmp_path):
    assert client.call("reset", Trigger).success
    live = instances(client.answer(as_depth(depth_only(frame))))
    with writing_bag(tmp_path / "bag") as write:
        for topic, message in camera_messages(
            bag_messages, depth_only(frame), bag_messages.header(bag_messages.time(1), "camera")
        ).items():
            write(f"/{topic}", message, 1)
    assert main(["eval", str(tmp_path / "bag"), "--out", str(tmp_path), "--write-bag"]) == 0
    replayed = instances(
        next(message_of(each) for each in Bag(tmp_path / "bag_results").records() if each.topic.endswith("objects"))
    )
    assert max(chamfer(*pair) for pair in zip(live.values(), replayed.values(), strict=True)) < 1e-4


def test_results_wait_for_transforms_that_are_not_our_own_and_a_stop_frees_shared_memory(ros, frame, scene):
    settings = {
        "target_frame": "table",
        "tf_topic": "tf",
        "exclude": ["wrist 0.1 0.1 0.22"],
        "samples": 1,
        "camera_timeout": PATIENT_S,
    }
    with running(ros, **settings) as client:
        client.node.create_publisher(message_class("tf2_msgs/TFMessage"), "tf_static", 1)  # idle and volatile
        client.listen("completion/samples", PointCloud2)
        sent = as_depth(frame, 50.0)
        client.send(sent)
        assert client.status("no transform from camera to table").level == DiagnosticStatus.ERROR
        assert not client.heard["completion/objects"]
        wrist = messages.transforms(
            messages.header(messages.time(0), "table"), {"wrist": scene.objects[2].world_from_shape}
        )
        client.send({"tf_static": wrist}, LATCHED)
        for seconds, shift in (49.9, -0.1), (50.1, 0.1):
            pose = frame.world_from_sensor.copy()
            pose[0, 3] += shift
            client.send({"tf": messages.transforms(messages.header(messages.time(seconds), "table"), {"camera": pose})})
        client.until(lambda: client.heard["completion/objects"] and client.heard["completion/samples"])
        answer = client.heard["completion/objects"][0]
        assert (answer.header.frame_id, answer.header.stamp.sec) == ("table", 50)
        scores = [
            max(f1(points, surface(each.mesh())) for points in instances(answer).values()) for each in scene.objects
        ]
        assert [score > 0.8 for score in scores] == [True, True, False, True, True]
        assert instances(client.heard["completion/samples"][0]).keys() == instances(answer).keys()

        own_frame = f"{client.node.get_namespace()[1:]}/object_{min(instances(answer))}"
        client.listen("tf", message_class("tf2_msgs/TFMessage"))
        client.pause(0.3)
        client.send(sent)
        client.until(
            lambda: any(own_frame == link.child_frame_id for tf in client.heard["tf"] for link in tf.transforms)
        )
        assert client.set("exclude", [f"{own_frame} 0.1 0.1 0.1"]).successful
        client.send(sent)
        client.status(f"no transform from {own_frame}")

        open_files = [path.resolve() for path in Path(f"/proc/{client.process.pid}/fd").iterdir()]
        segments = [str(path)[:-3] for path in open_files if re.fullmatch(r"fast\w+_[0-9a-f]{16}_el", path.name)]
        client.process.send_signal(signal.SIGINT)
        assert client.process.wait(20) == 0
        assert segments
        assert not any(Path(name).exists() for name in segments)


def test_detections_carry_ids_labels_and_boxes(client, frame):
    client.listen("completion/detections", message_class("vision_msgs/Detection3DArray"))
    client.pause(0.5)
    first = client.answer(as_depth(frame), "completion/detections").detections[0]
    assert (first.id.isdigit(), first.results[0].hypothesis.class_id) == (True, "object")
    assert (np.diag(first.results[0].pose.covariance.reshape(6, 6)) > 0).all()
    assert 0.03 < first.bbox.size.z < 0.25


def test_running_out_of_memory_costs_a_frame_and_not_the_node(ros):
    class Hungry(ServingNode):
        settings_class = NodeSettings

        def set_up(self):
            self.jobs = [lambda: np.empty(2**60, np.uint8), self.exhaust_the_gpu, self.serve]

        def next_job(self):
            return self.jobs.pop(0) if self.jobs else None

        def exhaust_the_gpu(self):
            raise torch.OutOfMemoryError

        def serve(self):
            self.served += 1

    node = Hungry("hungry")
    node.trigger_configure()
    node.trigger_activate()
    while node.jobs:
        time.sleep(0.05)
    node.trigger_shutdown()
    node.destroy_node()
    assert (node.diagnostics.drops.counts, node.served) == ({"out of memory; lower max_objects or samples": 2}, 1)


def test_a_misspelt_parameter_stops_the_node_with_a_suggestion(ros):
    with node_process("completion", next(NAMESPACES), {"target_fram": "base"}, log=subprocess.PIPE) as process:
        assert b"did you mean 'target_frame'" in process.communicate(timeout=120)[1]
    assert process.returncode == 1


def test_the_demo_ends_by_itself_with_a_picture(tmp_path):
    output = subprocess.check_output(
        [sys.executable, "-m", "ff_ros", "demo", "--out", str(tmp_path)], text=True, timeout=240
    )
    assert output.count("inferred") >= 5
    assert (tmp_path / "demo.png").stat().st_size > 50_000


@pytest.mark.parametrize(("number", "delay_s"), [(signal.SIGINT, 0.5), (signal.SIGTERM, 5)])
def test_a_signal_during_imports_or_the_first_compile_ends_the_node_quickly_and_quietly(
    monkeypatch, tmp_path, number, delay_s
):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    with node_process("completion", next(NAMESPACES), {}, log=subprocess.PIPE) as process:
        time.sleep(delay_s)
        process.send_signal(number)
        assert b"Traceback" not in process.communicate(timeout=4)[1]
    assert process.returncode == 0
