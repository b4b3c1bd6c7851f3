"""Arrays to ROS messages. The caller supplies the message classes, so rclpy and bag writers share these."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ff_ros.geometry.box import Box
from ff_ros.geometry.camera import Camera
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.transforms import to_xyzw
from ff_ros.io.ros.clouds import DATATYPES

ENCODINGS = {"<u2": "16UC1", "<f4": "32FC1", "|u1": "mono8"}
MARKER_TYPES = {
    "ARROW": 0,
    "CUBE": 1,
    "SPHERE": 2,
    "CYLINDER": 3,
    "LINE_LIST": 5,
    "TEXT_VIEW_FACING": 9,
    "TRIANGLE_LIST": 11,
}
DELETE_ALL_MARKERS = 3
LITTLE_ENDIAN_CDR = b"\x00\x01\x00\x00"


class Messages:
    """`make("std_msgs/Header", ...)` builds a message. It gets only Python numbers: rclpy corrupts NumPy's."""

    def __init__(self, make: Callable[..., Any]) -> None:
        self.make = make

    def header(self, stamp: Any, frame_id: str) -> Any:
        return self.make("std_msgs/Header", stamp=stamp, frame_id=frame_id)

    def time(self, seconds: float) -> Any:
        sec, nanosec = divmod(round(seconds * 1e9), 10**9)
        return self.make("builtin_interfaces/Time", sec=sec, nanosec=nanosec)

    def xyz(self, kind: str, values: Sequence[float] | np.ndarray) -> Any:
        """`kind` is "Point" or "Vector3"."""
        return self.make(f"geometry_msgs/{kind}", x=float(values[0]), y=float(values[1]), z=float(values[2]))

    def _quaternion(self, matrix: np.ndarray) -> Any:
        return self.make("geometry_msgs/Quaternion", **dict(zip("xyzw", to_xyzw(matrix).tolist(), strict=True)))

    def pose(self, matrix: np.ndarray) -> Any:
        return self.make(
            "geometry_msgs/Pose", position=self.xyz("Point", matrix[:3, 3]), orientation=self._quaternion(matrix)
        )

    def poses(self, header: Any, matrices: Sequence[np.ndarray]) -> Any:
        return self.make("geometry_msgs/PoseArray", header=header, poses=[self.pose(matrix) for matrix in matrices])

    def transform(self, matrix: np.ndarray) -> Any:
        translation = self.xyz("Vector3", matrix[:3, 3])
        return self.make("geometry_msgs/Transform", translation=translation, rotation=self._quaternion(matrix))

    def transforms(self, header: Any, children: Mapping[str, np.ndarray]) -> Any:
        """A TFMessage, from each child frame's pose in the header's frame."""
        stamped = [
            self.make(
                "geometry_msgs/TransformStamped", header=header, child_frame_id=child, transform=self.transform(pose)
            )
            for child, pose in children.items()
        ]
        return self.make("tf2_msgs/TFMessage", transforms=stamped)

    def mesh(self, mesh: Mesh) -> Any:
        triangles = [self.make("shape_msgs/MeshTriangle", vertex_indices=face) for face in mesh.faces.astype(np.uint32)]
        vertices = [self.xyz("Point", vertex) for vertex in mesh.vertices.tolist()]
        return self.make("shape_msgs/Mesh", triangles=triangles, vertices=vertices)

    def cloud(self, header: Any, table: np.ndarray) -> Any:
        """From a structured array, (count,) or (height, width). Points are padded to four bytes."""
        codes = {np.dtype(kind): code for code, kind in DATATYPES.items()}
        layout: Mapping[str, Any] = table.dtype.fields or {}
        fields = [
            self.make("sensor_msgs/PointField", name=name, offset=offset, datatype=codes[kind], count=1)
            for name, (kind, offset, *_) in layout.items()
        ]
        height, width = np.atleast_2d(table).shape
        step = 4 * math.ceil(table.itemsize / 4)
        data = np.zeros((table.size, step), np.uint8)
        data[:, : table.itemsize] = np.ascontiguousarray(table).view(np.uint8).reshape(table.size, table.itemsize)
        sizes = {"height": height, "width": width, "point_step": step, "row_step": step * width}
        dense = bool(np.isfinite(table["z"]).all())
        return self.make(
            "sensor_msgs/PointCloud2",
            header=header,
            fields=fields,
            data=data.ravel(),
            is_bigendian=False,
            is_dense=dense,
            **sizes,
        )

    def image(self, header: Any, pixels: np.ndarray) -> Any:
        encoding = "rgb8" if pixels.ndim == 3 else ENCODINGS[pixels.dtype.str]
        data = np.ascontiguousarray(pixels).view(np.uint8).ravel()
        sizes = {"height": len(pixels), "width": pixels.shape[1], "step": len(data) // len(pixels)}
        return self.make("sensor_msgs/Image", header=header, encoding=encoding, is_bigendian=0, data=data, **sizes)

    def camera_info(self, header: Any, camera: Camera) -> Any:
        roi = self.make("sensor_msgs/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False)
        matrices = {"k": camera.matrix.ravel(), "r": np.eye(3).ravel(), "p": (camera.matrix @ np.eye(3, 4)).ravel()}
        sizes = {"width": camera.width, "height": camera.height, "binning_x": 0, "binning_y": 0, "roi": roi}
        return self.make(
            "sensor_msgs/CameraInfo", header=header, distortion_model="plumb_bob", d=np.zeros(5), **matrices, **sizes
        )

    def twist(self, velocity: np.ndarray) -> Any:
        """From (6,): linear in m/s, then angular in rad/s."""
        linear, angular = self.xyz("Vector3", velocity[:3]), self.xyz("Vector3", velocity[3:])
        return self.make("geometry_msgs/Twist", linear=linear, angular=angular)

    def marker(
        self, header: Any, namespace: str, key: int, shape: str, box: Box, rgba: Sequence[float], **fields: Any
    ) -> Any:
        """`shape` names a Marker type, such as "CUBE"; `box` gives its pose and scale."""
        return self.make(
            "visualization_msgs/Marker",
            header=header,
            ns=namespace,
            id=key,
            type=MARKER_TYPES[shape],
            pose=self.pose(box.pose),
            scale=self.xyz("Vector3", box.size),
            color=self.make("std_msgs/ColorRGBA", **dict(zip("rgba", map(float, rgba), strict=True))),
            **fields,
        )

    def replacing_markers(self, header: Any, markers: Sequence[Any]) -> Any:
        """A MarkerArray that first clears the last one."""
        clear = self.make("visualization_msgs/Marker", header=header, action=DELETE_ALL_MARKERS)
        return self.make("visualization_msgs/MarkerArray", markers=[clear, *markers])


def serialized_mesh(mesh: Mesh) -> bytes:
    """A shape_msgs/Mesh as CDR, which rclpy publishes as it is. An object for each vertex would be far slower."""
    body = struct.pack("<I", len(mesh.faces)) + mesh.faces.astype("<u4").tobytes()
    body += struct.pack("<I", len(mesh.vertices))
    if len(mesh.vertices):
        body += bytes(-len(body) % 8) + mesh.vertices.astype("<f8").tobytes()
    return LITTLE_ENDIAN_CDR + body
