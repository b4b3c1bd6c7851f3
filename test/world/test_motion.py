"""Pose error, a slide and a carry are one thing: a change of pose, which costs no completion."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import best_f1
from scipy.spatial.transform import Rotation

from ff_ros import Pipeline
from ff_ros.geometry.transforms import rotation_about_z, shift
from ff_ros.simulation import sequences
from ff_ros.simulation.scene import Placed, Scene, stand
from ff_ros.simulation.sequences import FRAME_S, Moment, block, can
from ff_ros.simulation.tabletop import camera_of, film, orbit

LEVEL = np.eye(3)


@pytest.mark.parametrize("move", [(0, 0.012, 0), (0.006, 0, 0), (-0.02, 0.1, 0)])
def test_a_moved_object_keeps_its_id_and_its_box_follows(watch, scene, move):
    table = dict(enumerate(scene.objects, 1))
    moved = table | {2: table[2].moved(shift(*move))}
    before, after = watch(Moment(table, orbit(0)), Moment(moved, orbit(0)), pose_error_m=0)
    assert after.ids == before.ids
    assert np.allclose(after.found[2].box.pose[:3, 3] - before.found[2].box.pose[:3, 3], move, atol=0.003)
    assert after.found[2].box.pose[:3, 0] @ before.found[2].box.pose[:3, 0] > 0.95
    assert after.result.hidden == []


def test_an_orbit_with_pose_error_drops_no_views_and_replaces_guesses(watch, scene):
    seen = watch(*sequences.circling(frames=12))
    first, last = seen[0], seen[-1]
    assert last.ids == first.ids
    assert last.known.keys() == first.known.keys()
    assert not any(each.views_dropped for each in last.result.objects)
    assert np.mean([best_f1(last.result.objects, each.mesh(), 0.005) for each in last.truth.values()]) > 0.97
    for number, late in last.found.items():
        assert late.cloud.measured.mean() > first.found[number].cloud.measured.mean() + 0.05
    assert last.found[1].box.pose[:3, 0] @ first.found[1].box.pose[:3, 0] > 0.99


@pytest.mark.parametrize("number", [1, 2])
def test_a_carried_object_keeps_one_id_and_leaves_no_ghost(watch, number):
    seen = watch(*sequences.pick_and_place(number))
    first, last = seen[0].found[number], seen[-1].found[number]
    assert {each.ids[number] for each in seen} == {first.id}
    assert all(each.known.keys() >= seen[0].known.keys() for each in seen)
    assert seen[-1].known.keys() == seen[0].known.keys()
    assert last.views_dropped == 0
    assert seen[-1].miss(number) < 0.006
    if number == 1:
        turn = Rotation.from_matrix(last.box.pose[:3, :3] @ first.box.pose[:3, :3].T).as_rotvec(degrees=True)
        assert np.allclose(turn, (0, 0, 90), atol=5)
        assert last.cloud.measured.mean() > first.cloud.measured.mean()


def test_a_can_carried_straight_at_the_camera_keeps_its_id(watch):
    start, pose = Placed(can(), shift(0, 0, 0.05)), orbit(0)
    step = 0.057 * -pose[:3, 2]
    seen = watch(*(Moment({1: start.moved(shift(*n * step))}, pose) for n in range(5)))
    assert [list(each.known) for each in seen] == [[seen[0].ids[1]]] * 5


def test_a_bar_that_slides_along_its_length_is_followed_at_its_speed(watch):
    bar = block(0.04, 0.4, 0.04)
    seen = watch(*(Moment({1: stand(bar, 0, 0.004 * n, LEVEL)}, orbit(0)) for n in range(12)), pose_error_m=0)
    places = np.array([each.found[1].box.pose[1, 3] for each in seen])
    assert np.abs(places - places[0] - 0.004 * np.arange(12)).max() < 0.01
    assert np.allclose(seen[-1].found[1].velocity[:3], (0, 0.004 / FRAME_S, 0), atol=0.015)
    assert len({each.found[1].shape_version for each in seen}) == 1


def test_velocity_is_that_of_the_turn_and_ends_when_the_object_stops(watch):
    box = block(0.08, 0.14, 0.1)
    poses = [stand(box, 0, 0.04 * n, rotation_about_z(0.4 + 0.1 * n)) for n in (0, 1, 2, 3, 3)]
    seen = watch(*(Moment({1: each}, orbit(0)) for each in poses), pose_error_m=0)
    assert np.allclose(seen[3].found[1].velocity, (0, 0.4, 0, 0, 0, 1), atol=[0.04] * 3 + [0.3] * 3)
    assert np.abs(seen[4].found[1].velocity[:3]).max() < 0.04


def test_ids_do_not_hop_on_a_conveyor(watch):
    seen = watch(*sequences.conveyor(frames=12))
    pairs = {pair for each in seen for pair in each.ids.items() if pair[0]}
    assert len(pairs) > 9
    assert len(pairs) == len(dict(pairs)) == len({key for _, key in pairs})
    # A can that came in as a sliver has gained its views, though nothing on a belt fixes the camera's pose.
    measured = sorted(each.cloud.measured.sum() for each in seen[-1].result.objects)
    assert measured[2] > measured[-1] / 2


def test_ids_stay_when_a_camera_with_no_pose_moves_along_a_row(watch):
    row = {number: stand(can(), 0, 0.12 * (number - 2), LEVEL) for number in (1, 2, 3)}
    moments = Moment(row, shift(0, -0.05, 0) @ orbit(0)), Moment(row, shift(0, 0.05, 0) @ orbit(0))
    before, after = watch(*moments, edit=lambda frame, _: replace(frame, world_from_sensor=None))
    assert after.ids == before.ids


def test_an_object_that_changes_its_shape_drops_its_views(watch):
    tall, low = (stand(block(0.1, 0.1, height), 0, 0, rotation_about_z(0.5)) for height in (0.16, 0.09))
    before, after = watch(Moment({1: tall}, orbit(0)), Moment({1: low}, orbit(0)))
    assert list(after.known) == [before.ids[1]]
    assert after.found[1].views_dropped == 1
    assert abs(after.found[1].box.size[2] - 0.09) < 0.008


def test_covariance_is_large_about_an_axis_of_symmetry_only(watch, scene):
    (seen,) = watch(Moment(dict(enumerate(scene.objects, 1)), orbit(0)))
    carton, tin, ball = (np.degrees(np.sqrt(np.diag(seen.found[number].covariance)[3:])) for number in (1, 2, 5))
    assert carton.max() < 10
    assert tin[2] > 60
    assert tin[:2].max() < 20
    assert ball.min() > 60
    assert np.linalg.eigvalsh(seen.found[1].covariance).min() > 0


def test_no_more_than_max_views_are_kept(scene):
    pipeline = Pipeline(max_views=1, device="cpu")
    for azimuth in np.arange(5) * 1.2:
        result = pipeline.update(film(Scene(scene.objects[:1]), orbit(azimuth), camera_of(320, 240), None))
    (found,) = result.objects
    assert len(pipeline._worlds[None][0].tracks.known[found.id].observation.views) == 1


def test_an_object_that_was_turned_between_two_frames_keeps_its_views(watch):
    box = block(0.06, 0.2, 0.1)
    before, after = watch(
        *(Moment({1: stand(box, 0, 0, rotation_about_z(yaw))}, orbit(0)) for yaw in (0.8, 0.8 - np.pi / 2))
    )
    assert after.ids == before.ids
    assert after.found[1].views_dropped == 0


def test_an_object_that_is_missed_for_a_frame_on_its_way_keeps_its_id(watch):
    places = [{1: stand(can(), 0, 0.08 * n, LEVEL)} for n in range(3)]
    (before,) = watch(Moment(places[0], orbit(0)))
    watch(Moment(places[1], orbit(0)), edit=lambda frame, numbers: replace(frame, labels=0 * numbers))
    (after,) = watch(Moment(places[2], orbit(0)))
    assert list(after.known) == [before.ids[1]]


def test_cans_on_a_belt_do_not_seem_to_spin(watch):
    seen = watch(*sequences.conveyor(frames=12))
    assert np.median([abs(found.velocity[5]) for found in seen[-1].result.objects]) < 0.1


def test_what_was_last_seen_moving_long_ago_does_not_take_a_like_thing_further_on(watch):
    *_, moving = watch(*(Moment({1: stand(can(), 0, 0.08 * n, LEVEL)}, orbit(0)) for n in range(3)))
    stopped = moving.truth[1]
    watch(Moment({1: stopped}, shift(0, 2, 0) @ orbit(0), seconds=5))
    (later,) = watch(Moment({1: stopped, 2: stand(can(), 0, 1, LEVEL)}, shift(0, 1, 0) @ orbit(0), seconds=5))
    assert [each.id for each in later.result.hidden] == [moving.ids[1]]
