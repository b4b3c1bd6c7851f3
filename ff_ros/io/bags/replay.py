"""A bag's frames, paired and decoded as the node would."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from tqdm import tqdm

from ff_ros.errors import InputError
from ff_ros.geometry.camera import Camera
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.transform_tree import MissingTransform, TransformTree
from ff_ros.io.bags import realsense_viewer
from ff_ros.io.bags.bag import Recording, bag_messages, message_of
from ff_ros.io.bags.formats import Record
from ff_ros.io.bags.topics import choose_topics
from ff_ros.io.bags.transforms import choose_transforms
from ff_ros.io.robot.from_bag import robot_of_bag
from ff_ros.io.ros.bundle import Bundle, frame_id_of, seconds_of
from ff_ros.io.ros.images import decode_depth
from ff_ros.io.ros.roles import MAIN_ROLES, MASK_ROLES, ROLES
from ff_ros.io.ros.stream import FrameStream
from ff_ros.runtime.drops import Drops
from ff_ros.settings import NodeSettings, StreamSettings

R = TypeVar("R", bound=Recording)

WAIT_S = 1.0  # of the recording, for a frame's transforms and masks


class RecordedCamera:
    """One camera's topics. Its name is empty where there is only one."""

    def __init__(self, bag: Recording, name: str, topics: dict[str, str]) -> None:
        self.name, self.topics = name, topics
        self.main_topic = topics.get("depth") or topics["points"]
        self.recorded = bag.topics[self.main_topic]
        self.sensor = frame_id_of(self.recorded.sample) if self.recorded.sample is not None else ""
        self.refusals: list[str] = []  # of the stream, since they were last looked at
        self.stream = FrameStream(StreamSettings(), topics, self.refusals.append)
        self.stream.required = topics.keys() & MASK_ROLES

    @property
    def waiting_since(self) -> float:
        return self.stream.oldest.arrived if self.stream.oldest else np.inf


class Served(NamedTuple):
    camera: RecordedCamera
    bundle: Bundle
    frame: Frame


class Dropped(NamedTuple):
    camera: str
    time: float  # of recording
    stamp: float | None  # None if the message cannot be read
    reason: str
    is_cut_off: bool = False  # its transform came before the recording began, or after it ended


class Replay(Generic[R]):
    """With no `target_frame`, it takes the fixed frame of a moving camera from the bag.

    `given` names topics as the node's inputs are named: by role, or with `as_cell` as `CAMERA/ROLE`, for each of the
    settings' `cameras`.
    """

    def __init__(
        self,
        bag: R,
        settings: StreamSettings,
        given: Mapping[str, str],
        intrinsics: tuple[float, ...] = (),
        as_cell: bool = False,
    ) -> None:
        self.bag = bag
        self.drops, self._notes = Drops(), Drops()
        names = settings.cameras if as_cell and isinstance(settings, NodeSettings) else ()
        if unknown := given.keys() - {_input(name, role) for name in names or [""] for role in ROLES}:
            example = _input(next(iter(names), ""), "depth")
            raise InputError(f"there is no input {min(unknown)!r}; inputs are named like {example!r}")
        self.cameras = [self._camera(name, given, bool(intrinsics)) for name in names or [""]]
        first = self.cameras[0]
        self.sensor, self.stream = first.sensor, first.stream
        self.topics = {
            _input(camera.name, role): topic for camera in self.cameras for role, topic in camera.topics.items()
        }
        self.count = sum(camera.recorded.count for camera in self.cameras)
        self.tf = choose_transforms(bag, first.main_topic, settings.tf_topic)
        for note in self.tf.notes:
            self.note(note)
        self.transforms = TransformTree()
        self.robot = robot_of_bag(bag, first.main_topic, settings)
        self.robot_faults = self.robot.faults if self.robot else []
        for fault in self.robot_faults:
            self.note(fault)
        target_frame = settings.target_frame or self.tf.fixed_frame(first.sensor)
        settings = settings.model_copy(update={"target_frame": target_frame})
        for camera in self.cameras:
            own = settings.for_camera(camera.name) if isinstance(settings, NodeSettings) and camera.name else settings
            self._set_up(camera, own, intrinsics)
        self.settings: Any = settings if names else first.stream.settings

    @property
    def notes(self) -> list[str]:
        """On how the bag is read."""
        return list(self._notes.counts)

    def note(self, text: str) -> None:
        self._notes.add(text)

    def frames(self, progress: bool = True) -> Iterator[tuple[Bundle, Frame]]:
        """Those that can be served. `drops` counts the others."""
        for event in self.events(progress):
            if isinstance(event, Served):
                yield event.bundle, event.frame
            else:
                self.drops.add(event.reason)

    def events(
        self, progress: bool = True, overhear: Callable[[Record], None] | None = None
    ) -> Iterator[Served | Dropped]:
        """Every frame of every camera. `overhear` gets each record once the replay has, ahead of the frames."""
        with tqdm(total=self.count, desc=self.bag.name, unit=" frames", mininterval=1, disable=not progress) as bar:
            for event in self._events(overhear):
                bar.update()
                yield event

    def _camera(self, name: str, given: Mapping[str, str], calibrated: bool) -> RecordedCamera:
        own = {role: topic for role in ROLES if (topic := given.get(_input(name, role)))}
        topics, notes = choose_topics(self.bag, own, calibrated, name)
        for note in notes:
            self.note(note)
        return RecordedCamera(self.bag, name, topics)

    def _set_up(self, camera: RecordedCamera, settings: StreamSettings, intrinsics: tuple[float, ...]) -> None:
        """Static transforms and calibration count from the start, however late they were recorded."""
        stream, topics = camera.stream, camera.topics
        samples = {name: topic.sample for name, topic in self.bag.topics.items() if topic.sample is not None}
        depth_scale = settings.depth_scale or realsense_viewer.depth_unit(samples, camera.main_topic)
        stream.settings = settings.model_copy(update={"depth_scale": depth_scale})
        stream.transforms, stream.robot, stream.needs_pose = self.transforms, self.robot, len(self.cameras) > 1
        stream.add("tf_static", SimpleNamespace(transforms=self.tf.tree.static.values()), 0)
        for role in topics.keys() & {"camera_info", "color_info"}:
            if topics[role] in samples:
                stream.add(role, samples[topics[role]], 0)
        if "depth" not in topics or (depth := samples.get(camera.main_topic)) is None:
            return
        if intrinsics:
            stream.add("camera_info", _info_for(depth, intrinsics), 0)
        if extrinsics := realsense_viewer.color_extrinsics(samples, camera.main_topic, topics.get("color", "")):
            color_frame, color_from_depth = extrinsics
            self.transforms.add(color_frame, frame_id_of(depth), color_from_depth, None)

    def _events(self, overhear: Callable[[Record], None] | None) -> Iterator[Served | Dropped]:
        inputs = [(camera, role, topic) for camera in self.cameras for role, topic in camera.topics.items()]
        inputs += [(self.cameras[0], "tf", topic) for topic in self.tf.topics]  # all share the one tree
        for record in self.bag.records():
            yield from self._serve_up_to(record.time - WAIT_S)
            for camera, role, topic in inputs:
                if topic == record.topic and role in MAIN_ROLES:
                    yield from self._add_frame(camera, role, record)
                elif topic == record.topic:
                    with suppress(InputError):  # the frame that needed it will say so
                        camera.stream.add(role, message_of(record), record.time)
            if overhear:
                overhear(record)
        yield from self._serve_up_to(np.inf)

    def _add_frame(self, camera: RecordedCamera, role: str, record: Record) -> Iterator[Served | Dropped]:
        try:
            message = message_of(record)
        except InputError as error:
            yield Dropped(camera.name, record.time, None, str(error))
            return
        while camera.stream.oldest and camera.stream.would_displace(message):
            yield from self._serve_up_to(camera.waiting_since)
        camera.stream.add(role, message, record.time)
        while camera.refusals:
            yield Dropped(camera.name, record.time, seconds_of(message), camera.refusals.pop())

    def _serve_up_to(self, time: float) -> Iterator[Served | Dropped]:
        """The frames that had arrived by then, in that order."""
        while True:
            camera = min(self.cameras, key=lambda camera: camera.waiting_since)
            if (bundle := camera.stream.oldest) is None or bundle.arrived > time:
                return
            try:
                frame = camera.stream.take_oldest().decode(needs_color=bool(self.settings.prompt.strip()))
            except InputError as error:
                from_end = min(bundle.arrived - camera.recorded.first_time, camera.recorded.last_time - bundle.arrived)
                is_cut_off = isinstance(error, MissingTransform) and from_end < WAIT_S
                yield Dropped(camera.name, bundle.arrived, seconds_of(bundle.message), str(error), is_cut_off)
            else:
                yield Served(camera, bundle, frame)


def _input(camera: str, role: str) -> str:
    return f"{camera}/{role}".lstrip("/")


def _info_for(depth_message: Any, intrinsics: tuple[float, ...]) -> Any:
    height, width = decode_depth(depth_message).shape
    header = bag_messages.header(bag_messages.time(0), depth_message.header.frame_id)
    return bag_messages.camera_info(header, Camera(width, height, *intrinsics))
