"""The one likelihood: under a pose, each known surfel is matched, seen through or unseen.

It locates the camera, follows tracks, shares out the masks, and removes what has gone.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ff_ros.geometry.imaging.visibility import compiled_tolerance
from ff_ros.geometry.points import fraction_of
from ff_ros.geometry.vectors import compiled, dot, minus, moved, read, unit
from ff_ros.world.snapshot import BACKGROUND, ROBOT, SUPPORT, Snapshot
from ff_ros.world.surfels import Surfels

THROUGH_COST = 3.0  # a surfel that is seen through outweighs so many that match
MISFIT = 0.12  # the fraction of a surface that bad edges and masks can contradict
OVERLAP = 0.1  # the fraction of a surface that can match by chance, along a contact
MOST = 0.6  # of a surface
BURIED_M = 0.06  # background that lies so little behind the measured one is the same surface, misplaced
NEWCOMER = MISFIT / 4  # of a mask: so much in space that was seen empty is another thing


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a snapshot says of each surfel."""

    in_view: np.ndarray
    seen_through: np.ndarray
    matched: np.ndarray
    facing: np.ndarray  # the camera is on the side that was measured
    bare: np.ndarray  # the support is measured there
    sunk: np.ndarray  # behind the support, where it would be only if that hid a lower level
    on_robot: np.ndarray
    labels: np.ndarray  # of the pixel that it falls on
    score: float  # the mean log-likelihood ratio against its being unseen: 1 where all match exactly

    @cached_property
    def contradiction(self) -> float:
        """Of the surfels that could be checked, the fraction that was seen through. A few prove nothing."""
        return fraction_of(self.seen_through) / max(fraction_of(self.seen_through | self.matched), OVERLAP)

    @cached_property
    def could_show(self) -> np.ndarray:
        return self.in_view & self.facing & (self.labels != ROBOT)

    @cached_property
    def presence(self) -> float:
        """Of the surfels that could show, the fraction that matched."""
        return fraction_of(self.matched[self.could_show])

    @cached_property
    def is_sound(self) -> bool:
        return bool(self.matched.any()) and self.contradiction < MISFIT

    @cached_property
    def main_label(self) -> int:
        """The mask over most of what matched, or 0."""
        return int(np.bincount(np.maximum(self.labels[self.matched], 0), minlength=1).argmax())


def compare(surfels: Surfels, snapshot: Snapshot, slack: float = 0.0, is_object: bool = True) -> Evidence:
    """`surfels` are in the world, give or take `slack` metres. The support is no match for an object."""
    image = snapshot.image
    lookup = image.look_up(surfels.points, slack)
    labels = np.where(lookup.in_view, snapshot.labels[lookup.pixels], BACKGROUND)
    lens = image.pixel_from_world, image.world_from_pixel, float(image.noise), float(slack)
    flags, closeness = _judged(surfels.points, surfels.normals, lookup.gap, lookup.on_surface, labels, lens, is_object)
    (matched, facing, bare, sunk, on_robot), through = flags, np.count_nonzero(lookup.seen_through)
    count = float(len(surfels))
    if not is_object:  # the background is everywhere, so how much of it is unseen says nothing, unless it hides itself
        through += np.count_nonzero((labels == BACKGROUND) & ~matched & (lookup.gap < 0) & (lookup.gap > -BURIED_M))
        count = max(float(np.count_nonzero(matched) + through), OVERLAP * count)
    score = float(closeness - THROUGH_COST * through) / max(count, 1)
    return Evidence(lookup.in_view, lookup.seen_through, matched, facing, bare, sunk, on_robot, labels, score)


@compiled
def _judged(
    points: np.ndarray,
    normals: np.ndarray,
    gaps: np.ndarray,
    on_surface: np.ndarray,
    labels: np.ndarray,
    lens: tuple[np.ndarray, np.ndarray, float, float],
    is_object: bool,
) -> tuple[np.ndarray, float]:
    """The flags (5, n) of `Evidence` from `matched` on, and the sum of how closely the matched ones lie."""
    pixel_from_world, world_from_pixel, noise, slack = lens
    flags, closeness, eye = np.empty((5, len(points)), np.bool_), 0.0, moved(world_from_pixel, 0.0, 0.0, 0.0)
    for n in range(len(points)):
        point = read(points, n, 0)
        cosine = dot(read(normals, n, 0), unit(minus(eye, point)))
        flags[2, n], flags[4, n] = on_surface[n] and labels[n] == SUPPORT, on_surface[n] and labels[n] == ROBOT
        flags[0, n] = on_surface[n] and not flags[4, n] and not (flags[2, n] and is_object)
        flags[1, n], flags[3, n] = cosine > 0, labels[n] == SUPPORT and gaps[n] < 0 and not on_surface[n]
        if flags[0, n] and cosine > 0:
            tolerance = compiled_tolerance(moved(pixel_from_world, point[0], point[1], point[2])[2], noise) + slack
            closeness += math.exp(-((gaps[n] * cosine / tolerance) ** 2))
    return flags, closeness
