"""Grasps and placements, on completed shapes. docs/grasping.md describes the methods."""

from ff_ros.grasping.grasp import Grasp
from ff_ros.grasping.gripper import GRIPPERS, Gripper, SuctionCup, Tool, fingers_of, gripper_of
from ff_ros.grasping.picks import Picks, plan_grasps
from ff_ros.grasping.placing.planner import Placement, plan_placements

__all__ = [
    "GRIPPERS",
    "Grasp",
    "Gripper",
    "Picks",
    "Placement",
    "SuctionCup",
    "Tool",
    "fingers_of",
    "gripper_of",
    "plan_grasps",
    "plan_placements",
]
