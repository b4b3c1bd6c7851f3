import shlex
import threading
import time

import numpy as np
import pytest
from helpers import header

from ff_ros.cli.main import main
from ff_ros.geometry.transforms import rigid, rotation_about_z, rotation_of
from ff_ros.io.bags.bag import bag_messages
from ff_ros.io.bags.writer import writing_bag
from ff_ros.io.ros.camera_messages import camera_messages
from ff_ros.simulation.tabletop import camera_of, film, orbit

TOPICS = {"depth": "/cam/depth/image_raw", "camera_info": "/cam/depth/camera_info", "color": "/cam/color/image_raw"}


def doctor(capsys, *words):
    status = main(["doctor", *map(str, words)])
    lines = capsys.readouterr().out.splitlines()
    return status, [line for line in lines if line.startswith(("WARN", "ERROR"))], lines


def record(path, frame, roles=TOPICS, recorded_after=0.0, tenths=False):
    with writing_bag(path) as write:
        write("/tf_static", bag_messages.transforms(header(1, "base_link"), {"camera": frame.world_from_sensor}), 1)
        sent = camera_messages(bag_messages, frame, header(1))
        if tenths:
            sent["depth"] = bag_messages.image(header(1), (frame.depth.clip(0, 6) * 1e4).astype(np.uint16))
        for role in roles:
            write(TOPICS[role], sent[role], 1 + recorded_after)
    return path


def test_a_sound_bag_gets_its_launch_command(frame, tmp_path, capsys):
    status, faults, lines = doctor(capsys, record(tmp_path / "bag", frame), "--max-range", 2)
    assert (status, faults) == (0, [])
    assert any("5 objects" in line for line in lines)
    wanted = {f"{role}:={topic}" for role, topic in TOPICS.items()} | {"target_frame:=base_link", "max_range:=2.0"}
    assert set(shlex.split(lines[-1])) >= wanted


@pytest.mark.parametrize(
    ("fault", "flags", "status", "cause"),
    [
        ({"roles": ["depth"]}, [], 1, "no CameraInfo"),
        ({"tenths": True}, [], 0, "depth_scale"),
        ({"recorded_after": 60}, [], 0, "60.0 s before"),
        ({}, ["--target-frame", "odom"], 1, "no transform from camera to odom"),
    ],
)
def test_faults_of_a_bag_are_named(frame, tmp_path, capsys, fault, flags, status, cause):
    ended, faults, _ = doctor(capsys, record(tmp_path / "bag", frame, **fault), *flags)
    assert ended == status
    assert cause in faults[0]


def test_a_live_camera_is_heard_and_its_transport_judged(ros, frame, capsys):
    from rclpy.qos import qos_profile_sensor_data

    from ff_ros.nodes.messages import messages

    node, stop, small = ros.create_node("camera"), threading.Event(), frame.decimated(2)
    sent = camera_messages(messages, small, messages.header(messages.time(0), "camera"))
    publishers = {
        role: node.create_publisher(type(sent[role]), TOPICS[role], qos_profile_sensor_data)
        for role in ("camera_info", "depth")
    }

    def publish():
        while not stop.wait(0.05):
            for role, publisher in publishers.items():
                sent[role].header.stamp = messages.time(time.time())
                publisher.publish(sent[role])

    camera = threading.Thread(target=publish)
    camera.start()
    try:
        status, faults, lines = doctor(capsys, "--seconds", 3, "--depth", TOPICS["depth"])
    finally:
        stop.set()
        camera.join()
        node.destroy_node()
    assert status == 0
    assert ["best-effort" in fault for fault in faults] == [True]
    assert f"camera_info:={TOPICS['camera_info']}" in lines[-1]


@pytest.mark.parametrize(("late_s", "degrees"), [(0.04, 0), (0.0, 1.5)])
def test_a_moving_camera_s_latency_and_pose_error_are_estimated(scene, tmp_path, capsys, late_s, degrees):
    def pose_at(seconds):
        return orbit(0.5 * np.sin(2 * seconds), 0.7, 0.8 + 0.2 * np.sin(3 * seconds)) @ rigid(
            rotation_about_z(np.sin(seconds))
        )

    error, rng = rigid(rotation_of(np.radians([degrees, 0, 0]))), np.random.default_rng(0)
    with writing_bag(tmp_path / "bag") as write:
        for tick in range(200):
            stamp = 10 + tick / 50
            write("/tf", bag_messages.transforms(header(stamp, "world"), {"camera": pose_at(stamp) @ error}), stamp)
            if tick % 8 == 0:
                frame = film(scene, pose_at(stamp - late_s), camera_of(320, 240), rng)
                for role, message in camera_messages(bag_messages, frame, header(stamp)).items():
                    write(TOPICS[role], message, stamp)
    _, _, lines = doctor(capsys, tmp_path / "bag")
    words = dict(word.split(":=") for word in shlex.split(lines[-1])[4:])
    assert abs(float(words.get("stamp_offset", 0)) + late_s) < 0.011
    assert ("pose_error" in words) == bool(degrees)
