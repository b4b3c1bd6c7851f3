"""Routes `ff_ros COMMAND` to its module. Only that module is imported, so help is instant."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from ff_ros.errors import InputError

COMMANDS = {
    "complete": "complete the objects in frame folders or cloud files",
    "assemble": "put broken fragments back together",
    "eval": "replay bags and report accuracy, latency and dropped frames",
    "doctor": "check a live ROS graph or a bag, and print the launch command for it",
    "demo": "run a simulated camera, the completion node and a subscriber",
    "demo assembly": "break a simulated object and have the assembly node mend it",
    "demo pick": "clear a simulated table with a gripper, and save an animation",
    "train": "train completion on shapes, or tune it on your own recordings",
    "train segmentation": "train the depth segmenter on simulated scenes",
    "train assembly": "train the assembly networks",
    "bench": "time completion and assembly, beside baselines",
    "bench accuracy": "score completion on hard simulated scenes, on frames with truth, or on ScanNet",
    "bench assembly": "score assembly on simulated fractures, or on Breaking Bad",
    "bench pick": "clear tables, rows and bins in MuJoCo, on our shapes and on baselines",
}
BARE_GROUPS = {"bench": "bench.speed", "demo": "demo.completion", "train": "train.completion"}  # their modules
INTERRUPTED = 130


def main(words: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if words is None else words)
    name = " ".join(words[:2]) if " ".join(words[:2]) in COMMANDS else " ".join(words[:1])
    if name not in COMMANDS:
        _overview().parse_args(words)
    module = importlib.import_module("ff_ros.cli." + BARE_GROUPS.get(name, name.replace(" ", ".")))
    related = ", ".join(f"ff_ros {command}" for command in COMMANDS if command.startswith(f"{name} "))
    epilog = f"See also: {related}." if related else None
    parser = argparse.ArgumentParser(f"ff_ros {name}", description=COMMANDS[name], epilog=epilog, allow_abbrev=False)
    module.add_arguments(parser)
    try:
        return module.run(parser.parse_intermixed_args(words[len(name.split()) :]))
    except (InputError, OSError) as error:
        print(f"ff_ros {name}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return INTERRUPTED


def _overview() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<20}{purpose}" for name, purpose in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "ff_ros",
        description="Whole shapes from a depth camera, and broken objects reassembled.",
        epilog=f"commands (each has --help):\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=[name for name in COMMANDS if " " not in name], metavar="COMMAND")
    return parser
