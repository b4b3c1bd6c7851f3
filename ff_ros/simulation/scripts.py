"""Random scripts of what happens in a robot's cell, filmed with the errors that a real one has."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ff_ros.geometry.camera import Camera
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.transforms import inverted, look_at, rigid, rotation_about_z, shift, unit
from ff_ros.simulation.objects.parts import ALONG, Part
from ff_ros.simulation.objects.shapes import Shape, shape_of_parts
from ff_ros.simulation.scene import Placed, Scene, Slab, floor_at, stand
from ff_ros.simulation.sequences import block, can
from ff_ros.simulation.tabletop import film, orbit

CAMERA = Camera(320, 240, 280.0, 280.0, 159.5, 119.5)
FIRST_CAMERA = "wrist"
ROOM = [Slab((0.45, 0.6, 0.015), shift(0.05, 0, -0.015)), floor_at(-0.75)]
PLACES = [(x, y) for x in (-0.09, 0.11) for y in (-0.19, 0.0, 0.19)]
NEAREST_M = 0.2  # that the camera can measure
LATENCY_S = 0.03
CALIBRATION_ERROR = (0.003, np.radians(1))
BOX, TWIN, BOWL, BALL, CAN, VISITOR = range(1, 7)  # the things' numbers

Path = Callable[[float], np.ndarray]  # a pose for each fraction of a move's time


@dataclass(frozen=True)
class Beat:
    """One frame of a script, with its truth."""

    event: str
    frame: Frame
    numbers: np.ndarray  # (height, width): the thing under each pixel, or 0
    things: dict[int, Placed]  # where the robot's odometry puts them
    robot: list[Placed]  # the same, for what is masked
    moved: set[int]  # the things that have moved since the last beat
    holder: tuple[int, np.ndarray] | None  # a thing that the robot says it holds, and the hand's pose
    calm_s: float  # since anything last moved or went wrong


class Script:
    """Iterate over it for its beats. `events` names them; else they are drawn by the seed."""

    def __init__(self, seed: int, rate_hz: float, events: list[str] | None = None, length: int = 3) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self._period = 1 / rate_hz
        self.events = events or rng.choice(list(EVENTS), length, replace=False).tolist()
        carton = block(*rng.uniform((0.05, 0.08, 0.04), (0.07, 0.12, 0.07)))
        bowl = shape_of_parts([Part((1, 1, 0.38), profile=0.65 + 0.35 * ALONG**0.5, wall=0.07)], 0.14)
        ball = shape_of_parts([Part((1, 1, 1), edge=1.0)], rng.uniform(0.055, 0.07))
        shapes = [carton, carton, bowl, ball, can(rng.uniform(0.055, 0.075), rng.uniform(0.08, 0.13))]
        *places, self._free = rng.permutation(PLACES) + rng.normal(0, 0.008, (len(PLACES), 2))
        self._things = {
            number: stand(shape, place[0], place[1], rotation_about_z(rng.uniform(0, np.pi)))
            for number, (shape, place) in enumerate(zip(shapes, places, strict=True), 1)
        }
        self._view = rng.normal(0, 0.3), rng.uniform(0.6, 0.8), rng.uniform(0.7, 1.2)  # azimuth, range, elevation
        self._pose = self._late = orbit(*self._view)  # of the camera, and as late stamps have it
        self._others: dict[str, np.ndarray] = {}  # fixed cameras
        self._errors: dict[str, np.ndarray] = {}
        self._odometry = np.eye(4)
        self._hand: Placed | None = None
        self._is_masked, self._is_blank = True, False
        self._has_mask = "mask_late" not in self.events
        self._holder: tuple[int, np.ndarray] | None = None
        self._stamp = self._disturbed = 0.0
        self._event, self._before = "start", dict(self._things)

    def __iter__(self) -> Iterator[Beat]:
        yield from self._wait(0.5)
        for event in sorted(self.events, key=lambda event: event != "mask_late"):
            self._event = event
            yield from EVENTS[event](self)
            yield from self._wait(0.2)
        self._event = "end"
        yield from self._wait(1.0)

    def _film(self) -> Iterator[Beat]:
        """A frame of each camera. With several, they take turns within a period."""
        cameras = {FIRST_CAMERA: (self._pose, self._late)} | {name: (pose, pose) for name, pose in self._others.items()}
        for name, (pose, late) in cameras.items():
            self._stamp += self._period / len(cameras)
            robot = [self._hand] if self._hand else []
            frame = film(Scene([*self._things.values(), *robot], ROOM), pose, CAMERA, self._rng)
            assert frame.labels is not None
            depth = frame.depth * (frame.depth > NEAREST_M)
            if self._is_blank and name == FIRST_CAMERA:
                depth[60:180, 80:240] = 0
            numbers = np.array([0, *self._things, 0])[frame.labels]
            exclusion = frame.labels > len(self._things) if self._has_mask else None
            told = self._odometry @ late @ self._error_of(name)
            frame = Frame(
                depth, CAMERA, exclusion=exclusion, world_from_sensor=told, stamp=self._stamp, sensor_name=name
            )
            moved = {number for number, thing in self._things.items() if self._before.get(number) is not thing}
            self._before = dict(self._things)
            things = {number: thing.moved(self._odometry) for number, thing in self._things.items()}
            robot = [link.moved(self._odometry) for link in robot if self._has_mask]
            holder = self._holder and (self._holder[0], self._odometry @ self._holder[1])
            yield Beat(self._event, frame, numbers, things, robot, moved, holder, self._stamp - self._disturbed)

    def _error_of(self, camera: str) -> np.ndarray:
        if camera not in self._errors:
            offset, axis = unit(self._rng.normal(size=(2, 3))) * np.array(CALIBRATION_ERROR)[:, None]
            self._errors[camera] = rigid(Rotation.from_rotvec(axis).as_matrix(), offset)
        return self._errors[camera]

    def _wait(self, seconds: float) -> Iterator[Beat]:
        for _ in range(max(1, round(seconds / self._period))):
            yield from self._film()

    def _during(self, seconds: float, act: Callable[[float, float], None]) -> Iterator[Beat]:
        """`act` gets the eased progress from 0 to 1, now and as a late stamp has it."""
        count = max(1, round(seconds / self._period))
        for step in range(1, count + 1):
            progress = np.array([step, step + LATENCY_S / self._period]).clip(max=count) / count
            act(*progress**2 * (3 - 2 * progress))
            self._disturbed = self._stamp + self._period
            yield from self._film()

    def _move_camera(self, seconds: float, path: Path) -> Iterator[Beat]:
        def act(now: float, late: float) -> None:
            self._pose, self._late = path(now), path(late)

        return self._during(seconds, act)

    def _go(self, seconds: float, goal: np.ndarray) -> Iterator[Beat]:
        return self._move_camera(seconds, _between(self._pose, goal))

    def look_away(self) -> Iterator[Beat]:
        home = self._pose
        aside = rigid(rotation_about_z(self._rng.choice([-1.3, 1.3]))) @ rigid(home[:3, :3])
        yield from self._go(0.8, rigid(aside[:3, :3], home[:3, 3]))
        self._stamp += 60
        yield from self._wait(0.1)
        yield from self._go(0.8, home)

    def pan_fast(self) -> Iterator[Beat]:
        start = np.array(self._view)
        goal = (
            start[0] + self._rng.choice([-1, 1]) * self._rng.uniform(0.6, 1.2),
            *self._rng.uniform((0.55, 0.7), (0.8, 1.2)),
        )
        self._view = goal
        return self._move_camera(0.8, lambda progress: orbit(*start + progress * (goal - start)))

    def drift(self) -> Iterator[Beat]:
        """The base drives off and comes back, with its odometry 6 cm and a degree off."""
        home = self._pose
        yield from self._go(1.0, shift(*0.9 * unit(home[:3, 0] * (1, 1, 0))) @ home)
        error = 0.06 * rotation_about_z(self._rng.uniform(0, 2 * np.pi))[:, 0]
        self._odometry = rigid(rotation_about_z(self._rng.normal(0, 0.02)), error) @ self._odometry
        self._stamp += 30
        yield from self._go(1.0, home)

    def odometry_step(self) -> Iterator[Beat]:
        self._odometry = shift(*self._rng.normal(0, (0.04, 0.04, 0.02))) @ self._odometry
        return self._during(0, lambda *_: None)

    def _carry(self, number: int, goal: np.ndarray, with_camera: bool = False) -> Iterator[Beat]:
        """A hand takes the thing by its top and moves it by `goal`. Half of the robots say what they hold."""
        thing, camera, tells = self._things[number], self._pose, self._rng.random() < 0.5
        x, y, _ = thing.world_from_shape[:3, 3]
        hand = Placed(block(0.025, 0.04, 0.14), shift(x, y, _top_of(thing) + 0.07))
        lift = shift(0, 0, 0.14)

        def act(path: Path, now: float, late: float) -> None:
            self._things[number], self._hand = thing.moved(path(now)), hand.moved(path(now))
            self._holder = (number, path(now)) if tells else None
            if with_camera:
                self._pose, self._late = path(now) @ camera, path(late) @ camera

        self._hand, self._holder = hand, (number, np.eye(4)) if tells else None
        yield from self._during(0, lambda *_: None)
        for seconds, start, stop in (0.4, np.eye(4), lift), (0.8, lift, lift @ goal), (0.4, lift @ goal, goal):
            path = _between(start, stop, thing.world_from_shape[:3, 3])
            yield from self._during(seconds, lambda now, late, path=path: act(path, now, late))  # type: ignore[misc]
        self._hand = self._holder = None
        if with_camera:
            yield from self._go(0.6, camera)

    def _motion_to(self, number: int, place: np.ndarray, height: float, yaw: float) -> np.ndarray:
        thing = self._things[number]
        x, y, _ = thing.world_from_shape[:3, 3]
        return rigid(rotation_about_z(yaw), (*place[:2], height)) @ shift(-x, -y, -_top_of(thing, -1))

    def carry(self, with_camera: bool = False) -> Iterator[Beat]:
        number = int(self._rng.choice([number for number in (TWIN, CAN) if number in self._things]))
        goal = self._motion_to(number, self._free, 0, self._rng.uniform(-0.7, 0.7))
        self._free = (
            self._things[number].world_from_shape[:2, 3]
            if _top_of(self._things[number], -1) < 0.01
            else self._free + 0.15
        )
        return self._carry(number, goal, with_camera)

    def pick(self) -> Iterator[Beat]:
        return self.carry(with_camera=True)

    def stack(self) -> Iterator[Beat]:
        lower, upper = (self._things[number].world_from_shape for number in (BOX, TWIN))
        yaw = Rotation.from_matrix(lower[:3, :3] @ upper[:3, :3].T).as_rotvec()[2]
        place = lower[:2, 3] + self._rng.normal(0, 0.004, 2)
        return self._carry(
            TWIN, self._motion_to(TWIN, place, _top_of(self._things[BOX]), (yaw + np.pi / 2) % np.pi - np.pi / 2)
        )

    def nest(self) -> Iterator[Beat]:
        return self._carry(BALL, self._motion_to(BALL, self._things[BOWL].world_from_shape[:2, 3], 0.007, 0))

    def take_away(self) -> Iterator[Beat]:
        del self._things[CAN]
        return self._during(0, lambda *_: None)

    def _visit(self, shape: Shape, there: np.ndarray, away: np.ndarray) -> Iterator[Beat]:
        """Something that is not masked comes, stays a while and leaves."""

        def act(path: Path, now: float) -> None:
            self._things[VISITOR] = Placed(shape, path(now))

        yield from self._during(0.4, lambda now, _: act(_between(away, there), now))
        yield from self._wait(0.6)
        yield from self._during(0.4, lambda now, _: act(_between(there, away), now))
        del self._things[VISITOR]

    def cover(self) -> Iterator[Beat]:
        x, y, _ = self._things[BALL].world_from_shape[:3, 3]
        there = shift(x, y, 0.045 + _top_of(self._things[BALL], -1))
        return self._visit(block(0.1, 0.1, 0.09), there, shift(0, 0, 0.3) @ there)

    def reach_in(self) -> Iterator[Beat]:
        turn = rigid(rotation_about_z(self._view[0] + self._rng.uniform(0.8, 2.3)))
        arm = turn @ rigid(Rotation.from_euler("y", 1.4).as_matrix(), (0.25, 0, 0.21))
        return self._visit(can(0.07, 0.5), arm, turn @ shift(0.4, 0, 0) @ inverted(turn) @ arm)

    def blank(self) -> Iterator[Beat]:
        self._is_blank = True
        yield from self._during(self._rng.choice([0, 0.6]), lambda *_: None)
        self._is_blank = False

    def come_too_near(self) -> Iterator[Beat]:
        home, target = self._pose, self._things[BOX].world_from_shape[:3, 3]
        yield from self._go(0.8, look_at(target + 0.19 * unit(home[:3, 3] - target), target))
        yield from self._wait(0.2)
        yield from self._go(0.8, home)

    def mask_late(self) -> Iterator[Beat]:
        self._hand = Placed(block(0.06, 0.08, 0.16), shift(self._free[0], self._free[1], 0.2))
        yield from self._during(0.6, lambda *_: None)
        self._has_mask = True
        yield from self._wait(1.2)
        self._hand, self._disturbed = None, self._stamp

    def add_camera(self) -> Iterator[Beat]:
        self._others["fixed"] = orbit(self._view[0] + self._rng.uniform(1.5, 4.7), 0.8, self._rng.uniform(0.6, 1.3))
        return self._during(0, lambda *_: None)


EVENTS: dict[str, Callable[[Script], Iterator[Beat]]] = {
    name: method for name, method in vars(Script).items() if not name.startswith("_")
}


def _top_of(thing: Placed, sign: int = 1) -> float:
    """The height of its top, or with -1 of its bottom."""
    heights = thing.shape.shell @ thing.world_from_shape[2, :3] + thing.world_from_shape[2, 3]
    return float(sign * (sign * heights - thing.shape.distance(thing.shape.shell)).max())


def _between(start: np.ndarray, stop: np.ndarray, pivot: np.ndarray | None = None) -> Path:
    """The poses on the way from one to the other, with the point `pivot` of their frame on a straight line."""
    to_pivot = np.eye(4) if pivot is None else shift(*pivot)
    start, stop = start @ to_pivot, stop @ to_pivot
    turn = Rotation.from_matrix(stop[:3, :3] @ start[:3, :3].T).as_rotvec()

    def path(progress: float) -> np.ndarray:
        rotation = Rotation.from_rotvec(progress * turn).as_matrix() @ start[:3, :3]
        return rigid(rotation, start[:3, 3] + progress * (stop[:3, 3] - start[:3, 3])) @ inverted(to_pivot)

    return path
