import json

import pytest

from ff_ros.cli.main import main


def test_bench_times_each_stage(tmp_path):
    assert main(["bench", "--only", "python", "--repeats", "1", "--json", str(tmp_path / "speed.json")]) == 0
    first = json.loads((tmp_path / "speed.json").read_text())["timings"][0]
    stages = {
        "change",
        "segmentation",
        "segmentation network",
        "support",
        "tracking",
        "grids",
        "diffusion",
        "solids",
        "surfaces",
    }
    assert first["parts"].keys() == {"objects", "host", "networks", *stages}
    assert first["parts"]["host"] + first["parts"]["networks"] == pytest.approx(
        sum(first["parts"][each] for each in stages)
    )
    assert first["parts"]["objects"] >= 5


def test_the_hard_set_is_saved_and_scored(tmp_path):
    assert main(["bench", "accuracy", "--scenes", "2", "--save", str(tmp_path / "hard")]) == 0
    (tmp_path / "hard" / "scene_001").rename(tmp_path / "hard" / "other_1")
    options = ["--samples", "2", "--steps", "2", "--grasps", "--json", str(tmp_path / "figures.json")]
    assert main(["bench", "accuracy", str(tmp_path / "hard"), *options]) == 0
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert figures["shapes"]["completed"]["f1_10mm"] > figures["shapes"]["observed"]["f1_10mm"]
    assert next(iter(figures)) == "own_masks"
    assert figures["own_masks"].keys() == figures["masks"].keys() == {"(all)", "scene", "other"}
    assert figures["own_masks"]["(all)"]["count"] == figures["true_masks"]["(all)"]["count"]
    samples = figures["samples"]["samples"]
    assert samples["f1_of_one"] > figures["shapes"]["observed"]["f1_10mm"] + 0.1  # any one sample is a whole shape
    assert samples["mmd"] < samples["f1_of_one"] + 0.15  # ... and nearly as good as the best
    assert samples["tmd_mm"] > 0
    assert figures["grasps"]["completed"]["no_grasp"] < figures["grasps"]["observed"]["no_grasp"]
    assert figures["grasps"]["completed"]["failed"] < figures["grasps"]["observed"]["failed"]
    assert figures["grasps"]["completed"]["failed_of_planned"] <= 0.2
