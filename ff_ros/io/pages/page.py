"""Putting a page together from its script and its data."""

import base64
import html
import json
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from ff_ros.assembly.surface.density import nearest_neighbours
from ff_ros.geometry.imaging.drawing import Painted

HERE = Path(__file__).parent
_INT16_MAX = 32767
_NEIGHBOURS = 12
_COVERED = 7  # a disc reaches over so many of them, so that random points leave no holes
_SHARP_EDGE = 0.75  # the cosine between the normals of two faces


def page_of(title: str, scripts: Sequence[Path], data: Any, style: Path) -> str:
    """HTML in which `scripts` run after viewer.js, and find `data` in the constant DATA."""
    # Scripts write all of the data as text. With no "<" left, none of it can close the element that holds it.
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    code = "\n".join(path.read_text("utf-8") for path in (HERE / "common.js", HERE / "viewer.js", *scripts))
    return Template((HERE / "page.html").read_text("utf-8")).substitute(
        title=html.escape(title), data=text, scripts=code, style=style.read_text("utf-8")
    )


def surfels(points: np.ndarray, normals: np.ndarray, colors: np.ndarray) -> dict[str, Any]:
    """Points, unit normals and RGB colours, each (n, 3), as discs that close up into a surface: 17 bytes a point."""
    near = nearest_neighbours(points, _NEIGHBOURS + 1)[:, 1:]
    offsets = points[near] - points[:, None]
    radii = np.linalg.norm(offsets[:, _COVERED - 1], axis=1)
    largest = max(1.5 * float(np.median(radii)), 1e-12)  # a flying point is no larger than the rest
    radii = radii.clip(largest / 255, largest)

    # A disc is cut off at the plane of the nearest face beyond a convex edge, or the edge would look frayed.
    beyond = np.einsum("nkc,nkc->nk", offsets, normals[near])
    is_edge = (np.abs(np.einsum("nc,nkc->nk", normals, normals[near])) < _SHARP_EDGE) & (beyond > 0)
    first = np.arange(len(points)), is_edge.argmax(1)
    edges = (
        np.column_stack([normals[near[first]], np.minimum(beyond[first] / radii + 0.05, 1)]) * is_edge.any(1)[:, None]
    )
    discs = {"radii": _packed(np.rint(255 * radii / largest), "u1"), "edges": _packed(np.rint(127 * edges), "i1")}
    return _vertices(points, normals, colors) | discs | {"radius_step": largest / 255}


def triangles(painted: Painted) -> dict[str, Any]:
    """A mesh of at most 65,536 vertices, as the viewer takes it."""
    from trimesh import Trimesh

    mesh = painted.mesh
    normals = Trimesh(mesh.vertices, mesh.faces, process=False).vertex_normals
    return _vertices(mesh.vertices, normals, np.asarray(painted.colors)) | {"faces": _packed(mesh.faces, "<u2")}


def _vertices(points: np.ndarray, normals: np.ndarray, colors: np.ndarray) -> dict[str, Any]:
    centre = points.mean(0) if len(points) else np.zeros(3)
    radius = max(float(np.linalg.norm(points - centre, axis=1).max(initial=0)), 1e-12)
    return {
        "centre": centre.tolist(),
        "radius": radius,
        "step": radius / _INT16_MAX,
        "points": _packed(np.rint((points - centre) / radius * _INT16_MAX), "<i2"),
        "normals": _packed(np.rint(127 * normals), "i1"),
        "colors": _packed(np.broadcast_to(colors, points.shape), "u1"),
    }


def _packed(values: np.ndarray, kind: str) -> str:
    return base64.b64encode(values.astype(kind).tobytes()).decode()
