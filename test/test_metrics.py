import numpy as np
import pytest

from ff_ros.evaluation import metrics
from ff_ros.evaluation.baselines import hull
from ff_ros.evaluation.tally import Latencies
from ff_ros.simulation.scene import SUPPORT

LINE = np.outer(np.arange(10), (1, 0, 0)).astype(float)


def raised(metres):
    return LINE + np.array([0, 0, metres])


def test_half_a_shape_has_full_precision_and_half_recall():
    assert metrics.precision(LINE[:5], LINE) == 1
    assert metrics.recall(LINE[:5], LINE) == 0.5
    assert metrics.f1(LINE[:5], LINE) == pytest.approx(2 / 3)
    assert (metrics.f1(raised(0.009), LINE), metrics.f1(raised(0.011), LINE)) == (1, 0)
    assert metrics.surface_scores(raised(0.007), LINE) == pytest.approx({"f1_5mm": 0, "f1_10mm": 1, "chamfer_mm": 7})


def test_emd_is_one_to_one_where_chamfer_is_not():
    assert metrics.emd(raised(0.2)[::-1], LINE) == pytest.approx(0.2)
    first, second = LINE[[0, 0, 0, 1]], LINE[[0, 1, 1, 1]]
    assert (metrics.chamfer(first, second), metrics.emd(first, second)) == (0, 0.5)


def test_mmd_takes_each_truths_best_sample():
    assert metrics.mmd([LINE, raised(1)[:5]], [LINE, raised(1)]) == pytest.approx((1 + 2 / 3) / 2)


def test_tmd_sums_each_samples_mean_distance_to_the_others():
    assert metrics.tmd([LINE, raised(0.1), raised(0.2)]) == pytest.approx(0.15 + 0.1 + 0.15)
    assert metrics.tmd([LINE, LINE]) == 0


def test_uhd_looks_only_from_the_partial_shape():
    assert metrics.uhd(LINE[:3], [LINE]) == 0
    assert metrics.uhd(LINE, [LINE[:7], LINE[:9]]) == 2


def test_percentiles_are_good_to_two_percent():
    latencies = Latencies()
    for milliseconds in range(1, 101):
        latencies.add({"stage": milliseconds / 1000})
    assert latencies.summary()["total"] == pytest.approx({"mean": 50.5, "median": 50, "p95": 95, "max": 100}, rel=0.02)


def test_a_stage_that_is_mostly_idle_does_not_look_slow():
    latencies = Latencies()
    for frame in range(10):
        latencies.add({"tracking": 0.02} | ({"diffusion": 0.1} if frame == 3 else {}))
    assert latencies.summary()["diffusion"] == pytest.approx(
        {"mean": 10, "median": 0, "p95": 100, "max": 100}, rel=0.02
    )


def test_the_hull_reaches_down_to_the_support():
    lid = np.array([(x, y, 0.1) for x in (-0.02, 0.02) for y in (-0.06, 0.06)])
    block = hull(lid, SUPPORT)
    assert block.area() == pytest.approx(2 * (0.04 * 0.12 + 0.04 * 0.1 + 0.12 * 0.1))
