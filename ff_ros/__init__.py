"""Whole shapes from a depth camera, and broken objects reassembled. docs/python.md describes these names."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ff_ros.errors import InputError
    from ff_ros.geometry.camera import Camera
    from ff_ros.geometry.frame import Frame
    from ff_ros.geometry.imaging.cloud_frame import frame_from_cloud
    from ff_ros.grasping import GRIPPERS, Grasp, Gripper, Placement, SuctionCup, plan_grasps, plan_placements
    from ff_ros.io.files.frames import read_frame
    from ff_ros.pipeline import Pipeline
    from ff_ros.result import Result, SceneObject

# By default torch's idle threads spin, on the cores that a busy neighbour leaves to the one that they wait for.
# If they sleep at once, to wake them for each layer costs all that they gain. OpenMP reads this when torch is loaded.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.update(OMP_WAIT_POLICY="PASSIVE", GOMP_SPINCOUNT=os.environ.get("GOMP_SPINCOUNT", "700"))

__all__ = [
    "GRIPPERS",
    "Camera",
    "Frame",
    "Grasp",
    "Gripper",
    "InputError",
    "Pipeline",
    "Placement",
    "Result",
    "SceneObject",
    "SuctionCup",
    "frame_from_cloud",
    "plan_grasps",
    "plan_placements",
    "read_frame",
]

# Imported on first use: torch takes a second to load, and `ff_ros --help` does not need it.
_HOMES = {
    "GRIPPERS": "grasping",
    "Camera": "geometry.camera",
    "Frame": "geometry.frame",
    "Grasp": "grasping",
    "Gripper": "grasping",
    "InputError": "errors",
    "Pipeline": "pipeline",
    "Placement": "grasping",
    "Result": "result",
    "SceneObject": "result",
    "SuctionCup": "grasping",
    "frame_from_cloud": "geometry.imaging.cloud_frame",
    "plan_grasps": "grasping",
    "plan_placements": "grasping",
    "read_frame": "io.files.frames",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ff_ros' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ff_ros.{_HOMES[name]}"), name)
