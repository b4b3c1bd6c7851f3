"""The transformer that says whether a join is right (PuzzleFusion++, section 3.3).

As in the paper, its tokens are pairs of pieces, with a histogram of their distances. They also carry contact, seam
and penetration, and no piece index, so that neither the order nor the number of pieces matters.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ff_ros.assembly.fit.evidence import BASIC_FEATURES, JoinEvidence


@dataclass(frozen=True)
class VerifierSpec:
    width: int
    layers: int
    heads: int
    features: int = BASIC_FEATURES  # it reads this many of each token's, from the first


class Verifier(nn.Module):
    def __init__(self, spec: VerifierSpec) -> None:
        super().__init__()
        self.spec = spec
        width = spec.width
        self.embed = nn.Sequential(nn.Linear(spec.features, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
        layer = nn.TransformerEncoderLayer(width, spec.heads, 2 * width, 0.0, "gelu", batch_first=True, norm_first=True)
        self.layers = nn.TransformerEncoder(layer, spec.layers, enable_nested_tensor=False)
        self.head = nn.Linear(width, 1)

    def forward(self, tokens: Tensor) -> Tensor:
        """(joins, TOKENS, FEATURES) to the log-odds of each join."""
        unused = tokens[..., 0] == 0
        unused[:, 0] = False
        embedded = self.embed(tokens[..., : self.spec.features])
        return self.head(self.layers(embedded, src_key_padding_mask=unused)[:, 0])[:, 0]

    @torch.inference_mode()
    def judge(self, evidence: Sequence[JoinEvidence]) -> np.ndarray:
        tokens = torch.from_numpy(np.stack([join.tokens for join in evidence]))
        return self(tokens.to(self.head.weight.device)).cpu().numpy().astype(float)
