"""A graph network that corrects fitted normals where planes fail: on narrow breaks, at creases and in sparse clouds.

It sees only distances and angles, and answers with a mix of its neighbours' normals and offsets. So it turns with
the cloud exactly, and has no orientations to learn.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ff_ros.assembly.surface.normals import NormalFit, fit_normals

_EDGE_FEATURES = 9
_CPU_CHUNK = 1024  # points at a time, so that their edges stay in the cache


@dataclass(frozen=True)
class NormalSpec:
    width: int
    layers: int


def _dot(a: Tensor, b: Tensor) -> Tensor:
    """Several times faster than a sum over so short an axis."""
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2]


def _edge_features(offsets: Tensor, normals: Tensor, theirs: Tensor, exposure: Tensor) -> Tensor:
    """(points, neighbours, _EDGE_FEATURES), from the offset to each neighbour and the normals at its two ends."""
    lengths = _dot(offsets, offsets).sqrt() - 1.5
    rises = [_dot(offsets, normals), _dot(offsets, theirs)]
    # Heights come on two scales, since in a clean scan a hundredth of a spacing tells one face from another.
    fine = [rise / (rise.abs() + 0.05) for rise in rises]
    angles = [_dot(theirs, normals), _dot(theirs, exposure)]
    return torch.stack([lengths, *rises, *fine, fine[0].abs(), fine[1].abs(), *angles], -1)


class _Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.edge = nn.Linear(_EDGE_FEATURES, width)
        self.ends = nn.Linear(width, 2 * width)
        self.message = nn.Linear(width, width)
        self.mix = nn.Linear(width, 2, bias=False)
        self.update = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, width))
        self.keep = nn.Linear(width, 2)

    def forward(
        self, state: Tensor, normals: Tensor, offsets: Tensor, near: Tensor, exposure: Tensor
    ) -> tuple[Tensor, Tensor]:
        own, other = (half.contiguous() for half in self.ends(state).chunk(2, -1))
        size = len(state) if state.is_cuda else _CPU_CHUNK
        chunks = zip(*(tensor.split(size) for tensor in (state, own, normals, offsets, near, exposure)), strict=True)
        states, corrected = zip(*(self._pass(other, normals, *chunk) for chunk in chunks), strict=True)
        return torch.cat(states), torch.cat(corrected)

    def _pass(
        self,
        other: Tensor,
        all_normals: Tensor,
        state: Tensor,
        own: Tensor,
        normals: Tensor,
        offsets: Tensor,
        near: Tensor,
        exposure: Tensor,
    ) -> tuple[Tensor, Tensor]:
        def of_neighbours(values: Tensor) -> Tensor:
            return values.index_select(0, near.flatten()).unflatten(0, near.shape)

        theirs = of_neighbours(all_normals)
        edges = _edge_features(offsets, normals[:, None], theirs, exposure[:, None])
        hidden = (self.edge(edges) + own[:, None] + of_neighbours(other)).relu()
        messages = self.message(hidden).relu()
        state = state + self.update(torch.cat([state, messages.mean(1)], -1))
        weights = self.mix(messages)
        keep = self.keep(state)
        pull = (weights[:, None, :, 0] @ theirs + weights[:, None, :, 1] @ offsets)[:, 0] / near.shape[1]
        return state, normalize((1 + keep[:, :1]) * normals + keep[:, 1:] * exposure * 0.1 + pull, dim=-1)


class NormalNetwork(nn.Module):
    def __init__(self, spec: NormalSpec) -> None:
        super().__init__()
        self.spec = spec
        self.embed = nn.Linear(2, spec.width)
        self.layers = nn.ModuleList(_Layer(spec.width) for _ in range(spec.layers))

    def forward(self, fit: NormalFit) -> Tensor:
        points, near, normals, exposure = (torch.from_numpy(array).to(self.embed.weight.device) for array in fit)
        offsets = points[near] - points[:, None]
        offsets = offsets * (1.5 / offsets.norm(dim=-1).mean(1).clamp_min(1e-6))[:, None, None]
        exposure = exposure / (exposure.norm(dim=-1, keepdim=True) + 3)
        state = self.embed(torch.stack([exposure.norm(dim=-1), (exposure * normals).sum(-1)], -1))
        for layer in self.layers:
            state, normals = layer(state, normals, offsets, near, exposure)
        return normals

    @torch.inference_mode()
    def estimate(self, points: np.ndarray, spacing: float, outwards: np.ndarray | None = None) -> np.ndarray:
        return self(fit_normals(points, spacing, outwards)).cpu().numpy()
