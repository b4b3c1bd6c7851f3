"""Which object a grasp planner is given, and its mesh."""

from functools import lru_cache

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.completion.shape import Completion
from ff_ros.geometry.mesh import Mesh, mesh_of_field
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply, rigid, unit
from ff_ros.result import Result, SceneObject

COARSENING = 2  # of the light mesh's cells, for a quarter of the triangles


def choose_target(result: Result, wanted: int, previous: int) -> SceneObject | None:
    """The wanted id if there is one. Else the last target while known, then the best match or the most central."""
    seen = {each.id: each for each in result.objects if each.is_completed}
    if wanted:
        return seen.get(wanted)
    if any(each.id == previous and each.is_completed for each in result.objects + result.hidden):
        return seen.get(previous)
    if result.prompted:
        return max(seen.values(), key=lambda each: each.score, default=None)
    optical_from_world = np.linalg.inv(result.frame.world_from_optical)
    return max(seen.values(), key=lambda each: unit(apply(optical_from_world, each.box.pose[:3, 3]))[2], default=None)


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
