"""Only evidence removes, and an id is one object's."""

from dataclasses import replace

import numpy as np
import pytest

from ff_ros import Pipeline, read_frame
from ff_ros.geometry.transforms import look_at, rotation_about_z, shift
from ff_ros.io.files.frames import frame_folders
from ff_ros.segmentation.masks import Masks
from ff_ros.simulation import sequences
from ff_ros.simulation.objects.parts import Part
from ff_ros.simulation.objects.shapes import shape_of_parts
from ff_ros.simulation.scene import Scene, Slab, stand
from ff_ros.simulation.sequences import Moment, block, can
from ff_ros.simulation.tabletop import camera_of, film, orbit

LEVEL = np.eye(3)
AWAY = look_at(orbit(0)[:3, 3], (-1.2, 0.3, 0))


@pytest.fixture
def table(scene):
    return dict(enumerate(scene.objects, 1))


def without_pose(frame, _numbers):
    return replace(frame, world_from_sensor=None)


def test_a_still_object_keeps_its_id_and_is_not_computed_again(watch, table):
    first, second = watch(*[Moment(table, orbit(0))] * 2, pose_error_m=0)
    assert len(first.found) == 5
    assert first.ids == second.ids
    for number, found in second.found.items():
        assert found.mesh is first.found[number].mesh
        assert not found.velocity.any()


@pytest.mark.parametrize("behind_arm", [False, True])
def test_obstacles_outlast_two_minutes_unseen_and_a_taken_one_goes(watch, behind_arm):
    seen = watch(*sequences.absence(behind_arm, frames=3))
    before, away, back = seen[2], seen[3:6], seen[6]
    for each in away:
        assert each.result.objects == []
        assert each.known.keys() == before.known.keys()
        assert before.result.supports[0].id in [support.id for support in each.result.supports]
    assert back.ids == {number: key for number, key in before.ids.items() if number != 2}
    assert back.result.hidden == []


def test_depth_that_is_missing_is_no_evidence(watch, table):
    (first,) = watch(Moment(table, orbit(0)))
    (blind,) = watch(
        Moment(table, orbit(0)), edit=lambda frame, numbers: replace(frame, depth=frame.depth * (numbers != 1))
    )
    assert [each.id for each in blind.result.hidden] == [first.ids[1]]


def test_a_thin_thing_that_is_taken_goes(watch):
    mat = {1: stand(block(0.1, 0.1, 0.012), 0, 0, LEVEL)}
    seen = watch(Moment(mat, orbit(0, 0.6, 1.2)), Moment({}, orbit(0, 0.6, 1.2)), pose_error_m=0)
    assert [len(each.known) for each in seen] == [1, 0]


def test_without_a_pose_an_unseen_object_expires_with_memory(watch, table):
    hidden = Moment(table, orbit(0), next(m for m in sequences.absence(True) if m.robot).robot, seconds=0.6)
    seen = watch(Moment(table, orbit(0)), hidden, hidden, edit=without_pose)
    assert [len(each.known) for each in seen] == [5, 5, 0]


def test_glass_stays_until_its_place_is_measured(watch, table):
    def glassy(frame, numbers):
        return replace(frame, depth=frame.depth * (numbers != 3))

    foot = table[3].world_from_shape[:3, 3]

    def regions(seen):
        return [each.id for each in seen.result.unknown if each.contains(foot)]

    (first,) = watch(Moment(table, orbit(0)), edit=glassy)
    (away,) = watch(Moment(table, AWAY))
    (other_side,) = watch(Moment(table, orbit(1.2)), edit=glassy)
    (cleared,) = watch(Moment({1: table[1]}, orbit(0, 0.75, 1.2)))
    assert len(regions(first)) == 1
    assert regions(away) == regions(other_side) == regions(first)
    assert regions(cleared) == []


def test_two_tables_seen_in_turn_both_stay_and_one_that_is_wheeled_off_goes(tracking_pipeline):
    def look(y, tables):
        slabs = [Slab((0.3, 0.3, 0.02), shift(0, at, -0.02)) for at in tables] + [Slab((9, 9, 0.02), shift(0, 0, -0.7))]
        scene = Scene([stand(can(), 0, at, LEVEL) for at in tables], slabs)
        return tracking_pipeline.update(film(scene, shift(0, y, 0) @ orbit(0), camera_of(320, 240), None))

    tracking_pipeline.reset()
    look(0, (0, 1.5))
    both = look(1.5, (0, 1.5)).supports
    assert np.allclose([each.slab.pose[:3, 3] for each in both], [(0, 0, -0.01), (0, 1.5, -0.01)], atol=0.03)
    assert [each.id for each in look(0, (1.5,)).supports] == [both[1].id]


def test_every_edge_of_a_thin_tile_is_kept_once_it_has_been_seen(pipeline):
    tile = Scene([stand(block(0.1, 0.1, 0.012), 0, 0, LEVEL)])
    pipeline.reset()
    for quarter in range(4):
        frame = film(tile, orbit(quarter * np.pi / 2, 0.5), camera_of(), np.random.default_rng(quarter))
        (found,) = pipeline.update(replace(frame, stamp=quarter)).objects
    edges = found.cloud.points[found.cloud.measured & (found.cloud.points[:, 2] < 0.009)]
    assert min(np.count_nonzero(edges @ side > 0.047) for side in [*LEVEL[:2], *-LEVEL[:2]]) > 12


def test_a_box_seen_whole_and_then_half_stays_whole(watch):
    box = {1: stand(block(0.08, 0.3, 0.1), 0, 0, LEVEL)}
    whole, half = watch(Moment(box, orbit(0)), Moment(box, shift(0, 0.4, 0) @ orbit(0)), pose_error_m=0.003)
    assert half.ids == whole.ids
    assert abs(half.found[1].box.size[0] - 0.3) < 0.012
    assert half.miss(1) < whole.miss(1) + 0.005


@pytest.mark.parametrize("at", [0.15, 0.0])
def test_another_object_does_not_inherit_the_id_of_one_that_was_taken(watch, at):
    cube = stand(block(0.06, 0.06, 0.06), 0, 0, rotation_about_z(0.5))
    apple = stand(shape_of_parts([Part((1, 1, 1), edge=1.0)], 0.075 if at else 0.1), 0, at, LEVEL)
    before, after = watch(Moment({1: cube}, orbit(0)), Moment({2: apple}, orbit(0)))
    assert after.ids[2] != before.ids[1]


def test_a_like_object_does_not_take_the_id_of_one_that_is_out_of_view(watch):
    first, second = stand(can(), 0, 0, LEVEL), stand(can(), 0, 0.2, LEVEL)
    before, after = watch(Moment({1: first}, orbit(0)), Moment({1: first, 2: second}, shift(0, 0.5, 0) @ orbit(0)))
    assert after.ids[2] != before.ids[1]
    assert before.ids[1] in after.known


@pytest.mark.parametrize("edit", [without_pose, lambda frame, _: frame])
def test_an_id_is_not_reused_after_a_stamp_jumps_back_or_a_reset(watch, tracking_pipeline, table, edit):
    (first,) = watch(Moment({1: table[1]}, orbit(0)), edit=edit)
    (earlier,) = watch(Moment({4: table[4]}, orbit(0), seconds=-0.6), edit=edit)
    tracking_pipeline.reset()
    (afresh,) = watch(Moment({2: table[2]}, orbit(0)), edit=edit)
    assert len({first.ids[1], earlier.ids[4], afresh.ids[2]}) == 3
    assert earlier.result.hidden == []


def test_a_frame_without_a_pose_leaves_the_posed_world_alone(watch, table):
    (first,) = watch(Moment(table, orbit(0)))
    watch(Moment({}, orbit(0)), edit=without_pose)
    (later,) = watch(Moment(table, AWAY))
    assert later.known.keys() == first.known.keys()


def test_two_cameras_that_face_each_other_give_each_object_one_id(watch, table):
    seen = []
    for name, azimuth in [("wrist", 0), ("overhead", np.pi)] * 2:
        seen += watch(Moment(table, orbit(azimuth)), edit=lambda frame, _, name=name: replace(frame, sensor_name=name))
    assert all(each.known.keys() == seen[0].known.keys() and not each.result.hidden for each in seen)
    assert seen[-1].found[1].cloud.measured.mean() > seen[0].found[1].cloud.measured.mean() + 0.2


def test_a_mask_over_two_known_objects_does_not_merge_them(watch):
    pair = Moment({1: stand(can(), 0, 0, LEVEL), 2: stand(block(0.07, 0.07, 0.08), 0, 0.07, LEVEL)}, orbit(0))
    (apart,) = watch(pair)
    for each in watch(*[pair] * 6, edit=lambda frame, numbers: replace(frame, labels=numbers.clip(max=1))):
        assert each.ids == apart.ids


@pytest.mark.parametrize(("seconds", "counts"), [(sequences.FRAME_S, [1, 1, 1, 2, 2]), (2, [1, 2, 2, 2, 2])])
def test_masks_part_a_body_only_when_they_keep_saying_so(watch, seconds, counts):
    def halved(frame, numbers):
        return replace(frame, labels=numbers * (1 + (np.arange(numbers.shape[1]) > 150)))

    box = Moment({1: stand(block(0.08, 0.2, 0.1), 0, 0, LEVEL)}, orbit(0), seconds=seconds)
    watch(box, box)
    assert [len(each.known) for each in watch(*[box] * 5, edit=halved)] == counts


def test_a_known_object_stays_in_sight_when_the_segmenter_misses_it(pipeline, monkeypatch):
    box, rng = Scene([stand(block(0.08, 0.1, 0.1), 0, 0, LEVEL)]), np.random.default_rng(0)
    frames = [replace(film(box, orbit(0.1 * n), camera_of(), rng), labels=None, stamp=0.2 * n) for n in range(6)]
    pipeline.reset()
    *_, before = map(pipeline.update, frames[:4])
    found = Masks.of_patches
    monkeypatch.setattr(Masks, "of_patches", lambda *given: replace(masks := found(*given), labels=0 * masks.labels))
    for after in map(pipeline.update, frames[4:]):
        assert [each.id for each in after.objects] == [before.objects[0].id]
        assert np.count_nonzero(after.labels) > 0.8 * np.count_nonzero(before.labels)


def test_a_handle_that_the_masks_keep_parting_from_its_mug_is_joined_to_it_for_good(pipeline, scene):
    rng, counts = np.random.default_rng(2), []
    pipeline.reset()
    for index in range(5):
        frame = film(scene, orbit(0.01 * index), camera_of(), None)
        depth = (frame.depth * rng.normal(1, 0.001, frame.depth.shape)).round(3)
        counts.append(len(pipeline.update(replace(frame, depth=depth, labels=None, stamp=index / 30)).objects))
    assert counts == [6, 5, 5, 5, 5]


def test_real_still_objects_keep_their_ids_and_poses(shared_data):
    pipeline = Pipeline()
    results = [pipeline.update(read_frame(each)) for each in frame_folders(shared_data / "frames" / "still_sequence")]
    assert len(results[0].objects) >= 3
    for result in results[1:]:
        assert [each.id for each in result.objects] == [each.id for each in results[0].objects]
        for now, first in zip(result.objects, results[0].objects, strict=True):
            assert np.linalg.norm(now.box.pose[:3, 3] - first.box.pose[:3, 3]) < 0.002
            assert (np.diag(now.box.pose[:3, :3].T @ first.box.pose[:3, :3]) > np.cos(np.radians(2))).all()


def test_real_poses_let_most_sightings_keep_their_views(shared_data):
    pipeline, drops, kept = Pipeline(), {}, []
    for index, folder in enumerate(frame_folders(shared_data / "frames" / "kitchen_sequence")[:15]):
        for found in pipeline.update(replace(read_frame(folder), stamp=index / 1.5)).objects:
            if found.id in drops:
                kept.append(found.views_dropped == drops[found.id])
            drops[found.id] = found.views_dropped
    assert len(kept) > 30
    assert np.mean(kept) > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_a_stream_of_anything_is_served_with_sound_results(tracking_pipeline, frame, seed):
    """Sizes, poses, stamps, cameras and masks all change at random."""
    rng = np.random.default_rng(seed)
    tracking_pipeline.reset()
    for _ in range(10):
        small = frame.decimated(int(rng.choice([3, 4, 16, 60])))
        shape = small.depth.shape
        depth = [small.depth, small.depth[::-1], rng.uniform(0.2, 2, shape), np.ones(shape)][
            rng.choice(4, p=[0.7, 0.1, 0.1, 0.1])
        ]
        labels = [small.labels, None, rng.integers(3, size=shape), np.ones(shape, int)][
            rng.choice(4, p=[0.5, 0.3, 0.1, 0.1])
        ]
        pose = [frame.world_from_sensor, orbit(rng.normal(0, 0.05)), None][rng.choice(3)]
        changes = {"stamp": float(rng.choice([0, 1, 1.1, 1e9])), "sensor_name": str(rng.choice(["a", "b"]))}
        result = tracking_pipeline.update(replace(small, depth=depth, labels=labels, world_from_sensor=pose, **changes))
        known = result.objects + result.hidden
        assert len({each.id for each in known}) == len(known)
        assert set(np.unique(result.labels)) <= {0, *(each.id for each in result.objects)}
        for each in known:
            assert all(
                np.isfinite(part).all() for part in (each.cloud.points, each.box.pose, each.velocity, each.covariance)
            )


def test_an_id_from_a_label_image_follows_its_object_to_where_little_of_it_shows(pipeline):
    box, screen = block(0.1, 0.1, 0.12), Slab((0.005, 0.1, 0.085), shift(-0.08, 0.25, 0.085))
    pipeline.complete(film(Scene([stand(box, 0, -0.1, LEVEL)]), orbit(0), camera_of(), None))
    moved = Scene([stand(box, 0, 0.25, LEVEL)], [*Scene([]).slabs, screen])
    (found,) = pipeline.update(film(moved, orbit(0), camera_of(), None)).objects
    assert abs(found.box.pose[1, 3] - 0.25) < 0.05


def test_a_small_thing_in_the_place_of_a_large_one_is_another_object(watch):
    large, small = (stand(block(side, side, side), 0, 0, rotation_about_z(0.5)) for side in (0.14, 0.05))
    before, after = watch(Moment({1: large}, orbit(0)), Moment({2: small}, orbit(0)), pose_error_m=0)
    assert list(after.known) == [after.ids[2]] != [before.ids[1]]


def test_an_unknown_region_goes_when_an_object_is_put_in_its_place(watch):
    tin, carton = stand(can(), 0, 0.2, LEVEL), stand(block(0.16, 0.12, 0.08), 0.02, -0.1, LEVEL)
    glass = Moment({1: tin, 2: stand(can(0.04, 0.02), 0, -0.1, LEVEL)}, orbit(0, 0.75, 1.2))
    (before,) = watch(
        glass, pose_error_m=0, edit=lambda frame, numbers: replace(frame, depth=frame.depth * (numbers != 2))
    )
    (after,) = watch(replace(glass, objects={1: tin, 3: carton}), pose_error_m=0)
    assert (len(before.result.unknown), len(after.result.unknown)) == (1, 0)


def test_a_thing_that_the_pose_s_error_has_put_outside_the_image_stays(watch):
    tin = {1: stand(can(0.05, 0.08), 0, 0, LEVEL)}
    first, *_ = watch(*(Moment(tin, shift(0, y, 0) @ orbit(0)) for y in (0, 0, 0, 1)), pose_error_m=0)
    *_, last = watch(
        *[Moment(tin, shift(0, 0.45, 0) @ orbit(0))] * 2,
        pose_error_m=0,
        edit=lambda frame, numbers: frame.posed(shift(0, -0.05, 0) @ frame.world_from_sensor),
    )
    assert [found.id for found in last.result.hidden] == [first.ids[1]]


def test_the_fringes_of_a_real_kitchen_s_things_get_no_ids(shared_data):
    pipeline, folders = Pipeline(device="cpu"), frame_folders(shared_data / "frames" / "kitchen_sequence")
    frames = (replace(read_frame(folder), stamp=index / 1.5) for index, folder in enumerate(folders))
    assert len({found.id for frame in frames for found in pipeline.update(frame).objects}) < 48


@pytest.mark.parametrize(
    ("period", "pose"),
    [(0, None), (0.95, None), (0.95, np.eye(4)), (0.2, np.eye(4))],
    ids=["unstamped", "stamped", "posed", "fast"],
)
def test_a_real_bottle_keeps_its_id_while_two_arms_hand_it_over(shared_data, period, pose):
    pipeline, folders = Pipeline(device="cpu"), frame_folders(shared_data / "frames" / "robot_sequence")
    frames = (replace(read_frame(folder), stamp=n * period, world_from_sensor=pose) for n, folder in enumerate(folders))
    results = [pipeline.update(frame) for frame in frames]
    bottle = max(results[0].objects, key=lambda found: found.box.size.min())
    (last,) = (found for found in results[-1].objects if found.id == bottle.id)
    assert np.allclose(np.sort(last.box.size), (0.06, 0.095, 0.2), atol=0.02)
