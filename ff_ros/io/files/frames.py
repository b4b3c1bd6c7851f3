"""Frames on disk: a frame folder or a cloud file. docs/command_line.md has the folder's format."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from ff_ros.errors import InputError
from ff_ros.geometry.camera import Camera
from ff_ros.geometry.frame import Frame, frame_from_depth
from ff_ros.geometry.imaging.cloud_frame import frame_from_cloud
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.transforms import is_rigid
from ff_ros.io.checks import calibration_notes, unit_notes
from ff_ros.io.files.shapes import read_mesh, read_shape
from ff_ros.io.ros.images import open_image, write_png
from ff_ros.limits import check_image_size
from ff_ros.runtime.atomic import write_text

COLOR_NAMES = ("color.jpg", "color.jpeg", "color.png", "color.tif", "color.tiff")
DEPTH_NAMES = ("depth.png", "depth.tif", "depth.tiff", "depth.npy")
PINHOLE_KEYS = ("width", "height", "fx", "fy", "cx", "cy")


def read_frame(
    path: Path | str, use_labels: bool = False, depth_scale: float = 0.0, viewpoint: tuple[float, ...] = ()
) -> Frame:
    """From a frame folder or a cloud file. The settings `depth_scale` and `viewpoint` win over what it declares."""
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_dir():
        frame = _read_folder(path, use_labels, depth_scale)
    elif use_labels:
        raise InputError(f"{path} is a cloud file, and labels come from a frame folder's labels.png")
    else:
        frame = _read_cloud(path, depth_scale, viewpoint)
    notes = unit_notes(frame)
    return replace(frame, notes=(*frame.notes, *notes)) if notes else frame


def is_frame_folder(path: Path) -> bool:
    """Whether it was meant as one. Reading it names what it lacks."""
    return path.is_dir() and any(name == "camera.json" or name.startswith("depth.") for name in _files_in(path))


def frame_folders(path: Path) -> list[Path]:
    """The frame folders directly inside `path`."""
    inside = path.iterdir() if path.is_dir() else ()
    visible = [child for child in inside if not child.name.startswith(".")]
    return in_counting_order([child for child in visible if is_frame_folder(child)])


def in_counting_order(paths: list[Path]) -> list[Path]:
    """Sorted by name, with 9 before 10."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name))


def write_frame(folder: Path, frame: Frame) -> None:
    about = asdict(frame.camera)
    if frame.world_from_sensor is not None:
        about["world_T_camera"] = frame.world_from_optical.tolist()
    write_text(folder / "camera.json", json.dumps(about))
    labels = None if frame.labels is None else frame.labels.astype(np.uint16)
    for name, image in ("labels.png", labels), ("color.png", frame.color), ("depth.png", frame.depth_mm()):
        if image is not None:
            write_png(folder / name, image)


def read_truth(folder: Path) -> dict[int, Mesh]:
    """The true meshes in the optical frame, by id. Empty if the folder has no objects.json."""
    if (listing := _files_in(folder).get("objects.json")) is None:
        return {}
    listed = read_json(listing)
    try:
        entries = [(int(entry["id"]), folder / entry["mesh"], pose_of(entry["camera_T_object"])) for entry in listed]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{listing} must list id, mesh and camera_T_object for each object ({error})") from error
    return {key: read_mesh(mesh).transformed(pose) for key, mesh, pose in entries}


def pose_of(numbers: Any) -> np.ndarray:
    """A 4x4 pose from a file's 16 numbers. Raises ValueError for any other matrix, such as a transposed one."""
    pose = np.array(numbers, float).reshape(4, 4)
    if not is_rigid(pose):
        raise ValueError("a pose must be a rotation and a translation, row by row, with a last row of 0 0 0 1")
    return pose


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error


def check_keys(entry: Iterable[str], known: Sequence[str]) -> None:
    """Refuse a key that would be ignored, since it may be a misspelt one."""
    for key in entry:
        if key not in known:
            close = difflib.get_close_matches(str(key), known, n=1)
            advice = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(known)}"
            raise InputError(f"unknown key {key!r}; {advice}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entry := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return entry


def _files_in(folder: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in folder.iterdir()}


def _read_cloud(path: Path, depth_scale: float, viewpoint: tuple[float, ...]) -> Frame:
    shape = read_shape(path)
    layout = (shape.rows, -1, 3) if shape.rows > 1 else (len(shape.points), 3)
    colors = None if shape.colors is None else shape.colors.reshape(layout)
    declared = tuple(value * (depth_scale or 1) for value in shape.viewpoint)
    return frame_from_cloud(shape.points.reshape(layout), colors, viewpoint or declared, depth_scale)


def _read_folder(folder: Path, use_labels: bool, depth_scale: float) -> Frame:
    files = _files_in(folder)
    if "camera.json" not in files:
        raise InputError(f"{folder} has no camera.json")
    camera, pose, declared_scale = _read_camera(files["camera.json"])
    depth = _read_depth(folder, files)
    if depth.dtype.kind == "f" and declared_scale == 1:  # metres to most, and millimetres to BOP
        declared_scale = 0.0
    frame = frame_from_depth(depth, camera, depth_scale or _metres_in_unit(declared_scale))
    color, color_notes = _read_color(files, depth.shape)
    return replace(
        frame,
        color=color,
        labels=_read_labels(folder, files) if use_labels else None,
        exclusion=np.asarray(open_image(files["exclusion.png"]).convert("L")) if "exclusion.png" in files else None,
        world_from_sensor=pose,
        notes=(*calibration_notes(camera), *color_notes),
    )


def _read_camera(path: Path) -> tuple[Camera, np.ndarray | None, float]:
    """The camera, its pose if given, and the file's depth_scale or 0."""
    about = read_json(path)
    try:
        check_keys(about, (*PINHOLE_KEYS, "depth_scale", "world_T_camera"))
        width, height, *pinhole = (float(about[name]) for name in PINHOLE_KEYS)
        size = int(width), int(height)
        pose = None if about.get("world_T_camera") is None else pose_of(about["world_T_camera"])
        scale = float(about.get("depth_scale") or 0)
        if not 0 <= scale < np.inf:
            raise ValueError(f"depth_scale is {scale}")
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        needs = "the numbers width, height, fx, fy, cx and cy, and optionally depth_scale and a 4x4 world_T_camera"
        raise InputError(f"{path} needs {needs} ({error})") from error
    return Camera(*size, *pinhole), pose, scale


def _metres_in_unit(depth_scale: float) -> float:
    """camera.json's depth_scale has three meanings in use. For units from 0.02 to 10 mm, their values cannot meet."""
    if depth_scale <= 0.01:  # RealSense: metres in a unit
        return depth_scale
    if depth_scale <= 10:  # BOP: millimetres in a unit
        return depth_scale / 1000
    return 1 / depth_scale  # Open3D and TUM: units in a metre


def _read_depth(folder: Path, files: dict[str, Path]) -> np.ndarray:
    """(height, width) integers or floats, in the file's own unit."""
    path = next((files[name] for name in DEPTH_NAMES if name in files), None)
    if path is None:
        other = next((path.name for name, path in files.items() if name.startswith("depth.")), None)
        found = f"; its {other} is in a format that cannot be read" if other else ""
        raise InputError(f"{folder} has no depth.png, depth.tiff or depth.npy{found}")
    if path.suffix.lower() != ".npy":
        depth = np.asarray(open_image(path))
    else:
        try:
            depth = np.load(path, mmap_mode="r", allow_pickle=False).squeeze()
        except (ValueError, EOFError, AttributeError) as error:
            raise InputError(f"cannot read {path}: it is not a plain NumPy array, or is cut off") from error
    if depth.ndim != 2 or depth.itemsize < 2 or depth.dtype.kind not in "uif":
        raise InputError(f"{path} must be 16-bit grey or floats, not {depth.dtype} of shape {depth.shape}")
    check_image_size(*depth.shape[::-1])
    return depth


def _read_color(files: dict[str, Path], shape: tuple[int, ...]) -> tuple[np.ndarray | None, list[str]]:
    """The colour image, or a note on why it is left out."""
    path = next((files[name] for name in COLOR_NAMES if name in files), None)
    if path is None:
        others = [path for name, path in files.items() if name.startswith(("color.", "colour.", "rgb."))]
        return None, [f"colour is left out: {path.name} is not called color.png or color.jpg" for path in others]
    try:
        color = np.asarray(open_image(path).convert("RGB"))
    except InputError as error:
        return None, [f"colour is left out: {error}"]
    if color.shape[:2] != shape:
        sizes = f"{color.shape[1]}x{color.shape[0]}, but the depth is {shape[1]}x{shape[0]}"
        return None, [f"colour is left out: {path.name} is {sizes}"]
    return color, []


def _read_labels(folder: Path, files: dict[str, Path]) -> np.ndarray:
    if "labels.png" not in files:
        raise InputError(f"{folder} has no labels.png")
    labels = np.asarray(open_image(files["labels.png"]))
    if labels.ndim != 2:
        raise InputError(f"{files['labels.png']} must be a grey or palette image of ids, not a colour one")
    return labels
