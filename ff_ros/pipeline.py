"""frame -> segment -> place in the world -> complete. The node, the commands and Python all make this one call."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ff_ros.completion.completer import Completer
from ff_ros.completion.model.file import Model, weights_path
from ff_ros.completion.predictor import Predictor
from ff_ros.completion.resting import rests_on
from ff_ros.completion.shape import PosedShape
from ff_ros.completion.symmetry import observable
from ff_ros.errors import InputError
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.working_frame import working_frame, working_step
from ff_ros.geometry.transforms import is_rigid
from ff_ros.keyframe import Keyframe
from ff_ros.limits import MOST_OBJECTS
from ff_ros.result import Result, SceneObject
from ff_ros.runtime.hardware import choose_device
from ff_ros.runtime.stopwatch import Stopwatch
from ff_ros.runtime.threads import single_threaded_blas
from ff_ros.segmentation.masks import carried
from ff_ros.segmentation.scope import allowed_pixels
from ff_ros.segmentation.segmenter import Segmenter
from ff_ros.settings import PipelineSettings
from ff_ros.world.sighting import Sighting
from ff_ros.world.tracking.ids import Ids
from ff_ros.world.world import World

MOST_WORLDS = 16
SHAPE_SETTINGS = ("steps", "samples", "seed", "spacing")
WORLD_SETTINGS = ("max_range", "max_objects", "workspace", "max_views", "memory", "depth_noise", "pose_error")
LIVE_SETTINGS = (*SHAPE_SETTINGS, *WORLD_SETTINGS, "prompt")


class _Memory(NamedTuple):
    world: World
    completer: Completer
    keyframes: dict[str, Keyframe]  # by camera


class Pipeline:
    """Give it a settings object, or settings by name.

    `live` keeps each frame short: text models run in the background, and known shapes are improved one a frame.
    """

    def __init__(self, settings: PipelineSettings | None = None, *, live: bool = False, **named: Any) -> None:
        settings = settings or PipelineSettings()
        self.settings = settings.checked(settings.model_dump() | named)
        self.device = choose_device(self.settings.device)
        self._segmenter = Segmenter(self.settings, self.device, live)
        self.predictor = Predictor(Model.read(weights_path(self.settings.weights, self.device)), self.device)
        self._live = live
        self._ids = Ids()
        self._worlds: dict[str | None, _Memory] = {}

    def configure(self, settings: PipelineSettings) -> None:
        """Take the new values of LIVE_SETTINGS. Another prompt asks for other objects, so it starts afresh."""
        values = {name: getattr(settings, name) for name in PipelineSettings.model_fields}
        changed = {name for name, value in values.items() if value != getattr(self.settings, name)}
        if fixed := sorted(changed - set(LIVE_SETTINGS)):
            raise InputError(f"{', '.join(fixed)} cannot change in a running pipeline; make a new one")
        self.settings = self.settings.model_copy(update=values)
        if "prompt" in changed:
            self.reset()
        for memory in self._worlds.values() if changed else ():
            memory.keyframes.clear()
            if changed & set(SHAPE_SETTINGS):
                memory.completer.forget()

    def reset(self) -> None:
        """Forget all objects. Their ids are not used again."""
        self._worlds = {}
        self._segmenter.forget()

    def complete(self, frame: Frame) -> Result:
        """The objects in a frame that stands alone, numbered from 1."""
        self.reset()
        self._ids = Ids()
        return self.update(frame)

    def hold(self, object_id: int, world_from_holder: np.ndarray) -> None:
        """The object rides on a holder, such as a gripper's frame. Call it at the grasp, then before each frame."""
        if not is_rigid(world_from_holder):
            raise InputError("the holder's pose must be a 4x4 rigid transform")
        if None not in self._worlds:
            raise InputError(f"there is no object {object_id} to hold: that needs frames with the camera's pose")
        self._worlds[None].world.tracks.hold(object_id, np.array(world_from_holder, float))
        self._worlds[None].keyframes.clear()

    def release(self, object_id: int) -> None:
        """The object stays where the last call of `hold` put it."""
        if None in self._worlds:
            self._worlds[None].world.tracks.release(object_id)

    def update(self, frame: Frame) -> Result:
        """The objects in the next frame of a stream."""
        watch = Stopwatch()
        world, completer, keyframes = self._memory_of(frame)
        with single_threaded_blas():
            last = keyframes.get(frame.sensor_name)
            with watch.timing("change"):
                unchanged = last and last.located(frame)
            if last and unchanged:
                keyframe = last
            else:
                keyframe = Keyframe(frame, *self.place(frame, watch))
                in_sight = {key: world.tracks.known[key] for key in world.in_sight}
                keyframe = keyframes[frame.sensor_name] = (last or keyframe).followed_by(keyframe, in_sight)
            is_hurried = self._live and last is not None and last.is_recent(frame)
            shapes = completer.complete(world.tracks.known, world.in_sight, self.settings, watch, is_hurried)
            with watch.timing("surfaces"):
                result = _result(frame, keyframe.sighting, keyframe.ids, world, shapes, self.settings, watch)
            with watch.timing("change"):
                return _carried_onto(unchanged, result, keyframe.sighting.frame) if unchanged else result

    def place(self, frame: Frame, watch: Stopwatch) -> tuple[Sighting, dict[int, int]]:
        """All of `update` but the shapes. Also gives each label's id."""
        world, settings = self._memory_of(frame).world, self.settings
        labels_are_ids = frame.labels is not None and settings.keep_label_ids
        with watch.timing("segmentation"):
            frame, measured = working_frame(frame)
            allowed = allowed_pixels(frame)
            masks = self._segmenter.segment(frame, allowed, settings, watch)
        with watch.timing("tracking"):
            sensor = world.advance(frame, settings.pose_error)
            snapshot = world.locate(frame, masks, allowed, sensor, settings)
            fits, grouping = world.tracks.find(snapshot, masks, sensor, labels_are_ids)
            snapshot = snapshot if grouping.masks is masks else snapshot.with_masks(grouping.masks.labels)
            sighting = world.sight(frame, measured, snapshot, grouping.masks, masks, settings)
            ids = world.tracks.fuse(sighting, fits, grouping.labels, sensor, labels_are_ids, settings.max_views)
            memory = settings.memory if frame.world_from_sensor is None else np.inf
            world.tracks.forget(snapshot, fits, sensor, settings, memory)
        with watch.timing("support"):
            world.remember(sighting, ids, settings.max_range)
        return sighting, ids

    def _memory_of(self, frame: Frame) -> _Memory:
        """Frames with a pose share one world. A camera without one has its own, since its frame is no other's."""
        posed = frame.world_from_sensor is not None
        name = None if posed else frame.sensor_name
        if name not in self._worlds:
            if len(self._worlds) == MOST_WORLDS:
                del self._worlds[next(camera for camera in self._worlds if camera is not None)]
            self._worlds[name] = _Memory(World(self._ids, posed), Completer(self.predictor), {})
        return self._worlds[name]


def _carried_onto(frame: Frame, result: Result, keyframe: Frame) -> Result:
    return replace(
        result, frame=frame, id_image=carried(result.id_image, keyframe, frame.decimated(working_step(frame)))
    )


def _result(
    frame: Frame,
    sighting: Sighting,
    ids: dict[int, int],
    world: World,
    shapes: dict[int, PosedShape],
    settings: PipelineSettings,
    watch: Stopwatch,
) -> Result:
    in_sight, supports = world.in_sight, world.space.supports
    support = sighting.supports[0].plane if sighting.supports else None
    under = rests_on(shapes, supports, support.normal if support else np.array([0, 0, 1.0]))
    notes = sighting.masks.notes
    if evicted := world.tracks.evicted:
        notes += (f"{evicted} objects were forgotten, those unseen for longest: at most {MOST_OBJECTS} are kept",)
    known = []
    for key, shape in sorted(shapes.items()):
        track = world.tracks.known[key]
        velocity = track.motion.velocity_at(shape.box.pose[:3, 3]) if key in in_sight else np.zeros(6)
        if velocity.any():
            velocity = observable(velocity, shape.covariance)
        known.append(SceneObject(key, track.name, track.score, shape, velocity, track.views_dropped, under[key]))
    ids = {label: key for label, key in ids.items() if key in shapes}
    id_of_label = np.zeros(int(sighting.masks.labels.max()) + 1, np.int32)
    id_of_label[list(ids)] = list(ids.values())
    return Result(
        frame=frame.posed(sighting.frame.world_from_sensor),
        objects=[found for found in known if found.id in in_sight],
        hidden=[found for found in known if found.id not in in_sight],
        support=support,
        supports=supports,
        unknown=world.space.unknown,
        surroundings=world.space.clutter,
        views={key: sighting.observations[label].views[0] for label, key in ids.items()},
        id_image=id_of_label.take(sighting.masks.labels),
        masks_stamp=sighting.masks.stamp,
        keyframe_stamp=sighting.frame.stamp,
        prompted=frame.labels is None and bool(settings.prompt.strip()),
        left_out=sighting.left_out,
        seconds=watch.seconds,
        notes=notes,
    )
