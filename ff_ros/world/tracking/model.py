"""An object's measured surface: its views, in its own frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ff_ros.geometry.box import Box, upright_box
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import at_most, bounds, fraction_of, thin
from ff_ros.geometry.transforms import unit
from ff_ros.world.likelihood import MISFIT, OVERLAP
from ff_ros.world.observation import Observation, View
from ff_ros.world.surfels import PROBES, Surfels, concatenated
from ff_ros.world.surroundings.planes import stands_over

SAME_SIDE = np.cos(np.radians(45))
SHARPER = 3.5  # times the precision, for a measurement to replace another: four frames, or half the noise


@dataclass(frozen=True, eq=False)
class Explanation:
    """What a model's views say of each of some newer points. One that is none of these is unexplained."""

    matched: np.ndarray
    appeared: np.ndarray  # a view saw through its place, or it lies below what the object stood on
    foreign: np.ndarray  # it has appeared, or a view measured another thing in its place
    inside: np.ndarray  # within the object's box, where its unseen sides would be

    @cached_property
    def weights(self) -> np.ndarray:
        """How well each is explained."""
        return np.maximum(self.matched, self.inside / 2)


class Model:
    def __init__(self, observation: Observation) -> None:
        self.observation, self.views = observation, observation.views

    @cached_property
    def area(self) -> float:
        """Of its largest view."""
        return max(view.area for view in self.views)

    @cached_property
    def probes(self) -> Surfels:
        if len(self.views) == 1:
            return self.views[0].probes
        probes = concatenated([view.probes for view in self.views])
        return probes[at_most(thin(probes.points, np.sqrt(2 * self.area / PROBES)), 2 * PROBES)]

    @cached_property
    def outline(self) -> Surfels:
        """Its edges, which fix what its faces cannot. They have no normals."""
        points = at_most(np.concatenate([self.probes.points[:1], *(view.outline for view in self.views)]), PROBES)
        return Surfels(points, np.zeros_like(points))

    @cached_property
    def centre(self) -> np.ndarray:
        return np.add(*bounds(self.probes.points)) / 2

    @cached_property
    def radius(self) -> float:
        return float(np.linalg.norm(self.probes.points - self.centre, axis=1).max()) + 1e-3

    @cached_property
    def up(self) -> np.ndarray:
        support = self.observation.support
        return support.normal if support else -self.views[0].world_from_optical[:3, 1]

    @property
    def _points(self) -> np.ndarray:
        return np.concatenate([self.probes.points, self.outline.points])

    @cached_property
    def box(self) -> Box:
        return upright_box(self._points, self.up)

    @cached_property
    def feet(self) -> np.ndarray:
        """The points (n, 3) of its support that it stands over."""
        support = self.observation.support
        return support.feet(self._points) if support else np.zeros((0, 3))

    @cached_property
    def _bounds(self) -> Box:
        """Down to its support, and with room for a round side."""
        box = upright_box(np.concatenate([self._points, self.feet]), self.up)
        return Box(box.pose, box.size + 2 * self.leeway + box.size.min() / 2)

    @cached_property
    def reach(self) -> float:
        """From its centre to those bounds."""
        return float(np.linalg.norm(self._bounds.size) / 2)

    @cached_property
    def is_cut_off(self) -> bool:
        """Whether the image's border cut off each of its views."""
        return all(view.is_cut_off for view in self.views)

    @cached_property
    def pixel(self) -> float:
        """The metres across its coarsest view's."""
        return max(view.distance / view.camera.fx for view in self.views)

    @cached_property
    def leeway(self) -> float:
        """Metres by which another view of it may stray: through noise in both, flying pixels, and registration."""
        return 2 * max(float(view.image.tolerance_at(view.centroid)) for view in self.views)

    def explain(self, points: np.ndarray, slack: float) -> Explanation:
        """The points may be out of place by `slack` metres."""
        matched, appeared, foreign = np.zeros((3, len(points)), bool)
        for view in self.views:
            lookup = view.look_up(points)
            matched |= lookup.on_surface & view.in_mask(lookup)
            foreign |= lookup.on_surface
            if lookup.seen_through.any():
                appeared |= lookup.seen_through & view.look_up(points, slack).seen_through
        if support := self.observation.support:
            below = support.height(points) < -self.leeway
            matched, appeared = matched & ~below, appeared | below
        foreign |= appeared
        return Explanation(matched, appeared & ~matched, foreign & ~matched, self._bounds.contains(points) & ~foreign)

    def fused(self, view: View, support: Plane | None, most_views: int) -> "Model":
        """With the view, if that makes it better. What lies where other views saw nothing has leaked into the mask."""
        if view in self.views or not self._gains_from(view):
            return self
        own = ~self.explain(view.points, self.leeway / 2).appeared
        is_better = fraction_of(own) > 1 - MISFIT and self._gains_from(view := view.keeping(own))
        return self.with_view(view, support, most_views) if is_better else self

    def _gains_from(self, view: View) -> bool:
        """Whether the view measures enough of the surface for the first time, from a new side, or much better."""
        return _area_measured_best(view, self.views, SHARPER, SAME_SIDE) > OVERLAP * max(view.area, self.area)

    def with_view(self, view: View, support: Plane | None, most_views: int) -> "Model":
        """Views that the others leave nothing to go, and beyond `most_views` the one that adds least."""
        views = [view, *self.views]
        for old in self.views:
            if _area_measured_best(old, views, 1, SAME_SIDE) < OVERLAP * old.area and not _bounds_alone(old, views):
                views.remove(old)
        while len(views) > most_views:
            unique = [_area_measured_best(own, views, SHARPER, -1) for own in views]
            unique[0] -= OVERLAP * view.area  # a change costs a completion
            del views[int(np.argmin(unique))]
        # The plane that the object first stood on still bounds it, however it is carried, unless more shows below.
        first = self.observation.support
        observation = Observation(tuple(views), first if first and stands_over(first, view.points) else support)
        return self if observation.views == self.views else Model(observation)


def _area_measured_best(view: View, views: Sequence[View], factor: float, within: float) -> float:
    """The square metres that it measures `factor` times as precisely as all others `within` that cosine of it."""
    probes, rivals = view.probes, np.zeros(len(view.probes))
    for other in views:
        if other is not view and unit(other.eye - view.centroid) @ unit(view.eye - view.centroid) >= within:
            lookup = other.look_up(probes.points)
            rivals = np.maximum(rivals, _precision(other, probes) * (lookup.on_surface & other.in_mask(lookup)))
    return view.area * fraction_of(_precision(view, probes) > factor * rivals)


def _bounds_alone(view: View, views: Sequence[View]) -> bool:
    """Whether only this view shows where some of the object ends, as when a hand covers its top in the others."""
    beyond = view.outline + 3 * view.image.tolerance_at(view.centroid) * unit(view.outline - view.centroid)
    is_empty = view.look_up(beyond).seen_through
    for other in views:
        if other is not view:
            lookup = other.look_up(beyond)
            is_empty &= ~(lookup.in_view & (lookup.gap > 0))
    return fraction_of(is_empty) > OVERLAP / 2


def _precision(view: View, probes: Surfels) -> np.ndarray:
    """The inverse variance of the view's reading of each. A slanted surface gets fewer pixels."""
    pixels = probes.facing(view.image).clip(0) * (view.camera.fx / view.distance) ** 2
    return view.frames * pixels / view.image.tolerance_at(probes.points) ** 2
