"""The one primitive that every procedural object is made of: a rounded prism with a profile."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ff_ros.geometry.transforms import axes_about
from ff_ros.geometry.vectors import compiled, inlined

KNOTS = 24
ALONG = np.linspace(0, 1, KNOTS)
THINNEST = 0.026  # half-thickness that a shape's volume can still hold
FILL = 0.9  # a shape's longest half-extent within [-1, 1]
# The columns of a part's row. AT and HALF are the first of three, and ROTATION of nine.
AT, HALF, ROTATION, CORNER, EDGE, WALL, CUT, BLEND, PROFILE = 0, 3, 6, 15, 16, 17, 18, 19, 20


@dataclass
class Part:
    half: ArrayLike
    at: ArrayLike = (0.0, 0.0, 0.0)
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    corner: float = 1.0  # the section, from 0 square to 1 round
    edge: float = 0.1  # rounding of the two ends
    profile: ArrayLike = 1.0  # the section's scale along z
    wall: float = 0.0  # above 0: hollow, and open at the top
    cut: bool = False  # taken away from the parts before it
    blend: float = 0.0

    def row(self) -> np.ndarray:
        style = [self.corner, self.edge, self.wall, self.cut, self.blend]
        return np.concatenate([self.at, self.half, self.rotation.ravel(), style, np.broadcast_to(self.profile, KNOTS)])


def rod(start: ArrayLike, end: ArrayLike, radius: float, taper: float = 1.0, corner: float = 1.0) -> Part:
    along = np.subtract(end, start) + 1e-6
    half = (radius, radius, float(np.linalg.norm(along)) / 2 + 0.7 * radius)
    rotation = axes_about(along, (0, 1, 0))
    return Part(half, np.add(start, end) / 2, rotation, corner, 0.1 + 0.85 * corner, 1 + (taper - 1) * ALONG)


def part_table(parts: list[Part]) -> np.ndarray:
    """A row for each part, centred and scaled to fill [-1, 1]."""
    table = np.stack([part.row() for part in parts])
    solid = table[table[:, CUT] == 0]
    centres, half = solid[:, AT:HALF], solid[:, HALF:ROTATION].copy()
    half[:, :2] *= solid[:, PROFILE:].max(1, keepdims=True)
    reach = np.einsum("nij,nj->ni", np.abs(solid[:, ROTATION:CORNER].reshape(-1, 3, 3)), half)
    low, high = (centres - reach).min(0), (centres + reach).max(0)
    table[:, AT:HALF] -= (low + high) / 2
    table[:, [*range(AT, ROTATION), WALL, BLEND]] *= 2 * FILL / (high - low).max()
    table[:, HALF:ROTATION] = table[:, HALF:ROTATION].clip(THINNEST)
    table[:, WALL] = np.where(table[:, WALL] > 0, table[:, WALL].clip(1.6 * THINNEST), 0)
    return table


@inlined
def _rounded_box(u: float, v: float, radius: float) -> float:
    u, v = u + radius, v + radius
    return math.sqrt(max(u, 0.0) ** 2 + max(v, 0.0) ** 2) + min(max(u, v), 0.0) - radius


@compiled
def distance_to_parts(table: np.ndarray, px: float, py: float, pz: float) -> float:
    """Signed distance, negative inside."""
    nearest = 9.0
    for n in range(len(table)):
        dx, dy, dz = px - table[n, AT], py - table[n, AT + 1], pz - table[n, AT + 2]
        x = table[n, ROTATION] * dx + table[n, ROTATION + 3] * dy + table[n, ROTATION + 6] * dz
        y = table[n, ROTATION + 1] * dx + table[n, ROTATION + 4] * dy + table[n, ROTATION + 7] * dz
        z = table[n, ROTATION + 2] * dx + table[n, ROTATION + 5] * dy + table[n, ROTATION + 8] * dz
        a, b, h = table[n, HALF], table[n, HALF + 1], table[n, HALF + 2]
        corner, edge, wall, blend = table[n, CORNER], table[n, EDGE], table[n, WALL], table[n, BLEND]
        along = min(max(z / h / 2 + 0.5, 0.0), 0.99999) * (KNOTS - 1)
        knot = int(along)
        rise = table[n, PROFILE + knot + 1] - table[n, PROFILE + knot]
        scale = table[n, PROFILE + knot] + rise * (along - knot)
        slant = math.sqrt(1 + (rise * (KNOTS - 1) * (a + b) / (4 * h)) ** 2)
        narrow = min(a, b) * scale
        side = _rounded_box(abs(x) - a * scale, abs(y) - b * scale, corner * narrow) / slant
        distance = _rounded_box(side, abs(z) - h, edge * min(narrow / slant, h))
        if wall > 0:
            distance = max(distance, -max(side, -z - h) - wall)
        if table[n, CUT] > 0:
            nearest = max(nearest, -distance)
        else:
            overlap = max(blend - abs(nearest - distance), 0.0)
            nearest = min(nearest, distance) - overlap**2 / (4 * blend + 1e-6)
    return nearest
