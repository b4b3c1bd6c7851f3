"""How often simulated cells are cleared, by the shapes that the planner is given."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np
from numpy.random import Generator

from ff_ros.errors import InputError
from ff_ros.evaluation.picking import clear
from ff_ros.grasping import GRIPPERS, Gripper, Tool
from ff_ros.io.files.shapes import SUFFIXES, read_mesh
from ff_ros.pipeline import Pipeline
from ff_ros.settings import PipelineSettings
from ff_ros.simulation.objects.shapes import HOUSEHOLD
from ff_ros.simulation.picking.cell import Cell
from ff_ros.simulation.picking.layouts import Item, Layout, lay_out


def item_source(folder: Path | None) -> Callable[[Generator], Item]:
    """Draws from a folder's meshes, or from the simulator's household shapes."""
    if folder is None:
        return lambda rng: Item(HOUSEHOLD(rng).mesh())
    items = [Item(read_mesh(path)) for path in sorted(folder.iterdir()) if path.suffix.lower() in SUFFIXES]
    if not items:
        raise InputError(f"{folder} holds no {', '.join(SUFFIXES)} file")
    return lambda rng: items[rng.integers(len(items))]


def picking_figures(
    kind: str,
    seeds: range,
    draw: Callable[[Generator], Item],
    elevations_deg: Sequence[float],
    methods: Sequence[str],
    gripper: Tool,
    settings: PipelineSettings,
    place: bool = False,
) -> Iterator[dict[str, object]]:
    """A row for each method and elevation, all on the same cells of one kind of layout."""
    opening = (gripper if isinstance(gripper, Gripper) else GRIPPERS["franka_hand"]).opening
    layouts = {seed: lay_out(kind, draw, opening, np.random.default_rng(seed)) for seed in seeds}
    pipeline = Pipeline(settings, workspace=layouts[seeds[0]].workspace)
    for method, elevation in product(methods, elevations_deg):
        if method != "truth" or elevation == elevations_deg[0]:  # the truth needs no camera
            row = {"layout": kind, "shapes": method, "elevation": None if method == "truth" else elevation}
            yield {**row, **_counts(layouts, pipeline, gripper, method, elevation, place)}


def _counts(
    layouts: dict[int, Layout], pipeline: Pipeline, gripper: Tool, method: str, elevation_deg: float, place: bool
) -> dict[str, int]:
    counts = Counter(objects=0, cleared=0, attempts=0, crashed=0, dropped=0, misplaced=0)
    for seed, layout in layouts.items():
        cell = Cell(layout, gripper)
        attempts = list(clear(cell, pipeline, gripper, method, elevation_deg, np.random.default_rng(seed), place=place))
        counts.update(attempt.outcome for attempt in attempts if attempt.outcome != "lifted")
        counts.update(objects=len(layout.items), cleared=len(layout.items) - len(cell.present), attempts=len(attempts))
    return dict(counts)
