"""The shape of each link of a robot, from its URDF."""

import io
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
import yourdfpy

from ff_ros.errors import InputError
from ff_ros.geometry.mesh import Mesh

LONGEST_LINK_M = 10.0  # a longer one is a mesh in millimetres that was given no scale


@dataclass(frozen=True)
class Link:
    name: str  # which is also its TF frame
    mesh: Mesh  # in that frame
    moves: bool  # whether a joint that is not fixed lies between it and the root, or the robot has wheels


def read_links(urdf: bytes, folder: Path | None = None) -> tuple[list[Link], list[str]]:
    """The links that have a shape, and a sentence for each whose shape could not be read.

    A link's visual shape is what a camera sees, so its collision shape only stands in. `folder` is the URDF's own.
    """
    if b"<xacro:" in re.sub(rb"<!--.*?(-->|\Z)", b"", urdf, flags=re.DOTALL):  # xacro leaves comments in
        raise InputError("the robot's description is xacro; expand it first: xacro FILE > robot.urdf")
    try:
        robot = yourdfpy.URDF.load(io.BytesIO(urdf), build_scene_graph=False, load_meshes=False).robot
    except Exception as error:  # the parser raises whatever a missing attribute happens to trip
        raise InputError(f"the robot's description is not a valid URDF ({error!r})") from error
    if not robot.links:
        raise InputError("the robot's description has no links")

    moving = _moving_links(robot.joints)
    links, faults = [], []
    for link in robot.links:
        fault = ""
        for parts in filter(None, (link.visuals, link.collisions)):
            try:
                links.append(Link(link.name, _mesh_of(parts, folder), link.name in moving))
                break
            except InputError as error:
                fault = fault or f"the link {link.name} is not masked: {error}"
        else:
            faults += [fault] if fault else []
    return links, faults


def _moving_links(joints: list[Any]) -> set[str]:
    parents = {joint.parent for joint in joints}
    wheels = [joint for joint in joints if joint.type == "continuous" and joint.child not in parents]
    if len(wheels) >= 2:
        return parents | {joint.child for joint in joints}
    moving = {joint.child for joint in joints if joint.type != "fixed"}
    while carried := {joint.child for joint in joints if joint.parent in moving} - moving:
        moving |= carried
    return moving


def _mesh_of(parts: list[Any], folder: Path | None) -> Mesh:
    shapes = [_shape_of(part.geometry, folder) for part in parts]
    for part, shape in zip(parts, shapes, strict=True):
        shape.apply_transform(np.eye(4) if part.origin is None else part.origin)
    whole: Any = trimesh.util.concatenate(shapes)
    if not (whole.area > 0 and np.isfinite(whole.vertices).all()):
        raise InputError("its shape is empty")
    if whole.extents.max() > LONGEST_LINK_M:
        raise InputError(f"it is {whole.extents.max():.0f} m long; a mesh in millimetres needs a scale of 0.001")
    return Mesh(np.array(whole.vertices), np.array(whole.faces))


def _shape_of(geometry: Any, folder: Path | None) -> trimesh.Trimesh:
    if geometry.box:
        return trimesh.creation.box(geometry.box.size)
    if geometry.cylinder:
        return trimesh.creation.cylinder(geometry.cylinder.radius, geometry.cylinder.length)
    if geometry.sphere:
        return trimesh.creation.icosphere(radius=geometry.sphere.radius)
    if not geometry.mesh:
        raise InputError("its geometry is no box, cylinder, sphere or mesh")
    path = _file_of(geometry.mesh.filename, folder)
    try:
        scene = trimesh.load_scene(path, process=False, skip_materials=True)
        # COLLADA declares its unit, which RViz and MoveIt apply.
        unit_m = trimesh.units.unit_conversion(scene.units, "meters") if scene.units else 1.0
        parts = [part for part in scene.dump() if isinstance(part, trimesh.Trimesh)]
        shape = trimesh.util.concatenate([trimesh.Trimesh(part.vertices, part.faces, process=False) for part in parts])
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
    for root in roots:
        if (root / rest).is_file():
            return root / rest
    raise InputError(f"{name} is not on this machine{advice}")
