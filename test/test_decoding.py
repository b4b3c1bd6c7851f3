import io
import struct
from dataclasses import replace

import numpy as np
import pytest
from helpers import bundle_of, header
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from ff_ros import Camera, InputError
from ff_ros.geometry.transforms import rigid
from ff_ros.io.bags.bag import bag_messages as messages
from ff_ros.io.ros.calibration import lens_of
from ff_ros.io.ros.clouds import colors_of, columns_of, decode_cloud, packed_rgb, table_of
from ff_ros.io.ros.color import decode_color
from ff_ros.io.ros.images import decode_depth, decode_labels
from ff_ros.io.ros.rvl import decode_rvl
from ff_ros.io.ros.stream import FrameStream
from ff_ros.settings import StreamSettings

CAMERA = Camera(64, 48, 60.0, 60.0, 31.5, 23.5)
MILLIMETRES = np.random.default_rng(0).integers(300, 3000, (48, 64)).astype(np.uint16)
MILLIMETRES[5:9, 10:30] = 0
METRES = MILLIMETRES.astype(np.float32) / 1000
INFO = messages.camera_info(header(), CAMERA)


def image(pixels, encoding, padding=0, big_endian=False):
    rows = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<")).view(np.uint8).reshape(len(pixels), -1)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=7)
    plain = messages.image(header(), np.zeros(pixels.shape[:2], np.uint8))
    return replace(plain, encoding=encoding, data=rows.ravel(), step=rows.shape[1], is_bigendian=int(big_endian))


def compressed(description, data):
    return messages.make(
        "sensor_msgs/CompressedImage", header=header(), format=description, data=np.frombuffer(data, np.uint8)
    )


def encoded(pixels, kind="PNG"):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind)
    return buffer.getvalue()


def rvl(pixels):
    numbers, flat, index, previous = [], pixels.ravel().astype(np.int16).tolist(), 0, 0
    while index < len(flat):
        start = next((n for n in range(index, len(flat)) if flat[n]), len(flat))
        end = next((n for n in range(start, len(flat)) if not flat[n]), len(flat))
        numbers += [start - index, end - start]
        for value in flat[start:end]:
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
        index = end
    digits = ""
    for number in numbers:
        groups = [int(digit) for digit in reversed(f"{number:o}")]
        digits += "".join(f"{group | 8:x}" for group in groups[:-1]) + f"{groups[-1]:x}"
    words = [int(digits[n : n + 8].ljust(8, "0"), 16) for n in range(0, len(digits), 8)]
    return struct.pack(f"<II{len(words)}I", *pixels.shape[::-1], *words)


QUANTISED = np.where(METRES > 0, 10100 / METRES.clip(0.1) - 1009, 0).astype(np.uint16)
FLOAT_HEADER, JUNK_HEADER = struct.pack("<iff", 0, 10100, -1009), b"\0\0\0\0" + b"\xff" * 8
DEPTH_FORMS = {
    "16UC1": image(MILLIMETRES, "16UC1"),
    "mono16": image(MILLIMETRES, "mono16"),
    "padded": image(MILLIMETRES, "16UC1", padding=3),
    "big-endian": image(MILLIMETRES, "16UC1", big_endian=True),
    "float with zeros": image(METRES, "32FC1"),
    "float, big-endian and padded": image(METRES, "32FC1", 8, True),
    **{
        f"float with {bad}": image(np.where(METRES > 0, METRES, np.float32(bad)), "32FC1")
        for bad in ("nan", "inf", "-inf")
    },
    "plain png": compressed("16UC1; png compressed ", encoded(MILLIMETRES)),
    **{
        name: compressed(name, JUNK_HEADER + encoded(MILLIMETRES))
        for name in ("16UC1; compressedDepth png", "16UC1; compressedDepth", "16UC1 compressedDepth")
    },
    "rvl": compressed("16UC1; compressedDepth rvl", JUNK_HEADER + rvl(MILLIMETRES)),
    "float png": compressed("32FC1; compressedDepth png", FLOAT_HEADER + encoded(QUANTISED)),
    "float rvl": compressed("32FC1; compressedDepth rvl", FLOAT_HEADER + rvl(QUANTISED)),
}


@pytest.mark.parametrize("form", DEPTH_FORMS)
def test_every_form_of_depth_gives_the_same_frame(form):
    frame = bundle_of({"camera_info": INFO, "depth": DEPTH_FORMS[form]}).decode()
    assert frame.camera == CAMERA
    assert np.allclose(frame.depth, METRES, atol=0.001 if "float png" in form or "float rvl" in form else 1e-7)


@given(arrays(np.uint16, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([0, 0, 1, 900, 32768, 65535])))
def test_rvl_round_trips(pixels):
    assert np.array_equal(decode_rvl(rvl(pixels)), pixels)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (image(MILLIMETRES, "yuv422"), "unknown depth encoding 'yuv422'; accepted: 16UC1"),
        (replace(DEPTH_FORMS["16UC1"], data=np.zeros(10, np.uint8)), "truncated"),
        (replace(DEPTH_FORMS["16UC1"], step=10), "10 bytes apart"),
        (replace(DEPTH_FORMS["16UC1"], height=24), "sizes disagree"),
        (replace(DEPTH_FORMS["16UC1"], width=0), "empty"),
        (replace(DEPTH_FORMS["16UC1"], width=2**31, height=2**31), "limit"),
        (compressed("16UC1; jpeg compressed", encoded(np.zeros((8, 8), np.uint8), "JPEG")), "compressedDepth"),
        (compressed("16UC1; compressedDepth rvl", JUNK_HEADER + struct.pack("<II", 2**30, 2**30)), "limit"),
        (compressed("16UC1; compressedDepth rvl", JUNK_HEADER + rvl(MILLIMETRES)[:200]), "truncated"),
        (compressed("16UC1; compressedDepth png", JUNK_HEADER + encoded(MILLIMETRES)[:200]), "truncated"),
    ],
)
def test_bad_depth_names_its_cause(message, cause):
    with pytest.raises(InputError, match=cause):
        decode_depth(message)


@settings(max_examples=400)
@given(
    st.sampled_from(list(DEPTH_FORMS)),
    st.integers(0, 2**32),
    st.sampled_from([decode_depth, decode_color, decode_labels]),
)
def test_damaged_images_decode_or_raise_an_input_error(form, seed, decode):
    rng, message = np.random.default_rng(seed), DEPTH_FORMS[form]
    data = message.data[: rng.choice([len(message.data), rng.integers(len(message.data))])].copy()
    if len(data):
        data[rng.integers(min(len(data), rng.choice([40, 10**6])), size=3)] = rng.integers(256, size=3)
    sizes = {
        name: int(rng.choice([getattr(message, name), rng.integers(200)]))
        for name in ("width", "height", "step")
        if hasattr(message, name)
    }
    try:
        assert decode(replace(message, data=data, **sizes)).ndim >= 2
    except InputError as error:
        assert str(error)


@pytest.mark.parametrize(
    ("encoding", "order"), [("rgb8", [0, 1, 2]), ("bgr8", [2, 1, 0]), ("bgra8", [2, 1, 0, 0]), ("rgba8", [0, 1, 2, 0])]
)
def test_colour_comes_out_as_rgb(encoding, order):
    rgb = np.random.default_rng(0).integers(256, size=(4, 5, 3), dtype=np.uint8)
    assert np.array_equal(decode_color(image(np.ascontiguousarray(rgb[..., order]), encoding, padding=1)), rgb)
    assert np.array_equal(decode_color(compressed(f"{encoding}; png compressed bgr8", encoded(rgb))), rgb)


def test_unknown_colour_lists_what_is_accepted():
    with pytest.raises(InputError, match="'8UC3'; accepted: rgb8, bgr8"):
        decode_color(image(np.zeros((2, 2, 3), np.uint8), "8UC3"))


def cloud(points, colors, order="<", kind="f4", row_padding=0, gap=4):
    size = np.dtype(kind).itemsize
    offsets = [gap + size, gap, gap + 2 * size, gap + 3 * size + gap]
    layout = {
        "names": [*"xyz", "rgb"],
        "formats": [order + kind] * 3 + [order + "u4"],
        "offsets": offsets,
        "itemsize": offsets[3] + 4 + gap,
    }
    table = np.zeros(points.shape[:2], layout)
    table["x"], table["y"], table["z"] = points.transpose(2, 0, 1)
    table["rgb"] = packed_rgb(colors.reshape(-1, 3)).view("<u4").reshape(table.shape) | 0xFF000000  # can read as NaN
    rows = np.pad(table.view(np.uint8).reshape(len(table), -1), ((0, 0), (0, row_padding)))
    types = [7 if kind == "f4" else 8] * 3 + [7]
    fields = [
        messages.make("sensor_msgs/PointField", name=n, offset=o, datatype=t, count=1)
        for n, o, t in zip(layout["names"], offsets, types, strict=True)
    ]
    plain = messages.cloud(header(), table_of({"x y z": points.reshape(-1, 3)}).reshape(table.shape))
    return replace(
        plain,
        fields=fields,
        data=rows.ravel(),
        point_step=table.itemsize,
        row_step=rows.shape[1],
        is_bigendian=order == ">",
        is_dense=True,
    )


@given(st.sampled_from("<>"), st.sampled_from(["f4", "f8"]), st.integers(0, 9), st.integers(0, 5))
def test_clouds_decode_whatever_their_layout(order, kind, row_padding, gap):
    rng = np.random.default_rng(0)
    points, colors = rng.normal(size=(3, 4, 3)).astype(np.float32), rng.integers(256, size=(3, 4, 3), dtype=np.uint8)
    table = decode_cloud(cloud(points, colors, order, kind, row_padding, gap))
    assert np.array_equal(columns_of(table, "xyz"), points)
    assert np.array_equal(colors_of(table), colors)


PLAIN_CLOUD = cloud(CAMERA.unproject(METRES), np.zeros((48, 64, 3), np.uint8))


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (replace(PLAIN_CLOUD, fields=PLAIN_CLOUD.fields[2:]), "needs x, y and z fields, but has z, rgb"),
        (replace(PLAIN_CLOUD, width=0), "empty"),
        (replace(PLAIN_CLOUD, data=PLAIN_CLOUD.data[:100]), "truncated"),
        (replace(PLAIN_CLOUD, point_step=8), "runs past"),
        (replace(PLAIN_CLOUD, width=2**30), "limit"),
        (cloud(np.full((1, 9, 3), np.nan), np.zeros((1, 9, 3), np.uint8)), "no valid points"),
    ],
)
def test_bad_clouds_name_their_cause(message, cause):
    with pytest.raises(InputError, match=cause):
        bundle_of({"points": message}).decode()


@settings(max_examples=200)
@given(st.integers(0, 2**32))
def test_damaged_clouds_decode_or_raise_an_input_error(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([1, 2, 3, 50, 640]))
    message = cloud(np.zeros((1, count, 3)), np.zeros((1, count, 3), np.uint8))
    fields = [
        replace(field, offset=int(rng.integers(26)), datatype=int(rng.integers(10))) if rng.random() < 0.2 else field
        for field in message.fields
    ]
    height = int(rng.choice([1, 10])) if count > 9 else 1
    noise = rng.integers(256, size=len(message.data), dtype=np.uint8)
    message = replace(message, fields=fields, data=noise, height=height, width=count // height, row_step=0)
    try:
        assert np.isfinite(bundle_of({"points": message}).decode().depth).all()
    except InputError as error:
        assert str(error)


def test_binning_and_a_region_of_interest_apply():
    roi = replace(INFO.roi, x_offset=100, y_offset=40, width=128, height=96)
    info = replace(
        messages.camera_info(header(), Camera(640, 480, 120.0, 120.0, 163.0, 87.0)), binning_x=2, binning_y=2, roi=roi
    )
    assert lens_of(info, (48, 64), False).camera == CAMERA


@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize("empty", ["k", "p"])
def test_either_k_or_p_is_enough(empty, rectified):
    assert lens_of(replace(INFO, **{empty: 0 * getattr(INFO, empty)}), (48, 64), rectified).camera == CAMERA


def test_bad_calibration_names_its_cause():
    with pytest.raises(InputError, match="not calibrated"):
        lens_of(replace(INFO, k=np.zeros(9), p=np.zeros(12)), (48, 64), False)
    with pytest.raises(InputError, match="is 580x364, but its CameraInfo is for 64x48"):
        lens_of(INFO, (364, 580), False)


@pytest.mark.parametrize(
    ("model", "d", "bend"),
    [
        ("plumb_bob", [0.2, 0, 0, 0, 0], lambda r: r * (1 + 0.2 * r**2)),
        ("plumb_bob", [0.3, 0, 0, 0, 0, 0.1, 0, 0], lambda r: r * (1 + 0.3 * r**2) / (1 + 0.1 * r**2)),
        ("rational_polynomial", [0, 0, 0, 0, 0, 0.3, 0, 0], lambda r: r / (1 + 0.3 * r**2)),
        ("equidistant", [0.1, 0, 0, 0], lambda r: np.arctan(r) * (1 + 0.1 * np.arctan(r) ** 2)),
    ],
)
def test_a_distorted_image_of_a_plane_is_flat_again(model, d, bend):
    camera, radii = Camera(320, 240, 250.0, 250.0, 159.5, 119.5), np.linspace(0, 1.4, 2000)
    bent = camera.unproject(np.ones((240, 320), np.float32))
    radius = np.hypot(bent[..., 0], bent[..., 1])
    x = bent[..., 0] * np.interp(radius, bend(radii), radii) / radius
    info = replace(messages.camera_info(header(), camera), distortion_model=model, d=np.array(d, float))
    sent = {"camera_info": info, "depth": image((1 / (1 + 0.5 * x)).astype(np.float32), "32FC1")}

    def error(topic):
        frame = bundle_of(sent, {"depth": topic}).decode()
        return np.abs(frame.points[frame.depth > 0] @ (0.5, 0, 1) - 1).max()

    assert error("/depth/image_raw") < 0.003 < 0.01 < error("/depth/image_rect")


def test_unaligned_colour_is_registered_through_both_calibrations():
    color_camera, color_from_depth = Camera(128, 96, 100.0, 100.0, 63.5, 47.5), rigid(np.eye(3), (0.1, 0, 0))
    wall = color_camera.unproject(np.ones((96, 128), np.float32))
    painted = np.repeat(np.where(wall[..., :1] > 0.1, 255, 0).astype(np.uint8), 3, 2)  # white where the depth's x > 0
    sent = {
        "camera_info": INFO,
        "color_info": messages.camera_info(header(frame_id="rgb"), color_camera),
        "color": messages.image(header(frame_id="rgb"), painted),
        "depth": image(np.ones((48, 64), np.float32), "32FC1"),
    }
    unregistered = bundle_of(sent)
    assert unregistered.decode().color is None
    assert "transform from camera to rgb" in unregistered.notes[0]
    frame = bundle_of(
        {"tf_static": messages.transforms(header(frame_id="rgb"), {"camera": color_from_depth})} | sent
    ).decode()
    assert np.array_equal(frame.registered(frame.color)[..., 0] > 0, frame.points[..., 0] > 0)


def test_a_frame_waits_for_camera_info_that_always_comes_just_after_it():
    stream = FrameStream(StreamSettings(), {}, print)
    stream.add("camera_info", replace(INFO, header=header(0.5)), 0)
    for stamp in (1.0, 2.0, 3.0):
        stream.add("depth", replace(DEPTH_FORMS["16UC1"], header=header(stamp)), stamp)
        early = stream.take_newest(stamp)
        stream.add("camera_info", replace(INFO, header=header(stamp)), stamp)
        bundle = early or stream.take_newest(stamp)
    assert bundle.beside["camera_info"].header == header(3.0)


def test_masks_are_matched_by_stamp_and_a_frame_waits_for_its_transform():
    masks = {"labels": messages.image(header(1.0), np.ones((48, 64), np.uint8))}
    sent = {"camera_info": INFO, "depth": DEPTH_FORMS["16UC1"]}
    assert bundle_of(masks | sent).decode().labels.all()
    assert bundle_of({"labels": replace(masks["labels"], header=header(1.2))} | sent).decode().labels is None
    assert bundle_of(sent, target_frame="base") is None
