"""The one likelihood: under a pose, each known surfel is matched, seen through or unseen.

It locates the camera, follows tracks, shares out the masks, and removes what has gone.
"""

from dataclasses import dataclass

import numpy as np

from ff_ros.geometry.points import share_of
from ff_ros.world.noise import SIGMAS
from ff_ros.world.snapshot import BACKGROUND, ROBOT, SUPPORT, Snapshot
from ff_ros.world.surfels import Surfels

THROUGH_COST = 3.0  # a surfel that is seen through outweighs so many that match
MISFIT = 0.12  # the fraction of a surface that bad edges and masks can contradict
OVERLAP = 0.1  # the fraction of a surface that can match by chance, along a contact
MOST = 0.6  # of a surface
NEWCOMER = MISFIT / 4  # of a mask: so much in space that was seen empty is another thing


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a snapshot says of each surfel."""

    in_view: np.ndarray
    matched: np.ndarray
    seen_through: np.ndarray
    bare: np.ndarray  # the support is measured there
    sunk: np.ndarray  # behind the support, where it would be only if that hides a lower level
    on_robot: np.ndarray
    labels: np.ndarray  # of the pixel that it falls on
    score: float  # the mean log-likelihood ratio against its being unseen: 1 where all match exactly

    @property
    def contradiction(self) -> float:
        """Of the surfels that could be checked, the fraction that was seen through."""
        return share_of(self.seen_through[self.seen_through | self.matched])

    @property
    def is_sound(self) -> bool:
        return bool(self.matched.any()) and self.contradiction < MISFIT

    @property
    def main_label(self) -> int:
        """The mask over most of what matched, or 0."""
        return int(np.bincount(self.labels[self.matched].clip(0), minlength=1).argmax())


def compare(surfels: Surfels, snapshot: Snapshot, slack: float = 0.0, is_object: bool = True) -> Evidence:
    """`surfels` are in the world, give or take `slack` metres. The support is no match for an object."""
    verdict = snapshot.image.look_up(surfels.points, slack)
    labels = np.where(verdict.in_view, snapshot.labels[verdict.pixels], BACKGROUND)
    bare, on_robot = (verdict.on_surface & (labels == kind) for kind in (SUPPORT, ROBOT))
    sunk = (labels == SUPPORT) & (verdict.gap < 0) & ~verdict.on_surface
    matched = verdict.on_surface & ~on_robot & ~(bare & is_object)
    tolerance = snapshot.image.tolerance_at(surfels.points) + slack
    cosines = surfels.facing(snapshot.image)
    sigmas = SIGMAS * verdict.gap * cosines / tolerance
    # Two readings differ by twice one's variance.
    closeness = np.exp(-(sigmas**2) / 8) * (matched & (cosines > 0))
    # The background is everywhere, so how much of it a pose leaves unseen says nothing.
    count = len(surfels) if is_object else max(np.count_nonzero(matched | verdict.seen_through), OVERLAP * len(surfels))
    score = (closeness.sum() - THROUGH_COST * np.count_nonzero(verdict.seen_through)) / max(count, 1)
    return Evidence(verdict.in_view, matched, verdict.seen_through, bare, sunk, on_robot, labels, float(score))
