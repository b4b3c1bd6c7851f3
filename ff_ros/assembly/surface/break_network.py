"""The network that tells a break from the object's original skin. GARF (Li et al., 2025) learns the same first."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from ff_ros.assembly.surface.patches import FEATURES

_LEAST_FRACTION = 0.06  # of a fragment's patches are on a break, even on a thin sherd
_CLEAR_BREAK = 1.5  # log-odds, which that fraction is raised to
_RAISED = (0.75, 0.87)  # quantiles: patches below the first stay as they are, and those above the second rise in full
_MOST_RAISED = 5.0  # log-odds: a piece that is surely intact stays so


@dataclass(frozen=True)
class BreakSpec:
    width: int


class BreakNetwork(nn.Module):
    """It looks twice. The second time, each patch is compared with what the first took for the piece's breaks, so that
    a flat rim is no break on a sherd whose other edges are rough.
    """

    def __init__(self, spec: BreakSpec) -> None:
        super().__init__()
        self.spec = spec
        width = spec.width
        self.embed = nn.Linear(FEATURES, width)
        self.first = nn.Sequential(nn.SiLU(), nn.Linear(width, 1))
        self.summary = nn.Linear(2 * FEATURES, width)
        self.second = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 1))

    def forward(self, features: Tensor) -> Tensor:
        """(pieces, patches, FEATURES) to the log-odds (2, pieces, patches) of each look that a patch is on a break."""
        hidden = self.embed(features)
        first = self.first(hidden)
        weights = torch.cat([first, -first], -1).detach().sigmoid() + 1e-3
        breaks_and_skin = (weights / weights.sum(1, keepdim=True)).transpose(1, 2) @ features
        second = self.second(hidden + self.summary(breaks_and_skin.flatten(1))[:, None])
        return torch.stack([first, second])[..., 0]

    @torch.inference_mode()
    def estimate(self, features: np.ndarray) -> np.ndarray:
        """The probabilities (patches,), from the features of one piece.

        Every fragment has a break. Where wear has smoothed all of it, its likeliest patches are still the break.
        """
        log_odds = self(torch.from_numpy(features[None]).to(self.embed.weight.device))[1, 0].cpu().numpy()
        shortfall = np.clip(_CLEAR_BREAK - np.quantile(log_odds, 1 - _LEAST_FRACTION), 0, _MOST_RAISED)
        return expit(log_odds + np.interp(log_odds, np.quantile(log_odds, _RAISED), (0, shortfall)))
