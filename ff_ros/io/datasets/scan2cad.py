"""Scan2CAD: ShapeNet's models, placed and stretched to fit ScanNet's objects."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import cKDTree

from ff_ros.errors import InputError
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.transforms import from_xyzw
from ff_ros.io.datasets.scannet import ScannedObject
from ff_ros.io.files.frames import read_json
from ff_ros.io.files.shapes import read_mesh

SYNSETS = {"03001627": "chair", "03636649": "lamp", "04379243": "table"}

_FARTHEST_M = 0.1  # the median distance of an object from its model, which is only of a like shape
_MODEL_POINTS = 4000


class Alignment(NamedTuple):
    model: Path
    scan_from_model: np.ndarray  # not rigid: each of the model's axes has a scale

    def mesh(self) -> Mesh:
        return read_mesh(self.model).transformed(self.scan_from_model)


Alignments = Mapping[tuple[str, str], list[Alignment]]  # by scene and category


def read_alignments(annotations: Path, shapenet: Path) -> Alignments:
    """From full_annotations.json, in which both the scan and the models have poses in a world of Scan2CAD's own."""
    if not shapenet.is_dir():
        raise InputError(f"{shapenet} is not a folder")
    alignments = defaultdict(list)
    try:
        for scene in read_json(annotations):
            scan_from_world = np.linalg.inv(_matrix_of(scene["trs"]))
            for model in scene["aligned_models"]:
                path = shapenet / model["catid_cad"] / model["id_cad"] / "models" / "model_normalized.obj"
                key = scene["id_scan"], SYNSETS.get(model["catid_cad"], "")
                alignments[key].append(Alignment(path, scan_from_world @ _matrix_of(model["trs"])))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{annotations} is not Scan2CAD's full_annotations.json ({error})") from error
    return alignments


def _matrix_of(pose: Mapping[str, list[float]]) -> np.ndarray:
    w, x, y, z = pose["rotation"]
    return from_xyzw((x, y, z, w), pose["translation"]) @ np.diag([*pose["scale"], 1.0])


def with_models(objects: Sequence[ScannedObject], alignments: Alignments) -> Iterator[tuple[ScannedObject, Alignment]]:
    """The objects that have a model. Scan2CAD does not say which object a model is for, so the nearest takes it."""
    groups = defaultdict(list)
    for scanned in objects:
        groups[scanned.scene.name, scanned.category].append(scanned)
    for key, group in groups.items():
        models = alignments.get(key, [])
        trees = [cKDTree(model.mesh().sample(_MODEL_POINTS)[0]) for model in models]
        distances = np.array([[np.median(tree.query(scanned.vertices)[0]) for tree in trees] for scanned in group])
        for row, column in zip(*linear_sum_assignment(distances.clip(max=_FARTHEST_M)), strict=True):
            if distances[row, column] < _FARTHEST_M:
                yield group[row], models[column]
