"""`ff_ros bench assembly`."""

import argparse

from ff_ros.assembly.settings import AssemblySettings
from ff_ros.cli.options.settings import add_settings_arguments, settings_from
from ff_ros.cli.options.training import positive_int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--pieces", type=positive_int, default=8, help="in each simulated vase (default: 8)")
    add("--wall", type=float, default=0.0, help="hollow the vase to this share of its length (default: solid)")
    add("--puzzles", type=positive_int, default=3, help="how many to solve (default: 3)")
    add("--mixed", action="store_true", help="instead of vases: any shape, with wear, noise, gaps and strays")
    add(
        "--bare-denoiser",
        action="store_true",
        help="instead of the solver: the denoiser's own poses against random poses",
    )
    add_settings_arguments(parser, AssemblySettings)


def run(arguments: argparse.Namespace) -> int:
    import resource

    import numpy as np

    from ff_ros.assembly import Assembler
    from ff_ros.bench.assembly_speed import bench_puzzle
    from ff_ros.evaluation.assembly import denoiser_against_chance, fragments_of, score_assembly, unseen_puzzle
    from ff_ros.runtime.hardware import describe
    from ff_ros.simulation.fractures.scans import broken_object

    assembler = Assembler(settings_from(arguments, AssemblySettings, "assembly"))
    if arguments.bare_denoiser:
        for name, score in denoiser_against_chance(assembler, arguments.puzzles).items():
            print(f"{name}: part accuracy {score.part_accuracy:.3f}, {score.shift:.3f} lengths from home")
        return 0
    assembler(fragments_of(broken_object(3, 6000, seed=0)))  # compiles, so that the timings do not
    scores, seconds = [], []
    for seed in range(arguments.puzzles):
        puzzle = unseen_puzzle(seed) if arguments.mixed else bench_puzzle(arguments.pieces, seed, arguments.wall)
        assembly = assembler(fragments_of(puzzle))
        scores.append(score_assembly(puzzle, assembly))
        seconds.append(assembly.seconds)
        print(f"{len(puzzle.clouds)} pieces: {assembly.seconds:.2f} s, strict {scores[-1].strict:.2f}", flush=True)
    strict, accuracy, right, claimed, _ = np.nanmean(scores, axis=0)
    precision = right / claimed if claimed else np.nan
    print(f"strict {strict:.3f}, part accuracy {accuracy:.3f}, join precision {precision:.3f}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"median {np.median(seconds):.2f} s, peak memory {peak:.1f} GB, on {describe(assembler.device)}")
    return 0
