"""The inputs of completion. The node, the launch files, bag replay and the command line all read this one table.

It imports only the standard library, because `ros2 launch` does not run on the nodes' Python.
"""

import math
from dataclasses import dataclass

IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
CAMERA_INFO = ("sensor_msgs/msg/CameraInfo",)
COMPRESSED_CLOUD = "point_cloud_interfaces/msg/CompressedPointCloud2"
CLOUD = ("sensor_msgs/msg/PointCloud2", COMPRESSED_CLOUD)
TRANSFORMS = "tf2_msgs/msg/TFMessage"

HALF_A_FRAME_S = 0.017  # at 30 Hz


@dataclass(frozen=True)
class Role:
    types: tuple[str, ...]  # of the messages that can fill it, the usual one first
    about: str
    slop_s: float | None = None  # how far its stamp may be from the frame's; None for those that make a frame


ROLES = {
    "depth": Role(IMAGES, "the depth image"),
    "camera_info": Role(CAMERA_INFO, "the depth image's calibration", math.inf),
    "points": Role(CLOUD, "a cloud, instead of a depth image"),
    "color": Role(IMAGES, "the colour image", 0.1),
    "color_info": Role(CAMERA_INFO, "the colour image's calibration", math.inf),
    "labels": Role(IMAGES, "your own masks, an id for each pixel", HALF_A_FRAME_S),
    "exclusion": Role(IMAGES, "a mask of the pixels that hold no objects", HALF_A_FRAME_S),
}
MAIN_ROLES = tuple(name for name, role in ROLES.items() if role.slop_s is None)
MASK_ROLES = ("labels", "exclusion")
SLOP_S = {name: role.slop_s for name, role in ROLES.items() if role.slop_s is not None}
