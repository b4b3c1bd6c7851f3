"""What each object rests on."""

from collections.abc import Mapping

import numpy as np

from ff_ros.completion.shape import PosedShape
from ff_ros.geometry.box import Box
from ff_ros.geometry.points import fraction_of
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.world.likelihood import OVERLAP
from ff_ros.world.surroundings.planes import CONTACT_M, NEARBY_M
from ff_ros.world.surroundings.space import Support


def rests_on(shapes: Mapping[int, PosedShape], supports: list[Support], up: np.ndarray) -> dict[int, str]:
    """By id: `object_N`, `support_N`, or nothing for an object that is held or hangs in the air."""
    feet = {key: _foot(shape, up) for key, shape in shapes.items()}
    levels = {key: float(foot[0] @ up) for key, foot in feet.items()}
    centres = np.reshape([shape.box.pose[:3, 3] for shape in shapes.values()], (-1, 3))
    reaches = np.array([np.linalg.norm(shape.box.size) / 2 + CONTACT_M for shape in shapes.values()])
    keys, found = np.array(list(shapes), int), {}
    for key, foot in feet.items():
        near = keys[np.linalg.norm(centres - foot.mean(0), axis=1) < reaches].tolist()
        lower = (other for other in near if levels[other] < levels[key] - CONTACT_M / 4)
        names = [f"object_{other}" for other in lower if _is_under(shapes[other], foot, up)]
        names += [f"support_{support.id}" for support in supports if _carries(support, foot[0])]
        found[key] = names[0] if names else ""
    return found


def _foot(shape: PosedShape, up: np.ndarray) -> np.ndarray:
    """Points of its lowest part, the very lowest first."""
    points = shape.completion.surface.points[::8]
    heights = points @ (up @ shape.pose[:3, :3])
    low = np.flatnonzero(heights < heights.min() + CONTACT_M / 2)
    return apply(shape.pose, points[np.append(heights.argmin(), low)])


def _is_under(shape: PosedShape, foot: np.ndarray, up: np.ndarray) -> bool:
    below = foot - np.linspace(0, CONTACT_M, 4)[:, None, None] * up
    inside = shape.completion.solids[0].at(apply(inverted(shape.pose), below.reshape(-1, 3))) > 0
    return fraction_of(inside.reshape(4, -1).max(0)) > OVERLAP


def _carries(support: Support, point: np.ndarray) -> bool:
    reach = Box(support.slab.pose, support.slab.size + 2 * NEARBY_M)
    return bool(abs(support.plane.height(point)) < CONTACT_M and reach.contains(point))
