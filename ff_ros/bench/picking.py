"""How often simulated cells are cleared, by the shapes that the planner is given."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from ff_ros.errors import InputError
from ff_ros.evaluation.picking.clearing import Attempt
from ff_ros.evaluation.picking.scoring import trials
from ff_ros.grasping import GRIPPERS, Gripper, Tool
from ff_ros.io.files.shapes import SUFFIXES, read_mesh
from ff_ros.pipeline import Pipeline
from ff_ros.settings import PipelineSettings
from ff_ros.simulation.objects.shapes import HOUSEHOLD
from ff_ros.simulation.picking.cell import Cell
from ff_ros.simulation.picking.layouts import Item, Layout, lay_out

Task = Callable[[Cell, Pipeline, Tool, str, float, Generator], Iterator[Attempt]]


def item_source(folder: Path | None) -> Callable[[Generator], Item]:
    """Draws from a folder's meshes, or from the simulator's household shapes."""
    if folder is None:
        return lambda rng: Item(HOUSEHOLD(rng).mesh())
    items = [Item(read_mesh(path)) for path in sorted(folder.iterdir()) if path.suffix.lower() in SUFFIXES]
    if not items:
        raise InputError(f"{folder} holds no {', '.join(SUFFIXES)} file")
    return lambda rng: items[rng.integers(len(items))]


@dataclass(frozen=True)
class Cells:
    """The same layouts, for each method and elevation."""

    layouts: dict[int, Layout]  # by seed
    gripper: Tool
    pipeline: Pipeline

    def counts(self, task: Task, method: str, elevation_deg: float) -> dict[str, int]:
        counts = Counter(objects=0, cleared=0, attempts=0, crashed=0, dropped=0, misplaced=0)
        for seed, layout in self.layouts.items():
            cell = Cell(layout, self.gripper)
            attempts = list(task(cell, self.pipeline, self.gripper, method, elevation_deg, np.random.default_rng(seed)))
            counts.update(attempt.outcome for attempt in attempts if attempt.outcome != "lifted")
            objects = len(layout.items)
            counts.update(objects=objects, cleared=objects - len(cell.present), attempts=len(attempts))
        return dict(counts)

    def trials(self, elevations_deg: Sequence[float]) -> Iterator[Attempt]:
        for seed, layout in self.layouts.items():
            cell, rng = Cell(layout, self.gripper), np.random.default_rng(seed)
            for elevation in elevations_deg:
                yield from trials(cell, self.pipeline, self.gripper, elevation, rng)


def cells_of(
    kind: str, seeds: range, draw: Callable[[Generator], Item], gripper: Tool, settings: PipelineSettings
) -> Cells:
    opening = (gripper if isinstance(gripper, Gripper) else GRIPPERS["franka_hand"]).opening
    layouts = {seed: lay_out(kind, draw, opening, np.random.default_rng(seed)) for seed in seeds}
    return Cells(layouts, gripper, Pipeline(settings, workspace=layouts[seeds[0]].workspace))
