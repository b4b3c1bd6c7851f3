"""A fragment's surface, and finding one such surface in another."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from ff_ros.assembly.fragment import FEWEST_POINTS, Fragment
from ff_ros.assembly.search.voting import match_point_pairs
from ff_ros.assembly.surface.density import area_and_spacing, poisson_disk
from ff_ros.assembly.surface.normals import fit_normals
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply, rigid, rotation_of, unit

_MOST_POINTS = 6000
_PROBES = 500
_ICP_REACHES = (5.0, 4.0, 3.0, 2.0, 2.0, 1.5, 1.5, 1.5)  # spacings, a step each
_ON_SURFACE, _BESIDE = 0.7, 2.0  # spacings from a measured point: along its normal, and in all
_INFERRED_ERROR = 2.5  # an inferred surface is this many times less exact than a measured one
_SAME_WAY = 0.5  # the cosine between two normals
_KEYS, _VOTERS, _REFINED = 400, 60, 5


class ShapeFit(NamedTuple):
    pose: np.ndarray  # the view's frame from the model's
    explained: float  # the fraction of the view's measured points that lie on the model
    confirmed: float  # the same, on what was measured of the model
    covered: float  # the area of those, over the model's measured area


class PieceShape:
    """A model of a piece, or a view of it."""

    def __init__(self, fragment: Fragment) -> None:
        self.fragment = fragment
        self._kept = at_most(np.arange(len(fragment.points)), _MOST_POINTS)
        self.points = fragment.points[self._kept]
        self.measured = np.ones(len(self._kept), bool) if fragment.measured is None else fragment.measured[self._kept]
        self.is_usable = self.measured.sum() >= FEWEST_POINTS and self.spacing > 0

    @cached_property
    def spacing(self) -> float:
        return area_and_spacing(self.points)[1]

    @cached_property
    def measured_area(self) -> float:
        return area_and_spacing(self.points[self.measured])[0]

    @cached_property
    def normals(self) -> np.ndarray:
        given = self.fragment.normals
        if given is None or not np.isfinite(given).all():
            return fit_normals(self.points, self.spacing).normals
        return unit(given[self._kept])

    @cached_property
    def probes(self) -> np.ndarray:
        """(n, 6): some of its measured points, with their normals."""
        return at_most(np.hstack([self.points, self.normals])[self.measured], _PROBES)

    @cached_property
    def _tree(self) -> cKDTree:
        """Normals count in its distances, so that a thin wall's far side is not the nearest."""
        return cKDTree(np.hstack([self.points, self.spacing * self.normals]), balanced_tree=False)

    def misfit(self, one: np.ndarray, other: np.ndarray) -> float:
        """How far its points move, on average, between two poses."""
        points = at_most(self.points, _PROBES)
        return float(np.linalg.norm(apply(one, points) - apply(other, points), axis=1).mean())

    def lies_under(self, probes: np.ndarray, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Flags for the probes (n, 6) that lie on it when it has this pose, and for those on its measured part."""
        _, nearest, gaps, distances = self._pair(probes, pose, _BESIDE * _INFERRED_ERROR)
        slack = self.spacing * np.where(self.measured[nearest], 1, _INFERRED_ERROR)
        is_on = (np.abs(gaps) < _ON_SURFACE * slack) & (distances < _BESIDE * slack)
        return is_on, is_on & self.measured[nearest]

    def fit(self, view: "PieceShape", pose: np.ndarray, among: np.ndarray | slice = slice(None)) -> ShapeFit:
        """Point-to-plane ICP from `pose`, on the view's probes or those `among` them."""
        probes = view.probes[among]
        for reach in _ICP_REACHES:
            points, nearest, gaps, distances = self._pair(probes, pose, reach)
            weights = np.isfinite(distances) * np.where(self.measured[nearest], 1, 1 / _INFERRED_ERROR)
            weights /= 1 + np.square(gaps / (0.3 * reach * self.spacing))
            normals = self.normals[nearest]
            rows = np.hstack([np.cross(points, normals), normals]) * weights[:, None]
            twist = np.linalg.lstsq(rows, gaps * weights, rcond=1e-3)[0]
            pose = pose @ rigid(rotation_of(twist[:3]), twist[3:])
        explained, confirmed = (flags.sum() / len(view.probes) for flags in self.lies_under(probes, pose))
        return ShapeFit(pose, explained, confirmed, confirmed * view.measured_area / self.measured_area)

    def copied_pose(self, view: "PieceShape") -> np.ndarray | None:
        """Its pose, if the view is its very points in their order, as a tracker that moves a shape gives them."""
        if not np.array_equal(view.measured, self.measured):
            return None
        own, seen = self.points.mean(0), view.points.mean(0)
        rotation = Rotation.align_vectors(view.points - seen, self.points - own)[0].as_matrix()
        pose = rigid(rotation, seen - rotation @ own)
        return pose if np.abs(apply(pose, self.points) - view.points).max() < 0.01 * self.spacing else None

    def searched_fits(self, view: "PieceShape") -> list[ShapeFit]:
        """From no guess at all."""
        step = max(float(np.sqrt(self.measured_area / _KEYS)), self.spacing)
        (poses,) = match_point_pairs(self._keys(step), step, [view._keys(step)], _VOTERS)
        poses = np.linalg.inv(poses)
        support = [sum(flags.sum() for flags in self.lies_under(view.probes[::5], pose)) for pose in poses]
        return [self.fit(view, pose) for pose in poses[np.argsort(support)[::-1][:_REFINED]]]

    def _keys(self, step: float) -> np.ndarray:
        order = np.random.default_rng(0).permutation(np.flatnonzero(self.measured))
        kept = order[poisson_disk(self.points[order], self.normals[order], 0.8 * step)[0][: 3 * _KEYS]]
        rows = [self.points[kept], self.normals[kept], self.normals[kept], np.ones((len(kept), 2))]
        return np.hstack(rows).astype(np.float32)

    def _pair(self, probes: np.ndarray, pose: np.ndarray, reach: float) -> tuple[np.ndarray, ...]:
        """The probes' points in its frame, its nearest point to each, their gaps, and their distances or infinity."""
        points, normals = apply(np.linalg.inv(pose), probes[:, :3]), probes[:, 3:] @ pose[:3, :3]
        found = self._tree.query(
            np.hstack([points, self.spacing * normals]), distance_upper_bound=(reach + 1) * self.spacing
        )
        nearest = found[1] % len(self.points)
        offsets = points - self.points[nearest]
        is_paired = np.isfinite(found[0]) & (np.einsum("nc,nc->n", normals, self.normals[nearest]) > _SAME_WAY)
        distances = np.where(is_paired, np.linalg.norm(offsets, axis=1), np.inf)
        return points, nearest, np.einsum("nc,nc->n", offsets, self.normals[nearest]), distances
