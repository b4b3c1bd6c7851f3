"""`ff_ros train assembly`."""

import argparse
import sys
from functools import partial
from pathlib import Path

from ff_ros.cli.options.training import add_plan_arguments, plan_from, positive_int
from ff_ros.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    networks = ["encoder", "denoiser", "verifier", "normals", "breaks"]
    add("network", choices=networks, help="the denoiser needs a trained encoder")
    add("--preset", choices=["small", "paper"], default="small", help="the size of the network (default: small)")
    add("--fractures", type=Path, help="folders of assembled pieces to train on; of Breaking Bad, the training split")
    add("--encoder", type=Path, help="for the denoiser: the trained encoder")
    add("--start", type=Path, help="for the verifier, normals and breaks: carry on from this one")
    add("--puzzles", type=positive_int, default=1000, help="puzzles to make and learn from (default: 1000)")
    add("--examples", type=Path, help="where to keep those puzzles (default: beside --out)")
    add_plan_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.network == "denoiser" and arguments.encoder is None:
        raise InputError("the denoiser needs --encoder; make one with `ff_ros train assembly encoder`")

    import torch

    from ff_ros.assembly.denoiser.break_encoder import BreakEncoderSpec
    from ff_ros.assembly.denoiser.match_denoiser import MatchDenoiserSpec
    from ff_ros.assembly.models import PRESETS, read_break_encoder, read_normals
    from ff_ros.simulation.fractures.scans import PieceSource, simulated_pieces
    from ff_ros.training.assembly.breaks import labelled_patches, train_breaks
    from ff_ros.training.assembly.contacts import piece_maker
    from ff_ros.training.assembly.denoising import train_match_denoiser
    from ff_ros.training.assembly.examples import gather
    from ff_ros.training.assembly.folders import FractureFolders
    from ff_ros.training.assembly.mating import train_break_encoder
    from ff_ros.training.assembly.normals import train_normals
    from ff_ros.training.assembly.paper import train_denoiser, train_encoder
    from ff_ros.training.assembly.verifying import join_maker, train_verifier

    preset, batch = PRESETS[arguments.preset], arguments.batch
    plan = plan_from(arguments, preset.rate)
    source: PieceSource = simulated_pieces
    folder = arguments.examples or plan.out.with_name(plan.out.name + ".examples")
    if arguments.fractures:
        source = fractures = FractureFolders(arguments.fractures)
        folder /= fractures.digest
        for name, subset in fractures.subsets.items():
            print(f"{name}: {len(subset.fractures)} fractures to train on", file=sys.stderr)
    wanted = arguments.puzzles, folder, plan.seed, plan.workers
    torch.manual_seed(plan.seed)
    if arguments.network == "encoder":
        if isinstance(preset.encoder, BreakEncoderSpec):
            train_break_encoder(preset.encoder, *gather(piece_maker(source), "pieces", *wanted), batch, plan)
        else:
            train_encoder(preset.encoder, source, batch, plan)
    elif arguments.network == "denoiser":
        if isinstance(preset.denoiser, MatchDenoiserSpec):
            read_break_encoder(arguments.encoder)  # a refusal comes before the slow examples
            rows, owners = gather(piece_maker(source), "pieces", *wanted)
            train_match_denoiser(preset.denoiser, arguments.encoder, rows, owners, batch, plan)
        else:
            train_denoiser(preset.denoiser, arguments.encoder, source, batch, plan)
    elif arguments.network == "normals":
        train_normals(preset, source, batch, plan, arguments.start)
    elif arguments.network == "breaks":
        features, labels = gather(partial(labelled_patches, source, read_normals()), "patches", *wanted)
        train_breaks(preset, features, labels, batch, plan, arguments.start)
    else:
        tokens, labels = gather(join_maker(source), "joins", *wanted)
        train_verifier(preset, tokens, labels, batch, plan, arguments.start)
    print(f"wrote {plan.out}")
    return 0
