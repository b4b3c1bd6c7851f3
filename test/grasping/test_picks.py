"""Who may be picked, with what, and where it may be put down."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from helpers import header
from test_planner import HAND, TABLE, block, filmed, hand_points, standing, touches

from ff_ros import GRIPPERS, Frame, InputError, SuctionCup, plan_grasps, plan_placements
from ff_ros.geometry.box import Box
from ff_ros.geometry.imaging.cloud_frame import frame_from_cloud
from ff_ros.geometry.imaging.drawing import mesh_of_box
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.transforms import apply, inverted, is_rigid, shift
from ff_ros.grasping import Picks, gripper_of
from ff_ros.grasping.body import body_of_mesh
from ff_ros.grasping.placing.resting import rests_of
from ff_ros.grasping.planner import plan_in_scene, plan_on
from ff_ros.grasping.scene import Scene
from ff_ros.io.ros.outputs.answer import Answer
from ff_ros.io.ros.outputs.mounting import mounting
from ff_ros.io.ros.outputs.obstacles import Obstacles
from ff_ros.simulation.sensor import sense

CUP = SuctionCup(0.02)


def labelled(pipeline, boxes, elevation_deg, names=None):
    """The boxes are objects 1, 2 and so on, unless `names` gives their ids."""
    frame, shown = filmed(boxes[0], boxes[1:], elevation_deg)
    labels = np.array([0, *(names or range(1, len(boxes) + 1))], np.uint8)[shown.astype(int)]
    return pipeline.complete(Frame(frame.depth, frame.camera, labels=labels, world_from_sensor=frame.world_from_sensor))


def raised(size, x, y, z):
    return standing(size, x, y).transformed(shift(0, 0, z))


@pytest.fixture(scope="module")
def result(pipeline, frame):
    return pipeline.complete(frame)


@pytest.fixture(scope="module")
def bench(pipeline):
    """A block, one too wide to grasp, and one in the air."""
    boxes = [
        standing((0.05, 0.04, 0.06), 0, 0.14),
        standing((0.14, 0.14, 0.05)),
        raised((0.03, 0.08, 0.03), 0, -0.15, 0.12),
    ]
    return labelled(pipeline, boxes, 50)


def touches_our_scene(grasps, result, padding=0.003):
    for obstacle in Obstacles().of(result, padding).values():
        surface = apply(
            obstacle.box.pose, (obstacle.mesh or mesh_of_box(Box(np.eye(4), obstacle.box.size))).sample(20_000)[0]
        )
        if any(box.transformed(grasp.pose).contains(surface).any() for grasp in grasps for box in HAND.boxes()):
            return True
    return False


@pytest.mark.parametrize("padding", [0.003, 0.012])
def test_no_grasp_touches_the_scene_that_moveit_is_given(result, padding):
    grasps = plan_grasps(result, HAND, padding=padding)
    assert grasps and not touches_our_scene(grasps, result, padding)


def test_a_gap_that_the_collision_mesh_bridges_takes_no_finger(pipeline):
    rails = [standing((0.44, 0.05, 0.04), 0, y) for y in (-0.043, 0.043)]
    result = labelled(pipeline, rails, 89, names=[1, 1])
    assert touches_our_scene(plan_in_scene(replace(Picks(result).scene, objects=()), HAND, {1}), result)
    assert not touches_our_scene(plan_grasps(result, HAND), result)


def test_the_hand_keeps_out_of_what_a_neighbour_hides(pipeline):
    carton, hidden = standing((0.04, 0.14, 0.2), -0.1, 0.1), standing((0.03, 0.03, 0.11), 0, 0.055)
    result = labelled(pipeline, [standing((0.05, 0.04, 0.1)), carton, hidden], 25, names=[1, 2, 0])
    grasps = plan_grasps(result, HAND, 1)
    assert grasps and not touches(grasps, hidden)


@pytest.mark.parametrize("size", [(0.11, 0.073, 0.09), (0.073, 0.11, 0.09)])
def test_a_box_of_73_fits_an_opening_of_85_even_with_a_face_turned_away(pipeline, size):
    box = standing(size)
    frame, _ = filmed(box, [], 45)
    noisy = sense(np.random.default_rng(0), frame.depth, frame.camera, 0.5)
    grasps = plan_grasps(pipeline.complete(replace(frame, depth=noisy)), GRIPPERS["robotiq_2f_85"])
    assert grasps and not touches(grasps, box, GRIPPERS["robotiq_2f_85"])


def test_each_object_has_grasps_or_a_reason(bench):
    reasons = [Picks(bench, HAND).plan(found).why_none for found in bench.objects]
    assert reasons[0] == ""
    assert "opening" in reasons[1]
    assert "rest" in reasons[2]
    assert {grasp.object_id for grasp in plan_grasps(bench, HAND)} == {1}
    assert plan_grasps(bench, HAND, pick_region=(-1, -1, -1, 1, 0.1, 1)) == []


@pytest.mark.parametrize(
    ("velocity", "may_be_picked"),
    [((0.2, 0, 0.04, 0.6, 0, 0), True), ((0, 0, 0.1, 0, 0, 0), False), ((0, 0, 0, 0, 0, 2), False)],
)
def test_a_thing_that_jitters_along_a_belt_may_be_picked_but_not_one_that_rises_or_spins(
    bench, velocity, may_be_picked
):
    moving = replace(bench.objects[0], velocity=np.array(velocity, float))
    assert bool(plan_grasps(replace(bench, objects=[moving]), HAND)) == may_be_picked


def test_an_arm_on_the_table_gets_no_grasp_since_it_leads_out_of_the_view_or_the_region(pipeline):
    for length, region, reason in (0.8, (), "out of view"), (0.3, (-1, -1, 0, 1, 0.2, 1), "pick_region"):
        result = labelled(pipeline, [standing((0.05, length, 0.04), 0, length / 2)], 50)
        assert reason in Picks(result, HAND, region=region).plan(result.objects[0]).why_none
    assert plan_grasps(result, HAND, pick_region=(-1, -1, 0, 1, 0.3, 1))


def test_a_thing_that_bounds_a_cropped_cloud_does_not_lead_out_of_view(pipeline):
    frame, _ = filmed(standing((0.05, 0.05, 0.2)), [], 30)
    is_kept = (np.abs(apply(frame.world_from_optical, frame.points)[..., :2]) < 0.12).all(-1) & (frame.depth > 0)
    result = pipeline.complete(frame_from_cloud(frame.points[is_kept]))
    assert result.id_image[:2].any()
    assert plan_grasps(result, HAND)


def test_a_thing_that_was_seen_whole_may_be_picked_when_the_image_cuts_it_off(pipeline):
    frame, _ = filmed(standing((0.05, 0.2, 0.04)), [], 50)
    pipeline.complete(frame)
    cut = np.s_[:, :350]
    camera = replace(frame.camera, width=350)
    result = pipeline.update(replace(frame, depth=frame.depth[cut], labels=frame.labels[cut], camera=camera, stamp=0.1))
    assert plan_grasps(result, HAND)


@pytest.mark.parametrize("gripper", [HAND, CUP])
def test_a_streams_grasps_are_kept_and_follow_their_object_until_something_is_in_their_way(pipeline, gripper):
    result, searches = labelled(pipeline, [standing((0.1, 0.05, 0.05))], 60), {}

    def grasps_at(stamp, **changes):
        later = replace(result, frame=replace(result.frame, stamp=stamp), **changes)
        return Picks(later, gripper, searches=searches).grasps()

    best = grasps_at(0.0)[0]
    moved = grasps_at(0.1, objects=[result.objects[0].transformed(shift(0.003, 0, 0))])
    assert min(np.abs(grasp.pose - shift(0.003, 0, 0) @ best.pose).max() for grasp in moved) < 0.02
    assert searches[1].stamp == 0.0
    lid = Box(shift(0, 0, 0.1), np.array([0.3, 0.3, 0.01]))
    assert not touches(grasps_at(0.2, unknown=[lid]), lid, gripper)
    assert searches[1].stamp == 0.2
    assert grasps_at(1.3)[0].score == best.score
    above = replace(result.objects[0].transformed(shift(0, 0, 0.12)), id=2)
    assert not touches(grasps_at(1.4, hidden=[above]), above.box, gripper)


def test_a_thing_that_is_bedded_in_the_background_may_be_picked(pipeline):
    result = labelled(pipeline, [raised((0.04, 0.04, 0.05), 0, 0, 0.08), standing((0.2, 0.2, 0.08))], 70, names=[1, 0])
    assert plan_grasps(replace(result, objects=[replace(result.objects[0], rests_on="")]), HAND)


def test_a_finger_is_not_bedded_in_its_own_hand(pipeline):
    palm, finger = raised((0.16, 0.1, 0.04), 0, 0.05, 0.11), raised((0.02, 0.03, 0.02), 0, 0.02, 0.15)
    result = labelled(pipeline, [standing((0.05, 0.05, 0.05), 0, -0.2), palm, finger], 50)
    result = replace(result, objects=[replace(found, rests_on="") for found in result.objects[1:]])
    assert plan_grasps(result, HAND) == []
    answer = Answer(Picks(result), header(), header())
    assert answer.summary([])["notes"] == ["no target: it is not seen to rest on anything"]


def test_the_target_does_not_stick_to_what_cannot_be_picked(bench):
    assert [Picks(bench, HAND).next_target(previous).id for previous in (0, 2, 3, 9)] == [1, 1, 1, 1]
    assert Picks(bench).next_target(1).id == 1
    assert Picks(replace(bench, objects=bench.objects[1:], hidden=bench.objects[:1])).next_target(1).id == 2


def test_a_cup_takes_the_middle_of_a_plate_among_others():
    plates = [block(key, (0.05, 0.09, 0.004), (0.052 * key, 0, 0)) for key in (1, 2, 3)]
    best = plan_in_scene(Scene(plates, TABLE), CUP, {2})[0]
    assert "too low" in plan_on(plates[0], Scene(plates, TABLE), HAND).why_none
    assert best.pose[:3, 3] == pytest.approx((0.104, 0, 0.004), abs=0.006)
    assert best.pose[:3, 2] == pytest.approx((0, 0, -1), abs=0.02)


def test_a_cup_seals_neither_on_a_pin_nor_over_a_hole():
    pin = block(1, (0.012, 0.08, 0.012))
    assert "cup" in plan_on(pin, Scene([pin], TABLE), CUP).why_none
    washer = trimesh.creation.annulus(0.015, 0.06, 0.01).apply_translation((0, 0, 0.005))
    grasps = plan_in_scene(Scene([body_of_mesh(1, Mesh(washer.vertices, washer.faces))], TABLE), CUP, {1})
    assert 0.023 < min(np.linalg.norm(grasp.pose[:2, 3]) for grasp in grasps) < 0.035


def test_a_cup_keeps_off_a_seam_that_only_the_depth_image_shows(pipeline):
    cartons = [standing((0.08, 0.045, 0.03), 0, y) for y in (-0.0235, 0.0235)]
    best = plan_grasps(labelled(pipeline, cartons, 89, names=[1, 1]), CUP)[0]
    assert abs(best.pose[1, 3]) > CUP.diameter / 2


def test_a_cup_lifts_what_is_too_wide_for_fingers(bench):
    assert plan_grasps(bench, CUP, 2)[0].pose[:3, 3] == pytest.approx((0, 0, 0.05), abs=0.012)


def test_placements_stand_on_the_table_clear_of_the_rest_with_room_for_the_hand(bench):
    grasp, (block_, wide, _) = plan_grasps(bench, HAND, 1)[0], bench.objects
    placements = plan_placements(bench, 1, grasp=grasp)
    assert placements[0].motion[2, 2] > 0.99
    for placement in placements:
        vertices = apply(placement.motion, block_.mesh.vertices)
        assert is_rigid(placement.motion)
        assert abs(vertices[:, 2].min()) < 0.002
        assert not wide.box.contains(vertices).any()
        moved = replace(grasp, pose=placement.release)
        assert hand_points(moved, HAND)[:, 2].min() > 0
        assert not touches([moved], wide.box)


def test_a_shape_may_be_placed_as_it_is_seen_to_stand_whatever_its_guessed_underside():
    top = trimesh.creation.cone(0.03, 0.05).vertices * (1, 1, -1) + (0, 0, 0.0125)  # on its point
    assert rests_of(top, np.array([0.0, 0, 1]))[0].up[2] == 1
    assert all(rest.up[2] < 0.9 for rest in rests_of(top, None))


def test_an_object_is_stacked_on_the_middle_of_another(bench):
    placed = bench.objects[0].transformed(plan_placements(bench, 1, on="object_2")[0].motion)
    assert placed.box.pose[:2, 3] == pytest.approx((0, 0), abs=0.015)
    assert placed.mesh.vertices[:, 2].min() == pytest.approx(0.05, abs=0.003)
    with pytest.raises(InputError, match="support_1, object_2"):
        plan_placements(bench, 1, on="shelf")


def test_an_object_is_put_on_the_floor_of_a_container(pipeline):
    walls = [standing((0.2, 0.008, 0.06), 0, y) for y in (-0.096, 0.096)]
    walls += [standing((0.008, 0.2, 0.06), x, 0) for x in (-0.096, 0.096)]
    boxes = [standing((0.05, 0.04, 0.06), 0, 0.2), standing((0.2, 0.2, 0.012)), *walls]
    result = labelled(pipeline, boxes, 80, names=[1, 2, 2, 2, 2, 2])
    vertices = apply(plan_placements(result, 1, on="object_2")[0].motion, result.objects[0].mesh.vertices)
    assert np.abs(vertices[:, :2]).max() < 0.09
    assert vertices[:, 2].min() == pytest.approx(0.012, abs=0.004)


def test_the_setting_takes_a_cup_and_a_wrist():
    assert gripper_of("suction 0.02") == CUP
    assert gripper_of("suction 0.03 0.2 wrist 0.1 0.1 0.2") == SuctionCup(0.03, 0.2, (0.1, 0.1, 0.2))
    assert gripper_of("franka_hand wrist 0.1 0.2 0.1") == replace(GRIPPERS["franka_hand"], wrist=(0.1, 0.2, 0.1))
    for text in "suction", "suction 20", "suction 0.02 0.1 0.1", "franka_hand wrist 0.1":
        with pytest.raises(InputError, match="metres"):
            gripper_of(text)


@pytest.mark.parametrize(("width", "length", "angle"), [(0.085, 0.149, 0), (0, 0.163, 0.8)])
def test_the_2f_85_is_mounted_by_the_length_that_it_has_at_that_width(width, length, angle):
    grasp_from_link, _, position = mounting(GRIPPERS["robotiq_2f_85"], width)
    assert inverted(grasp_from_link)[:3, 3] == pytest.approx((0, 0, length), abs=0.001)
    assert abs(grasp_from_link[1, 0]) == pytest.approx(1)
    assert position == pytest.approx(angle, abs=0.01)
