"""The six laws, over scripts of events with our own masks. `ff_ros bench --only laws` plays many more."""

from dataclasses import replace

import numpy as np
import pytest

from ff_ros import Pipeline
from ff_ros.bench.laws import LAWS, RATES_HZ, play
from ff_ros.geometry.transforms import shift
from ff_ros.simulation.scripts import EVENTS, Script

SCRIPTS = [
    (5, ["look_away", "stack", "blank"]),
    (5, ["mask_late", "pan_fast", "nest"]),
    (5, ["drift", "take_away", "reach_in"]),
    (5, ["pick", "odometry_step", "cover"]),
    (5, ["come_too_near", "add_camera", "carry"]),
    (30, ["pan_fast", "blank"]),
]


@pytest.fixture(scope="module")
def pipelines():
    return Pipeline(device="cpu"), Pipeline(device="cpu")


def test_every_event_is_played():
    assert {event for _, events in SCRIPTS for event in events} == EVENTS.keys()


@pytest.mark.parametrize(("seed", "script"), list(enumerate(SCRIPTS)), ids=lambda value: str(value))
def test_the_laws_hold_after_every_frame(pipelines, seed, script):
    played = list(play(Script(seed, *script), *pipelines))
    assert [breach for _, _, breaches in played for breach in breaches] == []
    assert len(played[-1][1].objects) >= 3


HARD_SCRIPTS = {
    "a box does not creep into its twin on top": 70_005,
    "a blurred glimpse is no new object": 70_021,
    "drift warps no shape": 60,
    "drift takes nothing away at the image's border": 90_187,
    "two cameras agree again after drift": 90_018,
    "the view that shows where a thing ends is kept": 90_003,
    "the hand's fringe is no part of what it holds": 90_033,
    "an arm that passes is no part of what is behind it": 90_172,
    "a shape heals when its cover leaves": 91_035,
    "latency is found from far off": 91_036,
    "a second camera's view is registered finely": 91_005,
    "a thing that has left does not take a mask that is explained": 120_021,
    "nothing is new while the camera is not located": 130_043,
    "no support cuts off what is measured below it": 140_070,
    "a glimpse drops no views": 120_052,
    "a second camera gives the far side of a stack no new id": 130_013,
    "a ball takes none of its bowl": 130_151,
    "what has gone is not found in a bowl's inside": 150_092,
    "a covered ball is not drawn along its cover": 140_126,
    "a box takes no mask that its twin still explains": 140_122,
    "what the hand has just lifted gets no new id": 90_102,
    "a long move is registered to its end": 91_068,
    "a far side that cannot be seen does not count against the camera's pose": 151_058,
    "a wall that hides its own last place counts against the camera's pose": 151_027,
    "a coarse camera's view is not refuted by a fine one's": 151_078,
    "what a nested thing explains is no new object": 151_011,
    "a known thing that enters the image gets no new id": 160_190,
    "one glance from too near takes nothing away": 160_156,
    "what an arm parts in the image stays one": 152_071,
    "what a cup lifts towards the camera gets no new id": 152_066,
    "flying pixels do not survive averaging": 151_046,
    "a camera at rest carries nothing": 170_004,
    "nothing is new beside a thing that is only guessed at": 170_139,
}


@pytest.mark.parametrize("seed", HARD_SCRIPTS.values(), ids=HARD_SCRIPTS)
def test_the_laws_hold_in_hard_scripts(pipelines, seed):
    script = Script(seed, RATES_HZ[seed % len(RATES_HZ)])
    assert [breach for _, _, breaches in play(script, *pipelines) for breach in breaches] == []


class Faulty:
    """A pipeline whose results are spoiled from its third frame on."""

    def __init__(self, pipeline, spoil):
        self.pipeline, self.spoil, self.results = pipeline, spoil, []
        self.reset = pipeline.reset

    def update(self, frame):
        self.results.append(self.pipeline.update(frame))
        return self.results[-1] if len(self.results) < 3 else self.spoil(self.results[-1], self.results[0])


def without_background(result, _first):
    spoiled = replace(result, id_image=np.ones_like(result.id_image))
    object.__setattr__(spoiled, "background", lambda: (np.zeros((0, 3)), None))
    return spoiled


def renumbered(result, _first):
    objects = [replace(found, id=found.id + 100) for found in result.objects]
    return replace(result, objects=objects, id_image=result.id_image + 100 * (result.id_image > 0))


def with_ghost(result, first):
    return replace(result, hidden=[replace(first.objects[0].transformed(shift(0, 0, 0.15)), id=999)])


@pytest.mark.parametrize(("spoil", "laws"), [(without_background, {0}), (renumbered, {2}), (with_ghost, {1, 3})])
def test_the_judge_notices_a_broken_law(pipelines, spoil, laws):
    played = play(
        Script(0, 5, ["odometry_step" if spoil is renumbered else "blank"]), Faulty(pipelines[0], spoil), pipelines[1]
    )
    assert {breach.law for _, _, breaches in played for breach in breaches} >= {LAWS[law] for law in laws}
