"""A frame that shows nothing new gets its keyframe's answer. Any other is served at once."""

from dataclasses import replace

import numpy as np
import pytest

from ff_ros import Pipeline
from ff_ros.geometry.transforms import shift
from ff_ros.keyframe import LIFETIME_S
from ff_ros.simulation.scene import Scene, stand
from ff_ros.simulation.sequences import block, can
from ff_ros.simulation.tabletop import camera_of, film, orbit

THINGS = [stand(can(), 0, -0.15, np.eye(3)), stand(block(0.08, 0.1, 0.06), 0, 0.1, np.eye(3))]


class Stream:
    """At 30 Hz, with our own masks."""

    def __init__(self):
        self.pipeline, self.stamp, self._rng = Pipeline(device="cpu"), 0.0, np.random.default_rng(0)
        self._still = film(Scene(THINGS), orbit(0), camera_of(320, 240), None)

    def next(self, things=THINGS, azimuth=0.0, **changes):
        is_still = things is THINGS and not azimuth
        self.truth = self._still if is_still else film(Scene(things), orbit(azimuth), camera_of(320, 240), None)
        depth = self.truth.depth * self._rng.normal(1, 0.001, self.truth.depth.shape)
        self.stamp += 1 / 30
        return self.pipeline.update(replace(self.truth, depth=depth, labels=None, stamp=self.stamp, **changes))

    def settle(self):
        """Up to a keyframe that the next frame may lean on."""
        for is_wanted in True, False:
            next(None for _ in range(60) if is_carried(self.next()) == is_wanted)


def is_carried(result):
    return result.keyframe_stamp < result.frame.stamp


@pytest.fixture(scope="module")
def stream():
    return Stream()


def test_most_frames_of_a_still_scene_are_not_segmented_and_none_waits_long(stream):
    stream.settle()
    results = [stream.next() for _ in range(10)]
    assert sum(map(is_carried, results)) == 8
    assert max(result.frame.stamp - result.keyframe_stamp for result in results) < LIFETIME_S


def test_labels_and_the_pose_follow_a_camera_whose_stamps_are_late(stream):
    stream.settle()
    result = stream.next(azimuth=0.04, world_from_sensor=orbit(0.06))
    assert is_carried(result)
    assert np.allclose(result.frame.world_from_sensor, orbit(0.04), atol=0.006)
    ours, true = result.labels > 0, stream.truth.labels > 0
    assert (ours & true).sum() > 0.93 * (ours | true).sum()


def test_a_frame_from_a_new_viewpoint_is_a_keyframe(stream):
    stream.settle()
    assert not is_carried(stream.next(azimuth=0.15))


@pytest.mark.parametrize(
    "things",
    [
        [*THINGS, stand(block(0.025, 0.025, 0.025), -0.1, 0, np.eye(3))],
        THINGS[:1],
        [THINGS[0].moved(shift(0, 0.02, 0)), THINGS[1]],
    ],
    ids=["a small thing comes", "one goes", "one is nudged"],
)
def test_a_change_is_served_on_its_first_frame(stream, things):
    stream.settle()
    result = stream.next(things)
    assert not is_carried(result)
    places = sorted(found.box.pose[1, 3] for found in result.objects + result.hidden)
    assert np.allclose(places, sorted(thing.world_from_shape[1, 3] for thing in things), atol=0.006)


def test_a_held_object_moves_though_the_image_does_not_change(stream):
    stream.settle()
    key = stream.next().objects[0].id
    stream.pipeline.hold(key, np.eye(4))
    assert not is_carried(stream.next())
