import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from ff_ros.assembly import Assembly, Fragment, Placement, plan_placement
from ff_ros.assembly.fit.bodies import MergedBody, Pieces
from ff_ros.assembly.fit.icp import align, relax
from ff_ros.assembly.fit.statistics import COARSE
from ff_ros.assembly.merge.agglomeration import Agglomeration
from ff_ros.assembly.merge.candidates import Candidate
from ff_ros.assembly.merge.crumbs import hollows
from ff_ros.assembly.models import read_verifier
from ff_ros.assembly.search.matching import GeometricProposer
from ff_ros.assembly.surface.samples import prepare_surfaces
from ff_ros.geometry.transforms import apply, rigid, unit
from ff_ros.simulation.fractures.scans import broken_object, pose_error
from ff_ros.training.assembly.joins import Oracle


def worst_degrees(poses, truth):
    pairs = zip(np.linalg.inv(poses[0]) @ poses, np.linalg.inv(truth[0]) @ truth, strict=True)
    return max(pose_error(*pair)[0] for pair in pairs)


def test_a_wrong_merge_is_undone_and_the_puzzle_still_solved(prepared):
    pieces, truth = prepared
    loop = Agglomeration(pieces, read_verifier().judge)
    loop.merge(Candidate(0, 1, rigid(np.eye(3), (0.7 * pieces.surfaces.radii[1], 0, 0))))
    loop.run([GeometricProposer(1, 0)], rounds=4, sure=0.9)
    (body,) = loop.bodies
    assert worst_degrees(body.poses, truth[body.members]) < 0.5


def test_joint_refinement_pulls_disturbed_pieces_back(prepared):
    pieces, truth = prepared
    turns = Rotation.from_rotvec(0.02 * unit(np.random.default_rng(0).normal(size=(4, 3)))).as_matrix()
    disturbed = truth @ np.array([rigid(turn, (0.2, 0, 0)) for turn in turns])
    assert worst_degrees(disturbed, truth) > 1
    assert worst_degrees(relax(pieces.surfaces, np.arange(4), disturbed, (0.6, 0.4, 0.3, 0.2, 0.2)), truth) < 0.2


def test_merging_removes_the_inner_surfaces(prepared):
    pieces, _ = prepared
    loop = Agglomeration(pieces, read_verifier().judge)
    before = sum(body.open_area for body in loop.bodies)
    loop.run([GeometricProposer(1, 0)], rounds=2, sure=0.9)
    (body,) = loop.bodies
    outside = body.exposed[:, :3] - body.exposed[:, :3].mean(0)
    assert np.mean(np.linalg.norm(outside, axis=1) < 0.4 * np.linalg.norm(outside, axis=1).mean()) < 0.002
    assert body.open_area < 0.3 * before


def test_a_pose_that_enters_the_other_piece_scores_below_one_that_misses_it(prepared):
    pieces, truth = prepared
    whole = MergedBody(pieces, np.arange(1, 4), truth[1:])
    sunk = rigid(truth[0, :3, :3], truth[1:, :3, 3][pieces.areas[1:].argmax()])
    poses = np.array([truth[0], rigid(np.eye(3), (1e3, 0, 0)), sunk])
    right, away, inside = align(pieces.surfaces, pieces.alone(0).side, whole.side, poses, np.array([0.4]), 500, COARSE)
    assert right > 0 and away == 0 and inside < -0.5 * right


def test_a_flake_lost_from_a_break_leaves_the_widest_hollow(assembler):
    puzzle = broken_object(2, 12_000, seed=0)
    (points, normals), other = puzzle.clouds
    gaps = cKDTree(apply(puzzle.poses[1], other[0])).query(apply(puzzle.poses[0], points))[0]
    on_break = points[gaps < 0.006]
    centre = on_break[np.linalg.norm(on_break - on_break.mean(0), axis=1).argmin()]
    dented = points - 0.003 * normals * (np.linalg.norm(points - centre, axis=1) < 0.04)[:, None]
    surfaces, frames, length = prepare_surfaces([(dented, normals), other], 20_000, assembler.estimators)
    body = MergedBody(Pieces(surfaces, 0), np.arange(2), Oracle(puzzle, frames, length).poses)
    expected = apply(body.poses[0] @ frames[0], centre / length)
    assert np.linalg.norm(hollows(body, 1)[0] - expected) * length < 0.04


def nested_spheres(opening):
    """A ball in a hollow that is cut off above the height `opening`."""
    directions = unit(np.random.default_rng(0).normal(size=(6000, 3)))
    wall = directions[directions[:, 2] < opening]
    clouds = {"hollow": np.vstack([np.hstack([wall, -wall]), np.hstack([1.3 * wall, wall])])}
    clouds["ball"] = np.hstack([directions, directions])
    placements = {
        name: Placement(Fragment(name, each[:, :3]), np.eye(4), 0, 1.0, each) for name, each in clouds.items()
    }
    return Assembly(placements, (), (), {}, spacing=0.046, seconds=0.0)


def test_a_ball_is_lowered_into_a_bowl_from_above():
    first, second = plan_placement(nested_spheres(opening=-0.1))
    assert (first.name, first.approach) == ("hollow", None)
    assert second.clear and second.approach[2] < -0.9


def test_pieces_that_interlock_are_flagged():
    assert not plan_placement(nested_spheres(opening=0.7))[1].clear
