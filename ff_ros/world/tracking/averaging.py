"""Frames that repeat a view average into it, so a resting camera makes a shape better."""

from dataclasses import replace

import numpy as np

from ff_ros.geometry.transforms import unit
from ff_ros.world.observation import View

SAME_VIEWPOINT = 0.01  # of the range
MILESTONES = (4, 16)  # frames at which the noise has halved again, which is worth a completion


class Average:
    """All views are in the object's own frame."""

    def __init__(self, view: View) -> None:
        self._first, self.area, self.frames = view, view.area, 1
        self._gaps, self._counts = np.zeros(len(view.points)), np.ones(len(view.points))
        self._refutations = np.zeros(len(view.points))

    def is_repeated_by(self, view: View) -> bool:
        return bool(np.linalg.norm(view.eye - self._first.eye) < SAME_VIEWPOINT * self._first.distance)

    def add(self, view: View) -> None:
        if self.frames < MILESTONES[-1]:
            lookup = view.look_up(self._first.points)
            agrees = view.in_mask(lookup) & (np.abs(lookup.gap) < 2 * view.image.tolerance_at(self._first.points))
            self._gaps += lookup.gap * agrees
            self._counts += agrees
            self._refutations += ~agrees & ((lookup.gap > 0) | view.in_mask(lookup)) & (view.depth[lookup.pixels] > 0)
        self.frames += 1

    def view(self) -> View:
        """The first view, with each point moved along its ray to its mean depth, less those that did not recur."""
        first, gaps = self._first, self._gaps / self._counts
        rays = unit(first.points - first.eye)
        points = first.points + rays * (gaps / (rays @ first.world_from_optical[:3, 2]))[:, None]
        depth = first.depth.copy()
        depth[first.look_up(first.points).pixels] += gaps
        averaged = replace(first, depth=depth, points=points, frames=min(self.frames, MILESTONES[-1]))
        return averaged.keeping(self._counts >= self._refutations)
