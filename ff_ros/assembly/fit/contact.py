"""How two pieces meet: where their breaks touch, where their skins run flush, and where one enters the other."""

import math
from typing import NamedTuple

import numpy as np

from ff_ros.assembly.fit import statistics as at
from ff_ros.assembly.fit.seams import add_faces, add_skins
from ff_ros.assembly.fit.statistics import COARSE, MEASURE, PiecePairing, bin_of, constrain, robust_weight
from ff_ros.assembly.surface.columns import AREA, BREAK, LEAN, NORMAL, POINT, RELIEF, ROUGHNESS, SCATTER
from ff_ros.assembly.surface.grid import cell_at
from ff_ros.assembly.surface.samples import Surfaces
from ff_ros.geometry.vectors import Vector, compiled, dot, inlined, minus, move, plus, read, rotate, unit

_OPPOSED = -0.6  # the cosine between two normals below which they face each other
_ALIGNED = 0.8  # and above which they face the same way
_TOUCHING_GAP = 0.6  # spacings
_WORN_GAP = 1.5  # spacings
_NO_GAP = 1e9  # for a probe that faces nothing
_EDGE_LEAN = 0.05  # a squared lean above this is an edge's, and below it a bump's
_SMOOTH_ROUGHNESS = 0.01


class _Probe(NamedTuple):
    """A sample of the source, in the target's frame."""

    row: int
    point: Vector
    normal: Vector
    lean: Vector
    amount: float


class _Lengths(NamedTuple):
    pitch: float  # the target's spacing
    spacing: float  # the coarser of the two
    slack: float  # the tolerance, as a length
    reach: float  # beyond this, two samples have nothing to do with each other


@compiled
def add_contact(
    surfaces: Surfaces,
    pairing: PiecePairing,
    probes: np.ndarray,
    fraction: float,
    stats: np.ndarray,
    covered: np.ndarray,
) -> None:
    """Add to `stats` (STATS_SIZE,) what the source's `probes` find at the target.

    The probes are indices within the source, and stand for 1 / `fraction` times their area. Those that touch
    are marked in `covered`, a flag for each of all the samples, unless that is empty.
    """
    samples, neighbours, cells = surfaces.samples, surfaces.neighbours, surfaces.cells
    skins, faces = surfaces.skins, surfaces.faces
    target, pose = pairing.target, pairing.target_from_source
    source_start, target_start = surfaces.starts[pairing.source], surfaces.starts[target]
    pitch = surfaces.spacings[target]
    spacing = max(pitch, surfaces.spacings[pairing.source])
    slack = pairing.tolerance * spacing
    lengths = _Lengths(pitch, spacing, slack, 2.2 * spacing + 2 * slack)
    per_area = 1 / (fraction * spacing * spacing)

    grid_start = surfaces.grid_starts[target]
    shape = (surfaces.grid_shapes[target, 0], surfaces.grid_shapes[target, 1], surfaces.grid_shapes[target, 2])
    corner = read(surfaces.grid_corners, target, 0)
    per_cell = 1 / surfaces.cell_sizes[target]

    for index in probes:
        row = source_start + index
        point = move(pose, read(samples, row, POINT))
        cell = cell_at(minus(point, corner), per_cell, shape, lengths.reach * per_cell - 1)
        if cell < 0:
            continue
        nearest = opposed = aligned = target_start + cells[grid_start + cell]
        normal = rotate(pose, read(samples, row, NORMAL))
        amount = samples[row, AREA] * per_area
        offset = minus(point, read(samples, nearest, POINT))
        if pairing.detail != COARSE and dot(offset, offset) < lengths.reach**2:
            nearest, opposed, aligned = _partners(samples, neighbours, target_start, nearest, point, normal, pitch)
            offset = minus(point, read(samples, nearest, POINT))

        _add_penetration(stats, offset, read(samples, nearest, NORMAL), amount, lengths, pairing.detail)
        if dot(offset, offset) > lengths.reach**2:
            continue
        if pairing.detail == MEASURE and dot(offset, offset) < 2 * spacing * spacing:
            stats[at.NEAR] += amount
            stats[at.NEAR_BREAK] += amount * samples[row, BREAK]
        probe = _Probe(row, point, normal, rotate(pose, read(samples, row, LEAN)), amount)
        gap = _add_opposed(stats, samples, probe, opposed, lengths, pairing)
        if pairing.detail != COARSE and gap < _WORN_GAP * spacing:
            add_skins(stats, samples, skins, pairing, row, opposed, amount, spacing)
            add_faces(stats, samples, faces, pairing, row, opposed, amount, spacing)
        if len(covered) and gap < _TOUCHING_GAP * spacing:
            covered[row] = True
        _add_aligned(stats, samples, probe, aligned, lengths, pairing)


@inlined
def _partners(
    samples: np.ndarray, neighbours: np.ndarray, start: int, hub: int, point: Vector, normal: Vector, pitch: float
) -> tuple[int, int, int]:
    """Among a sample and its neighbours: the nearest to a point, the best to face it, and the best to continue it."""
    penalty = 6 * pitch * pitch  # what a normal that is at right angles costs, as a squared distance
    offset = minus(point, read(samples, hub, POINT))
    facing = dot(normal, read(samples, hub, NORMAL))
    nearest = opposed = aligned = hub
    nearest_cost = dot(offset, offset)
    opposed_cost = nearest_cost + penalty * facing
    aligned_cost = nearest_cost - 2 * penalty * facing
    for k in range(neighbours.shape[1]):
        row = start + neighbours[hub, k]
        offset = minus(point, read(samples, row, POINT))
        squared = dot(offset, offset)
        facing = dot(normal, read(samples, row, NORMAL))
        if squared < nearest_cost:
            nearest, nearest_cost = row, squared
        if squared + penalty * facing < opposed_cost:
            opposed, opposed_cost = row, squared + penalty * facing
        if squared - 2 * penalty * facing < aligned_cost:
            aligned, aligned_cost = row, squared - 2 * penalty * facing
    return nearest, opposed, aligned


@inlined
def _add_penetration(
    stats: np.ndarray, offset: Vector, normal: Vector, amount: float, lengths: _Lengths, detail: int
) -> None:
    """For a probe at `offset` from the target's nearest sample, which has this `normal`."""
    depth = -dot(offset, normal)
    is_below = depth > 0.3 * lengths.spacing and depth * depth > 0.5 * dot(offset, offset)
    if is_below and detail == MEASURE:
        stats[at.DEPTH_BINS + bin_of(depth / lengths.spacing, 0.6, 2.0, 4)] += amount
    if is_below and depth > 0.4 * lengths.spacing + 1.5 * lengths.slack:
        stats[at.INSIDE] += amount


@inlined
def _add_opposed(
    stats: np.ndarray, samples: np.ndarray, probe: _Probe, other: int, lengths: _Lengths, pairing: PiecePairing
) -> float:
    """Break against break. Returns the width of the gap."""
    facing = dot(probe.normal, read(samples, other, NORMAL))
    width = _NO_GAP
    if facing < _OPPOSED:
        # The gap along the mean of the two normals is blind to curvature between the samples.
        across = unit(minus(read(samples, other, NORMAL), probe.normal))
        offset = minus(probe.point, read(samples, other, POINT))
        gap = dot(offset, across)
        if dot(offset, offset) - gap * gap < (1.3 * lengths.pitch + lengths.slack) ** 2:
            width = abs(gap)
            weight = probe.amount * robust_weight(gap / lengths.slack, 4 * (1 + facing))
            roughness = min(samples[probe.row, ROUGHNESS], samples[other, ROUGHNESS])
            broken = math.sqrt(samples[probe.row, BREAK] * samples[other, BREAK])
            stats[at.CONTACT] += weight * min(1.0, 0.1 + 15 * roughness)
            stats[at.BREAK_CONTACT] += weight * min(1.0, 0.002 + 0.3 * broken + (3 + 12 * broken) * roughness)
            constrain(stats, pairing, probe.point, across, gap, weight)
            if pairing.detail == MEASURE:
                stats[at.GAP_BINS + bin_of(width / lengths.spacing, 0.02, 2.0, 8)] += probe.amount
                stats[at.GAP_SUM] += probe.amount * width
                stats[at.OPEN_GAP] += probe.amount * (gap > _TOUCHING_GAP * lengths.spacing)
                if width < _TOUCHING_GAP * lengths.spacing:
                    _describe_touch(stats, samples, probe, other, gap, lengths.spacing)
                    relief = rotate(pairing.target_from_source, read(samples, probe.row, RELIEF))
                    stats[at.RELIEF_BINS + _relief_bin(relief, read(samples, other, RELIEF))] += probe.amount
        elif pairing.detail == MEASURE and abs(gap) < lengths.spacing:
            stats[at.OVERHANG] += probe.amount
            stats[at.BREAK_OVERHANG] += probe.amount * samples[probe.row, BREAK] * (facing < -0.9)
    return width


@compiled
def _describe_touch(
    stats: np.ndarray, samples: np.ndarray, probe: _Probe, other: int, gap: float, spacing: float
) -> None:
    amount = probe.amount
    facing = dot(probe.normal, read(samples, other, NORMAL))
    scatter = (samples[probe.row, SCATTER] + samples[other, SCATTER]) / 2 + 0.003 * spacing
    stats[at.TOUCHING] += amount
    stats[at.BOTH_BREAK] += amount * samples[probe.row, BREAK] * samples[other, BREAK]
    stats[at.BOTH_SKIN] += amount * (1 - samples[probe.row, BREAK]) * (1 - samples[other, BREAK])
    stats[at.SCATTER_BINS + bin_of(abs(gap) / scatter, 0.5, 2.0, 5)] += amount
    stats[at.FACING_BINS + bin_of(1 + facing, 0.003, 3.5, 5)] += amount
    stats[at.TILT_BINS + bin_of(1 + facing, 3e-5, 4.0, 4)] += amount
    stats[at.OWN_SCATTER] += amount * scatter / spacing
    stats[at.SMOOTH] += amount * (min(samples[probe.row, ROUGHNESS], samples[other, ROUGHNESS]) < _SMOOTH_ROUGHNESS)

    # A bump and its hollow lean opposite ways. The two edges of a break lean the same way, out to the skin.
    lean = read(samples, other, LEAN)
    mine, theirs, match = dot(probe.lean, probe.lean), dot(lean, lean), dot(probe.lean, lean)
    if max(mine, theirs) < _EDGE_LEAN:
        stats[at.BUMPS_MATCH] += amount * max(-match, 0.0) * 50
        stats[at.BUMPS_CLASH] += amount * max(match, 0.0) * 50
        stats[at.LEAN_PRODUCT] += amount * math.sqrt(mine * theirs) * 50
        stats[at.LEAN_ENERGY] += amount * (mine + theirs) * 25
    elif match > 0.02:
        stats[at.RIMS_MATCH] += amount
    elif match > -0.02:
        stats[at.LONE_RIM] += amount


@compiled
def _relief_bin(mine: Vector, theirs: Vector) -> int:
    """One of five. Reliefs that mate are equal and opposite."""
    misfit = plus(mine, theirs, 1.0)
    return bin_of((dot(misfit, misfit) + 1e-6) / (dot(mine, mine) + dot(theirs, theirs) + 1e-6), 0.1, 2.3, 5)


@inlined
def _add_aligned(
    stats: np.ndarray, samples: np.ndarray, probe: _Probe, other: int, lengths: _Lengths, pairing: PiecePairing
) -> None:
    """Skin beside skin, which is a seam, or skin upon skin, which is an overlap."""
    facing = dot(probe.normal, read(samples, other, NORMAL))
    if facing > _ALIGNED:
        up = unit(plus(read(samples, other, NORMAL), probe.normal, 1.0))
        offset = minus(probe.point, read(samples, other, POINT))
        step = dot(offset, up)
        apart_squared = dot(offset, offset) - step * step
        weight = probe.amount * robust_weight(step / lengths.slack, 8 * (1 - facing))
        # At a seam, each skin ends in an edge that leans towards the other.
        lean = read(samples, other, LEAN)
        edges = min(1.0, -dot(probe.lean, lean) * 40)
        is_beside = dot(offset, minus(lean, probe.lean)) > -0.5 * lengths.slack
        if edges > 0 and apart_squared < lengths.reach**2 and is_beside:
            stats[at.SEAM] += weight * edges
            stats[at.SKIN_SEAM] += weight * edges * (1 - 0.35 * (samples[probe.row, BREAK] + samples[other, BREAK]))
            constrain(stats, pairing, probe.point, up, step, weight * edges)
            if pairing.detail == MEASURE:
                stats[at.STEP_BINS + bin_of(abs(step) / lengths.spacing, 0.04, 2.5, 5)] += probe.amount * edges
                stats[at.KINK_BINS + bin_of(1 - facing, 0.004, 4.0, 4)] += probe.amount * edges
        elif apart_squared < lengths.pitch**2:
            stats[at.OVERLAP] += weight
