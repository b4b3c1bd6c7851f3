import json
import shutil

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ff_ros import InputError
from ff_ros.bench.papers.breaking_bad import four_errors, scrambled, table_row
from ff_ros.cli.main import main
from ff_ros.geometry.mesh import mesh_of_field
from ff_ros.geometry.transforms import apply, rigid, rotation_about_z, shift
from ff_ros.io.datasets.breaking_bad import read_split
from ff_ros.io.files.shapes import read_mesh
from ff_ros.simulation.fractures.scans import Puzzle
from ff_ros.training.assembly.folders import FractureFolders

LISTS = {
    "everyday.train": ["everyday/Bottle/1"],
    "everyday.val": ["everyday/Bottle/10", "everyday/Bowl/absent"],
    "artifact.train": ["artifact/39084_sf"],
    "artifact.val": ["artifact/39085_sf"],
}


def write_fracture(folder):
    """An egg of length 1, in two pieces with a wavy break."""
    x, y, z = np.mgrid[-1:1:28j, -1:1:28j, -1:1:28j]
    egg = 0.9 - np.sqrt(x**2 + (1.4 * y) ** 2 + (1.15 * z) ** 2)
    crack = x - 0.2 + 0.12 * np.sin(5 * y + 1) * np.cos(4 * z + 2) + 0.3 * y * z + 0.2 * z
    folder.mkdir(parents=True)
    for index, side in enumerate((crack, -crack)):
        mesh = mesh_of_field(np.minimum(egg, side))
        lines = [f"v {a} {b} {c}" for a, b, c in mesh.vertices / 24] + [f"f {a} {b} {c}" for a, b, c in mesh.faces + 1]
        (folder / f"piece_{index}.obj").write_text("\n".join(lines))


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "breaking_bad"
    (root / "data_split").mkdir(parents=True)
    for name, objects in LISTS.items():
        (root / "data_split" / f"{name}.txt").write_text("\n".join(objects) + "\n")
        write_fracture(root / objects[0] / "fractured_0")
    write_fracture(root / "everyday/Bottle/10/mode_1")
    for name, count in ("mode_0", 1), ("fractured_1", 21):  # outside the benchmark
        (root / "everyday/Bottle/10" / name).mkdir()
        for index in range(count):
            (root / "everyday/Bottle/10" / name / f"piece_{index}.obj").touch()
    return root


def names_of(fractures):
    return ["/".join(files[0].parts[-3:-1]) for files in fractures]


def test_a_split_has_its_listed_objects_fractures_of_2_to_20_pieces(root):
    subsets = read_split(root, "val")
    assert names_of(subsets["everyday"].fractures) == ["10/fractured_0", "10/mode_1"]
    assert names_of(subsets["artifact"].fractures) == ["39085_sf/fractured_0"]
    assert (subsets["everyday"].absent_objects, subsets["artifact"].absent_objects) == (1, 0)
    assert names_of(read_split(root / "everyday/Bottle/10/mode_1", "val")["everyday"].fractures) == ["10/mode_1"]


@pytest.mark.parametrize("lists_in_root", [False, True])
def test_training_keeps_to_the_training_split_from_any_folder(root, lists_in_root):
    for path in list((root / "data_split").iterdir()) if lists_in_root else ():
        shutil.move(path, root)
    (root.parent / "link").symlink_to(root / "everyday")
    assert names_of(FractureFolders(root).fractures) == ["39084_sf/fractured_0", "1/fractured_0"]
    for folder in root / "everyday", root / "everyday/Bottle", root.parent / "link":
        assert names_of(FractureFolders(folder).fractures) == ["1/fractured_0"]
    with pytest.raises(InputError, match=r"listed in .*train\.txt"):
        FractureFolders(root / "everyday/Bottle/10")


def test_training_does_not_reuse_examples_of_other_fractures(root, tmp_path):
    for subset in "everyday", "artifact":
        options = ["--puzzles", "1", "--steps", "1", "--examples", str(tmp_path / "kept"), "--overwrite"]
        command = ["train", "assembly", "breaks", "--fractures", str(root / subset), "--out", str(tmp_path / "model")]
        assert main([*command, *options]) == 0
    assert len(list((tmp_path / "kept").rglob("*.safetensors"))) == 2


def test_training_passes_over_a_damaged_fracture(root, capsys):
    (root / "artifact/39084_sf/fractured_0/piece_1.obj").write_text("")
    source, rng = FractureFolders(root), np.random.default_rng(0)
    assert [len(source(rng, 20, 500)[0]) for _ in range(4)] == [2] * 4
    assert "39084_sf" in capsys.readouterr().err
    with pytest.raises(InputError, match="no usable fracture"):
        FractureFolders(root / "artifact")(rng, 20, 500)


def test_scrambling_hides_every_pose_and_keeps_the_objects_size(root):
    meshes = [read_mesh(path) for path in read_split(root, "val")["artifact"].fractures[0]]
    puzzle = scrambled(meshes, np.random.default_rng(0))
    for points, normals in puzzle.clouds:
        assert points.shape == (1000, 3) and normals is None
        assert points.mean(0) == pytest.approx(0, abs=1e-9)
    centres = [mesh.sample(5000)[0].mean(0) for mesh in meshes]
    apart, was_apart = puzzle.poses[0, :3, 3] - puzzle.poses[1, :3, 3], centres[0] - centres[1]
    assert np.linalg.norm(apart) == pytest.approx(np.linalg.norm(was_apart), abs=0.02)
    assert abs(apart @ was_apart) < 0.95 * (was_apart @ was_apart)  # the object is no longer upright


def rods(small_piece_pose):
    """A long piece, and a short one far from it. Each is two points on z."""
    clouds = [(np.array([(0, 0, half), (0, 0, -half)]), None) for half in (0.5, 0.2)]
    return Puzzle(clouds, np.array([np.eye(4), small_piece_pose]), np.zeros(2, int))


@pytest.mark.parametrize(("offset", "accuracy"), [(0.07, 100), (0.072, 50)])
def test_a_moved_piece_has_the_benchmarks_errors_in_any_frame(offset, accuracy):
    frame = rigid(Rotation.random(random_state=0).as_matrix(), (1, 2, 3))
    errors = four_errors(rods(shift(5, 0, 0)), frame @ np.array([np.eye(4), shift(5 + offset, 0, 0)]))
    expected = {"rmse_t_x100": 100 * offset / 3**0.5 / 2, "pa_percent": accuracy, "cd_x1000": 1000 * offset**2}
    assert errors == pytest.approx({"rmse_r_deg": 0} | expected, abs=1e-6)


def test_rotations_are_compared_as_intrinsic_xyz_angles_that_wrap():
    def pose(degrees):
        tilt = Rotation.from_rotvec((0.7, 0, 0)) * Rotation.from_rotvec((0, 0.4, 0))
        return rigid(tilt.as_matrix() @ rotation_about_z(np.radians(degrees)), (5, 0, 0))

    puzzle = rods(pose(170))
    assert apply(pose(-160), puzzle.clouds[1][0]) == pytest.approx(apply(pose(170), puzzle.clouds[1][0]))
    errors = four_errors(puzzle, np.array([np.eye(4), pose(-160)]))
    expected = {"rmse_r_deg": 30 / 3**0.5 / 2, "rmse_t_x100": 0, "pa_percent": 100, "cd_x1000": 0}
    assert errors == pytest.approx(expected, abs=1e-6)


def test_a_refused_fracture_counts_against_the_solver_and_an_unreadable_one_is_counted(root):
    def refuse(_puzzle):
        raise InputError("too hard")

    fractures = read_split(root, "val")["everyday"].fractures
    fractures[0][1].write_text("")
    row = table_row(fractures, refuse, 0)
    assert (row["count"], row["refused"], row["unreadable"], row["pa_percent"]) == (1, 1, 1, 50)


def test_the_command_gives_a_row_for_each_subset(root, tmp_path, capsys):
    assert main(["bench", "assembly", str(root), "--puzzles", "1", "--json", str(tmp_path / "table.json")]) == 0
    rows = json.loads((tmp_path / "table.json").read_text())["assembly"]
    assert list(rows) == ["artifact", "everyday"]
    for row in rows.values():
        assert (row["count"], row["pa_percent"]) == (1, 100)
        assert row["rmse_r_deg"] < 2 and row["rmse_t_x100"] < 0.5 and row["cd_x1000"] < 0.1
    assert "everyday: 1 objects of the split are not on disk" in capsys.readouterr().err


def test_folders_of_one_name_are_assembled_side_by_side(root, tmp_path):
    folders = map(str, sorted(root.glob("everyday/*/*/fractured_0")))
    assert main(["assemble", *folders, "--out", str(tmp_path / "out"), "--samples", "4000"]) == 0
    results = sorted(str(path.parent.relative_to(tmp_path / "out")) for path in tmp_path.rglob("poses.json"))
    assert results == ["1/fractured_0", "10/fractured_0"]
