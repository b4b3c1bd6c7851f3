"""Settings, declared once. ROS parameters, YAML files, command-line flags and the reference page follow from here."""

import difflib
import re
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, field_validator, model_validator

from ff_ros.errors import InputError
from ff_ros.limits import LARGEST_ID, MOST_OBJECTS

G = TypeVar("G", bound="Group")
ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides")
BY_CAMERA: Any = {"by_camera": True}  # marks the settings in which one node's cameras may differ


class Group(BaseModel):
    """A flat set of typed settings, each with a description."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls: type[G], values: Mapping[str, Any]) -> G:
        """From what a user typed. Raises InputError, which names the setting."""
        values = {name: value for name, value in values.items() if str(name).split(".")[0] not in ROS_OWN}
        for name in values:
            if name not in cls.model_fields:
                close = difflib.get_close_matches(str(name).lower(), cls.model_fields, n=1)
                raise InputError(f"there is no setting {name!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})  # `name:` left blank
        except ValidationError as error:
            faults = [
                f"{fault['loc'][0]}: {fault['msg']}, got {fault['input']!r}" if fault["loc"] else fault["msg"]
                for fault in error.errors()
            ]
            raise InputError("; ".join(faults).replace("Value error, ", "")) from error

    def changed_from(self, other: "Group") -> set[str]:
        before = other.model_dump()
        return {name for name, value in self.model_dump().items() if value != before[name]}


class PipelineSettings(Group):
    device: str = Field(default="auto", description="`auto`, `cpu`, `cuda` or `cuda:N`")
    weights: str = Field(
        default="", description="the completion model: `fast`, `accurate` or a file; empty takes the shipped default"
    )
    steps: int = Field(
        default=0, ge=0, le=1000, description="diffusion steps; 0 takes the model's own (1: the best guess)"
    )
    samples: int = Field(default=0, ge=0, le=32, description="further plausible shapes to draw for each object")
    seed: int = Field(default=0, ge=0, lt=2**32, description="decides those shapes")
    spacing: float = Field(default=0.003, ge=0.001, le=0.1, description="between the points of a cloud, m")
    max_range: float = Field(default=3.0, gt=0, description="objects farther from the sensor are left out, m")
    max_objects: int = Field(default=64, ge=1, le=MOST_OBJECTS, description="the nearest so many are completed")
    workspace: tuple[float, ...] = Field(
        default=(),
        description="`[xmin, ymin, zmin, xmax, ymax, zmax]` in the results' frame; objects mostly outside are left out",
    )
    segmentation_weights: str = Field(default="", description="a depth segmenter file; empty takes the shipped one")
    keep_label_ids: bool = Field(
        default=True, description="a label image's values are the ids; false: ids come from tracking"
    )
    prompt: str = Field(default="", description="complete only the things named, such as `mug. bottle`; needs colour")
    detector: str = Field(
        default="google/siglip-base-patch16-224",
        description="hub id or folder of the prompt's model: SigLIP or a detector; or `lang_sam`",
    )
    mask_model: str = Field(
        default="facebook/sam2.1-hiera-tiny", description="hub id or folder of SAM 2, for a detector"
    )
    min_score: float = Field(default=0.4, ge=0, le=1, description="weaker detections of the prompt are left out")
    max_views: int = Field(default=6, ge=1, le=12, description="views fused for each object")
    depth_noise: float = Field(
        default=0.0, ge=0, le=0.05, description="the depth's standard deviation at one metre, m; 0 measures it"
    )
    pose_error: float = Field(
        default=0.01, ge=0, le=0.1, description="by how much the camera's pose misplaces a point one metre away, m"
    )
    memory: float = Field(
        default=10.0,
        ge=0,
        description="where the camera's pose is unknown, how long an object that is out of sight keeps its id, s",
    )

    @field_validator("workspace", "pick_region", check_fields=False)
    @classmethod
    def _a_box(cls, box: tuple[float, ...]) -> tuple[float, ...]:
        if box and (len(box) != 6 or any(low >= high for low, high in zip(box[:3], box[3:], strict=True))):
            raise ValueError("needs three minima, then three larger maxima")
        return box


class InputSettings(PipelineSettings):
    """For input that must be decoded into a frame: files and messages."""

    depth_scale: float = Field(
        default=0.0,
        ge=0,
        description="metres for one unit of depth or of a cloud; 0 takes the input's own, else ROS's convention",
        json_schema_extra=BY_CAMERA,
    )
    viewpoint: tuple[float, ...] = Field(
        default=(),
        description="`[x, y, z]` of the sensor in a cloud's frame, if not its origin",
        json_schema_extra=BY_CAMERA,
    )

    gripper: str = Field(
        default="",
        description="to plan grasps for: `franka_hand`, `robotiq_2f_85`, `suction D`, or seven sizes in m",
    )

    @field_validator("viewpoint")
    @classmethod
    def _a_point(cls, point: tuple[float, ...]) -> tuple[float, ...]:
        if len(point) not in (0, 3):
            raise ValueError("needs x, y and z")
        return point


class StreamSettings(InputSettings):
    """For messages, live or from a bag."""

    target_frame: str = Field(default="", description="a fixed TF frame for the results; empty keeps the input's frame")
    tf_topic: str = Field(
        default="", description="such as `/robot1/tf`, beside its `_static`; empty takes `/tf`, or a bag's nearest"
    )
    frame_prefix: str = Field(
        default="", description="before each link's name in TF; empty finds one that ends in `/` by itself"
    )
    depth_axes: Literal["auto", "optical", "body"] = Field(
        default="auto",
        description="of a depth image's frame: `optical` has z forward, `body` has x; `auto` asks TF and the image",
        json_schema_extra=BY_CAMERA,
    )
    lens: Literal["auto", "raw", "rectified"] = Field(
        default="auto",
        description="`raw` uses K and D, `rectified` uses P; `auto` is raw unless the topic says rect or registered",
        json_schema_extra=BY_CAMERA,
    )
    stamp_offset: float = Field(
        default=0.0,
        ge=-1,
        le=1,
        description="added to a frame's stamp to look up TF, s: -0.03 for frames that are stamped 30 ms late",
        json_schema_extra=BY_CAMERA,
    )
    sensor_frame: str = Field(
        default="",
        description="the TF frame of the sensor, for a cloud that was moved to another frame",
        json_schema_extra=BY_CAMERA,
    )
    exclude: tuple[str, ...] = Field(
        default=(),
        description="boxes that hold no objects, each `FRAME size_x size_y size_z [x y z]`, such as a cable",
    )
    robot_mask: str = Field(
        default="auto", description="the robot to leave out: `auto` reads `robot_description`; `none`; or a URDF file"
    )
    robot_padding: float = Field(default=0.015, ge=0, le=0.2, description="points this near a link are the robot's, m")

    @field_validator("exclude")
    @classmethod
    def _boxes(cls, boxes: tuple[str, ...]) -> tuple[str, ...]:
        for box in boxes:
            numbers = [float(word) for word in box.split()[1:]]
            if len(numbers) not in (3, 6) or not all(size > 0 for size in numbers[:3]):
                raise ValueError("each needs a frame, three positive sizes and optionally a centre")
        return boxes


CAMERA_SETTINGS = [name for name, field in StreamSettings.model_fields.items() if field.json_schema_extra == BY_CAMERA]


class NodeSettings(StreamSettings):
    autostart: bool = Field(default=True, description="configure and activate without a lifecycle manager")
    streaming: bool = Field(default=True, description="false: answer only `~/trigger`, until `~/enable`")
    cameras: tuple[str, ...] = Field(
        default=(), description="names for several cameras, each with its topics under its name; needs `target_frame`"
    )
    reliability: Literal["auto", "reliable", "best_effort"] = Field(
        default="auto", description="of the inputs; `auto` matches each publisher"
    )
    target_id: int = Field(
        default=0, ge=0, le=LARGEST_ID, description="the object on `~/target/*`; 0 lets the node choose"
    )
    camera_timeout: float = Field(
        default=3.0, gt=0, description="a camera with no new frame for this long is stale, and results are withdrawn, s"
    )
    held: str = Field(
        default="",
        description="`ID FRAME`: that object rides on that TF frame; more pairs may follow; needs `target_frame`",
    )
    trigger_timeout: float = Field(default=30.0, gt=0, description="`~/trigger` fails after waiting this long, s")
    moveit: Literal["none", "objects", "scene"] = Field(
        default="none",
        description="publish on `collision_object`, or as one diff on `planning_scene`; needs `target_frame`",
    )
    moveit_namespace: str = Field(
        default="", description="of move_group; empty takes the node's own namespace and each one around it"
    )
    padding: float = Field(
        default=0.003, ge=0, le=0.2, description="around each collision mesh, and so the least room for the hand, m"
    )
    gripper_joint: str = Field(
        default="", description="the joint in the postures of `~/plan_grasps`; empty takes the preset's usual name"
    )
    pick_region: tuple[float, ...] = Field(
        default=(), description="a box like `workspace`; objects that reach outside it are obstacles, but no targets"
    )

    _by_camera: dict[str, Any] = PrivateAttr(default_factory=dict)  # values given as `CAMERA.SETTING`

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> "NodeSettings":
        """As for any group, but it also takes `CAMERA.SETTING` for the settings in which cameras differ."""
        by_camera = {name: value for name, value in values.items() if str(name).partition(".")[2] in CAMERA_SETTINGS}
        settings = super().checked({name: value for name, value in values.items() if name not in by_camera})
        settings._by_camera = by_camera
        for name in by_camera:
            if (camera := name.partition(".")[0]) not in settings.cameras:
                raise InputError(f"{name} is set, but `cameras` does not name {camera!r}")
            settings.for_camera(camera)
        return settings

    @property
    def by_camera(self) -> dict[str, Any]:
        return dict(self._by_camera)

    def for_camera(self, camera: str) -> "NodeSettings":
        own = {name: self._by_camera[key] for name in CAMERA_SETTINGS if (key := f"{camera}.{name}") in self._by_camera}
        return super().checked(self.model_dump() | own)

    def changed_from(self, other: Any) -> set[str]:
        by_camera = {name for name, value in self._by_camera.items() if value != other._by_camera.get(name)}
        return super().changed_from(other) | by_camera

    @property
    def holders(self) -> dict[int, str]:
        """The frame that each held object rides on."""
        words = self.held.split()
        return dict(zip(map(int, words[::2]), words[1::2], strict=True))

    @field_validator("held")
    @classmethod
    def _pairs(cls, held: str) -> str:
        if not re.fullmatch(r"\s*(\d{1,5}\s+\S+(\s+|$))*", held, re.ASCII):
            raise ValueError("needs an object's id and a TF frame, such as `3 tool0`")
        return held

    @field_validator("cameras")
    @classmethod
    def _names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(names)) < len(names) or not all(re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) for name in names):
            raise ValueError("needs different names, of letters, digits and underscores")
        return names

    @model_validator(mode="after")
    def _needs_a_fixed_frame(self) -> "NodeSettings":
        if self.moveit != "none" and not self.target_frame:
            raise ValueError(
                "moveit needs target_frame: MoveIt ignores stamps, so a camera's frame would misplace objects"
            )
        if self.holders and not self.target_frame:
            raise ValueError("held needs target_frame, in which the holder moves")
        if len(self.cameras) > 1 and not self.target_frame:
            raise ValueError("several cameras need target_frame, in which their views meet")
        return self
