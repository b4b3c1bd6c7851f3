"""Smooth shaded pictures of meshes, and the simple meshes that stand around them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ff_ros.geometry.box import Box
from ff_ros.geometry.camera import Camera
from ff_ros.geometry.imaging.raster import rasterise
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.transforms import apply, unit

SUPERSAMPLING = 2
TOWARDS_LIGHT = unit(np.array([-0.45, -0.65, -0.6]))  # in optical axes: from above the viewer's left shoulder
AMBIENT, DIFFUSE, HEADLIGHT = 0.55, 0.36, 0.2
INSIDE = 0.8  # how bright the back of a surface is
PAPER = 255


class Painted(NamedTuple):
    mesh: Mesh
    colors: ArrayLike  # RGB from 0 to 255: one, or (vertices, 3)
    lit: bool = True


def draw(shapes: Sequence[Painted], camera: Camera, world_from_optical: np.ndarray) -> Image.Image:
    optical_from_world = np.linalg.inv(world_from_optical)
    meshes = [shape.mesh.transformed(optical_from_world) for shape in shapes]
    colors = [
        np.broadcast_to(shape.colors, mesh.vertices.shape) * (_brightness(mesh)[:, None] if shape.lit else 1)
        for shape, mesh in zip(shapes, meshes, strict=True)
    ]
    whole, scale = joined(meshes), SUPERSAMPLING
    centre = ((middle + 0.5) * scale - 0.5 for middle in (camera.cx, camera.cy))
    fine = Camera(camera.width * scale, camera.height * scale, camera.fx * scale, camera.fy * scale, *centre)
    darkness = PAPER - np.concatenate([np.zeros((0, 3)), *colors]).clip(0, PAPER)  # so that nothing drawn is paper
    _, image = rasterise(whole.vertices, whole.faces, fine, darkness)
    return Image.fromarray(PAPER - image.astype(np.uint8)).reduce(scale)


def averaged_with_neighbours(mesh: Mesh, values: np.ndarray) -> np.ndarray:
    """Values (vertices, k), each replaced by the mean over the faces that it belongs to."""
    counts = np.bincount(mesh.faces.ravel(), minlength=len(values)).clip(1)
    return _sums_at_vertices(mesh, values[mesh.faces].mean(1)) / counts[:, None]


def joined(meshes: Sequence[Mesh]) -> Mesh:
    starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes])
    faces = [mesh.faces + start for mesh, start in zip(meshes, starts, strict=False)]
    vertices = [mesh.vertices for mesh in meshes]
    return Mesh(np.concatenate([np.zeros((0, 3)), *vertices]), np.concatenate([np.zeros((0, 3), int), *faces]))


def mesh_of_box(box: Box) -> Mesh:
    """Each side has its own vertices, so that edges are drawn sharp."""
    square = np.array([(-1, -1, 1), (1, -1, 1), (1, 1, 1), (-1, 1, 1)]) / 2
    corners = np.concatenate([np.roll(square * (side, 1, side), axis, 1) for axis in range(3) for side in (1, -1)])
    faces = 4 * np.arange(6)[:, None, None] + np.array([(0, 1, 2), (0, 2, 3)])
    return Mesh(apply(box.pose, corners * box.size), faces.reshape(-1, 3))


def grid_mesh(half: float, tiles: int) -> Mesh:
    """A square in the plane z = 0, about the origin. Its vertices run along x, row by row."""
    x, y = np.meshgrid(*[np.linspace(-half, half, tiles + 1)] * 2)
    corner = np.arange(x.size).reshape(x.shape)[:-1, :-1].reshape(-1, 1)
    faces = np.concatenate([corner + np.array([0, 1, tiles + 2]), corner + np.array([0, tiles + 2, tiles + 1])])
    return Mesh(np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)]), faces)


def _brightness(mesh: Mesh) -> np.ndarray:
    """At each vertex of a mesh in optical axes."""
    normals = unit(averaged_with_neighbours(mesh, unit(_sums_at_vertices(mesh, mesh.area_vectors))))
    facing = -np.einsum("ij,ij->i", normals, unit(mesh.vertices))
    is_inside = facing < -0.25  # not the outline, where a vertex faces away while its triangles are seen
    lit = (normals @ TOWARDS_LIGHT * np.where(is_inside, -1, 1)).clip(0)
    return (AMBIENT + DIFFUSE * lit + HEADLIGHT * np.abs(facing)) * np.where(is_inside, INSIDE, 1)


def _sums_at_vertices(mesh: Mesh, face_values: np.ndarray) -> np.ndarray:
    corners, count = mesh.faces.ravel(), len(mesh.vertices)
    return np.stack([np.bincount(corners, column.repeat(3), count) for column in face_values.T], axis=1)
