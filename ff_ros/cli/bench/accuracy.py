"""`ff_ros bench accuracy`."""

import argparse
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ff_ros.cli.options.scannet import add_category_argument, categories_from
from ff_ros.cli.options.settings import add_settings_arguments, settings_from
from ff_ros.cli.options.tables import Tables, show_tables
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
        help="in place of the hard set: frame folders with true labels and any true meshes, or ScanNet",
    )
    add("--scan2cad", type=Path, metavar="FILE", help="with ScanNet: Scan2CAD's full_annotations.json")
    add("--shapenet", type=Path, metavar="DIR", help="with ScanNet: ShapeNetCore.v2")
    add_category_argument(parser)
    add("--scenes", type=positive_int, default=40, help="in the hard set (default: 40)")
    add("--scene-seed", type=positive_int, default=1, metavar="N", help="which hard set (default: 1)")
    add("--meshes", type=Path, metavar="DIR", help="build the hard set from these meshes")
    add("--save", type=Path, metavar="DIR", help="write the hard set as frame folders, and stop")
    add("--grasps", action="store_true", help="also plan antipodal grasps and check them on the true meshes")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    add_settings_arguments(parser, PipelineSettings)


def run(arguments: argparse.Namespace) -> int:
    from ff_ros.io.datasets.scannet import scene_folders

    check_replaceable(arguments.json)
    if arguments.frames and (scenes := scene_folders(arguments.frames)):
        show_tables(_on_scannet(scenes, arguments), arguments.json)
    elif arguments.scan2cad or arguments.shapenet or "category" in arguments:
        raise InputError("--scan2cad, --shapenet and --category need a folder of ScanNet's scenes")
    else:
        _on_frames(arguments)
    return 0


def _on_scannet(scenes: list[Path], arguments: argparse.Namespace) -> Tables:
    from tqdm import tqdm

    from ff_ros.bench.papers.scannet import measure_scannet
    from ff_ros.io.datasets.scan2cad import read_alignments, with_models
    from ff_ros.io.datasets.scannet import read_objects
    from ff_ros.pipeline import Pipeline

    if not (arguments.scan2cad and arguments.shapenet):
        raise InputError("ScanNet has no whole shapes to score against: give --scan2cad and --shapenet")
    if arguments.grasps or arguments.save or arguments.meshes:
        raise InputError("--grasps, --save and --meshes do not go with ScanNet")
    pipeline = Pipeline(settings_from(arguments, NodeSettings, "completion"))
    alignments = read_alignments(arguments.scan2cad, arguments.shapenet)
    objects = read_objects(scenes, "test", categories_from(arguments))
    matched = list(with_models(objects, alignments))
    if not matched:
        raise InputError(f"{arguments.scan2cad} has a model for none of the {len(objects)} objects of the test split")
    print(f"{len(matched)} of the {len(objects)} objects of the test split have a model", file=sys.stderr)
    return measure_scannet(tqdm(matched, mininterval=2), pipeline.predictor, pipeline.settings)


def _on_frames(arguments: argparse.Namespace) -> None:
    from ff_ros.bench.accuracy import measure_accuracy, source_of
    from ff_ros.bench.hard_scenes import hard_scenes
    from ff_ros.io.files.frames import frame_folders, read_frame, read_truth
    from ff_ros.io.files.shapes import read_mesh
    from ff_ros.pipeline import Pipeline
    from ff_ros.simulation.objects.meshes import MeshSource
    from ff_ros.simulation.objects.shapes import HOUSEHOLD
    from ff_ros.training.mesh_folder import mesh_lengths

    source = MeshSource(list(mesh_lengths(arguments.meshes)), read_mesh) if arguments.meshes else HOUSEHOLD
    hard = islice(hard_scenes(source, arguments.scene_seed), arguments.scenes)
    if arguments.save:
        for number, scene in enumerate(hard):
            scene.write(arguments.save / f"scene_{number:03d}")
        return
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
