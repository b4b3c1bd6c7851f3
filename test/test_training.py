import socket
import subprocess
import sys
import time
from dataclasses import replace
from itertools import repeat
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh

from ff_ros import InputError, Pipeline
from ff_ros.cli.main import main
from ff_ros.completion.evidence import Channel, crops_of, evidence_of
from ff_ros.completion.grid import place_grid
from ff_ros.completion.model.file import Model, weights_path
from ff_ros.completion.model.presets import PRESETS
from ff_ros.geometry.points import thin
from ff_ros.io.files.frames import write_frame
from ff_ros.runtime.model_file import SHIPPED, ModelFile
from ff_ros.runtime.stopwatch import Stopwatch
from ff_ros.segmentation.network import SegmentationNetwork
from ff_ros.simulation.tabletop import camera_of, film, orbit
from ff_ros.training.completion.depth_prior import MonocularDepth, in_metres, smoothed_depth
from ff_ros.training.completion.examples import occupancy_of, truth_of
from ff_ros.training.completion.real_views import collect_shots, pairs_among
from ff_ros.training.completion.rendering import depth_loss, random_pixels, render_rays, silhouette_loss
from ff_ros.training.completion.self_supervised import pseudo_truth
from ff_ros.training.loop import train
from ff_ros.training.plan import TrainingPlan
from ff_ros.training.replay import stacked

TINY = [
    "--architecture",
    "resolution=16",
    "width=8",
    "bottleneck=16",
    "layers=1",
    "--batch",
    "2",
    "--calibration-objects",
    "2",
    "--device",
    "cpu",
]
SPEC = PRESETS["cpu"]


@pytest.fixture(scope="module")
def orbit_frames(scene):
    return [film(scene, orbit(np.radians(angle)), camera_of(320, 240), None) for angle in range(0, 180, 30)]


def test_training_on_meshes_writes_a_model_that_describes_itself_and_runs(tmp_path, frame, capsys):
    trimesh.creation.box((0.1, 0.06, 0.04)).export(tmp_path / "box.STL")
    (tmp_path / "broken.obj").write_text("not a mesh")
    assert main(["train", "--meshes", str(tmp_path), "--out", str(tmp_path / "model"), "--steps", "2", *TINY]) == 0
    assert "broken.obj" in capsys.readouterr().err
    model = Model.read(tmp_path / "model")
    assert (model.spec.resolution, model.history[0].steps) == (16, 2)
    assert "thread" in model.history[0].hardware
    assert Pipeline(weights=str(tmp_path / "model")).complete(frame).objects


def test_training_whose_losses_are_all_nan_fails_and_saves_nothing(tmp_path):
    def loss_of(network, batch, _progress):
        return network(batch).sum() * np.nan

    plan = TrainingPlan(out=tmp_path / "model", steps=3, rate=0.01, device="cpu")
    with pytest.raises(InputError, match="losses is finite"):
        train(torch.nn.Linear(2, 2), lambda _: repeat(torch.ones(2)), loss_of, lambda *_: plan.out.touch(), plan)
    assert not list(tmp_path.iterdir())


def test_training_resumes_after_a_kill_and_no_other_run_takes_its_place(tmp_path, capsys):
    out, checkpoint = tmp_path / "model", tmp_path / "model.checkpoint"
    command = [sys.executable, "-m", "ff_ros", "train", "--out", str(out), "--save-every", "0.01", *TINY]
    with subprocess.Popen([*command, "--steps", "100000"], stderr=subprocess.DEVNULL) as process:
        while not out.exists() and process.poll() is None:
            time.sleep(0.1)
        process.kill()
    step = ModelFile.read(checkpoint, "checkpoint").architecture["step"]
    other_run = ["train", "--start", "shipped", "--out", str(out), "--steps", "1"]
    assert main(other_run) == 2
    assert "belongs to another run" in capsys.readouterr().err
    log = subprocess.run([*command, "--steps", str(step + 2)], capture_output=True, text=True, check=True).stderr
    assert f"resuming from step {step}" in log
    (run,) = Model.read(out).history
    assert run.steps == step + 2
    assert str(tmp_path) not in run.command
    assert not checkpoint.exists()


def test_a_finished_model_is_replaced_only_when_asked(tmp_path, capsys):
    out = tmp_path / "model"
    out.write_text("a day's work")
    command = ["train", "--out", str(out), "--steps", "1", *TINY]
    assert main(command) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert out.read_text() == "a day's work"
    assert main([*command, "--overwrite"]) == 0
    assert Model.read(out).history


def test_a_released_model_file_still_completes(frame):
    assert (
        len(
            Pipeline(weights=str(Path(__file__).parent / "released" / "completion.safetensors")).complete(frame).objects
        )
        == 5
    )


def test_two_processes_train_through_torchrun(tmp_path, monkeypatch):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    subprocess.run(
        [*launch, "-m", "--", "ff_ros", "train", "--out", str(tmp_path / "model"), "--steps", "2", *TINY],
        check=True,
        timeout=240,
    )
    assert Model.read(tmp_path / "model").history[0].hardware.startswith("2 x ")


def test_the_segmenter_trains(tmp_path):
    assert main(["train", "segmentation", "--out", str(tmp_path / "model"), "--steps", "2", "--batch", "2"]) == 0
    assert all(each.isfinite().all() for each in SegmentationNetwork.read(tmp_path / "model").parameters())


def test_a_second_view_adds_thirty_percent_more_voxels(pipeline, orbit_frames):
    objects = collect_shots([orbit_frames], pipeline, smoothed_depth)
    pairs = pairs_among(objects[0], SPEC)
    assert len(objects) == 5
    assert 0 < len(pairs) < 30
    for first, second in pairs:
        voxel = place_grid(first.observation, SPEC).voxel
        assert len(thin(np.concatenate([first.view.points, second.view.points]), voxel)) >= 1.3 * len(
            thin(first.view.points, voxel)
        )


@pytest.fixture(scope="module")
def seen_can(pipeline, orbit_frames, scene):
    observation = pipeline.place(orbit_frames[0], Stopwatch())[0].observations[2]
    grid = place_grid(observation, SPEC)
    return crops_of(observation, grid), occupancy_of(stacked([truth_of(scene.objects[1], grid)]), grid.resolution)


def test_unseen_space_is_not_taught_as_empty(seen_can):
    evidence, truth = evidence_of(seen_can[0]), seen_can[1]
    target = pseudo_truth(evidence, belief=torch.ones_like(truth))
    assert (target[truth == 1] > 0.9).float().mean() > 0.95
    assert not target[(evidence[..., Channel.FREE] == 1) & (evidence[..., Channel.MEASURED] == 0)].any()
    assert (pseudo_truth(evidence, truth) - truth).abs().mean() < 0.005


def test_rendering_losses_favour_the_true_shape_and_ignore_depth_scale(seen_can):
    crops, truth = seen_can
    torch.manual_seed(0)
    pixels = random_pixels(crops)
    right, shifted = (render_rays(each, crops, pixels) for each in (truth, truth.roll(4, 1)))
    assert silhouette_loss(right, crops.mask) < 0.5 * silhouette_loss(shifted, crops.mask)
    exact = depth_loss(right, crops.mask, crops.depth)
    assert exact < 0.5 * depth_loss(shifted, crops.mask, crops.depth)
    assert torch.isclose(
        depth_loss(right._replace(depth=3 * right.depth + 7), crops.mask, crops.depth), exact, atol=1e-3
    )


TINY_PAPER = ["--preset", "paper", "--architecture", "resolution=8", "width=8", "widening=2", "voxel_m=0.024"]


@pytest.mark.parametrize("start", [[], TINY_PAPER])
def test_tuning_runs_on_a_posed_sequence_and_gives_a_verdict(tmp_path, orbit_frames, capsys, start):
    for index, frame in enumerate(orbit_frames):
        write_frame(tmp_path / "views" / str(index), frame)
    options = ["--out", str(tmp_path / "tuned"), "--steps", "3", "--batch", "2", *start]
    assert main(["train", str(tmp_path / "views"), *options]) == 0
    assert "held-out views:" in capsys.readouterr().out
    assert all(each.isfinite().all() for each in Model.read(tmp_path / "tuned").network.parameters())


def test_tuning_needs_poses(pipeline, frame):
    with pytest.raises(InputError, match="needs the camera's pose"):
        collect_shots([[replace(frame, world_from_sensor=None)]], pipeline, smoothed_depth)


@pytest.mark.parametrize("relative", [lambda depth: 3 * depth + 1, lambda depth: 5 / depth - 2])
def test_relative_depth_or_disparity_becomes_metres(relative):
    depth = np.random.default_rng(0).uniform(0.5, 3, (10, 10))
    assert np.allclose(in_metres(relative(depth), depth), depth, atol=1e-4)


def test_a_monocular_model_loads_from_a_folder(tmp_path, frame):
    """A tiny model with random weights: this tests the code path, not the model."""
    transformers = pytest.importorskip("transformers")
    backbone = transformers.Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=1,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[8] * 4,
        fusion_hidden_size=8,
        head_hidden_size=8,
        initializer_range=0.3,
    )
    torch.manual_seed(0)
    transformers.DepthAnythingForDepthEstimation(config).save_pretrained(tmp_path)
    prior = MonocularDepth(str(tmp_path), torch.device("cpu"))(frame)
    assert prior.shape == frame.depth.shape
    assert abs(np.median(prior[frame.depth > 0]) - np.median(frame.depth)) < 0.3


def test_files_that_are_not_our_models_are_refused(tmp_path):
    torch.save({"weights": torch.zeros(1)}, tmp_path / "pickled.pt")
    with pytest.raises(InputError, match="cannot read the model"):
        Model.read(tmp_path / "pickled.pt")
    with pytest.raises(InputError, match="holds a segmentation model"):
        Model.read(SHIPPED / "segmentation.safetensors")
    newer = weights_path("", torch.device("cpu")).read_bytes().replace(b'format_version\\": 1', b'format_version\\": 9')
    (tmp_path / "newer").write_bytes(newer)
    with pytest.raises(InputError, match="format version 9"):
        Model.read(tmp_path / "newer")
