from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation
from scipy.special import logit

from ff_ros.assembly import Assembler, AssemblySettings, Fragment, Pin, plan_placement
from ff_ros.errors import InputError
from ff_ros.evaluation.assembly import fragments_of, score_assembly
from ff_ros.geometry.transforms import apply, rigid, unit
from ff_ros.simulation.fractures.breaking import Breakage, fracture
from ff_ros.simulation.fractures.scans import Puzzle, Scanner, broken_object, pose_error, with_second_scan
from ff_ros.simulation.fractures.solids import Tile

AWAY = rigid(np.eye(3), (3, 0, 0))


@pytest.fixture(scope="module")
def puzzle():
    return broken_object(5, 16_000, seed=0)


@pytest.fixture(scope="module")
def solved(assembler, puzzle):
    return assembler(fragments_of(puzzle))


def relative(assembly, source, target):
    return np.linalg.inv(assembly.placements[target].pose) @ assembly.placements[source].pose


def true_relative(puzzle, source, target):
    return np.linalg.inv(puzzle.poses[int(target)]) @ puzzle.poses[int(source)]


def test_a_broken_solid_is_mended_to_within_half_a_degree(solved, puzzle):
    assert len(solved.groups) == 1 and len(solved.joins) == 4 and not solved.guesses
    for join in solved.joins:
        degrees, shift = pose_error(join.target_from_source, true_relative(puzzle, join.source, join.target))
        assert degrees < 0.5 and shift < 0.002 and join.confidence >= 0.9
        np.testing.assert_allclose(join.target_from_source, relative(solved, join.source, join.target), atol=1e-9)


@pytest.mark.parametrize(
    ("wall", "points", "scanner"),
    [
        (0.05, 30_000, Scanner()),
        (0.0, 16_000, Scanner(noise=0.15, wear=0.7, warp=0.15, unevenness=0.6)),
        (0.0, 16_000, Scanner(normals=False, points=1000)),
    ],
    ids=["thin shell", "worn and noisy", "sparse without normals"],
)
def test_hard_scans_are_mended(assembler, wall, points, scanner):
    puzzle = broken_object(5, points, seed=1, wall=wall, scanner=scanner)
    score = score_assembly(puzzle, assembler(fragments_of(puzzle)))
    assert score.strict == 1 and score.right_joins == score.claimed_joins == 4


def test_unit_order_and_pose_do_not_matter(assembler, puzzle, solved):
    turns = Rotation.random(5, random_state=1).as_matrix()
    motions = {str(index): rigid(turn, (1e5 * index, 0, -3e4)) for index, turn in enumerate(turns)}
    moved = [
        Fragment(each.name, apply(motions[each.name], 250 * each.points), each.normals @ turn.T)
        for each, turn in zip(fragments_of(puzzle), turns, strict=True)
    ]
    again = assembler(moved[::-1])
    for name in "1234":
        pose = np.linalg.inv(motions["0"]) @ relative(again, name, "0") @ motions[name]
        degrees, shift = pose_error(rigid(pose[:3, :3], pose[:3, 3] / 250), relative(solved, name, "0"))
        assert degrees < 0.5 and shift < 0.002


@pytest.mark.parametrize("normals", [True, False])
def test_turning_a_piece_changes_no_verdict_even_a_doubtful_one(assembler, normals):
    fragments = fragments_of(broken_object(3, 3000, seed=0, scanner=Scanner(noise=0.3, normals=normals)))
    turned = [
        Fragment(each.name, each.points @ turn, each.normals @ turn if normals else None)
        for each, turn in zip(fragments, Rotation.random(3, random_state=1).as_matrix(), strict=True)
    ]
    first, second = (
        [logit(j.confidence) for j in each.joins + each.guesses] for each in map(assembler, (fragments, turned))
    )
    assert len(first) == 2 and first == pytest.approx(second, abs=0.1)


def test_a_simulated_second_scan_lies_on_the_first_and_is_not_scored_as_missing(assembler):
    puzzle = with_second_scan(broken_object(3, 12_000, seed=0), 1, np.random.default_rng(0))
    first, second = (apply(puzzle.poses[twin], puzzle.clouds[twin][0]) for twin in puzzle.twins)
    assert 0 < np.linalg.norm(first.mean(0) - second.mean(0)) < 0.02
    assembly = assembler(fragments_of(puzzle))
    assert list(assembly.notes) == ["3"] and score_assembly(puzzle, assembly)[:4] == (1, 1, 2, 2)


def test_the_answer_does_not_depend_on_the_number_of_threads(puzzle):
    one, three = (Assembler(AssemblySettings(threads=count))(fragments_of(puzzle)) for count in (1, 3))
    for name, placement in one.placements.items():
        np.testing.assert_array_equal(placement.pose, three.placements[name].pose)


def test_two_objects_and_a_stray_come_out_as_three_groups(assembler):
    parts = [broken_object(3, 10_000, seed) for seed in (4, 5, 6)]
    clouds = parts[0].clouds + parts[1].clouds + parts[2].clouds[:1]
    mixed = Puzzle(clouds, np.concatenate([each.poses for each in parts])[:7], np.array([0, 0, 0, 1, 1, 1, 2]))
    assembly = assembler(fragments_of(mixed))
    assert sorted(map(sorted, assembly.groups)) == [["0", "1", "2"], ["3", "4", "5"], ["6"]]
    assert assembly.placements["6"].confidence == 0
    assert not assembly.guesses

    apart = assembly.poses_apart()
    spans = [
        np.concatenate([apply(apart[name], clouds[int(name)][0])[:, 0] for name in names]) for names in assembly.groups
    ]
    assert spans[0].max() < spans[1].min() and spans[1].max() < spans[2].min()


def test_a_flat_round_cut_is_not_vouched_for_since_any_turn_fits(assembler):
    rng = np.random.default_rng(0)

    def half_egg(name, height):
        dome = unit(rng.normal(size=(3000, 3)))
        dome[:, 2] = np.abs(dome[:, 2])
        disc = rng.uniform(-1, 1, (1900, 3)) * [1, 1, 0]
        disc = disc[np.linalg.norm(disc, axis=1) < 1]
        normals = np.vstack([unit(dome / [1, 1, height]), np.tile([0, 0, -1], (len(disc), 1))])
        return Fragment(name, np.vstack([dome * [1, 1, height], disc]), normals)

    assembly = assembler([half_egg("a", 0.8), half_egg("b", 1.3)])
    assert not assembly.joins


def test_a_sawn_tile_gives_a_guess_and_its_half_turned_twin(assembler):
    tiles = fracture(Tile(0.7, 0.04), Breakage(2, roughness=0), 12_000, np.random.default_rng(1))[0]
    assembly = assembler([Fragment(str(index), tile[:, :3], tile[:, 3:6]) for index, tile in enumerate(tiles)])
    (guess,) = assembly.guesses
    assert not assembly.joins and guess.alternatives
    listed = [guess, *guess.alternatives]
    assert [join.confidence for join in listed] == sorted((join.confidence for join in listed), reverse=True)
    for one, other in combinations(listed, 2):
        assert np.greater(pose_error(one.target_from_source, other.target_from_source), (5, 0.02)).any()


def test_a_forbidden_join_is_not_made(assembler):
    fragments = fragments_of(broken_object(2, 6000, seed=2))
    assert len(assembler(fragments).groups) == 1
    refused = assembler(fragments, forbidden=[("1", "0")])
    assert len(refused.groups) == 2 and not refused.guesses


def test_a_pinned_pose_is_kept_exactly_even_if_it_is_wrong(assembler, puzzle):
    pose = rigid(Rotation.from_rotvec([0.3, 0, 1]).as_matrix(), (3, 0, 0))
    assembly = assembler(fragments_of(puzzle), pins=[Pin("2", "4", pose)])
    np.testing.assert_allclose(relative(assembly, "2", "4"), pose, atol=1e-6)
    assert assembly.placements["2"].group == assembly.placements["4"].group
    assert [{join.source, join.target} for join in assembly.joins if join.pinned] == [{"2", "4"}]


def test_a_pin_without_a_pose_finds_the_pose(assembler, puzzle, solved):
    join = solved.joins[0]
    assembly = assembler(fragments_of(puzzle), pins=[Pin(join.source, join.target)])
    assert score_assembly(puzzle, assembly).strict == 1 and sum(each.pinned for each in assembly.joins) == 1


def test_a_pin_of_unrelated_pieces_holds_but_shows_the_verifiers_score(assembler, puzzle):
    stray = Fragment("stray", *broken_object(3, 9000, seed=5).clouds[0])
    assembly = assembler([fragments_of(puzzle)[0], stray], pins=[Pin("0", "stray")])
    (join,) = assembly.joins
    assert join.pinned and join.confidence < 0.5 and "0 sure joins, 1 pinned" in assembly.summary()
    assert [each.confidence for each in assembly.placements.values()] == [join.confidence] * 2


def test_rejecting_a_pose_leaves_the_pair_free_to_join_in_another(assembler):
    puzzle = broken_object(2, 6000, seed=2)
    right = true_relative(puzzle, "0", "1")
    wrong = right @ rigid(Rotation.from_rotvec([0, 0, 1]).as_matrix())
    assert len(assembler(fragments_of(puzzle), pins=[Pin("0", "1", wrong, rejected=True)]).joins) == 1
    assert not assembler(fragments_of(puzzle), pins=[Pin("0", "1", right, rejected=True)]).joins


def test_a_joins_gap_overlap_and_contact_are_in_the_inputs_unit(assembler):
    rng = np.random.default_rng(0)
    slabs = [Tile(0.5, thickness).skin(4000, rng) for thickness in (0.2, 0.4)]
    fragments = [Fragment(str(k), 100 * rows[:, :3], rows[:, 3:]) for k, rows in enumerate(slabs)]
    apart, sunk = (
        assembler(fragments, pins=[Pin("0", "1", rigid(np.eye(3), (0, 0, height)))]).joins[0] for height in (30.5, 0)
    )
    assert apart.gap == pytest.approx(0.5, rel=0.05) and apart.contact == pytest.approx(100 * 50, rel=0.15)
    assert apart.overlap < 500 and sunk.overlap > 4000


def test_a_second_scan_of_a_piece_is_named_and_stands_apart(assembler):
    puzzle = broken_object(3, 24_000, seed=0)
    halves = [Fragment(each.name, each.points[::2], each.normals[::2]) for each in fragments_of(puzzle)]
    turn = Rotation.from_rotvec([1, 2, 0]).as_matrix()
    assembly = assembler([*halves, Fragment("again", puzzle.clouds[1][0][1::2] @ turn)])
    assert [sorted(names) for names in assembly.groups] == [["0", "1", "2"], ["again"]]
    assert list(assembly.notes) == ["again"] and "copy of 1" in assembly.notes["again"]


def test_pieces_that_are_pinned_into_one_place_are_not_called_clear(assembler, puzzle):
    twins = [Fragment(name, *puzzle.clouds[0]) for name in "ab"]
    assert not plan_placement(assembler(twins, pins=[Pin("a", "b", np.eye(4))]))[1].clear


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_a_piece_in_another_unit_is_named(assembler, puzzle, factor):
    fragments = fragments_of(puzzle)
    fragments[2] = replace(fragments[2], points=factor * fragments[2].points)
    assembly = assembler(fragments)
    assert "another unit" in (assembly.skipped | assembly.notes)["2"] and len(assembly.groups[0]) == 4


def test_normals_that_all_face_one_viewpoint_are_fitted_afresh(assembler, puzzle):
    fragments = [replace(each, normals=each.normals * np.sign(each.normals[:, 2:])) for each in fragments_of(puzzle)]
    assert score_assembly(puzzle, assembler(fragments)).right_joins == 4


def test_a_single_sheet_is_named(assembler):
    puzzle = broken_object(2, 6000, seed=2, wall=0.05)
    dome = unit(np.random.default_rng(0).normal(size=(6000, 3)))
    dome = 0.5 * dome[dome[:, 2] > 0.5]
    notes = assembler([*fragments_of(puzzle), Fragment("bare", dome), Fragment("given", 0.7 * dome, unit(dome))]).notes
    assert notes.keys() == {"bare", "given"} and "single sheet" in notes["bare"]


def test_overlap_counts_third_pieces(assembler):
    rng = np.random.default_rng(0)
    slabs = [Fragment(str(k), *np.hsplit(Tile(0.5, 0.2 + 0.1 * k).skin(2000, rng), 2)) for k in range(3)]
    pins = [Pin("0", "2", AWAY), Pin("1", "2", AWAY @ rigid(np.eye(3), (0.9, 0, 0)))]
    assert [(join.contact, join.overlap > 0.05) for join in assembler(slabs, pins).joins] == [(0, True)] * 2


@pytest.mark.parametrize(
    ("hints", "cause"),
    [
        ({"pins": [Pin("0", "lid")]}, "'lid'"),
        ({"forbidden": [("1", "1")]}, "two pieces"),
        ({"pins": [Pin("0", "1")], "forbidden": [("1", "0")]}, "both pinned and forbidden"),
        ({"pins": [Pin("0", "1", 2 * np.eye(4))]}, "not a rigid"),
        ({"pins": [Pin("0", "1", rejected=True)]}, "needs a pose"),
        ({"pins": [Pin("0", "1", AWAY), Pin("0", "1", AWAY, rejected=True)]}, "both pinned and rejected"),
        ({"pins": [Pin("0", "1", AWAY), Pin("1", "0", AWAY)]}, "1 and 0 contradicts .* 0 and 1"),
        ({"pins": [Pin("0", "1", AWAY), Pin("2", "1", AWAY)]}, "2 and 1 contradicts .* 0 and 1"),
        ({"pins": [Pin("0", "1"), Pin("0", "1", AWAY)]}, "0 and 1 contradicts"),
    ],
)
def test_hints_that_make_no_sense_are_refused(assembler, puzzle, hints, cause):
    with pytest.raises(InputError, match=cause):
        assembler(fragments_of(puzzle), **hints)


def test_open3d_clouds_serve_as_fragments(assembler, puzzle):
    open3d = pytest.importorskip("open3d", reason="needs open3d")
    clouds = [open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points)) for points, _ in puzzle.clouds]
    assert score_assembly(puzzle, assembler(clouds)).right_joins == 4


def test_one_piece_comes_back_as_it_is(assembler, puzzle):
    assembly = assembler(fragments_of(puzzle)[:1])
    np.testing.assert_array_equal(assembly.placements["0"].pose, np.eye(4))
    assert [step.approach for step in plan_placement(assembly)] == [None]


def test_degenerate_pieces_are_named_and_the_rest_assembled(assembler, puzzle):
    some = puzzle.clouds[0][0]
    bad = {
        "empty": (Fragment("empty", np.zeros((0, 3))), "0 distinct"),
        "nan": (Fragment("nan", np.full((50, 3), np.nan)), "0 distinct"),
        "dot": (Fragment("dot", np.ones((50, 3))), "1 distinct"),
        "flat": (Fragment("flat", some * [1, 1, 0]), "no thickness"),
        "huge": (Fragment("huge", some * 1e9), "another unit"),
        "ragged": (Fragment("ragged", some, some[:5]), "normals have shape"),
        "torn": (Fragment("torn", some, faces=np.array([[0, 1, 10**6]])), "vertices that it does not have"),
    }
    assembly = assembler(fragments_of(puzzle) + [fragment for fragment, _ in bad.values()])
    assert assembly.skipped.keys() == bad.keys() and all(bad[name][1] in why for name, why in assembly.skipped.items())
    assert score_assembly(puzzle, assembly).strict == 1


def test_flipped_or_unoriented_normals_and_wild_points_are_put_right(assembler, puzzle):
    fragments, rng = fragments_of(puzzle), np.random.default_rng(0)
    fragments[0] = replace(fragments[0], normals=-fragments[0].normals)
    fragments[1] = replace(
        fragments[1], normals=fragments[1].normals * rng.choice([-1, 1], (len(fragments[1].points), 1))
    )
    fragments[2] = replace(fragments[2], points=np.vstack([fragments[2].points[:-2], [1e6, 0, 0], [np.inf, 0, 0]]))
    assert score_assembly(puzzle, assembler(fragments)).strict == 1


def test_a_completed_shapes_smooth_normals_are_fitted_afresh(assembler, puzzle):
    completed = [
        Fragment(each.name, each.points, unit(each.points), measured=np.arange(len(each.points)) % 10 > 0)
        for each in fragments_of(puzzle)
    ]
    assert score_assembly(puzzle, assembler(completed)).right_joins == 4


def seen_from(direction, name, points, normals):
    return Fragment(name, points, normals, measured=normals @ unit(direction) > -0.2)


def test_pieces_seen_from_one_side_keep_their_outsides_and_are_joined(assembler):
    puzzle = broken_object(2, 16_000, seed=0)
    towards = [true_relative(puzzle, other, own)[:3, 3] for own, other in ("01", "10")]
    assembly = assembler([seen_from(towards[k], str(k), *puzzle.clouds[k]) for k in range(2)])
    assert score_assembly(puzzle, assembly)[:4] == (1, 1, 1, 1)
    for name, (points, normals) in zip("01", puzzle.clouds, strict=True):
        cloud = assembly.placements[name].cloud
        assert np.mean((normals[cKDTree(points).query(cloud[:, :3])[1]] * cloud[:, 3:]).sum(1) < 0) < 0.03


def test_whole_tiles_seen_from_above_are_not_joined(assembler):
    rng = np.random.default_rng(0)
    tiles = [np.hsplit(Tile(width, 0.08).skin(3000, rng), 2) for width in (0.6, 0.75)]
    noisy = [(points + rng.normal(0, 0.003, points.shape), normals) for points, normals in tiles]
    assert not assembler([seen_from((0, 0, 1), str(k), *tile) for k, tile in enumerate(noisy)]).joins


def test_inferred_points_are_no_evidence(assembler):
    puzzle = broken_object(2, 6000, seed=2)
    fragments = fragments_of(puzzle)
    placed = [apply(pose, each.points) for pose, each in zip(puzzle.poses, fragments, strict=True)]
    off_the_break = np.linalg.norm(placed[0][:, None] - placed[1][::4], axis=2).min(1) > 0.1
    assert not assembler([replace(fragments[0], measured=off_the_break), fragments[1]]).joins


@pytest.mark.parametrize(("limit", "cause"), [({"max_pieces": 4}, "5 pieces"), ({"max_points": 99}, "max_points")])
def test_puzzles_past_the_limits_are_refused(puzzle, limit, cause):
    with pytest.raises(InputError, match=cause):
        Assembler(AssemblySettings(**limit))(fragments_of(puzzle))
