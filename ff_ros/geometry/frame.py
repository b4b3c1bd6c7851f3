"""One depth image with all that belongs to it. Every kind of input becomes this."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ff_ros.errors import InputError
from ff_ros.geometry.box import Box
from ff_ros.geometry.camera import Camera
from ff_ros.geometry.imaging.lens import resampled
from ff_ros.geometry.transforms import is_rigid
from ff_ros.limits import FARTHEST_M, LARGEST_ID, check_image_size

NO_CAMERA_SEES_M = 100.0  # input with nothing nearer is in another unit than metres
# A camera that measures nearer than the first does not also measure beyond the second: such values are error codes.
NEAR_M, OUT_OF_REACH_M = 10.0, 30.0
FULL_SCALES = (4095, 8191, 16383, 32767, 65535)  # with every bit set, which many sensors send for no depth


@dataclass(frozen=True)
class Frame:
    depth: np.ndarray  # (height, width): float metres or uint16 millimetres along z; 0, NaN and Inf are unknown
    camera: Camera
    color: np.ndarray | None = None  # uint8 RGB
    labels: np.ndarray | None = None  # (height, width): an id for each object, 0 for the rest
    exclusion: np.ndarray | None = None  # (height, width): not 0 where no object may be, such as on the robot
    excluded_boxes: tuple[Box, ...] = ()  # in the sensor's frame
    world_from_sensor: np.ndarray | None = None  # with it, results are in the world and views are fused
    stamp: float = 0.0  # seconds
    sensor_from_optical: np.ndarray = field(default_factory=lambda: np.eye(4))  # clouds come in any axes
    color_pixels: np.ndarray | None = None  # where `color` is not aligned: each depth pixel's flat index in it
    splatted: bool = False  # the pixels are not the sensor's own
    sensor_name: str = ""  # tells several cameras apart: a message's frame id
    assumed_unit: float = 0.0  # metres in one unit of the input, where only convention gave it
    notes: tuple[str, ...] = ()  # what is doubtful about the input, or was left out of it

    def __post_init__(self) -> None:
        object.__setattr__(self, "depth", _metres(np.asarray(self.depth)))
        sized = {"depth": self.depth, "labels": self.labels, "exclusion": self.exclusion}
        if self.color is not None:
            if self.color.ndim != 3 or self.color.shape[2] != 3 or self.color.dtype != np.uint8:
                raise InputError(f"colour must be uint8 (height, width, 3), not {self.color.dtype} {self.color.shape}")
            sized["colour"] = self.color[..., 0] if self.color_pixels is None else self.color_pixels
        for name, image in sized.items():
            if image is not None and image.shape != (self.camera.height, self.camera.width):
                size = "x".join(map(str, image.shape[::-1]))
                raise InputError(
                    f"the {name} image is {size}, but the camera is {self.camera.width}x{self.camera.height}"
                )
        if self.labels is not None and (self.labels.dtype.kind not in "iub" or self.labels.max() > LARGEST_ID):
            raise InputError(f"labels must be whole numbers up to {LARGEST_ID}")
        if self.world_from_sensor is not None and not is_rigid(self.world_from_sensor):
            raise InputError("the camera's pose must be a 4x4 rigid transform")

    @cached_property
    def points(self) -> np.ndarray:
        """(height, width, 3) in optical axes."""
        return self.camera.unproject(self.depth)

    @property
    def world_from_optical(self) -> np.ndarray:
        """Without a pose, the sensor's frame is the world."""
        if self.world_from_sensor is None:
            return self.sensor_from_optical
        return self.world_from_sensor @ self.sensor_from_optical

    def posed(self, world_from_sensor: np.ndarray | None) -> "Frame":
        """With another pose. Unlike `replace`, it does not check and copy the images again."""
        frame = copy(self)
        object.__setattr__(frame, "world_from_sensor", world_from_sensor)
        return frame

    def with_depth(self, depth: np.ndarray) -> "Frame":
        """With other metres for its pixels, which are not checked again."""
        frame = copy(self)
        object.__setattr__(frame, "depth", depth)
        vars(frame).pop("points", None)
        return frame

    def depth_mm(self) -> np.ndarray:
        """As uint16, with 0 for what is too far to hold."""
        return np.rint(self.depth * 1000 * (self.depth < 65.535)).astype(np.uint16)

    def registered(self, image: np.ndarray) -> np.ndarray:
        """An image of the colour camera, as the depth camera sees it."""
        return image if self.color_pixels is None else resampled(image, self.color_pixels)

    def colors_at(self, window: tuple[slice, ...], chosen: np.ndarray) -> np.ndarray | None:
        """The colours of the chosen pixels within a window of the depth image."""
        if self.color is None:
            return None
        if self.color_pixels is None:
            return self.color[window].reshape(-1, 3).compress(chosen.ravel(), axis=0)
        return resampled(self.color, self.color_pixels[window][chosen])

    def decimated(self, step: int) -> "Frame":
        """Every `step`th row and column. The colour image stays whole, for detectors."""
        if step == 1:
            return self
        color_pixels = self.color_pixels
        if self.color is not None and color_pixels is None:
            color_pixels = np.arange(self.depth.size, dtype=np.int32).reshape(self.depth.shape)
        images = {"depth": self.depth, "labels": self.labels, "exclusion": self.exclusion, "color_pixels": color_pixels}
        smaller: dict = {name: image[::step, ::step].copy() for name, image in images.items() if image is not None}
        return replace(self, camera=self.camera.decimated(step), **smaller)


def frame_from_depth(values: np.ndarray, camera: Camera, depth_scale: float = 0.0) -> Frame:
    """`depth_scale` is the metres in one unit. With 0, as in ROS, floats are metres and integers millimetres."""
    unit = depth_scale or (1.0 if values.dtype.kind == "f" else 0.001)
    with np.errstate(over="ignore", invalid="ignore"):
        metres = _without_full_scale(values).astype(np.float32, copy=False) / np.float32(1 / unit)
    return Frame(metres, camera, assumed_unit=0.0 if depth_scale else unit)


def check_in_metres(distances: np.ndarray) -> None:
    """Refuse a sample of a sensor's distances that cannot be metres."""
    with np.errstate(invalid="ignore"):
        valid = distances[(distances > 0) & np.isfinite(distances)]
    if len(valid) and (valid > NO_CAMERA_SEES_M).mean() > 0.99:
        raise InputError(
            f"the scene would be about {np.median(valid):.3g} m away, so its unit is wrong, or a cloud's origin is far"
            " from its sensor. Set depth_scale to the metres in one unit, such as 0.001 for millimetres, or viewpoint"
        )


def _without_full_scale(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f" and (top := values.max()) in FULL_SCALES:
        return values * (values != top)
    return values


def _metres(depth: np.ndarray) -> np.ndarray:
    if depth.ndim != 2:
        raise InputError(f"depth must be (height, width), not {depth.shape}")
    check_image_size(*depth.shape[::-1])
    if depth.dtype.kind == "u" and depth.itemsize == 2:
        depth = _without_full_scale(depth).astype(np.float32) / 1000
    if depth.dtype.kind != "f":
        raise InputError(f"depth must be float metres or uint16 millimetres, not {depth.dtype}")
    with np.errstate(invalid="ignore"):
        sample = depth[::8, ::8]
        is_near = ((sample > 0.001) & (sample < NEAR_M)).any()
        check_in_metres(sample)
        is_valid = (depth > 0.001) & (depth < (OUT_OF_REACH_M if is_near else FARTHEST_M))
        return np.where(is_valid, depth, 0).astype(np.float32, copy=False)
