"""RealDiff's denoiser: a 3D U-Net of four down and three up blocks, conditioned on measured voxels alone."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ff_ros.completion.evidence import Channel
from ff_ros.completion.model.paper_spec import PaperSpec
from ff_ros.runtime.layers import AttentionBlock

TIME = 32
GROUPS = 8
MOST_ATTENDED = 16**3  # attention over the finer levels would not fit in memory


class Level(nn.Module):
    """Convolution, group normalisation, the time embedding concatenated, then self-attention."""

    def __init__(self, inputs: int, width: int, side: int) -> None:
        super().__init__()
        self.convolve = nn.Sequential(
            nn.Conv3d(inputs, width, 3, padding=1),
            nn.GroupNorm(GROUPS, width),
            nn.SiLU(),
            nn.Conv3d(width, width, 3, padding=1),
            nn.GroupNorm(GROUPS, width),
            nn.SiLU(),
        )
        self.with_time = nn.Conv3d(width + TIME, width, 1)
        self.attend = AttentionBlock(width) if side**3 <= MOST_ATTENDED else nn.Identity()

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        x = self.convolve(x)
        x = self.with_time(torch.cat([x, time[..., None, None, None].expand(-1, -1, *x.shape[2:])], 1))
        return self.attend(x.flatten(2).mT).mT.reshape(x.shape)


class PaperNetwork(nn.Module):
    def __init__(self, spec: PaperSpec) -> None:
        super().__init__()
        widths = [GROUPS * round(spec.width * spec.widening**level / GROUPS) for level in range(4)]
        sides = [spec.resolution // factor for factor in (1, 2, 4, 8)]
        self.down = nn.ModuleList(map(Level, [2, *widths], widths, sides))
        self.up = nn.ModuleList(Level(widths[n] + widths[n + 1], widths[n], sides[n]) for n in (2, 1, 0))
        self.head = nn.Conv3d(spec.width, 1, 1)

    def forward(self, evidence: Tensor, noisy: Tensor, snr: Tensor) -> Tensor:
        level = (snr + 1e-3).log()[:, None] * torch.logspace(-1, 2, TIME // 2, device=snr.device)
        time = torch.cat([level.sin(), level.cos()], -1)
        x = torch.stack([evidence[..., Channel.MEASURED].sign(), noisy], 1)
        skips: list[Tensor] = []
        for block in self.down:
            x = block(F.max_pool3d(x, 2) if skips else x, time)
            skips.append(x)
        for block, skip in zip(self.up, skips[-2::-1], strict=True):
            x = block(torch.cat([F.interpolate(x, scale_factor=2), skip], 1), time)
        return self.head(x)[:, 0]
