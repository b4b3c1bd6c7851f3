"""`ff_ros bench accuracy`."""

import argparse
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ff_ros.cli.options.settings import add_settings_arguments, settings_from
from ff_ros.cli.options.tables import show_tables
from ff_ros.cli.options.training import positive_int
from ff_ros.errors import InputError
from ff_ros.io.files.owned import check_replaceable
from ff_ros.settings import NodeSettings, PipelineSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "frames",
        nargs="?",
        type=Path,
        metavar="DIR",
        help="frame folders with true labels and any true meshes, in place of the hard set",
    )
    add("--scenes", type=positive_int, default=40, help="in the hard set (default: 40)")
    add("--scene-seed", type=positive_int, default=1, metavar="N", help="which hard set (default: 1)")
    add("--meshes", type=Path, metavar="DIR", help="build the hard set from these meshes")
    add("--save", type=Path, metavar="DIR", help="write the hard set as frame folders, and stop")
    add("--grasps", action="store_true", help="also plan antipodal grasps and check them on the true meshes")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    add_settings_arguments(parser, PipelineSettings)


def run(arguments: argparse.Namespace) -> int:
    from ff_ros.bench.accuracy import measure_accuracy, source_of
    from ff_ros.bench.hard_scenes import hard_scenes
    from ff_ros.io.files.frames import frame_folders, read_frame, read_truth
    from ff_ros.io.files.shapes import read_mesh
    from ff_ros.pipeline import Pipeline
    from ff_ros.simulation.objects.meshes import MeshSource
    from ff_ros.simulation.objects.shapes import HOUSEHOLD
    from ff_ros.training.mesh_folder import mesh_lengths

    check_replaceable(arguments.json)
    source = MeshSource(list(mesh_lengths(arguments.meshes)), read_mesh) if arguments.meshes else HOUSEHOLD
    hard = islice(hard_scenes(source, arguments.scene_seed), arguments.scenes)
    if arguments.save:
        for number, scene in enumerate(hard):
            scene.write(arguments.save / f"scene_{number:03d}")
        return 0
    if not arguments.frames:
        scenes = (("simulated", scene.frame, scene.truth) for scene in hard)
    elif folders := frame_folders(arguments.frames):
        scenes = (
            (source_of(folder), replace(read_frame(folder, True), world_from_sensor=None), read_truth(folder))
            for folder in folders
        )
    else:
        raise InputError(f"{arguments.frames} holds no frame folders")
    tables = measure_accuracy(scenes, Pipeline(settings_from(arguments, NodeSettings, "completion")), arguments.grasps)
    show_tables(tables, arguments.json)
    return 0
