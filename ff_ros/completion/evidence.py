"""What the views say about each voxel of an object's grid. Training and inference both call this."""

from collections.abc import Sequence
from enum import IntEnum
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ff_ros.completion.grid import Grid
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply, inverted
from ff_ros.world.observation import Observation, View

PIXELS_PER_VOXEL = 4
POINTS_PER_FACE_VOXEL = 4
NO_GROUND = (0, 0, 0, 1e3)  # far below every voxel
# In voxels, the distances over which a channel goes from 0 to 1:
FREE_RAMP = 3
SURFACE_RAMP = 1.5
GROUND_RAMP = 2


class Channel(IntEnum):
    FREE = 0  # the camera saw through it
    SURFACE = 1  # at the object's measured depth
    SHADOW = 2  # behind the object's mask
    UNDERGROUND = 3
    OCCLUDED = 4  # behind something else
    MEASURED = 5  # how close to its centre a measured point is


class Crops(NamedTuple):
    """Objects' views at a fixed size, so that a batch can be replayed as one CUDA graph. Lengths are in voxels."""

    depth: Tensor  # (object, view, row, column), 0 where unknown and along the border
    mask: Tensor
    projection: Tensor  # (object, view, 3, 4): voxel index to (column * depth, row * depth, depth)
    ground: Tensor  # (object, 4): voxel index to height above the support
    points: Tensor  # (object, point, 3): measured points as voxel indices

    def to(self, device: torch.device) -> "Crops":
        return Crops(*(tensor.to(device, non_blocking=True) for tensor in self))


def crops_of(observation: Observation, grid: Grid) -> Crops:
    """A batch of one."""
    depth, mask, projection = map(np.stack, zip(*(_window(view, grid) for view in observation.views), strict=True))
    ground = np.array(NO_GROUND)
    if observation.support is not None:
        ground = np.append(observation.support.normal, -observation.support.offset) @ grid.world_from_index
        ground /= np.linalg.norm(ground[:3])
    count = POINTS_PER_FACE_VOXEL * grid.resolution**2
    points = np.resize(apply(inverted(grid.world_from_index), at_most(observation.points, count)), (count, 3))
    floats = (torch.from_numpy(array.astype(np.float32))[None] for array in (projection, ground, points))
    return Crops(torch.from_numpy(depth)[None], torch.from_numpy(mask)[None], *floats)


def _window(view: View, grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The part of an image that the grid covers, resampled."""
    size = PIXELS_PER_VOXEL * grid.resolution
    optical_from_index = inverted(view.world_from_optical) @ grid.world_from_index
    corners = apply(optical_from_index, np.array(list(product((0, grid.resolution - 1), repeat=3))))
    rows, columns, _ = view.camera.pixels_of(corners)
    picks, window_from_image = [], np.eye(3)
    for axis, pixels in enumerate((columns, rows)):
        step = max(1.0, (np.ptp(pixels) + 1) / (size - 2))
        picked = np.rint(pixels.min() + step * np.arange(size - 2)).astype(int)
        picks.append(picked[picked <= pixels.max()])
        window_from_image[axis, [axis, 2]] = 1 / step, 1 - pixels.min() / step
    voxel = grid.voxel_along(view.centroid - view.eye)
    inner = np.s_[1 : 1 + len(picks[1]), 1 : 1 + len(picks[0])]
    depth, mask = np.zeros((size, size), np.float32), np.zeros((size, size), bool)
    depth[inner] = view.depth.take(picks[1], 0).take(picks[0], 1) / voxel
    mask[inner] = view.labels.take(picks[1], 0).take(picks[0], 1) == view.label
    return depth, mask, window_from_image @ view.camera.matrix @ optical_from_index[:3] / voxel


def batched(items: Sequence[Crops], most: int = 1) -> Crops:
    """One batch, of at least `most` views. An object with fewer repeats some, which adds no evidence."""
    most = max(most, *(item.depth.shape[1] for item in items))
    padded = []
    for item in items:
        views = torch.arange(most) % item.depth.shape[1]
        padded.append((item.depth[:, views], item.mask[:, views], item.projection[:, views], item.ground, item.points))
    return Crops(*(torch.cat(tensors) for tensors in zip(*padded, strict=True)))


def over_voxels(affine: Tensor, resolution: int) -> Tensor:
    """Rows (..., 4) applied to every voxel index: (..., x, y, z). Elementwise, so it stays in full precision."""
    index = torch.arange(resolution, device=affine.device)
    a, b, c, d = affine[..., None, None, None].unbind(-4)
    return (a * index[:, None, None] + b * index[:, None]) + (c * index + d)


def evidence_of(crops: Crops) -> Tensor:
    """(object, x, y, z, Channel), each in [0, 1]."""
    size = crops.depth.shape[-1]
    resolution = size // PIXELS_PER_VOXEL
    across, down, z = over_voxels(crops.projection, resolution).unbind(2)  # each (object, view, x, y, z)
    column = (across / z.clamp(min=1e-3)).round().clamp(0, size - 1)
    row = (down / z.clamp(min=1e-3)).round().clamp(0, size - 1)
    pixel = ((row * size + column) * (z > 0)).long().flatten(2)  # behind the camera: the empty corner
    depth = crops.depth.flatten(2).gather(2, pixel).view_as(z)
    mask = crops.mask.flatten(2).gather(2, pixel).view_as(z).float()
    valid = depth.sign()
    in_front = depth - z

    free = _most(valid * (0.5 + in_front / FREE_RAMP).clamp(0, 1))
    channels = {
        Channel.FREE: free,
        Channel.SURFACE: _most(valid * mask * (1 - in_front.abs() / SURFACE_RAMP).clamp(min=0)),
        Channel.SHADOW: _most(mask) * (1 - free),
        Channel.UNDERGROUND: (0.5 - over_voxels(crops.ground, resolution) / GROUND_RAMP).clamp(0, 1),
        Channel.OCCLUDED: _most(valid * (1 - mask)) * (1 - free),
        Channel.MEASURED: _nearness(crops.points, resolution),
    }
    # In memory each channel stays whole: to interleave them takes as long as all the above.
    return torch.stack([channels[channel] for channel in Channel], 1).movedim(1, -1)


def _most(views: Tensor) -> Tensor:
    """Over axis 1. On a CPU, `amax` is slow along so short an axis."""
    return reduce(torch.maximum, views.unbind(1))


def _nearness(points: Tensor, resolution: int) -> Tensor:
    """(object, x, y, z): 1 less the distance from each voxel's centre to the nearest point in it, or 0."""
    cell = points.round().clamp(0, resolution - 1)
    near = (1 - (points - cell).norm(dim=-1)).clamp(min=0)
    flat = ((cell[..., 0] * resolution + cell[..., 1]) * resolution + cell[..., 2]).long()
    empty = points.new_zeros(len(points), resolution**3)
    return empty.scatter_reduce_(1, flat, near, "amax").unflatten(1, (resolution,) * 3)
