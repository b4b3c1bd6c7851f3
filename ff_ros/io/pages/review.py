"""review.html: an assembly in 3D, with joins to accept or reject."""

import math
from typing import Any

import numpy as np

from ff_ros.assembly import Assembly, Placement
from ff_ros.assembly.fit.evidence import MOST_SUNK
from ff_ros.assembly.surface.density import area_and_spacing
from ff_ros.geometry.transforms import apply, rigid
from ff_ros.io.files.picture import color_of
from ff_ros.io.pages.page import HERE, page_of, surfels

_SCRIPTS = [HERE / name for name in ("contact.js", "decisions.js", "review.js")]
_POINTS_SHOWN = 500_000  # in all, which make a page of 11 MB
_FEWEST_SHOWN = 500  # of a piece
_WINDOW_SHAPE = 1.6  # its width over its height


def review_page(name: str, assembly: Assembly, report: dict[str, Any]) -> str:
    """`report` is report.json's content, and `name` is the object's."""
    poses = _laid_out(assembly)
    fraction = _POINTS_SHOWN / sum(len(placement.cloud) for placement in assembly.placements.values())
    pieces = [
        {
            "name": piece,
            "digest": placement.fragment.digest,
            "group": placement.group,
            "pose": poses[piece].tolist(),
            "color": np.asarray(color_of(instance)).tolist(),
            "has_colors": placement.fragment.colors is not None,
            **_surface(placement, fraction),
        }
        for instance, (piece, placement) in enumerate(assembly.placements.items())
    ]
    data = report | {"name": name, "pieces": pieces, "summary": assembly.summary(), "most_sunk": MOST_SUNK}
    return page_of(f"Review of {name}", _SCRIPTS, data, HERE / "review.css")


def _laid_out(assembly: Assembly) -> dict[str, np.ndarray]:
    """Poses that lay the groups flat and well apart, in rows that fill a window."""
    flat, sizes = [], []
    for names in assembly.groups:
        members = [assembly.placements[name] for name in names]
        points = np.concatenate([apply(member.pose, member.cloud[:_FEWEST_SHOWN, :3]) for member in members])
        longest, middle = np.linalg.eigh(np.cov(points.T))[1].T[:0:-1]
        axes = np.array([longest, middle, np.cross(longest, middle)])
        points = points @ axes.T
        flat.append(rigid(axes, -(points.min(0) + points.max(0)) / 2))
        sizes.append(np.ptp(points[:, :2], axis=0))
    cells = np.array(sizes) + 0.3 * np.max(sizes, axis=1).mean()
    width = math.sqrt(_WINDOW_SHAPE * cells.prod(1).sum())
    poses: dict[str, np.ndarray] = {}
    left = top = bottom = 0.0
    for names, pose, cell in zip(assembly.groups, flat, cells, strict=True):
        if left + cell[0] / 2 > width:
            left, top = 0.0, bottom
        page_from_assembly = rigid(np.eye(3), (left + cell[0] / 2, top - cell[1] / 2, 0)) @ pose
        poses |= {name: page_from_assembly @ assembly.placements[name].pose for name in names}
        left, bottom = left + cell[0], min(bottom, top - cell[1])
    return poses


def _surface(placement: Placement, fraction: float) -> dict[str, Any]:
    points, normals = np.hsplit(placement.cloud[: max(round(fraction * len(placement.cloud)), _FEWEST_SHOWN)], 2)
    colors = placement.fragment.colors_at(points)
    area, spacing = area_and_spacing(points)
    shape = surfels(points, normals, np.zeros(3) if colors is None else colors)
    return {"area": area, "spacing": spacing, "shape": shape}
