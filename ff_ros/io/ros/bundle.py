"""The messages that belong to one frame, and their decoding."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ff_ros.errors import InputError
from ff_ros.geometry.box import Box
from ff_ros.geometry.frame import Frame, frame_from_depth
from ff_ros.geometry.imaging.cloud_frame import frame_from_cloud
from ff_ros.geometry.imaging.lens import rectifying_pixels, registering_pixels, resampled
from ff_ros.geometry.transforms import apply
from ff_ros.io.checks import calibration_notes, unit_notes
from ff_ros.io.ros.axes import BODY_FROM_OPTICAL, AxesEvidence
from ff_ros.io.ros.calibration import image_shape_of, lens_of
from ff_ros.io.ros.clouds import colors_of, columns_of, decode_cloud
from ff_ros.io.ros.color import decode_color
from ff_ros.io.ros.freezing import Exposure
from ff_ros.io.ros.images import decode_depth, decode_labels, is_compressed
from ff_ros.io.ros.roles import MASK_ROLES

SAME_CALIBRATION_PX = 0.5


def seconds_of(message: Any) -> float:
    return message.header.stamp.sec + message.header.stamp.nanosec * 1e-9


def frame_id_of(message: Any) -> str:
    return message.header.frame_id.lstrip("/")


def check_layout(role: str, message: Any) -> None:
    """Raise what can be found wrong with a depth image or cloud at next to no cost."""
    if not is_compressed(message):
        (decode_cloud if role == "points" else decode_depth)(message)


class _Geometry(NamedTuple):
    frame: Frame
    raw_shape: tuple[int, ...]  # of the sensor's image; () for a cloud that is no image
    raw_pixels: np.ndarray | None = None  # where distortion was removed: each pixel's flat index in the raw image


@dataclass
class Bundle:
    role: str  # of the main message: "depth" or "points"
    message: Any
    arrived: float
    exposure: Exposure
    beside: dict[str, Any] = field(default_factory=dict)  # the messages of the other roles
    rectified: frozenset[str] = frozenset()  # the roles whose images are
    has_body_axes: bool = False  # of the depth image's frame
    axes_evidence: AxesEvidence | None = None  # where the image itself must tell that
    depth_scale: float = 0.0  # metres in one unit, or 0 for ROS's convention
    viewpoint: tuple[float, ...] = ()
    moved_from: tuple[str, np.ndarray] | None = None  # for a moved cloud, its sensor's frame and that frame's pose
    world_from_sensor: np.ndarray | None = None
    color_from_sensor: np.ndarray | None = None
    excluded_boxes: tuple[Box, ...] = ()
    mask_robot: Callable[[Frame], Frame] | None = None
    notes: list[str] = field(default_factory=list)  # faults that did not cost the frame

    @property
    def ray_origin(self) -> tuple[str, np.ndarray] | None:
        """A TF frame whose origin is the sensor, and its pose in the message's frame. None if none is known."""
        if self.role == "points" and any(self.viewpoint):
            return self.moved_from
        return frame_id_of(self.message), np.eye(4)

    def decode(self, needs_color: bool = False) -> Frame:
        """The frame, whose notes are then also in `notes`. Bad colour is left out, unless it is needed."""
        geometry = self._depth() if self.role == "depth" else self._cloud()
        self.notes += [*geometry.frame.notes, *unit_notes(geometry.frame)]
        images: dict[str, Any] = {role: self._mask(role, geometry) for role in MASK_ROLES if role in self.beside}
        if "color" in self.beside:
            try:
                color = decode_color(self.beside["color"])
                images |= {"color": color, "color_pixels": self._pixels_in("color", color.shape, geometry)}
            except InputError as error:
                if needs_color:
                    raise
                self.notes.append(f"colour is left out: {error}")
        self.notes = list(dict.fromkeys(self.notes))
        frame = replace(
            geometry.frame,
            stamp=seconds_of(self.message),
            sensor_name=frame_id_of(self.message),
            world_from_sensor=self.world_from_sensor,
            excluded_boxes=self.excluded_boxes,
            notes=tuple(self.notes),
            **images,
        )
        return self.mask_robot(frame) if self.mask_robot else frame

    def _depth(self) -> _Geometry:
        depth, info = decode_depth(self.message), self.beside["camera_info"]
        lens = lens_of(info, depth.shape, "depth" in self.rectified)
        if not info.roi.width:
            self.notes += calibration_notes(lens.camera)
        own, calibrated = frame_id_of(self.message), frame_id_of(info)
        if own and calibrated and own != calibrated:
            self.notes.append(
                f"the depth image is in frame {own!r}, but its CameraInfo is in {calibrated!r}."
                " If that is another camera's, shapes will be distorted: check the camera_info topic"
            )
        raw_pixels = rectifying_pixels(lens) if lens.distorts else None
        straight = depth if raw_pixels is None else resampled(depth, raw_pixels)
        frame = frame_from_depth(straight, lens.camera, self.depth_scale)
        return _Geometry(self._in_own_axes(frame), depth.shape, raw_pixels)

    def _in_own_axes(self, frame: Frame) -> Frame:
        if self.axes_evidence and self.world_from_sensor is not None:
            self.axes_evidence.add(frame, self.world_from_sensor)
            self.has_body_axes = self.axes_evidence.says_body
            if self.has_body_axes:
                self.notes.append(
                    f"the depth's frame {frame_id_of(self.message)!r} is taken to have x forward, since nothing would"
                    " be level if it were optical. Stamp it with an optical frame, or set depth_axes to body or optical"
                )
        return replace(frame, sensor_from_optical=BODY_FROM_OPTICAL) if self.has_body_axes else frame

    def _cloud(self) -> _Geometry:
        table = decode_cloud(self.message)
        frame = frame_from_cloud(columns_of(table, "xyz"), colors_of(table), self.viewpoint, self.depth_scale)
        return _Geometry(frame, () if frame.splatted else table.shape)

    def _mask(self, role: str, geometry: _Geometry) -> np.ndarray:
        image = decode_labels(self.beside[role])
        pixels = self._pixels_in(role, image.shape, geometry)
        return image if pixels is None else resampled(image, pixels)

    def _pixels_in(self, role: str, shape: tuple[int, ...], geometry: _Geometry) -> np.ndarray | None:
        """Each depth pixel's flat index in another image, or None if they match one to one."""
        if shape[:2] == geometry.raw_shape and self._shares_view(role):
            return geometry.raw_pixels
        own, other = frame_id_of(self.message), frame_id_of(self.beside[role])
        if not (own and other and self._of_color_camera(role)):
            depth_size = "x".join(map(str, geometry.raw_shape[::-1])) or "a cloud"
            raise InputError(
                f"the {role} image ({shape[1]}x{shape[0]} in frame {other!r}) is not aligned with the depth"
                f" ({depth_size} in {own!r}); registering it needs color_info and the transform between the two frames"
            )
        if self.color_from_sensor is None:
            raise InputError(f"registering the {role} image needs a transform from {own} to {other} on /tf_static")
        frame = geometry.frame
        color_from_optical = self.color_from_sensor @ frame.sensor_from_optical
        if self.has_body_axes and "optical" not in other:  # one simulator names both frames in the same way
            color_from_optical = BODY_FROM_OPTICAL.T @ color_from_optical
        points = apply(color_from_optical, frame.points)
        lens = lens_of(self.beside["color_info"], shape, "color" in self.rectified)
        return registering_pixels(points * (frame.depth[..., None] > 0), lens)

    def _of_color_camera(self, role: str) -> bool:
        info = self.beside.get("color_info")
        return info is not None and frame_id_of(info) == frame_id_of(self.beside[role])

    def _shares_view(self, role: str) -> bool:
        """Whether an image of the depth's size comes from the same camera."""
        own, other = frame_id_of(self.message), frame_id_of(self.beside[role])
        if own and other and own != other:
            # A cloud's frame need not be its image's: ZED's and Gazebo's clouds are x-forward.
            return self.role == "points" and not self._of_color_camera(role)
        is_mask_of_depth = role != "color" and bool(own or other)
        return is_mask_of_depth or not self._calibrations_differ()

    def _calibrations_differ(self) -> bool:
        """Where frame ids are empty or all alike, this is the only sign that two images come from two cameras."""
        infos = [self.beside.get(role) for role in ("camera_info", "color_info")]
        if None in infos or self.role == "points":
            return False
        try:
            depth, color = (lens_of(info, image_shape_of(info), rectified=True).camera for info in infos)
        except InputError:  # an uncalibrated colour camera tells nothing
            return False
        same_size = (depth.width, depth.height) == (color.width, color.height)
        return same_size and not np.allclose(depth.matrix, color.matrix, atol=SAME_CALIBRATION_PX)
