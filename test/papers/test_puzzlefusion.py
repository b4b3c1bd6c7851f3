from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from ff_ros.assembly.models import read_denoiser
from ff_ros.assembly.paper.encoder import PAPER_ENCODER, EncoderSpec, farthest_points
from ff_ros.assembly.paper.transformer import (
    PAPER_DENOISER,
    PoseDenoiser,
    multiply,
    rotated,
    signal_fraction,
    standardise,
)
from ff_ros.geometry.transforms import apply
from ff_ros.simulation.fractures.scans import broken_object, pose_error, scatter
from ff_ros.training.assembly.paper import train_denoiser, train_encoder
from ff_ros.training.plan import TrainingPlan

RELEASED = Path(__file__).parents[1] / "released"


def test_the_noise_schedule_is_the_papers():
    shares = signal_fraction(torch.tensor([0.0, 350, 700, 850, 1000]))
    torch.testing.assert_close(shares, torch.tensor([1, 0.975, 0.9, 0.675, 0]))


def test_quaternion_arithmetic_agrees_with_scipy():
    a, b = Rotation.random(2, random_state=0)
    points = np.random.default_rng(0).normal(size=(5, 3))
    product = multiply(torch.tensor(a.as_quat()).float(), torch.tensor(b.as_quat()).float())
    np.testing.assert_allclose(rotated(torch.tensor(points).float(), product), (a * b).apply(points), atol=1e-5)


def test_every_prefix_of_farthest_points_is_spread_out():
    chosen = farthest_points(np.random.default_rng(0).random((400, 6)), 100)[:, :3]
    gaps = [np.linalg.norm(chosen[:index] - chosen[index], axis=1).min() for index in range(1, 100)]
    assert np.all(np.diff(gaps) <= 1e-6) and gaps[-1] > 0.1


def test_the_transformer_holds_anchors_and_ignores_the_order_of_pieces():
    denoiser, generator = read_denoiser(RELEASED / "assembly_denoiser.safetensors"), torch.Generator().manual_seed(0)
    clouds = 0.2 * torch.randn(1, 4, denoiser.encoder.spec.points, 7, generator=generator)
    poses, anchors = torch.randn(1, 4, 7, generator=generator), torch.tensor([[True, False, False, False]])
    order, time = [2, 0, 3, 1], torch.tensor([800.0])
    clean = denoiser(clouds, poses, anchors, time)
    assert torch.equal(clean[0, 0], poses[0, 0]) and not torch.allclose(clean[0, 1], poses[0, 1])
    torch.testing.assert_close(
        denoiser(clouds[:, order], poses[:, order], anchors[:, order], time), clean[:, order], atol=1e-4, rtol=0
    )


def test_the_preset_has_the_papers_sizes():
    denoiser = PoseDenoiser(PAPER_ENCODER, PAPER_DENOISER)
    assert denoiser.encoder(0.2 * torch.randn(1, 1000, 3))[1].shape == (1, 25, 64)
    assert denoiser.encoder.codebook.shape == (1024, 16)
    assert denoiser.embed[0].weight.shape == (512, 147 + 64 + 63 + 21)
    assert [(layer.within.heads, layer.across.heads) for layer in denoiser.layers] == [(8, 8)] * 6


def test_a_released_paper_denoiser_gives_the_poses_that_it_gave():
    rng, denoiser = np.random.default_rng(0), read_denoiser(RELEASED / "assembly_paper_denoiser.safetensors")
    pieces = [rng.normal(size=(300, 6)) * (3, 2, 1, 1, 1, 1) / size for size in (1, 2)]
    assert denoiser.sample(pieces, [1.0], 0)[0, 1, 0] == pytest.approx([0.1574, 0.9585, 0.2376, -30.6284], abs=0.02)


@pytest.fixture(scope="module")
def pieces():
    """Of one fracture, assembled: rows of position and normal."""
    puzzle = broken_object(2, 500, seed=0)
    return [
        np.hstack([apply(pose, points), normals @ pose[:3, :3].T])
        for (points, normals), pose in zip(puzzle.clouds, puzzle.poses, strict=True)
    ]


def test_the_anchor_looks_the_same_however_it_was_rotated(pieces):
    rng = np.random.default_rng(0)
    puzzles = [scatter([pieces[:1]], True, rng) for _ in range(6)]
    first, *others = (standardise([np.hstack(puzzle.clouds[0])], 64, True).clouds for puzzle in puzzles)
    assert all(np.allclose(first, other, atol=1e-3) for other in others)


def test_a_small_copy_learns_the_rotations_and_translations_of_a_fracture(pieces, tmp_path):
    def source(*_):
        return pieces, 0.0

    torch.manual_seed(0)
    encoder, denoiser = tmp_path / "encoder", tmp_path / "denoiser"
    train_encoder(EncoderSpec(32, ((6, 8, 16),), 8, 32, 4), source, 4, TrainingPlan(encoder, steps=20, device="cpu"))
    small = replace(PAPER_DENOISER, width=32, layers=1, heads=2, frequencies=3, expansion=2)
    train_denoiser(small, encoder, source, 48, TrainingPlan(denoiser, steps=700, rate=0.01, device="cpu"))
    network, rng, errors = read_denoiser(denoiser), np.random.default_rng(1), []
    for seed in range(15):
        puzzle = scatter([pieces], True, rng)
        poses = network.sample([np.hstack(cloud) for cloud in puzzle.clouds], [1.0], seed)[0]
        errors.append(pose_error(*(np.linalg.inv(first) @ second for first, second in (poses, puzzle.poses))))
    degrees, lengths = np.median(errors, axis=0)
    assert degrees < 10 and lengths < 0.05
