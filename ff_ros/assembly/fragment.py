"""A piece as the user gives it, and the checked sample of it that matching works on."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.assembly.surface.orientation import outward_normals, wound_outwards
from ff_ros.assembly.surface.samples import Scan
from ff_ros.errors import InputError
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import unit

FEWEST_POINTS = 16
_MOST_POINTS = 150_000
_COLORS_SEARCHED = 100_000  # of its points


@dataclass(frozen=True, eq=False)
class Fragment:
    """A cloud, or a mesh if it has faces. Any unit will do, as long as all the pieces share it."""

    name: str
    points: np.ndarray  # (n, 3)
    normals: np.ndarray | None = None  # (n, 3)
    faces: np.ndarray | None = None  # (m, 3)
    colors: np.ndarray | None = None  # (n, 3), uint8
    measured: np.ndarray | None = None  # (n,); points that were only inferred are no evidence of a join
    note: str = ""  # what its reader found odd about it

    @cached_property
    def digest(self) -> str:
        """Tells this scan from another of the same name."""
        return hashlib.sha256(self.points.astype(float).tobytes()).hexdigest()[:16]

    def check(self) -> None:
        points = self.points
        if points.ndim != 2 or points.shape[1] != 3:
            raise InputError(f"its points have shape {points.shape}, not (n, 3)")
        for name, shape in (("normals", points.shape), ("colors", points.shape), ("measured", points.shape[:1])):
            if getattr(self, name) is not None and getattr(self, name).shape != shape:
                raise InputError(f"its {name} have shape {getattr(self, name).shape}, not {shape}")
        if self.faces is not None and (self.faces.ndim != 2 or self.faces.shape[1] != 3 or not self.faces.size):
            raise InputError(f"its faces have shape {self.faces.shape}, not (m, 3)")
        if self.faces is not None and not 0 <= self.faces.min() <= self.faces.max() < len(points):
            raise InputError("its faces refer to vertices that it does not have")

    def sample(self, mesh_points: int, rng: np.random.Generator) -> Scan:
        """Finite points in random order, with outward normals where the given ones can be trusted."""
        self.check()
        points, normals = self._raw_sample(mesh_points, rng)
        distinct = np.sort(np.unique(points @ rng.normal(size=3), return_index=True)[1])
        points, normals = points[distinct], normals[distinct]
        if len(points) < FEWEST_POINTS:
            raise InputError(f"it has {len(points)} distinct, finite, measured points; {FEWEST_POINTS} are needed")
        near = _without_strays(points)
        points, normals = points[near], normals[near]
        with np.errstate(all="ignore"):
            spread = np.linalg.svd(points[:2000] - points[:2000].mean(0), compute_uv=False)
        if not spread[2] > 1e-5 * spread[0]:
            raise InputError("it has no thickness: its points lie in one plane or on one line")
        has_normal = np.isfinite(normals).all(1) & normals.any(1)
        if has_normal.mean() < 0.8 or has_normal.sum() < FEWEST_POINTS:
            return Scan(points, None)
        points, normals = points[has_normal], unit(normals[has_normal])
        # A completed shape's normals are those of its smooth model, which lacks the bumps that tell breaks apart.
        if self.faces is None and self.measured is not None and not self.measured.all():
            return Scan(points, normals, is_partial=True)
        return Scan(points, outward_normals(points, normals))

    def colors_at(self, places: np.ndarray) -> np.ndarray | None:
        """The colours (n, 3) of the points nearest to places (n, 3), if it has any."""
        if self.colors is None:
            return None
        known = at_most(np.flatnonzero(np.isfinite(self.points).all(1)), _COLORS_SEARCHED)
        return self.colors[known[cKDTree(self.points[known], balanced_tree=False).query(places)[1]]]

    def _raw_sample(self, mesh_points: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Finite, measured points in random order, and their normals, which are zero where there are none."""
        usable = np.isfinite(self.points).all(1)
        if self.measured is not None:
            usable &= self.measured.astype(bool)
        if self.faces is not None:
            mesh = Mesh(self.points.astype(float), self.faces[usable[self.faces].all(1)])
            if not mesh.area_vectors.any():
                raise InputError("its faces have no area")
            points, normals = wound_outwards(mesh).sample(mesh_points, int(rng.integers(2**31)))
            chosen = rng.permutation(mesh_points)
            return points[chosen], normals[chosen]
        chosen = rng.permutation(np.flatnonzero(usable))[:_MOST_POINTS]
        points = self.points[chosen].astype(float)
        if self.normals is None:
            return points, np.zeros_like(points)
        return points, self.normals[chosen].astype(float)


def _without_strays(points: np.ndarray) -> np.ndarray:
    """A few wild returns would otherwise stretch the piece's grid."""
    distances = np.abs(points - np.median(points[:2000], axis=0)).max(1)
    return distances <= 4 * np.quantile(distances[:2000], 0.9)
