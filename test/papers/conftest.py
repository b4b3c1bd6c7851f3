"""Rooms of ours, in the layouts of ScanNet, Scan2CAD and ShapeNet."""

import json

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from ff_ros.geometry.camera import Camera
from ff_ros.geometry.transforms import look_at, rotation_about_z
from ff_ros.simulation.objects.parts import Part
from ff_ros.simulation.objects.shapes import shape_of_parts
from ff_ros.simulation.render import render
from ff_ros.simulation.scene import Scene, stand

DEPTH_CAMERA = Camera(96, 72, 87.0, 87.0, 47.5, 35.5)
COLOR_CAMERA = Camera(150, 110, 131.0, 132.0, 76.0, 53.0)
WORLD_FROM_SCAN = Rotation.from_euler("x", -90, degrees=True), np.array([-1.7, -0.7, 1.4])  # Scan2CAD's y is up
MODEL_SCALE = np.array([0.7, 1.5, 2.1])
SYNSETS = {"office chair": "03001627", "table lamp": "03636649", "coffee table": "04379243"}  # the armchair has none


@pytest.fixture(scope="session")
def room():
    """Each object by its label."""
    things = {
        "office chair": ([Part((0.7, 0.5, 1))], 0.7, (0.5, 0.5)),
        "armchair": ([Part((1, 1, 1), corner=0.1)], 0.5, (-0.3, 0.6)),
        "table lamp": ([Part((1, 1, 1), edge=1.0)], 0.55, (0.5, -0.5)),
        "coffee table": ([Part((1, 0.6, 0.6), corner=0.1)], 0.8, (-0.5, -0.5)),
    }
    return {
        label: stand(shape_of_parts(parts, size), *place, rotation_about_z(0.4))
        for label, (parts, size, place) in things.items()
    }


@pytest.fixture(scope="session")
def scannet(tmp_path_factory, room):
    """Rooms 1 and 10 are alike. The first is for training, and the other for testing."""
    root, meshes = tmp_path_factory.mktemp("scannet"), [placed.mesh() for placed in room.values()]
    scenes = [root / "scans" / name for name in ("scene0001_00", "scene0010_00")]
    write_frames(scenes, Scene(list(room.values())))
    for scene in scenes:
        write_annotation(scene, list(room), meshes)
    models = [aligned_model(root, label, mesh) for label, mesh in zip(room, meshes, strict=True) if label in SYNSETS]
    listing = [{"id_scan": scene.name, "trs": trs(*WORLD_FROM_SCAN), "aligned_models": models} for scene in scenes]
    (root / "full_annotations.json").write_text(json.dumps(listing))
    return root


def write_frames(scenes, world):
    """Mask ids change from frame to frame, and the last frame's pose was lost."""
    for scene in scenes:
        for name in "depth", "color", "pose", "intrinsic", "instance-filt":
            (scene / name).mkdir(parents=True)
        for name, camera in ("depth", DEPTH_CAMERA), ("color", COLOR_CAMERA):
            matrix = np.eye(4)
            matrix[:3, :3] = camera.matrix
            np.savetxt(scene / "intrinsic" / f"intrinsic_{name}.txt", matrix, "%f")
    for number in range(11):
        pose = look_at(rotation_about_z(number * np.pi / 5) @ (2.0, 0, 2.1), (0, 0, 0.2))
        depth, labels = render(world, DEPTH_CAMERA, pose)[0], render(world, COLOR_CAMERA, pose)[1]
        masks = np.where(labels > 0, (labels + number) % 4 + 1, 9).astype(np.uint8)
        for scene in scenes:
            Image.fromarray(np.rint(1000 * depth).astype(np.uint16)).save(scene / "depth" / f"{number}.png")
            Image.fromarray(masks).save(scene / "instance-filt" / f"{number}.png")
            Image.fromarray(np.uint8(60 * labels)).convert("RGB").save(scene / "color" / f"{number}.jpg")
            np.savetxt(scene / "pose" / f"{number}.txt", pose if number < 10 else np.full((4, 4), -np.inf), "%f")


def write_annotation(scene, labels, meshes):
    floor = trimesh.creation.box((4, 4, 1e-4)).subdivide_to_size(0.2)
    parts = [floor, *(trimesh.Trimesh(mesh.vertices, mesh.faces, process=False) for mesh in meshes)]
    trimesh.util.concatenate(parts).export(scene / f"{scene.name}_vh_clean_2.ply")
    segments = np.concatenate([100 * index + np.arange(len(part.vertices)) % 2 for index, part in enumerate(parts)])
    groups = [
        {"id": index, "objectId": index, "segments": [100 * index, 100 * index + 1], "label": label}
        for index, label in enumerate(["floor", *labels])
    ]
    (scene / f"{scene.name}_vh_clean_2.0.010000.segs.json").write_text(json.dumps({"segIndices": segments.tolist()}))
    (scene / f"{scene.name}.aggregation.json").write_text(json.dumps({"segGroups": groups}))


def aligned_model(root, label, mesh):
    """Writes the model, as it is before Scan2CAD scales, rotates and moves it."""
    in_world = WORLD_FROM_SCAN[0].apply(mesh.vertices) + WORLD_FROM_SCAN[1]
    rotation, centre = Rotation.from_rotvec((0.1, 1.0, -0.2)), in_world.mean(0)
    path = root / "ShapeNetCore.v2" / SYNSETS[label] / "abc" / "models" / "model_normalized.obj"
    path.parent.mkdir(parents=True)
    trimesh.Trimesh(rotation.inv().apply(in_world - centre) / MODEL_SCALE, mesh.faces).export(path)
    return {"catid_cad": SYNSETS[label], "id_cad": "abc", "trs": trs(rotation, centre, MODEL_SCALE)}


def trs(rotation, translation, scale=(1.0, 1.0, 1.0)):
    return {"translation": list(translation), "rotation": list(np.roll(rotation.as_quat(), 1)), "scale": list(scale)}
