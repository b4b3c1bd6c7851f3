"""The physics: a hand without an arm approaches, closes and lifts."""

from collections.abc import Callable
from copy import copy
from typing import Any, Literal

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from ff_ros.geometry.box import Box
from ff_ros.geometry.camera import Camera
from ff_ros.geometry.frame import Frame
from ff_ros.geometry.imaging.drawing import grid_mesh, joined, mesh_of_box
from ff_ros.geometry.imaging.raster import rasterise
from ff_ros.geometry.mesh import Mesh
from ff_ros.geometry.transforms import apply, inverted, rigid, shift, to_xyzw
from ff_ros.grasping import Gripper, SuctionCup, Tool
from ff_ros.grasping.clearance import APPROACH_M
from ff_ros.grasping.suction import BELLOWS_M
from ff_ros.runtime.pretrained import optional
from ff_ros.simulation.picking.layouts import Layout
from ff_ros.simulation.picking.vacuum import holds
from ff_ros.simulation.sensor import sense

Outcome = Literal["lifted", "dropped", "crashed", "misplaced"]

STEP_S = 0.002
APPROACH_S, CLOSE_S, LIFT_S, HOLD_S = 0.3, 0.5, 0.7, 0.3
SETTLE_S, LONGEST_SETTLING_S = 0.25, 8.0
AT_REST_M = 0.0005  # of movement in SETTLE_S
LIFT_M = 0.3
FEELING_M = 0.01  # above and below the planned release, within which the hand feels for the table
GRIP_N = 40.0  # of each finger; a Franka Hand holds with up to 70
FRICTION = (0.7, 0.005, 0.0003)  # sliding; and torsional and rolling, in metres
DENSITY_KG_M3, MASS_KG = 600.0, (0.02, 0.8)
AWAY = rigid(np.eye(3), (0, 0, 5))
SENSOR_SEVERITY = 0.5
MASK_PADDING = 4  # pixels
TABLE = grid_mesh(1.5, 20)  # in tiles, since a triangle that reaches behind the camera is not drawn


class Cell:
    """`on_step` is called after each step of the simulation, as for an animation."""

    def __init__(self, layout: Layout, tool: Tool, on_step: Callable[["Cell"], None] | None = None) -> None:
        gripper = _as_gripper(tool) if isinstance(tool, SuctionCup) else tool
        self.layout, self._gripper, self._tool = layout, gripper, tool
        self._on_step: Callable[[Cell], None] | None = None  # not while the objects first settle
        self._mujoco = optional("mujoco")
        self._model = self._mujoco.MjModel.from_xml_string(_model_text(layout, gripper))
        self._data = self._mujoco.MjData(self._model)
        self._is_hand = self._model.geom_bodyid > len(layout.items)  # the world and the items come first
        self.present = list(range(len(layout.items)))
        self.held: list[int] = []
        self._place_hand(AWAY)
        self._settle()
        self._on_step = on_step

    @property
    def seconds(self) -> float:
        return self._data.time

    @property
    def hand_pose(self) -> np.ndarray:
        return self._pose_of("hand")

    def item_pose(self, key: int) -> np.ndarray:
        return self._pose_of(f"item{key}")

    def meshes(self) -> dict[int, Mesh]:
        """The objects that are left, in the world, by their place in the layout."""
        return {key: self.layout.items[key].mesh.transformed(self.item_pose(key)) for key in self.present}

    def hand_meshes(self) -> list[Mesh]:
        width = float(self._data.joint("finger1").qpos[0] + self._data.joint("finger-1").qpos[0])
        return [mesh_of_box(box.transformed(self.hand_pose)) for box in self._gripper.boxes(width)]

    def film(self, camera: Camera, world_from_optical: np.ndarray, rng: Generator) -> Frame:
        """A noisy depth image with its pose. The hand is excluded, as by a robot's mask. Nothing is labelled."""

        def depth_of(meshes: list[Mesh]) -> np.ndarray:
            whole = joined(meshes)
            return rasterise(apply(inverted(world_from_optical), whole.vertices), whole.faces, camera)[0]

        scene = depth_of([TABLE, *map(mesh_of_box, self.layout.walls), *self.meshes().values()])
        hand = depth_of(self.hand_meshes())
        shows_hand = (hand > 0) & ((hand < scene) | (scene == 0))
        depth = sense(rng, np.where(shows_hand, hand, scene), camera, SENSOR_SEVERITY)
        exclusion = ndimage.maximum_filter(shows_hand, 2 * MASK_PADDING + 1) if shows_hand.any() else None
        return Frame(depth, camera, exclusion=exclusion, world_from_sensor=world_from_optical)

    def pick(self, pose: np.ndarray) -> Outcome:
        """What is lifted leaves the cell."""
        outcome = self.lift(pose)
        self.take_away(self.held)
        return outcome

    def trial(self, pose: np.ndarray, friction: float) -> Outcome:
        """What a pick would come to with that coefficient of friction. The cell stays as it is."""
        before = copy(self._data)
        self._model.geom_friction[:, 0] = friction
        outcome = self.lift(pose)
        self._model.geom_friction[:, 0] = FRICTION[0]
        self._data, self.held = before, []
        return outcome

    def lift(self, pose: np.ndarray) -> Outcome:
        """Approach, close and rise. A touch of anything by the open hand is a crash, and stops it."""
        open_m = self._gripper.opening / 2
        bellows_m = BELLOWS_M if isinstance(self._tool, SuctionCup) else 0
        self._place_hand(pose @ shift(0, 0, -APPROACH_M - bellows_m))
        touches = self._bodies_touched
        if not (self._move((0, 0, APPROACH_M, open_m), APPROACH_S, until=touches) and self._run(0.1, until=touches)):
            return "crashed"
        self.held = self._suck(pose, self._tool) if isinstance(self._tool, SuctionCup) else self._pinch(pose)
        return "lifted" if self.held else "dropped"

    def move_hand(self, pose: np.ndarray) -> None:
        """A jump of the hand with what it holds, which keeps any slip in the grip. Nothing is struck on the way."""
        motion = pose @ inverted(self.hand_pose)
        for key in self.held:
            item = motion @ self.item_pose(key)
            self._data.joint(f"item{key}").qpos[:] = *item[:3, 3], *np.roll(to_xyzw(item), 1)
        self._set_base(pose @ shift(*-self._data.qpos[-5:-2]))
        self._mujoco.mj_kinematics(self._model, self._data)

    def put_down(self, release: np.ndarray) -> None:
        """Come straight down until the object touches, as with a force sensor. Then open, and back off."""
        up, open_m = release[2, :3], self._gripper.opening / 2  # in the hand's axes
        self.move_hand(shift(0, 0, APPROACH_M) @ release)
        start, grip = self._data.ctrl[:3].copy(), self._data.ctrl[3]
        self._move((*(start - (APPROACH_M - FEELING_M) * up), grip), APPROACH_S)
        self._move((*(start - (APPROACH_M + FEELING_M) * up), grip), LIFT_S, until=self._has_landed)
        down = self._data.ctrl[:3].copy()
        self._move((*down, open_m), CLOSE_S)
        self._move((*(down - (0, 0, APPROACH_M)), open_m), APPROACH_S)
        self.take_away([])

    def take_away(self, keys: list[int]) -> None:
        """These objects and the hand. The rest settle."""
        for key in keys:
            self.present.remove(key)
            self._data.joint(f"item{key}").qpos[:3] = 10 + key, 0, 0.3
        self.held = []
        self._place_hand(AWAY)
        self._settle()

    def _pinch(self, pose: np.ndarray) -> list[int]:
        squeeze_m = -0.02  # the fingers are driven past closed, up to their force limit
        self._move((0, 0, APPROACH_M, squeeze_m), CLOSE_S)
        self._move((*((0, 0, APPROACH_M) + LIFT_M * pose[2, :3]), squeeze_m), LIFT_S)
        self._run(HOLD_S)
        risen = [key for key, mesh in self.meshes().items() if mesh.vertices[:, 2].min() > LIFT_M / 10]
        return [key for key in risen if key + 1 in self._bodies_touched()]

    def _suck(self, pose: np.ndarray, cup: SuctionCup) -> list[int]:
        centres, masses = self._data.xipos[1:], self._model.body_mass[1:]
        held = [
            key for key, mesh in self.meshes().items() if holds(pose, cup.diameter, mesh, centres[key], masses[key])
        ]
        return held[:1]

    def _settle(self) -> None:
        for _ in range(round(LONGEST_SETTLING_S / SETTLE_S)):
            before = self._data.xipos[1 + np.array(self.present, int)]
            self._run(SETTLE_S)
            if np.allclose(self._data.xipos[1 + np.array(self.present, int)], before, atol=AT_REST_M, rtol=0):
                return

    def _place_hand(self, pose: np.ndarray) -> None:
        """Open, and at rest. Its joints are the last five: x, y, z and the two fingers."""
        open_m = self._gripper.opening / 2
        self._set_base(pose)
        self._data.qpos[-5:] = self._data.ctrl[:] = 0, 0, 0, open_m, open_m
        self._data.qvel[-5:] = 0

    def _set_base(self, pose: np.ndarray) -> None:
        self._data.mocap_pos[0] = pose[:3, 3]
        self._data.mocap_quat[0] = np.roll(to_xyzw(pose), 1)

    def _move(self, goal: tuple[float, ...], seconds: float, until: Callable[[], object] | None = None) -> bool:
        """To x, y, z in the hand's axes, and a finger's distance from the middle. False if `until` stops it."""
        start, end = self._data.ctrl.copy(), np.array([*goal, goal[3]])
        for progress in (1 - np.cos(np.linspace(0, np.pi, round(seconds / STEP_S)))) / 2:
            self._data.ctrl[:] = start + progress * (end - start)
            self._mujoco.mj_step(self._model, self._data)
            if self._on_step:
                self._on_step(self)
            if until and until():
                return False
        return True

    def _run(self, seconds: float, until: Callable[[], object] | None = None) -> bool:
        return self._move(tuple(self._data.ctrl[:4]), seconds, until)

    def _bodies_touched(self) -> set[int]:
        """By the hand. The table and walls are body 0, and item n is body n + 1."""
        pairs = self._data.contact.geom
        is_hand = self._is_hand[pairs]
        return set(self._model.geom_bodyid[pairs[is_hand[:, ::-1] & ~is_hand]].tolist())

    def _has_landed(self) -> bool:
        """Whether what is held touches anything but the hand."""
        pairs = self._data.contact.geom
        return bool(np.isin(self._model.geom_bodyid[pairs[~self._is_hand[pairs].any(1)]] - 1, self.held).any())

    def _pose_of(self, name: str) -> np.ndarray:
        body = self._data.body(name)
        return rigid(body.xmat.reshape(3, 3), body.xpos)


def _as_gripper(cup: SuctionCup) -> Gripper:
    """Its stiff part, which can crash: two fingers side by side are the end of the stem."""
    slit, finger = 0.001, 0.01
    stem = cup.diameter, cup.diameter, max(cup.length - BELLOWS_M - finger, slit)
    return Gripper(slit, (cup.diameter, (cup.diameter - slit) / 2, finger), stem, cup.wrist)


def _model_text(layout: Layout, gripper: Gripper) -> str:
    """The cell in MJCF. The hand's parts do not collide with each other."""
    assets, items = [], []
    for key, (item, pose) in enumerate(zip(layout.items, layout.poses, strict=True)):
        density = np.clip(DENSITY_KG_M3 * item.volume, *MASS_KG) / item.volume
        names = [f"part{key}_{number}" for number in range(len(item.convex_parts))]
        assets += [
            f'<mesh name="{name}" vertex="{_words(vertices)}" inertia="convex"/>'
            for name, vertices in zip(names, item.convex_parts, strict=True)
        ]
        geoms = "".join(f'<geom type="mesh" mesh="{name}" density="{density}"/>' for name in names)
        items.append(f'<body name="item{key}" {_placed(pose)}><freejoint name="item{key}"/>{geoms}</body>')
    fingers = [
        f'<body gravcomp="1"><joint name="finger{side}" axis="0 {side} 0" range="0 {gripper.opening / 2}"/>'
        f"{_box_geoms(gripper.finger_boxes(side, 0))}</body>"
        for side in (1, -1)
    ]
    return f"""
    <mujoco>
      <option timestep="{STEP_S}" integrator="implicitfast" cone="elliptic" impratio="10"/>
      <default>
        <geom friction="{_words(FRICTION)}" condim="6" solref="0.005 1" solimp="0.95 0.99 0.001"/>
        <position kp="40000" kv="700"/>
        <default class="hand">
          <geom contype="0"/>
          <joint type="slide" armature="0.3"/>
          <position kp="3000" kv="60" forcerange="{-GRIP_N} {GRIP_N}"/>
        </default>
      </default>
      <asset>{"".join(assets)}</asset>
      <worldbody>
        <geom type="plane" size="0 0 1"/>{_box_geoms(layout.walls)}
        {"".join(items)}
        <body mocap="true">
          <body name="hand" childclass="hand" gravcomp="1">
            <joint name="x" axis="1 0 0"/><joint name="y" axis="0 1 0"/><joint name="z" axis="0 0 1"/>
            {_box_geoms(gripper.body_boxes())}{"".join(fingers)}
          </body>
        </body>
      </worldbody>
      <equality><joint joint1="finger1" joint2="finger-1" solref="0.005 1"/></equality>
      <actuator>
        <position joint="x"/><position joint="y"/><position joint="z"/>
        <position class="hand" joint="finger1"/><position class="hand" joint="finger-1"/>
      </actuator>
    </mujoco>"""


def _box_geoms(boxes: list[Box]) -> str:
    return "".join(f'<geom type="box" size="{_words(box.size / 2)}" {_placed(box.pose)}/>' for box in boxes)


def _placed(pose: np.ndarray) -> str:
    return f'pos="{_words(pose[:3, 3])}" quat="{_words(np.roll(to_xyzw(pose), 1))}"'


def _words(numbers: Any) -> str:
    return " ".join(f"{number:.6f}" for number in np.ravel(numbers))
