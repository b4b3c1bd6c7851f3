"""An assembly on disk: poses, a report with the joins and the plan, the placed pieces, a picture and a page."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ff_ros.assembly import Assembly, AssemblySettings, Fragment, Join, Pin, Step
from ff_ros.geometry.transforms import apply, rigid, unit
from ff_ros.io.files.owned import writing_folder
from ff_ros.io.files.picture import GUESSED, Dots, color_of, save_picture
from ff_ros.io.files.shapes import write_ply
from ff_ros.io.files.work import WORK_FILE, write_work
from ff_ros.io.pages.review import review_page
from ff_ros.io.ros.clouds import table_of
from ff_ros.runtime.atomic import write_text

FORMAT_VERSION = 1
_ALWAYS_WRITTEN = ("assembled.ply", "picture.png", "report.json", "poses.json")
_SINGLE_PRECISION_REACH = 1e4  # spacings from the origin; beyond, float32 would move points by a thousandth of one


def write_assembly(folder: Path, assembly: Assembly, steps: Sequence[Step], settings: AssemblySettings) -> None:
    """Earlier results in the folder are replaced, and other files are left alone."""
    apart = assembly.poses_apart()
    report = describe(assembly, steps) | {"settings": settings.model_dump(include=set(AssemblySettings.model_fields))}
    poses = {
        name: {
            "pose": placement.pose.tolist(),
            "group": placement.group,
            "confidence": placement.confidence,
            "instance": instance,
            "model_pose": apart[name].tolist(),
            "file": _placed_file(instance, name),
        }
        for instance, (name, placement) in enumerate(assembly.placements.items())
    }
    with writing_folder(folder, "assemble", _files_of_assembly(folder)) as draft:
        columns, faces = model_of(assembly, apart, range(len(apart)))
        is_far = np.abs(columns["x y z"]).max() > _SINGLE_PRECISION_REACH * assembly.spacing
        write_ply(draft / "assembled.ply", table_of(columns, "<f8" if is_far else "<f4"), faces)
        for name, placement in assembly.placements.items():
            columns, faces = _placed(placement.fragment, apart[name])
            write_ply(draft / str(poses[name]["file"]), table_of(columns, "<f8"), faces)
        if assembly.work:
            write_work(draft / WORK_FILE, assembly.work)
        save_assembly_picture(draft / "picture.png", assembly)
        write_text(draft / "review.html", review_page(folder.name, assembly, report))
        write_text(draft / "report.json", json.dumps(report, indent=1))
        write_text(draft / "poses.json", json.dumps(poses, indent=1))


def _placed_file(instance: int, name: str) -> str:
    safe_name = re.sub(r"[^A-Za-z0-9_.-]", "_", name.removesuffix(".ply"))
    return f"placed_{instance}_{safe_name[:100]}.ply"


def _files_of_assembly(folder: Path) -> tuple[str, ...]:
    """Other tools call their files the same, so the report must be in our format."""
    try:
        is_ours = json.loads((folder / "report.json").read_bytes()).keys() >= {"format_version", "groups", "joins"}
    except (FileNotFoundError, ValueError, AttributeError, RecursionError):
        return ()
    return _ALWAYS_WRITTEN if is_ours else ()


def describe(assembly: Assembly, steps: Sequence[Step]) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "groups": assembly.groups,
        "plan": [
            {
                "piece": step.name,
                "group": assembly.placements[step.name].group,
                "confidence": assembly.placements[step.name].confidence,
                "approach": None if step.approach is None else step.approach.tolist(),
                "clear": step.clear,
            }
            for step in steps
        ],
        "joins": [_join(assembly, join) for join in assembly.joins],
        "guesses": [_join(assembly, join) for join in assembly.guesses],
        "rejected": [_pose(assembly, pin) | {"rejected": True} for pin in assembly.rejected],
        "skipped": assembly.skipped,
        "notes": assembly.notes,
        "seconds": assembly.seconds,
    }


def _join(assembly: Assembly, join: Join) -> dict[str, Any]:
    figures = {"confidence": join.confidence, "gap": join.gap, "overlap": join.overlap, "contact": join.contact}
    alternatives = [_join(assembly, other) for other in join.alternatives]
    return _pose(assembly, join) | figures | {"pinned": join.pinned, "alternatives": alternatives}


def _pose(assembly: Assembly, join: Join | Pin) -> dict[str, Any]:
    return {
        "source": join.source,
        "target": join.target,
        "target_from_source": np.asarray(join.target_from_source).tolist(),
        "digests": [assembly.placements[name].fragment.digest for name in (join.source, join.target)],
    }


def model_of(
    assembly: Assembly, poses: Mapping[str, np.ndarray], instances: Sequence[int]
) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
    """Every point of every piece at `poses`, as columns for `table_of`, and the faces of those that are meshes."""
    parts, faces = [], []
    start = 0
    for instance, (name, placement) in zip(instances, assembly.placements.items(), strict=True):
        part, own_faces = _placed(placement.fragment, poses[name])
        count = len(part["x y z"])
        part.setdefault("red green blue", np.tile(color_of(instance), (count, 1)).astype(np.uint8))
        part["instance"] = np.full(count, instance).astype(np.uint32)
        part["group"] = np.full(count, placement.group, np.uint32)
        parts.append(part)
        if own_faces is not None:
            faces.append(start + own_faces)
        start += count
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in shared}
    return columns, np.concatenate(faces) if faces else None


def _placed(fragment: Fragment, pose: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
    """The same for one piece, without any points that are not finite."""
    kept = np.isfinite(fragment.points).all(1)
    columns = {"x y z": apply(pose, fragment.points[kept])}
    if fragment.normals is not None:
        columns["nx ny nz"] = fragment.normals[kept] @ pose[:3, :3].T
    if fragment.colors is not None:
        columns["red green blue"] = fragment.colors[kept].astype(np.uint8)
    if fragment.faces is None:
        return columns, None
    return columns, (np.cumsum(kept) - 1)[fragment.faces[kept[fragment.faces].all(1)]]


def save_assembly_picture(path: Path, assembly: Assembly) -> None:
    sizes = [len(names) for names in assembly.groups]

    def dots(poses: Mapping[str, np.ndarray]) -> Dots:
        points, colors = [], []
        for index, (name, placement) in enumerate(assembly.placements.items()):
            alone = sizes[placement.group] == 1 and len(poses) > 1
            points.append(apply(poses[name], placement.cloud[:, :3]))
            colors.append(np.tile(GUESSED if alone else color_of(index), (len(placement.cloud), 1)))
        return Dots(np.concatenate(points), np.concatenate(colors).astype(np.uint8))

    apart = assembly.poses_apart()
    opened = {}
    for names in assembly.groups:
        centres = np.array([apply(apart[name], assembly.placements[name].cloud[:, :3]).mean(0) for name in names])
        for name, offset in zip(names, 0.6 * (centres - centres.mean(0)), strict=True):
            opened[name] = rigid(np.eye(3), offset) @ apart[name]
    exploded, whole = dots(opened), dots(apart)
    _, middle, longest = np.linalg.eigh(np.cov(whole.points.T))[1].T
    forward = unit(np.cross(longest, middle) + 0.45 * middle + 0.25 * longest)
    panels = {"The pieces, drawn apart": exploded, "Sure joins only (orange: joined to nothing)": whole}
    save_picture(path, panels, exploded.points, forward, middle, 1.5 * assembly.spacing)
