"""The break encoder, and the denoiser that weighs its matches."""

from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from ff_ros.assembly import Assembler, AssemblySettings
from ff_ros.assembly.denoiser.break_encoder import mating_scores
from ff_ros.assembly.denoiser.match_denoiser import LEAST_NOISE, MOST_NOISE, noised
from ff_ros.assembly.denoiser.matches import FEATURES, MATCHES, Matches, describe, find_matches, stacked
from ff_ros.assembly.denoiser.tokens import SECTORS, outline_of, place_tokens, reach_of
from ff_ros.assembly.fit.bodies import posed
from ff_ros.assembly.models import read_denoiser
from ff_ros.assembly.search import matching
from ff_ros.evaluation.assembly import denoised_poses, fragments_of, score_assembly, score_poses
from ff_ros.geometry.transforms import rigid, rotation_about_z
from ff_ros.simulation.fractures.scans import Scanner, broken_object

RELEASED = Path(__file__).parents[1] / "released"
MOTION = rigid(Rotation.from_rotvec([0.4, -1.9, 0.7]).as_matrix(), (0.3, -2, 1))


def tokens_of(outline, reach, most=150):
    return place_tokens(outline, reach, most, np.random.default_rng(0))


@pytest.fixture(scope="module")
def outlines(prepared):
    """In their true places, the smallest first."""
    pieces, truth = prepared
    return sorted((outline_of(posed(pieces.surfaces.of(k), truth[k], 1), 1500) for k in range(4)), key=reach_of)


def test_a_map_does_not_change_when_its_piece_is_moved_or_scaled(outlines):
    tokens = tokens_of(outlines[0], reach_of(outlines[0]), 10)
    moved = tokens._replace(
        frames=(MOTION @ tokens.frames).astype(np.float32), surface=posed(tokens.surface, MOTION, 1)
    )
    larger = outlines[0] * [8, 8, 8, 1, 1, 1, 8, 1]
    assert tokens.maps().std() > 0.3
    for other in (moved, tokens_of(larger, reach_of(larger), 10)):
        assert np.abs(other.maps() - tokens.maps()).mean() < 1e-3


def test_turning_a_token_only_shifts_its_scores_round_and_mating_is_mutual(assembler, outlines):
    tokens, encoder = tokens_of(outlines[0], reach_of(outlines[0]), 5), assembler.denoiser.encoder
    turned = (tokens.frames @ rigid(rotation_about_z(2 * np.pi * 3 / SECTORS))).astype(np.float32)
    first, second = (describe(encoder, each).descriptors for each in (tokens, tokens._replace(frames=turned)))
    scores = mating_scores(first, first)
    torch.testing.assert_close(mating_scores(first, second), scores.roll(-3, 2), atol=0.02, rtol=0)
    torch.testing.assert_close(scores, scores.transpose(0, 1), atol=1e-3, rtol=0)


def test_procrustes_recovers_a_pose_from_the_matches_that_have_weight_even_along_a_line():
    motion = torch.from_numpy(MOTION).float()
    moving = torch.linspace(-1, 1, MATCHES)[:, None] * torch.tensor([1.0, 2, 3])
    is_right = torch.arange(MATCHES) % 3 == 0
    fixed = torch.where(is_right[:, None], moving @ motion[:3, :3].T + motion[:3, 3], moving)
    matches = Matches(moving, fixed, motion[:3, :3].expand(MATCHES, 3, 3), torch.ones(MATCHES, FEATURES))
    torch.testing.assert_close(matches.procrustes(is_right[None].float())[0], motion, atol=1e-3, rtol=0)


def test_the_most_noise_leaves_nothing_of_a_turn_and_the_least_nearly_all(outlines):
    poses, rng = np.tile(np.eye(4), (300, 4, 1, 1)), np.random.default_rng(0)
    lost, kept = (noised(poses, outlines, noise, rng)[..., :3, :3].mean((0, 1)) for noise in (MOST_NOISE, LEAST_NOISE))
    assert np.abs(lost).max() < 0.15 and np.trace(kept) > 2.99


def test_the_denoiser_heeds_the_noisy_pose_as_far_as_the_noise_allows(assembler, outlines):
    denoiser, reach = assembler.denoiser, reach_of(outlines[2])
    matches = stacked([find_matches(*(describe(denoiser.encoder, tokens_of(each, reach)) for each in outlines[2:]))])
    poses = torch.from_numpy(np.array([[np.eye(4), MOTION]])).float()  # the true pose, and a wrong one
    gaps, angles = matches.misfits(poses)
    is_right = (gaps[0, 0] < 0.03) & (angles[0, 0] < 0.2)
    with torch.no_grad():
        hidden = denoiser.consensus(matches)
        vague, sharp = (denoiser(matches, hidden, poses, torch.tensor(noise))[0] for noise in (MOST_NOISE, 0.05))
    assert is_right.sum() > 10 and vague[1, is_right].mean() > vague[1, ~is_right].mean() + 1
    assert (sharp[0] - sharp[1])[is_right].mean() > (vague[0] - vague[1])[is_right].mean() + 0.5


def test_its_own_poses_put_most_pieces_in_place_from_sparse_points(assembler):
    puzzles = [broken_object(4, 12_000, seed, scanner=Scanner(normals=False, points=1000)) for seed in range(3)]
    scores = [score_poses(each, denoised_poses(assembler, each), np.zeros(len(each.clouds))) for each in puzzles]
    assert np.mean([score.part_accuracy for score in scores]) > 0.8


def test_with_icp_and_the_verifier_it_mends_a_vase_without_any_geometric_search(monkeypatch):
    monkeypatch.delattr(matching, "match_point_pairs")
    monkeypatch.delattr(matching, "match_faces")
    puzzle = broken_object(5, 16_000, seed=0)
    score = score_assembly(puzzle, Assembler(AssemblySettings(proposals="denoiser"))(fragments_of(puzzle)))
    assert score[:4] == (1, 1, 4, 4)


def test_a_released_denoiser_gives_the_poses_that_it_gave():
    denoiser = read_denoiser(RELEASED / "assembly_denoiser.safetensors")
    pieces = list(np.random.default_rng(0).normal(size=(2, 100, 6)) * [1, 2, 3, 1, 1, 1])
    np.testing.assert_allclose(
        denoiser.sample(pieces, [1.0], 0)[0, :, :3, 3],
        [[-1.8376, -0.9146, -8.3171], [0.3799, 0.0315, -1.1334]],
        atol=0.01,
    )
