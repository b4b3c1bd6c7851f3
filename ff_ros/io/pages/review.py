"""review.html: an assembly in 3D, with joins to accept or reject."""

from pathlib import Path
from typing import Any

import numpy as np

from ff_ros.assembly import Assembly, Placement
from ff_ros.assembly.surface.density import area_and_spacing
from ff_ros.io.files.picture import color_of
from ff_ros.io.pages.page import page_of, surfels

_POINTS_SHOWN = 120_000  # in all; more would make turning jerky
_FEWEST_SHOWN = 500  # of a piece


def review_page(assembly: Assembly, report: dict[str, Any]) -> str:
    """`report` is report.json's content."""
    poses = assembly.poses_apart()
    share = _POINTS_SHOWN / sum(len(each.cloud) for each in assembly.placements.values())
    pieces = [
        {
            "name": name,
            "group": each.group,
            "pose": poses[name].tolist(),
            "color": np.asarray(color_of(instance)).tolist(),
            "has_colors": each.fragment.colors is not None,
            "shape": _shape(each, share),
        }
        for instance, (name, each) in enumerate(assembly.placements.items())
    ]
    data = report | {"pieces": pieces, "summary": assembly.summary()}
    return page_of("ff_ros assembly", Path(__file__).with_suffix(".js"), data)


def _shape(placement: Placement, share: float) -> dict[str, Any]:
    points, normals = np.hsplit(placement.cloud[: max(round(share * len(placement.cloud)), _FEWEST_SHOWN)], 2)
    colors = placement.fragment.colors_at(points)
    return surfels(points, normals, np.zeros(3) if colors is None else colors, area_and_spacing(points)[1])
