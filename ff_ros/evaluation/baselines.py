"""What a robot has without completion."""

import numpy as np
from scipy.spatial import ConvexHull

from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import at_most
from ff_ros.result import SceneObject

SURFACE_POINTS = 20_000


def hull(seen: np.ndarray, support: Plane | None) -> Mesh:
    """The convex hull of the measured points and their footprint on the support."""
    if support is not None:
        seen = np.concatenate([seen, support.feet(seen)])
    convex = ConvexHull(np.resize(seen, (max(len(seen), 4), 3)), qhull_options="QJ")  # joggled, so flat sets work too
    outward = (Mesh(convex.points, convex.simplices).area_vectors * convex.equations[:, :3]).sum(1) > 0
    return Mesh(convex.points, np.where(outward[:, None], convex.simplices, convex.simplices[:, ::-1]))


def surfaces_by_method(found: SceneObject, support: Plane | None) -> dict[str, np.ndarray]:
    seen = found.cloud.points[found.cloud.measured]
    return {
        "completed": found.mesh.sample(SURFACE_POINTS)[0],
        "observed": seen,
        "hull": hull(at_most(seen, 4000), support).sample(SURFACE_POINTS)[0],
    }
