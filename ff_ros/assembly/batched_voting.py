"""Point-pair voting as tensor operations, for a GPU: all the voters for one mould at once."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from ff_ros.assembly.keypoints import AXIS, BREAK_NORMAL
from ff_ros.assembly.voting import BEND_TOLERANCE, CODES, CROWDED, LENGTHS, RIM_TURNS, RISES, SLOPES, STRAIGHT, TURNS

_VOTERS_AT_ONCE = 256  # each casts tens of thousands of votes
_WHOLE_VOTE = 4096  # integers add up alike in any order, so a seed still fixes the answer
_FAR = 1e6  # padding keys lie here, and so pair with nothing


def vote_in_batches(
    mould: np.ndarray, step: float, ballots: Sequence[np.ndarray], voters: int, device: torch.device
) -> list[np.ndarray]:
    """What `voting.vote` finds."""
    counts = [min(voters, len(keys)) for keys in ballots]
    if not len(mould) or not sum(counts):
        return [np.zeros((0, 4, 4)) for _ in ballots]
    targets = torch.from_numpy(mould).to(device)
    codes, turns = (each.flatten() for each in _pairs(targets, targets[None], step))
    order = codes.argsort(stable=True)
    starts = torch.searchsorted(codes[order], torch.arange(CODES + 2, device=device))
    table = starts, order // len(mould) * TURNS, turns[order]

    keys = pad_sequence([torch.from_numpy(each) for each in ballots], batch_first=True, padding_value=_FAR).to(device)
    places = torch.tensor([(ballot, key) for ballot, count in enumerate(counts) for key in range(count)], device=device)
    poses = []
    for ballot, key in (part.T for part in places.split(_VOTERS_AT_ONCE)):
        votes = _tally(*_pairs(keys[ballot, key], keys[ballot], step), *table, len(mould))
        poses.append(_winners(votes, keys[ballot, key], targets))
    by_ballot = np.split(torch.cat(poses).cpu().numpy(), np.cumsum(counts)[:-1])
    return [each[each[:, 3, 3] > 0] for each in by_ballot]


def _bends(keys: Tensor) -> Tensor:
    return (keys[:, AXIS : AXIS + 3] * keys[:, BREAK_NORMAL : BREAK_NORMAL + 3]).sum(1)


def _key_from_body(keys: Tensor) -> Tensor:
    """(n, 4, 4), in double precision: poses are made of these, and must stay rigid."""
    point, z, normal = keys[:, :9].double().unflatten(1, (3, 3)).unbind(1)
    z, bend, axes = normalize(z), _bends(keys)[:, None], torch.eye(3, device=keys.device, dtype=torch.float64)
    any_x = torch.linalg.cross(z, torch.where(z[:, :1].abs() < 0.7, axes[0], axes[1]))
    x = normalize(torch.where(bend.abs() > STRAIGHT, any_x, normal - z * (z * normal).sum(1, keepdim=True)))
    frames = torch.eye(4, device=keys.device, dtype=torch.float64).repeat(len(keys), 1, 1)
    frames[:, :3, :3] = torch.stack([x, torch.linalg.cross(z, x), z], 1)
    frames[:, :3, 3] = -(frames[:, :3, :3] @ point[..., None])[..., 0]
    return frames


def _pairs(firsts: Tensor, seconds: Tensor, step: float) -> tuple[Tensor, Tensor]:
    """Codes and turns (first, second). A pair that is too near or too far has the code CODES."""
    frames = _key_from_body(firsts).float()
    offsets = seconds[..., :3] @ frames[:, :3, :3].mT + frames[:, None, :3, 3]
    nx, ny, nz = (seconds[..., BREAK_NORMAL : BREAK_NORMAL + 3] @ frames[:, :3, :3].mT).unbind(-1)
    length, angle = offsets.norm(dim=-1).clamp(min=1e-6), torch.atan2(offsets[..., 1], offsets[..., 0])
    x, y, steps = angle.cos(), angle.sin(), (length / step - 1.5).floor()
    code = steps
    for cosine, count in (
        (offsets[..., 2] / length, RISES),
        (nx * x + ny * y, SLOPES),
        (ny * x - nx * y, SLOPES),
        (nz, SLOPES),
    ):
        code = code * count + ((cosine * 0.499 + 0.5) * count).floor()
    code = torch.where((steps >= 0) & (steps < LENGTHS), code, CODES)
    return code.long(), (angle * TURNS / (2 * math.pi)).floor().long() % TURNS


def _tally(codes: Tensor, turns: Tensor, starts: Tensor, rows: Tensor, their_turns: Tensor, size: int) -> Tensor:
    """(voter, key of the mould, turn): each pair votes for all the mould's pairs that have its code."""
    low, alike = starts[codes].flatten(), (starts[codes + 1] - starts[codes]).flatten()
    alike = alike * ((alike < CROWDED) & (codes.flatten() < CODES))
    pair = torch.repeat_interleave(alike)
    entry = torch.arange(len(pair), device=codes.device) + (low + alike - alike.cumsum(0))[pair]
    slot = pair // codes.shape[1] * size * TURNS + rows[entry] + (their_turns[entry] - turns.flatten()[pair]) % TURNS
    weights = (_WHOLE_VOTE * (alike + 10.0).rsqrt()).int()
    return weights.new_zeros(len(codes) * size * TURNS).index_add_(0, slot, weights[pair]).view(-1, size, TURNS).float()


def _winners(votes: Tensor, voters: Tensor, mould: Tensor) -> Tensor:
    """Each voter's best pose, or zeros if it has none."""
    bends, turns, following = _bends(voters)[:, None], torch.arange(TURNS, device=votes.device), votes.roll(-1, 2)
    fitting = (bends - _bends(mould)).abs() <= BEND_TOLERANCE
    possible = (bends > STRAIGHT) | (turns < RIM_TURNS) | (turns >= TURNS - RIM_TURNS)
    support = (votes + following - votes.sum(2, keepdim=True) * 2 / TURNS) * fitting[..., None] * possible[:, None]
    most, best = support.flatten(1).max(1)
    here, after = (each.flatten(1).gather(1, best[:, None])[:, 0].double() for each in (votes, following))
    angle = (best % TURNS + after / (here + after).clamp(min=1)) * 2 * math.pi / TURNS
    spin = torch.eye(4, device=votes.device, dtype=torch.float64).repeat(len(best), 1, 1)
    spin[:, :2, :2] = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    poses = torch.linalg.inv(_key_from_body(mould[best // TURNS])) @ spin @ _key_from_body(voters)
    return poses * (most > 0)[:, None, None]
