"""Colour images in the encodings that drivers send, as RGB."""

from typing import Any

import numpy as np

from ff_ros.errors import InputError
from ff_ros.io.ros.images import is_compressed, layout_of, open_image, pixels_of
from ff_ros.io.ros.transports import unpacked_image
from ff_ros.limits import check_image_size

# The type of a value, the channels in a pixel, and where red, green and blue are among them.
PLAIN = {
    "rgb8": ("u1", 3, [0, 1, 2]),
    "bgr8": ("u1", 3, [2, 1, 0]),
    "rgba8": ("u1", 4, [0, 1, 2]),
    "bgra8": ("u1", 4, [2, 1, 0]),
    "mono8": ("u1", 1, [0, 0, 0]),
    "rgb16": ("u2", 3, [0, 1, 2]),
    "bgr16": ("u2", 3, [2, 1, 0]),
    "rgba16": ("u2", 4, [0, 1, 2]),
    "bgra16": ("u2", 4, [2, 1, 0]),
}
# Two pixels share their chroma. Each has two bytes, and this is the one that holds its luma.
YUV_422 = {"yuv422": 1, "uyvy": 1, "yuv422_yuy2": 0, "yuyv": 0}
BAYER = {f"bayer_{pattern}8": pattern for pattern in ("rggb", "bggr", "gbrg", "grbg")}
# A plane of luma, then one of pairs of chroma: how many pixels each way share a pair, and where U is in it.
YUV_PLANAR = {"nv12": (2, 0), "nv21": (2, 1), "nv24": (1, 0)}
COLOR = PLAIN | YUV_422 | YUV_PLANAR | BAYER
# ITU-R BT.601, with luma from 16 to 235, as OpenCV and so cv_bridge take it.
RGB_FROM_YUV = np.array([[1.164, 0, 1.596], [1.164, -0.392, -0.813], [1.164, 2.017, 0]], np.float32)
YUV_ZERO = np.array([16, 128, 128], np.float32)


def decode_color(message: Any) -> np.ndarray:
    """(height, width, 3) uint8 RGB, from an Image or a CompressedImage."""
    if is_compressed(message := unpacked_image(message)):
        image, encoding = open_image(bytes(message.data)), message.format.split(";")[0]
        if encoding in BAYER and image.mode == "L":
            return _demosaiced(np.asarray(image), BAYER[encoding])
        return np.asarray(image.convert("RGB"))
    encoding = message.encoding
    layout = layout_of(encoding, COLOR, "colour")
    if encoding in BAYER:
        return _demosaiced(pixels_of(message, "u1")[..., 0], layout)
    if encoding in YUV_422:
        return _from_yuv_422(pixels_of(message, "u1", 2), layout)
    if encoding in YUV_PLANAR:
        return _from_planes(message, *layout)
    kind, channels, order = layout
    pixels = pixels_of(message, kind, channels)
    if kind == "u2":
        pixels = (pixels >> 8).astype(np.uint8)
    return pixels if order == list(range(channels)) else pixels.take(order, axis=2)


def _from_yuv_422(pixels: np.ndarray, luma_byte: int) -> np.ndarray:
    width = pixels.shape[1]
    pair = np.arange(width) // 2 * 2
    chroma = pixels[..., 1 - luma_byte]
    return _from_yuv(pixels[..., luma_byte], chroma[:, pair], chroma[:, np.minimum(pair + 1, width - 1)])


def _from_planes(message: Any, shared: int, u_byte: int) -> np.ndarray:
    """Drivers disagree on what `step` is here, so the rows' length is taken from the size of the data."""
    width, height, data = int(message.width), int(message.height), np.frombuffer(message.data, np.uint8)
    check_image_size(width, height)
    stride, left_over = divmod(len(data), height + 2 * height // shared**2)
    if left_over or stride < width or height % shared or stride % shared:
        raise InputError(f"{len(data)} bytes are not the planes of a {width}x{height} {message.encoding} image")
    luma = data[: height * stride].reshape(height, stride)[:, :width]
    chroma = data[height * stride :].reshape(height // shared, -1, 2).repeat(shared, 0).repeat(shared, 1)[:, :width]
    return _from_yuv(luma, chroma[..., u_byte], chroma[..., 1 - u_byte])


def _from_yuv(*channels: np.ndarray) -> np.ndarray:
    return ((np.stack(channels, -1) - YUV_ZERO) @ RGB_FROM_YUV.T + 0.5).clip(0, 255).astype(np.uint8)


def _demosaiced(mosaic: np.ndarray, pattern: str) -> np.ndarray:
    """Each 2x2 cell gets one colour, which is as fine as depth can use."""
    rows, columns = (np.arange(side) // 2 * 2 for side in mosaic.shape)
    places = [divmod(pattern.index(channel), 2) for channel in "rgb"]
    channels = [
        mosaic.take(rows + down, 0, mode="clip").take(columns + right, 1, mode="clip") for down, right in places
    ]
    return np.stack(channels, -1)
