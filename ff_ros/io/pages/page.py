"""Putting a page together from its script and its data."""

import base64
import json
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from ff_ros.geometry.imaging.drawing import Painted

_HERE = Path(__file__).parent
_INT16_MAX = 32767
_FINEST_M = 1e-4


def page_of(title: str, script: Path, data: Any) -> str:
    """HTML in which `script` runs after viewer.js, and finds `data` in the constant DATA."""
    # Scripts write all of the data as text. With no "<" left, none of it can close the element that holds it.
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    scripts = "\n".join(path.read_text("utf-8") for path in (_HERE / "viewer.js", script))
    return Template((_HERE / "page.html").read_text("utf-8")).substitute(title=title, data=text, scripts=scripts)


def surfels(points: np.ndarray, normals: np.ndarray, colors: np.ndarray, spacing: float) -> dict[str, Any]:
    """Points, unit normals and RGB colours, each (n, 3), as the viewer takes them: 12 bytes a point."""
    centre = points.mean(0) if len(points) else np.zeros(3)
    step = max(np.abs(points - centre).max(initial=0), spacing) / _INT16_MAX
    return {
        "centre": centre.tolist(),
        "step": float(step),
        "spacing": float(spacing),
        "points": _packed(np.rint((points - centre) / step), "<i2"),
        "normals": _packed(np.rint(127 * normals), "i1"),
        "colors": _packed(np.broadcast_to(colors, points.shape), "u1"),
    }


def triangles(painted: Painted) -> dict[str, Any]:
    """A mesh as the viewer takes it: its vertices as surfels, and the faces between them."""
    from trimesh import Trimesh

    mesh = painted.mesh
    normals = Trimesh(mesh.vertices, mesh.faces, process=False).vertex_normals
    vertices = surfels(mesh.vertices, normals, np.asarray(painted.colors), _FINEST_M)
    return vertices | {"faces": _packed(mesh.faces, "<u4")}


def _packed(values: np.ndarray, kind: str) -> str:
    return base64.b64encode(values.astype(kind).tobytes()).decode()
