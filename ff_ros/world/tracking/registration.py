"""The rigid motion that lays a body's measured surface onto a new view of it.

It is point-to-plane ICP, with one more kind of pair: a point in space that the other side saw empty is drawn to the
nearest surface. That fixes what planes alone cannot, such as a bar that slides along its length. What nothing fixes,
such as a can's turn about its axis, stays as it started.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ff_ros.geometry.neighbours import nearest_among
from ff_ros.geometry.points import at_most, share_of
from ff_ros.geometry.transforms import apply, inverted, rigid, rotation_of, unit
from ff_ros.geometry.vectors import compiled, cross, dot, minus, read, scaled
from ff_ros.world.observation import Observation
from ff_ros.world.surroundings.planes import SUNK_M
from ff_ros.world.tracking.model import SurfaceModel

POSE_ERROR_M = 0.007  # what a robot's kinematics and hand-eye calibration usually leave
NOISE_M = 0.004  # by which two views of one surface may differ, beyond the tolerance of one
PROBES = 200
OUTLINE_PROBES = 1000
NORMAL_BASELINE_M = 0.007
ITERATIONS = 12
SETTLED_M = 0.0005
FIRST_GATE = 3.0  # in tolerances: the farthest apart that two points are paired at first
DAMPING = 0.01  # of the pairs' weight, against any one step
LEAST_STIFFNESS = 0.03  # of the same: noisy normals make even a turn about an axis of symmetry seem this stiff
FREE_SPACE_WEIGHT = 2.0
MOST_MISFIT = 0.06


@dataclass(frozen=True, eq=False)
class Fit:
    world_from_body: np.ndarray
    overlap: float  # the share of the view that lies on the body's known surface
    confirmed: float  # the share of that surface that lies on the view
    contradicted: float  # the share of either that lies where the other saw through
    misfit: float  # the same, counting only what noise cannot account for
    stiffness: np.ndarray = field(default_factory=lambda: np.zeros((3, 3)))  # how well each shift in the world is fixed
    is_measured: bool = True  # False: the view shows too little, and the pose is only the one expected

    @property
    def shared(self) -> float:
        """Either may be a small part of the other, as when a thing comes into view."""
        return max(self.overlap, self.confirmed)

    @property
    def explains(self) -> bool:
        return self.misfit < MOST_MISFIT


class Target:
    """A new view, prepared for bodies to be compared with it."""

    def __init__(self, observation: Observation, probes: int = PROBES) -> None:
        (view,) = observation.views
        self.observation, self.view, self.support = observation, view, observation.support
        self.points = at_most(view.points, probes)
        self.dense = at_most(view.points, OUTLINE_PROBES)

    @cached_property
    def spread(self) -> float:
        return float(np.sqrt(self.points.var(0).sum())) + 1e-6

    @cached_property
    def surface(self) -> np.ndarray:
        return at_most(self.view.points, 3 * OUTLINE_PROBES)

    @cached_property
    def normals(self) -> np.ndarray:
        """Of `points`, facing the camera, from the depth around each. Zero at an edge."""
        view = self.view
        rows, columns = view.look_up(self.points).pixels
        reach = max(1, round(NORMAL_BASELINE_M * view.camera.fx / view.distance))
        around_rows = (rows + reach * np.array([[0], [0], [-1], [1]])).clip(0, view.camera.height - 1)
        around_columns = (columns + reach * np.array([[-1], [1], [0], [0]])).clip(0, view.camera.width - 1)
        depth = view.depth[around_rows, around_columns]
        left, right, top, bottom = view.camera.points_at(around_rows, around_columns, depth)
        inside = ((view.labels[around_rows, around_columns] == view.label) & (depth > 0)).all(0)
        return unit(np.cross(bottom - top, right - left)) @ view.world_from_optical[:3, :3].T * inside[:, None]


def contradicted(model: SurfaceModel, target: Target, world_from_body: np.ndarray, slack: float = 0.0) -> float:
    """The share of the body that would be in seen space or under the support, or of the view that was seen empty."""
    return _compared(model, target, world_from_body, slack)[1]


def _compared(model: SurfaceModel, target: Target, world_from_body: np.ndarray, slack: float) -> tuple[float, float]:
    """The shares that are confirmed and contradicted."""
    probes = apply(world_from_body, model.probes)
    verdict = target.view.look_up(probes, slack)
    gone = verdict.seen_through
    if target.support is not None:
        gone = gone | (target.support.height(probes) < -SUNK_M - slack)
    appeared = model.saw_through(apply(inverted(world_from_body), target.dense), slack)
    return share_of(verdict.on_surface & target.view.in_mask(verdict)), max(share_of(gone), share_of(appeared))


def fit_at(model: SurfaceModel, target: Target, world_from_body: np.ndarray, slack: float = 0.0) -> Fit:
    overlap = share_of(model.covers(apply(inverted(world_from_body), target.points), slack))
    confirmed, share = _compared(model, target, world_from_body, slack)
    misfit = share if share < MOST_MISFIT else contradicted(model, target, world_from_body, slack + NOISE_M)
    return Fit(world_from_body, overlap, confirmed, share, misfit)


def register(model: SurfaceModel, target: Target, start: np.ndarray, settled_m: float = SETTLED_M) -> Fit:
    """The best fit near the pose `start`, which is a world_from_body."""
    body_from_world = inverted(start)
    for iteration in range(ITERATIONS):
        gate = model.tolerance * max(1.0, FIRST_GATE * 0.7**iteration)
        equations = np.zeros((6, 7))
        _add_surface_pairs(equations, model, target, body_from_world, gate)
        _add_free_space_pairs(equations, model, target, body_from_world)
        step = _step(equations)
        turn = rotation_of(step[3:] / model.radius)
        body_from_world = rigid(turn, model.centre + step[:3] - turn @ model.centre) @ body_from_world
        if np.linalg.norm(step) < settled_m:
            break
    turn = body_from_world[:3, :3]
    stiffness = turn.T @ equations[:3, :3] @ turn / (np.trace(equations[:3, :3]) + 1)
    return replace(fit_at(model, target, inverted(body_from_world)), stiffness=stiffness)


def refined(model: SurfaceModel, target: Target, fit: Fit) -> Fit:
    """With more points and patience, for a view that is to be kept: its error would stay in the shape."""
    dense = Target(target.observation, OUTLINE_PROBES)
    better = register(model, dense, fit.world_from_body, SETTLED_M / 4)
    return better if better.explains else fit


def _step(equations: np.ndarray) -> np.ndarray:
    """The shift and turn (6,) that solve the normal equations. It turns only for what no shift can explain."""
    equations = equations / (np.trace(equations[:3, :3]) + 1)
    shifts, coupling, turns = equations[:3, :3], equations[:3, 3:6], equations[3:, 3:6]
    per_pull = _compliance(shifts)
    free_turns = turns - coupling.T @ np.linalg.solve(shifts + 1e-3 * np.eye(3), coupling)
    turn = _compliance(free_turns) @ (equations[3:, 6] - coupling.T @ per_pull @ equations[:3, 6])
    return np.append(per_pull @ (equations[:3, 6] - coupling @ turn), turn)


def _compliance(stiffness: np.ndarray) -> np.ndarray:
    """The inverse (3, 3), along those directions that are really constrained."""
    values, directions = np.linalg.eigh(stiffness)
    return directions * ((values > LEAST_STIFFNESS) / (values + DAMPING)) @ directions.T


def _add_surface_pairs(
    equations: np.ndarray, model: SurfaceModel, target: Target, body_from_world: np.ndarray, gate: float
) -> None:
    points = apply(body_from_world, target.points)
    normals = target.normals @ body_from_world[:3, :3].T
    distance, nearest = model.nearest(points, gate)
    wanted = model.points[nearest]
    along = np.einsum("ij,ij->i", wanted - points, normals)
    # A point beyond the known surface's edge is new, and must not be dragged onto it.
    opposite = distance**2 - along**2 < (1.2 * model.spacing) ** 2
    same_side = np.einsum("ij,ij->i", normals, model.to_eye[nearest]) > 0
    weights = (opposite & same_side) / (1 + (along / (gate / 2)) ** 2)
    _accumulate(equations, points, wanted, normals, weights, model.centre, model.radius)


def _add_free_space_pairs(
    equations: np.ndarray, model: SurfaceModel, target: Target, body_from_world: np.ndarray
) -> None:
    """Those that lie far from any surface are another object's, or a part that has come away."""
    reach = max(FIRST_GATE * model.tolerance, 0.3 * model.radius)
    dense = apply(body_from_world, target.dense)
    appeared = dense[model.saw_through(dense, NOISE_M / 2)]
    distance, nearest = model.nearest(appeared, reach)
    points, wanted = [appeared[distance < reach]], [model.points[nearest[distance < reach]]]

    probes = apply(inverted(body_from_world), model.probes)
    gone = target.view.look_up(probes, NOISE_M / 2).seen_through
    if gone.any():
        distance, nearest = nearest_among(target.surface, probes[gone])
        points.append(apply(body_from_world, target.surface[nearest[distance < reach]]))
        wanted.append(model.probes[gone][distance < reach])
    here, there = np.concatenate(points), np.concatenate(wanted)
    weights = np.full(len(here), FREE_SPACE_WEIGHT)
    _accumulate(equations, here, there, unit(there - here), weights, model.centre, model.radius)


@compiled
def _accumulate(
    equations: np.ndarray,
    points: np.ndarray,
    wanted: np.ndarray,
    directions: np.ndarray,
    weights: np.ndarray,
    centre: np.ndarray,
    radius: float,
) -> None:
    """Add to the normal equations (6, 7) of a shift and a turn, in metres at `radius`, that close each pair."""
    for n in range(len(points)):
        point, direction = read(points, n, 0), read(directions, n, 0)
        lever = cross(scaled(minus(point, (centre[0], centre[1], centre[2])), 1 / radius), direction)
        row = (*direction, *lever, dot(minus(read(wanted, n, 0), point), direction))
        for i in range(6):
            for j in range(7):
                equations[i, j] += weights[n] * row[i] * row[j]
