import numpy as np
import pytest
import trimesh
from PIL import Image

from ff_ros import InputError
from ff_ros.io.files.owned import LEDGER, check_replaceable, write_json, writing_folder
from ff_ros.io.files.shapes import read_mesh, read_shape, read_shapes
from ff_ros.io.fragments import piece_files, read_fragments

UTM = np.array([500_000.0, 4_000_000.0, 100.0])
HOUSE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0.5, 2, 0]]) * 0.001 + UTM
XYZ = "".join(f"property double {axis}\n" for axis in "xyz")


def ply(path, elements, body, form="binary_little_endian"):
    path.write_bytes(f"ply\nformat {form} 1.0\ncomment caf\xe9\n{elements}end_header\n".encode("cp1252") + body)
    return path


@pytest.mark.parametrize("suffix", ["ply", "obj", "stl", "glb", "off"])
def test_meshes_are_read_in_every_format(tmp_path, suffix):
    trimesh.creation.box((1, 2, 3)).export(tmp_path / f"box.{suffix}")
    assert read_mesh(tmp_path / f"box.{suffix}").area() == pytest.approx(22)


def test_a_binary_ply_of_quads_and_triangles_keeps_its_precision(tmp_path):
    faces = b"\4" + np.int32([0, 1, 2, 3]).tobytes() + b"\3" + np.int32([3, 2, 4]).tobytes()
    elements = f"element vertex 5\n{XYZ}element face 2\nproperty list uchar int vertex_indices\n"
    mesh = read_mesh(ply(tmp_path / "mixed.ply", elements, HOUSE.tobytes() + faces))
    assert np.array_equal(mesh.vertices, HOUSE)
    assert mesh.area() == pytest.approx(1.5e-6, rel=1e-3)
    with pytest.raises(InputError, match="cannot read"):
        read_shape(ply(tmp_path / "cut.ply", elements, HOUSE.tobytes() + faces[:-6]))


def test_a_ply_as_pcl_writes_it_gives_its_rows_and_viewpoint(tmp_path):
    camera = "".join(f"property float view_p{axis}\n" for axis in "xyz")
    camera += "property int viewportx\nproperty int viewporty\n"
    body = HOUSE[:4].tobytes() + np.float32([1, 2, 3]).tobytes() + np.int32([2, 2]).tobytes()
    shape = read_shape(
        ply(tmp_path / "a.ply", f"element vertex 4\n{XYZ}element face 0\nelement camera 1\n{camera}", body)
    )
    assert (shape.rows, shape.viewpoint, shape.points.tolist()) == (2, (1, 2, 3), HOUSE[:4].tolist())


def test_a_text_ply_that_is_cut_off_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        read_shape(ply(tmp_path / "a.ply", f"element vertex 3\n{XYZ}", b"1 2 3\n4 5 6\n", "ascii"))


@pytest.mark.parametrize(
    "header",
    [
        "# .PCD v.5\nVERSION .5\nFIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 5\nHEIGHT 1\nPOINTS 5",
        "# caf\xe9\r\nFIELDS x y z\r\nSIZE 8 8 8\r\nTYPE F F F\r\nPOINTS 5\r",
    ],
)
def test_old_pcd_files_are_read(tmp_path, header):
    rows = "".join("\t".join(map(str, point)) + " \n" for point in HOUSE.tolist())
    (tmp_path / "old.pcd").write_text(f"{header}\nDATA ascii\n{rows}", "cp1252")
    assert np.array_equal(read_shape(tmp_path / "old.pcd").points, HOUSE)


@pytest.mark.parametrize(
    "text", ["1.5 2 3 255 0 9 0 0 1\n", "\ufeffX,Y,Z\r\n1.5, 2, 3,0,0,1,255,0,9\r\n", "1\n1,5;2;3;77;255;0;9;0;0;1"]
)
def test_xyz_files_as_people_save_them(tmp_path, text):
    (tmp_path / "scan.xyz").write_text(text)
    shape = read_shape(tmp_path / "scan.xyz")
    assert np.hstack([shape.points, shape.colors, shape.normals]).tolist() == [[1.5, 2, 3, 255, 0, 9, 0, 0, 1]]


def test_a_spreadsheets_xyz_keeps_its_quoted_cells_its_order_of_columns_and_its_failed_rows(tmp_path):
    (tmp_path / "scan.xyz").write_text('"x","z","y"\n"1","3","2"\n#N/A,6,#DIV/0!\n# a comment\n')
    np.testing.assert_array_equal(read_shape(tmp_path / "scan.xyz").points, [[1, 2, 3], [np.nan, np.nan, 6]])


@pytest.mark.parametrize(
    ("name", "title", "row"),
    [
        ("a.xyz", "", "{x} {y} {z} 9 8 7"),
        ("a.xyz", "", "{x_comma} {y_comma} {z_comma} 9 8 7"),
        ("a.xyz", "", "{index}\t{x}\t{y}\t{z}\t9\t8\t7"),
        ("a.xyz", "Scan of 3 May;;\n;;;\n", ";{x_comma};{y_comma};;{z_comma};9;8;7;"),
        ("a.csv", ",x,y,z,r,g,b\n", '{index},"{x_comma}","{y_comma}","{z_comma}",9,8,7'),
        ("a.txt", "\tX (m)\tY (m)\tZ (m)\n", "{index}\t{x}\t{y}\t{z}\t9\t8\t7"),
        ("a.asc", "//X Y Z R G B Intensity\n", "{x} {y} {z} 9 8 7 100"),
        ("a.pts", "3\n", "{x} {y} {z} -1200 9 8 7"),
    ],
)
def test_a_text_cloud_gives_the_same_however_it_was_saved(tmp_path, name, title, row):
    rows = []
    for index, point in enumerate(HOUSE[:3].tolist()):
        cells = dict(zip("xyz", map(str, point), strict=True))
        rows.append(row.format(index=index, **cells, **{f"{k}_comma": v.replace(".", ",") for k, v in cells.items()}))
    (tmp_path / name).write_text(title + "\n".join(rows))
    shape = read_shape(tmp_path / name)
    assert (shape.points.tolist(), shape.colors.tolist()) == (HOUSE[:3].tolist(), [[9, 8, 7]] * 3)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xyz", "0,1234,0,5678,1,25\n", "decimal points"),
        ("a.xyz", "1 2 3\n4 5\n", "same number"),
        ("a.xyz", "x y z\nn/a 2 3\n4 5 6\n", "'n/a'"),
        ("a.pts", "3\n1 2 3\n", "cut off"),
        ("a.txt", "Scanned on Monday\n", "no lines of x"),
        ("a.gltf", '{"extensionsRequired": ["KHR_draco_mesh_compression"]}', "without compression"),
    ],
)
def test_a_file_that_cannot_be_read_rightly_names_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_shape(tmp_path / name)


@pytest.mark.parametrize(
    ("kind", "prefix", "values"),
    [
        ("float", "", "255 51 0"),
        ("float", "", "1 0.2 0"),
        ("uchar", "diffuse_", "255 51 0"),
        ("ushort", "", "65535 13107 0"),
    ],
)
def test_a_plys_colours_in_any_spelling_and_range(tmp_path, kind, prefix, values):
    colors = "".join(f"property {kind} {prefix}{name}\n" for name in ("red", "green", "blue"))
    path = ply(tmp_path / "a.ply", f"element vertex 2\n{XYZ}{colors}", f"1 2 3 {values}\n".encode() * 2, "ascii")
    assert read_shape(path).colors.tolist() == [[255, 51, 0]] * 2


@pytest.mark.parametrize("suffix", ["ply", "stl"])
def test_shells_that_stand_apart_are_pieces_and_cavities_specks_and_touching_parts_are_not(tmp_path, suffix):
    def box(side, x):
        return trimesh.creation.box([side] * 3).apply_translation((x, 0, 0))

    cavity = box(0.5, 0)
    cavity.invert()
    tray = [box(1, 0), cavity, box(0.01, 0.6), box(1, 3), box(1, 4.001)]
    trimesh.util.concatenate(tray).export(tmp_path / f"tray.{suffix}")
    (tmp_path / "notes.txt").write_text("found in 1987")
    pieces, _ = read_fragments(tmp_path)
    assert {piece.name: len(piece.faces) for piece in pieces} == {f"tray.{suffix}:1": 36, f"tray.{suffix}:2": 24}
    assert piece_files(tmp_path) == [tmp_path / f"tray.{suffix}"]
    box(1, 0).export(tmp_path / "whole.ply")
    assert ["2 shells" in piece.note for piece in read_fragments(tmp_path)[0]] == [True, False]


def test_an_obj_gives_its_objects_whatever_their_materials_and_comments(tmp_path):
    (tmp_path / "a.mtl").write_text("newmtl red\nKd 1 0 0\nnewmtl blue\nKd 0 0 1\n")
    vertices = "".join(f"v {x} {y} {z}\n" for x, y, z in HOUSE.tolist())
    faces = "o wall\nusemtl red\nf 1 2 3\nusemtl blue\nf 1 3 4\no wall_2\nusemtl red\nf 4 3 5\n"
    (tmp_path / "a.obj").write_text(f"# cr\xe9\xe9 par Andr\xe9\nmtllib a.mtl\n{vertices}{faces}", "cp1252")
    shapes = read_shapes(tmp_path / "a.obj")
    assert {name: len(shape.faces) for name, shape in shapes.items()} == {"wall": 2, "wall_2": 1}
    assert shapes["wall_2"].colors.tolist() == [[255, 0, 0]] * 3
    assert read_mesh(tmp_path / "a.obj").area() == pytest.approx(1.5e-6, rel=1e-3)


@pytest.mark.parametrize("faces", ["", "vt 0 0\rf 1/1 2/1 3/1\r"])
def test_an_obj_keeps_a_first_vertex_that_follows_a_byte_order_mark(tmp_path, faces):
    (tmp_path / "a.obj").write_text(f"v 1 0 0\rv 0 1 0\rv 0 0 1\r{faces}", "utf-8-sig")
    shape = read_shape(tmp_path / "a.obj")
    assert (shape.points.tolist(), shape.colors) == (np.eye(3).tolist(), None)


def test_a_glb_gives_its_objects_where_it_places_them(tmp_path):
    scene = trimesh.Scene()
    for name, x in ("left", -2), ("right", 2):
        scene.add_geometry(
            trimesh.creation.box(), name, transform=trimesh.transformations.translation_matrix((x, 0, 0))
        )
    scene.export(tmp_path / "two.glb")
    assert {name: shape.points[:, 0].mean() for name, shape in read_shapes(tmp_path / "two.glb").items()} == {
        "left": -2,
        "right": 2,
    }


def test_face_colours_and_textures_reach_the_vertices(tmp_path):
    Image.new("RGB", (8, 8), (10, 200, 30)).save(tmp_path / "skin.png")
    start = f"element vertex 3\n{XYZ}element face 2\nproperty list uchar int vertex_indices\n"
    triangle = b"0 0 0\n1 0 0\n0 1 0\n"
    colours = "".join(f"property uchar {name}\n" for name in ("red", "green", "blue"))
    painted = ply(tmp_path / "a.ply", start + colours, triangle + b"3 0 1 2 10 200 30\n" * 2, "ascii")
    textured = f"comment TextureFile skin.png\n{start}property list uchar float texcoord\n"
    for path in painted, ply(tmp_path / "b.ply", textured, triangle + b"3 0 1 2 6 0 0 1 0 0 1\n" * 2, "ascii"):
        assert read_shape(path).colors.tolist() == [[10, 200, 30]] * 3


def write(folder, **files):
    with writing_folder(folder, "test") as draft:
        for name, text in files.items():
            (draft / name).write_text(text)
    return {path.name: path.read_text() for path in folder.glob("[!.]*")}


def test_only_files_that_we_wrote_and_nobody_changed_are_replaced_or_removed(tmp_path):
    write(tmp_path, kept="1", stale="1", edited="1")
    (tmp_path / "edited").write_text("theirs")
    (tmp_path / "foreign").write_text("theirs")
    after = {"kept": "2", "edited": "theirs", "foreign": "theirs"}
    assert write(tmp_path, kept="2") == after
    for name in "edited", "foreign":
        with pytest.raises(InputError, match=f"overwrite .*{name}"):
            write(tmp_path, kept="3", **{name: "3"})
    assert {path.name: path.read_text() for path in tmp_path.glob("[!.]*")} == after


def test_a_single_file_is_replaced_only_while_it_is_as_we_left_it(tmp_path):
    for number in (1, 2):
        check_replaceable(tmp_path / "a.json")
        write_json(tmp_path / "a.json", number)
    (tmp_path / "a.json").write_text("theirs")
    for attempt in (check_replaceable, lambda path: write_json(path, 3)):
        with pytest.raises(InputError, match="overwrite"):
            attempt(tmp_path / "a.json")


@pytest.mark.parametrize("text", ["{", "[]", '{"test": 3}', '{"test": {"a": 3}}', "[" * 9999])
def test_a_damaged_ledger_is_named_and_nothing_is_replaced(tmp_path, text):
    write(tmp_path, a="1")
    (tmp_path / LEDGER).write_text(text)
    with pytest.raises(InputError, match="damaged"):
        write(tmp_path, a="2")
    assert (tmp_path / "a").read_text() == "1"
