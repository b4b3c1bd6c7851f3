"""A result as a picture: the camera's own image, then what it measured and the completed shapes, from the side."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from scipy import ndimage
from scipy.spatial import cKDTree

from ff_ros.geometry.box import Box
from ff_ros.geometry.camera import Camera
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.drawing import (
    PAPER,
    Painted,
    averaged_with_neighbours,
    draw,
    grid_mesh,
    joined,
    mesh_of_box,
)
from ff_ros.geometry.imaging.raster import rasterise
from ff_ros.geometry.imaging.visibility import look_up
from ff_ros.geometry.mesh import Mesh, mesh_of_field
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply, axes_about, rigid, unit
from ff_ros.grasping import Grasp, SuctionCup, Tool
from ff_ros.io.files.picture import color_of
from ff_ros.result import Result, SceneObject
from ff_ros.runtime.atomic import replacing

WIDTH, HEIGHT = 560, 480  # of a panel
CAPTION_PX = 40
INK, HAND_COLOR = (40, 40, 40), (70, 70, 75)
DEPTH_COLORS = np.array([(255, 240, 170), (245, 170, 90), (200, 90, 110), (110, 70, 150), (45, 50, 100)])  # near to far
NO_DEPTH_COLOR = (35, 35, 45)
PALER = 0.68  # how far the colour of inferred surface goes towards white
FAR = 20  # the view is from so many scene sizes away, so that one scale holds throughout
FLOOR_TILES = 80
STROKE_M = 0.006  # of the outline of a hand
MOST_LABELS = 30


@dataclass(frozen=True, eq=False)
class Pictured:
    id: int
    mesh: Mesh
    points: np.ndarray  # (n, 3) on its surface
    measured: np.ndarray  # (n,) which of those are the sensor's
    label: str = "object"

    @cached_property
    def measured_fraction(self) -> np.ndarray:
        """(vertices, 1) from 0 to 1, smooth across the edge of what was measured."""
        _, nearest = cKDTree(self.points, balanced_tree=False).query(self.mesh.vertices, eps=1)
        measured = self.measured[nearest, None].astype(float)
        return averaged_with_neighbours(self.mesh, averaged_with_neighbours(self.mesh, measured))

    def painted(self) -> Painted:
        paleness = PALER * (1.5 - 2.5 * self.measured_fraction).clip(0, 1)
        return Painted(self.mesh, (1 - paleness) * np.array(color_of(self.id)) + paleness * PAPER)

    def measured_part(self) -> Painted:
        is_measured = self.measured_fraction[self.mesh.faces, 0].mean(1) > 0.45
        return Painted(Mesh(self.mesh.vertices, self.mesh.faces[is_measured]), color_of(self.id))


def pictured(found: SceneObject) -> Pictured:
    return Pictured(found.id, found.mesh, found.cloud.points, found.cloud.measured, found.label)


def pictured_objects(result: Result) -> list[Pictured]:
    return [pictured(found) for found in result.objects]


def up_of(result: Result) -> np.ndarray:
    """The support's normal, or else the top of the camera's image."""
    return result.support.normal if result.support else -result.frame.world_from_optical[:3, 1]


def side_view(sensor: np.ndarray, middle: np.ndarray, up: np.ndarray) -> np.ndarray:
    """A direction to look in: from the side and a little behind, where the camera's view has its gaps."""
    away = middle - sensor
    level = unit(away - (away @ up) * up + 1e-6)
    return unit(np.cross(up, level) - 0.3 * level - 0.65 * up)


def pictured_cloud(key: int, points: np.ndarray, normals: np.ndarray, measured: np.ndarray) -> Pictured:
    """For a whole object's cloud, as the node publishes it. Its mesh runs along the nearest points' tangent planes."""
    cell = float(np.ptp(points, axis=0).max()) / 64
    low = points.min(0) - 3 * cell
    grid = np.indices(np.ceil(np.ptp(points, axis=0) / cell).astype(int) + 7).transpose(1, 2, 3, 0) * cell + low
    nearest = cKDTree(points).query(grid, 8, eps=0.5)[1]
    inside = np.einsum("...kc,...kc->...", points[nearest] - grid[..., None, :], normals[nearest]) / (8 * cell)
    mesh = mesh_of_field(ndimage.gaussian_filter(inside, 0.6))
    return Pictured(key, Mesh(mesh.vertices * cell + low, mesh.faces), points, measured)


def outline_of_hand(pose: np.ndarray, gripper: Tool) -> list[Painted]:
    """The open fingers, a bar across their roots, and a stem. The whole hand would hide the object."""
    if isinstance(gripper, SuctionCup):
        return [Painted(mesh_of_box(gripper.boxes()[0].transformed(pose)), HAND_COLOR)]
    length, span = gripper.finger[2], gripper.opening + STROKE_M
    strokes = [((0, side * span / 2, -length / 2), (STROKE_M, STROKE_M, length)) for side in (1, -1)]
    strokes += [((0, 0, -length), (STROKE_M, span + STROKE_M, STROKE_M))]
    strokes += [((0, 0, -1.3 * length), (STROKE_M, STROKE_M, 0.6 * length))]
    return [Painted(mesh_of_box(Box(pose @ rigid(np.eye(3), at), np.array(size))), HAND_COLOR) for at, size in strokes]


def outlines_of_best(grasps: Sequence[Grasp], gripper: Tool) -> list[Painted]:
    """Of each object's best grasp."""
    best = {grasp.object_id: grasp for grasp in reversed(grasps)}
    return [stroke for grasp in best.values() for stroke in outline_of_hand(grasp.pose, gripper)]


def save_scene_picture(
    path: Path, frame: Frame, objects: Sequence[Pictured], up: np.ndarray, hands: Sequence[Painted] = ()
) -> None:
    """`objects`, `up` and `hands` are in the frame's world, or in its sensor's frame if it has no pose."""
    caption = "The camera's depth" if frame.color is None else "The camera's image"
    panels = [captioned(camera_panel(frame, objects), caption if objects else f"{caption}: no objects")]
    if objects:
        panels += _side_panels(frame.world_from_optical[:3, 3], objects, up, hands)
    with replacing(path) as draft:
        side_by_side(panels).save(draft, compress_level=3)


def side_by_side(panels: Sequence[Image.Image]) -> Image.Image:
    return Image.fromarray(np.hstack([np.asarray(panel) for panel in panels]))


def captioned(panel: Image.Image, caption: str) -> Image.Image:
    sheet = ImageOps.expand(panel, (0, CAPTION_PX, 0, 0), "white")
    ImageDraw.Draw(sheet).text((14, 10), caption, INK, ImageFont.load_default(19))
    return sheet


def floor_under(points: np.ndarray, up: np.ndarray) -> Painted:
    """A pale disc at the lowest of the points (n, 3), darker where they stand over it."""
    axes = axes_about(up, (0.1, 1, 0.2))
    local = points @ axes
    origin = np.append((local.min(0) + local.max(0))[:2] / 2, local[:, 2].min())
    local = local - origin
    half = 1.35 * float(np.linalg.norm(local[:, :2], axis=1).max()) + 0.01
    grid = grid_mesh(half, FLOOR_TILES)
    covered = np.histogram2d(local[:, 1], local[:, 0], FLOOR_TILES + 1, [(-half, half)] * 2)[0] > 0
    shadow = ndimage.gaussian_filter(covered.astype(float), 1.5).ravel()
    fade = (4 * (1 - np.linalg.norm(grid.vertices, axis=1) / half)).clip(0, 1)
    return Painted(grid.transformed(rigid(axes, axes @ origin)), PAPER - (18 * fade + 75 * shadow)[:, None], lit=False)


def camera_image(frame: Frame) -> np.ndarray:
    """Its colour as the depth camera sees it, or else its depth."""
    if frame.color is not None:
        return frame.registered(frame.color)
    near, far = np.percentile(at_most(frame.depth[frame.depth > 0], 5000), [1, 95])
    farness = ((frame.depth - near) / max(far - near, 1e-3)).clip(0, 1)
    pixels = np.stack([np.interp(farness, np.linspace(0, 1, len(ramp)), ramp) for ramp in DEPTH_COLORS.T], -1)
    return np.where(frame.depth[..., None] > 0, pixels, NO_DEPTH_COLOR).astype(np.uint8)


def camera_panel(frame: Frame, objects: Sequence[Pictured]) -> Image.Image:
    """The camera's image, with each object's id."""
    pixels = camera_image(frame)
    size = WIDTH, HEIGHT - CAPTION_PX
    panel = ImageOps.pad(Image.fromarray(pixels).convert("RGB"), size, color="white")
    scale, camera = min(size[0] / pixels.shape[1], size[1] / pixels.shape[0]), frame.camera
    for shown in objects[:MOST_LABELS]:
        is_seen = look_up(shown.points, frame.depth, camera, frame.world_from_optical).on_surface
        seen = shown.points[is_seen] if is_seen.any() else shown.points
        row, column, _ = camera.pixels_of(apply(np.linalg.inv(frame.world_from_optical), np.median(seen, axis=0)))
        x = size[0] / 2 + scale * (column - camera.width / 2)
        y = size[1] / 2 + scale * (row - camera.height / 2)
        _write_id(panel, shown, x, y)
    return panel


def _side_panels(
    sensor: np.ndarray, objects: Sequence[Pictured], up: np.ndarray, hands: Sequence[Painted]
) -> list[Image.Image]:
    points = np.concatenate([at_most(shown.mesh.vertices, 3000) for shown in objects])
    forward = side_view(sensor, points.mean(0), up)
    everything = np.concatenate([points, *(hand.mesh.vertices for hand in hands)])
    camera, pose, distance = _view_of(everything, forward, up)
    floor = floor_under(points, up)
    measured = draw([floor, *(shown.measured_part() for shown in objects)], camera, pose)
    completed = draw([floor, *(shown.painted() for shown in objects), *hands], camera, pose)
    _write_visible_ids(completed, objects, camera, pose)
    _draw_scale(completed, camera.fx / distance)
    caption = "Completed: pale is inferred" + (", with grasps" if hands else "")
    return [captioned(measured, "Measured, seen from the side"), captioned(completed, caption)]


def _view_of(points: np.ndarray, forward: np.ndarray, up: np.ndarray) -> tuple[Camera, np.ndarray, float]:
    """A camera that has the points in view, its pose, and its distance from them."""
    axes = axes_about(forward, -up)
    local, size = points @ axes, np.array([WIDTH, HEIGHT - CAPTION_PX])
    distance = FAR * float(np.ptp(local, axis=0).max())
    focal = distance * 0.84 * float((size / np.ptp(local[:, :2], axis=0).clip(1e-6)).min())
    position = axes @ ((local.min(0) + local.max(0)) / 2 - (0, 0, distance))
    return Camera(WIDTH, int(size[1]), focal, focal, size[0] / 2, size[1] / 2 - 8), rigid(axes, position), distance


def _write_visible_ids(panel: Image.Image, objects: Sequence[Pictured], camera: Camera, pose: np.ndarray) -> None:
    """Each on the part of its object that shows."""
    whole = joined([shown.mesh for shown in objects]).transformed(np.linalg.inv(pose))
    numbers = np.repeat(np.arange(1, len(objects) + 1), [len(shown.mesh.vertices) for shown in objects])
    number_image = np.rint(rasterise(whole.vertices, whole.faces, camera, numbers[:, None])[1][..., 0])
    for number, shown in enumerate(objects[:MOST_LABELS], 1):
        if len(pixels := np.argwhere(number_image == number)):
            row, column = pixels[np.linalg.norm(pixels - pixels.mean(0), axis=1).argmin()]
            _write_id(panel, shown, column, row)


def _write_id(panel: Image.Image, shown: Pictured, x: float | np.ndarray, y: float | np.ndarray) -> None:
    pen, font = ImageDraw.Draw(panel), ImageFont.load_default(14)
    text = str(shown.id) if shown.label == "object" else f"{shown.id} {shown.label}"
    x, y, half = float(x), float(y), pen.textlength(text, font) / 2 + 6
    pen.rounded_rectangle((x - half, y - 10, x + half, y + 10), 6, "white", color_of(shown.id), width=2)
    pen.text((x, y), text, INK, font, anchor="mm")


def _draw_scale(panel: Image.Image, pixels_a_metre: float) -> None:
    lengths_m = [digit * 10.0**power for power in range(-3, 3) for digit in (1, 2, 5)]
    length_m = min(lengths_m, key=lambda length: abs(length * pixels_a_metre - WIDTH / 6))
    right, y, pen = panel.width - 20, panel.height - 14, ImageDraw.Draw(panel)
    left = right - length_m * pixels_a_metre
    pen.line([(left, y - 5), (left, y), (right, y), (right, y - 5)], INK, 2)
    text = f"{100 * length_m:g} cm" if length_m < 1 else f"{length_m:g} m"
    pen.text(((left + right) / 2, y - 5), text, INK, ImageFont.load_default(14), anchor="ms")
