"""`ff_ros eval --baseline`."""

import json
from pathlib import Path

import pytest
from recordings import circling, evaluated, record, write_truth

from ff_ros.cli.main import main
from ff_ros.evaluation.report.comparison import compare, read_baseline

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    bag = record(tmp_path_factory.mktemp("baseline") / "bag", circling((0, 0)))
    write_truth(bag / "truth.json")
    return bag


@pytest.fixture(scope="module")
def right(bag):
    return evaluated(bag.parent / "right", bag)


@pytest.fixture(scope="module")
def wrong(bag, right):
    baseline = bag.parent / "right" / "metrics.json"
    return evaluated(bag.parent / "wrong", bag, "--max-objects", 3, "--baseline", baseline, status=1)


def changes(comparison):
    return {row["figure"]: row["change"] for row in comparison["figures"]}


def test_a_worse_run_fails_and_names_what_changed(wrong):
    assert wrong["baseline"]["settings"] == {"max_objects": [64, 3]}
    found = changes(wrong["baseline"])
    assert (found["Verdict"], found["Fraction of true objects missed"], found["Ghosts"]) == ("worse", "worse", "same")


def test_a_better_run_passes(bag, wrong, tmp_path):
    assert (
        evaluated(tmp_path, bag, "--baseline", bag.parent / "wrong" / "metrics.json")["baseline"]["change"] == "better"
    )


def test_a_slower_machine_is_not_worse_but_a_figure_that_has_gone_is(bag, right):
    (before,) = read_baseline(bag.parent / "right" / "metrics.json", ["bag"]).values()
    assert compare(before, right | {"latency_ms": {"total": {"median": 1e6}}})["change"] == "same"
    assert compare(before, right | {"accuracy": {}})["change"] == "worse"


@pytest.mark.parametrize("name", ["metrics.json", "metrics_0.2.0.json"])
def test_a_released_file_serves_as_a_baseline(name, right, wrong):
    (before,) = read_baseline(RELEASED / name, ["bag"]).values()
    assert changes(compare(before, right))["F1 at 10 mm"] == "same"
    assert changes(compare(before, wrong))["F1 at 10 mm"] == "worse"
    assert before.keys() - {"name"} <= right.keys()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"loss": 0.1}, "is no metrics.json"),
        ({"format_version": 1, "bags": {"bag": []}}, "is no metrics.json"),
        ({"format_version": 9, "bags": {}}, "format version 9"),
        ({"format_version": 1, "bags": {"a": {}, "b": {}}}, "none of these bags, only: a, b"),
    ],
)
def test_a_baseline_that_could_fail_nothing_is_refused(bag, tmp_path, capsys, content, words):
    (tmp_path / "old.json").write_text(json.dumps(content))
    assert main(["eval", str(bag), "--out", str(tmp_path), "--baseline", str(tmp_path / "old.json")]) == 2
    assert words in capsys.readouterr().err


def test_the_baseline_is_never_replaced(bag, right, capsys):
    out = bag.parent / "right"
    assert main(["eval", str(bag), "--out", str(out), "--baseline", str(out / "metrics.json")]) == 2
    assert "would replace the baseline" in capsys.readouterr().err
