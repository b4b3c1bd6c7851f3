"""What a wrist camera's hand carries stands still in its image, however little of it shows between the fingers."""

from dataclasses import dataclass

import numpy as np

from ff_ros.geometry.transforms import apply, inverted
from ff_ros.world.likelihood import MOST, compare
from ff_ros.world.observation import View
from ff_ros.world.snapshot import ROBOT, Snapshot


@dataclass(frozen=True)
class Anchor:
    """Where a camera was when the hand may have taken the object, in the object's own frame."""

    track_from_optical: np.ndarray
    view: View | None = None  # if that showed it by the hand
    has_ridden: bool = False

    def pose_in(self, snapshot: Snapshot) -> np.ndarray:
        """The object's, if it has moved with the camera since."""
        return snapshot.image.world_from_optical @ inverted(self.track_from_optical)

    def is_unchanged(self, snapshot: Snapshot) -> bool:
        return bool(self.view and compare(self.view.probes.transformed(self.pose_in(snapshot)), snapshot).score > MOST)

    def pixels_in(self, snapshot: Snapshot) -> tuple[np.ndarray, np.ndarray]:
        """Those that are unchanged, whatever the segmenter makes of them now."""
        assert self.view
        lookup = snapshot.image.look_up(apply(self.pose_in(snapshot), self.view.points))
        return lookup.pixels[0][lookup.on_surface], lookup.pixels[1][lookup.on_surface]


def is_by_hand(view: View, snapshot: Snapshot) -> bool:
    """Whether the robot shows beside the view, as fingers do, or within it, as a suction cup does."""
    if not snapshot.shows_robot:  # spares making the probes
        return False
    rows, columns = view.look_up(view.centroid + 1.5 * (view.probes.points - view.centroid)).pixels
    return bool((snapshot.labels[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1] == ROBOT).any())
