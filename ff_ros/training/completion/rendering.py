"""RealDiff's geometric losses: occupancy rendered along each view's rays, against its mask and a depth prior."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ff_ros.completion.evidence import Crops

RAYS = 1024  # of each view


class Rendered(NamedTuple):
    """Each (object, view, ray)."""

    silhouette: Tensor
    depth: Tensor  # in voxels
    pixels: Tensor  # flat indices into the view's window


def at_pixels(images: Tensor, pixels: Tensor) -> Tensor:
    return images.flatten(2).gather(2, pixels)


def render_rays(occupancy: Tensor, crops: Crops, pixels: Tensor) -> Rendered:
    """One sample a voxel. A ray outside the mask ends at what it measured: the object may go on behind that."""
    resolution, size = occupancy.shape[-1], crops.depth.shape[-1]
    linear, translation = crops.projection[..., :3], crops.projection[..., 3]
    middle = linear[..., 2, :].sum(-1) * (resolution - 1) / 2 + translation[..., 2]
    depths = middle[..., None, None] + torch.arange(-0.75 * resolution, 0.75 * resolution, device=occupancy.device)
    rays = torch.stack([pixels % size, pixels // size, torch.ones_like(pixels)], -1).float()
    inverse = torch.linalg.inv(linear).mT
    indices = (rays @ inverse)[..., None, :] * depths[..., None] - (translation[..., None, :] @ inverse)[..., None, :]
    grid = (2 * indices / (resolution - 1) - 1).flip(-1)
    along = F.grid_sample(occupancy[:, None], grid, align_corners=True)[:, 0]
    reach = at_pixels(crops.depth, pixels)[..., None]
    along = along * (at_pixels(crops.mask, pixels)[..., None] | (depths < reach - 1))
    # Alpha compositing. The paper's sum of exp(-occupancy) terms exceeds 1 behind a solid surface.
    weights = along * torch.cumprod(F.pad(1 - 0.999 * along[..., :-1], (1, 0), value=1), -1)
    silhouette = weights.sum(-1)
    return Rendered(silhouette, (weights * depths).sum(-1) / silhouette.clamp(min=1e-3), pixels)


def random_pixels(crops: Crops) -> Tensor:
    known = (crops.mask | (crops.depth > 0)).flatten(2).float() + 1e-9
    return torch.multinomial(known.flatten(0, 1), RAYS, replacement=True).unflatten(0, known.shape[:2])


def silhouette_loss(rendered: Rendered, mask: Tensor) -> Tensor:
    return (rendered.silhouette - at_pixels(mask, rendered.pixels).float()).abs().mean()


def depth_loss(rendered: Rendered, mask: Tensor, prior: Tensor) -> Tensor:
    """The mean error in voxels, after the scale and shift that fit each view best."""
    target = at_pixels(prior, rendered.pixels)
    weight = (at_pixels(mask, rendered.pixels) & (target > 0) & (rendered.silhouette > 0.5)).float()

    def centred(values: Tensor) -> Tensor:
        return (values - (values * weight).sum(-1, keepdim=True) / weight.sum(-1, keepdim=True).clamp(min=1)) * weight

    depth, target = centred(rendered.depth), centred(target)
    scale = ((depth * target).sum(-1, keepdim=True) / depth.square().sum(-1, keepdim=True).clamp(min=1e-6)).detach()
    return (scale * depth - target).abs().sum() / weight.sum().clamp(min=1)
