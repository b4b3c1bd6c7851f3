"""From coarse occupancy to a finer solid that agrees with every measurement."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from ff_ros.completion.occupancy import LEVEL, Occupancy
from ff_ros.geometry.interpolation import sample_volume, trilinear
from ff_ros.geometry.mesh import MARGIN
from ff_ros.geometry.points import at_most, bounds, fraction_of
from ff_ros.geometry.transforms import apply, inverted, rigid
from ff_ros.geometry.union_find import count_parts
from ff_ros.geometry.vectors import compiled, moved
from ff_ros.world.observation import Observation

FINEST_M = 0.002
CELLS_PER_GRID = 64
PADDING = 1.5  # voxels of field around the shape
SLACK_M = 0.001  # left in front of the nearest measured depth
UNEXPLAINED = 0.2  # a measured point at less occupancy than this is missing from the shape
PLAUSIBLE = 0.04  # ... and at less than this, it is more likely a leak in the mask
WELL_OUTSIDE = -0.25  # a cell with a lower value has no bearing on the surface
BEAD_RADIUS = 0.9  # cells: just enough to hold one
SEAM = 0.03  # of the field, left between two solids that meet
ISLAND_FRACTION = 0.1  # of the largest part
ISLAND_POINTS = 4  # of the cells around measured points


@dataclass(frozen=True, eq=False)
class Solid:
    field: np.ndarray  # positive inside; it changes by about 1 over `ramp` metres, and levels off at +-0.5
    world_from_index: np.ndarray
    ramp: float
    spread: float  # metres by which the plausible shapes differ, over the whole surface
    core: np.ndarray  # (n, 3): some indices of cells inside
    is_completed: bool = True  # False: it only wraps what was measured

    @cached_property
    def index_from_world(self) -> np.ndarray:
        return inverted(self.world_from_index)

    @cached_property
    def cell(self) -> float:
        return float(np.linalg.norm(self.world_from_index[:3, 0]))

    @cached_property
    def ball(self) -> tuple[np.ndarray, float]:
        """The centre and radius of a ball around the whole field."""
        middle = np.array(self.field.shape) / 2
        return apply(self.world_from_index, middle), float(np.linalg.norm(middle)) * self.cell

    def transformed(self, target_from_source: np.ndarray) -> "Solid":
        return replace(self, world_from_index=target_from_source @ self.world_from_index)

    def at(self, points: np.ndarray) -> np.ndarray:
        return sample_volume(self.field, self.index_from_world, np.ascontiguousarray(points, float))

    def overlaps(self, other: "Solid") -> bool:
        """Whether the two claim any of the same space, or come close to it."""
        other_from_own = other.index_from_world @ self.world_from_index
        return _reaches_into(self.core, other.field, other_from_own) or _reaches_into(
            other.core, self.field, inverted(other_from_own)
        )

    def yielding_to(self, rivals: list["Solid"]) -> "Solid":
        """Space that two solids claim goes to the surer."""
        if not rivals:
            return self
        field = self.field.copy()
        for rival in rivals:
            _yield(field, self.field, rival.field, rival.index_from_world @ self.world_from_index)
        return replace(self, field=field)


def solid_of(occupancy: Occupancy, observation: Observation) -> Solid:
    grid, probability = occupancy.grid, occupancy.with_thin_walls()
    measured = apply(inverted(grid.world_from_index), at_most(observation.points, 3000))
    cell = min(max(grid.voxel * grid.resolution / CELLS_PER_GRID, FINEST_M), grid.voxels.min())
    step = cell / grid.voxels  # the field's cells are cubes
    field, low = _refined(probability, measured, step)
    world_from_index, ramp = grid.world_from_index @ rigid(np.diag(step), low), 2 * grid.voxel

    _add_beads(field, (_unexplained(probability, measured) - low) / step, cell / ramp)
    for view in observation.views:
        _carve(field, view.depth, view.image.pixel_from_world @ world_from_index, ramp)
    if (support := observation.support) is not None:
        ground = np.append(support.normal, -support.offset) @ world_from_index / ramp
        ground[3] -= 1.2 * MARGIN  # meshing may move the surface out by MARGIN
        _cut(field, ground)
    inside = _without_islands(field, (measured - low) / step)
    core = np.stack(np.unravel_index(at_most(np.flatnonzero(inside), 2000), field.shape), 1).astype(float)
    return Solid(field, world_from_index, ramp, occupancy.spread(), core)


def _refined(probability: np.ndarray, measured: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A field with cells of `step` (3,) voxels around the shape and the measured points, and its first cell's place."""
    held = probability > LEVEL - 0.1
    low, high = bounds(measured)
    for axis, others in enumerate([(1, 2), (0, 2), (0, 1)]):
        if len(layers := np.flatnonzero(held.any(others))):
            low[axis], high[axis] = min(low[axis], layers[0]), max(high[axis], layers[-1])
    low, high = (low - PADDING).clip(-2), (high + PADDING).clip(max=len(probability) + 1)
    field = np.pad(probability, 1) - np.float32(LEVEL)
    for axis, cells in enumerate(np.ceil((high - low) / step).astype(int).clip(2) + 1):
        places = (low[axis] + 1 + step[axis] * np.arange(cells)).clip(0, len(probability) + 1)
        weights = (1 - np.abs(places[:, None] - np.arange(len(probability) + 2))).clip(0).astype(np.float32)
        field = np.tensordot(field, weights, (0, 1))  # linear interpolation; three turns bring the axes back
    return field, low


def _unexplained(probability: np.ndarray, measured: np.ndarray) -> np.ndarray:
    likely = sample_volume(probability, np.eye(4), measured)
    # Where the model explains less than half of what was measured, it is the model that is wrong.
    model_is_wrong = fraction_of(likely < UNEXPLAINED) > 0.5
    return measured[(likely < UNEXPLAINED) & ((likely > PLAUSIBLE) | model_is_wrong)]


def _without_islands(field: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Empty the small parts with no measured point on them, which are the network's noise. Returns what is inside."""
    inside = field > 0
    if count_parts(inside) > 1:  # seldom, and to label them takes far longer
        parts, count = ndimage.label(inside)
        sizes = np.bincount(parts[inside], minlength=count + 1)
        cells = (measured[:, None] + [(0, 0, 0), (1, 1, 1), (1, 0, 1), (0, 1, 0)]).astype(int)
        touched = parts[tuple(cells.reshape(-1, 3).clip(0, np.array(field.shape) - 1).T)]
        stray = (np.bincount(touched, minlength=count + 1) < ISLAND_POINTS) & (sizes < ISLAND_FRACTION * sizes.max())
        if stray[1:].any():
            field[stray[parts] & inside] = -0.1
            return field > 0
    return inside


@compiled
def _add_beads(field: np.ndarray, centres: np.ndarray, slope: float) -> None:
    for x, y, z in centres:
        for i in range(max(int(x) - 1, 0), min(int(x) + 3, field.shape[0])):
            for j in range(max(int(y) - 1, 0), min(int(y) + 3, field.shape[1])):
                for k in range(max(int(z) - 1, 0), min(int(z) + 3, field.shape[2])):
                    distance = np.sqrt((i - x) ** 2 + (j - y) ** 2 + (k - z) ** 2)
                    field[i, j, k] = max(field[i, j, k], slope * (BEAD_RADIUS - distance))


@compiled
def _carve(field: np.ndarray, depth: np.ndarray, pixel_from_index: np.ndarray, ramp: float) -> None:
    """Empty what the camera saw through. A cell counts as seen through only if no pixel around it says otherwise."""
    for i in range(field.shape[0]):
        for j in range(field.shape[1]):
            for k in range(field.shape[2]):
                if field[i, j, k] < WELL_OUTSIDE:
                    continue
                u, v, z = moved(pixel_from_index, i, j, k)
                if z <= 0 or not (z <= v < z * (depth.shape[0] - 2) and z <= u < z * (depth.shape[1] - 2)):
                    continue
                row, column = int(v / z + 0.5), int(u / z + 0.5)
                nearest = min(depth[row, column], depth[row, column - 1], depth[row, column + 1])
                nearest = min(nearest, depth[row - 1, column], depth[row + 1, column])
                if nearest > 0:
                    field[i, j, k] = min(field[i, j, k], max((z - nearest + SLACK_M) / ramp, WELL_OUTSIDE))


@compiled
def _cut(field: np.ndarray, ground: np.ndarray) -> None:
    """`ground` (4,) takes a cell's index to its height, in ramps."""
    for i in range(field.shape[0]):
        for j in range(field.shape[1]):
            for k in range(field.shape[2]):
                field[i, j, k] = min(field[i, j, k], ground[0] * i + ground[1] * j + ground[2] * k + ground[3])


@compiled
def _within(field: np.ndarray, x: float, y: float, z: float) -> bool:
    return 0 <= x <= field.shape[0] - 1 and 0 <= y <= field.shape[1] - 1 and 0 <= z <= field.shape[2] - 1


@compiled
def _reaches_into(cells: np.ndarray, rival: np.ndarray, rival_from_own: np.ndarray) -> bool:
    for i, j, k in cells:
        x, y, z = moved(rival_from_own, i, j, k)
        if _within(rival, x, y, z) and trilinear(rival, x, y, z) > WELL_OUTSIDE:
            return True
    return False


@compiled
def _yield(field: np.ndarray, own: np.ndarray, rival: np.ndarray, rival_from_own: np.ndarray) -> None:
    for i in range(field.shape[0]):
        for j in range(field.shape[1]):
            for k in range(field.shape[2]):
                if own[i, j, k] > WELL_OUTSIDE:
                    x, y, z = moved(rival_from_own, i, j, k)
                    if _within(rival, x, y, z):
                        field[i, j, k] = min(field[i, j, k], own[i, j, k] - trilinear(rival, x, y, z) - SEAM)
