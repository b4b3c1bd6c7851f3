"""Frames that decode well, but are old, or would be put in the wrong place."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import header

from ff_ros import InputError
from ff_ros.geometry.transforms import rigid
from ff_ros.io.bags.bag import Bag
from ff_ros.io.bags.bag import bag_messages as messages
from ff_ros.io.bags.replay import Replay
from ff_ros.io.bags.writer import writing_bag
from ff_ros.io.ros.axes import BODY_FROM_OPTICAL
from ff_ros.io.ros.camera_messages import camera_messages
from ff_ros.io.ros.stream import FrameStream
from ff_ros.settings import StreamSettings
from ff_ros.simulation.tabletop import camera_of, film, orbit


def stream_of(**settings):
    return FrameStream(StreamSettings(**settings), {}, print)


def taken(stream, frame, seconds, pose=None, frame_id="camera", tf_seconds=None):
    if pose is not None:
        stream.add("tf", messages.transforms(header(tf_seconds or seconds, "base"), {frame_id: pose}), seconds)
    for role, message in camera_messages(messages, replace(frame, color=None), header(seconds, frame_id)).items():
        stream.add(role, message, seconds)
    return stream.take_newest(seconds)


@pytest.mark.parametrize("is_noisy", [True, False])
def test_a_repeated_image_is_frozen_only_if_the_sensor_has_noise(scene, is_noisy):
    stream, rng = stream_of(), np.random.default_rng(0) if is_noisy else None
    for step in range(5):
        shot = film(scene, orbit(0 if is_noisy else step / 50), camera_of(320, 240), rng)
        assert taken(stream, shot, 1 + step / 10)
    assert (taken(stream, shot, 2.0) is None) == is_noisy == ("frozen" in stream.waiting_for)
    assert taken(stream, film(scene, orbit(0), camera_of(320, 240), rng), 2.1)


@pytest.mark.parametrize("watched", [True, False])
def test_an_image_that_stays_while_the_camera_moves_is_frozen_even_if_none_was_served_meanwhile(frame, watched):
    stream = stream_of(target_frame="base")
    for step in range(80):
        pose = rigid(np.eye(3), (min(step, 4) * 0.004, 0, 0)) @ frame.world_from_sensor
        stream.required = set() if watched or step == 79 else {"labels"}
        assert bool(taken(stream, frame.decimated(8), 1.0 + step, pose)) == (watched and step < 3)
    assert "frozen" in stream.frozen


def test_a_stamp_offset_does_not_make_a_new_image_seem_frozen(frame):
    stream = stream_of(target_frame="base", stamp_offset=0.05)
    for seconds in (0.5, 1.5):
        stream.add("tf", messages.transforms(header(seconds, "base"), {"camera": rigid(np.eye(3), (seconds, 0, 0))}), 1)
    assert taken(stream, frame.decimated(8), 1.0)


def test_a_late_frame_costs_no_transform(scene):
    stream = stream_of(target_frame="base")
    for seconds in (1.0, 2.0, 3.0):
        stream.add("tf", messages.transforms(header(seconds, "base"), {"camera": orbit(0)}), seconds)
    shot = film(scene, orbit(0), camera_of(80, 60), None)
    assert all(taken(stream, shot, seconds) for seconds in (2.5, 1.9, 2.6))


@pytest.mark.parametrize(("offsets", "posed"), [((0, 0, 950, 950), [True, True]), ((950, 950, 950, 0), [False] * 3)])
def test_results_keep_their_frame_when_the_cameras_clock_changes(frame, offsets, posed):
    stream = stream_of(target_frame="base")
    bundles = [
        taken(stream, frame.decimated(8), 1.0 + step, np.eye(4), tf_seconds=1.0 + step + offset)
        for step, offset in enumerate(offsets)
    ]
    assert {bundle.world_from_sensor is not None for bundle in bundles if bundle} == set(posed)


@pytest.mark.parametrize("elevation", [0.3, 0.8, 1.5])
@pytest.mark.parametrize("in_body_frame", [False, True])
def test_depth_lands_in_its_place_whichever_axes_its_frame_has(scene, elevation, in_body_frame):
    shot = film(scene, orbit(1, elevation=elevation), camera_of(320, 240), np.random.default_rng(0))
    pose = shot.world_from_sensor @ (BODY_FROM_OPTICAL.T if in_body_frame else np.eye(4))
    decoded = taken(stream_of(target_frame="base"), shot, 1.0, pose).decode()
    assert np.allclose(decoded.world_from_optical, shot.world_from_sensor)
    assert ("depth_axes" in str(decoded.notes)) == in_body_frame


@pytest.mark.parametrize(("choice", "is_body"), [("auto", True), ("optical", False)])
def test_a_frame_with_an_optical_child_is_a_body_frame_unless_the_setting_says_otherwise(frame, choice, is_body):
    stream = stream_of(depth_axes=choice)
    stream.add("tf_static", messages.transforms(header(0, "camera"), {"lens": BODY_FROM_OPTICAL}), 0)
    assert taken(stream, frame, 1.0).decode().sensor_from_optical[0, 2] == is_body


@pytest.mark.parametrize(("camera", "tf_topic", "x"), [("b", "", 2), ("b", "/a/tf", 1), ("c", "", None)])
def test_each_robot_in_a_bag_has_its_own_transforms(frame, tmp_path, camera, tf_topic, x):
    with writing_bag(tmp_path / "bag") as write:
        for robot, place in ("a", 1), ("b", 2):
            write(
                f"/{robot}/tf", messages.transforms(header(1, "odom"), {"camera": rigid(np.eye(3), (place, 0, 0))}), 1
            )
        for role, message in camera_messages(messages, frame.decimated(8), header(1)).items():
            write(f"/{camera}/{role}", message, 1)
    bag, settings = Bag(tmp_path / "bag"), StreamSettings(tf_topic=tf_topic)
    if x is None:
        with pytest.raises(InputError, match="--tf-topic"):
            Replay(bag, settings, {})
    else:
        ((_, decoded),) = Replay(bag, settings, {}).frames(progress=False)
        assert decoded.world_from_sensor[0, 3] == x
