import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from helpers import depth_only
from PIL import Image
from pypcd4 import Encoding, PointCloud

from ff_ros import InputError, read_frame
from ff_ros.cli.main import main
from ff_ros.cli.options.settings_file import read_settings_file
from ff_ros.io.files.frames import write_frame
from ff_ros.io.files.shapes import read_shape, write_ply
from ff_ros.io.ros.clouds import table_of
from ff_ros.runtime.atomic import replacing
from ff_ros.settings import NodeSettings


@pytest.fixture
def folder(tmp_path, frame):
    write_frame(tmp_path / "my frame é", frame)
    return tmp_path / "my frame é"


def test_complete_writes_shapes_in_the_sensor_frame_and_clears_its_old_ones(folder, frame, scene, tmp_path):
    out = tmp_path / "out" / folder.name
    assert (
        main(["complete", f"{folder}/", "--out", str(out.parent), "--use-labels", "--samples", "1", "--sequence"]) == 0
    )
    listing = json.loads((out / "objects.json").read_text())
    assert listing["settings"]["samples"] == 1
    for entry, placed in zip(listing["objects"], scene.objects, strict=True):
        mesh = trimesh.load(out / f"object_{entry['id']}.ply")
        assert mesh.is_volume
        assert trimesh.load(out / entry["samples"][0]).is_volume
        assert np.allclose(
            mesh.apply_transform(frame.world_from_sensor).bounds.mean(0), placed.world_from_shape[:3, 3], atol=0.02
        )
        assert read_shape(out / entry["cloud"]).normals is not None
    assert np.array_equal(Image.open(out / "labels.png"), frame.labels)
    assert len(Image.open(out / "picture.png").getcolors(10**6)) > 100

    (out / "object_99.ply").write_text("the user's own")
    assert main(["complete", str(folder), "--out", str(out.parent), "--max-objects", "1"]) == 0
    assert len(list(out.glob("object_*.ply"))) == 2
    assert not list(out.glob("sample_*"))


def test_a_bad_input_is_named_and_the_rest_are_done(frame, tmp_path, capsys):
    write_ply(tmp_path / "cloud.PLY", table_of({"x y z": frame.points[::2, ::2].reshape(-1, 3)}))
    (tmp_path / "broken.pcd").write_text("nonsense")
    assert main(["complete", str(tmp_path / "broken.pcd"), str(tmp_path / "cloud.PLY"), "--out", str(tmp_path)]) == 1
    assert "broken.pcd" in capsys.readouterr().err
    assert len(json.loads((tmp_path / "cloud" / "objects.json").read_text())["objects"]) >= 5


def test_results_never_overwrite_inputs_or_each_other(folder, tmp_path, capsys):
    assert main(["complete", str(folder), "--out", str(tmp_path)]) == 2
    assert main(["complete", "a/x.pcd", "b/x.ply", "--out", str(tmp_path)]) == 2
    assert capsys.readouterr().err.count("would overwrite") == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_camera_file_saved_on_windows_reads_the_same(folder, frame, encoding):
    (folder / "camera.json").write_text((folder / "camera.json").read_text().replace(",", ",\r\n"), encoding)
    assert read_frame(folder).camera == frame.camera


def test_faulty_frame_folders_name_their_cause(folder, frame):
    write_frame(folder / "bare", depth_only(frame))
    with pytest.raises(InputError, match=r"no labels\.png"):
        read_frame(folder / "bare", use_labels=True)
    Image.new("L", (640, 480)).save(folder / "depth.png")
    with pytest.raises(InputError, match="16-bit"):
        read_frame(folder)
    (folder / "camera.json").write_text('{"width": 640}')
    with pytest.raises(InputError, match="height"):
        read_frame(folder)


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"world_T_cam": 1}', "did you mean 'world_T_camera'"), ('{"fx": 1, "fx": 2}', "twice"), ("[" * 99999, "JSON")],
    ids=["misspelt", "repeated", "deep"],
)
def test_nothing_in_a_camera_file_is_ignored(folder, text, cause):
    (folder / "camera.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_frame(folder)


def test_simulated_frames_never_replace_a_users(tmp_path, capsys):
    (tmp_path / "scene_000").mkdir()
    (tmp_path / "scene_000" / "depth.png").write_text("theirs")
    assert main(["bench", "accuracy", "--scenes", "1", "--save", str(tmp_path)]) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert [path.read_text() for path in (tmp_path / "scene_000").iterdir()] == ["theirs"]


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_an_organised_pcd_keeps_its_pixels(frame, tmp_path, encoding):
    small = replace(frame.decimated(8), color=None)
    cloud = PointCloud.from_xyz_points(small.points.reshape(-1, 3))
    cloud.metadata.height, cloud.metadata.width = small.depth.shape
    cloud.save(tmp_path / "cloud.pcd", encoding)
    assert np.allclose(read_frame(tmp_path / "cloud.pcd").depth, small.depth, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "fewest"), [("milk_cartoon_all_small_clorox", 3), ("table_scene_mug_stereo_textured", 1)]
)
def test_real_clouds_are_completed(pipeline, shared_data, name, fewest):
    result = pipeline.complete(read_frame(shared_data / "clouds" / f"{name}.pcd"))
    assert len(result.objects) >= fewest
    assert result.support is not None


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "file") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


@pytest.mark.parametrize(
    "text",
    [
        "max_range: 2\nspacing: 4e-3\nprompt:",
        "\ufeff# mine\r\nmax_range: '2.0'\r\nspacing: .004\r\n",
        "/**:\n  ros__parameters:\n    use_sim_time: true\n    max_range: 2\n    spacing: 0.004",
        "/completion:\n  ros__parameters: {max_range: 2}\n/**:\n  ros__parameters: {max_range: 3, spacing: 0.004}",
        "robot:\n  completion:\n    ros__parameters: {max_range: 2, spacing: 0.004}\nother:\n  ros__parameters: {a: 1}",
    ],
)
def test_settings_files_as_people_type_them(tmp_path, text):
    (tmp_path / "settings.yaml").write_text(text)
    assert NodeSettings.checked(read_settings_file(tmp_path / "settings.yaml", "completion")) == NodeSettings(
        max_range=2, spacing=0.004
    )


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"max_rnage": 2}, "did you mean 'max_range'"),
        ({"spacing": 3}, "spacing: .* got 3"),
        ({"workspace": [0, 0, 0, 1, 1]}, "workspace: needs three minima"),
        ({"exclude": ["hand 0.1"]}, "exclude: each needs a frame"),
        ({"moveit": "objects"}, "moveit needs target_frame"),
    ],
)
def test_bad_settings_are_named(values, cause):
    with pytest.raises(InputError, match=cause):
        NodeSettings.checked(values)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: " + "[" * 2000, "not valid YAML"),
        ("a: &loop {b: *loop}", "nested"),
        ("/**:\n  ros__parameters: {seed: 1}\n  max_range: 2", "outside any ros__parameters"),
    ],
    ids=["deep", "endless", "misplaced"],
)
def test_bad_settings_files_are_named(tmp_path, text, cause):
    (tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_settings_file(tmp_path / "settings.yaml", "completion")


def test_a_prompt_that_looks_like_a_date_is_text(tmp_path):
    (tmp_path / "settings.yaml").write_text("prompt: 2027-13-45")
    assert read_settings_file(tmp_path / "settings.yaml", "completion") == {"prompt": "2027-13-45"}
