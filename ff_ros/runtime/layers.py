"""Layers that several networks share."""

from torch import Tensor, nn
from torch.nn.functional import rms_norm, scaled_dot_product_attention

_UNIT_KEY_SCALE = 0.25  # of the logits, when queries and keys have unit RMS


def self_attention(projected: Tensor, heads: int, unit_keys: bool = False) -> Tensor:
    """Multi-head attention (batch, token, width), from queries, keys and values side by side (batch, token, 3 * width).

    `unit_keys` normalises queries and keys, which keeps attention stable at high learning rates.
    """
    query, key, value = projected.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    if unit_keys:
        query, key = (rms_norm(part, [part.shape[-1]], eps=1e-6).to(value.dtype) for part in (query, key))
    attended = scaled_dot_product_attention(query, key, value, scale=_UNIT_KEY_SCALE if unit_keys else None)
    return attended.transpose(1, 2).flatten(2)


class AttentionBlock(nn.Module):
    """A pre-norm transformer block over (batch, token, width)."""

    def __init__(self, width: int, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.norm1 = nn.LayerNorm(width)
        self.norm2 = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.SiLU(), nn.Linear(4 * width, width))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.out(self_attention(self.qkv(self.norm1(tokens)), self.heads, unit_keys=True))
        return tokens + self.mlp(self.norm2(tokens))
