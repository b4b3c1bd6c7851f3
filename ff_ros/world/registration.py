"""The rigid motion that lays known surfels onto a depth image.

It is point-to-plane ICP with one more kind of pair: a surfel that is seen through, or sunk in the support, is drawn
to the nearest surface. That fixes what planes cannot, such as a bar that slides along its length. What nothing fixes
stays as the prior has it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ff_ros.geometry.imaging.visibility import DepthImage, compiled_tolerance, point_at
from ff_ros.geometry.transforms import rigid, rotation_of
from ff_ros.geometry.vectors import Vector, compiled, cross, dot, inlined, minus, moved, read, scaled, unit
from ff_ros.limits import LARGEST_ID
from ff_ros.world.noise import SIGMAS
from ff_ros.world.snapshot import SUPPORT
from ff_ros.world.surfels import Surfels

STEP_M = 0.01  # the sigma of a move that nothing predicted
GATE_M = SIGMAS * STEP_M
ITERATIONS = 12
SETTLED_M = 0.0005
SHRINKING = 0.6  # of the gate, with each iteration
INDEPENDENT = 30  # the readings that a whole surface is worth, since their errors are much alike
EDGE_WEIGHT = 3  # few pairs lie along an edge, and the noisy normals of all the others hold it back
ANY_MASK = (1, 2 * LARGEST_ID)
AROUND = np.array([(math.sin(angle), math.cos(angle)) for angle in np.arange(8) * np.pi / 4])


@dataclass(frozen=True)
class Pairing:
    """Surfels, and the pixels of an image that they are to lie on."""

    surfels: Surfels
    image: DepthImage
    labels: np.ndarray
    wanted: tuple[int, int] = ANY_MASK  # the first and last label
    sign: int = 1  # -1: the image moves, and the surfels stay


def register(
    pairings: Callable[[np.ndarray], list[Pairing]],
    start: np.ndarray,
    centre: np.ndarray,
    prior: np.ndarray,
    gate: float,
) -> np.ndarray:
    """The best motion near `start`. `pairings` says what is to coincide under a motion.

    `prior` is the information (6, 6) of a translation and a rotation about `centre`, away from `start`. At first,
    surfels are paired with surfaces up to `gate` metres away.
    """
    motion, total = start, np.zeros(6)
    for iteration in range(ITERATIONS):
        equations = np.zeros((6, 7))
        for pairing in pairings(motion):
            _add(equations, pairing, centre + total[:3], gate * SHRINKING**iteration)
        step = np.linalg.solve(equations[:, :6] + prior, equations[:, 6] - prior @ total)
        motion = twisted(step, centre + total[:3]) @ motion
        total += step
        # A turn counts by how far it moved the pairs, since one about an axis of symmetry never settles.
        turned = step[3:] @ equations[3:, 3:6] @ step[3:] / (np.trace(equations[:3, :3]) + 1)
        if step[:3] @ step[:3] + turned < SETTLED_M**2:
            break
    return motion


def twisted(twist: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The motion of a translation and a rotation vector (6,) about `centre`."""
    rotation = rotation_of(twist[3:])
    return rigid(rotation, centre + twist[:3] - rotation @ centre)


@compiled
def twist_of(motion: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The inverse of `twisted`, for less than a half turn."""
    axis = motion[2, 1] - motion[1, 2], motion[0, 2] - motion[2, 0], motion[1, 0] - motion[0, 1]
    angle = math.atan2(math.sqrt(dot(axis, axis)), motion[0, 0] + motion[1, 1] + motion[2, 2] - 1)
    point = centre[0], centre[1], centre[2]
    return np.array((*minus(moved(motion, centre[0], centre[1], centre[2]), point), *scaled(unit(axis), angle)))


def _add(equations: np.ndarray, pairing: Pairing, centre: np.ndarray, gate: float) -> None:
    image, surfels = pairing.image, pairing.surfels
    lens = image.pixel_from_world, image.world_from_pixel, float(image.camera.fx), float(image.noise)
    pairs = _pairs(
        surfels.points, surfels.normals, image.depth, pairing.labels, pairing.wanted, lens, gate, pairing.sign
    )
    _accumulate(equations, surfels.points - centre, pairs, pairing.sign)


@compiled
def _pairs(
    points: np.ndarray,
    normals: np.ndarray,
    depth: np.ndarray,
    labels: np.ndarray,
    wanted: tuple[int, int],
    lens: tuple[np.ndarray, np.ndarray, float, float],
    gate: float,
    sign: int,
) -> np.ndarray:
    """(n, 5): the direction in which each surfel is pulled, how far, and the pair's weight."""
    pixel_from_world, world_from_pixel, focal, noise = lens
    eye = moved(world_from_pixel, 0.0, 0.0, 0.0)
    pairs = np.zeros((len(points), 5))
    for n in range(len(points)):
        point, normal = read(points, n, 0), read(normals, n, 0)
        u, v, z = moved(pixel_from_world, point[0], point[1], point[2])
        if not (z > 0 and 0 <= v / z + 0.5 < depth.shape[0] and 0 <= u / z + 0.5 < depth.shape[1]):
            continue
        row, column = int(v / z + 0.5), int(u / z + 0.5)
        tolerance, gap = compiled_tolerance(z, noise), depth[row, column] - z
        cosine, reach = dot(normal, unit(minus(eye, point))), max(gate, 2 * tolerance)
        is_sunk = labels[row, column] == SUPPORT < wanted[0] and -reach < gap < -tolerance
        is_through = gap > 2 * tolerance or is_sunk
        is_hidden = gap < -tolerance and (sign < 0 or not wanted[0] <= labels[row, column] <= wanted[1])
        if depth[row, column] == 0 or not (is_through or (cosine > 0 and not is_hidden)):
            continue
        # A surfel that is as near as noise allows needs no search.
        pixels = 0.0 if abs(gap) < tolerance else reach * focal / z
        offset = _to_nearest(point, depth, labels, wanted, world_from_pixel, row, column, pixels)
        distance = math.sqrt(dot(offset, offset))
        if distance < reach:
            is_edge = is_through and wanted[0] > 0 and abs(dot(offset, normal)) < tolerance
            direction = scaled(offset, 1 / (distance + 1e-9)) if is_edge else normal
            pull = dot(offset, direction)
            pairs[n, 0], pairs[n, 1], pairs[n, 2], pairs[n, 3] = direction[0], direction[1], direction[2], pull
            pairs[n, 4] = (
                (EDGE_WEIGHT if is_edge else 1)
                * INDEPENDENT
                / len(points)
                * (2 / tolerance) ** 2
                / (1 + (3 * pull / reach) ** 2)
            )
    return pairs


@inlined
def _to_nearest(
    point: Vector,
    depth: np.ndarray,
    labels: np.ndarray,
    wanted: tuple[int, int],
    world_from_pixel: np.ndarray,
    row: int,
    column: int,
    pixels: float,
) -> Vector:
    """To about the nearest wanted point, from rings around a pixel whose radii double up to `pixels`."""
    best, radius = (1e3, 0.0, 0.0), 0.0
    while radius <= pixels:
        for spoke in range(len(AROUND) if radius else 1):
            r, c = row + round(radius * AROUND[spoke, 0]), column + round(radius * AROUND[spoke, 1])
            inside = 0 <= r < depth.shape[0] and 0 <= c < depth.shape[1]
            if inside and depth[r, c] > 0 and wanted[0] <= labels[r, c] <= wanted[1]:
                offset = minus(point_at(depth, world_from_pixel, r, c), point)
                best = offset if dot(offset, offset) < dot(best, best) else best
        radius = max(2 * radius, 1.0)
    return best


@compiled
def _accumulate(equations: np.ndarray, levers: np.ndarray, pairs: np.ndarray, sign: int) -> None:
    """Add to the normal equations (6, 7) of a translation and a rotation that close each pair."""
    for n in range(len(pairs)):
        if pairs[n, 4] > 0:
            direction = read(pairs, n, 0)
            row = (*direction, *cross(read(levers, n, 0), direction), sign * pairs[n, 3])
            for i in range(6):
                for j in range(7):
                    equations[i, j] += pairs[n, 4] * row[i] * row[j]
