"""Depth and masks in Image and CompressedImage messages, as arrays."""

import io
import struct
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ff_ros.errors import InputError
from ff_ros.io.ros.clouds import rows_of_bytes
from ff_ros.io.ros.rvl import decode_rvl
from ff_ros.io.ros.transports import unpacked_image
from ff_ros.limits import check_image_size
from ff_ros.runtime.atomic import replacing

DEPTH = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4", "64FC1": "f8"}
LABELS = {"mono8": "u1", "8UC1": "u1", "mono16": "u2", "16UC1": "u2", "16SC1": "i2", "32SC1": "i4"}
DEPTH_HEADER = 12  # bytes before the image of a compressedDepth message
IMAGE_FORMATS = ("PNG", "JPEG", "TIFF")
UNIDENTIFIED = "it is no PNG or JPEG, nor a TIFF of integers or 32-bit floats; save 64-bit floats as .npy"


def open_image(source: Path | bytes) -> Image.Image:
    try:
        image = Image.open(source if isinstance(source, Path) else io.BytesIO(source), formats=IMAGE_FORMATS)
        check_image_size(*image.size)
        image.load()
    except (OSError, SyntaxError, ValueError, struct.error, Image.DecompressionBombError) as error:
        name = source if isinstance(source, Path) else "the compressed image"
        reason = UNIDENTIFIED if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(f"cannot read {name}: {reason}") from error
    return image


def write_png(path: Path, pixels: np.ndarray) -> None:
    with replacing(path) as draft:
        Image.fromarray(pixels).save(draft, compress_level=1)


def decode_depth(message: Any) -> np.ndarray:
    """(height, width) uint16 or floats, in the message's own unit."""
    if is_compressed(message := unpacked_image(message)):
        return _compressed_depth(message.format, bytes(message.data))
    return pixels_of(message, layout_of(message.encoding, DEPTH, "depth"))[..., 0]


def decode_labels(message: Any) -> np.ndarray:
    if not is_compressed(message := unpacked_image(message)):
        return pixels_of(message, layout_of(message.encoding, LABELS, "label"))[..., 0]
    image = open_image(bytes(message.data))
    if image.format != "PNG" or len(image.getbands()) != 1:
        raise InputError("a compressed label image must be a one-channel PNG, since JPEG changes ids")
    return np.asarray(image)


def is_compressed(message: Any) -> bool:
    return hasattr(message, "format")


def layout_of(encoding: str, table: dict, what: str) -> Any:
    if encoding not in table:
        raise InputError(f"unknown {what} encoding {encoding!r}; accepted: {', '.join(table)}")
    return table[encoding]


def pixels_of(message: Any, kind: str, channels: int = 1) -> np.ndarray:
    """An Image message as (height, width, channels), without padding and in this machine's byte order."""
    width, height, step = int(message.width), int(message.height), int(message.step)
    check_image_size(width, height)
    dtype = np.dtype("<>"[bool(message.is_bigendian)] + kind)
    data = rows_of_bytes(message.data, height, width * channels * dtype.itemsize, step, "image")
    pixels = np.ndarray(
        (height, width, channels), dtype, data, strides=(step, channels * dtype.itemsize, dtype.itemsize)
    )
    return np.ascontiguousarray(pixels, kind)


def _compressed_depth(description: str, data: bytes) -> np.ndarray:
    if "compresseddepth" not in description.lower():
        image = open_image(data)
        if not image.mode.startswith("I"):
            raise InputError(f"depth compressed as {description!r} has only 8 bits; use the compressedDepth transport")
        return np.asarray(image).astype(np.uint16)
    if len(data) < DEPTH_HEADER + 8:
        raise InputError(f"the compressedDepth data is truncated: {len(data)} bytes")
    if "rvl" in description.lower():
        stored = decode_rvl(data[DEPTH_HEADER:])
    else:
        image = open_image(data[DEPTH_HEADER:])
        if not image.mode.startswith("I"):
            raise InputError(f"compressedDepth must hold a 16-bit grey PNG, not one of mode {image.mode}")
        stored = np.asarray(image).astype(np.uint16)
    if layout_of(description.replace(";", " ").split()[0], DEPTH, "depth") == "u2":
        return stored
    scale, offset = struct.unpack_from("<ff", data, 4)  # floats are stored as scale / depth + offset
    with np.errstate(all="ignore"):
        return np.where(stored > 0, np.float32(scale) / (stored - np.float32(offset)), np.float32(0))
