"""Where tf2's rules are not the obvious ones."""

import numpy as np
import pytest

from ff_ros.geometry.transform_tree import MissingTransform, TransformTree
from ff_ros.geometry.transforms import rigid


def at(x):
    return rigid(np.eye(3), (x, 0, 0))


@pytest.fixture
def tree():
    """A hand whose x is the time less 100 s."""
    tree = TransformTree()
    for stamp in (100.0, 101.0, 102.0):
        tree.add("base", "hand", at(stamp - 100), stamp)
    return tree


@pytest.mark.parametrize(
    ("parent", "stamp"), [("base", 101.2), ("base", 0.0), ("hand", 102.5), ("hand", None), ("", 102.5), ("map", 100.5)]
)
def test_one_stray_sample_leaves_the_history_whole(tree, parent, stamp):
    tree.add(parent, "hand", at(1.2), stamp)
    assert [tree.lookup("base", "hand", when)[0, 3] for when in (100.5, 102.0)] == [0.5, 2.0]


def test_a_stamp_of_zero_takes_the_latest_time_that_the_whole_chain_has(tree):
    for stamp in (100.0, 101.5):
        tree.add("hand", "camera", at(10), stamp)
    assert tree.lookup("base", "camera", 0.0)[0, 3] == 11.5


def test_a_restarted_clock_keeps_what_came_since_and_nothing_from_before(tree):
    tree.add("base", "hand", at(7), 99.9)
    tree.add("base", "hand", at(9), 100.1)
    tree.follow_restart(100.0)
    assert tree.lookup("base", "hand", 100.0)[0, 3] == pytest.approx(8)
    with pytest.raises(MissingTransform):
        tree.lookup("base", "hand", 101.0)


def test_a_late_frame_restarts_nothing(tree):
    tree.add("base", "hand", at(0.4), 100.4)
    tree.follow_restart(100.4)
    assert tree.lookup("base", "hand", 101.5)[0, 3] == 1.5


def test_frames_that_fall_silent_go_unless_they_were_asked_for(tree):
    tree.lookup("base", "hand", 101.0)
    for second in range(1000):
        tree.add("base", f"thing_{second}", at(0), 100.0 + second, now=second)
    assert len(tree.frames) < 50
    assert tree.lookup("base", "hand", 101.0)[0, 3] == 1
