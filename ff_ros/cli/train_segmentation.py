"""`ff_ros train segmentation`."""

import argparse

from ff_ros.cli.training_options import add_plan_arguments, plan_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plan_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from ff_ros.training.segmentation import train_segmentation

    train_segmentation(arguments.batch, plan_from(arguments, default_rate=5e-3))
    return 0
