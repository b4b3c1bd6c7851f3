"""The largest inputs that we take. Each is checked before memory is set aside."""

from ff_ros.errors import InputError

MOST_PIXELS = 4096 * 4096
MOST_POINTS = 16_777_216
MOST_BYTES_UNPACKED = 2**30
MOST_OBJECTS = 256
LARGEST_ID = 65535
FARTHEST_M = 1000.0  # anything beyond is no measurement


def check_image_size(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise InputError(f"the image is empty ({width}x{height})")
    if int(width) * int(height) > MOST_PIXELS:
        raise InputError(f"the image is {width}x{height}; the limit is {MOST_PIXELS:,} pixels")


def check_point_count(count: int) -> None:
    if count > MOST_POINTS:
        raise InputError(f"the cloud has {count:,} points; the limit is {MOST_POINTS:,}")
