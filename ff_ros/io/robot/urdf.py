"""The shape of each link of a robot, from its URDF."""

import io
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np
import trimesh
import yourdfpy

from ff_ros.errors import InputError
from ff_ros.geometry.mesh import Mesh
from ff_ros.io.files.shapes import check_uncompressed

LONGEST_LINK_M = 10.0  # a longer one is a mesh in millimetres that was given no scale
GEOMETRIES = ("box", "cylinder", "sphere", "mesh")
Z_UP_FROM_Y_UP = np.array([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])


@dataclass(frozen=True)
class Link:
    name: str
    mesh: Mesh  # in the link's frame
    fixed_pose: np.ndarray | None  # in the root's frame; None if a joint moves it
    bears_joint: bool  # one that moves
    holds_robot: bool  # such a joint is somewhere below it in the tree


def read_links(urdf: bytes, folder: Path | None = None) -> tuple[list[Link], list[str]]:
    """The links that have a shape, and a sentence for each whose shape could not be read.

    A link's visual shape is what a camera sees, so its collision shape only stands in. `folder` is the URDF's own.
    """
    robot = _robot_of(urdf)
    joints = {joint.child: joint for joint in robot.joints}
    bearers = {joint.parent for joint in robot.joints if joint.type != "fixed"}
    holders = {joint.parent for name in bearers for joint in _joints_above(name, joints)}
    links, faults = [], []
    for link in robot.links:
        try:
            if mesh := _mesh_of_link(link, folder):
                pose = _fixed_pose(_joints_above(link.name, joints))
                links.append(Link(link.name, mesh, pose, link.name in bearers, link.name in holders))
        except InputError as error:
            faults.append(f"the link {link.name} is not masked: {error}")
    return links, faults


def _robot_of(urdf: bytes) -> Any:
    # yourdfpy would make the best of a file that is cut off. ElementTree's own parser would refuse a tag whose prefix
    # was not declared, which ROS takes.
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    try:
        parser.Parse(urdf, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise InputError(f"the robot's description is not valid XML, or is cut off: {error}") from error
    root = builder.close()
    if any(element.tag.startswith("xacro:") for element in root.iter()):
        raise InputError("the robot's description is xacro; expand it first: xacro FILE > robot.urdf")
    try:
        for geometry in root.iterfind("link/*/geometry"):
            _make_standard(geometry)
        text = io.BytesIO(ElementTree.tostring(root))
        robot = yourdfpy.URDF.load(text, build_scene_graph=False, load_meshes=False).robot
    except Exception as error:  # the parser raises whatever a missing attribute happens to trip
        raise InputError(f"the robot's description is not a valid URDF ({error!r})") from error
    if not robot.links:
        raise InputError("the robot's description has no links")
    return robot


def _make_standard(geometry: ElementTree.Element) -> None:
    """One shape that yourdfpy does not know would cost all links. A mesh without a file costs only its own."""
    shape = next(iter(geometry), ElementTree.Element(""))
    if shape.tag.split(":")[-1] == "capsule":
        radius, length = shape.attrib["radius"], float(shape.attrib["length"])
        geometry[:] = [ElementTree.Element("cylinder", radius=radius, length=str(length + 2 * float(radius)))]
    elif shape.tag not in GEOMETRIES:
        geometry[:] = [ElementTree.Element("mesh")]


def _joints_above(link: str, joints: dict[str, Any]) -> list[Any]:
    """From the link up to the root. `joints` are by child."""
    chain: list[Any] = []
    while link in joints:
        if len(chain) > len(joints):
            raise InputError(f"the joints of the robot's description form a loop through {link}")
        chain.append(joints[link])
        link = joints[link].parent
    return chain


def _fixed_pose(joints: list[Any]) -> np.ndarray | None:
    pose = np.eye(4)
    for joint in joints:
        if joint.type != "fixed":
            return None
        pose = pose if joint.origin is None else joint.origin @ pose
    return pose


def _mesh_of_link(link: Any, folder: Path | None) -> Mesh | None:
    errors = []
    for parts in filter(None, (link.visuals, link.collisions)):
        try:
            mesh = _mesh_of(parts, folder)
        except InputError as error:
            errors.append(error)
            continue
        if parts is link.visuals and link.collisions and any(_is_gltf(part.geometry) for part in parts):
            with suppress(InputError):  # RViz has long left glTF unturned, and some meshes were made to suit that
                collision = _mesh_of(link.collisions, folder)
                mesh = min(mesh, _mesh_of(parts, folder, np.eye(4)), key=partial(_mismatch, collision))
        return mesh
    if errors:
        raise errors[0]
    return None


def _is_gltf(geometry: Any) -> bool:
    return bool(geometry.mesh) and str(geometry.mesh.filename).lower().endswith((".glb", ".gltf"))


def _mismatch(a: Mesh, b: Mesh) -> float:
    """Of their bounding boxes."""
    return sum(np.abs(end(a.vertices, axis=0) - end(b.vertices, axis=0)).sum() for end in (np.min, np.max))


def _mesh_of(parts: list[Any], folder: Path | None, link_from_gltf: np.ndarray = Z_UP_FROM_Y_UP) -> Mesh:
    try:
        shapes = [_shape_of(part.geometry, folder, link_from_gltf) for part in parts]
        for part, shape in zip(parts, shapes, strict=True):
            shape.apply_transform(np.eye(4) if part.origin is None else part.origin)
    except InputError:
        raise
    except Exception as error:  # such as a box with two sizes
        raise InputError(f"its geometry is malformed ({error})") from error
    whole: Any = trimesh.util.concatenate(shapes)
    if not (whole.area > 0 and np.isfinite(whole.vertices).all()):
        raise InputError("its shape is empty")
    if whole.extents.max() > LONGEST_LINK_M and any(part.geometry.mesh for part in parts):
        raise InputError(f"it is {whole.extents.max():.0f} m long; a mesh in millimetres needs a scale of 0.001")
    return Mesh(np.array(whole.vertices), np.array(whole.faces))


def _shape_of(geometry: Any, folder: Path | None, link_from_gltf: np.ndarray) -> trimesh.Trimesh:
    if geometry.box:
        return trimesh.creation.box(geometry.box.size)
    if geometry.cylinder:
        return trimesh.creation.cylinder(geometry.cylinder.radius, geometry.cylinder.length)
    if geometry.sphere:
        return trimesh.creation.icosphere(radius=geometry.sphere.radius)
    if not geometry.mesh.filename:
        raise InputError("its geometry is no box, cylinder, sphere, capsule or mesh with a filename")
    path = _file_of(geometry.mesh.filename, folder)
    try:
        check_uncompressed(path)
        scene = trimesh.load_scene(path, process=False, skip_materials=True)
        # COLLADA declares its unit, which RViz and MoveIt apply.
        unit_m = trimesh.units.unit_conversion(scene.units, "meters") if scene.units else 1.0
        parts = [part for part in scene.dump() if isinstance(part, trimesh.Trimesh)]
        shape = trimesh.util.concatenate([trimesh.Trimesh(part.vertices, part.faces, process=False) for part in parts])
        shape.apply_transform(link_from_gltf if _is_gltf(geometry) else np.eye(4))
        return shape.apply_scale(unit_m * np.asarray(1.0 if geometry.mesh.scale is None else geometry.mesh.scale))
    except Exception as error:  # each format's reader has its own
        raise InputError(f"{path} cannot be read ({error!r})") from error


def _file_of(name: str, folder: Path | None) -> Path:
    """The file on this machine that a mesh's `filename` means. Nothing is downloaded."""
    scheme, _, rest = name.rpartition("://")
    if scheme in ("package", "model"):
        prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
        roots = [Path(prefix) / "share" for prefix in prefixes]
        roots += map(Path, filter(None, os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep)))
        roots += [folder, *folder.parents] if folder else []
        advice = "; source its package's workspace, or put the folder that holds the package on ROS_PACKAGE_PATH"
    else:
        roots, advice = [folder or Path.cwd()] if scheme in ("", "file") else [], ""
    for path in (root / spelling for root in roots for spelling in (unquote(rest), rest)):
        if path.is_file():
            return path
    raise InputError(f"{name} is not on this machine{advice}")
