"""Examples for completion, stored so that each use can see them on a slightly different grid.

The simulator makes an example once. Its evidence and its target are made afresh on the training device.
"""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from ff_ros.completion.evidence import Crops, batched, crops_of, evidence_of, over_voxels
from ff_ros.completion.grid import Grid, place_grid
from ff_ros.completion.model.spec import ModelSpec
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.simulation.objects.shapes import CELLS, STEP
from ff_ros.simulation.scene import Placed
from ff_ros.training.replay import Examples
from ff_ros.world.observation import Observation

LEEWAY = 1.12  # the stored grid is this much larger, so that it can be shifted and scaled
SCALES = (0.94, 1.08)
TRANSLATION = 0.008  # of the grid's side
ROTATION_RAD = 0.015
STEPS_PER_CELL = 8  # of a signed distance that is stored in one byte
THINNEST_HALF = 0.55  # voxels: thinner shapes are fattened, or their walls would slip between voxel centres
GROWN_IF_TOO_SMALL = 0.6
GROWN_ANYWAY = 0.08  # the predictor also grows a grid when it is merely unsure


def example_of(rng: Generator, observation: Observation, placed: Placed, spec: ModelSpec, views: int) -> Examples:
    """With its views repeated up to `views`."""
    grid = _perhaps_grown(rng, place_grid(observation, spec), placed, spec.most_growths)
    grid = replace(grid, sides=spec.grid_sides(grid.sides) * LEEWAY)
    crops = batched([crops_of(observation, grid)], views)
    return {name: tensor[0] for name, tensor in crops._asdict().items()} | truth_of(placed, grid)


def _perhaps_grown(rng: Generator, grid: Grid, placed: Placed, most_growths: int) -> Grid:
    shell = apply(placed.world_from_shape, placed.shape.shell[::16])
    if rng.random() < GROWN_ANYWAY:
        grid = grid.grown(np.arange(3) == rng.integers(3))
    for _ in range(most_growths):
        if rng.random() >= GROWN_IF_TOO_SMALL:
            break
        grid = grid.grown(np.asarray(grid.excess(shell).any(0)))
    return grid


def truth_of(placed: Placed, grid: Grid) -> Examples:
    shape = placed.shape
    cell_from_index = shape.index_from_shape @ inverted(placed.world_from_shape) @ grid.world_from_index
    return {
        "volume": torch.from_numpy(np.rint(shape.volume * (STEPS_PER_CELL / STEP)).clip(-127, 127).astype(np.int8)),
        "cell_from_index": torch.from_numpy(cell_from_index[:3]).float(),
        "half_thickness": torch.tensor(shape.half_thickness / (shape.scale * STEP)).float(),  # in cells
    }


def evidence_and_target(batch: Examples, spec: ModelSpec) -> tuple[Tensor, Tensor]:
    """Each example on a grid that is translated, scaled, rotated and perhaps mirrored."""
    stored_from_new, scale = _random_grids(len(batch["ground"]), spec, batch["ground"].device)
    new_from_stored = stored_from_new[:, :3, :3] / scale[:, None, None] ** 2
    crops = Crops(
        depth=batch["depth"] / scale[:, None, None, None],
        mask=batch["mask"],
        projection=batch["projection"] @ stored_from_new[:, None] / scale[:, None, None, None],
        ground=(batch["ground"][:, None] @ stored_from_new)[:, 0] / scale[:, None],
        points=(batch["points"] - stored_from_new[:, None, :3, 3]) @ new_from_stored,
    )
    truth = batch | {"cell_from_index": batch["cell_from_index"] @ stored_from_new}
    return evidence_of(crops), occupancy_of(truth, spec.resolution)


def _random_grids(count: int, spec: ModelSpec, device: torch.device) -> tuple[Tensor, Tensor]:
    """Matrices (count, 4, 4) from a new grid's indices to the stored one's, and the new voxels' size in stored ones."""
    scale = torch.empty(count, device=device).uniform_(*SCALES) / LEEWAY
    angle = ROTATION_RAD * torch.randn(count, device=device)
    mirror = torch.where(torch.rand(count, device=device) < 0.5, -1.0, 1.0)
    matrices = torch.eye(4, device=device).repeat(count, 1, 1)
    matrices[:, :2, 0] = torch.stack([angle.cos(), angle.sin()], 1) * mirror[:, None]
    matrices[:, :2, 1] = torch.stack([-angle.sin(), angle.cos()], 1)
    matrices[:, :3, :3] *= scale[:, None, None]
    middle = (spec.resolution - 1) / 2
    translation = TRANSLATION * spec.resolution * torch.randn(count, 3, device=device)
    matrices[:, :3, 3] = middle + translation - matrices[:, :3, :3].sum(2) * middle
    return matrices, scale


def occupancy_of(truth: Examples, resolution: int) -> Tensor:
    """(example, x, y, z). It falls from 1 to 0 over two voxels, so that the surface is known to a fraction of one."""
    half = (CELLS - 1) / 2
    places = (over_voxels(truth["cell_from_index"], resolution) / half - 1).permute(0, 2, 3, 4, 1).flip(-1)
    stored = F.grid_sample(truth["volume"][:, None].float(), places, padding_mode="border", align_corners=True)[:, 0]
    cells = stored / STEPS_PER_CELL + half * (places.abs().amax(-1) - 1).clamp(min=0)
    voxel = _voxel_across_surface(cells, truth["cell_from_index"][..., :3].norm(dim=1))
    fattening = (THINNEST_HALF - truth["half_thickness"][:, None, None, None] / voxel).clamp(min=0)
    return (0.5 - (cells / voxel - fattening) / 2).clamp(0, 1)


def _voxel_across_surface(distance: Tensor, voxels: Tensor) -> Tensor:
    """(example, x, y, z): by how much a signed distance changes over one voxel, whose sides are `voxels` (example, 3).

    Within a thin wall the two slopes along an axis cancel, so the steeper is taken.
    """
    squared = torch.zeros_like(distance)
    for axis in 1, 2, 3:
        slopes = F.pad(distance.diff(dim=axis).square(), (0, 0) * (3 - axis) + (1, 1))
        squared += torch.maximum(
            slopes.narrow(axis, 0, distance.shape[axis]), slopes.narrow(axis, 1, distance.shape[axis])
        )
    least, most = (side[:, None, None, None] for side in voxels.aminmax(dim=1))
    return squared.sqrt().clamp(least, most)
