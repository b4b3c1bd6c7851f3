"""A wrist camera sees little of what the hand holds, and little else while it does."""

from dataclasses import replace

import numpy as np
import pytest

from ff_ros import Pipeline
from ff_ros.geometry.transforms import inverted, look_at, rigid, rotation_about_z, rotation_of, shift
from ff_ros.simulation.scene import Placed, Scene, stand
from ff_ros.simulation.sequences import block, can
from ff_ros.simulation.tabletop import camera_of, film, orbit

CAMERA, LEVEL = camera_of(320, 240), np.eye(3)
HAND_EYE_ERROR = rigid(rotation_of(np.radians([0.7, -0.7, 0])), (0.002, 0.002, -0.001))
SCAN, GRASP = orbit(0, 0.5, 1.1), look_at((-0.11, 0, 0.17), (0, 0, 0.04))
LIFT, ASIDE = shift(0, 0, 0.2), shift(0, -0.45, 0)
FINGERS = [Placed(block(0.03, 0.012, 0.08), shift(0, y, 0.07)) for y in (-0.031, 0.031)]


@pytest.fixture(scope="module")
def wrist_pipeline():
    return Pipeline(device="cpu", keep_label_ids=False)


@pytest.fixture
def look(wrist_pipeline):
    """Films things from a camera that has fingers before it, and gives the result. The first can be too near."""
    wrist_pipeline.reset()
    rng, clock = np.random.default_rng(0), [0.0]

    def show(things, pose, seconds=0.2, is_too_near=False, is_masked=True):
        clock[0] += seconds
        fingers = [finger.moved(pose @ inverted(GRASP)) for finger in FINGERS]
        frame = film(Scene([*things, *fingers]), pose, CAMERA, rng)
        robot = frame.labels > len(things)
        return wrist_pipeline.update(
            replace(
                frame,
                depth=frame.depth * ~((robot | (frame.labels == 1)) & is_too_near),
                labels=frame.labels * ~robot * is_masked,
                exclusion=robot,
                world_from_sensor=pose @ HAND_EYE_ERROR,
                stamp=clock[0],
            )
        )

    return show


def places(result):
    return {found.id: found.box.pose[:3, 3] for found in result.objects + result.hidden}


def steps(start, stop, count):
    return [shift(*place) for place in np.linspace(start[:3, 3], stop[:3, 3], count + 1)[1:]]


def carry(count):
    return [*steps(np.eye(4), LIFT, count), *steps(LIFT, ASIDE @ LIFT, count), *steps(ASIDE @ LIFT, ASIDE, count)]


@pytest.mark.parametrize("is_masked", [True, False], ids=["masked", "missed by the segmenter"])
@pytest.mark.parametrize("count", [1, 6], ids=["at rest", "moving"])
def test_what_the_hand_carries_keeps_its_id_though_nothing_says_so(look, count, is_masked):
    tin, other = stand(can(0.05, 0.07), 0, 0, LEVEL), stand(block(0.06, 0.08, 0.05), 0.1, 0.12, LEVEL)
    before = places(look([tin, other], SCAN))
    look([tin, other], GRASP, seconds=1)
    for motion in carry(count):
        result = look([tin.moved(motion), other], motion @ GRASP, seconds=1.2 / count, is_masked=is_masked)
        assert places(result).keys() == before.keys()
    after = places(result)
    moves = sorted(np.linalg.norm(after[key] - before[key]) for key in before)
    assert np.allclose(moves, (0, 0.45), atol=0.015)
    assert len(result.supports) == 1


def test_what_is_too_near_to_be_measured_in_the_hand_gets_its_id_back_when_it_is_put_down(look):
    brick, other = stand(block(0.07, 0.05, 0.06), 0, 0, LEVEL), stand(can(), 0.05, 0.2, LEVEL)
    before = places(look([brick, other], SCAN))
    look([brick, other], GRASP, seconds=1, is_too_near=True)
    for motion in carry(8):
        look([brick.moved(motion), other], motion @ GRASP, is_too_near=True)
    for retreat in steps(np.eye(4), shift(-0.12, 0, 0.16), 3):
        result = look([brick.moved(ASIDE), other], retreat @ ASIDE @ GRASP, is_too_near=retreat[2, 3] < 0.1)
    assert places(result).keys() == before.keys()
    assert min(abs(place[1] + 0.45) for place in places(result).values()) < 0.015


def test_a_flat_side_that_the_fingers_slide_along_stays_where_it_is(look):
    wall = stand(block(0.05, 0.7, 0.16), 0.06, 0, LEVEL)
    (before,) = places(look([wall], orbit(0, 0.9, 0.9))).values()
    for slide in steps(shift(0, -0.04, 0), shift(0, 0.1, 0), 7):
        (after,) = places(look([wall], slide @ GRASP)).values()
    assert np.linalg.norm(after - before) < 0.02


def test_a_bare_table_does_not_move_what_is_out_of_sight(look):
    things = [stand(can(), 0, y, LEVEL) for y in (-0.1, 0.1)]
    before = places(look(things, SCAN))
    for step in range(40):
        turn = rigid(rotation_about_z(np.pi * min(step, 8) / 8), (0.1 * np.cos(step), -0.6, 0.05 * np.sin(step) + 0.06))
        result = look(things, turn @ GRASP)
    assert not result.objects
    assert max(np.linalg.norm(place - before[key]) for key, place in places(result).items()) < 0.01


def test_what_was_not_seen_at_the_grasp_keeps_its_id_when_it_shows_in_the_hand(look):
    brick, other = stand(block(0.07, 0.05, 0.06), 0, 0, LEVEL), stand(can(), 0.05, 0.2, LEVEL)
    before = places(look([brick, other], SCAN))
    look([brick, other], GRASP, seconds=1, is_too_near=True)
    for motion in shift(-0.15, 0.1, 0.25), LIFT @ ASIDE, ASIDE:
        result = look([brick.moved(motion), other], motion @ GRASP, seconds=2)
        assert places(result).keys() == before.keys()
