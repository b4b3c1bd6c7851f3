"""Which object a grasp planner is given, and its mesh."""

from functools import lru_cache

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.completion.shape import Completion
from ff_ros.geometry.mesh import Mesh, mesh_of_field
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import rigid
from ff_ros.grasping import Picks
from ff_ros.grasping.picks import Search
from ff_ros.result import SceneObject

COARSENING = 2  # of the light mesh's cells, for a quarter of the triangles


def choose_target(picks: Picks, wanted: int, previous: int) -> SceneObject | None:
    """The wanted id if there is one, and else the best thing to pick next."""
    if wanted:
        return next((found for found in picks.result.objects if found.id == wanted and found.is_completed), None)
    return picks.next_target(previous)


class Targets:
    """Remembers the last target and the grasps that were found, from one result to the next."""

    def __init__(self) -> None:
        self._previous = 0
        self.searches: dict[int, Search] = {}

    def choose(self, picks: Picks, wanted: int) -> SceneObject | None:
        target = choose_target(picks, wanted, self._previous)
        self._previous = target.id if target else self._previous
        return target


def light_mesh(found: SceneObject) -> Mesh:
    """Closed, with fewer triangles than `found.mesh`, unless that would lose a thin wall or a handle."""
    return _light_mesh(found.shape.completion).transformed(found.shape.pose)


@lru_cache(maxsize=1)
def _light_mesh(completion: Completion) -> Mesh:
    solid, fine = completion.solids[0], completion.mesh
    field = solid.field[::COARSENING, ::COARSENING, ::COARSENING]
    if not (field > 0).any():
        return fine
    coarse = mesh_of_field(field).transformed(solid.world_from_index @ rigid(COARSENING * np.eye(3)))
    gaps = cKDTree(coarse.vertices).query(at_most(fine.vertices, 3000))[0]
    return coarse if gaps.max() < COARSENING * solid.cell else fine
