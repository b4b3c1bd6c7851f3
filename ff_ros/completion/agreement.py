"""How well a shape agrees with a view that it was not made from. This needs no ground truth."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.geometry.points import at_most
from ff_ros.world.observation import View

WITHIN_M = 0.01
FEWEST_NEW_POINTS = 20


@dataclass(frozen=True)
class Agreement:
    precision: float  # of the shape's points that the view could check, the fraction that it did not see through
    recall: float  # of the surface that only the view measured, the fraction that the shape had

    @property
    def f1(self) -> float:
        return harmonic_mean(self.precision, self.recall)


def harmonic_mean(first: float, second: float) -> float:
    return 2 * first * second / max(first + second, 1e-12)


def newly_measured(known: np.ndarray, view: View) -> np.ndarray | None:
    """The view's points that are not near those known before, or None if they are too few to judge by."""
    points = at_most(view.points, 2000)
    new = points[np.isinf(cKDTree(at_most(known, 8000)).query(points, distance_upper_bound=WITHIN_M)[0])]
    return new if len(new) >= FEWEST_NEW_POINTS else None


def agreement(shape: np.ndarray, view: View, new: np.ndarray) -> Agreement:
    """`shape` is points on the surface, a few millimetres apart."""
    lookup = view.look_up(shape)
    refuted = int((lookup.seen_through & (lookup.gap > WITHIN_M)).sum())
    confirmed = int(lookup.on_surface.sum())
    recall = np.isfinite(cKDTree(shape).query(new, distance_upper_bound=WITHIN_M)[0]).mean()
    return Agreement(confirmed / max(confirmed + refuted, 1), float(recall))


def seen_through_fraction(points: np.ndarray, view: View) -> float:
    return float(view.look_up(at_most(points, 400)).seen_through.mean())
