"""The verifier, its vetoes, and how rival joins are weighed."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from ff_ros.assembly.fit import evidence
from ff_ros.assembly.fit.bodies import MergedBody, Pieces
from ff_ros.assembly.fit.evidence import FEATURES, TOKENS
from ff_ros.assembly.fit.statistics import BOTH_SKIN, FACES_MATCH, INSIDE, OPEN_GAP, TOUCHING
from ff_ros.assembly.merge.agglomeration import Agglomeration
from ff_ros.assembly.merge.candidates import Candidate, confidence_of, verdicts
from ff_ros.assembly.merge.loops import best_loop
from ff_ros.assembly.models import read_verifier
from ff_ros.assembly.surface.samples import prepare_surfaces
from ff_ros.geometry.transforms import rigid, unit
from ff_ros.simulation.fractures.breaking import Breakage, fracture
from ff_ros.simulation.fractures.scans import Puzzle, broken_object
from ff_ros.simulation.fractures.solids import Tile
from ff_ros.training.assembly.joins import Oracle


def credulous(found):
    return np.full(len(found), 20.0)


def verified(pieces, judge, *joins):
    """The loop, and the verdict on each (source, target, pose)."""
    loop = Agglomeration(pieces, judge)
    candidates = [Candidate(*join) for join in joins]
    loop.pool.verify(candidates)
    return loop, candidates


def closest_pair(pieces, truth):
    pairs, stats = MergedBody(pieces, np.arange(4), truth).contacts()
    source, target = pairs[stats[:, TOUCHING].argmax()]
    return source, target, np.linalg.inv(truth[target]) @ truth[source]


@pytest.fixture(scope="module")
def with_a_twin(assembler):
    """Two pieces that join, the second scanned twice, and their true poses."""
    puzzle = broken_object(2, 12_000, seed=0)
    (points, normals), order = puzzle.clouds[1], [0, 1, 1]
    clouds = [puzzle.clouds[0], (points[::2], normals[::2]), (points[1::2], normals[1::2])]
    surfaces, frames, length = prepare_surfaces(clouds, 20_000, assembler.estimators)
    return Pieces(surfaces, 0), Oracle(Puzzle(clouds, puzzle.poses[order], np.zeros(3)), frames, length).poses


def test_no_verifier_can_put_two_pieces_in_one_place_even_as_a_guess(with_a_twin):
    pieces, truth = with_a_twin
    loop, (first, second) = verified(pieces, credulous, *((k, 0, np.linalg.inv(truth[0]) @ truth[k]) for k in (1, 2)))
    assert first.confidence > 0.99 and second.confidence > 0.99
    loop.merge(first)
    loop.pool.verify([second])
    assert second.confidence == 0 and not loop.allows(second, bar=0.0)

    loop.merge(second)
    loop.audit(0.9)
    assert len(loop.bodies) > 1 and loop.body_of[1] is not loop.body_of[2]


def test_two_pieces_that_fit_one_break_share_their_confidence(with_a_twin):
    pieces, truth = with_a_twin
    loop = Agglomeration(pieces, credulous)
    loop.pool.candidates = [Candidate(k, 0, np.linalg.inv(truth[0]) @ truth[k]) for k in (1, 2)]
    assert [each.confidence for each in loop.pool.review()] == pytest.approx([0.5, 0.5])


def test_a_join_that_is_found_twice_is_not_its_own_rival(prepared):
    loop = Agglomeration(prepared[0], credulous)
    loop.pool.candidates = [Candidate(*closest_pair(*prepared)) for _ in range(2)]
    loop.pool.verify(loop.pool.candidates)
    assert loop.pool.review()[0].confidence > 0.99


def test_no_verifier_can_join_two_tiles_face_to_face(assembler):
    rng = np.random.default_rng(0)
    tiles = [np.hsplit(Tile(0.7, 0.05).skin(5000, rng), 2) for _ in range(2)]
    surfaces, frames, length = prepare_surfaces(tiles, 20_000, assembler.estimators)
    stacked = frames[1] @ rigid(np.eye(3), (0, 0, 0.05 / length)) @ np.linalg.inv(frames[0])
    _, (join,) = verified(Pieces(surfaces, 0), credulous, (0, 1, stacked))
    assert join.evidence.touching.sum() > 1000 and not join.evidence.overlaps and join.confidence == 0


def test_the_verifier_passes_a_true_join_and_fails_it_once_it_is_spoiled(prepared):
    pieces, truth = prepared
    source, target, pose = closest_pair(pieces, truth)
    turn = Rotation.from_rotvec([0, 0.15, 0]).as_matrix()
    poses = [pose, pose @ rigid(turn), rigid(np.eye(3), 1.5 * unit(pose[:3, 3])) @ pose]
    found = [evidence.between(pieces.alone(source), pieces.alone(target), each) for each in poses]
    right, turned, apart = read_verifier().judge(found)
    assert right > 4 and turned < 0 and apart < 0


def test_the_verifier_ignores_the_order_of_pairs():
    tokens = torch.randn(3, TOKENS, FEATURES, generator=torch.Generator().manual_seed(0))
    verifier = read_verifier()
    torch.testing.assert_close(verifier(tokens[:, [0, *range(TOKENS - 1, 0, -1)]]), verifier(tokens), atol=1e-4, rtol=0)


def test_the_verifier_reads_the_tokens_in_use_and_no_others():
    tokens = torch.randn(3, TOKENS, FEATURES, generator=torch.Generator().manual_seed(0))
    tokens[:, 3:, 0] = 0
    verifier = read_verifier()
    torch.testing.assert_close(verifier(tokens[:, :3]), verifier(tokens), atol=1e-4, rtol=0)
    assert not torch.allclose(verifier(tokens[:, :2]), verifier(tokens), atol=1e-3)


def test_a_join_with_no_contact_has_a_finite_verdict():
    with torch.inference_mode():
        assert read_verifier()(torch.zeros(1, TOKENS, FEATURES)).isfinite().all()


def test_a_joins_evidence_is_all_the_contact_across_it_and_none_within_its_sides(prepared):
    pieces, truth = prepared
    pairs, stats = MergedBody(pieces, np.arange(4), truth).contacts()
    proof = evidence.across(pieces, np.arange(4), truth, np.arange(4) < 2, pairs, stats)
    assert len(proof.pairs) > 1 and all(a < 2 <= b for a, b in proof.pairs)
    assert np.all(np.diff(proof.touching) <= 0)
    amount = 12  # the feature that grows with the area that touches
    assert proof.tokens[0, amount] == pytest.approx(np.log1p(proof.touching.sum() / 200), rel=1e-4)


def test_a_sunken_piece_or_much_overlap_vetoes_a_join_that_is_otherwise_good(prepared):
    pieces, truth = prepared
    source, target, pose = closest_pair(pieces, truth)
    proof = evidence.between(pieces.alone(source), pieces.alone(target), pose)
    overlapping = proof.stats.copy()
    overlapping[:, INSIDE] = proof.touching
    assert not proof.is_vetoed
    assert replace(proof, sunk=np.array([True])).is_vetoed and replace(proof, stats=overlapping).is_vetoed


def test_a_clear_fit_of_one_pair_outweighs_a_poor_one_beside_it_but_no_veto(prepared):
    pieces, truth = prepared
    proof = evidence.across(
        pieces, np.arange(4), truth, np.arange(4) < 2, *MergedBody(pieces, np.arange(4), truth).contacts()
    )

    def doubts_the_whole(found):
        return np.array([0.0 if len(each.pairs) > 1 else 9.0 for each in found])

    sunk = replace(proof, sunk=np.arange(len(proof.pairs)) > 0)
    assert verdicts(doubts_the_whole, [proof, sunk]).tolist() == [7, -np.inf]
    rims = proof.stats.copy()
    rims[0, BOTH_SKIN] = rims[0, TOUCHING]
    on_rims = evidence.across(pieces, np.arange(4), truth, np.arange(4) < 2, proof.pairs, rims)
    assert not on_rims.is_vetoed and verdicts(credulous, [on_rims]) < 2
    alone = evidence.between(*map(pieces.alone, proof.pairs[0]), proof.poses[0])
    assert read_verifier().judge([proof.of_pair(0)]) == pytest.approx(read_verifier().judge([alone]), abs=0.05)


def test_no_verifier_can_be_sure_of_a_short_stretch_of_a_long_break_or_of_a_wedged_piece(assembler):
    rng = np.random.default_rng(0)
    tiles = [piece[:, :6] for piece in fracture(Tile(0.7, 0.02), Breakage(2, roughness=0.1), 12_000, rng)[0]]
    surfaces, frames, _ = prepare_surfaces([np.hsplit(each, 2) for each in tiles], 20_000, assembler.estimators)
    pieces, true = Pieces(surfaces, 0), frames[1] @ np.linalg.inv(frames[0])
    stats = MergedBody(pieces, np.arange(2), np.array([true, np.eye(4)])).contacts()[1]
    corner = stats * 0.1
    corner[:, FACES_MATCH] = 0
    wedged = stats * 250 / stats[0, TOUCHING]
    wedged[:, OPEN_GAP] = 200
    found = [
        evidence.across(pieces, np.arange(2), np.array([true, np.eye(4)]), np.arange(2) < 1, np.array([[0, 1]]), each)
        for each in (stats, corner, wedged)
    ]
    whole, *slight = (confidence_of(each, -np.inf) for each in verdicts(credulous, found))
    assert whole > 0.99 and all(0.5 < each < 0.9 for each in slight)


@pytest.mark.parametrize(("roughness", "is_joined"), [(0.0, False), (0.5, True)])
def test_a_join_must_beat_its_twins_even_if_the_search_finds_none(assembler, roughness, is_joined):
    rng = np.random.default_rng(1)
    tiles = [piece[:, :6] for piece in fracture(Tile(0.7, 0.04), Breakage(2, roughness=roughness), 12_000, rng)[0]]
    surfaces, frames, _ = prepare_surfaces([np.hsplit(tile, 2) for tile in tiles], 20_000, assembler.estimators)
    loop = Agglomeration(Pieces(surfaces, 0), credulous)
    loop.pool.candidates = [Candidate(0, 1, frames[1] @ np.linalg.inv(frames[0]))]
    assert loop.pool.review()[0].confidence > 0.99
    loop.merge_all(0.9)
    assert bool(loop.links) == is_joined


def test_a_lead_over_a_strong_rival_counts_for_less_than_a_lead_over_nothing():
    assert confidence_of(9.0, 6.0) < 0.9 < confidence_of(3.0, -np.inf)


def true_join(truth, source, target):
    return Candidate(source, target, np.linalg.inv(truth[target]) @ truth[source])


def test_two_poses_of_the_same_bodies_are_rivals_wherever_they_touch(prepared):
    pieces, truth = prepared
    pool = Agglomeration(pieces, credulous).pool
    here = replace(true_join(truth, 0, 1), log_odds=8.0, touched=np.arange(50))
    there = Candidate(0, 1, np.eye(4), log_odds=8.0, touched=np.arange(50, 100))
    again = replace(here, log_odds=7.0)
    pool._weigh_rivals([here, there])
    assert here.confidence == pytest.approx(0.5, abs=0.01)
    pool._weigh_rivals([here, again])
    assert here.confidence > 0.99


def test_a_join_on_trial_is_kept_only_if_it_beats_the_rival_that_it_displaced(with_a_twin):
    pieces, truth = with_a_twin
    for rivalled in (False, True):
        loop = Agglomeration(pieces, credulous)
        loop.pool.candidates = [true_join(truth, twin, 0) for twin in (1, 2)[: 1 + rivalled]]
        loop.merge(loop.pool.review()[0], on_trial=True)
        loop.pool.candidates = []
        loop._end_trials(0.9)
        assert len(loop.links) == (0 if rivalled else 1)


def test_an_audit_judges_each_join_afresh(prepared):
    loop, (join,) = verified(prepared[0], credulous, closest_pair(*prepared))
    loop.merge(join)
    loop.judge = lambda found: -credulous(found)
    loop.audit(0.9)
    assert not loop.links


def test_three_joins_close_a_loop_only_if_their_poses_agree(prepared):
    pieces, truth = prepared
    pool = Agglomeration(pieces, credulous).pool
    joins = [replace(true_join(truth, *pair), log_odds=-k) for k, pair in enumerate([(0, 1), (2, 1), (0, 2)])]
    turned = joins[2].target_from_source @ rigid(Rotation.from_rotvec([0, 0.3, 0]).as_matrix())
    assert best_loop(pool, joins[::-1]) == joins
    assert best_loop(pool, [*joins[:2], replace(joins[2], target_from_source=turned)]) == []
