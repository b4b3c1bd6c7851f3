"""One memory of all that is no object, shared by all cameras: a surfel for each centimetre cube that was seen occupied.

A cell goes when a camera sees that it is empty, or an object's, or the robot's. Supports and unknown regions are sets
of cells, so they need no rules of their own for going away.
"""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from ff_ros.geometry.box import Box, upright_box
from ff_ros.geometry.neighbours import nearest_among
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import at_most, fraction_of, thin
from ff_ros.geometry.transforms import apply, inverted, shift
from ff_ros.world.likelihood import MISFIT
from ff_ros.world.snapshot import BACKGROUND, ROBOT, Snapshot
from ff_ros.world.surfels import NO_SURFELS, PROBES, Surfels, concatenated
from ff_ros.world.surroundings.holes import NARROWEST_M
from ff_ros.world.surroundings.planes import CONTACT_M, LEVEL, NEARBY_M, SeenSupport

CELL_M = 0.01
MOST_CELLS = 150_000  # beyond them, the farthest are forgotten
SLAB_THICKNESS_M = 0.02
SLAB_REACH_M = 0.3  # beyond the objects: the whole floor or table would also hold the robot's base
UNKNOWN_HEIGHT_M = 0.2


@dataclass(frozen=True, eq=False)
class Support:
    id: int
    plane: Plane
    slab: Box  # the part that was seen near objects, with its top in the plane


@dataclass(frozen=True, eq=False)
class UnknownRegion(Box):
    id: int


@dataclass
class _Region:
    """A flat set of cells, in the space's own frame."""

    plane: Plane
    top: Box | None = None  # around the cells, with no height
    fitted: int = 0  # cells, when that was fitted
    most: int = 0


class Space:
    def __init__(self) -> None:
        self.pose = np.eye(4)  # world_from_space
        self._cells = NO_SURFELS
        self._owners = np.zeros(0, int)  # a support's id, an unknown region's negated, or 0
        self._regions: dict[int, _Region] = {}
        self._support_ids, self._unknown_ids = count(1), count(-1, -1)

    def sample(self, count: int) -> Surfels:
        """Of all that was measured, in the world."""
        return self._cells[at_most(np.flatnonzero(self._owners >= 0), count)].transformed(self.pose)

    @property
    def clutter(self) -> np.ndarray:
        """The points (n, 3) of that which are no support's: walls, bins, and things that were left out."""
        return apply(self.pose, self._cells.points.compress(self._owners == 0, axis=0))

    @property
    def supports(self) -> list[Support]:
        return [
            Support(key, region.plane.transformed(self.pose), self._box(region.top, -SLAB_THICKNESS_M))
            for key, region in self._regions.items()
            if key > 0 and region.top
        ]

    @property
    def unknown(self) -> list[UnknownRegion]:
        tops = {-key: region.top for key, region in self._regions.items() if key < 0 and region.top}
        return [UnknownRegion(**vars(self._box(top, UNKNOWN_HEIGHT_M)), id=key) for key, top in tops.items()]

    def _box(self, top: Box, height: float) -> Box:
        return Box(self.pose @ top.pose @ shift(0, 0, height / 2), np.append(top.size[:2], abs(height)))

    def update(
        self,
        snapshot: Snapshot,
        background: Surfels,
        supports: list[SeenSupport],
        holes: list[tuple[Plane, np.ndarray]],
    ) -> None:
        """All are in the world. The snapshot's masks are the objects that are published."""
        space_from_world = inverted(self.pose)
        snapshot = replace(snapshot, image=snapshot.image.transformed(space_from_world))
        in_view = self._forget(snapshot)
        self._add(background.transformed(space_from_world), 0, in_view)
        for seen in supports:
            anchors = apply(space_from_world, at_most(seen.anchors, PROBES // 5))
            self._add_support(seen.plane.transformed(space_from_world), anchors, bool(seen.labels), snapshot)
        for plane, foot in holes:
            self._add_hole(plane.transformed(space_from_world), apply(space_from_world, foot))
        if len(self._owners) > MOST_CELLS:
            distances = np.linalg.norm(self._cells.points - snapshot.image.eye, axis=1)
            self._keep((distances < np.quantile(distances, 1 - MISFIT)) | (self._owners != 0))
        self._fit_regions()

    def clear_under(self, feet: np.ndarray) -> None:
        """Where an object stands, on these points (n, 3) in the world, no unknown thing does."""
        is_under = self._owners < 0
        is_under[is_under] = nearest_among(feet, apply(self.pose, self._cells.points[is_under]))[0] < CELL_M
        self._keep(~is_under)

    def _forget(self, snapshot: Snapshot) -> np.ndarray:
        """Returns which of the cells that are left are in view."""
        lookup = snapshot.image.look_up(self._cells.points, snapshot.slack)
        labels = snapshot.labels[lookup.pixels]
        is_taken = (labels > BACKGROUND) | (labels == ROBOT)
        # Whatever stands in a hole has its foot there, so only measuring that place clears it.
        gone = lookup.seen_through | lookup.on_surface & np.where(self._owners < 0, labels != ROBOT, is_taken)
        if gone.any():
            self._keep(~gone)
        return lookup.in_view[~gone] & (self._owners >= 0)

    def _keep(self, chosen: np.ndarray) -> None:
        self._cells, self._owners = self._cells[chosen], self._owners[chosen]

    def _add(self, surfels: Surfels, owner: int, rivals: np.ndarray) -> None:
        """Those that share no cube with the cells `rivals`."""
        old = self._cells.points.compress(rivals, axis=0)
        first = thin(np.concatenate([old, surfels.points]), CELL_M)
        if len(new := first[first >= len(old)] - len(old)):
            self._cells = concatenated([self._cells, surfels[new]])
            self._owners = np.append(self._owners, np.full(len(new), owner))

    def _region_at(self, plane: Plane, points: np.ndarray, sign: int, margin: float) -> int | None:
        """The support (1) or unknown region (-1) in that plane that reaches within `margin` of the points."""
        foot = plane.feet(points)
        for key, region in self._regions.items():
            if key * sign > 0 and region.top and region.plane.normal @ plane.normal > LEVEL:
                reach = region.top.size + 2 * np.array([margin, margin, CONTACT_M + CELL_M])
                if Box(region.top.pose, reach).contains(foot).any():
                    return key
        return None

    def _add_support(self, plane: Plane, anchors: np.ndarray, has_objects: bool, snapshot: Snapshot) -> None:
        """Only objects make a support grow, or make one of the floor, which the robot may stand on."""
        heights = np.abs(plane.height(self._cells.points))
        chosen = np.flatnonzero((heights < CONTACT_M) & (self._owners == 0))
        chosen = chosen[self._cells.normals[chosen] @ plane.normal > LEVEL**3]
        chosen = chosen[nearest_among(anchors, self._cells.points[chosen])[0] < SLAB_REACH_M]
        near = np.concatenate([anchors, at_most(self._cells.points[chosen], PROBES)])
        key = self._region_at(plane, near, 1, NEARBY_M)
        levels = [region.plane for other, region in self._regions.items() if other > 0]
        is_floor = bool(levels) and all(level.height(anchors[0]) < -NEARBY_M for level in levels)
        if not has_objects and (key is not None or is_floor):
            return
        if key is None:
            key = next(self._support_ids)
            self._regions[key] = _Region(plane)
        region = self._regions[key]
        foot = plane.feet(anchors)
        if fraction_of(np.abs(region.plane.height(foot)) > snapshot.image.tolerance_at(foot) / 2) > 0.5:
            region.plane, region.fitted = plane, 0
        self._owners[chosen] = key
        self._cells.normals[chosen] = plane.normal

    def _add_hole(self, plane: Plane, foot: np.ndarray) -> None:
        key = self._region_at(plane, foot, -1, CELL_M)
        if key is None:
            key = next(self._unknown_ids)
            self._regions[key] = _Region(plane)
        self._add(Surfels(foot, np.tile(plane.normal, (len(foot), 1))), key, self._owners == key)

    def _fit_regions(self) -> None:
        for key, region in list(self._regions.items()):
            own = self._owners == key
            cells = int(np.count_nonzero(own))
            region.most = max(region.most, cells)
            if cells * CELL_M**2 < NARROWEST_M**2 or (key > 0 and cells < region.most / 2):
                # What is left of a support that has mostly gone is still an obstacle, but no longer a slab.
                del self._regions[key]
                self._owners[own] = 0
                self._keep(~own | (key > 0))
            elif abs(cells - region.fitted) > MISFIT / 2 * region.fitted:
                points = self._cells.points[own]
                flat = region.plane.feet(points)
                top = upright_box(flat, region.plane.normal, region.top)
                top = Box(top.pose, top.size + np.array([CELL_M, CELL_M, 0]))
                if not (region.top and region.fitted and _is_alike(top, region.top)):  # else MoveIt is sent each jitter
                    region.top = top
                region.fitted = cells


def _is_alike(first: Box, second: Box) -> bool:
    return np.allclose(first.size, second.size, atol=2 * CELL_M) and np.allclose(first.pose, second.pose, atol=CELL_M)
