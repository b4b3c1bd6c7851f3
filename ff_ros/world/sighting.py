"""What one frame shows, once its camera has been located and its masks have been shared out."""

from dataclasses import dataclass, replace

import numpy as np

from ff_ros.geometry.frame import Frame
from ff_ros.segmentation.masks import Masks
from ff_ros.settings import PipelineSettings
from ff_ros.world.observation import Observation
from ff_ros.world.scope import wanted_views
from ff_ros.world.snapshot import Snapshot
from ff_ros.world.surroundings.planes import SeenSupport, stands_over
from ff_ros.world.views import views_of


@dataclass(frozen=True)
class Sighting:
    frame: Frame  # at the working resolution, with its corrected pose
    snapshot: Snapshot
    masks: Masks
    supports: list[SeenSupport]
    observations: dict[int, Observation]  # of one view each, by label, in the world
    left_out: dict[str, int]  # counts, by the setting that says so


def sighting_of(
    frame: Frame,
    measured: np.ndarray | None,
    snapshot: Snapshot,
    masks: Masks,
    supports: list[SeenSupport],
    settings: PipelineSettings,
    opinion: Masks,
) -> Sighting:
    """`measured` is False for a pixel whose depth was interpolated. `opinion` is the segmenter's own masks."""
    under = {label: support.plane for support in supports for label in support.labels}
    # A mask's leaks can hide that its object stands over the main support, so that is tried again without them.
    main = supports[0].plane if supports else None
    views = views_of(frame, masks.labels, lambda label: under.get(label, main), measured)
    views, left_out = wanted_views(views, settings)
    observations = {}
    for label, view in views.items():
        plane = under.get(label, main)
        support = plane if plane and stands_over(plane, view.points) else None
        observations[label] = Observation((replace(view, noise=snapshot.image.noise, masks=opinion),), support)
    return Sighting(frame, snapshot, masks, supports, observations, left_out)
