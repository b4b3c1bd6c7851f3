"""No bad run gets a good verdict, and no good run a bad one."""

from dataclasses import replace

import numpy as np
import pytest
from recordings import CAMERA, PERIOD_S, circling, evaluated, record, write_truth

from ff_ros.evaluation.report.verdict import judge, pace
from ff_ros.geometry.transforms import shift
from ff_ros.simulation.scene import Scene
from ff_ros.simulation.tabletop import film


def changed(**makers):
    """The circling camera's frames, with each named field made from a frame's index and the frame."""
    return lambda: [
        replace(frame, **{name: make(index, frame) for name, make in makers.items()})
        for index, frame in enumerate(circling())
    ]


def still():
    return circling((0, 0))


def glass():
    return [replace(frame, depth=frame.depth * (frame.labels != 3)) for frame in circling((0, 22, 42, 50))]


def empty_table():
    return [replace(frame, depth=film(Scene([]), frame.world_from_sensor, CAMERA, None).depth) for frame in still()]


late_poses = changed(world_from_sensor=lambda index, _: circling()[min(index + 1, 4)].world_from_sensor)
shaky_poses = changed(world_from_sensor=lambda index, frame: frame.world_from_sensor @ shift(0.04 * (index % 2), 0, 0))
no_first_pose = changed(world_from_sensor=lambda index, frame: frame.world_from_sensor if index else None)
blank_frame = changed(depth=lambda index, frame: frame.depth * (index != 1))
half_blank = changed(depth=lambda index, frame: frame.depth * ((np.arange(CAMERA.width) < 150) | (index == 0)))
new_labels = changed(labels=lambda index, frame: np.where(frame.labels, frame.labels + 5 * index, 0))
pause = changed(stamp=lambda index, frame: frame.stamp + 20 * PERIOD_S * (index > 3))
off_centre = changed(camera=lambda *_: replace(CAMERA, cx=100.0))

# The frames, further flags, the truth's options or None, the level, and words of one of the reasons.
RUNS = {
    "right": (circling, "", None, "good", "The best baseline, the convex hull"),
    "cut off before the first transform": (lambda: no_first_pose()[:2], "", {}, "good", "1 of them at the bag's ends"),
    "still, with truth": (still, "", {}, "good", "against the true shapes"),
    "still": (still, "", None, "not checked", "No shape could be checked"),
    "few objects, with truth": (still, "--max-range 0.72", {}, "poor", "were missed: object_1.ply in 2 of 2"),
    "few objects": (still, "--max-objects 3", None, "poor", "40% were left out"),
    "short range": (circling, "--max-range 0.72", None, "doubtful", "since max_range is 0.72"),
    "wrong unit": (circling, "--depth-scale 0.00103", None, "poor", "depth_scale"),
    "late stamps": (late_poses, "", None, "doubtful", "if they really stood still, that pose is wrong"),
    "shaky poses": (shaky_poses, "", None, "poor", "still objects jump"),
    "blank frame": (blank_frame, "", None, "doubtful", "Dropped: 1 of 5 frames"),
    "half blank": (lambda: half_blank()[:2], "", None, "doubtful", "gave no depth"),
    "glass": (glass, "", None, "doubtful", "gave no depth"),
    "glass, with truth": (lambda: glass()[:1], "", {}, "doubtful", "20% gave no depth"),
    "no objects": (empty_table, "", None, "doubtful", "No frame has an object"),
    "new ids": (lambda: new_labels()[:2], "--labels /camera/labels", None, "poor", "changed its id 5 times"),
    "pause": (pause, "", None, "doubtful", "sent nothing for 10.5 s"),
    "warning": (lambda: off_centre()[:1], "", None, "doubtful", "Warning in 1 frame: the calibration"),
    "truth in an unknown frame": (circling, "", {"frame": "mocap"}, "doubtful", "could not be used: no transform"),
    "truth elsewhere": (still, "", {"error": shift(0, 0, 1)}, "doubtful", "could not be used: objects are in view"),
}


@pytest.mark.parametrize("run", RUNS)
def test_the_verdict_fits_the_run(run, tmp_path):
    frames, flags, truth, level, words = RUNS[run]
    bag = record(tmp_path / "bag", frames(), with_labels="labels" in flags)
    if truth is not None:
        write_truth(bag / "truth.json", **truth)
    verdict = evaluated(tmp_path, bag, *flags.split())["verdict"]
    assert verdict["level"] == level, verdict
    assert any(words in reason["text"] for reason in verdict["reasons"]), verdict


def test_depth_that_is_a_little_off_leaves_no_object_unscored(tmp_path):
    bag = record(tmp_path / "bag", circling((60,)))
    metrics = evaluated(tmp_path, bag, "--truth", write_truth(tmp_path / "truth.json"), "--depth-scale", 0.00102)
    assert [(true["frames"], true["missed"]) for true in metrics["true_objects"]] == [(1, 0)] * 5


@pytest.fixture(scope="module")
def metrics(tmp_path_factory):
    folder = tmp_path_factory.mktemp("right")
    return evaluated(folder, record(folder / "bag", circling()))


def test_a_baseline_that_wins_makes_a_high_score_doubtful(metrics):
    scores = metrics["later_views"]
    beaten = scores | {"completed": scores["completed"] | {"f1": 0.9}, "hull": scores["hull"] | {"f1": 0.97}}
    verdict = judge(metrics | {"later_views": beaten})
    assert verdict["level"] == "doubtful"
    assert "the convex hull, does better with 0.97" in verdict["reasons"][0]["text"]


TRACKED = {"id_switches": 0, "ghosts": 0, "spurious": 0}
ONE_OF_MANY_MISSED = {
    "accuracy": {"completed": {"f1_10mm": 0.95, "missing": 0.04}, "hull": {"f1_10mm": 0.8}},
    "true_objects": [{"name": "pen.ply", "frames": 5, "missed": 5, "f1": 0}],
}
LOW = {"completed": {"f1": 0.5}, "hull": {"f1": 0.3}}


@pytest.mark.parametrize(
    ("changes", "coverage", "level"),
    [
        ({"tracking": {"completed": TRACKED | {"ghosts": 1}}}, {}, "doubtful"),
        ({"tracking": {"completed": TRACKED | {"spurious": 1}}}, {"checked": 0.97}, "good"),
        ({"tracking": {"completed": TRACKED | {"spurious": 1}}}, {"checked": 0.8}, "doubtful"),
        ({"grasps": {"found": 0.2, "why_none": {"it is too wide": 4}}}, {}, "doubtful"),
        (ONE_OF_MANY_MISSED, {}, "doubtful"),
        ({"damage": ["bag.mcap is cut off"]}, {}, "doubtful"),
        ({"truth": {"frames_scored": 3, "unscored": {"no transform": 2}}}, {}, "doubtful"),
        ({"objects": [{"id": 1, "f1": 0.4}]}, {}, "doubtful"),
        ({}, {"bad_checks": 0.1}, "doubtful"),
        ({}, {"checked": 0.2}, "not checked"),
        ({"later_views": LOW}, {"checked": 0.2}, "doubtful"),
        ({"assembly": {"assembled": {"joined": 1, "pieces": 3}}}, {}, "not checked"),
        ({"assembly": {"assembled": {"joined": 1, "pieces": 3, "join_precision": 0.5}}}, {}, "poor"),
    ],
)
def test_each_figure_counts(metrics, changes, coverage, level):
    assert judge(metrics | changes | {"coverage": metrics["coverage"] | coverage})["level"] == level


@pytest.mark.parametrize(("mean_ms", "keeps_up"), [(450, True), (550, False)])
def test_speed_is_judged_against_the_cameras_rate_and_apart_from_the_results(metrics, mean_ms, keeps_up):
    timed = metrics | {"latency_ms": {"solids": {"mean": 1}, "tracking": {"mean": 2}, "total": {"mean": mean_ms}}}
    assert pace(timed)["keeps_up"] is keeps_up
    assert "slowest stage is tracking" in pace(timed)["text"]
    assert judge(timed) == metrics["verdict"]
