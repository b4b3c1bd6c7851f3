"""The report: one HTML file that needs no network."""

import base64
import io
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ff_ros.assembly.surface.density import area_and_spacing
from ff_ros.assembly.surface.normals import fit_normals
from ff_ros.evaluation.cases import Case
from ff_ros.evaluation.recording import Evaluation
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import axes_about, rigid
from ff_ros.io.files.owned import writing_folder
from ff_ros.io.files.scene_picture import Pictured, camera_panel, pictured, side_view, up_of
from ff_ros.io.pages.page import page_of, surfels, triangles
from ff_ros.io.ros.outputs.target import light_mesh
from ff_ros.result import Result
from ff_ros.runtime.atomic import write_text

FORMAT_VERSION = 1
SCRIPT = Path(__file__).parent / "report" / "page.js"
POINTS_SHOWN = 8000  # of what a case was checked against
BAD_BELOW = 0.8  # an F1 or a mean confidence
_REFERENCE_COLOR = np.array([170, 170, 170])
_LEAST_SPACING_M = 1e-4
MOST_TRIANGLES = 200_000  # of a scene: beyond them its meshes are light, so that the page stays small and quick


def write_report(folder: Path, evaluations: Mapping[str, Evaluation]) -> None:
    metrics = {"format_version": FORMAT_VERSION, "bags": {name: each.metrics for name, each in evaluations.items()}}
    bags = [_bag(name, each) for name, each in evaluations.items()]
    with writing_folder(folder, "eval", unrecorded=_files_of_report(folder)) as draft:
        write_text(draft / "metrics.json", json.dumps(metrics, indent=1))
        write_text(draft / "report.html", page_of("ff_ros evaluation", [SCRIPT], bags))


def _files_of_report(folder: Path) -> tuple[str, ...]:
    """Other tools call their files the same, so the figures must be in our format."""
    try:
        is_ours = json.loads((folder / "metrics.json").read_bytes()).keys() == {"format_version", "bags"}
    except (FileNotFoundError, ValueError, AttributeError):
        return ()
    return ("metrics.json", "report.html") if is_ours else ()


def verdict(metrics: Mapping[str, Any]) -> str:
    """One sentence on how a recording went."""
    if "error" in metrics:
        return f"This recording could not be evaluated: {metrics['error']}"
    if "assembly" in metrics:
        figures = metrics["assembly"]["assembled"]
        right = f", and {figures['join_precision']:.0%} of those are right" if "join_precision" in figures else ""
        return f"ff_ros is sure of {figures['joined']:.0%} of the joins between {figures['pieces']:.0f} pieces{right}."
    frames = metrics["frames"]
    if not frames["served"]:
        return f"None of the {frames['recorded']} frames could be used."
    pace = f"a median of {metrics['latency_ms']['total']['median']:.0f} ms a frame"
    if frames["dropped"]:
        pace += f", with {frames['dropped']} of {frames['recorded']} frames dropped"
    if not metrics["objects_per_frame"]:
        return f"ff_ros found no object, in {pace}."
    for key, figure, against in (("accuracy", "f1_10mm", "the true shapes"), ("later_views", "f1", "later views")):
        if {"completed", "observed"} <= metrics[key].keys():
            ours, seen = (metrics[key][method][figure] for method in ("completed", "observed"))
            scores = f"an F1 of {ours:.2f} against {against}, where the camera's points alone score {seen:.2f}"
            return f"Completed shapes score {scores}, in {pace}."
    count = metrics["objects_per_frame"]
    found = "one object" if count == 1 else f"{count:.3g} objects"
    return f"ff_ros completed {found} in {pace}, but this recording holds nothing to check shapes against."


def _bag(name: str, evaluation: Evaluation) -> dict[str, Any]:
    scene = evaluation.scene
    return {
        **evaluation.metrics,
        "name": name,
        "verdict": verdict(evaluation.metrics),
        "scene": None if scene is None else _scene(scene),
        "timeline": evaluation.timeline,
        "cases": [_case(case, evaluation.first_stamp) for case in evaluation.cases if case.value < BAD_BELOW],
        "bad_below": BAD_BELOW,
    }


def _scene(result: Result) -> dict[str, Any]:
    objects = [pictured(each) for each in result.objects]
    if sum(len(each.mesh.faces) for each in objects) > MOST_TRIANGLES:
        objects = [replace(each, mesh=light_mesh(found)) for each, found in zip(objects, result.objects, strict=True)]
    return {
        "image": _image(result.frame, objects),
        "turn": _turn(result.frame, objects, up_of(result)) if objects else np.eye(4).tolist(),
        "objects": [{"label": str(each.id), "shape": triangles(each.painted())} for each in objects],
    }


def _turn(frame: Frame, objects: list[Pictured], up: np.ndarray) -> list[list[float]]:
    """The viewer's axes from the world's: x to the right, y up, and z at the eye."""
    middle = np.mean([each.points.mean(0) for each in objects], axis=0)
    return rigid(axes_about(-side_view(frame.world_from_optical[:3, 3], middle, up), up).T).tolist()


def _image(frame: Frame, objects: list[Pictured]) -> str:
    """The camera's own, with each object's id, as a data URL."""
    file = io.BytesIO()
    camera_panel(frame, objects).save(file, "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def _case(case: Case, first_stamp: float) -> dict[str, Any]:
    found, shown = case.found, pictured(case.found)
    panels = {"Measured": triangles(shown.measured_part()), "Completed": triangles(shown.painted())}
    if len(case.reference) > 1:
        points = at_most(case.reference, POINTS_SHOWN)
        spacing = max(area_and_spacing(points)[1], _LEAST_SPACING_M)
        panels["Checked against"] = surfels(points, fit_normals(points, spacing).normals, _REFERENCE_COLOR)
    return {
        "title": f"{found.label} {found.id} at {case.stamp - first_stamp:.2f} s: {case.figure} {case.value:.2f}",
        "panels": panels,
    }
