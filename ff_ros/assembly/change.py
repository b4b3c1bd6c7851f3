"""Whether fragments that are seen again are worth solving again."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.assembly.fragment import Fragment
from ff_ros.geometry.points import at_most

_PROBES = 200


def have_changed(before: Sequence[Fragment], now: Sequence[Fragment], distance: float, spacing: float) -> bool:
    """Whether any came, went, moved, rotated or grew by `distance`. Fresh samples of the same surface are no change."""
    if [fragment.name for fragment in before] != [fragment.name for fragment in now]:
        return True
    for old, new in zip(before, now, strict=True):
        a, b = _measured(old), _measured(new)
        if np.linalg.norm(a.mean(0) - b.mean(0)) > max(distance, spacing):
            return True
        gaps = cKDTree(a, balanced_tree=False).query(at_most(b, _PROBES))[0]
        if np.quantile(gaps, 0.9) > max(distance, 1.5 * spacing):
            return True
    return False


def _measured(fragment: Fragment) -> np.ndarray:
    """Its measured points, or all of them if it has none."""
    if fragment.measured is None or not fragment.measured.any():
        return fragment.points
    return fragment.points[fragment.measured]
