"""What a robot's cell does to the world: stacking, holding, resting, and cameras that are late, blind or many."""

from dataclasses import replace

import numpy as np
import pytest

from ff_ros import GRIPPERS, Frame, InputError, Pipeline, plan_grasps, read_frame
from ff_ros.geometry.transforms import apply, look_at, rigid, rotation_about_z, shift
from ff_ros.io.ros.outputs.obstacles import Obstacles
from ff_ros.simulation.objects.parts import ALONG, Part
from ff_ros.simulation.objects.shapes import shape_of_parts
from ff_ros.simulation.scene import Placed, Scene, Slab, floor_at, stand
from ff_ros.simulation.sequences import Moment, block, can
from ff_ros.simulation.tabletop import camera_of, film, orbit
from ff_ros.world.tracking.motion import Motion

LEVEL = np.eye(3)
SMALL = camera_of(320, 240)
AWAY = look_at(orbit(0)[:3, 3], (-1.2, 0.3, 0))


def one_mask(frame, numbers):
    return replace(frame, labels=numbers.clip(max=1))


@pytest.mark.parametrize("upper_height", [0.05, 0.025])
@pytest.mark.parametrize("elevation", [0.65, 1.55])
def test_a_box_that_is_put_on_another_leaves_that_in_place_and_rests_on_it(watch, upper_height, elevation):
    lower, pose = stand(block(0.06, 0.12, 0.05), 0, 0, rotation_about_z(0.4)), orbit(0, 0.6, elevation)
    upper = stand(block(0.06, 0.12, upper_height), 0.003, 0, rotation_about_z(0.4)).moved(shift(0, 0, 0.05))
    (alone,) = watch(Moment({1: lower}, pose), pose_error_m=0)
    for seen in watch(*[Moment({1: lower, 2: upper}, pose)] * 3, pose_error_m=0, edit=one_mask):
        first, second = (seen.known[key] for key in sorted(seen.known))
        assert first.id == alone.ids[1]
        assert abs(first.box.pose[2, 3] - 0.025) < 0.005
        assert abs(second.box.size[2] - upper_height) < 0.008
        assert (first.rests_on, second.rests_on) == (f"support_{seen.result.supports[0].id}", f"object_{first.id}")


def test_a_held_object_rides_out_of_sight_and_keeps_its_id_and_shape(watch, tracking_pipeline):
    brick, other = stand(block(0.05, 0.08, 0.05), 0, 0.15, LEVEL), stand(can(), 0.1, 0, LEVEL)
    (before,) = watch(Moment({1: brick, 2: other}, orbit(0)))
    key, hand = before.ids[1], shift(0, 0.15, 0.1)
    tracking_pipeline.hold(key, hand)
    tracking_pipeline.hold(key, shift(0, 0, 0.9) @ hand)
    (carried,) = watch(Moment({2: other}, orbit(0)))
    assert abs(carried.known[key].box.pose[2, 3] - 0.925) < 0.015
    assert carried.known[key].rests_on == ""

    motion = shift(-0.05, -0.33, 0) @ shift(0, 0.15, 0) @ rigid(rotation_about_z(0.5)) @ shift(0, -0.15, 0)
    tracking_pipeline.hold(key, motion @ hand)
    tracking_pipeline.release(key)
    (after,) = watch(Moment({1: brick.moved(motion), 2: other}, orbit(0), seconds=30))
    assert (after.ids, after.result.hidden) == (before.ids, [])
    assert after.found[1].views_dropped == 0
    assert after.miss(1) < 0.008  # two frames' pose errors of 5 mm


def test_holding_what_is_not_known_is_refused(watch, tracking_pipeline):
    watch(Moment({1: stand(can(), 0, 0, LEVEL)}, orbit(0)))
    with pytest.raises(InputError, match="no object 60000"):
        tracking_pipeline.hold(60000, np.eye(4))


def test_what_rides_with_a_wrist_camera_keeps_its_id_though_nothing_says_that_it_is_held(watch):
    brick, pose = stand(block(0.05, 0.08, 0.05), 0, 0, LEVEL), orbit(0, 0.3, 1.3)
    lift = shift(*0.2 * -pose[:3, 2])
    motions = [np.eye(4), lift, shift(0, 0.4, 0) @ lift, shift(0, 0.4, 0)]
    seen = watch(*(Moment({1: brick.moved(motion)}, motion @ pose, seconds=2) for motion in motions))
    assert [list(each.known) for each in seen] == [[seen[0].ids[1]]] * 4
    assert all(abs(support.plane.offset) < 0.02 for each in seen for support in each.result.supports)


def test_sixteen_frames_of_a_resting_camera_halve_the_noise(pipeline):
    box, rng = stand(block(0.08, 0.14, 0.1), 0, 0, rotation_about_z(0.5)), np.random.default_rng(0)
    exact, errors = film(Scene([box]), orbit(0), camera_of(), None), []
    pipeline.reset()
    for index in range(16):
        depth = exact.depth + rng.normal(0, 0.0015, exact.depth.shape).astype(np.float32)
        (found,) = pipeline.update(replace(exact, depth=depth, stamp=index / 30)).objects
        errors.append(box.distance(found.cloud.points[found.cloud.measured]).std())
    assert errors[-1] < errors[0] / 2


def test_a_step_in_odometry_moves_what_is_out_of_sight_too(watch, scene):
    table, step = dict(enumerate(scene.objects, 1)), shift(0.06, -0.05, 0.035)
    aside = shift(0, 0.35, 0) @ orbit(0)
    _, before = watch(Moment(table, orbit(0)), Moment(table, aside, seconds=1), pose_error_m=0)
    stepped = lambda frame, _: replace(frame, world_from_sensor=step @ frame.world_from_sensor)  # noqa: E731
    (after,) = watch(Moment(table, aside), pose_error_m=0, edit=stepped)
    assert before.result.hidden
    assert after.known.keys() == before.known.keys()
    for key, found in after.known.items():
        assert np.allclose(found.box.pose[:3, 3], apply(step, before.known[key].box.pose[:3, 3]), atol=0.008)
        assert not found.velocity.any()
    assert [round(support.plane.offset, 2) for support in after.result.supports] in ([0.03], [0.04])


def test_a_platform_that_is_taken_away_leaves_no_slab(tracking_pipeline):
    things, platform = [stand(can(), 0, y, LEVEL) for y in (-0.08, 0.08)], Slab((0.15, 0.2, 0.03), shift(0, 0, 0.03))
    raised = Scene([thing.moved(shift(0, 0, 0.06)) for thing in things], [floor_at(0), platform])
    tracking_pipeline.reset()
    for stamp, scene in enumerate([raised, Scene(things), Scene(things)]):
        result = tracking_pipeline.update(replace(film(scene, orbit(0), SMALL, None), stamp=stamp))
    assert [round(support.plane.offset, 2) for support in result.supports] == [0]


def test_an_empty_table_is_a_support_for_moveit(pipeline):
    result = pipeline.complete(film(Scene([]), orbit(0), SMALL, np.random.default_rng(0)))
    assert list(Obstacles().of(result, 0.005)) == ["support"]


def test_a_blank_frame_leaves_no_unknown_region_on_known_things(watch, scene):
    def blanked(frame, _numbers):
        depth = frame.depth.copy()
        depth[50:190, 60:260] = 0
        return replace(frame, depth=depth)

    table = Moment(dict(enumerate(scene.objects, 1)), orbit(0))
    watch(table, pose_error_m=0)
    watch(table, pose_error_m=0, edit=blanked)
    result = watch(table, table, pose_error_m=0)[-1].result
    assert not any(region.contains(found.box.pose[:3, 3]) for region in result.unknown for found in result.objects)


def test_glass_on_a_second_level_is_reported(pipeline):
    things = [
        stand(can(), 0, -0.2, LEVEL),
        Placed(can(), shift(0.05, 0.26, 0.17)),
        Placed(can(), shift(-0.08, 0.13, 0.17)),
    ]
    frame = film(
        Scene(things, [floor_at(0), Slab((0.25, 0.2, 0.06), shift(0, 0.2, 0.06))]),
        orbit(0, 0.9, 1.0),
        camera_of(),
        None,
    )
    result = pipeline.complete(replace(frame, depth=frame.depth * (frame.labels != 3), labels=frame.labels % 3))
    assert [region.contains(np.array([-0.08, 0.13, 0.17])) for region in result.unknown] == [True]


def test_a_polished_table_that_mirrors_feet_is_still_the_support(pipeline):
    things = [stand(block(0.08, 0.08, 0.12), 0, y, rotation_about_z(0.5)) for y in (-0.1, 0.1)]
    frame = film(Scene(things), orbit(0), camera_of(), None)
    mirrored = film(
        Scene([thing.moved(shift(0, 0, -0.04)) for thing in things], [floor_at(-0.04)]), orbit(0), camera_of(), None
    )
    shows = (mirrored.labels > 0) & (frame.labels == 0)
    result = pipeline.complete(
        replace(
            frame, depth=np.where(shows, mirrored.depth, frame.depth), labels=np.maximum(frame.labels, mirrored.labels)
        )
    )
    assert abs(result.support.offset) < 0.003
    assert min(found.mesh.vertices[:, 2].min() for found in result.objects) > -0.004


def test_an_arm_whose_mask_starts_late_does_not_stay_an_obstacle(watch):
    arm, tin = Placed(block(0.06, 0.08, 0.2), shift(0, 0.15, 0.2)), stand(can(), 0, -0.1, LEVEL)
    unmasked = watch(*[Moment({1: tin, 2: arm}, orbit(0), seconds=0.5)] * 3)[-1]
    (masked,) = watch(Moment({1: tin}, orbit(0), [arm]))
    assert len(unmasked.known) == 2
    assert list(masked.known) == [unmasked.ids[1]]


def test_slow_things_that_ride_out_of_view_leave_no_ghosts(watch):
    moments = (Moment({1: stand(can(), 0, 0.28 + 0.012 * n, LEVEL)}, orbit(0)) for n in range(22))
    seen = watch(*moments, pose_error_m=0)
    assert len({key for each in seen for key in each.known}) == 1
    assert seen[-1].known == {}


def test_walls_that_one_camera_saw_keep_the_hand_out_on_the_other_s_frames(pipeline):
    tin, walls = (
        stand(can(0.05, 0.06), 0, 0, LEVEL),
        [Slab((0.1, 0.004, 0.1), shift(0, y, 0.1)) for y in (-0.045, 0.045)],
    )
    wide = film(Scene([tin], [floor_at(0), *walls]), orbit(0.3, 0.6, 1.2), camera_of(), None)
    close = film(Scene([tin], [floor_at(0), *walls]), look_at((0.001, 0, 0.6), (0, 0, 0)), camera_of(), None)
    keyhole = np.zeros(close.depth.shape, bool)
    keyhole[150:330, 285:355] = True
    pipeline.reset()
    pipeline.update(replace(wide, sensor_name="overhead"))
    result = pipeline.update(replace(close, depth=close.depth * keyhole, sensor_name="wrist", stamp=0.01))
    assert np.count_nonzero(result.surroundings[:, 2] > 0.1) > 100
    hand = GRIPPERS["franka_hand"]
    on_walls = result.surroundings[(result.surroundings[:, 2] > 0.02) & (np.abs(result.surroundings[:, 1]) < 0.06)]
    for grasp in plan_grasps(result, hand):
        assert not any(box.transformed(grasp.pose).contains(on_walls).any() for box in hand.body_boxes())


def test_two_cameras_whose_label_images_both_use_1_give_two_objects(pipeline):
    scene = Scene([stand(can(), 0, 0, LEVEL), stand(block(0.08, 0.08, 0.05), 0, 2, LEVEL)])
    pipeline.reset()
    for index in range(4):
        frame = film(scene, shift(0, 2 * (index % 2), 0) @ orbit(0), SMALL, None)
        result = pipeline.update(
            replace(frame, labels=frame.labels.clip(max=1), sensor_name=str(index % 2), stamp=index / 10)
        )
    assert [round(found.box.pose[1, 3]) for found in result.objects] == [0, 2]


def test_a_slow_camera_s_objects_stay_in_sight_between_its_frames(pipeline):
    slow, fast = film(Scene([stand(can(), 0, 0, LEVEL)]), orbit(0), SMALL, None), film(Scene([]), AWAY, SMALL, None)
    pipeline.reset()
    counts = []
    for tick in range(14):
        if tick % 4 == 0:
            pipeline.update(replace(slow, sensor_name="slow", stamp=tick / 2))
        counts.append(len(pipeline.update(replace(fast, sensor_name="fast", stamp=tick / 2 + 0.01)).objects))
    assert counts[4:] == [1] * 10


def test_objects_beyond_the_limit_are_not_forgotten_in_silence(monkeypatch, frame):
    monkeypatch.setattr("ff_ros.world.tracking.tracks.MOST_OBJECTS", 3)
    pipeline = Pipeline(device="cpu")
    pipeline.update(replace(frame, labels=frame.labels * (frame.labels < 4)))
    result = pipeline.update(replace(frame, labels=frame.labels * (frame.labels > 3), stamp=1))
    assert "2 objects were forgotten" in result.notes[0]
    assert [found.id for found in result.objects] == [4, 5]


def test_a_setting_that_cannot_change_is_refused(pipeline):
    with pytest.raises(InputError, match="weights cannot change"):
        pipeline.configure(pipeline.settings.model_copy(update={"weights": "accurate"}))


def test_noise_is_measured_from_the_frame(pipeline):
    depth = np.random.default_rng(0).normal(1.0, 0.004, (240, 320)).astype(np.float32)
    labels = np.zeros(depth.shape, np.int32)
    depth[100:150, 100:150], labels[100:150, 100:150] = depth[100:150, 100:150] - 0.1, 1
    assert 0.003 < pipeline.complete(Frame(depth, SMALL, labels=labels)).views[1].noise < 0.005


def test_a_real_mug_keeps_its_id_while_an_arm_goes_around_it(shared_data):
    pipeline, folders = Pipeline(device="cpu"), sorted((shared_data / "frames" / "mug_sequence").iterdir())
    results = [pipeline.update(replace(read_frame(folder), stamp=0.2 * n)) for n, folder in enumerate(folders)]
    (mug,) = results[0].objects
    assert all(mug.id in {found.id for found in result.objects} for result in results)
    assert all(region.size.max() < 0.5 for region in results[-1].unknown), "holes beyond the table's edge count"


def test_a_known_object_keeps_the_part_of_it_that_a_neighbour_s_mask_takes(watch):
    def leaking(frame, numbers):
        is_near_half = np.arange(numbers.shape[1]) > np.quantile(np.nonzero(numbers == 2)[1], 0.6)
        return replace(frame, labels=np.where((numbers == 2) & is_near_half, 1, numbers))

    pair = Moment({1: stand(can(), 0, -0.05, LEVEL), 2: stand(block(0.07, 0.1, 0.08), 0, 0.04, LEVEL)}, orbit(0))
    (before,) = watch(pair, pose_error_m=0)
    (after,) = watch(pair, pose_error_m=0, edit=leaking)
    assert after.known.keys() == before.known.keys()
    assert (after.result.labels == after.ids[2]).sum() > 0.85 * (before.result.labels == before.ids[2]).sum()


def test_two_cameras_that_disagree_a_little_give_a_still_thing_no_speed():
    motion = Motion(np.zeros(3), 0.05, 0.0, "0")
    for tick in range(1, 12):
        motion.add(tick / 60, shift(0.012 * (tick % 2), 0, 0), str(tick % 2))
    assert not motion.twist.any()


def test_a_thing_that_is_in_no_mask_and_millimetres_from_its_known_place_stays(watch):
    brick = stand(block(0.08, 0.05, 0.05), 0, 0, LEVEL)
    first, *_ = watch(*[Moment({1: brick}, orbit(0))] * 3, pose_error_m=0)
    (last,) = watch(
        Moment({1: brick.moved(shift(0.006, 0, -0.006))}, orbit(0)),
        pose_error_m=0,
        edit=lambda frame, numbers: replace(frame, labels=0 * numbers),
    )
    assert last.known.keys() == first.known.keys()


def test_a_tin_does_not_rise_into_the_cloth_that_is_draped_over_it(watch):
    tin, pose = stand(can(0.085, 0.034), 0, 0, LEVEL), orbit(0, 0.6, 0.8)
    cloth = shape_of_parts([Part((0.065, 0.065, 0.024), profile=1 - 0.26 * ALONG)], 0.13)
    *_, bare = watch(*[Moment({1: tin}, pose)] * 3, pose_error_m=0)
    (covered,) = watch(Moment({1: tin, 2: stand(cloth, 0, 0, LEVEL)}, pose), pose_error_m=0)
    assert np.allclose(covered.known[bare.ids[1]].box.pose[:3, 3], bare.found[1].box.pose[:3, 3], atol=0.004)
