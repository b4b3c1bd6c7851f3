"""Families of household objects, each a function from a random generator to parts."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from ff_ros.geometry.transforms import rotation_about_z, unit
from ff_ros.simulation.objects.parts import ALONG, KNOTS, Part, rod

UPRIGHT = np.eye(3)
ALONG_X = np.array([[0, 0, 1], [0, 1, 0], [-1, 0, 0.0]])
ALONG_Y = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0.0]])
AXIS_ROTATIONS = (UPRIGHT, ALONG_X, ALONG_Y)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def weighted_index(rng: Generator, weights: Sequence[float]) -> int:
    return int(rng.choice(len(weights), p=np.divide(weights, np.sum(weights))))


def _neck(rng: Generator) -> np.ndarray:
    start, neck = rng.uniform(0.45, 0.85), rng.uniform(0.2, 0.7)
    ramp = np.clip((ALONG - start) / rng.uniform(0.05, 0.35), 0, 1)
    waist = 1 + rng.choice([0, 0.04, 0.1]) * np.sin(rng.uniform(3, 12) * ALONG + rng.uniform(0, 6))
    return waist * (1 - (1 - neck) * ramp**2 * (3 - 2 * ramp))


def _outline(rng: Generator) -> np.ndarray:
    kind = rng.integers(5)
    if kind == 0:
        return 1 - rng.uniform(0, 0.6) * (ALONG if rng.random() < 0.5 else 1 - ALONG)
    if kind == 1:
        return np.sqrt(1.003 - (2 * ALONG - 1) ** 2) * (1 + rng.uniform(-0.25, 0.25) * (2 * ALONG - 1))
    if kind == 2:
        return _neck(rng)
    knots = rng.uniform(0.25, 1, rng.integers(3, 8))
    jagged = np.interp(ALONG, np.linspace(0, 1, len(knots)), knots)
    return np.convolve(np.pad(jagged, 1, "edge"), [0.25, 0.5, 0.25], "valid")


def _handle(rng: Generator, x: float, z: float, size: float) -> list[Part]:
    angles = np.linspace(-1.75, 1.75, 6)
    width, radius = size * rng.uniform(0.6, 1.2), rng.uniform(0.07, 0.16)
    path = np.stack([x + width * (np.cos(angles) + 0.15), 0 * angles, z + size * np.sin(angles)], 1)
    return [rod(start, end, radius) for start, end in pairwise(path)]


def box(rng: Generator) -> list[Part]:
    width = log_uniform(rng, 0.35, 1)
    half = np.array([1, width, width * log_uniform(rng, 0.2, 1)])
    corner = rng.choice([0.03, 0.1, rng.random()], p=[0.45, 0.3, 0.25])
    taper = 1 - rng.choice([0, 0.2], p=[0.88, 0.12]) * rng.random() * ALONG
    return [Part(rng.permutation(half), corner=corner, edge=log_uniform(rng, 0.02, 0.25), profile=taper)]


def can(rng: Generator) -> list[Part]:
    height = log_uniform(rng, 0.3, 3) if rng.random() < 0.75 else rng.uniform(3, 8)
    return [Part((1, 1, height), edge=log_uniform(rng, 0.02, 0.3))]


def cube(rng: Generator) -> list[Part]:
    return [Part(np.exp(rng.normal(0, 0.1, 3)), corner=0.03, edge=log_uniform(rng, 0.02, 0.15))]


def pin(rng: Generator) -> list[Part]:
    return [Part((1, 1, rng.uniform(2.5, 7)), edge=log_uniform(rng, 0.05, 0.5))]


def ball(rng: Generator) -> list[Part]:
    radius, height = np.exp(rng.normal(0, rng.choice([0.01, 0.08, 0.25]), 2)).clip(0.4, 2)
    return [Part((radius, radius, height), edge=1.0)]


def bottle(rng: Generator) -> list[Part]:
    height = rng.uniform(1.4, 4)
    depth, corner = (1, 1) if rng.random() < 0.55 else (rng.uniform(0.45, 0.85), rng.uniform(0.4, 1))
    parts = [Part((1, depth, height), corner=corner, edge=log_uniform(rng, 0.1, 0.5), profile=_neck(rng))]
    if rng.random() < 0.12:
        parts.append(rod((0.3, 0, 0.93 * height), (-0.8, 0, 0.95 * height), rng.uniform(0.2, 0.33), 0.7))
    return parts


def turned(rng: Generator) -> list[Part]:
    height = log_uniform(rng, 0.5, 3)
    depth, corner = (1, 1) if rng.random() < 0.7 else (rng.uniform(0.4, 1), rng.uniform(0.2, 1))
    parts = [Part((1, depth, height), corner=corner, edge=log_uniform(rng, 0.05, 0.4), profile=_outline(rng))]
    if rng.random() < 0.2:
        parts += _handle(rng, 0.7, 0.1 * height, 0.45 * height)
    if rng.random() < 0.15:
        spout = rng.uniform(0.12, 0.3)
        parts.append(rod((0, 0, rng.uniform(0, 0.9) * height), (-1.2, 0, 0.9 * height), spout, 0.7))
    return parts


def _vessel(rng: Generator, height: float, foot: float) -> Part:
    profile = foot + (1 - foot) * (1 - (1 - ALONG) ** rng.uniform(1, 3))
    depth, corner = (1, 1) if rng.random() < 0.85 else (rng.uniform(0.55, 1), rng.uniform(0.05, 0.6))
    return Part((1, depth, height), corner=corner, profile=profile, wall=log_uniform(rng, 0.05, 0.12) * max(1, height))


def cup(rng: Generator) -> list[Part]:
    """Cups, mugs and jugs."""
    height = rng.uniform(0.7, 1.9)
    body = _vessel(rng, height, rng.uniform(0.7, 1.12))
    if rng.random() < 0.12:
        body.profile = _outline(rng).clip(0.35)
    if height > 1.2 and rng.random() < 0.3:  # with its lid on
        body.wall = 0
    waist = np.asarray(body.profile)[KNOTS // 2]
    if rng.random() < 0.55:
        return [body, *_handle(rng, waist, rng.uniform(0, 0.25) * height, rng.uniform(0.45, 0.7) * height)]
    return [body]


def bowl(rng: Generator) -> list[Part]:
    """Plates, bowls, trays and pans."""
    height = log_uniform(rng, 0.1, 0.65)
    parts = [_vessel(rng, height, rng.uniform(0.4, 0.95))]
    if rng.random() < 0.18:
        parts.append(rod((1, 0, 0.7 * height), (rng.uniform(1.8, 2.6), 0, height + rng.uniform(0, 0.3)), 0.1))
    return parts


def upturned(rng: Generator) -> list[Part]:
    """Bowls and tubs on their rims, on which things get stacked."""
    return [replace(_vessel(rng, rng.uniform(0.25, 0.7), rng.uniform(0.4, 0.8)), rotation=np.diag([1.0, -1, -1]))]


def _lump(rng: Generator, size: float) -> Part:
    half = size * np.exp(rng.uniform(-1.3, 0, 3))
    corner = rng.choice([0.05, 0.4, 1, 1])
    if corner == 1 and rng.random() < 0.7:
        half[1] = half[0]
    profile = _outline(rng) if rng.random() < 0.3 else 1.0
    rotation = AXIS_ROTATIONS[rng.integers(3)]
    return Part(half.clip(0.06), rotation=rotation, corner=corner, edge=rng.choice([0.05, 0.4, 1]), profile=profile)


def compound(rng: Generator) -> list[Part]:
    """Toys and appliances: parts grown from each other, usually with a mirror plane."""
    mirrored, square, blend = rng.random() < 0.75, rng.random() < 0.6, rng.choice([0, 0.05, 0.2])
    mirror, parts = np.diag([1, -1, 1]), [_lump(rng, 1)]
    for _ in range(rng.integers(1, 5)):
        parent = parts[rng.integers(len(parts))] if rng.random() < 0.4 else parts[0]
        offset = rng.uniform(-1, 1, 3) * (rng.random(3) < 0.6)
        offset[rng.integers(3)] = rng.choice([-1, 1])
        at = parent.at + 0.9 * parent.rotation @ np.multiply(offset, parent.half)
        paired = mirrored and rng.random() < 0.4
        centred = mirrored and not paired
        part = replace(_lump(rng, rng.uniform(0.35, 1)), blend=blend, cut=rng.random() < 0.1)
        part.at = at * [1, 0, 1] if centred else at
        if not square:
            tilt = Rotation.from_rotvec(rng.normal(0, 0.6, 3) * ([0, 1, 0] if centred else 1))
            part.rotation = tilt.apply(part.rotation.T).T
        parts += [part, replace(part, at=mirror @ at, rotation=mirror @ part.rotation)] if paired else [part]
    return parts


def power_tool(rng: Generator) -> list[Part]:
    """Drills, dryers and glue guns: a barrel on a grip, often with a battery for a foot."""
    barrel, length, back = rng.uniform(0.22, 0.4), rng.uniform(0.55, 0.9), rng.uniform(-0.45, 0)
    heel, grip, blend = back - rng.uniform(0, 0.3), rng.uniform(0.16, 0.27), rng.choice([0, 0.08, 0.2])
    housing = _outline(rng).clip(0.75) if rng.random() < 0.6 else 1.0
    nose = length + rng.uniform(0, 0.4)
    parts = [
        Part((barrel, barrel, length), (0, 0, 0.7), ALONG_X, rng.uniform(0.5, 1), 0.5, housing),
        rod((0, 0, 0.7), (nose, 0, 0.7), barrel * rng.uniform(0.3, 0.8), rng.uniform(0.7, 1.1)),
        replace(rod((back, 0, 0.6), (heel, 0, -0.6), grip, rng.uniform(0.8, 1.2)), blend=blend),
    ]
    if rng.random() < 0.6:  # the trigger
        parts.append(Part((0.12, 0.08, rng.uniform(0.1, 0.2)), (back + grip, 0, 0.55 - barrel), corner=0.4, edge=0.4))
    if rng.random() < 0.75:
        half = np.array([rng.uniform(0.35, 0.7), rng.uniform(0.22, 0.48), rng.uniform(0.12, 0.3)])
        at = (heel + rng.uniform(0, 0.5) * half[0], 0, -0.65 - half[2])
        parts.append(Part(half, at, corner=rng.uniform(0.1, 0.6), edge=rng.uniform(0.1, 0.6), blend=blend))
    return parts


def tube(rng: Generator) -> list[Part]:
    heading = np.cumsum(rng.normal(0, 0.3) + rng.normal(0, rng.choice([0, 0.25]), 6))
    path = 0.4 * np.cumsum(np.stack([np.cos(heading), np.sin(heading), 0 * heading], 1), 0)
    radii = log_uniform(rng, 0.08, 0.35) * (1 - rng.uniform(0, 0.6) * np.linspace(-1, 1, 6) ** 2)
    return [rod(path[n], path[n + 1], radii[n], radii[n + 1] / radii[n]) for n in range(5)]


def hand_tool(rng: Generator) -> list[Part]:
    grip, shaft, split = rng.uniform(0.06, 0.18), rng.uniform(0.03, 0.09), rng.uniform(-0.3, 0.5)
    parts = [rod((-1, 0, 0), (split, 0, 0), grip, rng.uniform(0.7, 1.2), rng.choice([0.4, 1]))]
    parts.append(rod((split, 0, 0), (1, 0, 0), shaft))
    if rng.random() < 0.7:
        half = (log_uniform(rng, 0.08, 0.45), log_uniform(rng, 0.1, 0.5), log_uniform(rng, 0.03, 0.2))
        at = (0.9, rng.choice([0, 0.5]) * half[1], 0)
        parts.append(Part(half, at, corner=rng.random(), edge=rng.random(), blend=0.05))
    return parts


def bracket(rng: Generator) -> list[Part]:
    """Clamps, keys and letters: a flat outline, extruded."""
    thickness, parts = log_uniform(rng, 0.05, 0.4), []
    at = np.zeros(3)
    for index in range(rng.integers(2, 6)):
        cut = index > 1 and rng.random() < 0.35
        half = np.array([log_uniform(rng, 0.2, 1), log_uniform(rng, 0.12, 0.5), thickness * (2 if cut else 1)])
        rotation = rotation_about_z(rng.choice([0, np.pi / 2, rng.uniform(0, 3)]))
        parts.append(Part(half, at, rotation, rng.choice([0.05, 1]), cut=cut))
        at = at if cut else at + rotation @ (half * rng.uniform(-0.9, 0.9, 3) * [1, 1, 0])
    return parts


def figurine(rng: Generator) -> list[Part]:
    """Toy animals and dolls: a rounded body and head, with limbs in pairs."""
    soft, mirror = rng.uniform(0.1, 0.35), np.array([1, -1, 1])
    body = np.array([1, rng.uniform(0.4, 0.8), rng.uniform(0.45, 0.9)])
    body = body if rng.random() < 0.6 else body[::-1]  # on all fours, or upright
    head = rng.uniform(0.3, 0.65) * rng.uniform(0.85, 1.15, 3)
    neck = body * (rng.uniform(0.2, 0.9), 0, rng.uniform(0.5, 1))
    face = neck + unit(np.add(neck, (0, 0, 0.5))) * rng.uniform(0.3, 1.5) * head[2]
    parts = [Part(body, edge=1.0), Part(head, face, edge=1.0), rod(0.5 * neck, face, rng.uniform(0.4, 0.8) * head[1])]
    if rng.random() < 0.6:
        parts.append(rod(face, face + head * (rng.uniform(0.7, 1.3), 0, -0.2), rng.uniform(0.3, 0.6) * head[2], 0.7))
    if rng.random() < 0.5:
        parts.append(rod(body * (-0.7, 0, 0), body * (-1.1, 0, rng.uniform(-0.5, 1.5)), rng.uniform(0.08, 0.25), 0.6))
    limbs: list[tuple] = []  # root, reach and radius
    if rng.random() < 0.5:
        limbs.append((face + head * (0, 0.5, 0.5), head * (0, rng.uniform(0, 0.6), rng.uniform(0, 0.9)), 0.3 * head[1]))
    if rng.random() < 0.7:
        length, radius = rng.uniform(0.2, 0.9), rng.uniform(0.13, 0.3)
        limbs += [(body * (x, 0.6, -0.4), (0, 0.05, -0.5 * body[2] - length), radius) for x in (-0.55, 0.55)]
    if rng.random() < 0.3:
        limbs.append((body * (0, 0.8, 0.4), rng.uniform((-0.3, 0, -0.8), (0.7, 0.5, 0.2)), rng.uniform(0.13, 0.25)))
    parts += [rod(side * root, side * (root + reach), radius) for root, reach, radius in limbs for side in (1, mirror)]
    return [replace(part, blend=soft) for part in parts]


def fitting(rng: Generator) -> list[Part]:
    """Sockets, caps, rolls and housings: steps on one axis, often bored."""
    corner, depth = (1.0, 1.0) if rng.random() < 0.65 else (rng.uniform(0.05, 0.6), rng.uniform(0.4, 1))
    parts, top = [], 0.0
    for radius in [1.0, *rng.uniform(0.4, 1.1, rng.integers(3))]:
        height = log_uniform(rng, 0.2, 1)
        parts.append(Part((radius, radius * depth, 1.05 * height), (0, 0, top + height), corner=corner))
        top += 2 * height
    if rng.random() < 0.7:
        bore = rng.uniform(0.4, 0.88) * min(np.asarray(part.half)[0] for part in parts)
        floor = rng.choice([-0.5, rng.uniform(0.1, 0.7)]) * top
        parts.append(Part((bore, bore * depth, top), (0, 0, floor + top), corner=corner, cut=True))
    return parts
