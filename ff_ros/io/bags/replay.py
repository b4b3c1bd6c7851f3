"""A bag's frames, paired and decoded as the node would."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

import numpy as np
from tqdm import tqdm

from ff_ros.errors import InputError
from ff_ros.geometry.camera import Camera
from ff_ros.geometry.frame import Frame
from ff_ros.io.bags import realsense_viewer
from ff_ros.io.bags.bag import Recording, bag_messages, message_of
from ff_ros.io.bags.topics import choose_topics
from ff_ros.io.bags.transforms import choose_transforms
from ff_ros.io.robot.from_bag import robot_of_bag
from ff_ros.io.ros.bundle import Bundle, frame_id_of
from ff_ros.io.ros.images import decode_depth
from ff_ros.io.ros.roles import MAIN_ROLES, MASK_ROLES
from ff_ros.io.ros.stream import FrameStream
from ff_ros.runtime.drops import Drops
from ff_ros.settings import StreamSettings

R = TypeVar("R", bound=Recording)

WAIT_S = 1.0  # of the recording, for a frame's transforms and masks


class Replay(Generic[R]):
    """With no `target_frame`, it takes the fixed frame of a moving camera from the bag."""

    def __init__(
        self, bag: R, settings: StreamSettings, given: Mapping[str, str], intrinsics: tuple[float, ...] = ()
    ) -> None:
        self.bag = bag
        self.drops, self._notes = Drops(), Drops()
        self.topics, notes = choose_topics(bag, given, calibrated=bool(intrinsics))
        self.main_topic = self.topics.get("depth") or self.topics["points"]
        self.count = bag.topics[self.main_topic].count
        samples = {name: topic.sample for name, topic in bag.topics.items() if topic.sample is not None}
        self.sensor = frame_id_of(samples[self.main_topic]) if self.main_topic in samples else ""
        self.tf = choose_transforms(bag, self.main_topic, settings.tf_topic)
        for note in notes + self.tf.notes:
            self.note(note)
        found = {
            "target_frame": settings.target_frame or self.tf.fixed_frame(self.sensor),
            "depth_scale": settings.depth_scale or realsense_viewer.depth_unit(samples, self.main_topic),
        }
        self.settings = settings.model_copy(update=found)
        self.stream = FrameStream(self.settings, self.topics, self._drop)
        self.stream.required = self.topics.keys() & MASK_ROLES
        self.stream.robot = robot_of_bag(bag, self.main_topic, self.settings)
        self.robot_faults = self.stream.robot.faults if self.stream.robot else []
        for fault in self.robot_faults:
            self.note(fault)
        self._add_lasting_messages(samples, intrinsics)

    @property
    def notes(self) -> list[str]:
        """One of each kind that any frame had."""
        return list(self._notes.counts)

    def note(self, text: str) -> None:
        self._notes.add(text)

    def frames(self, progress: bool = True) -> Iterator[tuple[Bundle, Frame]]:
        with tqdm(total=self.count, desc=self.bag.name, unit=" frames", mininterval=1, disable=not progress) as bar:
            for bundle in self._bundles():
                bar.update()
                try:
                    frame = bundle.decode(needs_color=bool(self.settings.prompt.strip()))
                except InputError as error:
                    self._drop(str(error))
                    continue
                for note in [*bundle.notes, *(self.stream.robot.notes if self.stream.robot else ())]:
                    self.note(note)
                yield bundle, frame

    def _add_lasting_messages(self, samples: Mapping[str, Any], intrinsics: tuple[float, ...]) -> None:
        """Static transforms and calibration count from the start, however late they were recorded."""
        self.stream.add("tf_static", SimpleNamespace(transforms=self.tf.tree.static.values()), 0)
        for role in self.topics.keys() & {"camera_info", "color_info"}:
            if self.topics[role] in samples:
                self.stream.add(role, samples[self.topics[role]], 0)
        if "depth" not in self.topics or (depth := samples.get(self.main_topic)) is None:
            return
        if intrinsics:
            self.stream.add("camera_info", _info_for(depth, intrinsics), 0)
        if extrinsics := realsense_viewer.color_extrinsics(samples, self.main_topic, self.topics.get("color", "")):
            color_frame, color_from_depth = extrinsics
            self.stream.transforms.add(color_frame, frame_id_of(depth), color_from_depth, None)

    def _bundles(self) -> Iterator[Bundle]:
        for record in self.bag.records():
            roles = [role for role, topic in self.topics.items() if topic == record.topic]
            if record.topic in self.tf.topics:
                roles = ["tf"]
            while bundle := self.stream.take_oldest(record.time - WAIT_S):
                yield bundle
            for role in roles:
                if role in MAIN_ROLES:
                    yield from self._add_frame(role, record)
                else:
                    with suppress(InputError):  # the frame that needed it will say so
                        self.stream.add(role, message_of(record), record.time)
        while bundle := self.stream.take_oldest(np.inf):
            yield bundle

    def _add_frame(self, role: str, record: Any) -> Iterator[Bundle]:
        try:
            message = message_of(record)
        except InputError as error:
            self._drop(str(error))
            return
        while self.stream.would_displace(message) and (bundle := self.stream.take_oldest(np.inf)):
            yield bundle
        self.stream.add(role, message, record.time)

    def _drop(self, reason: str) -> None:
        self.drops.add(reason)


def _info_for(depth_message: Any, intrinsics: tuple[float, ...]) -> Any:
    height, width = decode_depth(depth_message).shape
    header = bag_messages.header(bag_messages.time(0), depth_message.header.frame_id)
    return bag_messages.camera_info(header, Camera(width, height, *intrinsics))
