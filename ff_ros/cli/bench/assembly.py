"""`ff_ros bench assembly`."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ff_ros.assembly.settings import AssemblySettings
from ff_ros.cli.options.settings import add_settings_arguments, settings_from
from ff_ros.cli.options.tables import Tables, show_tables
from ff_ros.cli.options.training import positive_int
from ff_ros.errors import InputError
from ff_ros.io.files.owned import check_replaceable

if TYPE_CHECKING:
    from ff_ros.assembly import Assembler

SIMULATED_PUZZLES = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("fractures", nargs="?", type=Path, metavar="DIR", help="Breaking Bad, or a folder in it, in place of vases")
    add("--split", choices=["val", "train"], default="val", help="of Breaking Bad (default: val, as the paper tests)")
    add("--json", type=Path, metavar="FILE", help="with DIR: also write the figures here")
    add("--pieces", type=positive_int, default=8, help="in each simulated vase (default: 8)")
    add("--wall", type=float, default=0.0, help="hollow the vase to this fraction of its length (default: solid)")
    add("--puzzles", type=positive_int, help="how many to solve (default: 3 simulated ones, or all in each subset)")
    add("--mixed", action="store_true", help="instead of vases: any shape, with wear, noise, gaps and strays")
    add("--bare-denoiser", action="store_true", help="instead of the solver: the denoiser's own poses")
    add_settings_arguments(parser, AssemblySettings)


def run(arguments: argparse.Namespace) -> int:
    from ff_ros.assembly import Assembler
    from ff_ros.evaluation.assembly import denoiser_against_chance

    if arguments.fractures and (arguments.mixed or arguments.wall):
        raise InputError("--mixed and --wall choose simulated puzzles, so they do not go with DIR")
    if arguments.json and not arguments.fractures:
        raise InputError("--json needs DIR")
    check_replaceable(arguments.json)
    assembler = Assembler(settings_from(arguments, AssemblySettings, "assembly"))
    if arguments.fractures:
        show_tables(_on_breaking_bad(assembler, arguments), arguments.json)
    elif arguments.bare_denoiser:
        for name, score in denoiser_against_chance(assembler, arguments.puzzles or SIMULATED_PUZZLES).items():
            print(f"{name}: part accuracy {score.part_accuracy:.3f}, {score.translation:.3f} lengths from home")
    else:
        _on_simulation(assembler, arguments)
    return 0


def _on_breaking_bad(assembler: "Assembler", arguments: argparse.Namespace) -> Tables:
    from functools import partial

    import numpy as np
    from tqdm import tqdm

    from ff_ros.bench.papers.breaking_bad import table_row
    from ff_ros.evaluation.assembly import denoised_poses, solved_poses
    from ff_ros.io.datasets.breaking_bad import read_split

    subsets, seed = read_split(arguments.fractures, arguments.split), assembler.settings.seed
    solve = partial(denoised_poses if arguments.bare_denoiser else solved_poses, assembler)
    _warm_up(assembler)
    rows = {}
    for name, subset in subsets.items():
        if subset.absent_objects:
            print(f"{name}: {subset.absent_objects} objects of the split are not on disk", file=sys.stderr)
        chosen = np.random.default_rng(seed).permutation(len(subset.fractures))[: arguments.puzzles]
        fractures = tqdm([subset.fractures[index] for index in chosen], name, mininterval=2)
        rows[name] = table_row(fractures, solve, seed) | {"absent_objects": subset.absent_objects}
    return {"denoiser" if arguments.bare_denoiser else "assembly": rows}


def _on_simulation(assembler: "Assembler", arguments: argparse.Namespace) -> None:
    import resource

    import numpy as np

    from ff_ros.bench.assembly_speed import bench_puzzle
    from ff_ros.evaluation.assembly import fragments_of, score_assembly, unseen_puzzle
    from ff_ros.runtime.hardware import describe

    _warm_up(assembler)
    scores, seconds = [], []
    for seed in range(arguments.puzzles or SIMULATED_PUZZLES):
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


def _warm_up(assembler: "Assembler") -> None:
    """Compiles, so that the timings do not."""
    from ff_ros.evaluation.assembly import fragments_of
    from ff_ros.simulation.fractures.scans import broken_object

    assembler(fragments_of(broken_object(3, 6000, seed=0)))
