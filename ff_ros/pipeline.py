"""frame -> segment -> place in the world -> complete. The node, the commands and Python all make this one call."""

from typing import Any

import numpy as np

from ff_ros.completion.completer import Completer
from ff_ros.completion.model.file import Model, weights_path
from ff_ros.completion.predictor import Predictor
from ff_ros.completion.shape import PosedShape
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.working_frame import working_frame
from ff_ros.result import Result, SceneObject
from ff_ros.runtime.hardware import choose_device
from ff_ros.runtime.stopwatch import Stopwatch
from ff_ros.runtime.threads import single_threaded_blas
from ff_ros.segmentation.scope import allowed_pixels
from ff_ros.segmentation.segmenter import Segmenter
from ff_ros.settings import PipelineSettings
from ff_ros.world.sighting import Sighting, sighting_of
from ff_ros.world.surroundings.planes import find_supports
from ff_ros.world.tracking.ids import Ids
from ff_ros.world.world import World

MOST_WORLDS = 16
SHAPE_SETTINGS = ("steps", "samples", "seed", "spacing")
LIVE_SETTINGS = (*SHAPE_SETTINGS, "prompt", "max_range", "max_objects", "workspace", "max_views", "memory")


class Pipeline:
    """Give it a settings object, or settings by name. `live` runs text models in the background."""

    def __init__(self, settings: PipelineSettings | None = None, *, live: bool = False, **named: Any) -> None:
        settings = settings or PipelineSettings()
        self.settings = settings.checked(settings.model_dump() | named)
        self.device = choose_device(self.settings.device)
        self._segmenter = Segmenter(self.settings, self.device, live)
        self._predictor = Predictor(Model.read(weights_path(self.settings.weights, self.device)), self.device)
        self._ids = Ids()
        self._worlds: dict[str | None, tuple[World, Completer]] = {}

    def configure(self, settings: PipelineSettings) -> None:
        """Take the new values of LIVE_SETTINGS. Another prompt asks for other objects, so it starts afresh."""
        changes = {name: getattr(settings, name) for name in LIVE_SETTINGS}
        changed = {name for name, value in changes.items() if value != getattr(self.settings, name)}
        self.settings = self.settings.model_copy(update=changes)
        if "prompt" in changed:
            self.reset()
        elif changed & set(SHAPE_SETTINGS):
            for _, completer in self._worlds.values():
                completer.forget()

    def reset(self) -> None:
        """Forget all objects. Their ids are not used again."""
        self._worlds = {}
        self._segmenter.forget()

    def complete(self, frame: Frame) -> Result:
        """The objects in a frame that stands alone, numbered from 1."""
        self.reset()
        self._ids = Ids()
        return self.update(frame)

    def update(self, frame: Frame) -> Result:
        """The objects in the next frame of a stream."""
        watch = Stopwatch()
        world, completer = self._world_of(frame)
        with single_threaded_blas():
            sighting, ids = self.place(frame, watch)
            shapes = completer.complete(world.bodies, world.in_sight, self.settings, watch)
            # Shape checks the masks: two that complete into one body are one object.
            while sighting.masks.by_depth and (parts := world.parts_among(completer.same_bodies, ids)):
                with watch.timing("tracking"):
                    sighting, ids = world.join(sighting, ids, parts, self.settings)
                shapes = completer.complete(world.bodies, world.in_sight, self.settings, watch)
        return _result(frame, sighting, ids, world, shapes, self.settings, watch)

    def place(self, frame: Frame, watch: Stopwatch) -> tuple[Sighting, dict[int, int]]:
        """The first half of `update`: segment, and place what is seen in the world. Also gives each label's id."""
        world, _ = self._world_of(frame)
        with watch.timing("segmentation"):
            frame, measured = working_frame(frame)
            masks = self._segmenter.segment(frame, allowed_pixels(frame), self.settings, watch)
        with watch.timing("tracking"):
            world.advance(frame)
            masks = world.reconciled(masks, frame, self.settings)
        with watch.timing("support"):
            supports = find_supports(frame, masks.labels)
            world.update_surroundings(frame, supports, self.settings.max_range)
        with watch.timing("tracking"):
            sighting = sighting_of(frame, measured, masks, supports, self.settings)
            return sighting, world.place(sighting, self.settings)

    def _world_of(self, frame: Frame) -> tuple[World, Completer]:
        """Frames with a pose share one world. A camera without one has its own, since its frame is no other's."""
        posed = frame.world_from_sensor is not None
        name = None if posed else frame.sensor_name
        if name not in self._worlds:
            if len(self._worlds) == MOST_WORLDS:
                del self._worlds[next(each for each in self._worlds if each is not None)]
            self._worlds[name] = World(self._ids, posed), Completer(self._predictor)
        return self._worlds[name]


def _result(
    frame: Frame,
    sighting: Sighting,
    ids: dict[int, int],
    world: World,
    shapes: dict[int, PosedShape],
    settings: PipelineSettings,
    watch: Stopwatch,
) -> Result:
    in_sight = world.in_sight
    found = []
    for key, shape in sorted(shapes.items()):
        body = world.bodies[key]
        velocity = body.velocity_at(shape.box.pose[:3, 3]) if key in in_sight else np.zeros(6)
        found.append(SceneObject(key, body.name, body.score, shape, velocity, body.views_dropped))
    ids = {label: key for label, key in ids.items() if key in shapes}
    id_of_label = np.zeros(int(sighting.masks.labels.max()) + 1, np.int32)
    id_of_label[list(ids)] = list(ids.values())
    return Result(
        frame=frame,
        objects=[each for each in found if each.id in in_sight],
        hidden=[each for each in found if each.id not in in_sight],
        support=sighting.supports[0].plane.transformed(frame.world_from_optical) if sighting.supports else None,
        supports=list(world.supports.known),
        unknown=list(world.unknown.known),
        views={key: sighting.observations[label].views[0] for label, key in ids.items()},
        id_image=id_of_label.take(sighting.masks.labels),
        masks_stamp=sighting.masks.stamp,
        prompted=frame.labels is None and bool(settings.prompt.strip()),
        left_out=sighting.left_out,
        seconds=watch.seconds,
        notes=sighting.masks.notes,
    )
