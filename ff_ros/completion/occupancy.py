"""The network's answer for one object: each voxel's chance of being inside it."""

from dataclasses import dataclass

import numpy as np

from ff_ros.completion.grid import Grid

LEVEL = 0.43  # the chance at the surface: below one half, since unsure shapes come out too small
# A grid is too small if at least so many of its border voxels have so great a chance.
OVERFLOWS = ((3, 0.5), (12, 0.1))
RIDGE = 0.56
MOST_GAIN = 2.7  # so a ridge with a chance under 0.16 is still left out
PROMINENCE = (0.1, 0.5)  # the share of a voxel's chance that is ridge, from none to all of the gain
BULK = (0.85, 0.97)  # the highest chance within two voxels, from a thin part's to a solid's


@dataclass(frozen=True)
class Occupancy:
    grid: Grid
    chance: np.ndarray  # (x, y, z)

    def overflows(self) -> np.ndarray:
        """For each axis, whether the shape reaches the grid's border, or may well do."""
        ends = np.stack([self.chance.take([0, -1], axis).ravel() for axis in range(3)])
        return np.any([np.count_nonzero(ends > chance, axis=1) >= voxels for voxels, chance in OVERFLOWS], axis=0)

    def spread(self) -> float:
        """In metres: the volume in which two samples would differ, over the surface's area."""
        inside = self.chance > LEVEL
        faces = sum(np.count_nonzero(np.diff(inside, axis=axis)) for axis in range(3))
        differing = 2 * float(np.vdot(self.chance, 1 - self.chance))
        return self.grid.voxel * (differing + 1) / (faces + 1)

    def with_thin_walls(self) -> np.ndarray:
        """The chances, with every thin part's ridge brought to one height just above the surface's level.

        A wall whose place is uncertain is a low, wide ridge, and would vanish. One whose place is known was trained
        to be a voxel thick, and is mostly thinner. Bulky parts stay as they are.
        """
        window = self._window(LEVEL / MOST_GAIN, margin=3)
        chance = np.pad(self.chance[window], 1)
        nearby_peak = _over_neighbours(chance, np.maximum)
        gain = np.minimum(RIDGE / (_over_neighbours(nearby_peak, np.add) / 27 + 1e-3), MOST_GAIN)
        # An opening five voxels wide takes ridges away, and leaves slopes and plateaus.
        opened = _over_neighbours(_over_neighbours(chance, np.minimum), np.minimum)
        opened = _over_neighbours(_over_neighbours(opened, np.maximum), np.maximum)
        is_ridge = _ramp(1 - opened / (chance + 1e-3), PROMINENCE)
        is_bulky = _ramp(_over_neighbours(nearby_peak, np.maximum), BULK)
        result = self.chance.copy()
        result[window] *= (1 + (gain - 1) * is_ridge * (1 - is_bulky))[1:-1, 1:-1, 1:-1]
        return result

    def _window(self, least_chance: float, margin: int) -> tuple[slice, ...]:
        """The box around the voxels with more than that chance, or the whole grid if there are none."""
        held = self.chance > least_chance
        if not held.any():
            return (slice(None),)
        layers = [np.flatnonzero(held.any(others)) for others in ((1, 2), (0, 2), (0, 1))]
        return tuple(slice(max(held_layers[0] - margin, 0), held_layers[-1] + margin + 1) for held_layers in layers)


def _ramp(values: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    return ((values - span[0]) / (span[1] - span[0])).clip(0, 1)


def _over_neighbours(volume: np.ndarray, combine: np.ufunc) -> np.ndarray:
    """`combine` over each voxel's 3x3x3 neighbourhood. For speed, lines run on into the next, so pad the volume."""
    flat = volume.ravel()
    for stride in 1, volume.shape[2], volume.shape[1] * volume.shape[2]:
        combined = flat.copy()
        combine(flat[stride:], flat[:-stride], out=combined[stride:])
        combine(combined[:-stride], flat[stride:], out=combined[:-stride])
        flat = combined
    return flat.reshape(volume.shape)
