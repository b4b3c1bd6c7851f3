"""Meshes and clouds on disk. trimesh reads most formats, and pypcd4 reads PCD."""

import io
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ff_ros.errors import InputError
from ff_ros.geometry.mesh import Mesh
from ff_ros.io.files.text_clouds import COLOR_NAMES, TEXT_SUFFIXES, as_rgb, named_triple, read_text_cloud
from ff_ros.io.ros.clouds import colors_of, normals_of
from ff_ros.limits import check_point_count
from ff_ros.runtime.atomic import replacing

SUFFIXES = (".ply", ".obj", ".stl", ".pcd", ".glb", ".gltf", ".off", ".xyz", ".asc", ".pts")
MAYBE_SUFFIXES = (".txt", ".csv")  # of clouds, but more often of notes
PLY_TYPES = {"f4": "float", "f8": "double", "u1": "uchar", "u2": "ushort", "u4": "uint", "i4": "int"}
HEADER_BYTES = 65_536  # a PLY or PCD header ends within so many
UNPAINTED = (102, 102, 102, 255)  # trimesh's colour for a material that has none
NO_COLOR = 170  # the grey of a part without colour, beside parts that have it


@dataclass(frozen=True)
class ShapeFile:
    points: np.ndarray  # (n, 3) float64, as stored: they may hold NaN
    faces: np.ndarray | None = None  # (m, 3)
    normals: np.ndarray | None = None  # (n, 3)
    colors: np.ndarray | None = None  # (n, 3) uint8 RGB; textures and face colours are sampled at the vertices
    rows: int = 1  # above 1, the points are an image's, row by row
    viewpoint: tuple[float, ...] = ()  # where the file says that the sensor was, if not at the origin


def read_shape(path: Path) -> ShapeFile:
    """All that the file holds, as one shape."""
    return _joined(list(read_shapes(path).values()))


def read_shapes(path: Path) -> dict[str, ShapeFile]:
    """The file's objects by name. OBJ, STL and glTF can hold several, and other formats hold one."""
    readers = {".ply": _read_ply, ".pcd": _read_pcd} | dict.fromkeys(TEXT_SUFFIXES, _read_text)
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES + MAYBE_SUFFIXES:
        raise InputError(f"{path} is not a {', '.join(SUFFIXES + MAYBE_SUFFIXES)} file")
    try:
        if not path.stat().st_size:
            raise InputError("it is empty")
        shapes = {path.stem: readers[suffix](path)} if suffix in readers else _read_scene(path)
    except (InputError, OSError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    except Exception as error:  # the parsers raise whatever a damaged file happens to trip
        raise InputError(f"cannot read {path}: it is damaged, or no {suffix[1:].upper()} file ({error})") from error
    check_point_count(sum(len(shape.points) for shape in shapes.values()))
    for shape in shapes.values():
        if shape.faces is not None and not 0 <= shape.faces.min() <= shape.faces.max() < len(shape.points):
            raise InputError(f"cannot read {path}: its faces name vertices that it does not have")
    return shapes


def read_mesh(path: Path) -> Mesh:
    shape = read_shape(path)
    if shape.faces is None or not np.isfinite(shape.points).all():
        raise InputError(f"{path} is not a mesh with finite vertices")
    mesh = Mesh(shape.points, shape.faces)
    if not mesh.area() > 0:
        raise InputError(f"{path} has no surface")
    return mesh


def write_ply(path: Path, vertices: np.ndarray, faces: np.ndarray | None = None) -> None:
    """`vertices` is a structured array, and each of its fields becomes a property."""
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"]
    header += [f"property {PLY_TYPES[vertices.dtype[name].str[1:]]} {name}" for name in vertices.dtype.names or ()]
    triangles = np.zeros(0 if faces is None else len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    if faces is not None:
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
        triangles["count"] = 3
        triangles["corners"] = faces
    with replacing(path) as draft:
        draft.write_bytes("\n".join([*header, "end_header\n"]).encode() + vertices.tobytes() + triangles.tobytes())


def _header_and_body(path: Path, last_line: str, point_count: str) -> tuple[str, bytes]:
    """A PLY's or PCD's header without its comments, and the rest, which is read only if its size is allowed."""
    with path.open("rb") as file:
        start = file.read(HEADER_BYTES)
        end = re.search(rf"^{last_line}.*\n".encode(), start, re.MULTILINE)
        if end is None:
            raise InputError(f"its header has no {last_line} line")
        lines = [line.strip() for line in start[: end.end()].decode("utf-8-sig", "replace").splitlines()]
        header = "".join(f"{line}\n" for line in lines if line and not re.match("#|comment (?!TextureFile)", line))
        if declared := re.search(rf"^{point_count}\s+(\d+)", header, re.MULTILINE):
            check_point_count(int(declared[1]))
        return header, start[end.end() :] + file.read()


def _read_pcd(path: Path) -> ShapeFile:
    from pypcd4 import PointCloud

    header, body = _header_and_body(path, "DATA", "POINTS")
    # Earlier versions differ from 0.7 only in the lines that they leave out.
    entries = dict(line.split(maxsplit=1) for line in header.splitlines() if not line.startswith("VERSION"))
    entries = {"COUNT": "1 " * len(entries["FIELDS"].split()), "WIDTH": entries.get("POINTS", "0")} | entries
    if entries["DATA"] == "ascii":
        body = re.sub(rb"[ \t]+", b" ", body).replace(b" \r", b"\r").replace(b" \n", b"\n").strip()
    header = "".join(f"{key} {value}\n" for key, value in entries.items())
    cloud = PointCloud.from_fileobj(io.BytesIO(header.encode() + body))  # type: ignore[arg-type]
    table, about = np.atleast_1d(cloud.pc_data), cloud.metadata
    if len(table) != about.points:
        raise InputError(f"it has {len(table)} points, but its header says {about.points}")
    shape = ShapeFile(
        points=np.stack([table[axis] for axis in "xyz"], axis=1, dtype=float),
        normals=normals_of(table),
        colors=colors_of(table),
    )
    return _with_sensor(shape, about.width, about.height, about.viewpoint[:3])


def _read_ply(path: Path) -> ShapeFile:
    import trimesh

    header, body = _header_and_body(path, "end_header", "element vertex")
    header = re.sub(r"element \w+ 0\n(?!property)", "", header)  # PCL declares faces with no properties
    content = header.encode() + body
    try:  # the loader alone, since trimesh's clouds drop their normals
        textures = trimesh.resolvers.FilePathResolver(str(path))
        loaded = trimesh.exchange.ply.load_ply(io.BytesIO(content), textures, fix_texture=False)
    except ValueError:
        if "format binary" not in header or "property list" not in header:
            raise
        loaded = _load_mixed_polygons(content)
    if "vertices" not in loaded:
        return ShapeFile(np.zeros((0, 3)))
    elements = loaded.pop("metadata", {}).get("_ply_raw", {})
    if "vertex" in elements and len(loaded["vertices"]) != elements["vertex"]["length"]:
        raise InputError(f"it is cut off after {len(loaded['vertices'])} of {elements['vertex']['length']} points")
    normals = loaded.pop("vertex_normals", None)
    if "vertex" in elements:  # trimesh knows one spelling, and takes floats to end at 1
        columns = {name: elements["vertex"]["data"][name] for name in elements["vertex"]["properties"]}
        if (colors := named_triple(columns, COLOR_NAMES)) is not None:
            loaded["vertex_colors"] = as_rgb(colors)
    if loaded.get("faces") is not None and len(loaded["faces"]):
        loaded["faces"] = trimesh.geometry.triangulate_quads(loaded["faces"])
        if loaded.get("vertex_colors") is not None:
            loaded.pop("face_colors", None)
            loaded.pop("visual", None)
        return replace(_shape_of(trimesh.Trimesh(**loaded, process=False)), normals=normals)
    cloud = trimesh.PointCloud(loaded["vertices"], loaded.get("vertex_colors"))
    shape = replace(_shape_of(cloud), normals=normals)
    if "viewportx" not in elements.get("camera", {}).get("properties", ()):
        return shape
    names = ("viewportx", "viewporty", "view_px", "view_py", "view_pz")  # PCL's record of the sensor
    width, height, *viewpoint = (np.ravel(elements["camera"]["data"][name])[0].item() for name in names)
    return _with_sensor(shape, width, height, viewpoint)


def _load_mixed_polygons(content: bytes) -> dict[str, Any]:
    """A binary PLY whose faces differ in their number of corners, which trimesh cannot read."""
    from meshio.ply._ply import read_buffer

    mesh = read_buffer(io.BytesIO(content))
    loaded = {"vertices": mesh.points, "faces": [face for block in mesh.cells for face in block.data.tolist()]}
    if (colors := named_triple(mesh.point_data, COLOR_NAMES)) is not None:
        loaded["vertex_colors"] = as_rgb(colors.view(np.uint8) if colors.dtype == np.int8 else colors)
    return loaded


def _read_text(path: Path) -> ShapeFile:
    points, normals, colors = read_text_cloud(path)
    return ShapeFile(points, None, normals, colors)


def check_uncompressed(path: Path) -> None:
    """Refuse a glTF file whose vertices need a decoder. trimesh would give zeros in their place."""
    if path.suffix.lower() in (".glb", ".gltf"):
        required = rb'"extensionsRequired"\s*:\s*\[[^]]*"(\w+_(draco_mesh|meshopt)_compression)"'
        if found := re.search(required, path.read_bytes()):
            raise InputError(f"its mesh is compressed ({found[1].decode()}); export it without compression")


def _read_scene(path: Path) -> dict[str, ShapeFile]:
    """Each object where the scene places it. trimesh splits an object by material, so those parts are joined."""
    import trimesh

    check_uncompressed(path)
    kind = path.suffix.lower()[1:]
    text = path.read_text("utf-8-sig", "replace") if kind == "obj" else ""
    resolver = trimesh.resolvers.FilePathResolver(str(path))
    scene = trimesh.load_scene(io.StringIO(text) if text else path, kind, resolver, process=False, split_objects=True)
    if not scene.geometry:
        raise InputError("it holds no shape")
    declared = re.findall(r"^o\s+(.*\S)", text, re.MULTILINE)
    parts: dict[str, list[ShapeFile]] = {}
    for node in scene.graph.nodes_geometry:
        pose, key = scene.graph[node]
        geometry = scene.geometry[key]
        if kind == "obj":
            name = max(filter(str(key).startswith, declared), key=len, default=path.stem)
        else:
            is_primitive = geometry.metadata.get("from_gltf_primitive")
            name = str(scene.graph.transforms.parents[node] if is_primitive else node)
        parts.setdefault(name, []).append(_shape_of(geometry.copy().apply_transform(pose)))
    return {name: _joined(shapes) for name, shapes in parts.items()}


def _shape_of(geometry: Any) -> ShapeFile:
    """From a trimesh mesh or cloud."""
    points, visual = np.asarray(geometry.vertices, float), geometry.visual
    faces = np.asarray(geometry.faces) if len(getattr(geometry, "faces", ())) else None
    if faces is not None and not 0 <= faces.min() <= faces.max() < len(points):
        return ShapeFile(points, faces)  # refused by the caller
    if visual.kind == "texture":
        material = visual.material
        image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
        has_picture = visual.uv is not None and image is not None and image.size != (2, 2)  # trimesh's stand-in
        is_plain = np.array_equal(material.main_color, UNPAINTED)
        plain_colors = () if is_plain else np.tile(material.main_color, (len(points), 1))
        colors = visual.to_color().vertex_colors if has_picture else plain_colors
    else:
        colors = visual.vertex_colors if visual.kind else ()
    return ShapeFile(points, faces, None, np.asarray(colors)[:, :3] if len(colors) == len(points) > 0 else None)


def _with_sensor(shape: ShapeFile, width: int, height: int, viewpoint: Any) -> ShapeFile:
    rows = height if height * width == len(shape.points) > 0 else 1
    return replace(shape, rows=int(rows), viewpoint=tuple(viewpoint) if any(viewpoint) else ())


def _joined(shapes: list[ShapeFile]) -> ShapeFile:
    if len(shapes) < 2:
        return shapes[0]
    starts = np.cumsum([0] + [len(shape.points) for shape in shapes])
    faces = [shape.faces + start for shape, start in zip(shapes, starts, strict=False) if shape.faces is not None]
    colors = [np.full(part.points.shape, NO_COLOR, np.uint8) if part.colors is None else part.colors for part in shapes]
    return ShapeFile(
        points=np.concatenate([shape.points for shape in shapes]),
        faces=np.concatenate(faces) if faces else None,
        colors=np.concatenate(colors) if any(shape.colors is not None for shape in shapes) else None,
    )
