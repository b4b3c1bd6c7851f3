"""`ff_ros train segmentation`."""

import argparse
from pathlib import Path

from ff_ros.cli.options.training import add_meshes_argument, add_plan_arguments, plan_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plan_arguments(parser)
    add_meshes_argument(parser)
    parser.add_argument("--start", metavar="FILE", help="start from this model, or `shipped`")


def run(arguments: argparse.Namespace) -> int:
    from ff_ros.segmentation.network import SHIPPED_SEGMENTER, SegmentationNetwork
    from ff_ros.training.loop import is_leader
    from ff_ros.training.mesh_folder import meshes_in
    from ff_ros.training.segmentation import train_segmentation

    plan = plan_from(arguments, default_rate=1e-3 if arguments.start else 3e-3)
    if arguments.start:
        network = SegmentationNetwork.read(SHIPPED_SEGMENTER if arguments.start == "shipped" else Path(arguments.start))
    else:
        network = SegmentationNetwork()
    train_segmentation(network, meshes_in(arguments.meshes), arguments.batch, plan)
    if is_leader():
        print(f"saved {plan.out}")
    return 0
