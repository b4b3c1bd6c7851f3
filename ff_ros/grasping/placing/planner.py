"""Where an object can be put down: on a support, in a container or on another object."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ff_ros.errors import InputError
from ff_ros.geometry.box import Box, upright_box
from ff_ros.geometry.camera import depth_tolerance
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply, inverted, rigid, rotation_about_z, shift
from ff_ros.grasping.body import Body
from ff_ros.grasping.clearance import APPROACH_M, LEAST_CLEARANCE_M
from ff_ros.grasping.grasp import Grasp
from ff_ros.grasping.gripper import Size, SuctionCup
from ff_ros.grasping.placing.resting import Rest, rests_of
from ff_ros.grasping.scene import Scene, scene_of
from ff_ros.grasping.trials import has_room
from ff_ros.result import Result, SceneObject

CELL_M = 0.005
SAMPLE_SPACING_M = 0.0012  # on a mesh, so that every cell gets a point
LEVEL_M = 0.005  # heights that differ by less are one surface
ROOM_M, AMPLE_ROOM_M = 0.01, 0.04  # around the object
STEADY_ANGLE = np.radians(25)  # an object that must tilt so far to fall is as steady as any
SPOT_SPACING_M, SPOTS = 0.03, 8  # for each way of standing
MOST_PLACEMENTS = 12
HAND_REACH_M = 0.5


@dataclass(frozen=True)
class Placement:
    motion: np.ndarray  # 4x4 in the result's frame: from where the object is to where it would rest
    score: float  # from 0 to 1: a ranking
    on: str  # `support_N` or `object_N`
    release: np.ndarray | None = None  # with a grasp: the 4x4 pose at which the hand lets go


class _Site(NamedTuple):
    """Maps of heights over one support or object, with z up."""

    world_from_site: np.ndarray
    cells: np.ndarray  # (rows, columns, 2): the x and y of each
    floor: np.ndarray  # of what may be stood on, or -inf
    top: np.ndarray  # of everything; inf where something may stand unseen


def plan_placements(
    result: Result,
    object_id: int,
    on: str | None = None,
    grasp: Grasp | None = None,
    *,
    padding: float = LEAST_CLEARANCE_M,
) -> list[Placement]:
    """Best first. `on` is `support_N` or `object_N`; without it, any support serves.

    With a `grasp` of this result, the hand has room to come down with the object, open and leave.
    """
    return placements_in(scene_of(result, padding), result, object_id, on, grasp)


def placements_in(
    scene: Scene, result: Result, object_id: int, on: str | None, grasp: Grasp | None, mesh: Mesh | None = None
) -> list[Placement]:
    """`mesh` stands in for the object's own, as a baseline's does."""
    objects = {found.id: found for found in result.objects + result.hidden}
    supports = {f"support_{support.id}": support.slab for support in result.supports}
    others = {f"object_{key}": key for key in objects if key != object_id}
    if object_id not in objects:
        raise InputError(f"there is no object {object_id} to place")
    if on is not None and on not in supports and on not in others:
        raise InputError(f"on must be one of {', '.join([*supports, *others])}, not {on!r}")
    if grasp and (grasp.object_id != object_id or grasp.gripper is None):
        raise InputError(f"grasp must be one that plan_grasps gave for object {object_id}")
    found = objects[object_id]
    if not found.is_completed:
        return []
    body = scene.body(object_id)
    points = at_most((mesh or found.mesh).vertices, 4000) - body.centre
    rests = rests_of(points, scene.up if found.rests_on.startswith("support") else None)

    placements = []
    for name in supports if on is None else [on]:
        if name in supports:
            site = _site_on_support(scene, supports[name], body)
        else:
            site = _site_on_object(scene, objects[others[name]], body)
        spots = [Placement(motion, score, name) for motion, score in _spots(site, points, body.centre, rests)]
        placements += _with_room_for_hand(spots, scene, body, grasp) if grasp and spots else spots
    return sorted(placements, key=lambda placement: -placement.score)[:MOST_PLACEMENTS]


def _site_on_support(scene: Scene, slab: Box, placed: Body) -> _Site:
    """Only where this frame shows the bare support, since a slab also spans holes and hidden places."""
    pose, cells, view = slab.pose @ shift(0, 0, slab.size[2] / 2), _cells_over(slab.size[:2]), scene.view
    assert view is not None
    optical = apply(inverted(view.world_from_optical) @ pose, np.dstack([cells, np.zeros(cells.shape[:2])]))
    rows, columns, in_view = view.camera.pixels_of(optical)
    depth = view.depth[rows, columns]
    is_bare = in_view & (view.ids[rows, columns] == 0) & (np.abs(depth - optical[..., 2]) < 2 * depth_tolerance(depth))
    is_bare = ndimage.binary_closing(is_bare)  # over single pixels without depth
    top = _heights(_obstacle_points(scene, placed.id), pose, cells, ceiling=2 * placed.radius + APPROACH_M)
    return _Site(pose, cells, np.where(is_bare, 0.0, -np.inf), np.where(is_bare, top, np.inf))


def _site_on_object(scene: Scene, base: SceneObject, placed: Body) -> _Site:
    """Seen from above, a container is its floor and its rim."""
    box = upright_box(base.mesh.vertices, scene.up)
    cells = _cells_over(box.size[:2] + 2 * (placed.radius + AMPLE_ROOM_M))
    ceiling = box.size[2] / 2 + 2 * placed.radius + APPROACH_M
    floor = _heights(base.mesh.sample(int(base.mesh.area() / SAMPLE_SPACING_M**2))[0], box.pose, cells, ceiling)
    top = _heights(_obstacle_points(scene, placed.id, base.id), box.pose, cells, ceiling)
    return _Site(box.pose, cells, floor, np.maximum(top, floor))


def _obstacle_points(scene: Scene, *left_out: int) -> np.ndarray:
    lattice = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 60)] * 2, [0.5]), -1).reshape(-1, 3)
    tops = [apply(box.pose, lattice * box.size) for box in (*scene.boxes, *scene.slabs)]
    return np.concatenate([scene.remembered, *tops, *(body.points for body in scene.bodies if body.id not in left_out)])


def _cells_over(size: np.ndarray) -> np.ndarray:
    xs, ys = (CELL_M * np.arange(-half, half + 1) for half in (size / 2 / CELL_M).astype(int))
    return np.stack(np.meshgrid(xs, ys, indexing="ij"), -1)


def _heights(points: np.ndarray, world_from_site: np.ndarray, cells: np.ndarray, ceiling: float) -> np.ndarray:
    """Of the highest point in each cell that is below the ceiling, or -inf."""
    local = apply(inverted(world_from_site), points)
    index = np.rint((local[:, :2] - cells[0, 0]) / CELL_M).astype(int)
    inside = ((index >= 0) & (index < cells.shape[:2])).all(1) & (local[:, 2] < ceiling)
    heights = np.full(cells.shape[:2], -np.inf)
    np.maximum.at(heights, tuple(index[inside].T), local[inside, 2])
    return heights


def _spots(
    site: _Site, points: np.ndarray, centre: np.ndarray, rests: list[Rest]
) -> Iterator[tuple[np.ndarray, float]]:
    """Motions and scores. The object stands square to the site, with its centre of mass over a cell."""
    off_centre = np.linalg.norm(site.cells, axis=2)
    for rest, quarter in product(rests, range(4)):
        site_from_world = rotation_about_z(quarter * np.pi / 2) @ upright_box(points, rest.up).pose[:3, :3].T
        half = np.abs(points @ site_from_world[:2].T).max(0)
        foot = _window(np.full(2, max(rest.margin, 0) / 2))
        level = ndimage.minimum_filter(site.floor, foot, mode="constant", cval=-np.inf)
        fits, has_ample_room = (
            ndimage.maximum_filter(site.top, _window(half + room), mode="constant", cval=np.inf) < level + LEVEL_M
            for room in (ROOM_M, AMPLE_ROOM_M)
        )
        rotation = site.world_from_site[:3, :3] @ site_from_world
        kept_upright, kept_heading = rest.up @ site.world_from_site[:3, 2], (np.trace(rotation) + 1) / 4
        steadiness = 1.0 if rest.is_present else rest.tipping_angle / STEADY_ANGLE
        factors = np.interp([steadiness, kept_upright, kept_heading], (0, 1), (0.3, 1))
        scores = fits * np.where(has_ample_room, 1, 0.7) * factors.prod() / (1 + off_centre)
        for _ in range(SPOTS):
            best = np.unravel_index(scores.argmax(), scores.shape)
            if not scores[best]:
                break
            place = apply(site.world_from_site, np.append(site.cells[best], level[best] + rest.height))
            yield rigid(rotation, place - rotation @ centre), float(scores[best])
            scores[np.abs(site.cells - site.cells[best]).max(2) < SPOT_SPACING_M] = 0


def _window(half: np.ndarray) -> tuple[int, ...]:
    return tuple(2 * np.ceil(half / CELL_M).astype(int) + 1)


def _with_room_for_hand(spots: list[Placement], scene: Scene, body: Body, grasp: Grasp) -> list[Placement]:
    assert grasp.gripper is not None
    holding = grasp.pose @ shift(0, _off_centre(body, grasp.pose, grasp.gripper.gap), 0)
    poses = np.array([spot.motion @ holding for spot in spots])
    there = replace(body, points=apply(spots[0].motion, body.points))
    obstacles = scene.obstacles_around(there, float(np.linalg.norm(np.ptp(poses[:, :3, 3], axis=0))) + HAND_REACH_M)
    obstacles = replace(obstacles, points=np.concatenate([obstacles.points, obstacles.fringe]))
    lip = obstacles.clearance if isinstance(grasp.gripper, SuctionCup) else 0
    fits = has_room(poses @ shift(0, 0, -lip), grasp.gripper, obstacles)
    fits[fits] = ~scene.touches_collision_objects(poses[fits], grasp.gripper, except_id=body.id)
    return [replace(spots[n], release=poses[n]) for n in np.flatnonzero(fits)]


def _off_centre(body: Body, pose: np.ndarray, gap: Size) -> float:
    """Where the body's middle is between the open fingers, along y. They will push it to their own."""
    x, y, z = apply(inverted(pose), body.points).T
    spanned = y[(np.abs(x) < gap[0]) & (np.abs(y) < gap[1]) & (-gap[2] < z) & (z < 0)]
    return float(spanned.min() + spanned.max()) / 2 if len(spanned) else 0.0
