"""Which objects may be picked. All others are only obstacles. This is no safety device."""

from collections.abc import Sequence

import numpy as np

from ff_ros.geometry.points import bounds
from ff_ros.geometry.transforms import apply, axes_about, inverted
from ff_ros.grasping.view import View, up_of
from ff_ros.result import Result, SceneObject
from ff_ros.world.surroundings.planes import CONTACT_M

STILL_M_S = 0.02
BELT_JITTER = 0.4  # of a thing's level speed: the error in its poses makes it seem to rise or to turn that fast
ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
RING = np.column_stack([np.cos(ANGLES), np.sin(ANGLES), 0 * ANGLES])
BED_M = 0.05  # a surface that is farther in front of an object only hides it
BEDDED_FRACTION = 0.25  # of a ring around its foot


def why_no_target(result: Result, view: View, found: SceneObject, region: Sequence[float] = ()) -> str:
    """Empty if it may be picked. `region` is the `pick_region` setting."""
    up = up_of(result.support, view)
    if found not in result.objects:
        return "it is out of sight"
    if not found.is_completed:
        return "too little of it was seen"
    if len(region) and not _lies_in(found, region):
        return "it does not lie wholly in pick_region"
    if _leads_out_of_view(found, view):
        return "it leads out of view, as an arm would"
    lowest = _lowest_under(result, found)
    if not (lowest.rests_on or _is_bedded(result, lowest, view, up)):
        return "it is not seen to rest on anything"
    if not _is_still_or_on_a_belt(found, up):
        return "it is moving, and not as on a belt"
    return ""


def _lies_in(found: SceneObject, region: Sequence[float]) -> bool:
    low, high = bounds(found.cloud.points)
    return bool((low + CONTACT_M >= region[:3]).all() and (high - CONTACT_M <= region[3:]).all())


def _leads_out_of_view(found: SceneObject, view: View) -> bool:
    """Whether the image's edge cuts it off, and no earlier view has shown what lies beyond."""
    if found.id not in view.ids_at_edge:
        return False
    optical = apply(inverted(view.world_from_optical), found.cloud.points[found.cloud.measured])
    return bool(view.camera.pixels_of(optical)[2].mean() > 0.99)


def _is_still_or_on_a_belt(found: SceneObject, up: np.ndarray) -> bool:
    """A belt neither lifts nor turns what it carries."""
    linear, angular = found.velocity.reshape(2, 3)
    rise, rim_speed = linear @ up, np.linalg.norm(angular) * found.box.size.mean() / 2
    return bool(np.hypot(rise, rim_speed) < STILL_M_S + BELT_JITTER * np.linalg.norm(linear - rise * up))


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
