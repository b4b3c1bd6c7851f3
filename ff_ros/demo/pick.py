"""An animation of a gripper that clears a simulated table, from one camera's depth."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from ff_ros.evaluation.picking.clearing import clear
from ff_ros.geometry.box import Box
from ff_ros.geometry.camera import Camera
from ff_ros.geometry.imaging.drawing import Painted, draw, mesh_of_box
from ff_ros.geometry.transforms import look_at, rigid
from ff_ros.grasping import GRIPPERS, Grasp
from ff_ros.io.files.owned import writing_file
from ff_ros.io.files.scene_picture import captioned, outline_of_hand, pictured_objects, side_by_side
from ff_ros.pipeline import Pipeline
from ff_ros.result import Result
from ff_ros.simulation.picking.cell import Cell
from ff_ros.simulation.picking.layouts import Item, Layout
from ff_ros.simulation.tabletop import tabletop

GRIPPER = GRIPPERS["robotiq_2f_85"]
ELEVATION_DEG = 35
VIEW, EYE = Camera(440, 360, 900.0, 900.0, 220.0, 180.0), look_at((0.35, -1.1, 0.75), (0, 0, 0.13))
FRAME_S, SPEED = 0.1, 1.25  # of the simulation between pictures, and of the playback
PLAN_FRAMES = 6
SHAPE_COLOR_ID = 2  # each look numbers its objects afresh, so all get this id's colour
TRUE_COLOR, HAND_COLOR = (215, 185, 140), (95, 100, 110)
TABLE = Painted(mesh_of_box(Box(rigid(np.eye(3), (0, 0, -0.011)), np.array([0.48, 0.54, 0.02]))), (245, 245, 245))


class _Film:
    """The simulation on the left, and on the right what ff_ros made of its last look."""

    def __init__(self) -> None:
        self.pictures: list[Image.Image] = []
        self._belief: Image.Image | None = None
        self._due_s = 0.0

    def on_plan(self, cell: Cell, result: Result, grasp: Grasp) -> None:
        shapes = [replace(shape, id=SHAPE_COLOR_ID).painted() for shape in pictured_objects(result)]
        belief = draw([TABLE, *shapes, *outline_of_hand(grasp.pose, GRIPPER)], VIEW, EYE)
        self._belief = captioned(belief, "Completed shapes and the best grasp")
        self.pictures += [self._picture(cell)] * PLAN_FRAMES

    def on_step(self, cell: Cell) -> None:
        if cell.seconds >= self._due_s:
            self._due_s = cell.seconds + FRAME_S
            self.pictures.append(self._picture(cell))

    def _picture(self, cell: Cell) -> Image.Image:
        assert self._belief
        shapes = [Painted(mesh, TRUE_COLOR) for mesh in cell.meshes().values()]
        hand = [Painted(mesh, HAND_COLOR) for mesh in cell.hand_meshes()]
        world = captioned(draw([TABLE, *shapes, *hand], VIEW, EYE), "In MuJoCo, seen by one depth camera")
        return side_by_side([world, self._belief])


def run_demo(path: Path) -> None:
    objects = tabletop().objects
    items = [Item(placed.shape.mesh()) for placed in objects]
    # The demo's table, spread so that a hand fits between its objects.
    poses = [
        rigid(np.eye(3), placed.world_from_shape[:3, 3] * (0.3, 0.3, 0)) @ placed.world_from_shape for placed in objects
    ]
    film = _Film()
    cell = Cell(Layout(items, poses, [], ()), GRIPPER, film.on_step)
    rng = np.random.default_rng(0)
    for attempt in clear(cell, Pipeline(), GRIPPER, "completed", ELEVATION_DEG, rng, film.on_plan):
        print(f"a grasp {1000 * attempt.grasp.width:.0f} mm wide, scoring {attempt.grasp.score:.2f}: {attempt.outcome}")
    print(f"cleared {len(items) - len(cell.present)} of {len(items)} objects")
    if film.pictures:
        palette = side_by_side(film.pictures[:: len(film.pictures) // 8 + 1]).quantize(255)
        first, *rest = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in film.pictures)
        with writing_file(path) as draft:
            first.save(draft, save_all=True, append_images=rest, duration=1000 * FRAME_S / SPEED, loop=0)
        print(f"saved {path}")
