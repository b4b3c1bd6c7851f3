"""Packed images and clouds, planar colour, and the marks that drivers send for no depth."""

import gzip
import struct
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
import zstandard
from helpers import header

from ff_ros import Camera, Frame, InputError
from ff_ros.geometry.frame import frame_from_depth
from ff_ros.io.bags.bag import Bag
from ff_ros.io.bags.bag import bag_messages as messages
from ff_ros.io.bags.replay import Replay
from ff_ros.io.bags.writer import writing_bag
from ff_ros.io.ros.clouds import decode_cloud, table_of
from ff_ros.io.ros.color import decode_color
from ff_ros.io.ros.images import decode_depth
from ff_ros.settings import StreamSettings


def packed_image(pixels, compress):
    image = messages.image(header(), pixels)
    start = struct.pack("<IIBII", image.height, image.width, 0, image.step, len(image.encoding))
    data = np.frombuffer(start + image.encoding.encode() + compress(pixels.tobytes()), np.uint8)
    return messages.make("sensor_msgs/CompressedImage", header=header(), format="zstd", data=data)


def packed_cloud(points, compress, name):
    fields = vars(messages.cloud(header(), table_of({"x y z": points.reshape(-1, 3)}).reshape(points.shape[:-1])))
    fields = {key: value for key, value in fields.items() if key not in ("data", "__msgtype__")}
    data = np.frombuffer(compress(points.astype("<f4").tobytes()), np.uint8)
    return messages.make("point_cloud_interfaces/CompressedPointCloud2", compressed_data=data, format=name, **fields)


@pytest.mark.parametrize("compress", [zlib.compress, gzip.compress, zstandard.compress])
@pytest.mark.parametrize("role", ["depth", "points"])
def test_a_bag_of_packed_messages_gives_the_plain_frame(frame, tmp_path, compress, role):
    small = frame.decimated(8)
    with writing_bag(tmp_path / "bag") as write:
        if role == "depth":
            write("/camera/camera_info", messages.camera_info(header(), small.camera), 1)
            write("/camera/depth/zstd", packed_image(small.depth, compress), 1)
        else:
            write("/camera/points/draco", packed_cloud(small.points, bytes, "draco"), 1)
            write("/camera/points/zstd", packed_cloud(small.points, compress, "zstd"), 1)
    ((_, decoded),) = Replay(Bag(tmp_path / "bag"), StreamSettings(), {}).frames(progress=False)
    assert np.allclose(decoded.depth, small.depth, atol=1e-4)


def test_packed_messages_that_cannot_be_read_name_the_cause():
    with pytest.raises(InputError, match="republish"):
        decode_cloud(packed_cloud(np.ones((4, 3)), bytes, "draco"))
    for compress, cause in (bytes, "damaged"), (lambda data: zlib.compress(data * 9999), "sizes disagree"):
        with pytest.raises(InputError, match=cause):
            decode_depth(packed_image(np.ones((4, 4), np.uint16), compress))


@pytest.mark.parametrize(
    ("encoding", "chroma"), [("nv12", [90, 240] * 2), ("nv21", [240, 90] * 2), ("nv24", [90, 240] * 8)]
)
def test_planar_colour(encoding, chroma):
    image = SimpleNamespace(width=4, height=2, step=4, encoding=encoding, data=bytes([81] * 8 + chroma))
    assert np.abs(decode_color(image) - np.array([255, 0, 0])).max() <= 2
    image.data = image.data[:-1]
    with pytest.raises(InputError, match="planes"):
        decode_color(image)


@pytest.mark.parametrize(
    ("kind", "value", "mark", "scale"),
    [
        ("u2", 800, 65535, 0),
        ("u2", 8000, 65535, 1e-4),
        ("u2", 800, 8191, 0),
        ("u2", 800, 32001, 0),
        ("f4", 0.8, 65.535, 0),
    ],
)
def test_a_mark_for_no_depth_is_not_far_free_space(kind, value, mark, scale):
    values, camera = np.full((16, 16), value, kind), Camera(16, 16, 20, 20, 8, 8)
    values[4:] = mark
    for frame in [frame_from_depth(values, camera, scale), *([] if scale else [Frame(values, camera)])]:
        assert np.unique(frame.depth).tolist() == pytest.approx([0, 0.8])
