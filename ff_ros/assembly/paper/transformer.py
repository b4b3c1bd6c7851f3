"""The paper's denoiser (PuzzleFusion++, section 3.2). A pose is a translation and a quaternion, xyzw: seven numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn.functional import layer_norm, normalize

from ff_ros.assembly.paper.encoder import Encoder, EncoderSpec, farthest_points, normalise
from ff_ros.geometry.transforms import from_xyzw, rigid
from ff_ros.runtime.layers import self_attention

TIMESTEPS = 1000
_STEPS = 20  # of denoising, as in the paper
_KNEE = 700  # the timestep at which the schedule rotations from slow to fast
_SUMMARY = 13  # numbers that `_surface_summary` adds to a latent
IDENTITY = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)


@dataclass(frozen=True)
class DenoiserSpec:
    width: int
    layers: int
    heads: int
    frequencies: int
    # The paper predicts the noise. The small denoisers that users trained with version 0.1 see their points where the
    # noisy pose puts them, with their normals and roughness, and predict a correction to that pose.
    corrects: bool
    # The noise of a rotation is predicted relative to the noisy rotation. The network then needs only what it sees of
    # the rotated piece, and need not learn to multiply that by a quaternion. Models from before 0.3.0 lack this.
    relative: bool = False
    expansion: int = 2  # of the width, inside a layer's MLP


# The paper's text gives no size for the MLPs. These have as many weights as those in its code.
PAPER_DENOISER = DenoiserSpec(width=512, layers=6, heads=8, frequencies=10, corrects=False, relative=True, expansion=6)


class Standardised(NamedTuple):
    """Pieces as the denoiser takes them. None of it needs the assembled object, so training and inference agree."""

    clouds: np.ndarray  # (pieces, points, 7): each centred, and all rotated and scaled alike
    centres: np.ndarray
    axes: np.ndarray  # columns: the anchor's principal axes, which spares a small network learning every orientation
    scale: float
    anchor: int  # the largest piece


def standardise(pieces: Sequence[np.ndarray], points: int, signed_axes: bool) -> Standardised:
    """`signed_axes` points each axis to the anchor's longer tail. Otherwise one puzzle comes in any of four frames."""
    clouds = np.array([farthest_points(piece, points) for piece in pieces])
    centres = clouds[..., :3].mean(1)
    centred = clouds[..., :3] - centres[:, None]
    squared_radii = np.square(centred).sum(2).mean(1)
    scale = float(np.sqrt(squared_radii.sum()))
    anchor = int(squared_radii.argmax())
    axes = np.linalg.eigh(centred[anchor].T @ centred[anchor])[1]
    if signed_axes:
        axes *= np.where(np.power(centred[anchor] @ axes, 3).sum(0) < 0, -1, 1)
    axes[:, 2] *= np.linalg.det(axes)
    clouds[..., :3] = centred @ axes / scale
    clouds[..., 3:6] = clouds[..., 3:6] @ axes
    return Standardised(clouds, centres, axes, scale, anchor)


def signal_fraction(timesteps: Tensor) -> Tensor:
    """The paper's piecewise quadratic schedule (equation 1), which spends most steps on fine alignment."""
    late = 0.9 * (1 - ((timesteps - _KNEE) / (TIMESTEPS - _KNEE)) ** 2)
    return torch.where(timesteps <= _KNEE, 1 - 0.1 * (timesteps / _KNEE) ** 2, late)


def multiply(a: Tensor, b: Tensor) -> Tensor:
    vector = a[..., 3:] * b[..., :3] + b[..., 3:] * a[..., :3] + torch.linalg.cross(a[..., :3], b[..., :3])
    return torch.cat([vector, a[..., 3:] * b[..., 3:] - (a[..., :3] * b[..., :3]).sum(-1, keepdim=True)], -1)


def rotated(points: Tensor, quaternions: Tensor) -> Tensor:
    """Points (..., n, 3), rotated by unit quaternions (..., 4)."""
    axis, real = quaternions[..., None, :3], quaternions[..., None, 3:]
    basis = torch.eye(3, device=points.device).expand(*quaternions.shape[:-1], 3, 3)
    twice = 2 * torch.linalg.cross(axis, basis)
    return points @ (basis + real * twice + torch.linalg.cross(axis, twice))


def rotated_clouds(clouds: Tensor, quaternions: Tensor) -> Tensor:
    """The same for rows of position, normal and roughness."""
    return torch.cat(
        [rotated(clouds[..., :3], quaternions), rotated(clouds[..., 3:6], quaternions), clouds[..., 6:]], -1
    )


def _surface_summary(clouds: Tensor, count: int) -> Tensor:
    """Mean normal and roughness round each of the first `count` points, and the same for the piece's rougher parts."""
    cells = torch.cdist(clouds[:, :count, :3], clouds[..., :3]).argmin(1, keepdim=True)
    members = (cells == torch.arange(count, device=clouds.device)[:, None]).float()
    weights, roughness = members / members.sum(2, keepdim=True).clamp_min(1), clouds[..., 6:]
    rough = clouds[..., :6] * (roughness - roughness.mean(1, keepdim=True))
    local = weights @ torch.cat([clouds[..., 3:], rough[..., 3:]], -1)
    return 2 * torch.cat([local, 4 * rough.mean(1, keepdim=True).expand(-1, count, -1)], -1)


def _encoded(values: Tensor, frequencies: int) -> Tensor:
    angles = (values[..., None] * 2.0 ** torch.arange(frequencies, device=values.device)).flatten(-2)
    return torch.cat([values, angles.sin(), angles.cos()], -1)


class _Attention(nn.Module):
    """Self-attention behind a layer norm that the timestep scales and translations."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.modulation = nn.Linear(width, 2 * width)
        self.project = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        nn.init.zeros_(self.modulation.weight)

    def forward(self, tokens: Tensor, time: Tensor, span: int) -> Tensor:
        """Each run of `span` tokens attends within itself."""
        scale, shift = self.modulation(time)[:, None].chunk(2, -1)
        projected = self.project(layer_norm(tokens, tokens.shape[-1:]) * (1 + scale) + shift)
        attended = self_attention(projected.reshape(-1, span, projected.shape[-1]), self.heads)
        return tokens + self.out(attended.reshape(tokens.shape))


class _Layer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.within = _Attention(width, heads)
        self.across = _Attention(width, heads)
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))

    def forward(self, tokens: Tensor, time: Tensor, per_piece: int) -> Tensor:
        tokens = self.across(self.within(tokens, time, per_piece), time, tokens.shape[1])
        return tokens + self.mlp(tokens)


class PoseDenoiser(nn.Module):
    def __init__(self, encoder_spec: EncoderSpec, spec: DenoiserSpec) -> None:
        super().__init__()
        self.spec = spec
        width = spec.width
        expanded = 1 + 2 * spec.frequencies  # numbers for each that `_encoded` is given
        self.encoder = Encoder(encoder_spec).requires_grad_(False)
        inputs = (7 + 3 + 1 + 3 * spec.corrects) * expanded + encoder_spec.latent + _SUMMARY * spec.corrects
        self.embed = nn.Sequential(nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width))
        self.anchor_flag = nn.Parameter(torch.randn(width) * 0.3)
        self.time = nn.Sequential(nn.Linear(2 * expanded, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        self.layers = nn.ModuleList(_Layer(width, spec.heads, spec.expansion * width) for _ in range(spec.layers))
        self.head = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 7))

    def forward(self, clouds: Tensor, poses: Tensor, anchors: Tensor, timesteps: Tensor) -> Tensor:
        """The clean poses (puzzles, pieces, 7), from centred clouds (puzzles, pieces, points, 7) and noisy poses."""
        puzzles, pieces = anchors.shape
        signal = signal_fraction(timesteps)[:, None, None]
        rotations = normalize(poses[..., 3:], dim=-1)
        tokens = self._tokens(rotated_clouds(clouds, rotations).flatten(0, 1), poses.flatten(0, 1))
        per_piece = tokens.shape[1]
        tokens = (tokens + anchors.reshape(-1, 1, 1) * self.anchor_flag).reshape(puzzles, -1, self.spec.width)
        levels = torch.cat([signal[:, 0].sqrt(), (1 - signal[:, 0]).sqrt()], -1)
        time = self.time(_encoded(levels, self.spec.frequencies))
        for layer in self.layers:
            tokens = layer(tokens, time, per_piece)

        pooled = layer_norm(tokens, tokens.shape[-1:]).unflatten(1, (pieces, -1)).mean(2)
        output = self.head(pooled) * (1 - signal).sqrt()
        if self.spec.corrects or self.spec.relative:
            output = torch.cat([output[..., :3], multiply(output[..., 3:], rotations)], -1)
        clean = signal.sqrt() * poses + output if self.spec.corrects else (poses - output) / signal.sqrt()
        return torch.where(anchors[..., None], poses, clean)

    def _tokens(self, clouds: Tensor, poses: Tensor) -> Tensor:
        """(pieces, latents, width), from clouds (pieces, points, 7) that are rotated by their poses (pieces, 7)."""
        with torch.no_grad():  # latents depend on orientation, so they are made anew for every pose
            normalised, sides = normalise(clouds[..., :3])
            centres, latents, _ = self.encoder(normalised)
        poses, sides = poses[:, None], sides[:, None, None]
        parts = [poses, centres, sides]
        if self.spec.corrects:
            latents = torch.cat([latents, _surface_summary(clouds, centres.shape[1])], -1)
            # The rotation shows in the points already; only the quaternion's length is news.
            translations, lengths = poses[..., :3], poses[..., 3:].norm(dim=-1, keepdim=True)
            parts = [translations, lengths.expand(-1, -1, 4), centres, sides, centres * sides + translations]
        columns = torch.cat([part.expand(-1, centres.shape[1], -1) for part in parts], -1)
        return self.embed(torch.cat([_encoded(columns, self.spec.frequencies), latents], -1))

    def sample(self, pieces: Sequence[np.ndarray], temperatures: Sequence[float], seed: int) -> np.ndarray:
        """(temperatures, pieces, 4, 4): a common frame from each piece's, for the samples of their surfaces."""
        clouds, centres, axes, scale, anchor = standardise(pieces, self.encoder.spec.points, self.spec.relative)
        device = self.anchor_flag.device
        generator = torch.Generator().manual_seed(seed)
        anchors = torch.arange(len(pieces), device=device) == anchor
        samples = self._reversed(torch.from_numpy(clouds).to(device), anchors, torch.tensor(temperatures), generator)
        poses = [[from_xyzw(pose[3:], pose[:3] * scale) for pose in sample] for sample in samples.cpu().numpy()]
        axes = Rotation.from_matrix(axes).as_matrix()  # orthonormal to double precision
        return np.array(poses) @ np.array([rigid(axes.T, -centre @ axes) for centre in centres])

    @torch.inference_mode()
    def _reversed(self, clouds: Tensor, anchors: Tensor, temperatures: Tensor, generator: torch.Generator) -> Tensor:
        """One DDPM sample of the poses for each temperature; 1 is the paper's. Anchors keep the identity."""
        device, count = clouds.device, len(temperatures)
        clouds, anchors = clouds.expand(count, -1, -1, -1), anchors.expand(count, -1)
        noise = torch.randn(_STEPS + 1, count, anchors.shape[1], 7, generator=generator) * temperatures[:, None, None]
        noise = noise.to(device)
        identity = torch.tensor(IDENTITY, device=device)
        timesteps = torch.linspace(0.99 * TIMESTEPS, 0, _STEPS + 1, device=device)
        poses = noise[-1]
        for step, (now, then) in enumerate(signal_fraction(timesteps).unfold(0, 2, 1)):
            poses = torch.where(anchors[..., None], identity, poses)
            clean = self(clouds, poses, anchors, timesteps[step].expand(count))
            kept = now / then  # the fraction of the signal that one step of noising keeps
            mean = (then.sqrt() * (1 - kept) * clean + kept.sqrt() * (1 - then) * poses) / (1 - now)
            poses = mean + ((1 - kept) * (1 - then) / (1 - now)).sqrt() * noise[step]
        return poses
