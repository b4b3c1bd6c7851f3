"""ICP at a glance as tensor operations, for a GPU: the poses of many pairs of bodies at once.

It computes what `alignment.align` does at `contact.GLANCE`, where the reasons for each rule are given.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from ff_ros.assembly.alignment import DAMPING
from ff_ros.assembly.bodies import Body, Trial, posed
from ff_ros.assembly.surfaces import AREA, ROUGHNESS, Surfaces

_PROBES_AT_ONCE = 2_000_000
_SPACING = -1  # a probe is a sample with this column added


class _Batch(NamedTuple):
    """A row for each pose and each piece of its fixed body."""

    pose: Tensor  # the pose's place in the batch
    target: Tensor
    target_from_fixed: Tensor
    probes: Tensor  # (row, probe, column), in the moving body's frame; padding has no area


class BatchedAligner:
    def __init__(self, surfaces: Surfaces, device: torch.device) -> None:
        self._device = device
        self._surfaces = {name: self._tensor(array) for name, array in surfaces._asdict().items()}

    def glance(self, trials: Sequence[Trial], tolerances: np.ndarray, probes: int) -> list[np.ndarray]:
        """Refine the trials' poses in place, one step for each column of `tolerances`, and return their promises."""
        load = np.cumsum([len(each.poses) * len(each.fixed.members) * probes for each in trials]) // _PROBES_AT_ONCE
        probed = {body: torch.from_numpy(_probes_of(body, probes)) for body in {each.moving for each in trials}}
        promises = []
        for batch in np.unique(load):
            chosen = [trials[index] for index in np.flatnonzero(load == batch).tolist()]
            counts = [len(each.poses) for each in chosen]
            rows = self._batch(chosen, [probed[each.moving] for each in chosen])
            poses = self._tensor(np.concatenate([each.poses for each in chosen]), torch.float64)
            for tolerance in self._tensor(np.repeat(tolerances[load == batch], counts, axis=0).T):
                system, mass, promise = self._meet(rows, poses.float(), tolerance)
                poses = poses @ _step(system.double(), mass.double())
            ends = np.cumsum(counts)[:-1]
            for trial, refined in zip(chosen, np.split(poses.cpu().numpy(), ends), strict=True):
                trial.poses[:] = refined
            promises += np.split(promise.cpu().numpy().astype(float), ends)
        return promises

    def _tensor(self, array: np.ndarray, floats: torch.dtype = torch.float32) -> Tensor:
        return torch.from_numpy(array).to(self._device, floats if array.dtype.kind == "f" else None)

    def _batch(self, trials: Sequence[Trial], probes: list[Tensor]) -> _Batch:
        trial_of_pose = np.repeat(np.arange(len(trials)), [len(each.poses) for each in trials])
        pose = np.repeat(np.arange(len(trial_of_pose)), np.array([len(t.fixed.members) for t in trials])[trial_of_pose])
        target = np.concatenate([np.tile(each.fixed.members, len(each.poses)) for each in trials])
        frames = np.concatenate([np.tile(np.linalg.inv(each.fixed.poses), (len(each.poses), 1, 1)) for each in trials])
        padded = pad_sequence(probes, batch_first=True).to(self._device)[self._tensor(trial_of_pose[pose])]
        return _Batch(self._tensor(pose), self._tensor(target), self._tensor(frames), padded)

    def _nearest(self, target: Tensor, points: Tensor, reach: Tensor) -> tuple[Tensor, Tensor]:
        """Each point's sample in its row's target, and whether the point is near enough to that piece's grid."""
        surfaces = self._surfaces
        shape, size = surfaces["grid_shapes"][target, None], surfaces["cell_sizes"][target, None, None]
        at, margin = (points - surfaces["grid_corners"][target, None]) / size, reach[..., None] / size - 1
        x, y, z = torch.minimum(at.long().clamp(min=0), shape - 1).unbind(-1)
        cell = surfaces["cells"][surfaces["grid_starts"][target, None] + (x * shape[..., 1] + y) * shape[..., 2] + z]
        within = ((at >= -margin) & (at - shape <= margin)).all(-1)
        return surfaces["samples"][surfaces["starts"][target, None] + cell], within

    def _meet(self, rows: _Batch, poses: Tensor, tolerance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each pose: the normal equations (6, 7), the constrained points' moments (5), and the promise."""
        own, pitch = rows.probes, self._surfaces["spacings"][rows.target, None]
        target_from_moving = rows.target_from_fixed @ poses[rows.pose]
        turn, shift = target_from_moving[:, :3, :3], target_from_moving[:, None, :3, 3]
        spacing = torch.maximum(pitch, own[..., _SPACING])
        slack = tolerance[rows.pose, None] * spacing
        reach = 2.2 * spacing + 2 * slack
        point, normal, lean = own[..., :9].split(3, -1)
        other, within = self._nearest(rows.target, point @ turn.mT + shift, reach)
        offset = point - (other[..., :3] - shift) @ turn
        their_normal, their_lean = other[..., 3:6] @ turn, other[..., 6:9] @ turn
        squared, facing, depth = _dot(offset, offset), _dot(normal, their_normal), -_dot(offset, their_normal)
        amount = own[..., AREA] / spacing**2 * within
        inside = amount * ((depth > 0.4 * spacing + 1.5 * slack) & (depth**2 > 0.5 * squared))
        amount = amount * (squared <= reach**2)

        # A probe meets a break or a skin, never both, so each gives one equation.
        opposed = facing < 0
        direction = normalize(their_normal + torch.where(opposed[..., None], -normal, normal), dim=-1)
        gap = _dot(offset, direction)
        apart = squared - gap**2
        weight = (
            amount / ((1 + (gap / slack) ** 2 / 2) * (1 + torch.where(opposed, 4 + 4 * facing, 8 - 8 * facing))) ** 2
        )
        touching = weight * ((facing < -0.6) & (apart < (1.3 * pitch + slack) ** 2))
        edges = (-40 * _dot(lean, their_lean)).clamp(max=1)
        at_seam = (edges > 0) & (apart < reach**2) & (_dot(offset, their_lean - lean) > -0.5 * slack)
        seam, overlap = (weight * (facing > 0.8) * each for each in (edges * at_seam, ~at_seam & (apart < pitch**2)))
        contact = touching * (0.1 + 15 * torch.minimum(own[..., ROUGHNESS], other[..., ROUGHNESS])).clamp(max=1)

        weight = (touching + seam)[..., None]
        row = torch.cat([torch.linalg.cross(point, direction), direction, gap[..., None]], -1)
        moments = weight * torch.cat([torch.ones_like(weight), point, _dot(point, point)[..., None]], -1)
        amounts = torch.stack([contact, seam, inside, overlap], -1)
        by_row = torch.cat([((weight * row[..., :6]).mT @ row).flatten(1), moments.sum(1), amounts.sum(1)], 1)
        # Unlike index_add_, this adds in a fixed order on a GPU.
        sums = by_row.new_zeros(len(poses), by_row.shape[1]).index_put_((rows.pose,), by_row, accumulate=True)
        contact, seam, inside, overlap = sums[:, -4:].T
        promise = (contact * (seam + 0.03 * contact)).sqrt() - 0.5 * inside - 0.3 * overlap
        return sums[:, :42].unflatten(1, (6, 7)), sums[:, 42:47], promise


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1)


def _probes_of(body: Body, count: int) -> np.ndarray:
    """About `count` samples, each with the area that it stands for."""
    surfaces, side, parts = body.pieces.surfaces, body.side, []
    share = min(1.0, count / max(len(side.probes), 1))
    for piece, pose, probes in zip(
        side.pieces, side.poses, np.split(side.probes, side.probe_starts[1:-1]), strict=True
    ):
        rows = posed(surfaces.of(piece)[probes[: int(np.ceil(share * len(probes)))]], pose, 2)
        rows[:, AREA] /= share
        parts.append(np.column_stack([rows, np.full(len(rows), surfaces.spacings[piece], np.float32)]))
    return np.concatenate(parts)


def _skew(vectors: Tensor) -> Tensor:
    return torch.linalg.cross(torch.eye(3).to(vectors)[None], vectors[:, None])


def _step(system: Tensor, moments: Tensor) -> Tensor:
    """The damped least-squares motions, (n, 4, 4)."""
    mass, three = moments[:, :1] + 1e-6, torch.eye(3).to(system)
    centre = moments[:, 1:4] / mass
    spread = (moments[:, 4] / mass[:, 0] - _dot(centre, centre)).clamp(min=0) + 1e-3
    skew = _skew(centre)
    turning = 0.67 * spread[:, None, None] * three - skew @ skew
    inertia = torch.cat([torch.cat([turning, skew], 2), torch.cat([skew.mT, three.expand_as(skew)], 2)], 1)
    matrix = system[..., :6] + DAMPING * mass[..., None] * inertia + 1e-6 * torch.eye(6).to(system)
    twist = -torch.linalg.solve_ex(matrix, system[..., 6:])[0][..., 0].nan_to_num(0, 0, 0)
    motions, half = torch.eye(4).to(system).repeat(len(twist), 1, 1), _skew(twist[:, :3] / 2)
    motions[:, :3, :3] += 2 * (half + half @ half) / (1 + _dot(twist[:, :3], twist[:, :3]) / 4)[:, None, None]
    motions[:, :3, 3] = twist[:, 3:]
    return motions
