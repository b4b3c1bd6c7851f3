"""Messages in, bundles out. The node and bag replay pair their inputs with this."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ff_ros.errors import InputError
from ff_ros.geometry.box import Box
from ff_ros.geometry.transform_tree import JUMP_BACK_S, MissingTransform, TransformTree
from ff_ros.geometry.transforms import from_xyzw, rigid
from ff_ros.io.robot.mask import RobotMask
from ff_ros.io.ros.axes import BODY_FROM_OPTICAL, AxesEvidence
from ff_ros.io.ros.bundle import Bundle, check_layout, frame_id_of, seconds_of
from ff_ros.io.ros.freezing import Exposures
from ff_ros.io.ros.roles import HALF_A_FRAME_S, MAIN_ROLES, SLOP_S
from ff_ros.io.ros.transports import bytes_of
from ff_ros.settings import StreamSettings

GRACE_S = 0.3  # for a companion that usually comes with the depth
INFO_GRACE_S = 0.002  # a CameraInfo that is later was overwritten by its image in Fast DDS, and the last one serves
MOST_HELD = 150  # messages of one role: 5 s at 30 Hz
MOST_BYTES = 100_000_000  # of one role's held messages
SAME_CAMERA_S = 0.1  # a cloud this near in time to a stream of depth is that depth again
SETTLE_S = 1.0  # at the start, queued messages arrive in bursts, which say nothing about their clocks
OTHER_CLOCK_S = 2.0  # stamps that arrive together, but differ by more, are not explained by latency
QUATERNION_SLACK = 0.05  # from unit length


class FrameStream:
    """`topics` gives each role's topic name. `dropped` hears why a frame could not be served."""

    def __init__(self, settings: StreamSettings, topics: Mapping[str, str], dropped: Callable[[str], None]) -> None:
        self.settings = settings  # read for each frame, so it may be replaced
        self._topics, self._dropped = topics, dropped
        self.transforms = TransformTree()
        self.robot: RobotMask | None = None
        self._pending: deque[Bundle] = deque()
        self._held: dict[str, deque[tuple[float, Any]]] = defaultdict(deque)
        self._last_taken: dict[str, float] = {}
        self._stamp = -np.inf
        self._lead = 0.0  # the latest frame's stamp less the time of its arrival
        self._first_arrived = np.inf
        self._exposures = {role: Exposures(role) for role in MAIN_ROLES}
        self._axes_evidence = AxesEvidence()
        self._other_clock = ""  # why the camera is served in its own frame, once it is
        self.needs_pose = False  # the results are in the target frame, and must stay there
        self.frozen = ""  # why the latest frame is no new one
        self._depth_stamps: deque[float] = deque(maxlen=3)
        self.required: set[str] = set()  # roles that a frame must wait for, beyond what its geometry needs
        self.skipped = 0  # frames passed over for newer ones
        self.waiting_for = ""

    def add(self, role: str, message: Any, now: float) -> None:
        if role in ("tf", "tf_static"):
            self._add_transforms(message, role == "tf_static", now)
        elif role in MAIN_ROLES:
            self._add_main(role, message, now)
        else:
            held = self._held[role]
            held.append((seconds_of(message), message))
            while len(held) > _room_for(message):
                held.popleft()

    def clear(self) -> None:
        self._pending.clear()
        self.waiting_for = ""

    def take_newest(self, now: float) -> Bundle | None:
        """The newest frame that has all it needs. Older ones are passed over."""
        for index in reversed(range(len(self._pending))):
            bundle = self._pending[index]
            try:
                self._gather(bundle, now)
            except InputError as error:
                self.waiting_for = str(error)
                continue
            stamp = seconds_of(bundle.message)
            awaited = self._usual_companions(index) - self._companions_at(stamp)
            if any(now - bundle.arrived < (INFO_GRACE_S if role.endswith("_info") else GRACE_S) for role in awaited):
                continue
            for _ in range(index + 1):
                self._pending.popleft()
            self._last_taken[bundle.role] = stamp
            self.skipped += index
            self.waiting_for = ""
            return bundle
        return None

    @property
    def oldest(self) -> Bundle | None:
        return self._pending[0] if self._pending else None

    def take_oldest(self) -> Bundle:
        """It waits no longer: if it lacks something, that is raised and the frame is lost."""
        bundle = self._pending.popleft()
        self._gather(bundle, np.inf)
        return bundle

    def taken_at(self, bundle: Bundle) -> float:
        """When the frame was really taken. A stamp of zero still asks TF for the latest."""
        stamp = seconds_of(bundle.message)
        return stamp and stamp + self.settings.stamp_offset

    def would_displace(self, message: Any) -> bool:
        """Whether adding this frame would push a waiting one out."""
        return len(self._pending) >= _room_for(message) or seconds_of(message) < self._stamp - JUMP_BACK_S

    def _companions_at(self, stamp: float) -> set[str]:
        return {
            role for role, held in self._held.items() if any(abs(then - stamp) < HALF_A_FRAME_S for then, _ in held)
        }

    def _usual_companions(self, index: int) -> set[str]:
        """Those that the frame before this pending one had in the end, even if they came after it was taken."""
        if index:
            return self._companions_at(seconds_of(self._pending[index - 1].message))
        role = self._pending[index].role
        return self._companions_at(self._last_taken[role]) if role in self._last_taken else set()

    def _add_main(self, role: str, message: Any, now: float) -> None:
        try:
            check_layout(role, message)
        except InputError as error:  # found now, it is counted and cannot displace a sound frame
            self._dropped(str(error))
            return
        stamp = seconds_of(message)
        if role == "depth" and self._held["camera_info"]:
            self._depth_stamps.append(stamp)
        elif role == "points" and len(self._depth_stamps) == 3 and abs(stamp - self._depth_stamps[-1]) < SAME_CAMERA_S:
            return  # a camera that streams both is served from its depth
        if stamp < self._stamp - JUMP_BACK_S:
            self.clear()
            self._exposures[role] = Exposures(role)
        bundle = Bundle(role, message, now, self._exposures[role].add(message, stamp))
        self.frozen = self._frozen(bundle, min(self._stamp, stamp))  # TF may not have reached this stamp yet
        self.transforms.follow_restart(stamp)
        self._stamp, self._lead = stamp, stamp - now
        self._first_arrived = min(self._first_arrived, now)
        self._pending.append(bundle)
        while len(self._pending) > _room_for(message):
            self._pending.popleft()
            if self.waiting_for:
                self._dropped(self.waiting_for)
            else:
                self.skipped += 1

    def _frozen(self, bundle: Bundle, stamp: float) -> str:
        sensor, exposure = frame_id_of(bundle.message), bundle.exposure
        if self.settings.target_frame:
            exposure.check_motion(self.transforms, self.settings.target_frame, sensor, stamp)
        return exposure.fault and f"the camera on {self._topics.get(bundle.role, sensor)} is frozen: {exposure.fault}"

    def _add_transforms(self, message: Any, static: bool, now: float) -> None:
        for link in message.transforms:
            rotation, translation = link.transform.rotation, link.transform.translation
            xyzw, xyz = (rotation.x, rotation.y, rotation.z, rotation.w), (translation.x, translation.y, translation.z)
            if np.isfinite(xyz).all() and abs(np.linalg.norm(xyzw) - 1) <= QUATERNION_SLACK:  # as tf2 asks
                stamp = None if static else seconds_of(link)
                self.transforms.add(link.header.frame_id, link.child_frame_id, from_xyzw(xyzw, xyz), stamp, now)

    def _gather(self, bundle: Bundle, now: float) -> None:
        """Fill in the bundle, or raise what it lacks."""
        settings, sensor, stamp = self.settings, frame_id_of(bundle.message), self.taken_at(bundle)
        if frozen := self._frozen(bundle, seconds_of(bundle.message)):
            raise InputError(frozen)
        bundle.notes = []
        self._attach_companions(bundle)
        if settings.target_frame:
            self._attach_pose(bundle, now)
        self._attach_axes(bundle)
        bundle.excluded_boxes = tuple(self._excluded_box(text, sensor, stamp) for text in settings.exclude)
        if self.robot:
            bundle.mask_robot = self.robot.posed(self.transforms, sensor, stamp, settings.frame_prefix)
        if "color_info" in bundle.beside:
            color_frame = frame_id_of(bundle.beside["color_info"])
            with suppress(MissingTransform):  # decoding says so, if colour turns out to need it
                bundle.color_from_sensor = self.transforms.lookup(color_frame, sensor, stamp)
        bundle.viewpoint = settings.viewpoint
        if bundle.role == "points" and settings.sensor_frame:
            cloud_from_sensor = self.transforms.lookup(sensor, settings.sensor_frame, stamp)
            bundle.moved_from = settings.sensor_frame, cloud_from_sensor
            bundle.viewpoint = tuple(cloud_from_sensor[:3, 3].tolist())
        bundle.depth_scale = settings.depth_scale
        bundle.rectified = frozenset(role for role in ("depth", "color") if self._is_rectified(role))

    def _attach_companions(self, bundle: Bundle) -> None:
        """Give the bundle each role's nearest message, where that is near enough."""
        stamp = seconds_of(bundle.message)
        needed = self.required | {"camera_info"} if bundle.role == "depth" else self.required - {"color"}
        for role, slop_s in SLOP_S.items():
            then, nearest = min(reversed(self._held[role]), key=lambda held: abs(held[0] - stamp), default=(0, None))
            is_timeless = role == "exclusion" and then == 0
            if nearest is not None and (abs(then - stamp) <= slop_s or is_timeless):
                bundle.beside[role] = nearest
                continue
            what = "CameraInfo" if role == "camera_info" else f"{role} image with the depth's stamp"
            missing = f"no {what} on {self._topics.get(role, 'any topic')}"
            if nearest is not None:
                missing += f"; the nearest is {abs(then - stamp):.2f} s off, and the limit is {slop_s:g} s"
            if role in needed:
                raise InputError(missing)
            if role == "color" and nearest is not None and bundle.role == "depth":
                bundle.notes.append(f"colour is left out: {missing}")

    def _attach_pose(self, bundle: Bundle, now: float) -> None:
        """A camera whose clock is not TF's has no pose at any of its stamps, so it is served in its own frame.

        The first frame that is served decides, since a consumer must never find results in another frame than before.
        """
        target, sensor, stamp = self.settings.target_frame, frame_id_of(bundle.message), self.taken_at(bundle)
        if not self._other_clock:
            try:
                bundle.world_from_sensor = self.transforms.lookup(target, sensor, stamp)
                self.needs_pose = True
                return
            except MissingTransform as error:
                offset = max((self._lead - lead for lead in self.transforms.leads(target, sensor)), key=abs)
                if not stamp or abs(offset) < OTHER_CLOCK_S:
                    raise
                side = "ahead of" if offset > 0 else "behind"
                clocks = f"the camera's clock is {abs(offset):.1f} s {side} that of TF"
                if self.needs_pose or self.settings.workspace or now - self._first_arrived < SETTLE_S:
                    raise MissingTransform(f"{error}; {clocks}") from error
                self._other_clock = clocks
        if self.settings.workspace:
            raise MissingTransform(f"the workspace is in {target}, but {self._other_clock}")
        bundle.notes.append(
            f"results are in the camera's frame, not in the target_frame {target}: {self._other_clock}."
            " Have its driver stamp with the host's time, and start again"
        )

    def _attach_axes(self, bundle: Bundle) -> None:
        choice, sensor, target = self.settings.depth_axes, frame_id_of(bundle.message), self.settings.target_frame
        if bundle.role != "depth" or choice != "auto" or "optical" in sensor:
            bundle.has_body_axes = bundle.role == "depth" and choice == "body"
            return
        children = self.transforms.static_children(sensor)
        bundle.has_body_axes = any(np.allclose(pose[:3, :3], BODY_FROM_OPTICAL[:3, :3], atol=0.01) for pose in children)
        if not bundle.has_body_axes and target != sensor and "optical" not in target:  # else its z is not up
            bundle.axes_evidence = self._axes_evidence

    def _is_rectified(self, role: str) -> bool:
        if role == "depth" and self.settings.lens != "auto":
            return self.settings.lens == "rectified"
        return bool(re.search(r"(?<![a-z])(rect|registered)", self._topics.get(role, "")))

    def _excluded_box(self, text: str, sensor: str, stamp: float) -> Box:
        frame, *words = text.split()
        numbers = np.array([*words, 0, 0, 0], float)
        return Box(self.transforms.lookup(sensor, frame, stamp) @ rigid(np.eye(3), numbers[3:6]), numbers[:3])


def _room_for(message: Any) -> int:
    return int(np.clip(MOST_BYTES / (1 + len(bytes_of(message))), 2, MOST_HELD))
