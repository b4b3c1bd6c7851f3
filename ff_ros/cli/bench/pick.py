"""`ff_ros bench pick`."""

import argparse
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ff_ros.cli.options.settings import add_settings_arguments, settings_from
from ff_ros.cli.options.training import positive_int
from ff_ros.errors import InputError
from ff_ros.io.files.owned import check_replaceable, write_json
from ff_ros.settings import NodeSettings

if TYPE_CHECKING:
    from ff_ros.bench.picking import Cells

LAYOUTS = ("table", "row", "bin", "close", "cartons", "packed", "plates")
METHODS = ("completed", "hull", "observed", "truth")
SOLID_METHODS = METHODS[:2]
SETTINGS = ("device", "weights", "segmentation_weights", "steps", "samples", "seed", "gripper")

Row = Mapping[str, object]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--meshes", type=Path, metavar="DIR", help="objects in metres, such as YCB's (default: simulated ones)")
    add("--scenes", type=positive_int, default=5, help="of each layout (default: 5)")
    add("--scene-seed", type=positive_int, default=1, metavar="N", help="of the first scene (default: 1)")
    add("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS[:3], help="(default: table row bin)")
    add("--shapes", nargs="+", choices=METHODS, help="what the planner is given (default: all that apply)")
    add("--elevations", nargs="+", type=float, default=(90, 45, 20), metavar="DEG", help="(default: 90 45 20)")
    task = parser.add_mutually_exclusive_group().add_argument
    task(
        "--place",
        nargs="?",
        const=2,
        type=int,
        choices=(1, 2),
        metavar="LOOKS",
        help="pick and place with fingers and a wrist camera, after 1 or 2 close looks (default: 2)",
    )
    task("--scores", action="store_true", help="compare the scores of grasps with trials, and fit their weights")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    add_settings_arguments(parser, NodeSettings, only=SETTINGS)


def run(arguments: argparse.Namespace) -> int:
    from ff_ros.bench.picking import cells_of, item_source
    from ff_ros.grasping import fingers_of, gripper_of
    from ff_ros.runtime.pretrained import require

    check_replaceable(arguments.json)
    if arguments.place and not set(arguments.shapes or ()) <= set(SOLID_METHODS):
        raise InputError(f"--place needs an underside, so --shapes must be {' or '.join(SOLID_METHODS)}")
    require("mujoco")
    settings = settings_from(arguments, NodeSettings, "completion", SETTINGS)
    gripper = (fingers_of if arguments.place else gripper_of)(settings.gripper or "franka_hand")
    draw = item_source(arguments.meshes)
    seeds = range(arguments.scene_seed, arguments.scene_seed + arguments.scenes)
    layouts = ((kind, cells_of(kind, seeds, draw, gripper, settings)) for kind in arguments.layouts)
    rows: list[Row] = []
    for row in (_score_rows if arguments.scores else _task_rows)(layouts, arguments):
        if not rows:
            print("".join(f"{name:>11}" for name in row))
        print("".join(f"{'' if value is None else value:>11}" for value in row.values()), flush=True)
        rows.append(row)
    if arguments.json:
        write_json(arguments.json, rows)
    return 0


def _task_rows(layouts: Iterable[tuple[str, "Cells"]], arguments: argparse.Namespace) -> Iterator[Row]:
    from ff_ros.evaluation.picking.clearing import clear
    from ff_ros.evaluation.picking.placing import pick_and_place

    task = partial(pick_and_place, both_sides=arguments.place == 2) if arguments.place else clear
    for kind, cells in layouts:
        for method in arguments.shapes or (SOLID_METHODS if arguments.place else METHODS):
            has_camera = method != "truth"
            for elevation in arguments.elevations if has_camera else arguments.elevations[:1]:
                row = {"layout": kind, "shapes": method, "elevation": elevation if has_camera else None}
                yield {**row, **cells.counts(task, method, elevation)}


def _score_rows(layouts: Iterable[tuple[str, "Cells"]], arguments: argparse.Namespace) -> Iterator[Row]:
    from ff_ros.evaluation.picking.scoring import fitted, reliability

    attempts = [attempt for _, cells in layouts for attempt in cells.trials(arguments.elevations)]
    if not attempts:
        raise InputError("no grasp was planned in these cells, so there is nothing to compare")
    yield from reliability(attempts)
    print(fitted(attempts))
