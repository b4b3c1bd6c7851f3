"""Which later views may judge a shape."""

from dataclasses import replace

import numpy as np
import pytest
from recordings import circling

from ff_ros.evaluation.recordings.later_views import LaterViewScorer
from ff_ros.geometry.transforms import shift


@pytest.fixture(scope="module")
def results(pipeline):
    """Of one object, before and after the camera has gone round it."""
    pipeline.reset()
    first, *_, last = (pipeline.update(frame) for frame in circling((0, 20, 45)))
    return [replace(result, objects=result.objects[1:2]) for result in (first, last)]


def scores(*results):
    scorer = LaterViewScorer()
    return [check.f1 for result in results for check in scorer.add(result)]


def test_a_contradiction_counts_unless_the_object_may_have_moved(results):
    first, last = results
    elsewhere = replace(first, objects=[first.objects[0].transformed(shift(0.04, 0, 0))])
    hidden = replace(elsewhere, objects=[], hidden=elsewhere.objects)
    moving = replace(elsewhere, objects=[replace(elsewhere.objects[0], velocity=np.ones(6))])
    assert (
        scores(first, last) == scores(first, replace(hidden, hidden=first.objects), last) == [pytest.approx(1, abs=0.1)]
    )
    assert scores(elsewhere, last)[0] < 0.6
    assert scores(elsewhere, hidden, last) == scores(elsewhere, moving, last) == []


def test_a_view_that_repeats_is_not_checked_on_a_leak_of_its_mask(results):
    first, last = results
    (key,), known = (found.id for found in first.objects), first.objects[0].cloud
    measured = known.points[known.measured]
    leak = measured[: len(measured) // 10] + np.array([0, 0, 0.3])
    clean, leaky = (
        replace(last, views={key: replace(last.views[key], points=points)})
        for points in (measured, np.concatenate([measured, leak]))
    )
    assert (len(scores(first, leaky)), scores(first, clean, leaky)) == (1, [])
