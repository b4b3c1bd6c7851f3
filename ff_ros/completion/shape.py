"""A finished shape, and the same shape put in a pose. Meshes are made only when they are asked for."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

import numpy as np

from ff_ros.completion.cloud import Cloud, Surface
from ff_ros.completion.solid import Solid
from ff_ros.completion.surface import mesh_of
from ff_ros.completion.symmetry import pose_covariance
from ff_ros.geometry.box import Box
from ff_ros.geometry.mesh import Mesh

_versions = count(1)


@dataclass(frozen=True, eq=False)
class Completion:
    """In its object's own frame."""

    solids: list[Solid]  # the best guess, which is never empty, then the samples
    surface: Surface
    cloud: Cloud
    box: Box
    version: int = field(default_factory=lambda: next(_versions))

    @cached_property
    def mesh(self) -> Mesh:
        mesh = mesh_of(self.solids[0])
        assert mesh is not None
        return mesh

    @cached_property
    def samples(self) -> tuple[Mesh, ...]:
        return tuple(mesh_of(solid) or self.mesh for solid in self.solids[1:])

    @cached_property
    def covariance(self) -> np.ndarray:
        return pose_covariance(self.surface.points, self.surface.normals, self.box.pose[:3, 3])


@dataclass(frozen=True, eq=False)
class PosedShape:
    completion: Completion
    pose: np.ndarray  # from the object's own frame

    @property
    def is_completed(self) -> bool:
        return self.completion.solids[0].is_completed

    @cached_property
    def mesh(self) -> Mesh:
        return self.completion.mesh.transformed(self.pose)

    @cached_property
    def samples(self) -> tuple[Mesh, ...]:
        return tuple(sample.transformed(self.pose) for sample in self.completion.samples)

    @cached_property
    def cloud(self) -> Cloud:
        return self.completion.cloud.transformed(self.pose)

    @cached_property
    def box(self) -> Box:
        return self.completion.box.transformed(self.pose)

    @cached_property
    def covariance(self) -> np.ndarray:
        turn = np.kron(np.eye(2), self.pose[:3, :3])
        return turn @ self.completion.covariance @ turn.T
