"""The lossless transports of image_transport and point_cloud_transport, unpacked into plain messages."""

import struct
import zlib
from types import SimpleNamespace
from typing import Any

import zstandard

from ff_ros.errors import InputError
from ff_ros.limits import MOST_BYTES_UNPACKED

IMAGE_HEADER = struct.Struct("<IIBII")  # height, width, byte order, step, and the length of the encoding's name
CLOUD_FORMATS = ("zlib", "zstd")
ZLIB_OR_GZIP = 47  # as zlib's `wbits`


def bytes_of(message: Any) -> Any:
    """The bytes of an image or a cloud, packed or not. Other messages have none."""
    return getattr(message, "compressed_data" if hasattr(message, "compressed_data") else "data", b"")


def packed_encoding(message: Any) -> str:
    """The encoding inside a `zstd` image, or "" for any other message."""
    if getattr(message, "format", "") != "zstd" or len(getattr(message, "data", ())) < IMAGE_HEADER.size:
        return ""
    length = IMAGE_HEADER.unpack_from(message.data)[-1]
    return bytes(message.data[IMAGE_HEADER.size : IMAGE_HEADER.size + length]).decode("latin-1")


def unpacked_image(message: Any) -> Any:
    """A `zstd` CompressedImage as an Image, and any other message as it is."""
    if not (encoding := packed_encoding(message)):
        return message
    height, width, is_bigendian, step, length = IMAGE_HEADER.unpack_from(message.data)
    data = _inflated(bytes(message.data[IMAGE_HEADER.size + length :]), 3 * height * step)  # planar colour has more
    return SimpleNamespace(
        height=height, width=width, is_bigendian=is_bigendian, step=step, encoding=encoding, data=data
    )


def cloud_bytes(message: Any) -> Any:
    """The points' bytes of a PointCloud2 or a CompressedPointCloud2."""
    if not hasattr(message, "compressed_data"):
        return message.data
    if message.format not in CLOUD_FORMATS:
        raise InputError(
            f"the cloud is compressed as {message.format!r}, and only {' and '.join(CLOUD_FORMATS)} can be read;"
            " point_cloud_transport's republish node gives the plain cloud"
        )
    row_bytes = max(message.row_step, message.width * message.point_step)
    return _inflated(bytes(message.compressed_data), message.height * row_bytes)


def _inflated(data: bytes, most: int) -> bytes:
    """The data says which it is, since Jazzy's image transport named zstd uses zlib."""
    if most > MOST_BYTES_UNPACKED:
        raise InputError(f"the message would unpack to {most:,} bytes; the limit is {MOST_BYTES_UNPACKED:,}")
    try:
        if data.startswith(zstandard.FRAME_HEADER):
            return zstandard.ZstdDecompressor().stream_reader(data).read(most + 1)
        return zlib.decompressobj(ZLIB_OR_GZIP).decompress(data, most + 1)
    except (zlib.error, zstandard.ZstdError) as error:
        raise InputError(f"the compressed message is damaged: {error}") from error
