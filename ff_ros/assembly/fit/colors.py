"""Colour as evidence. It only ever counts against a join: a band round a pot runs on across many wrong ones too."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from ff_ros.assembly.surface.columns import BREAK
from ff_ros.geometry.transforms import apply

_DARK = 20  # of 255: added before the logarithm, since the hue of a dark surface is mostly noise
_SURELY_SKIN = 0.3  # a probability of being break; a break's own colour is that of the soil
_SEAM_WIDTH = 3.0  # spacings between two samples that are compared
_SAME_SKIN = 0.8  # the cosine between their normals
_FEW_SAMPLES = 15  # so many pairs count half
# These are differences in the logarithm of a colour.
_NOISE = 0.06  # between two scans of one spot
_SAME_HUE, _OTHER_HUE = 0.25, 0.6  # lighting and burial shift a hue by up to the first
_BRIGHTNESS_WEIGHT = 0.25  # against hue: exposure differs from scan to scan

_ROUGH_SEAM = 3.0  # a pattern may jump this much more at a true seam than within the pieces, in variance
_MOST_CLASH = 6.0  # log-odds. Shape can still prove a join, as between a burnt sherd and a clean one


class Paint(NamedTuple):
    """The colours on one piece's skin."""

    samples: np.ndarray  # (n, 6) position and normal
    shades: np.ndarray  # (n, 3) the logarithms of red, green and blue
    tree: cKDTree  # of the positions
    spacing: float


def paint_of(samples: np.ndarray, colors: np.ndarray | None, spacing: float) -> Paint | None:
    """None for a piece without colours (n, 3), or in one flat colour, which is a label and not a measurement."""
    is_skin = samples[:, BREAK] < _SURELY_SKIN
    if colors is None or is_skin.sum() < _FEW_SAMPLES or not np.ptp(colors, axis=0).any():
        return None
    tree = cKDTree(samples[is_skin, :3], balanced_tree=False)
    return Paint(samples[is_skin, :6], np.log(colors[is_skin].astype(float) + _DARK), tree, spacing)


def differ_in_hue(one: Paint | None, other: Paint | None) -> bool:
    if one is None or other is None:
        return False
    return _hue_distance(one.shades.mean(0) - other.shades.mean(0)) > _OTHER_HUE


def color_clash(source: Paint | None, target: Paint | None, target_from_source: np.ndarray) -> float:
    """The log-odds to take from a join across whose seam the hue changes, or a pattern breaks off."""
    if source is None or target is None:
        return 0.0
    points = apply(target_from_source, source.samples[:, :3])
    width = _SEAM_WIDTH * max(source.spacing, target.spacing)
    distances, theirs = target.tree.query(points, distance_upper_bound=width)
    mine = np.flatnonzero(np.isfinite(distances))
    normals = source.samples[mine, 3:] @ target_from_source[:3, :3].T
    mine = mine[np.einsum("nc,nc->n", normals, target.samples[theirs[mine], 3:]) > _SAME_SKIN]
    if not len(mine):
        return 0.0
    theirs = theirs[mine]
    jumps = source.shades[mine] - target.shades[theirs]
    hue = np.interp(_hue_distance(np.median(jumps, axis=0)), (_SAME_HUE, _OTHER_HUE), (0, 1))

    # A speckle changes from sample to sample anyway. So the step over the seam is set against as long a step inwards.
    steps = points[mine] - target.samples[theirs, :3]
    within = _variation(source, mine, steps @ target_from_source[:3, :3]) + _variation(target, theirs, -steps)
    roughness = (jumps.var(0).mean() + _NOISE**2) / (within / 2 + _NOISE**2)
    pattern = np.interp(np.log(roughness / _ROUGH_SEAM), (0, 1), (0, 1))
    return float(_MOST_CLASH * max(hue, pattern) * len(mine) / (len(mine) + _FEW_SAMPLES))


def _hue_distance(difference: np.ndarray) -> float:
    """From a difference (3,) of shades."""
    return float(np.linalg.norm(difference - (1 - _BRIGHTNESS_WEIGHT) * difference.mean()))


def _variation(paint: Paint, starts: np.ndarray, steps: np.ndarray) -> float:
    """The mean squared change of shade over `steps` (n, 3) from the samples `starts` (n,)."""
    ends = paint.tree.query(paint.samples[starts, :3] + steps)[1]
    return float(np.square(paint.shades[starts] - paint.shades[ends]).mean())
