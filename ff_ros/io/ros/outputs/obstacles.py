"""Our world as a motion planner's obstacles."""

from collections import Counter
from dataclasses import dataclass
from itertools import product

import numpy as np

from ff_ros.geometry.box import Box
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.transforms import apply
from ff_ros.grasping.collision import collision_mesh
from ff_ros.result import Result, SceneObject

UNIT_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))


@dataclass(frozen=True)
class Obstacle:
    box: Box
    mesh: Mesh | None = None  # in the box's frame; without one, the box itself is the shape
    in_sight: bool = True

    @property
    def corners(self) -> np.ndarray:
        return apply(self.box.pose, UNIT_CORNERS * self.box.size)


class Obstacles:
    """Names each thing in a result. An object keeps the very same mesh for as long as its shape does not change."""

    def __init__(self) -> None:
        self._main_support: int | None = None

    def of(self, result: Result, padding: float) -> dict[str, Obstacle]:
        """All that is known, in sight or not. `padding` is in metres."""
        known, seen = result.objects + result.hidden, {found.id for found in result.objects}
        obstacles = {
            f"object_{found.id}": Obstacle(found.box, collision_mesh(found, padding), found.id in seen)
            for found in known
        }

        slabs = {support.id: support.slab for support in result.supports}
        self._main_support = _busiest(slabs, known, self._main_support)
        for key, slab in slabs.items():
            obstacles["support" if key == self._main_support else f"support_{key}"] = Obstacle(slab)
        return obstacles | {f"unknown_{box.id}": Obstacle(box) for box in result.unknown}


def _busiest(slabs: dict[int, Box], objects: list[SceneObject], previous: int | None) -> int | None:
    """The slab that is nearest to the most objects. It does not depend on where the camera looks, so its name lasts."""
    if not slabs:
        return None

    def distance(slab: Box, point: np.ndarray) -> float:
        return float(np.linalg.norm(np.maximum(np.abs(apply(np.linalg.inv(slab.pose), point)) - slab.size / 2, 0)))

    votes = Counter(min(slabs, key=lambda key: distance(slabs[key], found.box.pose[:3, 3])) for found in objects)
    return max(slabs, key=lambda key: (votes[key], key == previous))
