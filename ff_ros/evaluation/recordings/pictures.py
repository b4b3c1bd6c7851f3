"""One frame for the report: the camera's image with outlines, and the shapes coloured by their error."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image
from scipy.spatial import ConvexHull, cKDTree
from skimage.measure import approximate_polygon, find_contours

from ff_ros.evaluation.checks import BAD_F1, Check
from ff_ros.evaluation.metrics import THRESHOLD_M
from ff_ros.evaluation.recordings.moment import Moment
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.drawing import Painted
from ff_ros.geometry.imaging.visibility import look_up
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply, axes_about, inverted, rigid
from ff_ros.io.files.scene_picture import camera_image, outline_of_hand, side_view, up_of
from ff_ros.io.pages.page import surfels, triangles
from ff_ros.result import SceneObject

IMAGE_SIZE = (640, 480)
POINTS = 8000  # of a frame's shapes together
FEWEST_POINTS = 30  # of one shape
CONFIRMED_COLOR, REFUTED_COLOR, UNCHECKED_COLOR = (60, 130, 215), (215, 40, 35), (205, 205, 205)
ERROR_SCALE = {0: CONFIRMED_COLOR, 5: (150, 205, 235), 10: (255, 205, 70), 20: REFUTED_COLOR}  # by millimetres
LACKING_COLOR = (190, 70, 220)  # real surface that no shape has
KEY = {
    "scale": ERROR_SCALE,
    "confirmed": CONFIRMED_COLOR,
    "refuted": REFUTED_COLOR,
    "unchecked": UNCHECKED_COLOR,
    "lacking": LACKING_COLOR,
}


def picture_of(moment: Moment) -> dict[str, Any]:
    frame, checks = moment.result.frame, {check.found.id: check for check in moment.checks if check.found}
    missed = [check for check in moment.checks if check.found is None]
    count = max(POINTS // max(len(moment.result.objects) + len(missed), 1), FEWEST_POINTS)
    against = "truth" if any(check.true_key for check in moment.checks) else "view" if checks else "depth"
    shapes, outlines = [], []
    for found in moment.result.objects:
        check = checks.get(found.id)
        label = str(found.id) if found.label == "object" else f"{found.id} {found.label}"
        about = {"id": found.id, "f1": check and round(check.f1, 3), "label": label}
        shapes += [about | {"shape": _painted(found, check, against, frame, count)}, *_lacking(check, count // 4)]
        state = "bad" if check and check.f1 < BAD_F1 else "found"
        outlines.append({"label": label, "state": state, "lines": _mask_outline(moment.result.id_image == found.id)})
    for check in missed:
        label = f"missed: {moment.true_names[check.true_key or 0]}"
        shapes += [shape | {"label": label} for shape in _lacking(check, count)]
        outlines.append({"label": "missed", "state": "missed", "lines": [_projected_outline(check.reference, frame)]})
    if (gripper := moment.answer.gripper) and moment.answer.grasps:
        shapes += [{"shape": triangles(stroke)} for stroke in outline_of_hand(moment.answer.grasps[0].pose, gripper)]
    return {
        "image": _jpeg(frame),
        "outlines": [outline for outline in outlines if outline["lines"]],
        "shapes": shapes,
        "turn": _side_view(moment, [shape["shape"]["centre"] for shape in shapes]),
        "against": against,
        "why_empty": moment.result.why_empty,
    }


def _painted(found: SceneObject, check: Check | None, against: str, frame: Frame, count: int) -> dict[str, Any]:
    """A check against a later view is of an earlier shape, so that one is shown."""
    mesh = _coarsened((check.found if check and check.found else found).mesh, count)
    colors = np.tile(UNCHECKED_COLOR, (len(mesh.vertices), 1))
    if against != "truth":
        seen = look_up(mesh.vertices, frame.depth, frame.camera, frame.world_from_optical)
        colors[seen.on_surface] = CONFIRMED_COLOR
        colors[seen.seen_through & (seen.gap > THRESHOLD_M)] = REFUTED_COLOR
    elif check:
        errors_mm = 1000 * cKDTree(check.reference).query(mesh.vertices)[0]
        channels = zip(*ERROR_SCALE.values(), strict=True)
        colors = np.transpose([np.interp(errors_mm, list(ERROR_SCALE), channel) for channel in channels])
    return triangles(Painted(mesh, colors))


def _coarsened(mesh: Mesh, count: int) -> Mesh:
    """To about so many vertices, by merging those in each cube. The two sides of a thin wall stay apart."""
    corners, areas = mesh.faces.ravel(), mesh.area_vectors.repeat(3, axis=0)
    normals = np.transpose([np.bincount(corners, column, len(mesh.vertices)) for column in areas.T])
    cubes = ((mesh.vertices - mesh.vertices.min(0)) / np.sqrt(1.5 * mesh.area() / count)).astype(int)
    _, first, cube = np.unique(
        np.ravel_multi_index(tuple(cubes.T), cubes.max(0) + 1), return_index=True, return_inverse=True
    )
    is_opposed = (normals * normals[first[cube]]).sum(1) < 0
    _, merged, sizes = np.unique(2 * cube + is_opposed, return_inverse=True, return_counts=True)
    vertices = np.transpose([np.bincount(merged, column) / sizes for column in mesh.vertices.T])
    faces = merged[mesh.faces]
    return Mesh(vertices, faces[(faces != np.roll(faces, 1, axis=1)).all(1)])


def _lacking(check: Check | None, count: int) -> list[dict[str, Any]]:
    """The part of the check's reference that is not near the shape, if there is enough to draw."""
    if check is None:
        return []
    points = check.reference
    if check.found:
        points = points[cKDTree(check.found.cloud.points).query(points)[0] > THRESHOLD_M]
    if len(points) < FEWEST_POINTS:
        return []
    shown = at_most(points, max(count, FEWEST_POINTS))
    near = points[cKDTree(points).query(shown, 12)[1]]
    near = near - near.mean(1, keepdims=True)
    normals = np.linalg.eigh(near.transpose(0, 2, 1) @ near)[1][..., 0]
    return [{"shape": surfels(shown, normals, np.array(LACKING_COLOR))}]


def _mask_outline(mask: np.ndarray) -> list[list[list[float]]]:
    """Its longest few lines, as fractions of the image's width and height."""
    if not len(pixels := np.argwhere(mask)):
        return []
    (top, left), (bottom, right) = pixels.min(0), pixels.max(0) + 1
    lines = sorted(find_contours(np.pad(mask[top:bottom, left:right], 1), 0.5), key=len, reverse=True)[:3]
    corners = (approximate_polygon(line, 1) + np.array([top, left]) - 0.5 for line in lines)
    return [(line / mask.shape)[:, ::-1].round(4).tolist() for line in corners]


def _projected_outline(points: np.ndarray, frame: Frame) -> list[list[float]]:
    rows, columns, _ = frame.camera.pixels_of(apply(inverted(frame.world_from_optical), at_most(points, 2000)))
    places = (np.column_stack([columns, rows]) + 0.5) / frame.depth.shape[::-1]
    return places[ConvexHull(places, qhull_options="QJ").vertices].clip(0, 1).round(4).tolist()


def _jpeg(frame: Frame) -> str:
    image, file = Image.fromarray(camera_image(frame)), io.BytesIO()
    image.thumbnail(IMAGE_SIZE)
    image.save(file, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def _side_view(moment: Moment, centres: list[list[float]]) -> list[list[float]]:
    """The viewer's axes from the world's: x to the right, y up, and z at the eye."""
    if not centres:
        return np.eye(4).tolist()
    up, eye = up_of(moment.result), moment.result.frame.world_from_optical[:3, 3]
    return rigid(axes_about(-side_view(eye, np.mean(centres, axis=0), up), up).T).tolist()
