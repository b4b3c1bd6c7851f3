"""The tracking figures of `ff_ros eval`, on a right result and on results with one fault each."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import surface

from ff_ros.evaluation.recordings.identity import IdentityScorer
from ff_ros.evaluation.recordings.steadiness import Steadiness
from ff_ros.evaluation.truth import pair_with_truth
from ff_ros.geometry.transforms import shift

RIGHT = {"id_switches": 0, "ghosts": 0, "frames_with_ghosts": 0, "spurious": 0, "ids": 5}


@pytest.fixture(scope="module")
def result(pipeline, frame):
    return pipeline.complete(frame)


@pytest.fixture(scope="module")
def truths(scene):
    return {key: surface(each.mesh()) for key, each in enumerate(scene.objects, 1)}


def scored(*frames):
    scorer = IdentityScorer()
    for result, truths in frames:
        scorer.add(result, truths, pair_with_truth(result, truths))
    return scorer.summary()


def without_first(truths):
    return {key: points for key, points in truths.items() if key != 1}


def test_a_new_id_for_the_same_object_is_one_switch(result, truths):
    first, *others = result.objects
    renamed = replace(result, objects=[replace(first, id=9), *others], views=result.views | {9: result.views[first.id]})
    assert scored((result, truths), (result, truths)) == RIGHT
    assert scored((result, truths), (renamed, truths), (renamed, truths)) == RIGHT | {"id_switches": 1, "ids": 6}


def test_a_hidden_object_is_a_ghost_only_once_the_true_one_has_left(result, truths):
    hiding = replace(result, objects=result.objects[1:], hidden=result.objects[:1])
    assert scored((result, truths), (hiding, truths)) == RIGHT
    left = (hiding, without_first(truths))
    assert scored((result, truths), left, left) == RIGHT | {"ghosts": 1, "frames_with_ghosts": 2}


def test_an_object_that_is_not_there_is_spurious(result, truths):
    assert scored((result, without_first(truths))) == RIGHT | {"spurious": 1}


@pytest.mark.parametrize("evidence", ["image", "space"])
def test_a_new_id_in_an_old_ones_place_is_a_change_with_no_truth(result, evidence):
    """Either the camera's pose has jumped, so that only the image agrees, or the camera has, and only the place."""
    first, *others = result.objects
    found = replace(first, id=9).transformed(shift(0.5 * (evidence == "image"), 0, 0))
    ids = np.roll(np.where(result.id_image == first.id, 9, result.id_image), 100 * (evidence == "space"))
    renamed = replace(result, objects=[found, *others], views=result.views | {9: result.views[first.id]}, id_image=ids)
    changed, added = Steadiness(), Steadiness()
    assert changed.add(result) == added.add(result) == ({}, {})
    assert changed.add(renamed)[0] == {9: first.id}
    assert added.add(replace(renamed, objects=[first, *renamed.objects]))[0] == {}
