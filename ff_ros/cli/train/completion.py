"""`ff_ros train`: on shapes, or self-supervised on recordings."""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ff_ros.cli.options.bags import add_bag_arguments, replay_from
from ff_ros.cli.options.scannet import add_category_argument, categories_from
from ff_ros.cli.options.settings import add_settings_arguments, settings_from
from ff_ros.cli.options.training import add_meshes_argument, add_plan_arguments, plan_from, positive_int
from ff_ros.errors import InputError
from ff_ros.settings import NodeSettings, StreamSettings

if TYPE_CHECKING:
    from ff_ros.completion.model.file import Model
    from ff_ros.geometry.frame import Frame
    from ff_ros.training.plan import TrainingPlan

SCENE_SETTINGS = (
    "target_frame",
    "lens",
    "depth_scale",
    "max_range",
    "workspace",
    "exclude",
    "robot_mask",
    "prompt",
    "detector",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "recordings",
        nargs="*",
        type=Path,
        metavar="RECORDING",
        help="a bag, a folder of posed frame folders, or ScanNet",
    )
    add_plan_arguments(parser)
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--preset",
        choices=["cpu", "gpu", "paper"],
        help="start this architecture from nothing (default on shapes: cpu)",
    )
    start.add_argument(
        "--start", metavar="FILE", help="start from a model, `fast`, `accurate` or `shipped` (default on recordings)"
    )
    add("--architecture", nargs="+", default=(), metavar="NAME=VALUE", help="changes to the preset, such as width=32")
    add_meshes_argument(parser)
    add(
        "--calibration-objects", type=positive_int, default=200, metavar="N", help="to fit confidence on (default: 200)"
    )
    add_category_argument(parser)
    add("--use-labels", action="store_true", help="take masks from each frame folder's labels.png")
    add("--depth-model", metavar="NAME", help="hub id or folder of a monocular depth model, for the depth loss")
    add("--silhouette-weight", type=float, default=0.02, metavar="X")
    add("--depth-weight", type=float, default=0.005, metavar="X")
    add_bag_arguments(parser)
    add_settings_arguments(parser, StreamSettings, only=SCENE_SETTINGS)


def run(arguments: argparse.Namespace) -> int:
    from ff_ros.io.datasets.scannet import scene_folders

    if arguments.recordings and arguments.meshes:
        raise InputError("give recordings or --meshes, not both")
    scenes = [scene_folders(path) for path in arguments.recordings]
    if any(scenes) and not all(scenes):
        raise InputError("give ScanNet or other recordings, not both")
    if "category" in arguments and not any(scenes):
        raise InputError("--category needs a folder of ScanNet's scenes")
    model = _first_model(arguments)
    if any(scenes):
        _train_on_scannet(model, [scene for found in scenes for scene in found], arguments)
    elif arguments.recordings:
        _tune(model, arguments)
    else:
        _train_on_shapes(model, arguments)
    return 0


def _first_model(arguments: argparse.Namespace) -> "Model":
    import torch

    from ff_ros.completion.model.file import Model, weights_path
    from ff_ros.completion.model.presets import PRESETS, spec_of
    from ff_ros.runtime.hardware import choose_device

    start = arguments.start or ("shipped" if arguments.recordings and not arguments.preset else None)
    if start and arguments.architecture:
        raise InputError("--architecture changes a preset; a model that training starts from keeps its own")
    if start:
        return Model.read(weights_path("" if start == "shipped" else start, choose_device(arguments.device)))
    changes = {name: value for name, _, value in (word.partition("=") for word in arguments.architecture)}
    torch.manual_seed(arguments.seed)
    return Model.untrained(spec_of(PRESETS[arguments.preset or "cpu"].model_dump() | changes))


def _train_on_shapes(model: "Model", arguments: argparse.Namespace) -> None:
    from ff_ros.runtime.hardware import choose_device
    from ff_ros.training.completion.calibration import calibrated
    from ff_ros.training.completion.supervised import train_on_shapes
    from ff_ros.training.loop import is_leader
    from ff_ros.training.mesh_folder import meshes_in

    plan = plan_from(arguments, default_rate=3e-4 if model.history else 2e-3)
    meshes = meshes_in(arguments.meshes)
    model = train_on_shapes(model, meshes, arguments.batch, plan)
    if is_leader():
        calibrated(model, meshes, choose_device(plan.device), arguments.calibration_objects).write(plan.out)
        print(f"saved {plan.out}")


def _tune(model: "Model", arguments: argparse.Namespace) -> None:
    from ff_ros.pipeline import Pipeline
    from ff_ros.training.completion.depth_prior import MonocularDepth, smoothed_depth
    from ff_ros.training.completion.held_out import held_out_scores, verdict
    from ff_ros.training.completion.real_views import collect_shots, pair_drawer, pairs_among
    from ff_ros.training.completion.self_supervised import LossWeights, train_on_views
    from ff_ros.training.loop import is_leader

    plan = _plan_for_views(model, arguments)
    settings = settings_from(arguments, NodeSettings, "completion", only=(*SCENE_SETTINGS, "device"))
    pipeline = Pipeline(settings)
    prior = MonocularDepth(arguments.depth_model, pipeline.device) if arguments.depth_model else smoothed_depth
    objects = collect_shots((_frames(path, arguments, settings) for path in arguments.recordings), pipeline, prior)
    learned, held_out = (
        [
            pair
            for shots in objects
            for pair in pairs_among([shot for shot in shots if shot.held_out == held], model.spec)
        ]
        for held in (False, True)
    )
    print(
        f"{len(objects)} objects, {len(learned)} pairs of views to learn from, {len(held_out)} held out",
        file=sys.stderr,
    )
    if not learned:
        raise InputError("no object was seen from two places that differ enough; move the camera around still objects")
    scoring = settings.model_copy(update={"samples": 0, "steps": min(model.spec.steps, 8)})
    before = held_out_scores(model, held_out if is_leader() else [], scoring, pipeline.device)
    weights = LossWeights(arguments.silhouette_weight, arguments.depth_weight)
    model = train_on_views(model, pair_drawer(learned), weights, arguments.batch, plan)
    if is_leader():
        print(
            verdict(before, held_out_scores(model, held_out, scoring, pipeline.device)), f"saved {plan.out}", sep="\n"
        )


def _train_on_scannet(model: "Model", scenes: list[Path], arguments: argparse.Namespace) -> None:
    import torch

    from ff_ros.io.datasets.scannet import read_objects
    from ff_ros.training.completion.depth_prior import MonocularDepth, smoothed_depth
    from ff_ros.training.completion.scannet_views import scannet_pair
    from ff_ros.training.completion.self_supervised import LossWeights, train_on_views
    from ff_ros.training.loop import is_leader

    plan = _plan_for_views(model, arguments)
    device = torch.device("cpu") if plan.workers else plan.torch_device  # a forked worker cannot use the GPU
    prior = MonocularDepth(arguments.depth_model, device) if arguments.depth_model else smoothed_depth
    objects = read_objects(scenes, "train", categories_from(arguments))
    print(f"{len(objects)} objects of the training split to learn from", file=sys.stderr)
    weights = LossWeights(arguments.silhouette_weight, arguments.depth_weight)
    train_on_views(model, partial(scannet_pair, objects, model.spec, prior), weights, arguments.batch, plan)
    if is_leader():
        print(f"saved {plan.out}; score it with `ff_ros bench accuracy`")


def _plan_for_views(model: "Model", arguments: argparse.Namespace) -> "TrainingPlan":
    return plan_from(arguments, default_rate=2e-4 if model.history else 2e-3)


def _frames(path: Path, arguments: argparse.Namespace, settings: StreamSettings) -> Iterator["Frame"]:
    from ff_ros.io.bags.bag import Bag
    from ff_ros.io.files.frames import frame_folders, read_frame

    if folders := frame_folders(path):
        frames = (read_frame(folder, arguments.use_labels, settings.depth_scale) for folder in folders)
        return (replace(frame, stamp=index) for index, frame in enumerate(frames))
    return (frame for _, frame in replay_from(arguments, Bag(path), settings).frames())
