"""From a grasp to the frames and joints of a real gripper's description."""

from typing import NamedTuple

import numpy as np

from ff_ros.geometry.transforms import rigid, rotation_about_z, shift
from ff_ros.grasping.gripper import Gripper, Tool

FRANKA_LENGTH_M = 0.113  # from the origin of its `hand` link to the fingers' ends
ROBOTIQ_OPEN_LENGTH_M = 0.149
ROBOTIQ_LEVER = complex(0.03716, 0.04342)  # from a knuckle's joint to a fingertip's while open: outward, and forward


class Mounting(NamedTuple):
    grasp_from_link: np.ndarray  # of the description's root link. Without a preset, that is the grasp's own frame
    joint: str  # the one that is driven
    position: float  # of that joint


def mounting(gripper: Tool, width: float) -> Mounting:
    """With the fingers `width` apart."""
    if not isinstance(gripper, Gripper) or not gripper.model:
        return Mounting(np.eye(4), "", width / 2)
    if gripper.model == "franka_hand":
        return Mounting(shift(0, 0, -FRANKA_LENGTH_M), "panda_finger_joint1", width / 2)
    # The 2F-85's fingers swing on levers, so they advance as they close. They do so along the link's x.
    angle = np.arccos((ROBOTIQ_LEVER.real - (gripper.opening - width) / 2) / abs(ROBOTIQ_LEVER))
    length = ROBOTIQ_OPEN_LENGTH_M + abs(ROBOTIQ_LEVER) * np.sin(angle) - ROBOTIQ_LEVER.imag
    link = rigid(rotation_about_z(np.pi / 2), (0, 0, -length))
    return Mounting(link, "robotiq_85_left_knuckle_joint", max(float(angle - np.angle(ROBOTIQ_LEVER)), 0.0))
