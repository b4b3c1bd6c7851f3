"""The options that every trainer takes."""

import argparse
import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ff_ros.training.plan import TrainingPlan

# A killed run may be resumed with other values of these.
INCIDENTAL = ("out", "overwrite", "minutes", "steps", "device", "workers", "save_every")


def positive_int(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def positive_float(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
    return float(text)


def add_plan_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, help="the model file to write; run again after a kill to resume")
    add("--overwrite", action="store_true", help="replace a finished model, or another run's checkpoint, at --out")
    add("--minutes", type=positive_float, default=60.0, help="how long to train (default: 60)")
    add("--steps", type=positive_int, help="train this many steps instead")
    add("--batch", type=positive_int, default=16, help="examples a step, in each process (default: 16)")
    add("--rate", type=positive_float, help="the peak learning rate")
    add("--seed", type=int, default=0)
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add("--workers", type=int, default=0, help="processes that make examples; with a GPU, use all spare cores")
    add("--save-every", type=positive_float, default=60.0, metavar="SECONDS")


def add_meshes_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--meshes", type=Path, metavar="DIR", help="mix these meshes with the procedural shapes")


def plan_from(arguments: argparse.Namespace, default_rate: float) -> "TrainingPlan":
    from ff_ros.training.plan import TrainingPlan

    defining = sorted((name, str(value)) for name, value in vars(arguments).items() if name not in INCIDENTAL)
    plan = TrainingPlan(
        out=arguments.out,
        minutes=arguments.minutes,
        steps=arguments.steps,
        rate=arguments.rate or default_rate,
        seed=abs(arguments.seed),
        device=arguments.device,
        workers=max(arguments.workers, 0),
        save_every_s=arguments.save_every,
        overwrite=arguments.overwrite,
        identity=hashlib.sha256(repr(defining).encode()).hexdigest(),
    )
    plan.own_checkpoint()  # a refusal comes before any slow preparation
    return plan
