"""The planes that objects rest on, in one frame."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ff_ros.geometry.camera import depth_tolerance
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.neighbours import nearest_among
from ff_ros.geometry.plane import Plane, fit_plane, largest_plane, planes_through, shares_between
from ff_ros.geometry.points import at_most, share_of

SAMPLED_PIXELS = 20_000
SURROUNDING_POINTS = 3000
OBJECT_POINTS = 60  # of each
PROBES = 1000
FEWEST_PROBES = 60
CANDIDATES = 150
MOST_SUPPORTS = 4
LEAST_SHARE = 0.15  # of the objects' surroundings
LEAST_LEVEL_SHARE = 0.04  # the same where up is known: a shelf's board shows little of itself
SUNK_M = 0.012  # an object may seem to reach this far into its support, or to stop this far short of it
SUNK_SHARE = 0.05
LEVEL = np.cos(np.radians(20))
GRAZING = np.sin(np.radians(20))
UPRIGHT_IN_IMAGE = 0.5  # of a normal, pointing to the image's top
SAME_PLANE_M = 0.02
BESIDE = 0.035  # of the range: a few of the sampled pixels
NEXT_SLICE = (1.5, 3.5)  # in tolerances
WALL_SLICE = 6  # in tolerances
ON_WALL = 0.02  # of the range, from a wall's points as seen from above
WALL_SHARE = 0.7
FAR_M = 1e3  # compiled loops take no infinities


@dataclass(frozen=True)
class SeenSupport:
    plane: Plane
    labels: tuple[int, ...]  # of the objects that stand over it
    points: np.ndarray  # (n, 3): what was measured of it
    objects: np.ndarray  # (m, 3): points of those objects


def find_supports(frame: Frame, labels: np.ndarray) -> list[SeenSupport]:
    """In optical axes, the main one first. With a pose, the world's z is taken to be up."""
    objects, rest = _sampled(frame, labels)
    if len(rest) < FEWEST_PROBES:
        return []
    up = None if frame.world_from_sensor is None else frame.world_from_optical[2, :3]
    if not objects:
        return _bare_support(frame, rest, up)
    main = _main_plane(list(objects.values()), rest, up)
    if main is None:
        return []
    planes = [main, *_other_levels(main, list(objects.values()), rest)]
    under = {label: _plane_under(points, planes, rest) for label, points in objects.items()}
    supports = []
    for plane in planes:
        if on_it := tuple(label for label in objects if under[label] is plane):
            points = np.concatenate([objects[label] for label in on_it])
            supports.append(SeenSupport(plane, on_it, rest[_lies_on(plane, rest)], points))
    return supports


def _sampled(frame: Frame, labels: np.ndarray) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """Points of each object by label, and of all that is no object."""
    step = max(1, int(np.sqrt(frame.depth.size / SAMPLED_PIXELS)))
    depth, labels = frame.depth[::step, ::step].ravel(), labels[::step, ::step].ravel()
    camera = frame.camera.decimated(step)

    def points_of(pixels: np.ndarray, count: int) -> np.ndarray:
        chosen = at_most(pixels, count)
        return camera.points_at(chosen // camera.width, chosen % camera.width, depth[chosen])

    labelled = np.flatnonzero((labels > 0) & (depth > 0))
    names = labels[labelled]
    objects = {int(label): points_of(labelled[names == label], OBJECT_POINTS) for label in np.unique(names)}
    return objects, points_of(np.flatnonzero((labels == 0) & (depth > 0)), SURROUNDING_POINTS)


def _lies_on(plane: Plane, points: np.ndarray) -> np.ndarray:
    return np.abs(plane.height(points)) < depth_tolerance(points[:, 2])


def stands_over(plane: Plane, points: np.ndarray) -> bool:
    """False for an object on a lower level, which the plane must not cut."""
    return bool((plane.height(points) < -SUNK_M).mean() < SUNK_SHARE)


def _touches(plane: Plane, points: np.ndarray) -> bool:
    return stands_over(plane, points) and bool(plane.height(points).min() < SUNK_M)


def _bare_support(frame: Frame, rest: np.ndarray, up: np.ndarray | None) -> list[SeenSupport]:
    plane = largest_plane(frame.depth, frame.camera)
    on_it = _lies_on(plane, rest)
    if on_it.mean() < LEAST_SHARE or (up is not None and plane.normal @ up < LEVEL):
        return []
    return [SeenSupport(plane, (), rest[on_it], np.zeros((0, 3)))]


def _main_plane(objects: list[np.ndarray], rest: np.ndarray, up: np.ndarray | None) -> Plane | None:
    plane = _plane_near(objects, rest, up)
    if plane is not None or up is None:
        return plane
    # A ramp is not level, nor is any table in a world whose z is not up. Objects must then be seen to rest on it.
    plane = _plane_near(objects, rest, None)
    if plane is None or abs(plane.normal[2]) < GRAZING:  # edge-on, it is a wall of the tote that is looked into
        return None
    resting = sum(_touches(plane, points) for points in objects)
    could_be_a_wall = resting < 2 and -plane.normal[1] < UPRIGHT_IN_IMAGE
    return plane if resting >= len(objects) / 2 and not could_be_a_wall else None


def _other_levels(main: Plane, objects: list[np.ndarray], rest: np.ndarray) -> list[Plane]:
    """Planes parallel to `main`, for the objects that do not rest on it."""
    planes, elsewhere = [main], rest
    for _ in range(MOST_SUPPORTS - 1):
        objects = [points for points in objects if not _touches(planes[-1], points)]
        elsewhere = elsewhere[np.abs(planes[-1].height(elsewhere)) > SAME_PLANE_M]
        plane = _plane_near(objects, elsewhere, main.normal, widen=False) if objects and len(elsewhere) else None
        if plane is None:
            break
        planes.append(plane)
    return [plane for plane in planes[1:] if not _is_slice(plane, rest)]


def _is_slice(plane: Plane, rest: np.ndarray) -> bool:
    """Whether the plane only cuts through walls, so that its points lie over or under others."""
    heights = np.abs(plane.height(rest)) / depth_tolerance(rest[:, 2])
    flat = rest - plane.height(rest)[:, None] * plane.normal
    on_it = flat[heights < 1]
    apart, _ = nearest_among(flat[(heights > NEXT_SLICE[0]) & (heights < WALL_SLICE)], on_it)
    return share_of(apart < ON_WALL * on_it[:, 2]) > WALL_SHARE


def _plane_under(points: np.ndarray, planes: list[Plane], rest: np.ndarray) -> Plane | None:
    """The highest plane below the object. A plane above the main one must also have been seen beside it."""
    below = [plane for plane in planes if stands_over(plane, points)]
    reach = BESIDE * np.median(points[:, 2])
    for plane in sorted(below, key=lambda plane: plane.height(points).min()):
        if plane is planes[0] or planes[0] not in below:
            return plane
        foot = points - plane.height(points)[:, None] * plane.normal
        if _touches(plane, points) and (nearest_among(foot, rest[_lies_on(plane, rest)])[0] < reach).any():
            return plane
    return None


def _plane_near(objects: list[np.ndarray], rest: np.ndarray, up: np.ndarray | None, widen: bool = True) -> Plane | None:
    """Surroundings count by how near an object they are, so a table beats a larger wall or floor."""
    points = at_most(np.concatenate(objects), 200)
    reach = 0.04 + 0.35 * float(np.median(np.linalg.norm(points - np.median(points, 0), axis=1)))
    apart, _ = nearest_among(at_most(points, 80), rest)
    # Where other things hide the objects' feet, the support shows only farther off.
    for each in (reach, 4 * reach) if widen else (reach,):
        weights = np.exp(-apart / each) * (apart < 5 * each)
        if np.count_nonzero(weights) >= FEWEST_PROBES:
            probes = rest[np.random.default_rng(0).choice(len(rest), PROBES, p=weights / weights.sum())]
            if plane := _best_plane(points, probes, up):
                return plane
    return None


def _best_plane(objects: np.ndarray, probes: np.ndarray, up: np.ndarray | None) -> Plane | None:
    """By RANSAC: one that holds many probes, has few behind it, and has the objects above it."""
    tolerance = float(depth_tolerance(np.median(probes[:, 2])))
    normals, offsets = planes_through(probes, CANDIDATES)
    if up is not None:  # a small board is seldom hit by three random points, but often by one
        normals = np.concatenate([normals, np.tile(up, (CANDIDATES, 1)).astype(normals.dtype)])
        offsets = np.append(offsets, probes[:CANDIDATES] @ normals[-1])
    share_between = partial(shares_between, normals, offsets, probes)
    share = share_between(-tolerance, tolerance)
    behind = share_between(-FAR_M, -3 * tolerance)
    above = shares_between(normals, offsets, objects, -SUNK_M, FAR_M)
    merit = above**3 * (above > 0.5) * (offsets < -SAME_PLANE_M)
    if up is None:
        merit *= (share - behind) * _likely_up(normals) * (share > LEAST_SHARE)
    else:
        # A slice through a bin's walls holds probes too, but no more than the slices just above and below it.
        near, far = np.multiply(NEXT_SLICE, tolerance)
        share = share - (share_between(near, far) + share_between(-far, -near)) / 2
        merit *= share * (1 - behind) * (normals @ up > LEVEL) * (share > LEAST_LEVEL_SHARE)
    best = merit.argmax()
    if merit[best] <= 0:
        return None
    plane = Plane(normals[best], float(offsets[best]))
    for _ in range(2):
        plane = fit_plane(probes[np.abs(plane.height(probes)) < tolerance])
    return plane if up is None or plane.normal @ up > LEVEL else None


def _likely_up(normals: np.ndarray) -> np.ndarray:
    """Without a pose. Cameras are seldom upside down, and a plane seen edge-on at the side is a wall of a tote."""
    is_side_wall = (np.abs(normals[:, 2]) < GRAZING) & (-normals[:, 1] < UPRIGHT_IN_IMAGE)
    return (1 - 0.5 * normals[:, 1]) * ~is_side_wall
