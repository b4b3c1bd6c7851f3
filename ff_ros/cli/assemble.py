"""`ff_ros assemble`."""

import argparse
import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ff_ros.assembly.settings import AssemblyNodeSettings, AssemblySettings
from ff_ros.cli.options.result_folders import result_folders
from ff_ros.cli.options.settings import add_settings_arguments, settings_from
from ff_ros.errors import InputError

if TYPE_CHECKING:
    from ff_ros.assembly import Assembly


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="FOLDER", help="a PLY, OBJ, STL, GLB, PCD or XYZ file for each piece")
    add("--out", type=Path, required=True, metavar="DIR", help="results go to DIR/<folder name>/")
    add(
        "--pin",
        dest="pinned",
        nargs=2,
        action="append",
        default=[],
        metavar="PIECE",
        help="these two files join; find out how",
    )
    add("--pins", type=Path, metavar="FILE", help="joins to keep or reject: saved from review.html, or a report.json")
    add(
        "--forbid",
        dest="forbidden",
        nargs=2,
        action="append",
        default=[],
        metavar="PIECE",
        help="these two files do not join",
    )
    add("--fresh", action="store_true", help="solve a crate from the start, without the earlier work in its results")
    add_settings_arguments(parser, AssemblySettings)


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from ff_ros.assembly import Assembler, Pin, plan_placement
    from ff_ros.io.files.assembly import write_assembly
    from ff_ros.io.files.pins import read_pins
    from ff_ros.io.files.work import WORK_FILE, read_work
    from ff_ros.io.fragments import read_fragments

    settings = settings_from(arguments, AssemblyNodeSettings, "assembly")
    pins = [Pin(*pair) for pair in arguments.pinned] + (read_pins(arguments.pins) if arguments.pins else [])
    outs = _folders_for(arguments.folders, arguments.out)
    # The bars show only on a terminal, and only for a stage that takes a while.
    assembler, failures = Assembler(settings, partial(tqdm, leave=False, delay=1, disable=None)), 0
    for folder, out in zip(arguments.folders, outs, strict=True):
        try:
            fragments, unreadable = read_fragments(folder, settings)
            earlier = None if arguments.fresh else read_work(out / WORK_FILE)
            assembly = assembler(fragments, pins, map(tuple, arguments.forbidden), unreadable, earlier)
            write_assembly(out, assembly, plan_placement(assembly), settings)
        except InputError as error:
            print(f"{folder}: {error}", file=sys.stderr)
            failures += 1
            continue
        for remark in _remarks(assembly):
            print(f"{folder}: {remark}", file=sys.stderr)
        print(f"{out}: {assembly.summary()} in {assembly.seconds:.2f} s; see review.html")
    return 1 if failures else 0


def _remarks(assembly: "Assembly") -> list[str]:
    remarks = [f"left out {name}: {reason}" for name, reason in assembly.skipped.items()]
    remarks += [f"{name}: {note}" for name, note in assembly.notes.items()]
    for join in assembly.joins:
        if join.pinned:
            remarks.append(f"{join.source} is pinned to {join.target}; the verifier gives that {join.confidence:.2f}")
    return remarks


def _folders_for(folders: list[Path], out: Path) -> list[Path]:
    inputs = [folder.resolve() for folder in folders]
    names = [folder.name for folder in inputs]
    if len(set(names)) < len(names):  # as in Breaking Bad, where every object has a fractured_0
        common = os.path.commonpath([folder.parent for folder in inputs])
        names = [str(folder.relative_to(common)) for folder in inputs]
    outs = result_folders(names, out)
    if clash := next((folder for folder in outs if folder.resolve() in inputs), None):
        raise InputError(f"results in {clash} would pass for pieces on the next run; choose another --out")
    return outs
