"""`ff_ros bench pick`."""

import argparse
from pathlib import Path

from ff_ros.cli.options.settings import add_settings_arguments, settings_from
from ff_ros.cli.options.training import positive_int
from ff_ros.io.files.owned import check_replaceable, write_json
from ff_ros.settings import NodeSettings

LAYOUTS = ("table", "row", "bin", "close", "cartons", "packed", "plates")
METHODS = ("completed", "hull", "observed", "truth")
SETTINGS = ("device", "weights", "segmentation_weights", "steps", "samples", "seed", "gripper")
COLUMNS = ("layout", "shapes", "elevation", "objects", "cleared", "attempts", "crashed", "dropped", "misplaced")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--meshes", type=Path, metavar="DIR", help="objects in metres, such as YCB's (default: simulated ones)")
    add("--scenes", type=positive_int, default=5, help="of each layout (default: 5)")
    add("--scene-seed", type=positive_int, default=1, metavar="N", help="of the first scene (default: 1)")
    add("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS[:3], help="(default: table row bin)")
    add("--shapes", nargs="+", choices=METHODS, default=METHODS, help="what the planner is given")
    add("--elevations", nargs="+", type=float, default=(90, 45, 20), metavar="DEG", help="(default: 90 45 20)")
    add("--place", action="store_true", help="also put each object down; only for fingers and completed shapes")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    add_settings_arguments(parser, NodeSettings, only=SETTINGS)


def run(arguments: argparse.Namespace) -> int:
    from ff_ros.bench.picking import item_source, picking_figures
    from ff_ros.grasping import fingers_of, gripper_of
    from ff_ros.runtime.pretrained import require

    check_replaceable(arguments.json)
    require("mujoco")
    settings = settings_from(arguments, NodeSettings, "completion", SETTINGS)
    gripper = (fingers_of if arguments.place else gripper_of)(settings.gripper or "franka_hand")
    draw = item_source(arguments.meshes)
    shapes = METHODS[:1] if arguments.place else arguments.shapes
    seeds, rows = range(arguments.scene_seed, arguments.scene_seed + arguments.scenes), []
    print("".join(f"{name:>11}" for name in COLUMNS))
    for kind in arguments.layouts:
        for row in picking_figures(kind, seeds, draw, arguments.elevations, shapes, gripper, settings, arguments.place):
            print("".join(f"{'' if row[name] is None else row[name]:>11}" for name in COLUMNS), flush=True)
            rows.append(row)
    if arguments.json:
        write_json(arguments.json, rows)
    return 0
