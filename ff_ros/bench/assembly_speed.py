"""How fast assembly is from Python, on simulated vases."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ff_ros.assembly import Assembler, Assembly, AssemblySettings, Fragment, plan_placement
from ff_ros.bench.open3d_baselines import have_open3d, registered_poses
from ff_ros.bench.timing import Timing, timed
from ff_ros.evaluation.assembly import fragments_of, score_assembly, score_poses
from ff_ros.io.files.assembly import describe
from ff_ros.io.pages.review import review_page
from ff_ros.simulation.fractures.scans import Puzzle, broken_object

_USUAL_PIECES = 8
_REVIEWED = ((2, 6000), (20, 2_000_000))  # pieces, and coloured points in all
MOST_BASELINE_PIECES = 20  # it tries every pair at length


def bench_puzzle(pieces: int, seed: int = 0, wall: float = 0.0) -> Puzzle:
    return broken_object(pieces, max(80_000, 4000 * pieces), seed, wall)


def assembly_timings(device: str, repeats: int, full: bool) -> Iterator[Timing]:
    assembler = Assembler(AssemblySettings(device=device))

    def solve(assembler: Assembler, puzzle: Puzzle) -> dict[str, float]:
        assembly = assembler(fragments_of(puzzle))
        plan_placement(assembly)
        return {"solving": 1000 * assembly.seconds, "strict": score_assembly(puzzle, assembly).strict}

    def register(puzzle: Puzzle) -> dict[str, float]:
        return {"strict": score_poses(puzzle, registered_poses(puzzle), np.zeros(len(puzzle.clouds))).strict}

    def review(assembly: Assembly) -> dict[str, float]:
        return {"MB": len(review_page("vase", assembly, describe(assembly, []))) / 1e6}

    solve(assembler, broken_object(3, 6000, seed=0))  # compiles, so that the timings do not
    for pieces in (2, 8, 20, 100) if full else (_USUAL_PIECES,):
        puzzle, runs = bench_puzzle(pieces), max(1, repeats // pieces * 2)
        yield timed(f"Python, {pieces} fragments, solved and planned", partial(solve, assembler, puzzle), runs, False)
        if pieces == _USUAL_PIECES:
            one_thread = Assembler(AssemblySettings(device=device, threads=1))
            yield timed("the same, matched on one thread", partial(solve, one_thread, puzzle), runs, False)
        if have_open3d() and pieces <= MOST_BASELINE_PIECES:
            yield timed(f"Open3D FPFH, RANSAC and ICP, {pieces} fragments", partial(register, puzzle), 1, False)
    for pieces, points in _REVIEWED:
        assembly = _painted(assembler(fragments_of(broken_object(pieces, min(points, 80_000), seed=0))), points)
        yield timed(f"review.html, {pieces} fragments, {points:,} points", partial(review, assembly), repeats, False)


def _painted(assembly: Assembly, points: int) -> Assembly:
    """The same, as if from coloured scans with so many points in all."""
    rng, placements = np.random.default_rng(0), {}
    for name, placement in assembly.placements.items():
        places = rng.choice(placement.fragment.points, points // len(assembly.placements))
        places += 0.3 * assembly.spacing * rng.normal(size=places.shape)
        scan = Fragment(name, places, colors=rng.integers(256, size=places.shape, dtype=np.uint8))
        placements[name] = replace(placement, fragment=scan)
    return replace(assembly, placements=placements)
