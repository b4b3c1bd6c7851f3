"""PointCloud2 fields, to and from structured arrays. rclpy's and rosbags' messages have the same fields."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ff_ros.errors import InputError
from ff_ros.io.ros.transports import cloud_bytes
from ff_ros.limits import check_point_count

DATATYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
NORMAL_FIELDS = ("normal_x", "normal_y", "normal_z")


def decode_cloud(message: Any) -> np.ndarray:
    """A structured (height, width) view of the message's bytes. `is_dense` is not trusted."""
    width, height, point_step = int(message.width), int(message.height), int(message.point_step)
    check_point_count(width * height)
    if width * height == 0:
        raise InputError("the cloud is empty")
    fields = {field.name: field for field in message.fields if field.datatype in DATATYPES}
    if not {"x", "y", "z"} <= fields.keys():
        raise InputError(f"the cloud needs x, y and z fields, but has {', '.join(fields) or 'none'}")
    formats = [np.dtype("<>"[bool(message.is_bigendian)] + DATATYPES[field.datatype]) for field in fields.values()]
    for field, kind in zip(fields.values(), formats, strict=True):
        if field.offset + kind.itemsize > point_step:
            raise InputError(f"the cloud's field {field.name!r} runs past its point_step of {point_step}")
    # Many publishers leave row_step at 0, which can only mean rows without padding.
    row_step = int(message.row_step) if height > 1 and message.row_step else width * point_step
    data = rows_of_bytes(cloud_bytes(message), height, width * point_step, row_step, "cloud")
    offsets = [int(field.offset) for field in fields.values()]
    dtype = np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": point_step})
    return np.ndarray((height, width), dtype, data, strides=(row_step, point_step))


def rows_of_bytes(data: Any, height: int, row_size: int, step: int, what: str) -> np.ndarray:
    """A message's bytes, once they are known to hold `height` rows that start `step` apart."""
    data = np.frombuffer(data, np.uint8)
    if step < row_size:
        raise InputError(f"the {what}'s rows are {step} bytes apart, but need {row_size}")
    if len(data) < (height - 1) * step + row_size:
        raise InputError(f"the {what}'s data is truncated: {len(data)} bytes of {height * step}")
    if len(data) > height * step:
        raise InputError(f"the {what}'s sizes disagree: {len(data)} bytes of data for {height} rows of {step}")
    return data


def columns_of(table: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Fields side by side, as float32."""
    columns = np.empty((*table.shape, len(names)), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for index, name in enumerate(names):
            columns[..., index] = table[name]
    return columns


def normals_of(table: np.ndarray) -> np.ndarray | None:
    return columns_of(table, NORMAL_FIELDS) if set(NORMAL_FIELDS) <= set(table.dtype.names or ()) else None


def colors_of(table: np.ndarray) -> np.ndarray | None:
    """uint8 RGB. Packed colour is a bit pattern, whatever type it is declared as."""
    names = table.dtype.names or ()
    for name in ("rgb", "rgba"):
        if name in names and table.dtype[name].itemsize == 4:
            packed = table[name].view(table.dtype[name].str[0] + "u4").astype("<u4")
            return np.ascontiguousarray(packed[..., None].view(np.uint8)[..., 2::-1])
    if all(name in names and table.dtype[name] == np.uint8 for name in "rgb"):
        return np.stack([table[name] for name in "rgb"], -1)
    return None


def packed_rgb(colors: np.ndarray) -> np.ndarray:
    """0x00RRGGBB in a float32, as RViz and PCL expect."""
    red, green, blue = colors.astype("<u4").T
    return (red << 16 | green << 8 | blue).view("<f4")


def table_of(columns: dict[str, np.ndarray], floats: str = "<f4") -> np.ndarray:
    """A structured array. A name of several, such as "x y z", spreads a 2D array over them."""
    flat: dict[str, np.ndarray] = {}
    for names, values in columns.items():
        flat |= dict(zip(names.split(), values.reshape(len(values), len(names.split())).T, strict=True))
    kinds = {"f": floats, "b": "u1"}
    fields = [(name, kinds.get(values.dtype.kind, values.dtype.str)) for name, values in flat.items()]
    table = np.empty(len(next(iter(flat.values()))), fields)
    for name, values in flat.items():
        table[name] = values
    return table
