"""Room for what has worn away. ICP closes every gap, which makes a worn object too small to fit together."""

from collections.abc import Callable

import numpy as np

from ff_ros.assembly.fit import statistics as at
from ff_ros.assembly.fit.bodies import MergedBody
from ff_ros.assembly.fit.evidence import is_tight
from ff_ros.assembly.fit.icp import relax
from ff_ros.assembly.surface.columns import BREAK

_LOSS_PER_MISFIT = 4.0  # wear is uneven, so breaks that miss each other by some distance have lost a few times that
_LEAST_GAP, _MOST_GAP = 0.2, 0.8  # spacings
_DENSE = 2000  # samples in a piece
_WORN = 0.3  # samples that are this likely to be break are built up again
_TOLERANCES = (1.5, 1.0, 0.8, 0.6, 0.5, 0.4)  # spacings


def poses_with_gaps(body: MergedBody, mapper: Callable = map) -> np.ndarray:
    """The members' poses (n, 4, 4), refined together as if each break still had what it has lost."""
    surfaces = body.pieces.surfaces
    # Errors gather along a chain of sherds. Wide breaks hold a piece well, and in sparse scans a misfit is no wear.
    is_dense = np.diff(surfaces.starts)[body.members].mean() > _DENSE
    if len(body.members) < 3 or not body.is_sherd or not is_dense:
        return body.poses
    gap = _lost(body.contacts(mapper)[1].sum(0), body.spacing)
    if gap < _LEAST_GAP:
        return body.poses
    samples = surfaces.samples.copy()
    worn = samples[:, BREAK] > _WORN
    samples[worn, :3] += min(gap, _MOST_GAP) / 2 * body.spacing * samples[worn, 3:6]
    return relax(surfaces._replace(samples=samples), body.members, body.poses, _TOLERANCES, mapper)


def _lost(stats: np.ndarray, spacing: float) -> float:
    """The likely gap between two breaks, in spacings, from the misfit that the scans' own scatter does not explain."""
    if is_tight(stats):
        return 0.0
    misfit = stats[at.GAP_SUM] / stats[at.GAP_BINS : at.SCATTER_BINS].sum() / spacing
    scatter = stats[at.OWN_SCATTER] / (stats[at.TOUCHING] + 1)
    return float(_LOSS_PER_MISFIT * (misfit - scatter))
