"""The network's answer for one object: each voxel's probability of being inside it."""

from dataclasses import dataclass

import numpy as np

from ff_ros.completion.grid import Grid

LEVEL = 0.43  # the probability at the surface: below one half, since unsure shapes come out too small
# A grid is too small if at least so many of its border voxels have so great a probability.
OVERFLOWS = ((3, 0.5), (12, 0.1))
RIDGE = 0.56
MOST_GAIN = 2.7  # so a ridge with a probability under 0.16 is still left out
PROMINENCE = (0.1, 0.5)  # the fraction of a voxel's probability that is ridge, from none to all of the gain
BULK = (0.85, 0.97)  # the highest probability within two voxels, from a thin part's to a solid's


@dataclass(frozen=True)
class Occupancy:
    grid: Grid
    probability: np.ndarray  # (x, y, z)

    def overflows(self) -> np.ndarray:
        """For each axis, whether the shape reaches the grid's border, or may well do."""
        ends = np.stack([self.probability.take([0, -1], axis).ravel() for axis in range(3)])
        return np.any([np.count_nonzero(ends > least, axis=1) >= voxels for voxels, least in OVERFLOWS], axis=0)

    def spread(self) -> float:
        """In metres: the volume in which two samples would differ, over the surface's area."""
        inside = self.probability > LEVEL
        faces = sum(np.count_nonzero(np.diff(inside, axis=axis)) for axis in range(3))
        differing = 2 * float(np.vdot(self.probability, 1 - self.probability))
        return self.grid.voxel * (differing + 1) / (faces + 1)

    def with_thin_walls(self) -> np.ndarray:
        """The probabilities, with every thin part's ridge brought to one height just above the surface's level.

        A wall whose place is uncertain is a low, wide ridge, and would vanish. One whose place is known was trained
        to be a voxel thick, and is mostly thinner. Bulky parts stay as they are.
        """
        window = self._window(LEVEL / MOST_GAIN, margin=3)
        probability = np.pad(self.probability[window], 1)
        nearby_peak = _over_neighbours(probability, np.maximum)
        gain = np.minimum(RIDGE / (_over_neighbours(nearby_peak, np.add) / 27 + 1e-3), MOST_GAIN)
        # An opening five voxels wide takes ridges away, and leaves slopes and plateaus.
        opened = _over_neighbours(_over_neighbours(probability, np.minimum), np.minimum)
        opened = _over_neighbours(_over_neighbours(opened, np.maximum), np.maximum)
        is_ridge = _ramp(1 - opened / (probability + 1e-3), PROMINENCE)
        is_bulky = _ramp(_over_neighbours(nearby_peak, np.maximum), BULK)
        result = self.probability.copy()
        result[window] *= (1 + (gain - 1) * is_ridge * (1 - is_bulky))[1:-1, 1:-1, 1:-1]
        return result

    def _window(self, least_probability: float, margin: int) -> tuple[slice, ...]:
        """The box around the voxels with more than that probability, or the whole grid if there are none."""
        held = self.probability > least_probability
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
