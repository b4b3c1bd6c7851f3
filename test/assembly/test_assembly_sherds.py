"""Thin, worn and straight breaks: the simulator that makes them, and the solver on them."""

import numpy as np
import pytest
import torch
from scipy.spatial import cKDTree

from ff_ros.assembly.models import read_breaks
from ff_ros.assembly.surface.columns import BREAK
from ff_ros.assembly.surface.patches import FEATURES
from ff_ros.assembly.surface.samples import prepare_surfaces
from ff_ros.evaluation.assembly import fragments_of, score_assembly
from ff_ros.geometry.transforms import apply
from ff_ros.simulation.fractures.breaking import IS_BREAK, Breakage, fracture
from ff_ros.simulation.fractures.scans import Scanner, scan, scatter
from ff_ros.simulation.fractures.solids import ShapeSolid, Tile, Vessel
from ff_ros.simulation.objects.parts import Part
from ff_ros.simulation.objects.shapes import shape_of_parts

SOLIDS = {
    "bowl": lambda: Vessel(np.linspace(0, 1.5, 1200), np.full(1200, 0.03), flat_rim=True),
    "tile": lambda: Tile(0.7, 0.04),
    "block": lambda: ShapeSolid(shape_of_parts([Part((1, 0.8, 0.7), corner=0.3)], 1.0)),
    "shell": lambda: ShapeSolid(shape_of_parts([Part((1, 0.8, 0.7), corner=0.3)], 1.0), wall=0.08),
}


def broken(solid, breakage, seed=0):
    return fracture(SOLIDS[solid](), breakage, 40_000, np.random.default_rng(seed))


@pytest.mark.parametrize(
    ("solid", "breakage"),
    [
        ("block", Breakage(4, roughness=0)),
        ("block", Breakage(4, roughness=0.6, impact=0.6)),
        ("shell", Breakage(4, faceted=True)),
        ("bowl", Breakage(4)),
        ("tile", Breakage(4, roughness=0.02)),
    ],
)
def test_simulated_pieces_are_closed_and_their_breaks_mate(solid, breakage):
    pieces, spacing = broken(solid, breakage)
    assert len(pieces) >= 3
    for index, piece in enumerate(pieces):
        assert np.linalg.norm(piece[:, 3:6].mean(0)) < 0.06 + 2 / np.sqrt(len(piece))  # true of any closed surface
        on_break = piece[piece[:, IS_BREAK] > 0]
        others = np.concatenate([each[each[:, IS_BREAK] > 0] for each in pieces[:index] + pieces[index + 1 :]])
        gaps, nearest = cKDTree(others[:, :3]).query(on_break[:, :3])
        assert 0 < np.median(gaps) < 0.7 * spacing  # mating, but sampled apart
        assert np.median((on_break[:, 3:6] * others[nearest, 3:6]).sum(1)) < -0.9


def test_wear_opens_a_gap_between_the_pieces():
    (one, other), _ = broken("tile", Breakage(2, wear=0.004))
    gaps = cKDTree(other[:, :3]).query(one[one[:, IS_BREAK] > 0, :3])[0]
    assert gaps.min() > 0.002 and 0.007 < np.median(gaps) < 0.018


def test_cameras_see_one_side_of_a_tile():
    (piece, _), spacing = broken("tile", Breakage(2))
    seen = scan(piece, Scanner(views=4), spacing, np.random.default_rng(0))
    assert 0.4 < len(seen) / len(piece) < 0.65 and abs(seen[:, 5].mean()) > 0.7


@pytest.mark.parametrize("solid", ["bowl", "tile", "block"])
def test_breaks_are_told_from_skin_and_from_a_flat_rim(assembler, solid):
    piece = max(broken(solid, Breakage(4))[0], key=len)
    surfaces, (frame,), length = prepare_surfaces([(piece[:, :3], piece[:, 3:6])], 20_000, assembler.estimators)
    is_break = piece[cKDTree(apply(frame, piece[:, :3] / length)).query(surfaces.samples[:, :3])[1], IS_BREAK] > 0
    assert surfaces.samples[is_break, BREAK].mean() > 0.75 and surfaces.samples[~is_break, BREAK].mean() < 0.1


def test_a_piece_whose_break_looks_like_skin_is_still_given_one_where_it_is_likeliest():
    network, features = read_breaks(), np.random.default_rng(0).normal(size=(300, FEATURES)).astype(np.float32)
    with torch.no_grad():
        log_odds = network(torch.from_numpy(features[None]))[1, 0]
        network.second[-1].bias -= log_odds.max()  # now no patch is more likely break than skin
    found = network.estimate(features)
    assert 0.05 < np.mean(found > 0.6) < 0.5 and found.argmax() == log_odds.argmax()


@pytest.mark.parametrize(
    ("solid", "breakage"),
    [("bowl", Breakage(6)), ("bowl", Breakage(6, wear=0.002)), ("tile", Breakage(6, roughness=0.03))],
    ids=["flat rim", "worn", "straight cracks"],
)
def test_sherds_are_joined_by_their_breaks_and_never_wrongly(assembler, solid, breakage):
    puzzle = scatter([broken(solid, breakage)[0]], True, np.random.default_rng(0))
    score = score_assembly(puzzle, assembler(fragments_of(puzzle)))
    assert score.right_joins == score.claimed_joins >= 4


def test_worn_sherds_are_placed_with_a_gap_and_fresh_ones_without(assembler):
    gaps = {}
    for wear in (0.0, 0.002):
        puzzle = scatter([broken("bowl", Breakage(6, wear=wear))[0]], True, np.random.default_rng(0))
        assembly = assembler(fragments_of(puzzle))
        gaps[wear] = np.median([join.gap for join in assembly.joins]) / assembly.spacing
    assert gaps[0.0] < 0.12 and gaps[0.002] > 0.3
