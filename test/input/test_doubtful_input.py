"""Input that decodes, but would give wrong results in silence if it were taken at its word."""

import argparse
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import bundle_of, header
from PIL import Image

from ff_ros import Camera, InputError, frame_from_cloud, read_frame
from ff_ros.cli.main import main
from ff_ros.cli.options.settings import add_settings_arguments, settings_from
from ff_ros.cli.options.settings_file import read_settings_file
from ff_ros.geometry.transforms import apply, rigid
from ff_ros.io.bags.bag import Bag
from ff_ros.io.bags.bag import bag_messages as messages
from ff_ros.io.bags.replay import Replay
from ff_ros.io.bags.writer import writing_bag
from ff_ros.io.checks import result_notes
from ff_ros.io.files.frames import write_frame
from ff_ros.io.files.shapes import write_ply
from ff_ros.io.ros.clouds import table_of
from ff_ros.io.ros.color import decode_color
from ff_ros.io.ros.stream import FrameStream
from ff_ros.settings import NodeSettings, StreamSettings


def sent(frame, depth=None, stamp=1.0, **more):
    info = messages.camera_info(header(stamp), frame.camera)
    depth = frame.depth_mm() if depth is None else depth
    return {"camera_info": info} | more | {"depth": messages.image(header(stamp), depth)}


def raw_image(pixels, encoding):
    plain = messages.image(header(), np.zeros(pixels.shape[:2], np.uint8))
    return replace(plain, encoding=encoding, data=pixels.view(np.uint8).ravel(), step=pixels[0].nbytes)


def in_base(frame):
    """The frame's pose, in a base frame that stands on the table beside the objects."""
    return rigid(np.eye(3), (0.55, 0, 0)) @ frame.world_from_sensor


def test_sound_input_has_no_notes(frame, pipeline):
    decoded = bundle_of(sent(frame, color=messages.image(header(), frame.color))).decode()
    assert result_notes(pipeline.complete(decoded)) == []
    assert frame_from_cloud(frame.points[frame.depth > 0]).notes == ()


@pytest.mark.parametrize("unit", [0.0001, 0.00025])
def test_another_unit_of_depth_is_named_and_then_used(frame, pipeline, unit):
    values = np.rint(frame.depth / unit).clip(0, 65535).astype(np.uint16)
    assert "depth_scale" in result_notes(pipeline.complete(bundle_of(sent(frame, values)).decode()))[0]
    scaled = bundle_of(sent(frame, values), depth_scale=unit).decode()
    assert np.allclose(scaled.depth, frame.depth.clip(0, 65535 * unit), atol=unit)
    assert scaled.notes == ()


def test_floats_in_millimetres_are_refused_with_the_setting(frame):
    points = frame.points[frame.depth > 0] * 1000
    with pytest.raises(InputError, match="depth_scale"):
        frame_from_cloud(points)
    with pytest.raises(InputError, match="depth_scale"):
        bundle_of(sent(frame, frame.depth * 1000)).decode()
    depth = frame_from_cloud(points, depth_scale=0.001).depth
    assert np.median(depth[depth > 0]) == pytest.approx(np.median(points[:, 2]) / 1000, rel=0.05)


@pytest.mark.parametrize(
    ("name", "unit", "declared"),
    [
        ("depth.png", 0.0001, 0.1),
        ("DEPTH.TIF", 0.00025, 0.00025),
        ("depth.png", 0.0002, 5000),
        ("depth.tiff", 1, None),
        ("depth.npy", 1, None),
        ("depth.npy", 0.001, None),
    ],
)
def test_a_frame_folder_is_read_in_its_own_format_and_unit(frame, tmp_path, name, unit, declared):
    depth = frame.depth.clip(0, 5)
    values = depth if unit == 1 else np.rint(depth / unit).astype(np.uint16)
    np.save(tmp_path / name, values) if name.endswith("npy") else Image.fromarray(values).save(tmp_path / name)
    (tmp_path / "camera.json").write_text(json.dumps(vars(frame.camera) | {"depth_scale": declared}))
    assert np.allclose(read_frame(tmp_path).depth, depth, atol=0.0006)


def test_a_frame_folder_that_cannot_be_read_is_named_and_bad_colour_costs_no_frame(frame, tmp_path, capsys):
    for name in "ab":
        write_frame(tmp_path / "frames" / name, frame)
    (tmp_path / "frames/a/depth.png").rename(tmp_path / "frames/a/depth.exr")
    (tmp_path / "frames/b/color.png").write_text("cut off")
    assert main(["complete", str(tmp_path / "frames"), "--out", str(tmp_path)]) == 1
    assert "depth.exr" in capsys.readouterr().err
    listing = json.loads((tmp_path / "b/objects.json").read_text())
    assert len(listing["objects"]) == 5
    assert listing["notes"][0].startswith("colour is left out")


def test_a_moved_cloud_asks_for_its_viewpoint_and_takes_it_from_the_setting_or_tf(frame):
    pose = in_base(frame)
    cloud = messages.cloud(header(1, "base"), table_of({"x y z": apply(pose, frame.points[frame.depth > 0])}))
    assert "viewpoint" in bundle_of({"points": cloud}).decode().notes[0]
    tf = {"tf_static": messages.transforms(header(1, "base"), {"camera": pose})}
    for settings in {"viewpoint": pose[:3, 3].tolist()}, {"sensor_frame": "camera"}:
        decoded = bundle_of(tf | {"points": cloud}, **settings).decode()
        assert decoded.notes == ()
        assert np.allclose(decoded.sensor_from_optical[:3, 3], pose[:3, 3], atol=1e-6)


def test_a_moved_organised_cloud_tells_its_own_viewpoint(frame):
    decoded = frame_from_cloud(apply(in_base(frame), frame.points).astype(np.float32))
    assert np.allclose(decoded.sensor_from_optical, in_base(frame), atol=1e-3)
    assert np.allclose(decoded.depth, frame.depth, atol=1e-3)


def test_complete_takes_the_viewpoint_from_its_config(frame, tmp_path):
    pose = in_base(frame)
    write_ply(tmp_path / "a.ply", table_of({"x y z": apply(pose, frame.points[frame.depth > 0])}))
    (tmp_path / "a.yaml").write_text(f"viewpoint: {pose[:3, 3].tolist()}")
    assert (
        main(["complete", str(tmp_path / "a.ply"), "--config", str(tmp_path / "a.yaml"), "--out", str(tmp_path)]) == 0
    )
    listing = json.loads((tmp_path / "a/objects.json").read_text())
    assert (len(listing["objects"]), listing["notes"]) == (5, [])


def test_a_calibration_for_another_size_or_camera_is_named(frame):
    stale = messages.camera_info(header(), Camera(640, 480, 277.0, 277.0, 160.0, 120.0))
    assert "another size" in bundle_of(sent(frame, camera_info=stale)).decode().notes[0]
    other = messages.camera_info(header(frame_id="rgb"), frame.camera)
    assert "CameraInfo is in 'rgb'" in bundle_of(sent(frame, camera_info=other)).decode().notes[0]


@pytest.mark.parametrize(
    ("pixel", "encoding"),
    [
        (np.uint8([[[90, 81], [240, 81]]]), "yuv422"),
        (np.uint8([[[81, 90], [81, 240]]]), "yuv422_yuy2"),
        (np.uint8([[0, 255], [0, 0]]), "bayer_grbg8"),
        (np.uint8([[0, 0], [0, 255]]), "bayer_bggr8"),
        (np.uint16([[[0, 0, 65535]]]), "bgr16"),
    ],
)
def test_red_is_red_in_what_drivers_send(pixel, encoding):
    assert np.abs(decode_color(raw_image(pixel, encoding)).astype(int) - (255, 0, 0)).max() <= 1


def test_colour_never_costs_a_frame(frame):
    color, zoomed = messages.image(header(), frame.color), replace(frame.camera, fx=900.0, fy=900.0)
    faults = {
        "8UC3": {"color": replace(color, encoding="8UC3")},
        "truncated": {"color": replace(color, data=color.data[:100])},
        "0.70 s off": {"color": replace(color, header=header(1.7))},
        "not aligned": {"color": color, "color_info": messages.camera_info(header(frame_id=""), zoomed)},
    }
    for cause, more in faults.items():
        decoded = bundle_of(sent(frame, **more)).decode()
        assert decoded.color is None
        assert decoded.notes[0].startswith("colour is left out")
        assert cause in decoded.notes[0]


def test_an_image_in_several_transports_counts_once(frame, tmp_path):
    Image.fromarray(frame.color).save(tmp_path / "color.jpg")
    jpeg = {"format": "rgb8; jpeg compressed bgr8", "data": np.fromfile(tmp_path / "color.jpg", np.uint8)}
    with writing_bag(tmp_path / "bag") as write:
        for role, message in sent(frame, color=messages.image(header(), frame.color)).items():
            write({"color": "/cam/color/image"}.get(role, f"/cam/depth/{role}"), message, 1)
        write("/cam/color/image/compressed", messages.make("sensor_msgs/CompressedImage", header=header(), **jpeg), 1)
    ((_, decoded),) = Replay(Bag(tmp_path / "bag"), StreamSettings(), {}).frames()
    assert np.array_equal(decoded.color, frame.color)


def test_a_viewer_recording_declares_its_unit_and_extrinsics(shared_data):
    replay = Replay(Bag(shared_data / "bags/librealsense/single_depth_color_640x480.bag"), StreamSettings(), {})
    assert replay.settings.depth_scale == 0.001
    assert replay.stream.transforms.lookup("Color_0", "0", 1)[0, 3] == pytest.approx(0.0143, abs=1e-4)


@pytest.mark.parametrize("workspace", [(), (0, 0, 0, 1, 1, 1)])
def test_a_camera_on_its_own_clock_is_served_in_its_frame_unless_a_workspace_needs_the_other(frame, workspace):
    stream = FrameStream(StreamSettings(target_frame="base", workspace=workspace), {}, print)
    stream.add("tf", messages.transforms(header(1000, "base"), {"camera": np.eye(4)}), 0)
    for role, message in sent(frame, stamp=50).items():
        stream.add(role, message, 0)
    bundle = stream.take_newest(1)
    assert (bundle is None) == bool(workspace)
    assert "950.0 s behind" in (stream.waiting_for or bundle.notes[0])
    assert workspace or bundle.decode().world_from_sensor is None


def test_the_workspace_is_in_one_frame_with_and_without_sequence(frame, tmp_path):
    write_frame(tmp_path / "a", frame)
    counts = []
    for flags in [], ["--sequence"]:
        box = ["--workspace", "0", "-1", "-0.1", "1", "1", "0.3"]
        assert main(["complete", str(tmp_path / "a"), "--out", str(tmp_path / "out"), *flags, *box]) == 0
        counts.append(len(json.loads((tmp_path / "out/a/objects.json").read_text())["objects"]))
    assert 0 < counts[0] == counts[1] < 5


def test_a_dump_of_several_cameras_serves_a_command_where_they_agree(tmp_path):
    def lens(overhead, *flags):
        cameras = f"cameras: [wrist, overhead], wrist: {{lens: raw}}, overhead: {{lens: {overhead}}}"
        (tmp_path / "a.yaml").write_text(f"/completion:\n ros__parameters: {{target_frame: base, {cameras}}}")
        add_settings_arguments(parser := argparse.ArgumentParser(), StreamSettings)
        arguments = parser.parse_args(["--config", str(tmp_path / "a.yaml"), *flags])
        return settings_from(arguments, NodeSettings, "completion").lens

    assert (lens("raw"), lens("rectified", "--lens", "auto")) == ("raw", "auto")
    with pytest.raises(InputError, match="differ in lens"):
        lens("rectified")


def test_settings_for_two_nodes_are_not_merged(tmp_path):
    section = "ros__parameters: {max_range: 2}"
    (tmp_path / "a.yaml").write_text(f"/cam1/completion:\n {section}\ncam2:\n completion:\n  {section}")
    with pytest.raises(InputError, match="/cam1/completion and /cam2/completion"):
        read_settings_file(tmp_path / "a.yaml", "completion")


def test_a_released_result_is_replaced_and_a_foreign_listing_is_not(frame, tmp_path, capsys):
    write_frame(tmp_path / "a", frame)
    out, command = tmp_path / "out/a", ["complete", str(tmp_path / "a"), "--out", str(tmp_path / "out")]
    out.mkdir(parents=True)
    (out / "object_7.ply").write_text("a mesh")
    (out / "objects.json").write_text('[{"id": 7, "mesh": "object_7.ply"}]')
    assert main(command) == 1
    assert "would overwrite" in capsys.readouterr().err
    assert sorted(path.name for path in out.iterdir()) == ["object_7.ply", "objects.json"]
    shutil.copy(Path(__file__).parents[1] / "released/objects.json", out)
    assert main(command) == 0
    assert not (out / "object_7.ply").exists()
    assert [path.read_text() for path in out.glob(".*/object_7.ply")] == ["a mesh"]  # it might have been edited
