"""Which objects the user wants completed."""

from collections import Counter

import numpy as np

from ff_ros.geometry.points import at_most
from ff_ros.settings import PipelineSettings
from ff_ros.world.observation import View
from ff_ros.world.surfels import PROBES


def in_workspace(points: np.ndarray, settings: PipelineSettings) -> bool:
    """Whether most of the points (n, 3) are."""
    if not settings.workspace:
        return True
    probes = at_most(points, PROBES)
    return bool(((probes >= settings.workspace[:3]) & (probes <= settings.workspace[3:])).all(1).mean() > 0.5)


def wanted_views(views: dict[int, View], settings: PipelineSettings) -> tuple[dict[int, View], dict[str, int]]:
    """The views to complete, nearest first, and how many were left out by each setting."""
    wanted: dict[int, View] = {}
    left_out: Counter[str] = Counter()
    for label, view in sorted(views.items(), key=lambda item: item[1].distance):
        if view.distance > settings.max_range:
            left_out["max_range"] += 1
        elif not in_workspace(view.points, settings):
            left_out["workspace"] += 1
        elif len(wanted) == settings.max_objects:
            left_out["max_objects"] += 1
        else:
            wanted[label] = view
    return wanted, dict(left_out)
