"""How two pieces meet: where their breaks touch, where their skins run flush, and where one enters the other.

One pass over the samples of one piece gives a tally. Tallies add up over pairs of pieces, and hold both the normal
equations of ICP and the evidence that the verifier reads.
"""

import math

import numpy as np

from ff_ros.assembly.compiled import Rigid, Vector, compiled, cross, dot, minus, move, plus, read, rotate, unit
from ff_ros.assembly.surfaces import AREA, LEAN, NORMAL, POINT, ROUGHNESS, SCATTER, Surfaces

# Places in a tally. Amounts are areas, in squares of the coarser piece's spacing, so they count independent samples.
CONTACT, SEAM, INSIDE, OVERLAP = 0, 1, 2, 3
NEAR, TOUCHING, BUMPS_MATCH, RIMS_MATCH, LEAN_PRODUCT, LEAN_ENERGY, LONE_RIM, SMOOTH, OWN_SCATTER = range(4, 13)
GAP_BINS, SCATTER_BINS, FACING_BINS, STEP_BINS, KINK_BINS, DEPTH_BINS, AMOUNTS = 13, 21, 26, 31, 36, 40, 44
MASS, MOMENT, SPREAD, SYSTEM, TALLY_SIZE = 44, 45, 48, 49, 91  # SYSTEM is 6 x 7: the matrix, then the gradient

# How closely to look: at the cell's sample alone; at its neighbours too; and also filling in the evidence.
GLANCE, SEARCH, MEASURE = 0, 1, 2


@compiled
def _bin(value: float, first_edge: float, ratio: float, count: int) -> int:
    index = 0
    while index < count - 1 and value > first_edge:
        index, first_edge = index + 1, first_edge * ratio
    return index


@compiled
def _constrain(tally: np.ndarray, point: Vector, normal: Vector, gap: float, weight: float) -> None:
    row = (*cross(point, normal), *normal, gap)
    for r in range(6):
        for c in range(7):
            tally[SYSTEM + 7 * r + c] += weight * row[r] * row[c]
    tally[MASS] += weight
    tally[SPREAD] += weight * dot(point, point)
    for c in range(3):
        tally[MOMENT + c] += weight * point[c]


@compiled
def meet(
    surfaces: Surfaces,
    source: int,
    probes: np.ndarray,
    share: float,
    target: int,
    target_from_source: Rigid,
    work_from_target: Rigid,
    source_moves: bool,
    tolerance: float,
    care: int,
    tally: np.ndarray,
    covered: np.ndarray,
) -> None:
    """Add to `tally` what the `probes` of `source` find at `target`. They stand for 1 / `share` times their area.

    `tolerance` is the gap, in spacings, at which contact starts to fade. The normal equations are for a twist, in the
    work frame, of the source if `source_moves`, else of the target. MEASURE also marks the touching samples in
    `covered`, unless that is empty.
    """
    samples, neighbours, cells = surfaces.samples, surfaces.neighbours, surfaces.cells
    own, first, grid = surfaces.starts[source], surfaces.starts[target], surfaces.grid_starts[target]
    nx, ny, nz = surfaces.grid_shapes[target, 0], surfaces.grid_shapes[target, 1], surfaces.grid_shapes[target, 2]
    corner, per_cell = read(surfaces.grid_corners, target, 0), 1 / surfaces.cell_sizes[target]
    pitch = surfaces.spacings[target]
    spacing = max(pitch, surfaces.spacings[source])
    slack = tolerance * spacing
    reach = 2.2 * spacing + 2 * slack
    margin, per_area, sign = reach * per_cell - 1, 1 / (share * spacing * spacing), 1.0 if source_moves else -1.0
    for probe in probes:
        i = own + probe
        point = move(target_from_source, read(samples, i, POINT))
        u, v, w = (
            (point[0] - corner[0]) * per_cell,
            (point[1] - corner[1]) * per_cell,
            (point[2] - corner[2]) * per_cell,
        )
        if min(u, v, w) < -margin or max(u - nx, v - ny, w - nz) > margin:
            continue
        cell = (min(max(int(u), 0), nx - 1) * ny + min(max(int(v), 0), ny - 1)) * nz + min(max(int(w), 0), nz - 1)
        nearest = opposed = aligned = first + cells[grid + cell]
        offset = minus(point, read(samples, nearest, POINT))
        squared, amount = dot(offset, offset), samples[i, AREA] * per_area
        normal = rotate(target_from_source, read(samples, i, NORMAL))

        if care != GLANCE and squared < reach * reach:
            facing = dot(normal, read(samples, nearest, NORMAL))
            penalty = 6 * pitch * pitch
            opposed_cost, aligned_cost, hub = squared + penalty * facing, squared - 2 * penalty * facing, nearest
            for k in range(neighbours.shape[1]):
                j = first + neighbours[hub, k]
                other = minus(point, read(samples, j, POINT))
                distance, facing = dot(other, other), dot(normal, read(samples, j, NORMAL))
                if distance < squared:
                    nearest, squared, offset = j, distance, other
                if distance + penalty * facing < opposed_cost:
                    opposed, opposed_cost = j, distance + penalty * facing
                if distance - 2 * penalty * facing < aligned_cost:
                    aligned, aligned_cost = j, distance - 2 * penalty * facing

        depth = -dot(offset, read(samples, nearest, NORMAL))
        if depth > 0.3 * spacing and depth * depth > 0.5 * squared:
            if care == MEASURE:
                tally[DEPTH_BINS + _bin(depth / spacing, 0.6, 2.0, 4)] += amount
            if depth > 0.4 * spacing + 1.5 * slack:
                tally[INSIDE] += amount
        if squared > reach * reach:
            continue
        if care == MEASURE and squared < 2 * spacing * spacing:
            tally[NEAR] += amount
        lean = rotate(target_from_source, read(samples, i, LEAN))

        facing = dot(normal, read(samples, opposed, NORMAL))
        if facing < -0.6:
            # The gap along the mean of the two normals is blind to curvature between the samples.
            across = unit(minus(read(samples, opposed, NORMAL), normal))
            offset = minus(point, read(samples, opposed, POINT))
            gap = dot(offset, across)
            if dot(offset, offset) - gap * gap < (1.3 * pitch + slack) ** 2:
                weight = amount / ((1 + (gap / slack) ** 2 / 2) * (1 + (1 + facing) * 4)) ** 2
                roughness = min(samples[i, ROUGHNESS], samples[opposed, ROUGHNESS])
                tally[CONTACT] += weight * min(1.0, 0.1 + 15 * roughness)
                _constrain(tally, move(work_from_target, point), rotate(work_from_target, across), sign * gap, weight)
                if care == MEASURE:
                    tally[GAP_BINS + _bin(abs(gap) / spacing, 0.02, 2.0, 8)] += amount
                if care == MEASURE and abs(gap) < 0.6 * spacing:
                    other = read(samples, opposed, LEAN)
                    mine, theirs, match = dot(lean, lean), dot(other, other), dot(lean, other)
                    scatter = (samples[i, SCATTER] + samples[opposed, SCATTER]) / 2 + 0.003 * spacing
                    tally[TOUCHING] += amount
                    if len(covered):
                        covered[i] = True
                    tally[SCATTER_BINS + _bin(abs(gap) / scatter, 0.5, 2.0, 5)] += amount
                    tally[FACING_BINS + _bin(1 + facing, 0.003, 3.5, 5)] += amount
                    tally[OWN_SCATTER] += amount * scatter / spacing
                    tally[SMOOTH] += amount * (roughness < 0.01)
                    if max(mine, theirs) < 0.05:
                        tally[BUMPS_MATCH] += amount * max(-match, 0.0) * 50
                        tally[LEAN_PRODUCT] += amount * math.sqrt(mine * theirs) * 50
                        tally[LEAN_ENERGY] += amount * (mine + theirs) * 25
                    elif match > 0.02:
                        tally[RIMS_MATCH] += amount
                    elif match > -0.02:
                        tally[LONE_RIM] += amount

        facing = dot(normal, read(samples, aligned, NORMAL))
        if facing > 0.8:
            up = unit(plus(read(samples, aligned, NORMAL), normal, 1.0))
            offset = minus(point, read(samples, aligned, POINT))
            step, other = dot(offset, up), read(samples, aligned, LEAN)
            apart = dot(offset, offset) - step * step
            weight = amount / ((1 + (step / slack) ** 2 / 2) * (1 + (1 - facing) * 8)) ** 2
            # At a seam, each skin ends in an edge that leans towards the other.
            edges = min(1.0, -dot(lean, other) * 40)
            if edges > 0 and apart < reach * reach and dot(offset, minus(other, lean)) > -0.5 * slack:
                tally[SEAM] += weight * edges
                _constrain(
                    tally, move(work_from_target, point), rotate(work_from_target, up), sign * step, weight * edges
                )
                if care == MEASURE:
                    tally[STEP_BINS + _bin(abs(step) / spacing, 0.04, 2.5, 5)] += amount * edges
                    tally[KINK_BINS + _bin(1 - facing, 0.004, 4.0, 4)] += amount * edges
            elif apart < pitch * pitch:
                tally[OVERLAP] += weight


@compiled
def promise(tally: np.ndarray) -> float:
    """A quick figure of merit, which picks the poses that the verifier gets to see."""
    contact = tally[CONTACT]
    return math.sqrt(contact * (tally[SEAM] + 0.03 * contact)) - 0.5 * tally[INSIDE] - 0.3 * tally[OVERLAP]


@compiled
def inertia(tally: np.ndarray) -> np.ndarray:
    """(6, 6): the weighted squared motion of the constrained points under a twist, as if they were spread evenly."""
    mass = tally[MASS] + 1e-6
    x, y, z = tally[MOMENT] / mass, tally[MOMENT + 1] / mass, tally[MOMENT + 2] / mass
    centre = (x, y, z)
    spread = max(tally[SPREAD] / mass - dot(centre, centre), 0.0) + 1e-3
    matrix, skew = np.zeros((6, 6)), ((0.0, -z, y), (z, 0.0, -x), (-y, x, 0.0))
    for r in range(3):
        for c in range(3):
            matrix[r, c] = mass * ((dot(centre, centre) + 0.67 * spread) * (r == c) - centre[r] * centre[c])
            matrix[r, 3 + c] = matrix[3 + c, r] = mass * skew[r][c]
        matrix[3 + r, 3 + r] = mass
    return matrix
