"""The planes that objects rest on, in one frame."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ff_ros.geometry.imaging.visibility import DepthImage
from ff_ros.geometry.neighbours import nearest_among
from ff_ros.geometry.plane import Plane, fit_plane
from ff_ros.geometry.points import at_most, fraction_of
from ff_ros.world.likelihood import MISFIT
from ff_ros.world.surfels import EDGE_ON, PROBES, Surfels

MOST_PLANES = 6
HYPOTHESES = 48
LEAST_FRACTION = 0.03  # of the surroundings: a shelf's board shows little of itself
LEVEL = np.cos(np.radians(20))  # between two normals that agree
CONTACT_M = 0.012  # an object may seem to reach this far into its support, or to stop this far short of it
NEARBY_M = 0.1  # surroundings count by how near an object they are, so a table beats a larger wall or floor


@dataclass(frozen=True, eq=False)
class SeenSupport:
    """In the world."""

    plane: Plane
    labels: tuple[int, ...]  # of the objects that stand over it
    anchors: np.ndarray  # (n, 3): points of those objects, or the middle of what is seen of a bare support


@dataclass(frozen=True, eq=False)
class _Surface:
    plane: Plane
    points: np.ndarray
    share: float


def find_supports(
    background: Surfels, objects: Mapping[int, np.ndarray], image: DepthImage, is_posed: bool
) -> list[SeenSupport]:
    """The main one first. `objects` are points (n, 3) by label. With a pose, the world's z is taken to be up."""
    objects = {label: at_most(points, PROBES // 5) for label, points in objects.items()}
    points = at_most(np.concatenate([np.zeros((0, 3)), *objects.values()]), PROBES)
    surfaces = list(_surfaces(_around(background[background.facing(image) > EDGE_ON / 2], points), image))
    level = [surface for surface in surfaces if is_posed and surface.plane.normal[2] > LEVEL]
    scores = {surface: _score(surface, objects, image, bool(level), is_posed) for surface in level or surfaces}
    main = max(scores, key=scores.__getitem__, default=None)
    if main is None or scores[main] <= 0:
        return []
    if not objects:
        return [SeenSupport(main.plane, (), np.median(main.points, axis=0)[None])]
    levels = [
        main,
        *(other for other in surfaces if other is not main and other.plane.normal @ main.plane.normal > LEVEL),
    ]
    under = {label: _under(points, levels) for label, points in objects.items()}
    supports = []
    for surface in levels:
        if labels := tuple(label for label in objects if under[label] is surface):
            supports.append(SeenSupport(surface.plane, labels, np.concatenate([objects[label] for label in labels])))
    return supports


def stands_over(plane: Plane, points: np.ndarray) -> bool:
    """False for an object on a lower level, which the plane must not cut."""
    return fraction_of(plane.height(points) < -CONTACT_M) < MISFIT / 2


def _around(background: Surfels, objects: np.ndarray) -> Surfels:
    """A sample of the background that is denser near the objects."""
    if not len(background):
        return background
    distances, _ = nearest_among(at_most(objects, PROBES // 3), background.points)
    weights = np.cumsum(1 / (1 + (distances / NEARBY_M) ** 3) if len(objects) else np.ones(len(background)))
    count = min(4 * PROBES, len(background))
    return background[np.searchsorted(weights, (np.arange(count) + 0.5) / count * weights[-1])]


def _surfaces(surfels: Surfels, image: DepthImage) -> Iterator[_Surface]:
    """Planes by RANSAC, the largest first. An inlier's normal must agree, so a slice through walls is none."""
    fewest = max(LEAST_FRACTION * len(surfels), HYPOTHESES / 2)
    rest = surfels
    for _ in range(MOST_PLANES):
        if len(rest) < fewest:
            return
        tolerance = image.tolerance_at(rest.points)
        seeds = rest[at_most(np.arange(len(rest)), HYPOTHESES)]
        heights = seeds.normals @ rest.points.T - np.einsum("ij,ij->i", seeds.normals, seeds.points)[:, None]
        candidates = (np.abs(heights) < tolerance) & (seeds.normals @ rest.normals.T > LEVEL)
        first = inliers = candidates[np.count_nonzero(candidates, axis=1).argmax()]
        for _ in range(3):
            facing_origin = fit_plane(rest.points[inliers | ~inliers.any()] - image.eye)
            plane = Plane(facing_origin.normal, facing_origin.offset + facing_origin.normal @ image.eye)
            near = np.abs(plane.height(rest.points)) / tolerance
            inliers = (near < 1) & (rest.normals @ plane.normal > LEVEL**3)
        if np.count_nonzero(inliers) >= fewest:
            yield _Surface(plane, rest.points[inliers], np.count_nonzero(inliers) / len(surfels))
        rest = rest[~first & ~((near < 2) & (rest.normals @ plane.normal > 0.5))]


def _score(
    surface: _Surface, objects: Mapping[int, np.ndarray], image: DepthImage, is_level: bool, posed: bool
) -> float:
    """How much it looks like the main support: large, under the objects, and touched by them."""
    plane = surface.plane
    if not objects:
        return surface.share * (surface.share > MISFIT and (is_level or not posed))
    heights = [plane.height(points) for points in objects.values()]
    above = fraction_of(np.concatenate(heights) > -CONTACT_M)
    resting = fraction_of(np.array([abs(height.min()) < CONTACT_M for height in heights]))
    score = surface.share * above**3 * (above > 0.5) * (1 + resting)
    if is_level:
        return score
    _, down, forward = plane.normal @ image.world_from_optical[:3, :3]
    is_upright = down < -0.5  # in the image; cameras are seldom upside down
    if (
        posed or not is_upright
    ) and forward**2 < 1 - LEVEL**2:  # edge-on at the side, it is a wall of a tote that is looked into
        return 0.0
    # A ramp is not level, nor is any table in a world whose z is not up. Objects must then be seen to rest on it.
    if posed and (resting < 0.5 or not (is_upright or resting * len(objects) >= 2)):
        return 0.0
    return score * (1 - down / 2)


def _under(points: np.ndarray, levels: list[_Surface]) -> _Surface | None:
    """The highest level that the object touches, else the main one or the highest below it."""
    main = levels[0]
    below = [level for level in levels if stands_over(level.plane, points)]
    below.sort(key=lambda level: level.plane.height(points).min())
    for level in below:
        if level is main or (level.plane.height(points).min() < CONTACT_M and _is_beside(level, points)):
            return level
    # What a polished table mirrors seems to reach into it.
    if fraction_of(main.plane.height(points) > 0) > 0.5 and _is_beside(main, points):
        return main
    return below[0] if below else None


def _is_beside(level: _Surface, points: np.ndarray) -> bool:
    foot = level.plane.feet(points)
    return bool(nearest_among(foot, level.points)[0].min() < NEARBY_M / 3)
