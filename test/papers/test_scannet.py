import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from ff_ros.bench.papers import scannet as benchmark
from ff_ros.cli.main import main
from ff_ros.cli.options.scannet import CATEGORIES
from ff_ros.completion.model.file import Model
from ff_ros.completion.model.paper_spec import PAPER
from ff_ros.geometry.points import thin
from ff_ros.io.datasets.scan2cad import read_alignments, with_models
from ff_ros.io.datasets.scannet import read_objects, scene_folders, split_of
from ff_ros.training.completion.depth_prior import smoothed_depth
from ff_ros.training.completion.scannet_views import scannet_pair

TINY = ["--preset", "paper", "--architecture", "resolution=8", "width=8", "widening=1.5", "voxel_m=0.14"]


@pytest.fixture(scope="module")
def objects(scannet):
    return read_objects(scene_folders(scannet), "test", CATEGORIES)


def truth_options(root):
    return ["--scan2cad", str(root / "full_annotations.json"), "--shapenet", str(root / "ShapeNetCore.v2")]


def test_a_tenth_of_the_rooms_is_for_testing_with_all_their_scans():
    splits = [[split_of(Path(f"scene{room:04d}_{scan:02d}")) for scan in range(3)] for room in range(700)]
    assert (splits.count(["test"] * 3), splits.count(["train"] * 3)) == (70, 630)


def test_every_view_of_an_object_lies_on_it_though_mask_ids_change(objects, room):
    assert [scanned.category for scanned in objects] == ["chair", "chair", "lamp", "table"]
    for scanned, placed in zip(objects, room.values(), strict=True):
        assert scanned.scene.name == "scene0010_00" and abs(scanned.floor.offset) < 0.005
        assert 8 <= len(scanned.views) <= 10 and len({tuple(ids) for _, ids in scanned.views}) == 4
        for _, observation in scanned.observations(np.random.default_rng(0)):
            assert np.quantile(np.abs(placed.distance(observation.points)), 0.9) < 0.005


def test_colour_is_registered_to_the_depth(objects):
    frame = objects[2].frame(0, with_color=True)
    assert np.mean(np.abs(frame.registered(frame.color)[frame.labels == 1].astype(int) - 180) < 30) > 0.9


def test_scaled_models_land_on_their_own_objects(scannet, objects, room):
    alignments = read_alignments(scannet / "full_annotations.json", scannet / "ShapeNetCore.v2")
    matched = list(with_models(objects, alignments))
    assert [objects.index(scanned) for scanned, _ in matched] == [0, 2, 3]
    for (_, alignment), label in zip(matched, ["office chair", "table lamp", "coffee table"], strict=True):
        assert np.abs(room[label].distance(alignment.mesh().vertices)).max() < 0.005
    assert not list(with_models(objects[1:2], alignments))  # the armchair does not take its neighbour's


def test_a_pair_is_of_one_object_and_adds_thirty_percent(objects):
    rng = np.random.default_rng(0)
    for _ in range(8):
        first, second = (shot.view.points for shot in scannet_pair(objects, PAPER, smoothed_depth, rng))
        assert np.linalg.norm(first.mean(0) - second.mean(0)) < 0.5
        assert len(thin(np.concatenate([first, second]), 0.025)) >= 1.29 * len(thin(first, 0.025))


def test_scores_are_the_papers_in_its_units():
    truth = np.outer(np.arange(10), (1.0, 0, 0))
    guess = np.concatenate([truth[:4] + np.array([0, 0, 0.009]), truth[4:] + np.array([0, 0, 0.059])])
    expected = {"recall": 0.4, "precision": 0.4, "f1": 0.4, "emd_mm": 39}
    assert benchmark.single_scores(guess, truth) == pytest.approx(expected)
    samples = [truth, truth + np.array([0, 0, 0.1])]
    assert benchmark.sample_scores(samples, truth[:3], truth) == pytest.approx({"mmd": 1, "tmd": 0.04, "uhd": 0.05})


def test_the_commands_train_on_one_split_and_score_the_other(scannet, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(benchmark, "EMD_POINTS", 128)
    model, table = str(tmp_path / "model"), tmp_path / "table.json"
    assert (
        main(["train", str(scannet), "--category", "chair", "--out", model, "--steps", "3", "--batch", "2", *TINY]) == 0
    )
    assert "2 objects of the training split" in capsys.readouterr().err
    assert Model.read(tmp_path / "model").history[0].steps == 3
    options = ["--weights", model, "--steps", "2", "--samples", "2", "--category", "chair", "--json", str(table)]
    assert main(["bench", "accuracy", str(scannet), *truth_options(scannet), *options]) == 0
    assert "1 of the 2 objects" in capsys.readouterr().err
    tables = json.loads(table.read_text())
    assert list(tables["voxels"]["chair"]) == ["recall", "precision", "f1", "emd_mm", "mmd", "tmd", "uhd", "count"]
    assert tables["input"]["chair"]["precision"] > 0.8 > 0.3 > tables["input"]["chair"]["recall"]
    assert main(["train", str(scannet / "scans" / "scene0010_00"), "--out", model + "2", *TINY]) == 2
    assert "for testing" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("path", "content", "words"),
    [
        ("scans/scene0010_00/instance-filt", None, "unzip scene0010_00_2d-instance-filt.zip"),
        ("scans/scene0010_00/pose", None, "export the .sens file"),
        ("scans/scene0010_00/pose/3.txt", "1 0 0", "not a 4x4 matrix"),
        ("scans/scene0010_00/intrinsic/intrinsic_depth.txt", "577 0 319 0 0 577 239 0 0 0 1 0 0 0 0 1", "own size"),
        ("scans/scene0010_00/scene0010_00_vh_clean_2.0.010000.segs.json", '{"segIndices": [1]}', "do not describe"),
        ("full_annotations.json", '{"scene0010_00": {}}', "is not Scan2CAD's"),
        ("full_annotations.json", "[]", "a model for none"),
        ("ShapeNetCore.v2/03001627", None, "model_normalized.obj"),
    ],
)
def test_what_is_wrong_with_the_data_is_named(scannet, tmp_path, capsys, path, content, words):
    root = shutil.copytree(scannet, tmp_path / "copy")
    if content is None:
        shutil.rmtree(root / path)
    else:
        (root / path).write_text(content)
    assert main(["bench", "accuracy", str(root), *truth_options(root)]) == 2
    assert words in capsys.readouterr().err
