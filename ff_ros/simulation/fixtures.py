"""Shelves, totes, soft supports and the furniture behind them: curved or cluttered, and yet no objects."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from ff_ros.geometry.points import at_most
from ff_ros.geometry.transforms import apply, inverted, rigid, rotation_about_z, shift
from ff_ros.simulation.objects.families import log_uniform
from ff_ros.simulation.objects.parts import ALONG, Part
from ff_ros.simulation.objects.shapes import ShapeSource, shape_of_parts
from ff_ros.simulation.scene import Placed, Scene, Slab, floor_at, stand
from ff_ros.simulation.surroundings import TABLE_HALF_THICKNESS_M

BOARD_HALF_THICKNESS_M = 0.01
LEANING_FRACTION = 0.5  # of a shelf's walls
SMALLEST_TOTE_M = 0.16  # half its length; a smaller one is a box, and so an object


def shelved(rng: Generator, scene: Scene, eye: np.ndarray) -> Scene:
    """The scene in one bay of a shelf that opens towards `eye`, perhaps with flat things leaning on its walls."""
    centre, _ = scene.footprint()
    away = centre - eye
    facing = rigid(rotation_about_z(np.arctan2(away[1], away[0]) + rng.normal(0, 0.25)), centre)
    (front, right, _), (back, left, top) = scene.moved(inverted(facing)).bounds()
    front, back = front - rng.uniform(0, 0.06), back + log_uniform(rng, 0.005, 0.15)
    right, left = right - log_uniform(rng, 0.01, 0.3), left + log_uniform(rng, 0.01, 0.3)
    facing = facing @ shift((front + back) / 2, (right + left) / 2, 0)
    deep, wide = (back - front) / 2, (left - right) / 2
    pitch = max(top, 0.12) + rng.uniform(0.03, 0.25)

    thin, bays = rng.uniform(0.002, BOARD_HALF_THICKNESS_M), rng.choice([1, 3])
    lip = rng.choice([0, rng.uniform(0.005, 0.02)])
    slabs = [Slab((thin, bays * wide + rng.choice([0, 5]), 3), facing @ shift(deep + thin, 0, 0))]
    for level in range(-2, 3):
        slabs.append(Slab((deep, bays * wide, thin), facing @ shift(0, 0, level * pitch - thin)))
        slabs.append(Slab((0.002, bays * wide, thin + lip), facing @ shift(-deep, 0, level * pitch - thin)))
    feet = [facing @ shift(deep, 0, 0)]  # of the walls, with x pointing into each
    if rng.random() < 0.8:
        slabs += [Slab((deep, thin, 2), facing @ shift(0, n * (wide + thin), 0)) for n in range(-bays, bays + 1, 2)]
        feet += [facing @ rigid(rotation_about_z(side * np.pi / 2), (0, side * wide, 0)) for side in (-1, 1)]
    if rng.random() < 0.4:  # posts
        post = rng.uniform(0.01, 0.025)
        slabs += [Slab((post, post, 2), facing @ shift(-deep, side * (wide + thin), 0)) for side in (-1, 1)]
    for foot in feet:
        if rng.random() < LEANING_FRACTION:
            scene = _with_leaning(rng, scene, foot, min(deep, wide), pitch)
    return replace(scene, slabs=[*slabs, floor_at(-rng.uniform(0.5, 1.2))])


def _with_leaning(rng: Generator, scene: Scene, foot: np.ndarray, half_width: float, height: float) -> Scene:
    """With a book or a packet against the wall whose foot has that pose, if there is room for one."""
    half_thickness = log_uniform(rng, 0.003, 0.025)
    half = np.array([half_thickness, half_width * rng.uniform(0.4, 0.9), height * rng.uniform(0.25, 0.47)])
    shape = shape_of_parts([Part(half, corner=0.05, edge=0.05)], 2 * half.max())
    tilted = stand(shape, 0, 0, Rotation.from_rotvec((0, rng.uniform(0.03, 0.7), 0)).as_matrix())
    reach = apply(tilted.world_from_shape, shape.shell)[:, 0].max()
    leaning = tilted.moved(foot @ shift(-reach, rng.uniform(-1, 1) * (half_width - half[1]), 0))
    points = apply(leaning.world_from_shape, at_most(shape.shell, 300))
    return replace(scene, objects=[*scene.objects, leaning]) if scene.is_clear_at(points) else scene


def toted(rng: Generator, scene: Scene, highest: float) -> Scene:
    """The scene in a tote with leaning walls: one of flat boards with a rim and ribs, or a moulded one."""
    low, high = scene.bounds()
    centre, _ = scene.footprint()
    inner = (high - low)[:2] / 2 + rng.uniform(0, rng.choice([0.03, 0.15]), 2)
    inner[inner.argmax()] = max(inner.max(), SMALLEST_TOTE_M)
    height = min(log_uniform(rng, 0.06, 0.3), highest)
    lean = rng.choice([0, rng.uniform(0, 0.25), rng.uniform(0.4, 1.5)], p=[0.25, 0.25, 0.5])
    slabs = [floor_at(-rng.choice([0.002, 0.03, rng.uniform(0.03, 0.7)]))]
    if lean > 0.25 or rng.random() < 0.4:
        return replace(scene, slabs=slabs, fixtures=[_moulded_tote(rng, centre, inner, height, lean)])
    slabs.append(Slab((inner[0], inner[1], 0.004), shift(centre[0], centre[1], -0.004)))
    for _ in range(rng.choice([0, 3, 6])):  # the panels and ridges that stiffen its floor
        half = inner * rng.uniform(0.03, 0.45, 2)
        x, y = centre[:2] + (inner - half) * rng.uniform(-1, 1, 2)
        slabs.append(Slab((half[0], half[1], rng.uniform(0.001, 0.003)), shift(x, y, 0)))
    rim = rng.choice([0.003, rng.uniform(0.005, 0.02)])
    ribs = rng.choice([0, 0, 2, 5])
    wall = rng.uniform(0.002, 0.006)
    for quarter in range(4):
        foot = rigid(rotation_about_z(quarter * np.pi / 2), centre) @ shift(inner[quarter % 2], 0, 0)
        leaning = foot @ rigid(Rotation.from_rotvec((0, lean, 0)).as_matrix())
        long = inner[1 - quarter % 2] + lean * height
        slabs.append(Slab((wall, long, height / 2), leaning @ shift(wall, 0, height / 2)))
        slabs.append(Slab((rim, long + 2 * rim, 0.005), leaning @ shift(rim, 0, height)))
        for y in np.linspace(-long, long, ribs + 2)[1:-1]:
            slabs.append(Slab((0.006, 0.012, height / 2), leaning @ shift(0, y, height / 2)))
    return replace(scene, slabs=slabs)


def _moulded_tote(rng: Generator, centre: np.ndarray, inner: np.ndarray, height: float, lean: float) -> Placed:
    """Its floor, at height 0, curves into its walls."""
    wall = 0.055 * inner.max()  # the thinnest that a shape's volume holds
    half = np.array([*(1.1 * inner + wall), (height + wall) / 2])
    flare = 1 + lean * height / inner.max() * ALONG ** rng.uniform(0.4, 1)
    part = Part(half, corner=rng.uniform(0.05, 0.5), edge=rng.uniform(0.2, 0.9), profile=flare, wall=wall)
    length = 2 * max(half[:2].max() * flare[-1], half[2])
    return Placed(shape_of_parts([part], length), shift(centre[0], centre[1], half[2] - wall))


def furnished(rng: Generator, scene: Scene, eye: np.ndarray, furniture: ShapeSource) -> Scene:
    """Where the scene is on a table: it gets legs, or a small or soft one takes its place. Furniture stands behind."""
    table, *slabs = scene.slabs
    if table.half[2] != TABLE_HALF_THICKNESS_M:
        return scene
    centre, _ = scene.footprint()
    height = rng.uniform(0.35, 0.8)
    build_support = (_on_legs, _small_table, _soft_seat)[rng.choice(3, p=[0.42, 0.23, 0.35])]
    support = build_support(rng, scene, eye, height)
    slabs, fixtures = [*support.slabs, *slabs], support.fixtures
    if rng.random() < 0.8:
        slabs = [slab for slab in slabs if slab.half != floor_at(0).half] + [floor_at(-height)]
    reach = fixtures[0].shape.scale if fixtures else np.hypot(*table.half[:2])
    away = np.arctan2(centre[1] - eye[1], centre[0] - eye[0])
    for _ in range(rng.choice([0, 0, 1, 3])):
        shape = furniture(rng)
        direction = rotation_about_z(away + rng.uniform(-0.9, 0.9))[:, 0]
        x, y, _ = centre + direction * (reach + shape.scale * rng.uniform(0.6, 2))
        pose = stand(shape, x, y, rotation_about_z(rng.uniform(0, 2 * np.pi))).world_from_shape
        fixtures.append(Placed(shape, shift(0, 0, -height) @ pose))
    return Scene(support.objects, slabs, fixtures)


def _on_legs(rng: Generator, scene: Scene, eye: np.ndarray, height: float) -> Scene:
    """The scene's table with legs, and with sheets of paper on it, which are too thin to be objects."""
    table = scene.slabs[0]
    half, leg = np.array(table.half[:2]), rng.uniform(0.012, 0.035)
    corners = (half - leg - rng.uniform(0, 0.2) * half.min()) * [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    slabs = [Slab((leg, leg, height / 2), table.world_from_slab @ shift(x, y, -height / 2)) for x, y in corners]
    for _ in range(rng.choice([0, 3])):
        sheet = half * rng.uniform(0.1, 0.5, 2)
        x, y = (half - sheet) * rng.uniform(-1, 1, 2)
        pose = table.world_from_slab @ shift(x, y, table.half[2])
        slabs.append(Slab((sheet[0], sheet[1], rng.uniform(0.0005, 0.003)), pose))
    return Scene(scene.objects, [table, *slabs])


def _small_table(rng: Generator, scene: Scene, eye: np.ndarray, height: float) -> Scene:
    """A stool or a stand that is hardly larger than its load."""
    low, high = scene.bounds()
    x, y, _ = (low + high) / 2
    half = np.array([*((high - low)[:2] / 2 * rng.uniform(1, 1.4, 2)).clip(0.1), log_uniform(rng, 0.006, 0.03)])
    top = Part(half, corner=rng.choice([0.05, 0.4, 0.8]), edge=rng.uniform(0.1, 0.9))
    post = rng.uniform(0.01, 0.025)
    feet = 0.7 * half[:2] * [(1, 1), (1, -1), (-1, 1), (-1, -1)] if rng.random() < 0.5 else [(0, 0)]
    legs = [Slab((post, post, height / 2), shift(x + u, y + v, -height / 2 - half[2])) for u, v in feet]
    return Scene(scene.objects, legs, [Placed(shape_of_parts([top], 2 * half.max()), shift(x, y, -half[2]))])


def _soft_seat(rng: Generator, scene: Scene, eye: np.ndarray, height: float) -> Scene:
    """A cushion into which things sink a little, perhaps between the back and arms of a chair."""
    low, high = scene.bounds()
    half = np.array([*((high - low)[:2] / 2 + rng.exponential(rng.choice([0.04, 0.15]), 2)), rng.uniform(0.04, 0.25)])
    half[:2] = half[:2].clip(0.17)  # a smaller one is a box, and so an object
    seat = Part(half, corner=rng.choice([0.05, 0.3, 1.0]), edge=log_uniform(rng, 0.05, 0.7))
    x, y, _ = (low + high) / 2
    top = shift(x, y, rng.choice([0, rng.uniform(0, 0.006)]))
    fixtures = [Placed(shape_of_parts([seat], 2 * half.max()), top @ shift(0, 0, -half[2]))]
    for quarter in rng.permutation(4)[: rng.choice([0, 3, 3])]:
        side = np.array([rng.uniform(0.04, 0.1), 1.1 * half[1 - quarter % 2], rng.uniform(0.15, 0.4)])
        pose = top @ rigid(rotation_about_z(quarter * np.pi / 2)) @ shift(half[quarter % 2] + 0.8 * side[0], 0, 0)
        if (eye - pose[:3, 3]) @ pose[:3, 0] < -side[0]:
            soft = rng.uniform(0.3, 1)
            fixtures.append(Placed(shape_of_parts([Part(side, corner=soft, edge=soft)], 2 * side.max()), pose))
            if rng.random() < LEANING_FRACTION:
                foot = pose @ shift(-side[0], rng.uniform(-0.6, 0.6) * side[1], 0)
                scene = _with_leaning(rng, scene, foot, half_width=0.09, height=0.25)
    return Scene(scene.objects, [], fixtures)
