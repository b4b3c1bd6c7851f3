"""ScanNet's scenes, as its SensReader exports them: the annotated objects, and the frames that show each."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree
from tqdm import tqdm

from ff_ros.errors import InputError
from ff_ros.geometry.camera import Camera
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.lens import resampled
from ff_ros.geometry.plane import Plane
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply, is_rigid
from ff_ros.io.files.frames import in_counting_order, read_json
from ff_ros.io.files.shapes import read_shape
from ff_ros.io.ros.images import open_image
from ff_ros.world.observation import Observation
from ff_ros.world.views import views_of

FEWEST_VIEWS = 8  # of an object, as in the paper
TEST_EVERY = 10  # rooms

_SCENE_NAME = re.compile(r"scene(\d{4})_\d\d")  # the room, and which scan of it
_FRAMES_SEARCHED = 100  # of a scene's thousands
_LEAST_VIEW = 0.01  # of the image, in pixels with depth
_PROBES = 200  # of a mask or an object
_ON_MESH_M = 0.05


@dataclass(frozen=True, eq=False)
class ScannedObject:
    scene: Path
    category: str
    vertices: np.ndarray  # (n, 3): some of those that were annotated, in the scan's frame
    floor: Plane
    views: list[tuple[str, list[int]]]  # a frame's name, and the ids of the masks in it that show the object

    def frame(self, view: int, with_color: bool = False) -> Frame:
        """In the scan's frame, with the label 1 on the object."""
        name, mask_ids = self.views[view]
        depth, camera = _read_depth(self.scene, name)
        instances, color_pixels = _read_instances(self.scene, name, camera)
        return Frame(
            depth,
            camera,
            color=np.asarray(open_image(self.scene / "color" / f"{name}.jpg").convert("RGB")) if with_color else None,
            color_pixels=color_pixels,
            labels=np.isin(instances, mask_ids).astype(np.uint8),
            world_from_sensor=_read_matrix(self.scene / "pose" / f"{name}.txt"),
        )

    def observations(self, rng: np.random.Generator) -> Iterator[tuple[int, Observation]]:
        """Each view that can be used, in random order. A frame is read only when its turn comes."""
        for number in rng.permutation(len(self.views)).tolist():
            frame = self.frame(number)
            assert frame.labels is not None
            for view in views_of(frame, frame.labels, lambda _: self.floor).values():
                yield number, Observation((view,), self.floor)


def scene_folders(path: Path) -> list[Path]:
    """`path` is the data set's root, its folder `scans`, or one scene. Empty if it is none of these."""
    candidates = [path, *path.glob("scene*"), *path.glob("scans/scene*")]
    return sorted(folder for folder in candidates if _SCENE_NAME.fullmatch(folder.name) and _is_scan(folder))


def _is_scan(folder: Path) -> bool:
    return (folder / "depth").is_dir() or any(folder.glob("*.sens"))


def split_of(scene: Path) -> str:
    """RealDiff tests on a tenth, and does not say which. All scans of one room fall on the same side."""
    return "train" if int(scene.name[5:9]) % TEST_EVERY else "test"


def read_objects(scenes: Sequence[Path], split: str, categories: Collection[str]) -> list[ScannedObject]:
    """Those of the split that are seen in enough frames. Only the frames' names are kept: the images would not fit."""
    scenes = [scene for scene in scenes if split_of(scene) == split]
    for scene in scenes:
        _check_exported(scene)
    with ThreadPoolExecutor() as pool:
        found = tqdm(pool.map(partial(_objects_in, categories), scenes), "reading scenes", len(scenes), mininterval=2)
        objects = [scanned for in_scene in found for scanned in in_scene]
    if not objects:
        raise InputError(
            f"no {' or '.join(categories)} is seen in {FEWEST_VIEWS} frames of the {len(scenes)} {split} scenes; "
            f"rooms whose number divides by {TEST_EVERY} are for testing, and the others for training"
        )
    return objects


def _annotation_files(scene: Path) -> list[Path]:
    endings = "_vh_clean_2.ply", "_vh_clean_2.0.010000.segs.json", ".aggregation.json"
    return [scene / f"{scene.name}{ending}" for ending in endings]


def _check_exported(scene: Path) -> None:
    remedies = dict.fromkeys(_annotation_files(scene), "download it")
    remedies |= {scene / name: "export the .sens file into its own folder" for name in ("depth", "pose", "intrinsic")}
    remedies[scene / "instance-filt"] = f"unzip {scene.name}_2d-instance-filt.zip beside it"
    for path, remedy in remedies.items():
        if not path.exists():
            raise InputError(f"{path} is missing: {remedy}")


def _objects_in(categories: Collection[str], scene: Path) -> list[ScannedObject]:
    """A label's ending gives its category: an office chair and an armchair are chairs, and a table lamp is a lamp."""
    vertices, owners, labels = _read_annotation(scene)
    wanted = {owner: name for owner, label in enumerate(labels) for name in categories if label.endswith(name)}
    if not wanted:
        return []
    tree, floor = cKDTree(vertices), Plane(np.array([0.0, 0.0, 1.0]), float(np.quantile(vertices[:, 2], 0.01)))
    names = np.array([path.stem for path in in_counting_order(list((scene / "depth").glob("*.png")))])
    views = defaultdict(list)
    for name in sorted(set(at_most(names, _FRAMES_SEARCHED).tolist())):
        for owner, mask_ids in _masks_by_owner(scene, name, tree, owners).items():
            views[owner].append((name, mask_ids))
    return [
        ScannedObject(scene, category, at_most(vertices[owners == owner], _PROBES), floor, views[owner])
        for owner, category in wanted.items()
        if len(views[owner]) >= FEWEST_VIEWS
    ]


def _read_annotation(scene: Path) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The mesh's vertices, the object that each belongs to or -1, and the objects' labels."""
    mesh_file, segments_file, groups_file = _annotation_files(scene)
    vertices = read_shape(mesh_file).points
    try:
        segments = np.array(read_json(segments_file)["segIndices"], int).reshape(len(vertices))
        groups, owners = read_json(groups_file)["segGroups"], np.full(len(vertices), -1)
        for owner, group in enumerate(groups):
            owners[np.isin(segments, group["segments"])] = owner
        return vertices, owners, [str(group["label"]) for group in groups]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{segments_file} and {groups_file.name} do not describe {mesh_file.name}: {error}") from error


def _masks_by_owner(scene: Path, name: str, tree: cKDTree, owners: np.ndarray) -> dict[int, list[int]]:
    """A mask's id can change between frames. So, as in the paper, it goes to the object that most of it lies on."""
    scan_from_optical = _read_matrix(scene / "pose" / f"{name}.txt")
    if not is_rigid(scan_from_optical):  # where tracking was lost, ScanNet writes -inf
        return {}
    depth, camera = _read_depth(scene, name)
    instances = _read_instances(scene, name, camera)[0] * (depth > 0)
    masks, pixel_counts = defaultdict(list), Counter[int]()
    for mask_id in np.unique(instances[instances > 0]).tolist():
        pixels = np.argwhere(instances == mask_id)
        rows, columns = at_most(pixels, _PROBES).T
        distances, nearest = tree.query(apply(scan_from_optical, camera.points_at(rows, columns, depth[rows, columns])))
        ((owner, votes),) = Counter(np.where(distances < _ON_MESH_M, owners[nearest], -1).tolist()).most_common(1)
        if 2 * votes > len(rows):
            masks[owner].append(mask_id)
            pixel_counts[owner] += len(pixels)
    return {owner: ids for owner, ids in masks.items() if pixel_counts[owner] >= _LEAST_VIEW * depth.size}


def _read_depth(scene: Path, name: str) -> tuple[np.ndarray, Camera]:
    """In metres."""
    depth = np.asarray(open_image(scene / "depth" / f"{name}.png")).astype(np.float32) / 1000
    return depth, _read_camera(scene / "intrinsic" / "intrinsic_depth.txt", depth)


def _read_instances(scene: Path, name: str, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Mask ids for the depth's pixels, and each pixel's flat index in the colour image, whose size the masks have."""
    instances = np.asarray(open_image(scene / "instance-filt" / f"{name}.png"))
    color_camera = _read_camera(scene / "intrinsic" / "intrinsic_color.txt", instances)
    rows, columns, _ = color_camera.pixels_of(camera.unproject(np.ones((camera.height, camera.width))))
    color_pixels = (rows * color_camera.width + columns).astype(np.int32)
    return resampled(instances, color_pixels), color_pixels


def _read_camera(path: Path, image: np.ndarray) -> Camera:
    matrix = _read_matrix(path)
    if image.ndim != 2 or not np.allclose(2 * matrix[:2, 2], image.shape[::-1], rtol=0.2):
        raise InputError(f"{path} does not fit images of shape {image.shape}; export them at their own size")
    return Camera(image.shape[1], image.shape[0], matrix[0, 0], matrix[1, 1], matrix[0, 2], matrix[1, 2])


def _read_matrix(path: Path) -> np.ndarray:
    try:
        return np.array(path.read_text().split(), float).reshape(4, 4)
    except ValueError as error:
        raise InputError(f"{path} is not a 4x4 matrix: {error}") from error
