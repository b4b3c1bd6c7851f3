"""`ff_ros complete`."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ff_ros.cli.options.result_folders import result_folders
from ff_ros.cli.options.settings import add_settings_arguments, settings_from
from ff_ros.errors import InputError
from ff_ros.settings import InputSettings, NodeSettings

if TYPE_CHECKING:
    from ff_ros.result import Result

SEQUENCE_RATE_HZ = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="a frame folder, a folder of them, or a cloud file")
    add("--out", type=Path, required=True, metavar="DIR", help="results go to DIR/<input name>/")
    add("--use-labels", action="store_true", help="take masks and ids from each folder's labels.png")
    add("--sequence", action="store_true", help="the inputs are one recording: keep ids, and fuse posed views")
    add_settings_arguments(parser, InputSettings)


def run(arguments: argparse.Namespace) -> int:
    from ff_ros.grasping import gripper_of
    from ff_ros.io.files.frames import frame_folders, read_frame
    from ff_ros.io.files.results import write_result
    from ff_ros.warm_up import checked_pipeline

    settings = settings_from(arguments, NodeSettings, "completion")
    gripper = gripper_of(settings.gripper) if settings.gripper else None
    inputs = [path for given in arguments.inputs for path in frame_folders(given) or [given]]
    folders = _folders_for(inputs, arguments.out)
    pipeline, _ = checked_pipeline(settings)
    failures = 0
    for index, (path, folder) in enumerate(zip(inputs, folders, strict=True)):
        try:
            frame = read_frame(path, arguments.use_labels, settings.depth_scale, settings.viewpoint)
            if arguments.sequence:
                result = pipeline.update(replace(frame, stamp=index / SEQUENCE_RATE_HZ))
            else:
                result = pipeline.complete(frame)
            write_result(folder, result, settings, gripper)
        except (InputError, OSError) as error:
            print(f"{path}: {error}", file=sys.stderr)
            failures += 1
            continue
        _print_summary(folder, result)
    return 1 if failures else 0


def _print_summary(folder: Path, result: "Result") -> None:
    from ff_ros.io.checks import result_notes

    left_out = ", ".join(f"{count} left out by {setting}" for setting, count in result.left_out.items())
    remark = result.why_empty or left_out
    summary = f"{folder}: {len(result.objects)} objects in {sum(result.seconds.values()):.2f} s"
    print(f"{summary}; {remark}" if remark else summary)
    for note in result_notes(result):
        print(f"{folder}: {note}", file=sys.stderr)


def _folders_for(inputs: list[Path], out: Path) -> list[Path]:
    """A folder for each input, refusing any that would overwrite another result or an input."""
    from ff_ros.io.files.frames import is_frame_folder

    names = [path.resolve().name if path.is_dir() else path.stem for path in inputs]
    folders = result_folders(names, out)
    if clash := next(filter(is_frame_folder, folders), None):
        raise InputError(f"{clash} is a frame folder, and results would overwrite its labels; choose another --out")
    return folders
