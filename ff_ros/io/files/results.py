"""A result on disk: meshes, clouds, objects.json, labels.png and a picture."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ff_ros.completion.cloud import Cloud
from ff_ros.geometry.box import Box
from ff_ros.geometry.mesh import Mesh
from ff_ros.grasping import Grasp, Tool, plan_grasps
from ff_ros.io.checks import result_notes
from ff_ros.io.files.owned import writing_folder
from ff_ros.io.files.scene_picture import outlines_of_best, pictured_objects, save_scene_picture, up_of
from ff_ros.io.files.shapes import write_ply
from ff_ros.io.ros.clouds import table_of
from ff_ros.io.ros.images import write_png
from ff_ros.result import Result, SceneObject
from ff_ros.runtime.atomic import write_text
from ff_ros.settings import InputSettings, PipelineSettings

FORMAT_VERSION = 1


def write_result(folder: Path, result: Result, settings: PipelineSettings, gripper: Tool | None = None) -> None:
    """Everything is in the sensor's frame, grasps too if there is a `gripper`."""
    pose = result.frame.world_from_sensor
    sensor_from_world = np.eye(4) if pose is None else np.linalg.inv(pose)
    support = result.support.transformed(sensor_from_world) if result.support else None
    grasps = plan_grasps(result, gripper) if gripper else []
    with writing_folder(folder, "complete", unrecorded=_files_listed_in(folder / "objects.json")) as draft:
        entries = [_write_object(draft, found.transformed(sensor_from_world)) for found in result.objects]
        if pose is not None:
            for entry, found in zip(entries, result.objects, strict=True):
                entry["world_pose"] = found.box.pose.tolist()
        listing = {
            "format_version": FORMAT_VERSION,
            "objects": entries,
            "support": support and {"normal": support.normal.tolist(), "offset": support.offset},
            "unknown": [_box(box.transformed(sensor_from_world)) for box in result.unknown],
            "left_out": result.left_out,
            "why_empty": result.why_empty,
            "notes": result_notes(result),
            "seconds": result.seconds,
            "settings": settings.model_dump(include=set(InputSettings.model_fields)),
        }
        if gripper:
            listing["grasps"] = [_grasp(grasp, sensor_from_world) for grasp in grasps]
        write_text(draft / "objects.json", json.dumps(listing, indent=1))
        if not result.frame.splatted:
            write_png(draft / "labels.png", result.labels)
        hands = outlines_of_best(grasps, gripper) if gripper else []
        save_scene_picture(draft / "picture.png", result.frame, pictured_objects(result), up_of(result), hands)


def write_mesh(path: Path, mesh: Mesh) -> None:
    write_ply(path, table_of({"x y z": mesh.vertices}), mesh.faces)


def _write_object(folder: Path, found: SceneObject) -> dict[str, Any]:
    """Writes its shapes, and returns its entry in objects.json."""
    mesh, cloud = f"object_{found.id}.ply", f"cloud_{found.id}.ply"
    samples = [f"sample_{found.id}_{number}.ply" for number in range(1, len(found.samples) + 1)]
    for name, shape in zip([mesh, *samples], [found.mesh, *found.samples], strict=True):
        write_mesh(folder / name, shape)
    _write_cloud(folder / cloud, found.cloud)
    return {
        "id": found.id,
        "label": found.label,
        "score": found.score,
        "completed": found.is_completed,
        "mesh": mesh,
        "cloud": cloud,
        "samples": samples,
        **_box(found.box),
        "measured": float(found.cloud.measured.mean()),
        "confidence": float(found.cloud.confidence.mean()),
    }


def _files_listed_in(path: Path) -> list[str]:
    """The files of a result, if `path` is an objects.json that we wrote."""
    try:
        listing = json.loads(path.read_bytes())
        is_ours = listing.keys() >= {"format_version", "support", "unknown", "seconds", "settings"}
        shapes = [name for entry in listing["objects"] for name in (entry["mesh"], entry["cloud"], *entry["samples"])]
    except (FileNotFoundError, ValueError, AttributeError, KeyError, TypeError, RecursionError):
        return []
    return [path.name, "labels.png", "picture.png", *shapes] if is_ours else []


def _box(box: Box) -> dict[str, Any]:
    return {"pose": box.pose.tolist(), "size": box.size.tolist()}


def _write_cloud(path: Path, cloud: Cloud) -> None:
    columns = {"x y z": cloud.points, "nx ny nz": cloud.normals, "red green blue": cloud.colors}
    write_ply(path, table_of(columns | {"confidence": cloud.confidence, "measured": cloud.measured}))


def _grasp(grasp: Grasp, sensor_from_world: np.ndarray) -> dict[str, Any]:
    pose = sensor_from_world @ grasp.pose
    return {"object_id": grasp.object_id, "pose": pose.tolist(), "width": grasp.width, "score": grasp.score}
