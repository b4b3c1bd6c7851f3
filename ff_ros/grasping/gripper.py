"""A parallel gripper or a suction cup, as boxes.

In a grasp's frame the origin is midway between the fingertips, z is the direction of approach, and the fingers close
along y. So the whole hand lies at negative z. A cup's origin is the centre of its lip.
"""

import re
from dataclasses import dataclass, replace

import numpy as np

from ff_ros.errors import InputError
from ff_ros.geometry.box import Box
from ff_ros.geometry.transforms import rigid

Size = tuple[float, float, float]  # along x, y and z of a grasp, in metres

LARGEST_M = 1.0  # a larger size was given in millimetres
WRIST = (0.09, 0.09, 0.1)


@dataclass(frozen=True)
class Gripper:
    opening: float  # between the open fingers
    finger: Size  # from the palm to the tip
    palm: Size
    wrist: Size = WRIST  # the end of the arm, behind the palm
    knuckle: Size | None = None  # the root of a finger, where that is thicker than its tip
    model: str = ""  # a preset's name, which says how it is mounted
    linkage: Size | None = None  # what stands into the corner between the palm and each open finger

    def __post_init__(self) -> None:
        names = ("finger", "palm", "wrist", "knuckle", "linkage")
        sizes = {name: size for name in names if (size := getattr(self, name)) is not None}
        lengths = [self.opening, *(length for size in sizes.values() for length in size)]
        if any(len(size) != 3 for size in sizes.values()) or not all(0 < length < LARGEST_M for length in lengths):
            raise InputError(f"a gripper needs an opening and three sides for each box, in metres, not {self}")
        for name, size in sizes.items():  # lists and arrays would not be hashable
            object.__setattr__(self, name, tuple(map(float, size)))

    @property
    def gap(self) -> Size:
        """Between the open fingers: half its x, half its y, and its z."""
        return self.finger[0] / 2, self.opening / 2, self.finger[2]

    def finger_boxes(self, side: int, width: float) -> list[Box]:
        """The finger at +y or -y, as `side` is 1 or -1, with the fingers `width` apart."""
        sizes = [self.finger] if self.knuckle is None else [self.finger, self.knuckle]
        return [_box(size, side * (width + size[1]) / 2, -self.finger[2] + size[2] / 2) for size in sizes]

    def body_boxes(self) -> list[Box]:
        """All but the fingers."""
        palm_z = -self.finger[2] - self.palm[2] / 2
        boxes = [_box(self.palm, 0, palm_z), _box(self.wrist, 0, palm_z - (self.palm[2] + self.wrist[2]) / 2)]
        if self.linkage is not None:
            y, z = (self.opening - self.linkage[1]) / 2, self.linkage[2] / 2 - self.finger[2]
            boxes += [_box(self.linkage, y, z), _box(self.linkage, -y, z)]
        return boxes

    def boxes(self, width: float | None = None) -> list[Box]:
        """The whole hand in a grasp's frame, with the fingers `width` apart, or open."""
        width = self.opening if width is None else width
        return [*self.finger_boxes(1, width), *self.finger_boxes(-1, width), *self.body_boxes()]


@dataclass(frozen=True)
class SuctionCup:
    diameter: float
    length: float = 0.15  # from the lip to the wrist. The stem is no thicker than the cup
    wrist: Size = WRIST

    gap = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        if len(self.wrist) != 3 or not all(0 < size < LARGEST_M for size in (self.diameter, self.length, *self.wrist)):
            raise InputError(f"a suction cup needs a diameter, a length and a wrist's sides, in metres, not {self}")
        object.__setattr__(self, "wrist", tuple(map(float, self.wrist)))

    def boxes(self, width: float | None = None) -> list[Box]:
        """The cup on its stem, and the wrist. Nothing opens, so `width` has no effect."""
        stem = _box((self.diameter, self.diameter, self.length), 0, -self.length / 2)
        return [stem, _box(self.wrist, 0, -self.length - self.wrist[2] / 2)]


Tool = Gripper | SuctionCup


def _box(size: Size, y: float, z: float) -> Box:
    return Box(rigid(np.eye(3), (0, y, z)), np.array(size, float))


# Boxes around the collision shapes of franka_description, and of ros2_robotiq_gripper's robotiq_description.
GRIPPERS = {
    "franka_hand": Gripper(0.08, (0.0175, 0.0152, 0.047), (0.064, 0.208, 0.092), knuckle=(0.022, 0.026, 0.028)),
    "robotiq_2f_85": Gripper(
        0.085, (0.027, 0.021, 0.059), (0.075, 0.153, 0.104), knuckle=(0.036, 0.034, 0.03), linkage=(0.036, 0.013, 0.015)
    ),
}
GRIPPERS = {name: replace(gripper, model=name) for name, gripper in GRIPPERS.items()}


def gripper_of(text: str) -> Tool:
    """From the `gripper` setting. docs/grasping.md gives its forms."""
    description, has_wrist, wrist = (part.strip() for part in text.partition("wrist"))
    try:
        tool = _tool_of(description)
        x, y, z = _sizes(wrist) if has_wrist else WRIST
    except InputError:
        raise
    except ValueError:
        raise InputError(
            f"gripper must be {' or '.join(GRIPPERS)}, `suction DIAMETER [LENGTH]`, or seven sizes in metres: the"
            f" opening, then x y z of a finger and of the palm. `wrist X Y Z` may follow; not {text!r}"
        ) from None
    return replace(tool, wrist=(x, y, z))


def fingers_of(text: str) -> Gripper:
    """As `gripper_of`, for work that a cup cannot do."""
    if not isinstance(tool := gripper_of(text), Gripper):
        raise InputError(f"this needs a gripper with fingers, not {text!r}")
    return tool


def _tool_of(text: str) -> Tool:
    if text in GRIPPERS:
        return GRIPPERS[text]
    if text.startswith("suction"):
        sizes = _sizes(text.removeprefix("suction"))
        diameter, length = sizes if len(sizes) > 1 else (sizes[0], SuctionCup.length)
        return SuctionCup(diameter, length)
    opening, fx, fy, fz, px, py, pz = _sizes(text)
    return Gripper(opening, (fx, fy, fz), (px, py, pz))


def _sizes(text: str) -> list[float]:
    return [float(word) for word in re.split(r"[\s,]+", text.strip("[] "))]
