"""Scoring results against true meshes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import cKDTree

from ff_ros.errors import InputError
from ff_ros.evaluation.baselines import SURFACE_POINTS, surfaces_by_method
from ff_ros.evaluation.checks import Check
from ff_ros.evaluation.metrics import surface_scores
from ff_ros.evaluation.tally import Means
from ff_ros.geometry.imaging.visibility import look_up
from ff_ros.geometry.points import at_most
from ff_ros.io.files.frames import pose_of, read_json
from ff_ros.io.files.shapes import read_mesh
from ff_ros.result import Result, SceneObject

METHODS = ("completed", "observed", "hull")
VISIBLE_FRACTION = 0.03  # of a true surface, for a frame to show it
ON_TRUTH_M = 0.012  # a point this near a true surface lies on it, given the sensor's noise
LEAST_COVER = 0.25  # of what the frame shows of it, for an object to be its match
MISSING = {"f1_5mm": 0.0, "f1_10mm": 0.0, "missing": 1.0}
MISPLACED_M = 0.04  # by a wrong calibration

Pairs = dict[int, SceneObject | None]  # by true object


@dataclass(frozen=True)
class TrueObject:
    name: str
    surface: np.ndarray  # in the mesh's own frame
    frame: str
    frame_from_mesh: np.ndarray


def read_truth_file(path: Path) -> dict[int, TrueObject]:
    """docs/evaluation.md has the format."""
    listed = read_json(path)
    try:
        entries = [(path.parent / entry["mesh"], str(entry["frame"]), pose_of(entry["pose"])) for entry in listed]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} must list a mesh, a frame and a 4x4 pose for each object ({error})") from error
    if not entries:
        raise InputError(f"{path} lists no object")
    names = [mesh.name for mesh, _, _ in entries]
    names = [name if names.count(name) == 1 else f"{name} (entry {key})" for key, name in enumerate(names, 1)]
    return {
        key: TrueObject(name, read_mesh(mesh).sample(SURFACE_POINTS)[0], frame, pose)
        for key, (name, (mesh, frame, pose)) in enumerate(zip(names, entries, strict=True), 1)
    }


def pair_with_truth(result: Result, truths: Mapping[int, np.ndarray], slack: float = 0.0) -> Pairs:
    """For each true surface that the frame shows, the object that covers most of what it shows, one to one."""
    frame, visible = result.frame, {}
    for key, surface in truths.items():
        probes = at_most(surface, 1000)
        seen = look_up(probes, frame.depth, frame.camera, frame.world_from_optical, slack).on_surface
        if seen.mean() >= VISIBLE_FRACTION:
            visible[key] = probes[seen]
    trees = [cKDTree(at_most(found.cloud.points, 5000)) for found in result.objects]
    cover = [
        [np.isfinite(tree.query(seen, distance_upper_bound=ON_TRUTH_M + slack)[0]).mean() for tree in trees]
        for seen in visible.values()
    ]
    table = np.reshape(cover, (len(visible), len(trees)))
    pairs = zip(*linear_sum_assignment(table, maximize=True), strict=True)
    paired = {list(visible)[row]: result.objects[column] for row, column in pairs if table[row, column] > LEAST_COVER}
    return {key: paired.get(key) for key in visible}


def pair_despite_calibration(result: Result, truths: Mapping[int, np.ndarray]) -> Pairs:
    """Depth that is a centimetre off shows no true surface at all, and the shapes made of it must not go unscored."""
    pairs = pair_with_truth(result, truths)
    spare = [found for found in result.objects if found.id in result.views and found not in pairs.values()]
    unpaired = {key: surface for key, surface in truths.items() if not pairs.get(key)}
    loose = pair_with_truth(replace(result, objects=spare), unpaired, MISPLACED_M)
    return pairs | {key: found for key, found in loose.items() if found}


class TruthScorer:
    """Means over every true object in every frame that shows it. A missing object scores an F1 of 0."""

    def __init__(self) -> None:
        self.means = Means()
        self._last: dict[int, tuple[SceneObject, np.ndarray, dict[str, dict[str, float]]]] = {}

    def add(self, result: Result, truths: Mapping[int, np.ndarray], pairs: Pairs | None = None) -> list[Check]:
        """`truths` are points on each true surface, in the result's frame."""
        checks = []
        for key, found in (pairs or pair_with_truth(result, truths)).items():
            scores = dict.fromkeys(METHODS, MISSING) if found is None else self._scores(key, found, truths[key], result)
            for method, figures in scores.items():
                self.means.add(method, figures)
            checks.append(Check(found, scores["completed"]["f1_10mm"], truths[key], key))
        return checks

    def _scores(self, key: int, found: SceneObject, truth: np.ndarray, result: Result) -> dict[str, dict[str, float]]:
        last = self._last.get(key)
        if last is None or not _is_unchanged(last[0], found) or not np.allclose(last[1], truth[:4], atol=1e-4):
            surfaces = surfaces_by_method(found, result.support)
            scores = {method: surface_scores(points, truth) | {"missing": 0.0} for method, points in surfaces.items()}
            last = self._last[key] = found, truth[:4], scores
        return last[2]


def _is_unchanged(before: SceneObject, now: SceneObject) -> bool:
    same_shape = (before.id, before.shape_version) == (now.id, now.shape_version)
    return same_shape and np.allclose(before.box.pose, now.box.pose, atol=1e-4)
