import json
import shutil
import signal
import subprocess
import sys
from dataclasses import MISSING, fields, replace
from pathlib import Path

import numpy as np
import pytest
from helpers import header
from rosbags import rosbag1, rosbag2

from ff_ros import InputError
from ff_ros.cli.main import main
from ff_ros.evaluation.report.page import write_report
from ff_ros.evaluation.truth import read_truth_file
from ff_ros.geometry.transforms import rigid
from ff_ros.io.bags.bag import Bag, bag_messages, typestore
from ff_ros.io.bags.replay import Replay
from ff_ros.io.bags.writer import writing_bag
from ff_ros.io.ros.clouds import table_of
from ff_ros.settings import StreamSettings
from ff_ros.simulation.fractures.scans import broken_object
from ff_ros.simulation.tabletop import camera_of

CAMERA = camera_of(160, 120)
FRAMES = 60


def depth(index):
    return np.random.default_rng(index).integers(500, 600, (120, 160)).astype(np.uint16)


def recording():
    for index in range(FRAMES):
        stamp = 100 + index / 10
        yield "/cam/depth/image_raw", bag_messages.image(header(stamp), depth(index)), stamp
        if index == 30:  # both arrive late
            yield "/cam/depth/camera_info", bag_messages.camera_info(header(stamp), CAMERA), stamp
            yield (
                "/tf_static",
                bag_messages.transforms(header(stamp, "base"), {"camera": rigid(np.eye(3), (1, 2, 3))}),
                stamp,
            )


def write_ros2(path, storage, compression=None, part=slice(None)):
    store, writer, connections = typestore("cdr"), rosbag2.Writer(path, version=8, storage_plugin=storage), {}
    if compression:
        writer.set_compression(compression, rosbag2.CompressionFormat.ZSTD)
    with writer:
        for topic, message, stamp in list(recording())[part]:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
            writer.write(connections[topic], int(stamp * 1e9), store.serialize_cdr(message, message.__msgtype__))
    return path


def as_ros1(value):
    if isinstance(value, list):
        return [as_ros1(each) for each in value]
    if not hasattr(value, "__msgtype__"):
        return value
    kind = typestore("ros1").types[value.__msgtype__]
    names = [field.name for field in fields(kind) if field.default is MISSING]
    return kind(**{name: as_ros1(getattr(value, name.lower(), 0)) for name in names})


def write_ros1(path, compression=None):
    store, writer, connections = typestore("ros1"), rosbag1.Writer(path), {}
    if compression:
        writer.set_compression(compression)
    with writer:
        for topic, message, stamp in recording():
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            writer.write(connections[topic], int(stamp * 1e9), store.serialize_ros1(as_ros1(message), kind))
    return path


def write_split(path):
    path.mkdir()
    for number, part in (9, slice(30)), (10, slice(30, None)):
        shutil.move(
            next(write_ros2(path.parent / f"part{number}", MCAP, part=part).glob("*.mcap")), path / f"bag_{number}.mcap"
        )
    return path


MCAP, SQLITE, MODES = rosbag2.StoragePlugin.MCAP, rosbag2.StoragePlugin.SQLITE3, rosbag2.CompressionMode
WRITERS = {
    "mcap": lambda path: next(write_ros2(path, MCAP).glob("*.mcap")),
    "sqlite": lambda path: next(write_ros2(path, SQLITE).glob("*.db3")),
    "ros1": write_ros1,
    "ros1 lz4": lambda path: write_ros1(path, rosbag1.Writer.CompressionFormat.LZ4),
    "folder": lambda path: write_ros2(path, SQLITE),
    "zstd file": lambda path: write_ros2(path, SQLITE, MODES.FILE),
    "zstd messages": lambda path: write_ros2(path, MCAP, MODES.MESSAGE),
    "split": write_split,
}


@pytest.mark.parametrize("form", WRITERS)
def test_every_kind_of_bag_replays_the_same(tmp_path, form):
    bag = Bag(WRITERS[form](tmp_path / "bag").rename(tmp_path / "my bag? 100%"))
    frames = [frame for _, frame in Replay(bag, StreamSettings(target_frame="base"), {}).frames()]
    assert bag.damage == {}
    assert [np.array_equal(frame.depth_mm(), depth(index)) for index, frame in enumerate(frames)] == [True] * FRAMES
    assert np.allclose(frames[0].world_from_sensor[:3, 3], (1, 2, 3))


@pytest.mark.parametrize("form", ["mcap", "sqlite", "ros1", "ros1 lz4"])
def test_a_bag_cut_off_mid_write_yields_what_it_has_and_says_so(tmp_path, form):
    path = WRITERS[form](tmp_path / "bag")
    path.write_bytes(path.read_bytes()[: int(0.95 * path.stat().st_size)])
    bag = Bag(path)
    assert 20 < len(list(Replay(bag, StreamSettings(), {}, (150, 150, 80, 60)).frames())) < FRAMES
    assert "cut off" in bag.damage[path.name]


def test_a_choice_of_topics_is_listed_and_bad_frames_are_counted(tmp_path):
    with writing_bag(tmp_path / "bag") as write:
        for topic, message, stamp in recording():
            broken = topic.endswith("raw") and stamp < 100.25
            write(topic, replace(message, encoding="bayer") if broken and stamp > 100 else message, stamp)
            write(topic.replace("/cam", "/other"), message, stamp)
    bag = Bag(tmp_path / "bag")
    with pytest.raises(InputError, match="--depth with one of: /cam/depth/image_raw, /other/depth/image_raw"):
        Replay(bag, StreamSettings(), {})
    replay = Replay(bag, StreamSettings(), {"depth": "cam/depth/image_raw"})
    assert replay.topics["camera_info"] == "/cam/depth/camera_info"
    assert (len(list(replay.frames())), replay.drops.total) == (FRAMES - 2, 2)


def test_a_recording_of_pieces_is_assembled_and_scored(tmp_path):
    puzzle = broken_object(5, 16_000, seed=0)
    points, normals = (np.concatenate(each) for each in zip(*puzzle.clouds, strict=True))
    ids = np.repeat(np.arange(len(puzzle.clouds), dtype=np.uint32), [len(each[0]) for each in puzzle.clouds])
    cloud = bag_messages.cloud(
        header(), table_of({"x y z": points, "normal_x normal_y normal_z": normals, "instance": ids})
    )
    with writing_bag(tmp_path / "bag") as write:
        write("/pieces", cloud, 1)
        write("/pieces", cloud, 2)
    truth = [{"instance": key, "pose": pose.tolist()} for key, pose in enumerate(puzzle.poses)]
    (tmp_path / "bag" / "truth.json").write_text(json.dumps(truth))
    assert main(["eval", str(tmp_path / "bag"), "--out", str(tmp_path)]) == 0
    scores = figures(tmp_path)["assembly"]["assembled"]
    assert figures(tmp_path)["verdict"]["level"] == "good"
    assert (scores["count"], scores["strict"], scores["join_precision"]) == (1, 1, 1)


def test_what_is_no_bag_is_refused(tmp_path, capsys):
    (tmp_path / "notes.bag").write_text("hello")
    assert main(["eval", str(tmp_path / "notes.bag"), "--out", str(tmp_path)]) == 1
    assert "is not a bag" in capsys.readouterr().err


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eval")
    bag = folder / "demo_bag"
    assert main(["demo", "--record", str(bag), "--frames", "6"]) == 0
    assert main(["eval", str(bag), "--out", str(folder / "out"), "--write-bag"]) == 0
    return bag, folder / "out"


def figures(out):
    (metrics,) = json.loads((out / "metrics.json").read_text())["bags"].values()
    return metrics


def test_the_demo_bag_is_scored_with_and_without_its_truth(evaluated):
    metrics = figures(evaluated[1])
    assert metrics["frames"] == {"recorded": 6, "served": 6, "dropped": 0}
    assert (metrics["settings"]["target_frame"], metrics["verdict"]["level"]) == ("world", "good")
    accuracy, later = metrics["accuracy"], metrics["later_views"]
    assert accuracy["completed"]["f1_5mm"] > max(0.85, accuracy["hull"]["f1_5mm"], accuracy["observed"]["f1_5mm"])
    assert later["completed"]["f1"] > max(0.85, later["hull"]["f1"], later["observed"]["f1"])
    assert Bag(next(evaluated[1].glob("*_results"))).topics["/completion/objects"].count == 6


def test_the_same_bag_gives_the_same_figures(evaluated, tmp_path):
    assert main(["eval", str(evaluated[0]), "--out", str(tmp_path)]) == 0
    assert figures(tmp_path) | {"latency_ms": None} == figures(evaluated[1]) | {"latency_ms": None}


def test_another_tools_report_is_never_replaced(tmp_path):
    for name in "metrics.json", "report.html":
        (tmp_path / name).write_text('{"loss": 0.1}')
    with pytest.raises(InputError, match="would overwrite"):
        write_report(tmp_path, {})
    shutil.copy(Path(__file__).parent / "released" / "metrics.json", tmp_path)
    write_report(tmp_path, {})
    assert json.loads((tmp_path / "metrics.json").read_text())["bags"] == {}


@pytest.mark.parametrize("pose", [rigid(np.eye(3), (1, 2, 3)).T, np.diag([np.nan, 1, 1, 1])])
def test_a_true_pose_that_is_no_pose_is_refused(tmp_path, pose):
    (tmp_path / "truth.json").write_text(json.dumps([{"mesh": "a.ply", "frame": "world", "pose": pose.tolist()}]))
    with pytest.raises(InputError, match="last row"):
        read_truth_file(tmp_path / "truth.json")


def test_ctrl_c_leaves_no_half_written_output(evaluated, tmp_path):
    command = [sys.executable, "-m", "ff_ros", "eval", str(evaluated[0]), "--out", str(tmp_path), "--write-bag"]
    # Tests that are run in the background would pass on their deafness to Ctrl-C.
    with subprocess.Popen(["env", "--default-signal=INT", *command], stderr=subprocess.PIPE) as process:
        while b" frames" not in process.stderr.read1():
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate(timeout=30)[1]
    assert (process.returncode, list(tmp_path.iterdir())) == (130, [])


@pytest.mark.parametrize(
    "name", ["moveit/perception_tutorial.bag", "librealsense/single_depth_color_640x480.bag", "pointcloudset/test.mcap"]
)
def test_real_bags_give_a_report(shared_data, tmp_path, name):
    assert main(["eval", str(shared_data / "bags" / name), "--out", str(tmp_path)]) == 0
    assert figures(tmp_path)["frames"]["dropped"] == 0


def test_real_bags_without_calibration_say_so_and_agree_once_it_is_given(shared_data):
    depths = []
    for path in sorted((shared_data / "bags" / "ctu_vras").glob("*.bag")):
        with pytest.raises(InputError, match=r"no CameraInfo .* --intrinsics"):
            Replay(Bag(path), StreamSettings(), {})
        depths += [frame.depth for _, frame in Replay(Bag(path), StreamSettings(), {}, (215, 215, 212, 120)).frames()]
    assert [np.array_equal(each, depths[0]) for each in depths] == [True] * 3
