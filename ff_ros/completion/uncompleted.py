"""A few specks say nothing about a shape. They are kept as an obstacle, with nothing guessed."""

import numpy as np
from scipy import ndimage

from ff_ros.completion.solid import CELLS_PER_GRID, Solid
from ff_ros.completion.surface import area_of
from ff_ros.geometry.points import at_most, bounds
from ff_ros.geometry.transforms import rigid
from ff_ros.world.observation import Observation

MOST_DOUBT = 4.0  # shapes that proved right on real frames had under 2
FINEST_M = 0.003
SKIN = 1.2  # cells around each point
PADDING = 3  # cells


def is_a_wild_guess(solid: Solid, observation: Observation) -> bool:
    """Whether the volume in which plausible shapes differ dwarfs a cube with the measured area for a face."""
    seen = sum(view.area for view in observation.views)
    return solid.spread * area_of(solid) > MOST_DOUBT * seen**1.5


def measured_solid(observation: Observation) -> Solid:
    """A thin skin around the measured points."""
    low, high = bounds(observation.points)
    cell = max(FINEST_M, float((high - low).max()) / CELLS_PER_GRID)
    cells = np.rint((observation.points - low) / cell).astype(int) + PADDING
    empty = np.ones(cells.max(0) + PADDING + 1, bool)
    empty[tuple(cells.T)] = False
    field = ((SKIN - ndimage.distance_transform_edt(empty)) / 2).clip(-0.5, 0.5).astype(np.float32)
    world_from_index = rigid(cell * np.eye(3), low - PADDING * cell)
    core = at_most(np.argwhere(~empty), 2000).astype(float)
    return Solid(field, world_from_index, 2 * cell, SKIN * cell, core, is_completed=False)
