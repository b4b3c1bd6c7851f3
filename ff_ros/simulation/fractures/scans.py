"""Puzzles with known answers: broken objects, worn, scanned with faults, and scattered."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from ff_ros.assembly.surface.samples import Scan
from ff_ros.geometry.transforms import rigid, unit
from ff_ros.simulation.fractures.breaking import Breakage, fracture
from ff_ros.simulation.fractures.finishes import with_facets, with_relief
from ff_ros.simulation.fractures.solids import BreakableSolid, ShapeSolid, Tile, random_vessel
from ff_ros.simulation.objects.families import log_uniform
from ff_ros.simulation.objects.parts import ALONG, Part
from ff_ros.simulation.objects.shapes import HOUSEHOLD, shape_of_parts

# From the most pieces and about how many points: an object of length 1 as `fracture` gives it.
PieceSource = Callable[[Generator, int, int], tuple[list[np.ndarray], float]]


@dataclass(frozen=True)
class Scanner:
    """Lengths are in sample spacings."""

    noise: float = 0.0
    wear: float = 0.0  # 0 to 1: edges are rounded and peaks ground down
    warp: float = 0.0  # a smooth error of its own in each scan, as registration leaves
    unevenness: float = 0.0  # 0 to 1: the fraction of the points lost where the scan is thinnest
    normals: bool = True
    exact_normals: bool = False  # whether they escape the noise, as those of a smoothed mesh do
    points: int | None = None  # as many points in every piece, whatever its size
    facets: float = 0.0  # above 0, each scan is a mesh of its own, with this many points to a facet
    views: int = 0  # above 0, the piece lies on a table, and this many cameras see it

    @property
    def is_partial(self) -> bool:
        """Whether it gives the seen side of a completed shape, whose normals tell only which way is out."""
        return self.views > 0 and self.normals


@dataclass(frozen=True)
class Puzzle:
    clouds: list[tuple[np.ndarray, np.ndarray | None]]  # points, and normals if the scanner gives them
    poses: np.ndarray  # object from cloud
    objects: np.ndarray  # which object each piece came from
    twins: tuple[int, ...] = ()  # two pieces that are scans of one, if there are such
    is_partial: bool = False  # as its scanner is

    @property
    def scans(self) -> list[Scan]:
        return [Scan(points, normals, self.is_partial) for points, normals in self.clouds]


def pose_error(pose: np.ndarray, true: np.ndarray) -> tuple[float, float]:
    """Degrees between two poses, and the distance between the places that they give the origin."""
    cosine = (np.trace(true[:3, :3].T @ pose[:3, :3]) - 1) / 2
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1)))), float(np.linalg.norm(pose[:3, 3] - true[:3, 3]))


def scan(piece: np.ndarray, scanner: Scanner, spacing: float, rng: Generator) -> np.ndarray:
    """The piece's rows (n, 7) as the scanner gives them."""
    if scanner.facets:
        (piece,) = with_facets([piece], scanner.facets, True, rng)
    points, normals = piece[:, :3], piece[:, 3:6]
    if scanner.wear:
        near = cKDTree(points, balanced_tree=False).query(points, min(12, len(points)))[1]
        alike = (np.einsum("nkc,nc->nk", normals[near], normals) > -0.5)[..., None]
        smooth = unit((normals[near] * alike).sum(1))
        height = np.einsum("nc,nc->n", points - (points[near] * alike).sum(1) / alike.sum(1), smooth)
        points = points - smooth * (scanner.wear * np.maximum(height, 0))[:, None]
        normals = unit(normals + scanner.wear * (smooth - normals))
    ripple = np.sin(points @ rng.normal(size=(3, 6)) * 12 + rng.uniform(0, 7, 6))
    points = points + spacing * (scanner.warp * ripple[:, :3] + scanner.noise * rng.normal(size=points.shape))
    normals = unit(normals + 0.4 * scanner.noise * (not scanner.exact_normals) * rng.normal(size=points.shape))
    seen = rng.random(len(points)) > scanner.unevenness * (0.5 + ripple[:, 3:].mean(1))
    if scanner.views:
        seen &= _in_view(points, normals, scanner.views, rng)
    seen[:20] = True
    return np.hstack([points, normals, piece[:, 6:]])[seen][: scanner.points]


def _in_view(points: np.ndarray, normals: np.ndarray, views: int, rng: Generator) -> np.ndarray:
    """Which points face one of the cameras that look down, from all round, on a piece that lies flat."""
    axes = np.linalg.eigh(np.cov(points.T))[1][:, ::-1] * rng.choice([-1, 1], 3)
    bearings = rng.uniform(0, 7) + np.arange(views) * 2 * np.pi / views
    cameras = unit(np.column_stack([np.cos(bearings), np.sin(bearings), np.full(views, rng.uniform(0.6, 1.5))]))
    heights = points @ axes[:, 2]
    is_clear_of_table = heights > heights.min() + rng.uniform(0, 0.012)  # what is lower passes for the table
    return is_clear_of_table & ((normals @ axes @ cameras.T).max(1) > rng.uniform(0.1, 0.35))


def scan_of(rows: np.ndarray, scanner: Scanner) -> Scan:
    """What `scan` gave, as the solver gets it."""
    return Scan(rows[:, :3], rows[:, 3:6] if scanner.normals else None, scanner.is_partial)


def scatter(objects: list[list[np.ndarray]], normals: bool, rng: Generator) -> Puzzle:
    """Centre each piece, rotate it at random and shuffle the lot."""
    pieces = [(index, piece) for index, parts in enumerate(objects) for piece in parts]
    pieces = [pieces[k] for k in rng.permutation(len(pieces))]
    clouds, poses = [], []
    for _, piece in pieces:
        rotation = Rotation.from_quat(rng.normal(size=4)).as_matrix()
        centre = piece[:, :3].mean(0)
        clouds.append(((piece[:, :3] - centre) @ rotation, piece[:, 3:6] @ rotation if normals else None))
        poses.append(rigid(rotation, centre))
    return Puzzle(clouds, np.array(poses), np.array([index for index, _ in pieces]))


def with_second_scan(puzzle: Puzzle, piece: int, rng: Generator) -> Puzzle:
    """One piece twice, each scan with half of its points. The second comes last, in a pose of its own."""
    points, normals = puzzle.clouds[piece]
    rows = points if normals is None else np.hstack([points, normals])
    second = scatter([[rows[1::2]]], normals is not None, rng)
    clouds = [*puzzle.clouds, *second.clouds]
    clouds[piece] = points[::2], None if normals is None else normals[::2]
    poses = np.concatenate([puzzle.poses, puzzle.poses[piece] @ second.poses])
    return Puzzle(clouds, poses, np.append(puzzle.objects, puzzle.objects[piece]), (piece, len(puzzle.clouds)))


def broken_object(pieces: int, points: int, seed: int, wall: float = 0.0, scanner: Scanner | None = None) -> Puzzle:
    """A plump vase with rough breaks, of length 1: the puzzle of the demo and the benchmark."""
    rng, scanner = np.random.default_rng(seed), scanner or Scanner()
    outline = 0.7 + 0.3 * np.sin(rng.uniform(4.5, 6) * ALONG + rng.uniform(0, 0.6))
    shape = shape_of_parts([Part((0.7, 0.6, 1.0), profile=outline)], 1.0)
    parts, spacing = fracture(ShapeSolid(shape, wall), Breakage(pieces, roughness=0.6, grain=0.04), points, rng)
    parts = sorted(parts, key=len, reverse=True)[:pieces]
    return scatter([[scan(part, scanner, spacing, rng) for part in parts]], scanner.normals, rng)


def random_solid(rng: Generator) -> BreakableSolid:
    kind = rng.random()
    if kind < 0.45:
        return random_vessel(log_uniform(rng, 0.004, 0.02) if rng.random() < 0.25 else rng.uniform(0.015, 0.045), rng)
    if kind < 0.65:
        return Tile(rng.uniform(0.5, 1), log_uniform(rng, 0.015, 0.3))
    return ShapeSolid(HOUSEHOLD(rng), wall=log_uniform(rng, 0.025, 0.15) * (rng.random() < 0.2))


def random_breakage(rng: Generator, most_pieces: int) -> Breakage:
    kind = rng.random()
    is_straight = kind < 0.3
    roughness = log_uniform(rng, 0.005, 0.1) * (kind > 0.06) if is_straight else log_uniform(rng, 0.1, 1.0)
    is_worn = rng.random() < (0.1 if is_straight else 0.55)
    return Breakage(
        pieces=round(rng.uniform(2**0.7, most_pieces**0.7) ** (1 / 0.7)),
        roughness=roughness,
        grain=log_uniform(rng, 0.015, 0.2),
        faceted=rng.random() < 0.2,
        impact=rng.random() * (rng.random() < 0.4),
        wear=log_uniform(rng, 0.001, 0.008) * is_worn,  # up to 2 mm, on an object of 250
    )


def simulated_pieces(rng: Generator, most_pieces: int, points: int) -> tuple[list[np.ndarray], float]:
    """A vessel, a tile or a household object, broken."""
    while True:
        pieces, spacing = fracture(random_solid(rng), random_breakage(rng, most_pieces), points, rng)
        if 2 <= len(pieces) <= most_pieces:
            break
    if rng.random() < 0.35:
        pieces = with_relief(pieces, rng)
    if rng.random() < 0.2:
        pieces = with_facets(pieces, log_uniform(rng, 8, 200), rng.random() < 0.8, rng)
    return pieces, spacing


def random_camera(rng: Generator) -> Scanner:
    """A depth camera: from one that has averaged many frames, to one noisy frame from each side."""
    noise, warp, views = log_uniform(rng, 0.08, 0.5), rng.uniform(0, 0.15), int(rng.integers(2, 7))
    return Scanner(noise=noise, warp=warp, normals=rng.random() < 0.85, views=views)


def random_scanner(rng: Generator) -> Scanner:
    kind = rng.random()
    if kind < 0.12:
        return Scanner(normals=False, points=1000)
    if kind < 0.42:
        return random_camera(rng)
    return Scanner(
        noise=log_uniform(rng, 0.02, 0.25) * (rng.random() < 0.5),
        wear=rng.random() * (rng.random() < 0.3),
        warp=rng.uniform(0, 0.3) * (rng.random() < 0.25),
        unevenness=rng.uniform(0, 0.7) * (rng.random() < 0.25),
        normals=rng.random() < 0.8,
        exact_normals=rng.random() < 0.5,
        facets=log_uniform(rng, 2, 20) * (rng.random() < 0.12),
    )


def random_point_count(rng: Generator) -> int:
    return round(90_000 * rng.uniform(0.3, 1) ** 1.5)


def random_puzzle(rng: Generator, source: PieceSource = simulated_pieces, most_pieces: int = 14) -> Puzzle:
    """Anything from clean and dense to sparse, worn or half seen, at times with pieces missing, stray or doubled."""
    scanner = random_scanner(rng)
    points = 30_000 if scanner.points else random_point_count(rng)
    pieces, spacing = source(rng, most_pieces, points)
    if rng.random() < 0.4:
        pieces = [piece for index, piece in enumerate(pieces) if index < 2 or rng.random() < 0.65]
    objects = [pieces]
    if rng.random() < 0.12:
        objects.append(source(rng, most_pieces, points)[0][: rng.integers(1, 4)])
    scanned = [[scan(piece, scanner, spacing, rng) for piece in parts] for parts in objects]
    puzzle = scatter(scanned, scanner.normals, rng)
    if rng.random() < 0.1:
        puzzle = with_second_scan(puzzle, int(np.argmax([len(points) for points, _ in puzzle.clouds])), rng)
    return replace(puzzle, is_partial=scanner.is_partial)


def random_crate(rng: Generator) -> Puzzle:
    """Some sherds of two like tiles or vessels with nearly straight cracks, where many wrong joins fit well."""
    wall = rng.uniform(0.015, 0.045)
    solid = Tile(rng.uniform(0.6, 1), wall) if rng.random() < 0.5 else random_vessel(wall, rng)
    breakage = Breakage(
        pieces=int(rng.integers(8, 15)),
        roughness=log_uniform(rng, 0.01, 0.15),
        grain=log_uniform(rng, 0.02, 0.2),
        wear=log_uniform(rng, 0.0002, 0.003) * (rng.random() < 0.8),
    )
    scanner = Scanner(noise=log_uniform(rng, 0.01, 0.1), exact_normals=rng.random() < 0.7)
    points, objects = round(rng.uniform(25_000, 60_000)), []
    for kept in (8, 3):
        pieces, spacing = fracture(solid, breakage, points, rng)
        objects.append([scan(piece, scanner, spacing, rng) for piece in pieces[:kept]])
    return scatter(objects, True, rng)
