"""Which objects may be picked. All others are only obstacles. This is no safety device."""

from collections.abc import Sequence

import numpy as np

from ff_ros.geometry.points import bounds
from ff_ros.geometry.transforms import apply, axes_about, inverted
from ff_ros.grasping.view import View, up_of
from ff_ros.result import Result, SceneObject
from ff_ros.world.surroundings.planes import CONTACT_M

# A belt neither lifts nor spins what it carries.
MOST_RISE_M_S, MOST_SPIN_RAD_S = 0.02, 0.5
ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
RING = np.column_stack([np.cos(ANGLES), np.sin(ANGLES), 0 * ANGLES])
BED_M = 0.05  # a surface that is farther in front of an object only hides it
BEDDED_FRACTION = 0.25  # of a ring around its foot


def why_no_target(result: Result, view: View, found: SceneObject, region: Sequence[float] = ()) -> str:
    """Empty if it may be picked. `region` is the `pick_region` setting."""
    centre, up = found.box.pose[:3, 3], up_of(result.support, view)
    if found not in result.objects:
        return "it is out of sight"
    if not found.is_completed:
        return "too little of it was seen"
    if len(region) and not ((region[:3] <= centre) & (centre <= region[3:])).all():
        return "it lies outside pick_region"
    lowest = _lowest_under(result, found)
    if not (lowest.rests_on or _is_bedded(result, lowest, view, up)):
        return "it is not seen to rest on anything"
    if abs(found.velocity[:3] @ up) > MOST_RISE_M_S or np.linalg.norm(found.velocity[3:]) > MOST_SPIN_RAD_S:
        return "it is moving, and not as on a belt"
    return ""


def _lowest_under(result: Result, found: SceneObject) -> SceneObject:
    """The object at the bottom of its stack."""
    by_name = {f"object_{other.id}": other for other in result.objects + result.hidden}
    while found.rests_on in by_name:
        found = by_name.pop(found.rests_on)
    return found


def _is_bedded(result: Result, found: SceneObject, view: View, up: np.ndarray) -> bool:
    """Whether background or resting objects close in around its foot, as in a full tote that hides what bears it."""
    axes = axes_about(up, found.box.pose[:3, 1])
    low, high = bounds(found.cloud.points @ axes)
    ring = (low + high) / 2 + RING * ((high - low) / 2 + CONTACT_M)
    ring[:, 2] = low[2] - CONTACT_M
    optical = apply(inverted(view.world_from_optical), ring @ axes.T)
    rows, columns, in_view = view.camera.pixels_of(optical)
    buried, ids = optical[:, 2] - view.depth[rows, columns], view.ids[rows, columns]
    firm = [0, *(other.id for other in result.objects if _lowest_under(result, other).rests_on)]
    is_bed = in_view & np.isin(ids, firm) & (buried > 0) & (buried < high[2] - low[2] + BED_M)
    return bool(is_bed.mean() > BEDDED_FRACTION)
