import argparse
from pathlib import Path

from ff_ros.cli.training_options import add_plan_arguments, plan_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plan_arguments(parser)
    parser.add_argument("--start", type=Path)


def run(arguments: argparse.Namespace) -> int:
    from ff_ros.completion.model import Model
    from ff_ros.simulation.shapes import HOUSEHOLD
    from ff_ros.training.supervised import train_on_shapes

    train_on_shapes(Model.read(arguments.start), HOUSEHOLD, arguments.batch, plan_from(arguments, 2e-3))
    return 0
