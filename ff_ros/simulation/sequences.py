"""Scenes over time, as a robot's camera films them: with sensor noise, and a pose that is a little wrong."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from ff_ros.geometry.camera import Camera
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.transforms import inverted, look_at, rigid, rotation_about_z, shift
from ff_ros.simulation.objects.parts import Part
from ff_ros.simulation.objects.shapes import GROCERIES, Shape, shape_of_parts
from ff_ros.simulation.scene import Placed, Scene, stand
from ff_ros.simulation.tabletop import film, orbit, tabletop

FRAME_S = 0.1
WORKING_DISTANCE_M = 0.75
CAN_SPACING_M = 0.12


@dataclass(frozen=True)
class Moment:
    objects: dict[int, Placed]  # by a number that stays with each
    world_from_optical: np.ndarray
    robot: list[Placed] = field(default_factory=list)  # seen, and masked
    seconds: float = FRAME_S  # since the moment before


@dataclass(frozen=True)
class Take:
    """A moment, filmed."""

    frame: Frame  # its pose is the wrong one, and it has no labels
    numbers: np.ndarray  # (height, width): the true object under each pixel, or 0
    objects: dict[int, Placed]  # where the frame's pose puts them, which is all that one frame can know


def filmed(moments: Iterator[Moment], camera: Camera, rng: Generator, pose_error_m: float = 0.005) -> Iterator[Take]:
    """The pose's error is drawn anew for each frame, and has that root mean square at the working distance."""
    stamp = 0.0
    for moment in moments:
        stamp += moment.seconds
        frame = film(Scene([*moment.objects.values(), *moment.robot]), moment.world_from_optical, camera, rng)
        assert frame.labels is not None
        numbers = np.array([0, *moment.objects, *[0] * len(moment.robot)])[frame.labels]
        turn = Rotation.from_rotvec(rng.normal(0, pose_error_m / 2 / WORKING_DISTANCE_M, 3)).as_matrix()
        believed = moment.world_from_optical @ rigid(turn, rng.normal(0, pose_error_m / np.sqrt(6), 3))
        error = believed @ inverted(moment.world_from_optical)
        exclusion = frame.labels > len(moment.objects) if moment.robot else None
        frame = replace(frame, labels=None, exclusion=exclusion, world_from_sensor=believed, stamp=stamp)
        yield Take(frame, numbers, {number: placed.moved(error) for number, placed in moment.objects.items()})


def block(x: float, y: float, z: float) -> Shape:
    return shape_of_parts([Part((x, y, z), corner=0.02, edge=0.02)], max(x, y, z))


def can(diameter: float = 0.066, height: float = 0.1) -> Shape:
    return shape_of_parts([Part((diameter, diameter, height))], max(diameter, height))


def _table() -> dict[int, Placed]:
    return dict(enumerate(tabletop().objects, 1))


def absence(behind_arm: bool, frames: int = 12) -> Iterator[Moment]:
    """Three frames of the table; two minutes without sight of it, in which object 2 is taken; three more frames."""
    objects, pose = _table(), orbit(0)
    yield from [Moment(objects, pose)] * 3
    left = {number: placed for number, placed in objects.items() if number != 2}
    for _ in range(frames):
        if behind_arm:
            yield Moment(left, pose, [Placed(block(0.06, 0.5, 0.5), shift(-0.33, 0, 0.25))], 120 / frames)
        else:
            yield Moment(left, look_at(pose[:3, 3], (-1.2, 0.3, 0)), seconds=120 / frames)
    yield from [Moment(left, pose)] * 3


def circling(frames: int = 36) -> Iterator[Moment]:
    objects = _table()
    for azimuth in np.linspace(0, 2 * np.pi, frames, endpoint=False):
        yield Moment(objects, orbit(azimuth))


def pick_and_place(number: int, step_m: float = 0.06) -> Iterator[Moment]:
    """That object is lifted, carried towards the camera, turned by a quarter and put down. A masked hand holds it."""
    objects, pose = _table(), orbit(0, 0.95)
    held, palm = objects[number], block(0.05, 0.05, 0.12)
    start, goal = held.world_from_shape[:3, 3], np.array([-0.26, 0.02, held.world_from_shape[2, 3]])
    lift = np.array([0, 0, 3 * step_m])
    travel = int(np.ceil(np.linalg.norm(goal - start) / step_m))
    path = [(place, 0.0) for place in np.linspace(start, start + lift, 4)]
    path += [(place, 0.0) for place in np.linspace(start + lift, goal + lift, travel + 1)[1:]]
    path += [(goal + lift, angle) for angle in np.linspace(0, np.pi / 2, 7)[1:]]
    path += [(place, np.pi / 2) for place in np.linspace(goal + lift, goal, 4)[1:]]
    yield from [Moment(objects, pose)] * 2
    for place, angle in path:
        now = objects | {
            number: Placed(held.shape, rigid(rotation_about_z(angle) @ held.world_from_shape[:3, :3], place))
        }
        yield Moment(now, pose, [Placed(palm, shift(place[0], place[1], place[2] + start[2] + 0.06))])
    yield from [Moment(now, pose)] * 3


def conveyor(frames: int = 30, fastest: float = 2 / 3) -> Iterator[Moment]:
    """Like cans pass through the view, speeding up to `fastest` of their spacing a frame."""
    shape, pose = can(), orbit(0, elevation=0.8)
    for travel in np.cumsum(np.linspace(0, 1.5, frames).clip(max=1) * fastest * CAN_SPACING_M):
        places = {number: travel + (6 - number) * CAN_SPACING_M for number in range(1, 2 * frames + 12)}
        yield Moment({n: stand(shape, 0, y, np.eye(3)) for n, y in places.items() if abs(y) < 0.6}, pose)


def coming_and_going(rng: Generator, frames: int, seconds: float = 3600) -> Iterator[Moment]:
    """Every third frame, one of six places on the table is cleared or given a new object."""
    places = [(x, y) for x in (-0.1, 0.12) for y in (-0.2, 0, 0.2)]
    standing: dict[int, tuple[int, Placed]] = {}
    for number in range(1, frames + 1):
        if number % 3 == 1 and standing.pop(place := int(rng.integers(len(places))), None) is None:
            shape = replace(GROCERIES(rng), scale=rng.uniform(0.035, 0.07))
            standing[place] = number, stand(shape, *places[place], rotation_about_z(rng.uniform(0, np.pi)))
        yield Moment(dict(standing.values()), orbit(0, elevation=0.9), seconds=seconds / frames)
