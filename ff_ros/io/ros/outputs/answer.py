"""One frame's answer: all that the output topics and `~/trigger` are made from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ff_ros.geometry.transforms import to_xyzw
from ff_ros.grasping import Grasp, Gripper, plan_grasps
from ff_ros.io.ros.outputs.tables import objects_table
from ff_ros.result import Result, SceneObject

DECIMALS = 5  # in JSON: a hundredth of a millimetre


@dataclass(frozen=True)
class Answer:
    result: Result
    target: SceneObject | None
    header: Any  # of the results
    sensor_header: Any
    ray_origin: tuple[str, np.ndarray] | None = None  # see Bundle
    prefix: str = ""  # of the objects' TF frames
    gripper: Gripper | None = None

    @property
    def objects(self) -> list[SceneObject]:
        return self.result.objects

    @cached_property
    def table(self) -> np.ndarray:
        return objects_table(self.objects, self.result.frame.color is not None)

    @cached_property
    def grasps(self) -> list[Grasp]:
        """On the target, best first."""
        return plan_grasps(self.result, self.gripper, self.target.id) if self.gripper and self.target else []

    def withdrawn(self) -> "Answer":
        """With the same header, and nothing in sight. The objects count as hidden, since none was seen to go."""
        result = self.result
        blind = replace(result.frame, depth=np.zeros_like(result.frame.depth))
        hidden, no_ids = result.hidden + result.objects, np.zeros_like(result.id_image)
        nothing = replace(result, frame=blind, objects=[], hidden=hidden, unknown=[], id_image=no_ids)
        return replace(self, result=nothing, target=None)

    def summary(self, notes: Sequence[str]) -> dict[str, Any]:
        """The JSON of `~/trigger`. docs/topics.md describes it."""
        return {
            "objects": [each.id for each in self.objects],
            "target": self.target.id if self.target else None,
            "stamp": [self.header.stamp.sec, self.header.stamp.nanosec],
            "frame_id": self.header.frame_id,
            "detections": [_described(each) for each in self.objects],
            "notes": list(notes),
        }


def _described(found: SceneObject) -> dict[str, Any]:
    def rounded(values: np.ndarray) -> list[float]:
        return np.round(np.asarray(values, float), DECIMALS).tolist()

    return {
        "id": found.id,
        "label": found.label,
        "score": round(float(found.score), DECIMALS),
        "completed": found.is_completed,
        "pose": {"position": rounded(found.box.pose[:3, 3]), "orientation": rounded(to_xyzw(found.box.pose))},
        "size": rounded(found.box.size),
        "rests_on": found.rests_on or None,
        "velocity": {"linear": rounded(found.velocity[:3]), "angular": rounded(found.velocity[3:])},
    }
