"""`ff_ros bench`."""

import argparse
import importlib.util
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from ff_ros.cli.options.training import positive_int
from ff_ros.io.files.owned import check_replaceable, write_json

if TYPE_CHECKING:
    from ff_ros.bench.timing import Timing

PARTS = (
    "python",
    "streams",
    "sequences",
    "laws",
    "grasps",
    "robot",
    "assembly",
    "paper",
    "node",
    "rate",
    "prompts",
    "commands",
)
SLOW_PARTS = 2  # the last so many run only with --full


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--full",
        action="store_true",
        help="more sizes and object counts, an hour's sequence, prompts, the commands, and training",
    )
    add("--only", nargs="+", choices=PARTS, help="just these parts")
    add("--repeats", type=positive_int, default=9, help="each figure is the median of so many runs (default: 9)")
    add("--seed", type=positive_int, default=1, help="of the sequences' noise, and of the scripts (default: 1)")
    add("--scripts", type=positive_int, default=10, help="random scripts that the laws are checked on (default: 10)")
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")


def run(arguments: argparse.Namespace) -> int:
    from ff_ros.runtime.hardware import choose_device, describe

    check_replaceable(arguments.json)
    hardware, timings = describe(choose_device(arguments.device)), []
    print(hardware)
    for timing in _timings(arguments, arguments.only or (PARTS if arguments.full else PARTS[:-SLOW_PARTS])):
        print(timing, flush=True)
        timings.append(asdict(timing))
    if arguments.json:
        write_json(arguments.json, {"hardware": hardware, "timings": timings})
    return 0


def _timings(arguments: argparse.Namespace, parts: tuple[str, ...]) -> Iterator["Timing"]:
    from ff_ros.bench import assembly_speed, command_speed, completion_speed, laws, picking_speed, sequences
    from ff_ros.pipeline import Pipeline

    pipeline = Pipeline(device=arguments.device)
    if "python" in parts:
        yield from completion_speed.python_timings(pipeline, arguments.repeats, arguments.full)
    if "streams" in parts:
        yield from completion_speed.stream_timings(pipeline, arguments.full)
    if "sequences" in parts:
        yield from sequences.sequence_timings(pipeline, arguments.seed, arguments.full)
    if "laws" in parts:
        yield from laws.law_timings(pipeline, arguments.seed, arguments.scripts)
    if "grasps" in parts:
        yield from picking_speed.grasp_timings(pipeline, arguments.repeats, arguments.full)
    if "robot" in parts:
        yield from picking_speed.robot_mask_timings(arguments.repeats, arguments.full)
    if "assembly" in parts:
        yield from assembly_speed.assembly_timings(arguments.device, arguments.repeats, arguments.full)
    if "paper" in parts:
        yield from completion_speed.paper_timings(pipeline, arguments.repeats)
    if {"node", "rate"} & set(parts):
        yield from _node_timings(arguments, parts)
    if "prompts" in parts and not importlib.util.find_spec("transformers"):
        print("Prompts are not timed, since the text extra is not installed.")
    elif "prompts" in parts:
        yield from picking_speed.prompt_timings(arguments.device, arguments.repeats)
    if "commands" in parts:
        yield from command_speed.command_timings(arguments.device)


def _node_timings(arguments: argparse.Namespace, parts: tuple[str, ...]) -> Iterator["Timing"]:
    from ff_ros.demo.loopback import local_node

    if not importlib.util.find_spec("rclpy"):
        print("The node is not timed, since ROS 2 is not installed.")
        return
    with local_node("bench", "/ff_ros_bench") as node:
        from ff_ros.bench import assembly_node_speed, completion_node_speed, node_rate

        if "node" in parts:
            yield from completion_node_speed.node_timings(node, arguments.device, arguments.repeats, arguments.full)
            yield from assembly_node_speed.assembly_node_timings(node, arguments.device, arguments.full)
        if "rate" in parts:
            yield from node_rate.rate_timings(node, arguments.device, arguments.full)
