"""Triangle meshes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from skimage.measure import marching_cubes

from ff_ros.geometry.transforms import apply, unit

# A field's value of zero would put several vertices on one spot, and readers that weld them would tear the mesh.
MARGIN = 0.01


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: np.ndarray  # (n, 3)
    faces: np.ndarray  # (m, 3), anticlockwise from outside

    def transformed(self, target_from_source: np.ndarray) -> "Mesh":
        return Mesh(apply(target_from_source, self.vertices), self.faces)

    @cached_property
    def area_vectors(self) -> np.ndarray:
        """Each face's outward normal times its area."""
        a, b, c = (self.vertices.take(corner, axis=0) for corner in self.faces.T)
        return np.cross(b - a, c - a) / 2

    def area(self) -> float:
        return float(np.linalg.norm(self.area_vectors, axis=1).sum())

    def sample(self, count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Points spread evenly by area, and their normals."""
        rng, vectors = np.random.default_rng(seed), self.area_vectors
        area = np.linalg.norm(vectors, axis=1).cumsum()
        chosen = np.searchsorted(area, (np.arange(count) + 0.5) / count * area[-1])
        weights = rng.dirichlet(np.ones(3), count)
        return np.einsum("nk,nkc->nc", weights, self.vertices[self.faces[chosen]]), unit(vectors[chosen])


def mesh_of_field(field: np.ndarray) -> Mesh:
    """The closed surface around the positive part of a field, in index coordinates."""
    field = np.where(field > 0, np.maximum(field, MARGIN), np.minimum(field, -MARGIN))
    vertices, faces = marching_cubes(np.pad(field, 1, constant_values=-1), 0.0, gradient_direction="ascent")[:2]
    return Mesh(vertices - 1, faces)
