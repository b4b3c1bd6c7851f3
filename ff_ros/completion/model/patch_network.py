"""The default denoiser: a 3D U-Net over patches of voxels, with a transformer at its bottleneck."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ff_ros.completion.evidence import Channel
from ff_ros.completion.model.spec import ModelSpec
from ff_ros.runtime.layers import AttentionBlock

PATCH = 4
TIME = 64


def _fold(x: Tensor, patch: int) -> Tensor:
    """Move each patch of voxels into the channels."""
    count, side, channels = len(x), x.shape[1] // patch, x.shape[-1]
    x = x.reshape(count, side, patch, side, patch, side, patch, channels)
    return x.permute(0, 1, 3, 5, 2, 4, 6, 7).reshape(count, side, side, side, -1)


def _unfold(x: Tensor, patch: int) -> Tensor:
    count, side = x.shape[:2]
    x = x.reshape(count, side, side, side, patch, patch, patch, -1).permute(0, 1, 4, 2, 5, 3, 6, 7)
    return x.reshape(count, side * patch, side * patch, side * patch, -1)


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


class ConvBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.first = nn.Conv3d(width, width, 3, padding=1)
        self.second = nn.Conv3d(width, width, 3, padding=1)
        self.time = nn.Linear(TIME, 2 * width)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        scale, shift = self.time(time)[:, None, None, None].chunk(2, -1)
        hidden = (self.norm(x) * (1 + scale) + shift).permute(0, 4, 1, 2, 3)
        return x + self.second(F.silu(self.first(hidden))).permute(0, 2, 3, 4, 1)


class PatchNetwork(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        fine, coarse = spec.width, spec.bottleneck
        self.snr_floor = spec.train_snr[0] / 2
        self.time = _mlp(16, TIME, TIME)
        self.stem = _mlp((len(Channel) + 1) * PATCH**3, 2 * fine, fine)
        self.encode = nn.ModuleList(ConvBlock(fine) for _ in range(2))
        self.down = nn.Sequential(nn.LayerNorm(8 * fine), nn.Linear(8 * fine, coarse))
        self.position = nn.Parameter(0.3 * torch.randn(3, spec.resolution // (2 * PATCH), coarse))
        self.middle = nn.Sequential(*(AttentionBlock(coarse) for _ in range(spec.layers)))
        self.up = nn.Sequential(nn.LayerNorm(coarse), nn.Linear(coarse, 8 * fine))
        self.decode = nn.ModuleList(ConvBlock(fine) for _ in range(2))
        self.head = nn.Sequential(nn.LayerNorm(fine), _mlp(fine, 2 * fine, PATCH**3))

    def forward(self, evidence: Tensor, noisy: Tensor, snr: Tensor) -> Tensor:
        """Logits of the clean occupancy (batch, x, y, z), from evidence (batch, x, y, z, Channel)."""
        level = (snr + self.snr_floor).log()[:, None] * 0.2 * torch.logspace(0, 7, 8, base=1.6, device=snr.device)
        time = self.time(torch.cat([level.sin(), level.cos()], -1))
        # At zero SNR the noise carries nothing, so it is switched off and the first step is deterministic.
        noisy = noisy * (snr > 0)[:, None, None, None]
        inputs = torch.cat([evidence.movedim(-1, 1), noisy[:, None]], 1).movedim(1, -1)
        x = self.stem(_fold(inputs, PATCH))
        for block in self.encode:
            x = block(x, time)
        along_x, along_y, along_z = self.position
        tokens = self.down(_fold(x, 2)) + along_x[:, None, None] + along_y[:, None] + along_z
        x = x + _unfold(self.up(self.middle(tokens.flatten(1, 3))).unflatten(1, tokens.shape[1:4]), 2)
        for block in self.decode:
            x = block(x, time)
        return 4 * _unfold(self.head(x), PATCH)[..., 0]
