import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image
from pypcd4 import PointCloud
from scipy.spatial import cKDTree

from ff_ros.assembly import Fragment
from ff_ros.assembly.change import have_changed
from ff_ros.cli.main import main
from ff_ros.evaluation.assembly import score_poses
from ff_ros.geometry.mesh import mesh_of_field
from ff_ros.geometry.transforms import apply, rigid, rotation_about_z
from ff_ros.io.files.shapes import read_shape, write_ply
from ff_ros.io.ros.clouds import table_of
from ff_ros.simulation.fractures.scans import broken_object, pose_error

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture(scope="module")
def puzzle():
    return broken_object(3, 9000, seed=0)


@pytest.fixture
def folder(tmp_path, puzzle):
    for index, (points, normals) in enumerate(puzzle.clouds):
        colors = np.full(points.shape, 10 * index, np.uint8)
        columns = {"x y z": points, "nx ny nz": normals, "red green blue": colors}
        write_ply(tmp_path / "vase" / f"piece_{index}.ply", table_of(columns))
    return tmp_path / "vase"


def assemble(folder, *options):
    out = folder.parent / "out"
    assert main(["assemble", str(folder), "--out", str(out), *options]) == 0
    return [json.loads((out / folder.name / name).read_text()) for name in ("poses.json", "report.json")]


def test_it_writes_poses_a_plan_a_picture_and_every_point_in_its_colour(folder, puzzle, capsys):
    (folder / "torn.ply").write_bytes(b"ply\nnonsense")
    poses, report = assemble(folder)
    assert "left out torn.ply" in capsys.readouterr().err and list(report["skipped"]) == ["torn.ply"]
    entries = [poses[f"piece_{index}.ply"] for index in range(3)]
    score = score_poses(
        puzzle, np.array([each["pose"] for each in entries]), np.array([each["group"] for each in entries])
    )
    assert score[:4] == (1, 1, 2, 2)
    assert sorted(step["piece"] for step in report["plan"]) == sorted(poses)

    model = read_shape(folder.parent / "out" / "vase" / "assembled.ply")
    for index, (entry, (points, _)) in enumerate(zip(entries, puzzle.clouds, strict=True)):
        own = model.points[model.colors[:, 0] == 10 * index]
        np.testing.assert_allclose(own, apply(np.array(entry["pose"]), points), atol=1e-5)
    assert np.asarray(Image.open(folder.parent / "out" / "vase" / "picture.png")).std() > 10


def test_a_join_from_a_report_can_be_pinned_or_forbidden(folder):
    join = assemble(folder)[1]["joins"][0]
    pins = folder.parent / "pins.json"
    pins.write_text(json.dumps([join]))
    (pinned,) = [each for each in assemble(folder, "--pins", str(pins))[1]["joins"] if each["pinned"]]
    np.testing.assert_allclose(pinned["target_from_source"], join["target_from_source"], atol=1e-6)
    poses, _ = assemble(folder, "--forbid", join["source"], join["target"], "--rounds", "1")
    assert poses[join["source"]]["group"] != poses[join["target"]]["group"]


@pytest.mark.parametrize(
    ("pins", "cause"),
    [
        ([{"source": "piece_0.ply", "target": "piece_1.ply", "reject": True}], "unknown key 'reject'"),
        ([{"source": "piece_0.ply", "target": "piece_1.ply", "rejected": "false"}], "true or false"),
        ({"joins": [], "reject": []}, "unknown key 'reject'"),
        ([{"source": "piece_0.ply", "target": "piece_1.ply", "digests": ["a", "b"]}], "made for other scans"),
    ],
)
def test_pins_that_are_misspelt_or_of_another_object_are_refused(folder, capsys, pins, cause):
    (path := folder.parent / "pins.json").write_text(json.dumps(pins))
    assert main(["assemble", str(folder), "--out", str(folder.parent / "out"), "--pins", str(path)]) != 0
    assert cause in capsys.readouterr().err


def test_a_whole_report_can_be_pinned(folder):
    assemble(folder)
    pins = shutil.copy(folder.parent / "out" / "vase" / "report.json", folder.parent)
    assert [each["pinned"] for each in assemble(folder, "--pins", pins)[1]["joins"]] == [True, True]


@pytest.mark.parametrize("pins", ["assembly_report.json", "assembly_pins.json", "assembly_review.json"])
def test_released_reports_pins_and_verifiers_still_serve(folder, pins):
    old = json.loads((RELEASED / "assembly_report.json").read_text())
    verifier = RELEASED / "assembly_verifier.safetensors"
    poses, report = assemble(folder, "--pins", str(RELEASED / pins), "--verifier", str(verifier))
    assert report["joins"][0]["pinned"] and report["joins"][0]["confidence"] > 0.9
    assert old.keys() <= report.keys() and old["joins"][0].keys() <= report["joins"][0].keys()
    for name, entry in json.loads((RELEASED / "assembly_poses.json").read_text()).items():
        assert entry.keys() <= poses[name].keys()
        np.testing.assert_allclose(poses[name]["pose"], entry["pose"], atol=0.01)


def test_map_coordinates_keep_their_precision_in_the_model_and_in_each_placed_piece(tmp_path, puzzle):
    clouds = [0.25 * points + (500_000, 5_400_000, 300) for points, _ in puzzle.clouds]
    for index, (points, (_, normals)) in enumerate(zip(clouds, puzzle.clouds, strict=True)):
        write_ply(tmp_path / "dig" / f"{index}.ply", table_of({"x y z": points, "nx ny nz": normals}, "<f8"))
    poses, report = assemble(tmp_path / "dig")
    assert len(report["groups"]) == 1
    expected = [apply(np.array(entry["model_pose"]), clouds[int(name[0])]) for name, entry in poses.items()]
    written = [read_shape(tmp_path / "out" / "dig" / entry["file"]).points for entry in poses.values()]
    for points in (np.concatenate(written), read_shape(tmp_path / "out" / "dig" / "assembled.ply").points):
        np.testing.assert_allclose(points, np.concatenate(expected), rtol=0, atol=1e-7)


def test_a_second_run_replaces_its_own_files_and_keeps_the_users(folder):
    assemble(folder)
    out = folder.parent / "out" / "vase"
    (out / "pins.json").write_text("[]")
    (folder / "piece_2.ply").unlink()
    poses, _ = assemble(folder)
    assert {path.name for path in out.glob("placed_*")} == {entry["file"] for entry in poses.values()}
    assert (out / "pins.json").exists()


def test_another_tools_poses_are_never_replaced(folder, capsys):
    out = folder.parent / "out"
    (out / "vase").mkdir(parents=True)
    (out / "vase" / "poses.json").write_text("[1]")
    (out / "vase" / "report.json").write_text("[" * 99_999)
    assert main(["assemble", str(folder), "--out", str(out)]) != 0
    assert "would overwrite" in capsys.readouterr().err and (out / "vase" / "poses.json").read_text() == "[1]"


@pytest.fixture(scope="module")
def egg():
    """The meshes of three slices, and the motions that scattered them."""
    x, y, z = np.mgrid[-1:1:48j, -1:1:48j, -1:1:48j]
    solid = 0.9 - np.sqrt(x**2 + (1.3 * y) ** 2 + (1.1 * z) ** 2)
    first = x + 0.3 + 0.07 * np.sin(7 * y + 1) * np.cos(5 * z) + 0.05 * np.sin(11 * z + 3 * y)
    second = x - 0.25 + 0.2 * y + 0.07 * np.sin(9 * z) * np.cos(6 * y + 2)
    fields = [np.minimum(solid, -first), np.minimum.reduce([solid, first, -second]), np.minimum(solid, second)]
    motions = [rigid(rotation_about_z(2.0 * index), (90 * index, 0, 0)) for index in range(3)]
    meshes = [mesh_of_field(20 * field).transformed(motion) for field, motion in zip(fields, motions, strict=True)]
    return [trimesh.Trimesh(mesh.vertices, mesh.faces, process=False) for mesh in meshes], motions


def assert_mended(poses, names, motions):
    placed = [np.array(poses[name]["pose"]) @ motion for name, motion in zip(names, motions, strict=True)]
    assert all(poses[name]["group"] == 0 for name in names)
    assert all(pose_error(each, placed[0])[0] < 1 for each in placed)


def test_every_format_goes_together_and_copies_and_unknown_files_are_named(tmp_path, egg):
    meshes, motions = egg
    (folder := tmp_path / "egg").mkdir()
    for name, index in (("a.obj", 0), ("b.glb", 1), ("d.stl", 0)):
        meshes[index].export(folder / name)
    points = trimesh.sample.sample_surface(meshes[2], 3000, seed=0)[0]
    PointCloud.from_xyz_points(points.astype(np.float32)).save(folder / "c.pcd")
    np.savetxt(folder / "e.xyz", points)
    (folder / "f.fbx").write_bytes(b"Kaydara")
    (folder / "a.mtl").write_text("")

    poses, report = assemble(folder, "--samples", "20000")
    assert_mended(poses, ["a.obj", "b.glb", "c.pcd"], motions)
    assert list(report["skipped"]) == ["f.fbx"]
    assert "copy of a.obj" in report["notes"]["d.stl"] and "copy of c.pcd" in report["notes"]["e.xyz"]
    faces = read_shape(tmp_path / "out" / "egg" / "assembled.ply").faces
    assert len(faces) == 2 * len(meshes[0].faces) + len(meshes[1].faces)


def test_a_files_objects_are_pieces_unless_they_are_patches_of_one(tmp_path, egg):
    meshes, motions = egg
    (folder := tmp_path / "egg").mkdir()
    trimesh.Scene({"left": meshes[0], "middle": meshes[1]}).export(folder / "two.obj")
    faces_up = meshes[2].face_normals[:, 2] > 0
    trimesh.Scene(meshes[2].submesh([faces_up, ~faces_up])).export(folder / "right.glb")
    poses, _ = assemble(folder, "--samples", "15000")
    assert_mended(poses, ["two.obj:left", "two.obj:middle", "right.glb"], motions)


@pytest.mark.parametrize("flipped_share", [0.0, 0.3, 0.5, 1.0])
def test_faces_of_mixed_winding_give_outward_normals(egg, flipped_share):
    mesh, rng = egg[0][1], np.random.default_rng(0)
    faces = np.where(rng.random((len(mesh.faces), 1)) < flipped_share, mesh.faces[:, ::-1], mesh.faces)
    soup = Fragment("a", mesh.vertices[faces].reshape(-1, 3), faces=np.arange(faces.size).reshape(-1, 3))
    points, normals, _ = soup.sample(2000, rng)
    nearest = cKDTree(mesh.triangles_center).query(points)[1]
    assert np.mean((normals * mesh.face_normals[nearest]).sum(1) > 0) > 0.98


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("{folder}/missing --out {out}", "is not a folder"),
        ("{folder}/.. --out {out}", "holds no .ply"),
        ("{folder} --out {out} --max-pieces 2", "more than max_pieces"),
        ("{folder} --out {out} --min-confidence 2", "min_confidence"),
        ("{folder} --out {folder}/..", "would pass for pieces"),
        ("{folder} {folder} --out {out}", "overwrite each other"),
        ("{folder} --out {out} --pins {folder}/piece_0.ply", "piece_0.ply"),
        ("{folder} --out {out} --denoiser {folder}/missing", "cannot read the model"),
        ("{folder} --out {out} --forbid piece_0.ply lid.ply", "lid.ply"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(folder, capsys, words, cause):
    out = folder.parent / "out"
    assert main(["assemble", *words.format(folder=folder, out=out).split()]) != 0
    assert cause in capsys.readouterr().err and not out.exists()


def test_fresh_samples_are_no_change_but_a_shift_a_turn_or_a_newcomer_is(puzzle):
    points = puzzle.clouds[0][0]
    before = [Fragment("1", points[::2])]

    def changed(*now):
        return have_changed(before, now, distance=0.02, spacing=0.03)

    assert not changed(Fragment("1", points[1::2]))
    assert changed(Fragment("1", points + np.array([0.06, 0, 0])))
    assert changed(Fragment("1", points @ rotation_about_z(1.0)))
    assert changed(before[0], Fragment("2", points))
